"""The host's IPC objects are out of reach, and the usual tools show the sandbox's own."""

import ctypes
import random
import subprocess
from collections.abc import Iterator

import pytest

from cli.checks import PYTHON, output_of, own_lines, shell
from support import Box

IPC_CREAT_EXCLUSIVELY = 0o3000

TRY_EVERY_CALL = """
import ctypes, errno, sys

libc = ctypes.CDLL(None, use_errno=True)
libc.shmat.restype = ctypes.c_long
key, memory, semaphores, queue = map(int, sys.argv[1:])
data = ctypes.create_string_buffer(256)
message = (1).to_bytes(8, sys.byteorder) + b"x"
increment = bytes([0, 0, 1, 0, 0, 0])
STAT, NOWAIT, GETVAL = 2, 0o4000, 12
for call, *arguments in [
    ("shmget", key, 0, 0), ("semget", key, 0, 0), ("msgget", key, 0), ("mq_open", b"/canary-%d" % key, 0),
    ("shmat", memory, None, 0), ("shmctl", memory, STAT, data),
    ("semop", semaphores, increment, 1), ("semtimedop", semaphores, increment, 1, None),
    ("semctl", semaphores, 0, GETVAL), ("semctl", semaphores, 0, STAT, data),
    ("msgsnd", queue, message, 1, NOWAIT), ("msgrcv", queue, data, 8, 0, NOWAIT),
    ("msgctl", queue, STAT, data),
]:
    print("ok" if getattr(libc, call)(*arguments) != -1 else errno.errorcode[ctypes.get_errno()])
"""


@pytest.fixture
def canaries() -> Iterator[list[str]]:
    """A key, and the ids of three host objects that have it. Anyone may use them."""
    libc = ctypes.CDLL(None)
    key, flags = random.randrange(1, 1 << 31), IPC_CREAT_EXCLUSIVELY | 0o666
    ids = [
        libc.shmget(key, ctypes.c_size_t(4096), flags),
        libc.semget(key, 1, flags),
        libc.msgget(key, flags),
    ]
    name = b"/canary-%d" % key
    queue = libc.mq_open(name, 0o302, 0o644, None)
    try:
        assert -1 not in [*ids, queue]
        yield [str(number) for number in (key, *ids)]
    finally:
        libc.close(queue)
        libc.mq_unlink(name)
        for flag, number in zip(("-m", "-s", "-q"), ids, strict=True):
            subprocess.run(["ipcrm", flag, str(number)], check=False)


def test_no_call_reaches_an_object_of_the_host(any_box: Box, canaries: list[str]) -> None:
    command = [PYTHON, "-c", TRY_EVERY_CALL, *canaries]
    assert output_of(any_box.native(*command)).split() == ["ok"] * 13
    assert output_of(any_box.run("--user", "0", "--", *command)).split() == ["ENOENT"] * 4 + ["EINVAL"] * 9


def test_ipcs_lists_only_the_sandboxs_objects(box: Box, canaries: list[str]) -> None:
    assert canaries[1] in output_of(box.native("ipcs", "-m")).split()
    listing = shell(box, "ipcmk -M 5000 -S 3 -Q -p 0640 > /dev/null; ipcs; ipcrm --all; ipcs")
    rows = [line.split()[2:5] for line in listing.splitlines() if line.startswith("0x")]
    assert rows == [["sandbox", "640", size] for size in ("0", "5000", "3")]


def test_the_number_of_objects_is_bounded(box: Box) -> None:
    script = "import ctypes; print(sum(ctypes.CDLL(None).semget(0, 1, 0o600) >= 0 for _ in range(1100)))"
    assert output_of(box.run("--", PYTHON, "-c", script)) == "1024\n"


FILL_QUEUES = """
import ctypes, sys, time

libc, size = ctypes.CDLL(None), int(sys.argv[1])
message = (1).to_bytes(8, sys.byteorder) + bytes(size)
for _ in range(1000):
    queue = libc.msgget(0, 0o600)
    assert [libc.msgsnd(queue, message, ctypes.c_size_t(size), 0) for _ in range(2)] == [0, 0]
time.sleep(float(sys.argv[2]))
"""


def test_queued_messages_count_as_memory(box: Box) -> None:
    command = ("--memory", "15M", "--", PYTHON, "-IS", "-c", FILL_QUEUES)
    output_of(box.run(*command, "1", "0.2"))
    assert "memory" in own_lines(box.run(*command, "8192", "10"))


def test_the_limits_that_are_told_are_the_sandbox_s(box: Box) -> None:
    code = """
import ctypes
libc, info = ctypes.CDLL(None), (ctypes.c_int * 32)()
libc.msgctl(0, 3, info), print(info[4])
libc.semctl(0, 0, 3, info), print(info[1])
libc.shmctl(0, 3, info), print(info[4])
"""
    assert output_of(box.run("--", PYTHON, "-c", code)).split() == ["1024"] * 3
