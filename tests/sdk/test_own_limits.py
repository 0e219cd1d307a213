"""What one command can have for itself: CPU time, memory, a user and a pty."""

import os
import signal
import time

import pytest

from sdk.helpers import PYTHON, status_kilobytes
from support.waiting import SLOWNESS, wait_until
from trapbox import TrapboxError

SPIN = "while :; do :; done"


def holding(megabytes, then="pass"):
    return [PYTHON, "-ISc", f"import os, time; data = b'x' * ({megabytes} << 20); {then}"]


def test_each_command_has_its_own_verdict(sandbox):
    bystander = sandbox.commands.run(holding(100, "print(flush=True); input()"), background=True, stdin=True)
    wait_until(lambda: bystander.stdout)
    cases = [
        (holding(10), "exited"),
        (holding(60), "memory"),  # and has gone again before any timer
        (holding(10), "exited"),
        (holding(60, "time.sleep(600)"), "memory"),
        (holding(60, "os.abort()"), "memory"),
        (holding(10, "os.abort()"), "signaled"),
        (holding(20, "os.fork(); os.fork(); time.sleep(0.1)"), "exited"),  # what forks share counts once
        (holding(0, "os.fork(); os.fork(); data = b'x' * (15 << 20); time.sleep(600)"), "memory"),
        ("head -c 60M /dev/zero >/dev/shm/big; sleep 600", "memory"),
        (holding(10), "exited"),
    ]
    results = [sandbox.commands.run(command, memory="40M", leaves_nothing=True) for command, _ in cases]
    assert [done.reason for done in results] == [reason for _, reason in cases]
    for done in results:
        assert (
            (done.usage.peak_memory_bytes > 40 << 20) == (done.reason == "memory") == ("40M" in done.message)
        )
    bystander.send_stdin("\n")
    assert bystander.wait().ok


@pytest.mark.parametrize(
    "command",
    [SPIN, f"({SPIN}) & ({SPIN}) & wait", "while :; do /bin/true; done", f"trapbox run sh -c '{SPIN}'"],
)
def test_cpu_time_counts_the_whole_tree(sandbox, command):
    done = sandbox.commands.run(command, cpu_time=0.1)
    assert (done.reason, done.exit_code) == ("cpu-time", 137)
    assert done.usage.cpu_ms >= 100
    assert sandbox.commands.run(f"sleep {0.15 * SLOWNESS}", cpu_time=0.1 * SLOWNESS).ok
    assert sandbox.status().processes == 0


def test_a_command_that_ends_past_its_cpu_time_is_judged_so(sandbox):
    assert sandbox.commands.run([PYTHON, "-c", "pass"], cpu_time="1ms").reason == "cpu-time"


def test_what_a_command_leaves_stays_under_its_limits(sandbox):
    assert sandbox.commands.run(f"(sleep 0.2; {SPIN}) >/dev/null 2>&1 &", cpu_time=0.1).ok
    wait_until(lambda: not sandbox.status().processes)
    done = sandbox.commands.run("setsid sleep 600 & echo done", leaves_nothing=True)
    assert (done.ok, done.stdout, done.truncated, sandbox.status().processes) == (True, "done\n", False, 0)


@pytest.mark.parametrize("own_user", ["0", "1000"])
def test_another_user_cannot_touch_the_files_or_processes_of_the_first(box, start, own_user):
    (box.work / "answers").write_text("canary")
    (box.work / "answers").chmod(0o600)
    sandbox = start(user=own_user, workspace=True)
    sandbox.files.write("/tmp/key", "canary", mode=0o600)
    judge = sandbox.commands.run(["sleep", "600"], background=True, env={"SECRET": "canary"})
    attempts = [
        "cat answers",
        "cat /tmp/key",
        f"cat /proc/{judge.pid}/environ",
        f"echo >/proc/{judge.pid}/fd/1 && echo canary",
        f"kill -0 {judge.pid} && echo canary",
        "touch new && echo canary",
    ]
    for attempt in attempts:
        assert "canary" in sandbox.commands.run(attempt).stdout, attempt
        assert "canary" not in sandbox.commands.run(attempt, user=1001).stdout, attempt


def test_users_go_by_name_or_number(sandbox):
    def ids(user):
        return sandbox.commands.run("echo $(id -u) $(id -G) $USER", user=user).stdout.split()

    assert ids(1001) == ["1001", "1001", "1001"]
    assert ids("1001:7") == ["1001", "7", "1001"]
    assert ids("root")[:2] == ["0", "0"]
    assert ids("nobody") == ["65534", "65534", "nobody"]
    for unknown in ("nobody-at-all", "1001:nothing", -1, 1 << 32):
        with pytest.raises(TrapboxError, match="has no"):
            ids(unknown)
    with pytest.raises(ValueError, match="USER"):
        ids("")


def test_another_user_can_reopen_its_own_streams(sandbox):
    done = sandbox.commands.run(["bash", "-c", "cat /dev/stdin <(echo b) >/dev/stderr"], stdin="a", user=1001)
    assert (done.ok, done.stderr) == (True, "ab\n")


def test_a_command_can_have_a_terminal(sandbox):
    done = sandbox.commands.run("stty size; echo err >&2; cat; echo hi >$(tty)", pty=(10, 40), user=1001)
    assert (done.ok, done.stdout, done.stderr) == (True, "10 40\r\nerr\r\nhi\r\n", "")
    shell = sandbox.commands.run(
        "stty -echo; echo ready; read _; stty size; exec cat", pty=True, background=True
    )
    wait_until(lambda: shell.stdout)
    shell.resize(30, 100)
    shell.send_stdin("\n")
    wait_until(lambda: "30 100" in shell.stdout)
    shell.send_stdin("\x03")
    assert shell.wait().signal == 2


def test_a_fork_can_change_limits(start):
    sandbox = start(memory="64M")
    sandbox.update(memory="60M")
    with sandbox.fork(memory="200M", timeout=0.1) as fork:
        assert fork.commands.run(holding(100), timeout=60).ok
        assert fork.commands.run("sleep 600").reason == "timeout"
    with sandbox.fork() as fork:
        assert fork.status().memory_limit == sandbox.status().memory_limit == 60 << 20


GROWER = """
import os, signal, sys, time
def grow(*_):
    data = b"x" * (60 << 20)
    while True:  # with no call that the supervisor would see
        pass
signal.signal(signal.SIGUSR1, grow)
print(flush=True)
time.sleep(1.5) if sys.argv[1] == "timer" else os.read(0, 1)
grow()
"""


def test_the_meters_rest_only_while_nothing_can_grow(start):
    def is_resting(pid):
        before = status_kilobytes(pid, "voluntary_ctxt_switches")
        time.sleep(0.3)
        return status_kilobytes(pid, "voluntary_ctxt_switches") == before

    boxes = {way: start(memory="40M") for way in ("input", "signal", "timer")}
    commands = {
        way: sandbox.commands.run([PYTHON, "-ISc", GROWER, way], background=True, stdin=True)
        for way, sandbox in boxes.items()
    }
    supervisors = [boxes[way].status().pid for way in ("input", "signal")]
    wait_until(
        lambda: all(command.stdout for command in commands.values()) and all(map(is_resting, supervisors))
    )
    commands["input"].send_stdin("x")
    os.kill(commands["signal"].pid, signal.SIGUSR1)
    assert [command.wait(60).reason for command in commands.values()] == ["memory"] * 3
