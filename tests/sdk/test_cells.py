"""Rich results, IPython, the other languages, and contexts. test_code.py has the life of a Python cell."""

import asyncio
import threading
import time

import pytest

from sdk.helpers import is_running
from support.waiting import wait_until
from trapbox import AsyncSandbox, SandboxEnded, StartError, TrapboxError

RICH = """
class Rich:
    def __repr__(self): return "rich"
    def _repr_html_(self): return "<b>é</b>"
    def _repr_markdown_(self): return "**é**", {}
    def _repr_svg_(self): return "<svg/>"
    def _repr_json_(self): return {"a": [1, None]}
    def _repr_latex_(self): raise KeyError("broken")
"""


def test_display_and_the_value_give_each_form_in_order(sandbox):
    seen = []
    done = sandbox.run_code(RICH + "display(1, Rich()); {'k': [2]}", on_result=seen.append)
    assert seen == list(done.results)
    one, rich, value = done.results
    assert (one.forms, one.is_value, value.is_value) == ({"text/plain": b"1"}, False, True)
    assert (rich.text, rich.html, rich.markdown, rich.svg) == ("rich", "<b>é</b>", "**é**", "<svg/>")
    assert (rich.json, rich.latex, rich.png) == ({"a": [1, None]}, None, None)
    assert (done.text, value.json, done.ok) == ("{'k': [2]}", {"k": [2]}, True)
    assert "text/latex is left out: KeyError" in done.stderr
    assert sandbox.run_code("[float('nan'), {1}]").results[0].json is None
    assert sandbox.run_code("Rich").results[0].html is None


def test_threads_and_children_display_without_mixing(sandbox):
    code = """
import os, threading
threads = [threading.Thread(target=display, args=(letter * 50000,)) for letter in "abcd"]
for each in threads: each.start()
for each in threads: each.join()
if os.fork() == 0: display("child"); os._exit(0)
os.wait(); None
"""
    done = sandbox.run_code(code)
    assert sorted(result.text for result in done.results) == [repr(letter * 50000) for letter in "abcd"]
    assert done.stdout == "'child'\n"


def test_a_dataframe_is_html_and_ipython_provides_the_magics(start):
    sandbox = start(timeout="5m")
    table = sandbox.run_code("import pandas; _kept = 5; pandas.DataFrame({'price': [3]})")
    assert "<th>price</th>" in table.results[0].html
    assert sandbox.run_code("import sys; 'IPython' in sys.modules").text == "False"
    done = sandbox.run_code("name = 'x'\n!echo {name}; echo e >&2\nlines = !seq 2\nlines, _kept")
    assert (done.stdout, done.stderr, done.text) == ("x\n", "e\n", "(['1', '2'], 5)")
    assert "Wall time" in sandbox.run_code("%%time\nz = 2").stdout
    assert (
        sandbox.run_code("%matplotlib inline\n%cd -q /tmp\nimport os; os.getcwd(), z").text == "('/tmp', 2)"
    )
    assert sandbox.run_code("%nothing").error.name == "UsageError"
    assert sandbox.run_code("%time 1 / 0").error.name == "ZeroDivisionError"
    assert sandbox.run_code("x = (\n% 2").error.name == "SyntaxError"
    shown = sandbox.run_code("from IPython.display import *; display(HTML('<i>')); Markdown('# a')")
    assert [(result.html, result.markdown) for result in shown.results] == [("<i>", None), (None, "# a")]
    assert sandbox.run_code("exit()").error.name == "SystemExit"


def test_a_magic_without_ipython_says_what_it_needs(sandbox):
    error = sandbox.run_code("import sys; sys.modules['IPython'] = None") and sandbox.run_code("!ls").error
    assert (error.name, "need IPython" in error.value) == ("SyntaxError", True)


def test_javascript_keeps_its_state_and_gives_results(sandbox):
    def run(code, **options):
        return sandbox.run_code(code, language="javascript", **options)

    assert run("const a = 20; let b = 'é'; class C {}; console.log(b); console.error(1)").stdout == "é\n"
    assert run("const a = 21; await new Promise(done => setTimeout(done, 1)); a * 2").text == "42"
    assert [run(code).text for code in ("10n", "-0", "null", "undefined", "new C")] == [
        "10n",
        "-0",
        "null",
        None,
        "C {}",
    ]
    assert run("(async () => { await 0; return b })()").text == "'é'"
    shown = run("display.html('<b>'); display({'text/csv': 'a'}, {raw: true}); ({k: [a]})").results
    assert (shown[0].html, shown[1].forms, shown[2].json) == ("<b>", {"text/csv": b"a"}, {"k": [21]})
    assert run(f"'{'a' * 3_000_000}'.length").text == "3000000"
    assert len(run("console.log('x'.repeat(3e6))").stdout) == 3_000_001
    assert run("require('child_process').execSync('cat', {stdio: 'inherit'}); 1").text == "1"

    error = run("function f() { throw new RangeError('far') }\nf()").error
    frames = error.traceback.splitlines()[1:]
    assert (error.name, error.value, ["<cell-" in line for line in frames]) == (
        "RangeError",
        "far",
        [True] * 2,
    )
    assert [run(code).error.name for code in ("1 +* 2", "await Promise.reject(7)", "missing")] == [
        "SyntaxError",
        "Error",
        "ReferenceError",
    ]
    late = run("setTimeout(() => { throw Error('late') }); await new Promise(done => setTimeout(done, 50))")
    assert (late.ok, "late" in late.stderr) == (True, True)

    for endless in ("for (;;);", "n = 0; for (;;) { await new Promise(done => setTimeout(done, 5)); n++ }"):
        stopped = run(endless, timeout=0.3)
        assert (stopped.reason, stopped.state_lost) == ("timeout", False)
    assert run("const m = n; await new Promise(done => setTimeout(done, 50)); [n - m, a]").text == "[ 0, 21 ]"
    assert (run("process.exit(3)").error.value, run("typeof a").text) == ("Node exited with 3", "'undefined'")


def test_javascript_imports_modules_and_leaves_the_word_alone_elsewhere(sandbox):
    sandbox.files.write("mine.mjs", "export default 1; export const two = 2;")
    code = """
const text = `
import a from "b"; import("c")`; // import x from "y"
import one, {
  two as second, // and more
} from "./mine.mjs"
import * as path from 'node:path';
[one, second, path.sep, (await import("./mine.mjs")).two, ({import: 3}).import, text]
"""
    done = sandbox.run_code(code, language="javascript")
    assert done.ok, done.error
    assert done.results[0].json == [1, 2, "/", 2, 3, '\nimport a from "b"; import("c")']


def test_braces_are_an_object_where_they_can_be(sandbox):
    assert sandbox.run_code("{a: await 1, b: 2}", language="javascript").results[0].json == {"a": 1, "b": 2}
    assert sandbox.run_code("{ let a = 1; a + 1 }", language="javascript").text == "2"


def test_bash_keeps_its_state_through_failures_and_timeouts(sandbox):
    def run(code, **options):
        return sandbox.run_code(code, language="bash", **options)

    assert run("cd /tmp; declare x=é; f() { echo f$1; }; exec 9>lock; IFS=:").ok
    done = run("echo $x $PWD; f 1 >&2; cat; echo >&9")
    assert (done.stdout, done.stderr, done.text, done.ok) == ("é /tmp\n", "f1\n", None, True)
    assert str(run("(exit 3)").error) == "CommandFailed: exit status 3"
    assert "line 2: missing: command not found" in run("\nmissing").stderr
    assert not run("if then").ok
    strict = run("set -euo pipefail; g() { (exit 4); echo on; }; g; echo on")
    assert (strict.error.value, strict.stdout, strict.state_lost) == ("exit status 4", "", False)
    assert (run("false; echo on").stdout, run("set +e; false; echo on").stdout) == ("", "on\n")
    assert run("set -x; : a").stderr.endswith(" : a\n")
    assert "_trapbox" not in run(": b; set +x").stderr
    assert run(f"y={'a' * 2_000_000}; echo ${{#y}}").stdout == "2000000\n"

    older = int(run("sleep 600 & echo $!").stdout)
    for endless in ("while :; do :; done", "h() { while :; do sleep 600; done; }; h; echo on"):
        stopped = run(endless, timeout=0.2)
        assert (stopped.reason, stopped.stdout, stopped.state_lost) == ("timeout", "", False)
    assert (run("echo $x").stdout, is_running(older)) == ("é\n", True)
    assert (run("kill -9 $$").reason, run("echo ${x-gone}").stdout) == ("crashed", "gone\n")


def test_contexts_are_apart_and_run_side_by_side(sandbox):
    other = sandbox.contexts.create(workdir="/tmp", env={"WHO": "other"}, preload=["os"])
    assert sandbox.run_code("x = 1").ok
    assert sandbox.run_code("'x' in dir(), os.getcwd(), os.environ['WHO']", context=other).text == (
        "(False, '/tmp', 'other')"
    )
    assert [each.name for each in sandbox.contexts.list()] == [other.name, "python"]
    wait = "print()\nwhile not os.path.exists('go'): pass"
    assert sandbox.run_code(
        wait, context=other, on_stdout=lambda _: sandbox.run_code("open('/tmp/go', 'w')")
    ).ok

    pid = int(sandbox.run_code("y = 2; os.getpid()", context=other).text)
    sandbox.contexts.reset(other)
    fresh = sandbox.run_code("'y' in dir(), 'os' in dir()", context=other.name)
    assert (is_running(pid), fresh.text, fresh.state_lost) == (False, "(False, True)", False)
    sandbox.contexts.remove(other)
    assert ([each.name for each in sandbox.contexts.list()], sandbox.run_code("x").text) == (["python"], "1")


def test_wrong_contexts_and_languages_are_clear_errors(sandbox):
    sandbox.contexts.create("mine", language="bash")
    for attempt, words in [
        (lambda: sandbox.run_code("", context="other"), "no context 'other'"),
        (lambda: sandbox.run_code("", language="ruby"), "python, javascript or bash"),
        (lambda: sandbox.run_code("", context="mine", language="python"), "runs bash"),
        (lambda: sandbox.contexts.create("mine"), "already"),
        (lambda: sandbox.contexts.create("a/b"), "cannot name"),
        (lambda: sandbox.contexts.create("bash"), "only a context in bash"),
        (lambda: sandbox.contexts.create(workdir="/none"), "cannot start in /none"),
        (lambda: sandbox.contexts.remove("other"), "no context"),
    ]:
        with pytest.raises(TrapboxError, match=words):
            attempt()
    assert len(sandbox.contexts.list()) == 1
    for _ in range(31):
        sandbox.contexts.create(language="bash")
    with pytest.raises(TrapboxError, match="at most 32"):
        sandbox.contexts.create(language="bash")


def test_a_missing_interpreter_gets_the_hint_to_mount_it(start, tmp_path):
    program = tmp_path / "tools" / "shell"
    program.parent.mkdir()
    program.write_text('#!/bin/sh\nexec bash "$@"')
    program.chmod(0o755)
    for missing in (program, "no-such-shell"):
        with pytest.raises(StartError, match="--ro"):
            start().contexts.create(language="bash", program=missing)
    assert start(ro=program.parent).contexts.create(language="bash", program=program).language == "bash"


def test_cells_take_turns_and_a_reset_ends_the_one_that_runs():
    async def main():
        async with AsyncSandbox() as box:
            await box.run_code("order = []")
            await asyncio.gather(*(box.run_code(f"order.append({n})") for n in range(20)))
            assert (await box.run_code("order == list(range(20))")).text == "True"
            lines = asyncio.Queue()
            running = asyncio.ensure_future(box.run_code("print()\nwhile True: pass", on_stdout=lines.put))
            dropped = asyncio.ensure_future(box.run_code("dropped = 1"))
            waiting = asyncio.ensure_future(box.run_code("'order' in dir() or 'dropped' in dir()"))
            await lines.get()
            dropped.cancel()
            await asyncio.wait([dropped])
            await box.reset_code()
            return await running, await waiting

    running, waiting = asyncio.run(main())
    assert (running.reason, running.state_lost, waiting.text) == ("cancelled", True, "False")


def test_a_server_that_a_cell_started_can_log_between_cells(sandbox):
    sandbox.run_code(
        "import os; os.system('(until [ -e go ]; do sleep .01; done; seq 500000; touch done) &')"
    )
    sandbox.files.write("go", "")
    wait_until(lambda: sandbox.files.exists("done"))
    after = sandbox.run_code("1")
    assert (after.text, after.truncated, after.stdout.endswith("499999\n500000\n")) == ("1", True, True)


def test_the_end_of_the_sandbox_ends_a_running_cell(start):
    sandbox = start()
    close = threading.Thread(target=sandbox.close)
    done = sandbox.run_code("print(end='.', flush=True)\nwhile True: pass", on_stdout=lambda _: close.start())
    close.join()
    assert (done.reason, done.state_lost) == ("stopped", True)
    with pytest.raises(SandboxEnded):
        sandbox.run_code("1")


@pytest.mark.parametrize(
    ("code", "status"),
    [
        ("set -e; [ -f no ] && echo y", 1),
        ("set -euo pipefail; echo $typo; echo on", 1),
        ("leave() { local name=in; exit 3; }; leave >/dev/null 2>&1; echo on", 3),
        ("echo a\0b\0", 2),
    ],
)
def test_bash_outlives_what_would_end_a_script(sandbox, code, status):
    def run(code):
        return sandbox.run_code(code, language="bash", timeout=30)

    run("cd /tmp; name='a  b'; declare -A map=([k]=$'\\n'); f() { echo f; }; alias l=f; exec 10>lock")
    run("sleep 99 & child=$!; export E=1")
    for _ in range(2):
        done = run(code)
        assert (done.error.value, done.stdout, done.state_lost) == (f"exit status {status}", "", False)
    done = run('l; echo "$name" ${#map[k]} $PWD $SHLVL; printenv E; kill -0 $child; echo >&10; echo e >&2')
    assert (done.stdout, done.stderr) == ("f\na  b 1 /tmp 1\n1\n", "e\n")
    assert run("exit 0; echo on").ok


@pytest.mark.parametrize(
    ("language", "code", "text", "json"),
    [
        ("javascript", "await 1; const w = 5 // no value", None, None),
        ("javascript", "const w = 'http://a;'; [w.length]; // a value", "[ 9 ]", [9]),
        ("javascript", "const Buffer = 3, JSON = 1, console = 2; [Buffer]", "[ 3 ]", [3]),
        ("javascript", "[new Map([[1, 2]])]", "[ Map(1) { 1 => 2 } ]", None),
        ("javascript", "[NaN]", "[ NaN ]", None),
        ("python", "{1: 2, '1': 3}", "{1: 2, '1': 3}", None),
        ("python", "'é';  # hidden", None, None),
        ("python", "\n  x = [1]\n  x\n  ", "[1]", [1]),
    ],
)
def test_what_the_value_is(sandbox, language, code, text, json):
    done = sandbox.run_code(code, language=language)
    assert (done.error, done.text, done.results[0].json if done.results else None) == (None, text, json)


def test_a_future_import_lasts(sandbox):
    sandbox.run_code("from __future__ import annotations")
    assert sandbox.run_code("def f(x: Missing): pass").ok


def test_a_pause_past_a_cells_timeout_keeps_the_variables(sandbox):
    paused = threading.Event()

    def pause_for_a_while():
        sandbox.pause()
        time.sleep(4.5)  # past the timeout, and past the time that a cell has to stop
        sandbox.resume()

    pauser = threading.Thread(target=lambda: paused.wait(60) and pause_for_a_while())
    pauser.start()
    code = "import time; v = 1; print(); time.sleep(60)"
    done = sandbox.run_code(code, timeout=1, on_stdout=lambda _: paused.set())
    pauser.join()
    assert (done.reason, sandbox.run_code("v").text) == ("timeout", "1")
