"""How a sandbox starts, what it may see, and when it ends."""

import asyncio
import gc
import os
import pickle
import re
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from sdk.helpers import CHECKOUT, PYTHON, is_running, sdk_environment
from support.waiting import wait_until
from trapbox import AsyncSandbox, Sandbox, SandboxEnded, StartError, _wire

CANARY = "canary-5f1c9a"
OWNER = """
import ctypes, os, sys
from trapbox import Sandbox
box = Sandbox(launcher={launcher}, binary=os.environ["TRAPBOX"])
guest = box.commands.run("sleep 600", background=True)
if {fork} == 0:
    sys.stdin.read()
    os._exit(0)
print(box.status().pid, guest.pid, flush=True)
sys.stdin.read()
"""
SEARCH = """
with Sandbox() as box:
    print(box.commands.run(f"env; cat /proc/*/environ {os.getcwd()}/notes; grep -rs . /work /tmp ~").stdout)
    print(box.run_code("import os; dict(os.environ)").text)
"""


def test_the_manuals_first_example_runs_as_in_a_pod_and_sees_no_secret(any_box):
    manual = (CHECKOUT / "docs/reference/python.md").read_text()
    example = re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1]
    checks = "    print(done.stdout, done.exit_code, done.reason, box.run_code('x * 2').text)\nimport os\n"
    (any_box.work / "notes").write_text(CANARY)
    temporary = str(any_box.folder("tmp"))
    pod = {
        **sdk_environment(any_box),
        "HOME": None,
        "TRAPBOX_STATE": None,
        "TMPDIR": temporary,
        "KEY": CANARY,
    }
    assert any_box.native("sh", "-c", "env; cat notes", env=pod).stdout.count(CANARY) == 2
    done = any_box.native(PYTHON, "-c", example + checks + SEARCH, env=pod)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("42\n 0 exited 42\n")
    assert "USER=sandbox" in done.stdout
    assert CANARY not in done.stdout


def test_the_package_needs_only_the_standard_library(box):
    code = "import sys, trapbox; print(trapbox.Sandbox().run_code('1').text, 'asyncio' in sys.modules)"
    done = box.native(PYTHON, "-S", "-W", "error", "-c", code, env=sdk_environment(box))
    assert (done.stdout, done.stderr) == ("1 False\n", "")


def test_the_default_limits_give_way_to_keywords_levels_and_files(start, box):
    (box.work / "policy.yaml").write_text("memory: 300M\nenv: {FROM: file}\n")
    assert start().status().memory_limit == 512 << 20
    assert start(memory="100M").status().memory_limit == 100 << 20
    assert start(level="minimal").status().memory_limit is None
    from_file = start(policy="policy.yaml")
    assert from_file.status().memory_limit == 300 << 20
    assert from_file.commands.run("echo $FROM; ls").stdout == "file\n"
    assert start(policy="policy.yaml", memory="200M").status().memory_limit == 200 << 20
    assert start(workspace=True).commands.run("ls").stdout == "policy.yaml\n"


def test_the_strict_level_serves_commands_files_and_code(start):
    sandbox = start(level="strict")
    sandbox.files.write("/tmp/a", "text")
    assert sandbox.commands.run("cat /tmp/a; nproc").stdout == "text1\n"
    assert sandbox.run_code("open('/tmp/a').read()").text == "'text'"


def test_any_text_survives_the_policy(start):
    odd = 'null \x7f\x85\u2028\ufeff😀\t\n\\"#: \x1b '
    assert start(env={"ODD": odd}).commands.run(["printenv", "ODD"]).stdout == odd + "\n"


def test_a_kept_sandbox_goes_on_from_its_files(start, box):
    with Sandbox(keep="notes", workspace=box.work) as first:
        first.files.write("a", "kept")
    assert start(keep="notes").files.read(box.work / "a") == "kept"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"memroy": "1G"}, "did you mean memory"),
        ({"ro": ["/no/such/folder"]}, "/no/such/folder"),
        ({"binary": "/no/such/trapbox"}, "cannot run /no/such/trapbox"),
        ({"launcher": ["sh", "-c", "echo no route to host >&2"]}, "no route to host"),
        ({"launcher": ["sh", "-c", "echo Welcome!; exec cat"]}, "Welcome.*print to stdout"),
    ],
)
def test_a_failed_start_names_its_cause(options, words):
    with pytest.raises(StartError, match=words):
        Sandbox(**options)


def test_closing_ends_everything_and_leaves_nothing(box):
    gc.collect()
    descriptors = set(os.listdir("/proc/self/fd"))
    with Sandbox() as sandbox:
        server, guest = sandbox.status().pid, sandbox.commands.run("sleep 600", background=True)
        with pytest.raises(TypeError, match="another process"):
            pickle.dumps(sandbox)
    assert not (sandbox.alive or is_running(server) or is_running(guest.pid))
    assert list(box.state.glob("runs/*")) == []
    assert set(os.listdir("/proc/self/fd")) <= descriptors
    sandbox.close()
    with pytest.raises(SandboxEnded, match="closed"):
        sandbox.run_code("1")


def test_a_limit_that_ends_the_sandbox_is_the_reason_of_what_follows(start):
    sandbox = start(kill_on=["/tmp/tripwire"])
    done = sandbox.run_code("open('/tmp/tripwire', 'w')")
    assert (done.reason, done.state_lost) == ("kill-on", True)
    with pytest.raises(SandboxEnded) as ended:
        sandbox.files.list("/")
    assert ended.value.reason == "kill-on"


def test_a_lifetime_ends_the_sandbox(start):
    sandbox = start(lifetime=1)
    wait_until(lambda: not sandbox.alive)
    with pytest.raises(SandboxEnded, match="timeout"):
        sandbox.status()


def test_a_server_that_is_killed_fails_its_calls(sandbox):
    process = sandbox.commands.run("sleep 600", background=True)
    os.kill(sandbox.status().pid, signal.SIGKILL)
    with pytest.raises(SandboxEnded, match="status -9"):
        process.wait(60)


def test_a_server_that_falls_silent_is_given_up(sandbox, monkeypatch):
    monkeypatch.setattr("trapbox.commands.SILENCE_SECONDS", 0.1)
    server = sandbox.status().pid
    os.kill(server, signal.SIGSTOP)
    with pytest.raises(SandboxEnded, match="stopped answering"):
        sandbox.commands.run("true", timeout=0.1)
    wait_until(lambda: not is_running(server))


def test_a_server_that_ignores_the_window_is_cut_off(scratch):
    def frame(**response):
        message = _wire.encode("Response", response)
        return len(message).to_bytes(4, "big") + message

    (scratch / "welcome").write_bytes(frame(id=1, last=True, welcome={}))
    (scratch / "flood").write_bytes(frame(id=2, output={"data": bytes(900_000)}) * 3)
    await_request = "dd bs=64k count=1 of=/dev/null status=none"
    script = f"cd {scratch}; {await_request}; cat welcome; {await_request}; cat flood; exec cat >/dev/null"

    async def main():
        async with AsyncSandbox(launcher=["sh", "-c", script]) as box:
            await box._session.connection.open(read_file={})  # and never read, so no credit is given
            await asyncio.to_thread(wait_until, lambda: not box.alive)
            await box.status()

    with pytest.raises(SandboxEnded, match="more output than was asked for"):
        asyncio.run(main())


def test_a_sandbox_lasts_as_long_as_any_part_of_it_is_held():
    sandbox = Sandbox()
    server, commands = sandbox.status().pid, sandbox.commands
    del sandbox
    gc.collect()
    assert commands.run("true").ok
    del commands
    gc.collect()
    wait_until(lambda: not is_running(server))


def test_a_sandbox_outlives_the_thread_that_made_it():
    with ThreadPoolExecutor(1) as thread:
        sandbox, maker = thread.submit(lambda: (Sandbox(), threading.get_native_id())).result()
    wait_until(lambda: not os.path.exists(f"/proc/self/task/{maker}"))
    with sandbox:
        assert sandbox.commands.run("echo alive").stdout == "alive\n"


@pytest.mark.parametrize(
    ("fork", "launcher"),
    [("1", []), ("os.fork()", []), ("os.fork()", ["env"]), ("ctypes.PyDLL(None).fork()", [])],
    ids=["alone", "forked", "forked-with-launcher", "forked-in-c"],
)
def test_a_sandbox_dies_with_an_owner_that_is_killed(box, fork, launcher):
    code = OWNER.format(fork=fork, launcher=launcher)
    owner = box.popen_native(PYTHON, "-c", code, env=sdk_environment(box), stdin=-1, timeout=120)
    pids = [int(pid) for pid in owner.stdout.readline().split()]
    assert [is_running(pid) for pid in pids] == [True, True]
    owner.kill()
    wait_until(lambda: not any(map(is_running, pids)))
    assert list(box.state.glob("runs/*")) == []


def test_a_forked_child_can_neither_use_nor_end_its_parents_sandbox(box):
    code = """
import os, sys, trapbox
with trapbox.Sandbox() as box, trapbox.Pool(1, preload=None) as pool:
    if os.fork() == 0:
        for attempt in (box.status, lambda: box.run_code("1"), pool.take):
            try:
                attempt()
            except trapbox.TrapboxError as error:
                print("fork" in str(error))
        print(trapbox.Sandbox().commands.run("echo own").stdout, end="")
        sys.exit()
    os.wait()
    print(box.commands.run("echo parent").stdout, pool.take().alive)
"""
    done = box.native(PYTHON, "-c", code, env=sdk_environment(box))
    assert (done.stdout, done.stderr) == ("True\nTrue\nTrue\nown\nparent\n True\n", "")


def test_the_agent_example_rolls_back_a_bad_edit_and_applies_a_good_one(box):
    repository = box.work / "demo"
    done = box.native(PYTHON, CHECKOUT / "examples/agent_loop.py", repository, env=sdk_environment(box))
    assert done.returncode == 0, done.stderr
    assert re.search(r"tests fail.*rolled back.*tests pass.*applied 1", done.stdout, re.DOTALL)
    assert box.native("git", "status", "--short", cwd=repository).stdout == " M stats.py\n"
    assert box.native(PYTHON, "-B", "-m", "unittest", cwd=repository).returncode == 0
