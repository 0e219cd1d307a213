"""trapbox inside gVisor, with no special flag. ./dev test ptrace runs this, with runsc in $TRAPBOX_RUNSC."""

import json
import os
from pathlib import Path

import pytest

from cli.checks import output_of, own_lines
from ptrace.canary import SECRET, plant_canary, reader_of
from sdk.helpers import sdk_environment
from support import Box

PYTHON = ("/usr/bin/python3", "-IS", "-c")


@pytest.fixture
def gvisor(box: Box):
    """gvisor(COMMAND...) runs it in gVisor, which has no network and keeps what is written to itself."""
    rootless = ["--rootless"] if os.geteuid() else []
    runsc = [os.environ["TRAPBOX_RUNSC"], "--platform=systrap", "--ignore-cgroups", "--network=none"]
    start = [*runsc, *rootless, f"--root={box.folder('runsc')}", "do"]
    return lambda *command: box.native(*start, *command, timeout=300)


def test_doctor_says_why_it_takes_ptrace(box: Box, gvisor) -> None:
    trap = json.loads(output_of(gvisor(box.binary, "doctor", "--json")))["trap"]
    assert trap["name"] == "ptrace"
    assert "gVisor" in trap["reason"]


def test_python_and_loopback_work_and_a_canary_is_hidden(box: Box, gvisor) -> None:
    reader = reader_of(plant_canary(box))
    assert output_of(gvisor(*reader)) == f"42\n{SECRET}\n"
    assert output_of(gvisor(box.binary, "run", "--", *reader)) == "42\nhidden\n"


def test_waits_go_on_under_ignored_signals(box: Box, gvisor) -> None:
    script = """if True:
        import ctypes, os, signal
        libc, parent = ctypes.CDLL(None), os.getpid()
        child = os.fork()
        while not child:
            os.kill(parent, signal.SIGWINCH)
            os.kill(parent, signal.SIGURG)
            os.kill(parent, signal.SIGCONT)
            libc.usleep(300)
        event = ctypes.create_string_buffer(16)
        epoll = libc.epoll_create(1)
        print({(libc.poll(None, 0, 20), libc.epoll_wait(epoll, event, 1, 20)) for _ in range(20)})
        os.kill(child, signal.SIGKILL)
    """
    assert output_of(gvisor(box.binary, "run", "--", *PYTHON, script)) == "{(0, 0)}\n"


def test_a_program_starts_with_one_free_descriptor(box: Box, gvisor) -> None:
    assert output_of(gvisor(box.binary, "run", "--", "sh", "-c", "ulimit -n 4; /bin/echo ran")) == "ran\n"


def test_gcc_and_git_work_on_the_overlay(box: Box, gvisor) -> None:
    (box.work / "a.c").write_text("int main(void) { return 0; }\n")
    job = "gcc a.c -o a && ./a && git init -q && git add a.c"
    job += " && git -c user.name=a -c user.email=a@b commit -qm first"
    script = '"$0" run -q --keep k sh -c "$1 && git log --format=%s" && ls -A && "$0" diff k 2>/dev/null'
    lines = output_of(gvisor("sh", "-c", script, box.binary, job)).splitlines()
    assert lines == ["first", "a.c", f"A {box.work}/a\t[new executable]"]


def test_trapbox_runs_inside_trapbox(box: Box, gvisor) -> None:
    assert output_of(gvisor(box.binary, "run", "trapbox", "run", *PYTHON, "print(6 * 7)")) == "42\n"


def test_a_signal_ends_a_parked_call(box: Box, gvisor) -> None:
    script = "import os, signal; os.mkfifo('/tmp/p'); signal.alarm(1); open('/tmp/p')"
    assert gvisor(box.binary, "run", *PYTHON, script).returncode == 128 + 14


def test_a_descriptor_reaches_a_call_that_has_waited(box: Box, gvisor) -> None:
    script = "mkfifo /tmp/p; (sleep 1; echo late >/tmp/p) & cat /tmp/p"
    assert output_of(gvisor(box.binary, "run", "sh", "-c", script)) == "late\n"


def test_a_rewritten_instruction_ends_that_process_alone(box: Box, gvisor, meddle: Path) -> None:
    command = ("--no-workspace", "--ro", meddle.parent, "sh", "-c", '"$0" instruction; echo $?', meddle)
    assert output_of(gvisor(box.binary, "run", *command)) == "137\n"


@pytest.mark.parametrize(
    ("options", "script", "status", "reason"),
    [
        (["--timeout", "1"], "import time; time.sleep(60)", 124, "timeout"),
        (["--cpu-time", "2"], "for _ in range(2 * 10**9): pass", 137, "cpu-time"),
        (["--memory", "64M"], "import time; held = b'x' * (256 << 20); time.sleep(60)", 137, "memory"),
        (["--max-output", "1K"], "import time; print('x' * 9999, flush=True); time.sleep(60)", 137, "output"),
    ],
    ids=lambda value: value if isinstance(value, str) and " " not in value else "",
)
def test_a_limit_ends_the_sandbox(box: Box, gvisor, options, script: str, status: int, reason: str) -> None:
    wrapper = '"$0" run --report ../report "$@" >/dev/null; echo $?; cat ../report'
    ended_with, report = output_of(
        gvisor("sh", "-c", wrapper, box.binary, *options, *PYTHON, script)
    ).splitlines()
    assert (int(ended_with), json.loads(report)["reason"]) == (status, reason)
    assert "ptrace" in json.loads(report)["mechanisms"]


def test_tasks_are_limited(box: Box, gvisor) -> None:
    script = "import os, time\nfor _ in range(8):\n    os.fork() or (time.sleep(60), os._exit(0))"
    assert "BlockingIOError" in gvisor(box.binary, "run", "--pids", "4", *PYTHON, script).stderr


def test_the_disk_is_limited(box: Box, gvisor) -> None:
    done = gvisor(box.binary, "run", "--disk", "1M", "sh", "-c", "head -c 32M /dev/zero >big && sleep 60")
    assert done.returncode != 0
    assert "--disk" in own_lines(done)


def test_proxied_io_is_refused(box: Box, gvisor) -> None:
    done = gvisor(box.binary, "run", "--io", "proxied", "echo", "ran")
    assert (done.returncode, done.stdout) == (125, "")
    assert "--io proxied needs" in own_lines(done)


SDK_SESSION = """
from trapbox import Sandbox
with Sandbox(workspace=".") as box:
    box.files.write("a", "one")
    writer = box.commands.run("exec 3>>a; echo; read x; printf two >&3", background=True, stdin=True)
    while not writer.stdout: box.status()
    tag = box.snapshot()
    writer.close_stdin(); writer.wait()
    with box.fork(tag) as fork: print(fork.files.read("a"), box.files.read("a"))
    box.restore(tag)
    box.run_code("x = 21")
    print(box.run_code("while True: pass", timeout=1).reason, box.run_code("x * 2").text)
    print(box.commands.run("sleep 60", timeout=1).reason, box.apply(), open("a").read())
"""


def test_the_python_package_works(box: Box, gvisor) -> None:
    variables = [f"{name}={value}" for name, value in sdk_environment(box).items()]
    done = gvisor("env", *variables, "/usr/bin/python3", "-c", SDK_SESSION)
    assert output_of(done) == "one onetwo\ntimeout 42\ntimeout 1 one\n"


def test_guests_die_with_a_supervisor_that_is_killed(box: Box, gvisor) -> None:
    script = """
        "$0" start s && guest=$("$0" exec s -- sh -c 'sleep 200 >/dev/null 2>&1 & echo $!') || exit
        is_alive() { grep -qs '^State:.[^ZX]' /proc/$guest/status; }
        is_alive && echo alive
        kill -9 $(sed -n 's/^PPid:.//p' /proc/$(sed -n 's/^PPid:.//p' /proc/$guest/status)/status)
        for _ in $(seq 600); do is_alive || { echo gone; break; }; sleep 0.1; done
    """
    assert output_of(gvisor("sh", "-c", script, box.binary)) == "alive\ngone\n"
