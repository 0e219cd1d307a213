"""With --io proxied, writes to stdout and stderr do not trap, unless a file has been put there."""

import shlex

import pytest

from cli.checks import PYTHON, output_of
from support import Box
from support.calls import number_of
from support.ways import launcher

LINES = 20000
# A trap puts the caller to sleep, which a write to a pipe with room in it does not.
COUNT_SLEEPS = f"""
import os, resource
before = resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw
for _ in range({LINES}):
    os.write(1, b"line\\n")
open("sleeps", "w").write(str(resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw - before))
"""


@pytest.mark.parametrize("way", ["run", "exec", "nested-run"])
@pytest.mark.parametrize("redirection", ["| cat >out", ">out"])
def test_printing_does_not_trap(any_box: Box, way: str, redirection: str) -> None:
    if any_box.host.trap == "ptrace":
        pytest.skip("with --trap ptrace it does")
    with launcher(any_box, way, "--level", "strict") as run:
        output_of(any_box.native("sh", "-c", f'{run} {PYTHON} -ISc "$0" {redirection}', COUNT_SLEEPS))
    assert (any_box.work / "out").read_text().count("line\n") == LINES
    assert int((any_box.work / "sleeps").read_text()) < LINES // 10


PUT_FILE_ON_STDOUT = {
    "dup2": "os.dup2(file, 1)",
    "dup3": "os.dup2(file, 1, inheritable=False)",
    "open": "os.close(1); os.open('f', os.O_WRONLY)",
    "dup": "os.close(1); ctypes.CDLL(None).dup(file)",
    "fcntl": "os.closerange(1, 2); os.dup(file)",
    "thread": "t = threading.Thread(target=os.dup2, args=(file, 1)); t.start(); t.join()",
    "socket": "a, b = socket.socketpair(); socket.send_fds(a, [b'x'], [file]); "
    "os.close(1); socket.recv_fds(b, 1, 1)",
    "fork": "os.dup2(file, 1); os.fork() and (os.wait(), os._exit(0))",
    "exec": """os.set_inheritable(1, False); os.execl(sys.executable, 'p', '-ISc',
        "import os; os.open('f', os.O_WRONLY); os.write(1, b'a'); os.writev(1, [b'b'])")""",
}


@pytest.mark.parametrize("way", ["run", "exec", "nested-run"])
def test_file_on_stdout_gets_what_is_written(box: Box, way: str) -> None:
    prologue = "import ctypes, os, socket, sys, threading; file = os.open('f', os.O_WRONLY | os.O_CREAT)"
    with launcher(box, way, "--io", "proxied") as run:
        for name, step in PUT_FILE_ON_STDOUT.items():
            code = f"{prologue}\n{step}\nos.write(1, b'a'); os.writev(1, [b'b'])"
            assert output_of(box.native(*shlex.split(run), PYTHON, "-ISc", code)) == ""
            assert (name, (box.work / "f").read_text()) == (name, "ab")
            (box.work / "f").unlink()


# Its own filter makes seccomp() succeed without adding ours.
FILL_PLACEHOLDER = f"""
import ctypes, os, struct, time
rules = [(0x20, 0, 0, 0), (0x15, 0, 1, {number_of("seccomp")}), (6, 0, 0, 0x50000), (6, 0, 0, 0x7FFF0000)]
program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
assert ctypes.CDLL(None).prctl(22, 2, struct.pack("HP", len(rules), ctypes.addressof(program))) == 0
os.dup2(os.open("f", os.O_WRONLY | os.O_CREAT), 1)
for _ in range(100):
    os.write(1, bytes(1 << 20))
time.sleep(10)
"""


def test_what_gets_past_the_trap_counts_as_memory(box: Box) -> None:
    if box.host.trap == "ptrace":
        pytest.skip("with --trap ptrace nothing does")
    result = box.run("--io", "proxied", "--memory", "64M", "--rw", ".", PYTHON, "-ISc", FILL_PLACEHOLDER)
    assert (result.returncode, (box.work / "f").stat().st_size) == (137, 0)
    assert "too much memory" in result.stderr
