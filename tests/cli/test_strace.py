"""--strace writes each of the guest's calls, and none of trapbox's."""

import re
from collections.abc import Callable

import pytest

from cli.checks import PYTHON, output_of, own_lines, plant
from support import PLAIN, Box, Host
from support.arch import HAS_OLD_CALLS
from support.hosts import CONTAINER_USER, PTRACE

ACCESS = "access(" if HAS_OLD_CALLS else "faccessat(AT_FDCWD, "


def trace_of(box: Box, *command: str, options: tuple[str, ...] = ()) -> list[str]:
    output_of(box.run("--strace", box.home / "trace", *options, "--", *command))
    return [line.split(maxsplit=1)[1] for line in (box.home / "trace").read_text().splitlines()]


def names_in(lines: list[str]) -> list[str]:
    return [line.partition("(")[0] for line in lines]


@pytest.mark.parametrize("host", [PLAIN, CONTAINER_USER, PTRACE], ids=lambda host: host.name)
def test_the_calls_are_those_that_strace_sees_natively(make_box: Callable[[Host], Box], host: Host) -> None:
    if not host.available:
        pytest.skip("needs root")
    box, command = make_box(host), ("/usr/bin/env", "-i", "/bin/cat", "note")
    plant(box, box.work, {"note": "hello\n"})
    output_of(box.native("strace", "-qq", "-o", box.home / "native", *command, env={"LANG": "C"}))
    natively, inside = (
        names_in((box.home / "native").read_text().splitlines()),
        names_in(trace_of(box, *command)),
    )
    # The first program's calls depend on the environment.
    assert inside[inside.index("execve", 1) :] == natively[natively.index("execve", 1) :]


def test_arguments_and_results(box: Box) -> None:
    code = r"""
import os, signal, socket
os.write(os.open("new\n\x1b[", os.O_WRONLY | os.O_CREAT, 0o640), b"a" * 40)
os.access("missing", 0)
udp = socket.socket(type=socket.SOCK_DGRAM)
udp.bind(("127.0.0.1", 7))
try:
    udp.send(b"x")
except OSError:
    signal.signal(signal.SIGUSR1, lambda *_: os._exit(0))
    os.kill(os.getpid(), signal.SIGUSR1)
"""
    lines = trace_of(box, PYTHON, "-c", code)
    assert lines[0].startswith(f'execve("{PYTHON}", ["{PYTHON}", "-c", ')
    assert {
        r'openat(AT_FDCWD, "new\n\033[", O_WRONLY|O_CREAT|O_CLOEXEC, 0640) = 3',
        f'write(3, "{"a" * 32}"..., 40) = 40',
        f'{ACCESS}"missing", 0) = -1 ENOENT (No such file or directory)',
        "bind(4, {127.0.0.1:7}, 16) = 0",
        'sendto(4, "x", 1, 0, NULL, 0) = -1 EDESTADDRREQ (Destination address required)',
        "--- SIGUSR1 ---",
    } <= set(lines)
    assert lines[-1] == "exit_group(0) = ?"


@pytest.mark.parametrize("option", ["--io=direct", "--io=proxied", "--seed=1", "--stats"])
def test_each_call_of_each_thread_has_one_line(box: Box, option: str) -> None:
    code = """
import os, threading
def work():
    for _ in range(50):
        os.getpriority(0, 0), os.path.exists("mark"), os.close(os.dup(0)), os.sched_yield()
threads = [threading.Thread(target=work) for _ in range(3)]
[each.start() for each in threads], [each.join() for each in threads]
"""
    lines = trace_of(box, PYTHON, "-c", code, options=(option,))
    for pattern in (r"getpriority\(", r'\w*stat\w*\(.*"mark"', r"fcntl\(0, 1030", r"sched_yield\("):
        assert sum(bool(re.match(pattern, line)) for line in lines) == 150, pattern


def test_the_guest_cannot_reach_the_trace(box: Box) -> None:
    script = "grep -c execve trace; echo forged >>trace; rm -f trace; true"
    assert box.run("--rw", ".", "--strace", "trace", "--", "sh", "-c", script).stdout in ("", "0\n")
    lines = (box.work / "trace").read_text().splitlines()
    assert "execve" in lines[0]
    assert "forged" not in lines


def test_a_lost_line_fails_the_run(box: Box) -> None:
    result = box.run("--strace", "/dev/full", "--", "true")
    assert result.returncode == 125
    assert "cannot write the strace to /dev/full" in own_lines(result)
