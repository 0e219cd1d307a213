import asyncio

import pytest

from cli.test_toolchains import make_venv
from sdk.helpers import is_running
from support.waiting import SLOWNESS, wait_until
from trapbox import AsyncSandbox, StartError, TrapboxError

PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
# Gives a cell the interpreter's means of replying, as hostile code can have them.
STEAL_REPLIES = "import sys; replies = sys._getframe(1).f_locals['self']._replies\n"


def test_state_is_kept_and_the_last_expression_is_the_text(sandbox):
    assert sandbox.run_code("x = 21").text is None
    done = sandbox.run_code("import sys; print('é', end=''); print('e', file=sys.stderr)\nx * 2")
    assert (done.text, done.stdout, done.stderr, done.error) == ("42", "é", "e\n", None)
    assert (done.ok, done.reason, done.state_lost) == (True, "finished", False)
    assert sandbox.run_code("_ + 1").text == "43"
    assert sandbox.run_code("").ok
    assert sandbox.run_code("import asyncio\nawait asyncio.sleep(0, 'woke')").text == "'woke'"
    assert sandbox.run_code("task = asyncio.create_task(asyncio.sleep(0, 7))\nawait task").text == "7"
    assert sandbox.run_code(f"len({'a' * 3_000_000!r})").text == "3000000"
    long = sandbox.run_code("'a' * 5_000_000")
    assert (len(long.text), long.truncated) == (1 << 20, True)
    sandbox.reset_code()
    assert sandbox.run_code("x").error.name == "NameError"


def test_errors_are_structured_and_show_only_the_users_frames(sandbox):
    sandbox.run_code("def divide(n):\n    return 1 / n")
    done = sandbox.run_code("print('before'); y = 5\ndivide(0)")
    assert (done.error.name, done.error.value, done.stdout) == (
        "ZeroDivisionError",
        "division by zero",
        "before\n",
    )
    files = [line.split('"')[1] for line in done.error.traceback.splitlines() if line.startswith("  File")]
    assert files == ["<cell 2>", "<cell 1>"]
    assert "return 1 / n" in done.error.traceback
    for code, name in {
        "def (": "SyntaxError",
        "raise SystemExit(3)": "SystemExit",
        "exit()": "SystemExit",
        "input()": "EOFError",
        "def f(): f()\nf()": "RecursionError",
        "raise ValueError('\\ud800')": "ValueError",
        "class E(Exception):\n    def __str__(self): raise self\nraise E": "E",
        "class A:\n    def __repr__(self): raise OSError\nA()": "OSError",
    }.items():
        error = sandbox.run_code(code).error
        assert error.name == name
        assert str(error).encode().startswith(name.encode())
    assert sandbox.run_code("y").text == "5"


def test_children_forks_and_new_modules_work(sandbox):
    assert sandbox.run_code("import os; os.system('echo child; cat')").stdout == "child\n"
    assert sandbox.run_code("pid = os.fork()\nif pid: os.wait()\nbool(pid)").text == "True"
    code = "import multiprocessing as m\ndef f(n): return -n\nwith m.Pool(2) as p: r = p.map(f, [1, 2])\nr"
    assert sandbox.run_code(code).text == "[-1, -2]"
    assert sandbox.run_code("import mine").error.name == "ModuleNotFoundError"
    sandbox.files.write("mine.py", "value = 7")
    assert sandbox.run_code("import mine; mine.value").text == "7"
    assert sandbox.run_code("os.close(1); os.close(2); 'closed'").text == "'closed'"


def test_output_streams_while_the_code_runs(sandbox):
    code = "import os, time\nprint('waiting')\nwhile not os.path.exists('go'): time.sleep(0.01)"
    assert sandbox.run_code(code, on_stdout=lambda _: sandbox.files.write("go", "")).ok


def test_a_callback_that_fails_interrupts_the_code_and_keeps_the_state(sandbox):
    with pytest.raises(TrapboxError, match="busy"):
        sandbox.run_code("x = 2; print()\nwhile True: pass", on_stdout=sandbox.run_code)
    assert sandbox.run_code("x").text == "2"


def test_figures_come_back_as_png(sandbox):
    code = "import matplotlib.pyplot as p\np.plot([1, 2]); p.show()\np.figure(figsize=(9, 1)); p.plot([2])"
    done = sandbox.run_code(code, timeout="5m")
    assert done.ok, done.error
    assert [image[:4] + image[-8:-4] for image in done.images] == [b"\x89PNGIEND"] * 2
    first, second = (int.from_bytes(image[16:20], "big") for image in done.images)
    assert first < second
    assert sandbox.run_code("1").images == ()


def test_a_figure_is_drawn_whenever_it_is_the_value_or_is_shown(sandbox):
    def count(code):
        done = sandbox.run_code(code, timeout="5m")
        assert done.ok, done.error
        return len(done.images)

    assert count("from matplotlib.figure import Figure; Figure(figsize=(1, 1))") == 1
    assert count("import matplotlib.pyplot as p; fig, ax = p.subplots(figsize=(1, 1)); fig") == 1
    assert [count(code) for code in ("ax.set_title('x'); fig", "fig.show()", "ax.plot([1]); 1")] == [1, 1, 0]
    assert count("p.figure(figsize=(1, 1)).show(); p.figure(figsize=(1, 1)); fig") == 3


def test_a_value_gives_its_png_in_any_of_ipythons_ways(sandbox):
    png = PNG_SIGNATURE + b"rest"
    sandbox.run_code(f"import base64; png = {png!r}; text = base64.b64encode(png).decode()")
    for method, answer in [("png", "png"), ("png", "text, {}"), ("mimebundle", "{'image/png': text}")]:
        code = f"class A:\n    def _repr_{method}_(self, **_): return {answer}\nA()"
        assert sandbox.run_code(code).images == (png,)


START_CHILDREN = """
import os, subprocess, time
child = subprocess.Popen(["sleep", "600"], start_new_session=True)
orphan = subprocess.check_output("setsid sleep 600 >&- & echo $!", shell=True)
print(child.pid, int(orphan))
"""


def test_all_that_a_timed_out_cell_started_ends_and_nothing_else(sandbox):
    older = sandbox.run_code(START_CHILDREN + "older = child").stdout.split()
    in_process = """
import asyncio, threading
def spin():
    while True: time.sleep(0.01)
thread, task = threading.Thread(target=spin), asyncio.ensure_future(asyncio.sleep(600))
thread.start()
await asyncio.sleep(600)
"""
    done = sandbox.run_code(START_CHILDREN + in_process, timeout=SLOWNESS)
    assert (done.reason, done.state_lost, len(done.stdout.split())) == ("timeout", False, 2)
    wait_until(lambda: not any(is_running(int(pid)) for pid in done.stdout.split()))
    sandbox.run_code("thread.join(30); await asyncio.sleep(0)")
    after = "thread.is_alive(), task.cancelled(), child.poll(), older.poll()"
    assert sandbox.run_code(after).text == "(False, True, -9, None)"
    assert [is_running(int(pid)) for pid in older] == [True, True]


@pytest.mark.parametrize(
    "wait", ["os.system('sleep 600')", "import signal; signal.signal(2, signal.SIG_DFL)"]
)
def test_a_cells_children_end_however_python_takes_the_interrupt(sandbox, wait):
    older = sandbox.run_code(START_CHILDREN).stdout.split()
    done = sandbox.run_code(f"{START_CHILDREN}{wait}; time.sleep(600)", timeout=1)
    assert (done.reason, len(done.stdout.split())) == ("timeout", 2)
    wait_until(lambda: not any(is_running(int(pid)) for pid in done.stdout.split()))
    assert [is_running(int(pid)) for pid in older] == [True, True]


def test_an_older_pool_and_queue_work_after_a_cell_that_used_them_timed_out(start):
    sandbox = start(preload=["concurrent.futures", "multiprocessing", "time"])
    sandbox.run_code("pool, queue = concurrent.futures.ThreadPoolExecutor(1), multiprocessing.Queue()")
    use = "pool.submit(queue.put, 7).result(30); queue.get(timeout=30)"
    assert sandbox.run_code(f"{use}; time.sleep(600)", timeout=0.5).reason == "timeout"
    assert sandbox.run_code(use).text == "7"


OLDER_WORKERS = """
import multiprocessing, os, subprocess, threading, time
pool, go, children = multiprocessing.Pool(1, maxtasksperchild=1), threading.Event(), []
def launch():
    children.append(subprocess.Popen(["sleep", "600"]))
def launch_and_spin():
    launch()
    while True: time.sleep(0.01)
heir = threading.Thread(target=launch_and_spin)
threading.Thread(target=lambda: (go.wait(), launch(), heir.start())).start()
"""


def test_what_older_threads_and_pools_start_outlives_a_timed_out_cell(sandbox):
    sandbox.run_code(OLDER_WORKERS)
    code = """
own = subprocess.Popen(["sleep", "600"]); print(own.pid)
go.set()
while len(children) < 2: time.sleep(0.01)  # Or the pool's fork may inherit a pipe that Popen waits on.
pool.apply(os.getpid); worker = pool._pool
while True: time.sleep(0.01); pids = [each.pid for each in worker]
"""
    done = sandbox.run_code(code, timeout=1)
    assert (done.reason, done.state_lost) == ("timeout", False)
    wait_until(lambda: not is_running(int(done.stdout)))
    after = "own.wait(), [each.poll() for each in children], heir.is_alive(), [pool.apply(os.getpid)] == pids"
    assert sandbox.run_code(after).text == "(-9, [None, None], True, True)"


def test_a_timed_out_cell_gives_its_pids_back(start):
    sandbox = start(pids=6)
    code = "import os, time\nfor _ in range(5): os.fork() or time.sleep(600)\ntime.sleep(600)"
    assert sandbox.run_code(code, timeout=0.5).reason == "timeout"
    assert sandbox.commands.run("true | true | true").ok


# As pip does it. The second is an editable install, and the third takes the place of the system's package.
INSTALL = """
site=$(python3 -m site --user-site); mkdir -p $site source
echo 'value = 1' >$site/plain.py
echo 'value = 2' >source/editable.py; echo $PWD/source >$site/editable.pth
echo 'value = 3' >$site/matplotlib.py
"""


def test_packages_that_are_installed_after_the_start_import(start):
    imports = "import plain, editable, matplotlib; plain.value, editable.value, matplotlib.value"
    between, within = start(preload=[]), start(preload=[])
    assert between.commands.run(INSTALL).ok
    assert between.run_code(imports).text == "(1, 2, 3)"
    assert within.run_code(f"import os; os.system({INSTALL!r})\n{imports}").text == "(1, 2, 3)"
    assert within.run_code("import missing").error.name == "ModuleNotFoundError"


def test_packages_in_the_users_own_python_are_kept(start, box, monkeypatch):
    venv, environment = make_venv(box)
    monkeypatch.setenv("PATH", environment["PATH"])
    folder = next(venv.glob("lib/python*/site-packages"))
    with start(keep="kept", preload=[]) as first:
        assert first.commands.run(f"echo 'value = 1' >{folder}/added.py").ok
        assert first.run_code("import added; added.value").text == "1"
    again = start(keep="kept")
    assert again.run_code("import added; added.value").text == "1"
    assert (again.diff(all=True), (folder / "added.py").exists()) == ([], False)


@pytest.mark.parametrize(
    "code",
    ["while True: pass", "import asyncio; await asyncio.sleep(600)", "import os; os.system('sleep 600')"],
)
def test_a_timeout_interrupts_and_keeps_the_state(sandbox, code):
    sandbox.run_code("import asyncio; x = 21")
    done = sandbox.run_code(code, timeout=0.2)
    assert (done.reason, done.error.name, done.state_lost) == ("timeout", "TimeoutError", False)
    assert sandbox.run_code("x").text == "21"


def test_code_that_will_not_stop_is_killed_and_the_result_says_so(start):
    sandbox = start(preload=["signal", "time"])
    sandbox.run_code("x = 1; open('file', 'w').close(); signal.pthread_sigmask(signal.SIG_BLOCK, [2])")
    done = sandbox.run_code("time.sleep(600)", timeout=0.1)
    assert (done.reason, done.state_lost) == ("timeout", True)
    after = sandbox.run_code("'x' in dir(), 'signal' in dir(), open('file').read()")
    assert (after.text, after.state_lost) == ("(False, True, '')", False)


def test_a_crash_or_the_memory_limit_loses_the_state_but_not_the_sandbox(start):
    sandbox = start(memory="64M")
    crash = sandbox.run_code("import os; print('last words'); os.abort()")
    assert (crash.reason, crash.state_lost, crash.stdout) == ("crashed", True, "last words\n")
    assert "signal 6" in crash.error.value
    full = sandbox.run_code("import time; data = b'x' * (200 << 20); time.sleep(600)")
    assert (full.reason, full.error.name, full.state_lost) == ("memory", "MemoryError", True)
    assert sandbox.run_code("1").text == "1"


def test_state_that_was_lost_between_calls_is_reported_once(sandbox):
    pid = int(sandbox.run_code("import os; os.getpid()").text)
    sandbox.commands.run(f"kill -9 {pid}")
    wait_until(lambda: sandbox.status().commands == 0)
    assert [(done.text, done.state_lost) for done in map(sandbox.run_code, "12")] == [
        ("1", True),
        ("2", False),
    ]


def test_the_output_limit_is_for_each_cell(start):
    sandbox = start(max_output=1000)
    for _ in range(3):
        assert sandbox.run_code("x = 1; print('a' * 900)").ok
    flood = sandbox.run_code("while True: print('a' * 99)")
    assert (flood.reason, len(flood.stdout), flood.truncated, flood.state_lost) == (
        "output",
        1000,
        True,
        False,
    )
    assert (sandbox.run_code("x").text, sandbox.run_code("x").stdout) == ("1", "")


def test_each_cell_has_its_own_denials_and_usage(sandbox):
    busy = "import time; end = time.process_time() + 0.3\nwhile time.process_time() < end: pass\n"
    first, second = sandbox.run_code(busy + "open('/usr/forbidden', 'w')"), sandbox.run_code("1")
    assert "/usr/forbidden" in [denial.target for denial in first.denials]
    assert second.denials == ()
    assert second.usage.cpu_ms < 250 <= first.usage.cpu_ms
    assert first.usage.peak_memory_bytes > 1 << 20


def test_cancelling_interrupts_and_keeps_the_state():
    async def main():
        async with AsyncSandbox() as box:
            lines = asyncio.Queue()
            task = asyncio.ensure_future(
                box.run_code("x = 3; print()\nwhile True: pass", on_stdout=lines.put)
            )
            await lines.get()
            task.cancel()
            return await box.run_code("x")

    done = asyncio.run(main())
    assert (done.text, done.state_lost) == ("3", False)


def test_a_python_or_module_that_is_missing_is_a_clear_error(start):
    with pytest.raises(StartError, match="no_such_module"):
        start(preload=["no_such_module"])
    with pytest.raises(StartError, match="python9"):
        start(python="python9").run_code("1")


@pytest.mark.parametrize(
    "lie",
    [
        "replies.send(b'D', b'no result was begun')",
        "replies.send(b'?', b'x')",
        "replies.send(b'N', b'value'); replies.send(b'N', b'value')",
        "replies.send(b'N', b'value'); replies.send(b'T', b'1 text/\\xff')",
        "replies.send(b'N', b'value'); replies.send(b'T', b'1 text/plain'); replies.send(b'D', b'ab')",
        "import os; os.write(1, replies._marker + b'Dffff')",
    ],
)
def test_an_interpreter_that_lies_is_ended(sandbox, lie):
    pid = int(sandbox.run_code("import os; os.getpid()").text)
    done = sandbox.run_code(STEAL_REPLIES + lie)
    assert (done.reason, done.state_lost, done.text) == ("crashed", True, None)
    assert "Python was ended because" in done.error.value
    wait_until(lambda: not is_running(pid))
    assert sandbox.run_code("1").text == "1"


def test_results_are_checked_and_bounded(sandbox):
    sandbox.run_code(f"png = {PNG_SIGNATURE!r}\ndef show(data): display({{'image/png': data}}, raw=True)")
    assert sandbox.run_code("show(b'<script>')").results == ()
    many = sandbox.run_code("for _ in range(1500): show(png)\n7")
    assert (len(many.images), many.text, many.truncated) == (1000, "7", True)
    large = sandbox.run_code("for _ in range(4): show(png + bytes(20 << 20))\n7")
    assert ([len(image) for image in large.images], large.text, large.truncated) == (
        [len(PNG_SIGNATURE) + (20 << 20)] * 3,
        "7",
        True,
    )


def test_a_users_files_do_not_take_the_place_of_the_interpreters_modules(sandbox):
    for name in ("ast", "json", "re", "signal", "token", "textwrap", "selectors", "mine"):
        sandbox.files.write(f"{name}.py", "WHOSE = 'mine'")
    assert "1 / 0" in sandbox.run_code("1 / 0").error.traceback
    assert sandbox.run_code("import mine\nasync def f(): return mine.WHOSE\nawait f()").text == "'mine'"


def test_an_error_that_cannot_be_formatted_keeps_the_state(sandbox):
    done = sandbox.run_code("import traceback; traceback.TracebackException = None; 1 / 0")
    assert (done.error.name, done.state_lost) == ("ZeroDivisionError", False)


def test_the_output_limit_of_a_policy_file_holds_for_code(start, box):
    (box.work / "policy.yaml").write_text("max-output: 1K")
    done = start(policy="policy.yaml").run_code("print('x' * 5000)")
    assert (done.reason, len(done.stdout)) == ("output", 1024)
