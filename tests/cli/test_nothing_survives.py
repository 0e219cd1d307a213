"""Processes and System V objects end with the command, and with trapbox even under kill -9."""

import os
import random
import select
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import pytest

from cli.checks import PYTHON
from support import Box

PATIENCE_SECONDS = 10

# Each child ends by itself in the end, so a sandbox that fails leaves nothing for long.
LEAVE_PROCESSES = """
import os, signal, sys, time

def leave(detach):
    ready, announce = os.pipe()
    if os.fork() == 0:
        for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_IGN)
        if detach:
            os.setsid()
            if os.fork():
                os._exit(0)
        os.write(announce, str(os.getpid()).encode())
        time.sleep(40)
        os._exit(0)
    return int(os.read(ready, 20))

print(os.getpid(), leave(detach=False), leave(detach=True), flush=True)
sys.stdin.read()
"""

LEAVE_SYSV_OBJECTS = """
import ctypes, sys

libc, size, private = ctypes.CDLL(None), int(sys.argv[1]), 0
assert libc.shmget(private, ctypes.c_size_t(size), 0o600) >= 0
assert libc.semget(private, size, 0o600) >= 0
print(libc.msgget(private, 0o600), flush=True)
sys.stdin.read()
"""

Process = subprocess.Popen[str]


def end_command(trapbox: Process) -> None:
    assert trapbox.stdin
    trapbox.stdin.close()
    assert trapbox.wait(PATIENCE_SECONDS) == 0


def kill_trapbox(trapbox: Process) -> None:
    trapbox.kill()
    trapbox.wait()


def has_ended(pidfd: int, patience: float) -> bool:
    return bool(select.select([pidfd], [], [], patience)[0])


def sysv_objects(size: int, queue: str = "") -> set[tuple[str, str]]:
    """The kind and id of the host's objects with this many bytes or semaphores, and of that queue."""
    return {
        (kind, fields[1])
        for kind in ("shm", "sem", "msg")
        for fields in map(str.split, Path("/proc/sysvipc", kind).read_text().splitlines()[1:])
        if (fields[1] == queue if kind == "msg" else int(fields[3]) == size)
    }


@pytest.mark.parametrize(("end", "patience"), [(end_command, 0), (kill_trapbox, PATIENCE_SECONDS)])
def test_no_process_survives(any_box: Box, end: Callable[[Process], None], patience: int) -> None:
    trapbox = any_box.popen("--", PYTHON, "-c", LEAVE_PROCESSES, stdin=subprocess.PIPE)
    assert trapbox.stdout
    pidfds = [os.pidfd_open(int(pid)) for pid in trapbox.stdout.readline().split()]
    try:
        assert [has_ended(pidfd, 0) for pidfd in pidfds] == [False] * 3
        end(trapbox)
        assert [has_ended(pidfd, patience) for pidfd in pidfds] == [True] * 3
    finally:
        for pidfd in pidfds:
            os.close(pidfd)


@pytest.mark.parametrize("end", [end_command, kill_trapbox])
def test_no_sysv_object_survives(any_box: Box, end: Callable[[Process], None]) -> None:
    size = random.randrange(1001, 8000, 2)  # tells this test's objects from any others
    others = sysv_objects(size)
    trapbox = any_box.popen("--", PYTHON, "-c", LEAVE_SYSV_OBJECTS, str(size), stdin=subprocess.PIPE)
    assert trapbox.stdout
    queue = trapbox.stdout.readline().strip()
    created = sysv_objects(size, queue) - others
    assert sorted(kind for kind, _ in created) == ["msg", "sem", "shm"]
    try:
        end(trapbox)
        deadline = time.monotonic() + PATIENCE_SECONDS
        while created & sysv_objects(size, queue) and time.monotonic() < deadline:
            time.sleep(0.02)
        assert not created & sysv_objects(size, queue)
    finally:
        for kind, identifier in created & sysv_objects(size, queue):
            subprocess.run(["ipcrm", kind, identifier], check=False)
