"""The supervisor lets go of what the guest is done with, and of nothing else."""

import subprocess
import time

import pytest

from cli.checks import PYTHON
from faults.usage import descriptors_of, memory_of

PATIENCE_SECONDS = 90

# A handle is known only by the supervisor's record, so its name shows whether that has been kept.
HIDE_HANDLES = """
import ctypes, mmap, os, socket, struct, sys, threading

libc = ctypes.CDLL(None)
CLONE_FILES = 0x400
os.chdir(sys.argv[1])

def handle(name):
    open(name, "w").close()
    return os.open(name, os.O_PATH)

def show(fd):
    print(os.path.basename(os.readlink(f"/proc/thread-self/fd/{fd}")))

def send_many(sender, fd):
    byte, iov, rights = (ctypes.create_string_buffer(size) for size in (1, 16, 24))
    struct.pack_into("PN", iov, 0, ctypes.addressof(byte), 1)
    struct.pack_into("Niii", rights, 0, 20, socket.SOL_SOCKET, socket.SCM_RIGHTS, fd)
    entry = struct.pack("PIPNPNQQ", 0, 0, ctypes.addressof(iov), 1, ctypes.addressof(rights), 24, 0, 0)
    assert libc.sendmmsg(sender.fileno(), entry, 1, 0) == 1

def hold_in_own_table():
    assert libc.unshare(CLONE_FILES) == 0
    fd = handle("in-a-thread")
    turn.wait()
    turn.wait()
    show(fd)

turn = threading.Barrier(2)
threading.Thread(target=hold_in_own_table).start()
turn.wait()
held = handle("held")
sender, receiver = socket.socketpair()
socket.send_fds(sender, [b"x"], [fd := handle("sent")])
os.close(fd)
send_many(sender, fd := handle("sent-among-many"))
os.close(fd)

os.mkdir("litter")
with open("litter/file", "w+") as file:
    print("text", file=file, flush=True)
    mmap.mmap(file.fileno(), 0).close()
os.close(os.open("litter/file", os.O_PATH))
os.listdir("litter")

print("ready", flush=True)
input()
show(held)
for _ in range(2):
    show(socket.recv_fds(receiver, 1, 1)[1][0])
print(open("litter/file").read(), end="")
turn.wait()
"""


@pytest.mark.parametrize("io", ["direct", "proxied"])
def test_an_idle_supervisor_closes_only_what_the_guest_has_closed(box, io):
    def holds_litter():
        return any("litter" in target for target in descriptors_of(trapbox.pid))

    shared = box.folder("shared")
    # A file that was written is measured from time to time, which opens its folder again.
    options = ["--io", io, "--rw", shared, "--disk", "unlimited"]
    trapbox = box.popen(
        *options,
        "--",
        PYTHON,
        "-c",
        HIDE_HANDLES,
        shared,
        stdin=subprocess.PIPE,
        timeout=2 * PATIENCE_SECONDS,
    )
    assert trapbox.stdout.readline() == "ready\n", trapbox.stderr.read()
    assert holds_litter()
    deadline = time.monotonic() + PATIENCE_SECONDS
    while holds_litter():
        assert time.monotonic() < deadline, descriptors_of(trapbox.pid)
        time.sleep(0.1)
    output, errors = trapbox.communicate("\n")
    assert output.split() == ["held", "sent", "sent-among-many", "text", "in-a-thread"], errors


LOOK_AT_PROCESSES = """
import os, sys

for line in sys.stdin:
    for _ in range(int(line)):
        if not os.fork():
            for entry in os.scandir("/proc/self"):
                entry.stat(follow_symlinks=False)
            os._exit(0)
        os.wait()
    print("done", flush=True)
"""


def test_the_names_of_dead_processes_do_not_pile_up(box):
    def memory_after(processes):
        print(processes, file=trapbox.stdin, flush=True)
        assert trapbox.stdout.readline() == "done\n"
        return memory_of(trapbox.pid)

    if box.has_asan:
        pytest.skip("ASan keeps freed memory aside")
    trapbox = box.popen("--", PYTHON, "-IS", "-c", LOOK_AT_PROCESSES, stdin=subprocess.PIPE)
    before = memory_after(300)
    assert memory_after(600) < before + 1024
