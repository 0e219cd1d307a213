"""A file on stdin, stdout or stderr behaves as a file, but an output file's old contents are out of reach."""

import os
import random
import shlex
import socket
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest

from cli.checks import PYTHON, output_of, path_with
from support import Box
from support.waiting import SLOWNESS, wait_until
from support.ways import ROUNDS, WAYS, launcher

PROXIED = ("--io", "proxied")
VARIANTS = [(way, ()) for way in WAYS] + [
    ("run", PROXIED),
    ("exec", PROXIED),
    ("nested-run", PROXIED),
    ("run", ("--trap", "ptrace")),
    ("exec", ("--trap", "ptrace")),
    ("run", ("--no-fast-path", "--max-output", "1G")),
]


@pytest.fixture(params=VARIANTS, ids=lambda variant: " ".join([variant[0], *variant[1]]))
def run(request: pytest.FixtureRequest, box: Box) -> Iterator[str]:
    way, options = request.param
    with launcher(box, way, *options) as words:
        yield words


def sh(box: Box, line: str, **options: object) -> str:
    return output_of(box.native("sh", "-ec", line, **options))


def python(box: Box, name: str, code: str) -> str:
    (box.work / name).write_text(code)
    return f"{PYTHON} -IS {name}"


@pytest.mark.parametrize("way", WAYS)
def test_node_writes_all_before_it_exits(any_box: Box, scratch: Path, way: str) -> None:
    node = """node -e 'console.log("x".repeat(1e6)); console.error("y".repeat(1e6)); process.exit(0)'"""
    env, out = path_with("node"), scratch / "out"
    with launcher(any_box, way, "-e", f"PATH={env['PATH']}") as run:
        for _ in range(ROUNDS):
            sh(any_box, f"{run} {node} >{out} 2>{out}.2; {run} {node} >>{out} 2>&1", env=env)
            whole = out.read_text() == ("x" * 10**6 + "\n") * 2 + "y" * 10**6 + "\n"
            assert whole and (scratch / "out.2").stat().st_size == 10**6 + 1


RANDOM_CALLS = """
import fcntl, os, random, stat, sys
rng, start = random.Random(int(sys.argv[1])), int(sys.argv[2])
appends = fcntl.fcntl(1, fcntl.F_GETFL) & os.O_APPEND
os.set_blocking(1, False)
seen = [bool(appends), stat.S_ISREG(os.stat("/dev/stdout").st_mode)]
for _ in range(80):
    fd, data = rng.choice([1, 2]), rng.randbytes(rng.choice([0, 1, 100, 5000, 300000]))
    place = start + rng.randrange(400000)
    seen.append(rng.choice([
        lambda: os.write(fd, data),
        lambda: os.pwrite(fd, data, place),
        lambda: os.pwritev(fd, [data, b"", data[:7]], place),
        lambda: os.lseek(fd, place, os.SEEK_SET),
        lambda: os.lseek(fd, 0, rng.choice([os.SEEK_CUR, os.SEEK_END])),
        lambda: None if appends else os.ftruncate(fd, place),
        lambda: (stat.S_ISREG(os.fstat(fd).st_mode), os.fstat(fd).st_size),
    ])())
os.fsync(1)
open("seen", "w").write(repr(seen))
"""


@pytest.mark.parametrize("redirection", [">", ">>"])
def test_random_calls_on_output_agree_with_linux(box: Box, run: str, scratch: Path, redirection: str) -> None:
    program, out = python(box, "calls.py", RANDOM_CALLS), scratch / "out"
    for seed in range(ROUNDS):
        results = []
        for words in ("env", run):
            out.unlink(missing_ok=True)
            sh(box, f"{{ echo first; {words} {program} {seed} 6; echo next; }} {redirection}{out} 2>&1")
            results.append(((box.work / "seen").read_text(), hash(out.read_bytes())))
        assert results[1] == results[0]


REOPENED_CALLS = """
import os, random, stat, zlib
rng, seen = random.Random(0), []
fd = os.open("/dev/stdout", os.O_RDWR | os.O_CREAT | os.O_TRUNC)
for _ in range(80):
    size, place = rng.choice([0, 1, 5000, 300000]), rng.randrange(400000)
    seen.append(rng.choice([
        lambda: os.write(fd, rng.randbytes(size)),
        lambda: os.pwrite(fd, rng.randbytes(size), place),
        lambda: zlib.crc32(os.read(fd, size)),
        lambda: zlib.crc32(os.pread(fd, size, place)),
        lambda: os.lseek(fd, place, os.SEEK_SET),
        lambda: os.lseek(fd, 0, rng.choice([os.SEEK_CUR, os.SEEK_END])),
        lambda: os.ftruncate(fd, place),
        lambda: (stat.S_ISREG(os.fstat(fd).st_mode), os.fstat(fd).st_size),
    ])())
os.posix_fallocate(fd, 0, 100)
open("seen", "w").write(repr(seen))
"""


def test_reopened_output_is_a_new_file_after_what_was_there(box: Box, run: str, scratch: Path) -> None:
    program, out = python(box, "calls.py", REOPENED_CALLS), scratch / "out"
    sh(box, f"{program} >{out}")
    expected = ((box.work / "seen").read_text(), hash(b"first\n" + out.read_bytes()))
    sh(box, f"{{ echo first; {run} {program}; }} >{out}")
    assert ((box.work / "seen").read_text(), hash(out.read_bytes())) == expected


@pytest.mark.parametrize("way", ["run", "exec"])
def test_programs_write_to_dev_stdout(box: Box, scratch: Path, way: str) -> None:
    (box.work / "a.c").write_text("int main(void) { return 0; }")
    wave = "import wave; w = wave.open('/dev/stdout', 'wb'); w.setparams((1, 1, 8000, 0, 'NONE', ''))\n"
    wave += "w.writeframes(b'a'); w.writeframes(b'b'); w.close()"
    copy = """node -e 'fs.copyFileSync("a.c", "/dev/stdout")'"""
    both = python(box, "both.py", "import os; os.write(os.open('/dev/stdout', os.O_RDWR), b'x')")
    lines = ["gcc -o /dev/stdout a.c >", f"{python(box, 'sound.py', wave)} >", f"{copy} >", f"{copy} >>"]
    env = path_with("node")
    with launcher(box, way, "-e", f"PATH={env['PATH']}") as run:
        for number, line in enumerate([*lines, f"{both} | cat >"]):
            out = scratch / str(number)
            sh(box, f"{line}{out}; {run} {line}{out}.2; cmp {out} {out}.2", env=env)


REACH_BACK = """
import fcntl, os
def attempt(action):
    try:
        action()
    except OSError:
        pass

os.write(1, b"own\\n")
attempt(lambda: open("read", "ab").write(os.pread(os.open("/dev/stdout", os.O_RDWR), 6, 0)))
open("written", "w").close()
input()
attempt(lambda: fcntl.fcntl(1, fcntl.F_SETFL, 0))
for fd in (1, os.dup(1), os.open("/dev/stdout", os.O_RDWR)):
    for place in (0, 3, 10):
        attempt(lambda: os.pwrite(fd, b"X", place))
        attempt(lambda: os.pwritev(fd, [b"X"], place, 0x20))  # RWF_NOAPPEND
        attempt(lambda: (os.lseek(fd, place, os.SEEK_SET), os.write(fd, b"X")))
        attempt(lambda: os.ftruncate(fd, place))
        attempt(lambda: open("read", "ab").write(os.pread(fd, 99, place)))
attempt(lambda: os.truncate("/dev/stdout", 0))
attempt(lambda: open("/dev/stdout", "w").close())
"""


@pytest.mark.parametrize("mode", ["r+b", "a+b"])
def test_what_others_wrote_is_out_of_reach(box: Box, run: str, scratch: Path, mode: str) -> None:
    def attack(words: str) -> bytes:
        (scratch / "log").write_bytes(b"first\n")
        for name in ("written", "read"):
            (box.work / name).unlink(missing_ok=True)
        with (scratch / "log").open(mode, buffering=0) as log:
            log.seek(0, os.SEEK_END)
            command = shlex.split(f"{words} {python(box, 'reach.py', REACH_BACK)}")
            process = box.popen_native(*command, stdin=subprocess.PIPE, stdout=log)
            wait_until(lambda: (box.work / "written").exists() and log.tell() == 10)
            log.write(b"other\n")
            assert process.communicate("\n")[1] == ""
        return (scratch / "log").read_bytes()

    assert attack("env") == b"" and (box.work / "read").read_bytes()
    assert attack(run).startswith(b"first\nown\nother\n")
    assert not (box.work / "read").read_bytes()


@pytest.mark.parametrize("way", ["run", "exec", "nested-run"])
@pytest.mark.parametrize(
    "call", ["write(1, bytes(9000))", "pwrite(1, b'x', 9000)", "lseek(1, 9000, 0)", "ftruncate(1, 9000)"]
)
def test_max_output_bounds_the_file(box: Box, scratch: Path, way: str, call: str) -> None:
    with launcher(box, way, "--max-output", "1K") as run, (scratch / "out").open("wb") as out:
        code = f"import os; os.{call}; os.write(1, b'x')"
        assert box.native(*shlex.split(run), PYTHON, "-ISc", code, stdout=out).returncode == 137
    assert (scratch / "out").stat().st_size == (1024 if call.startswith("write") else 0)


@pytest.mark.parametrize("way", ["run", "exec"])
def test_grep_knows_its_own_output(box: Box, way: str) -> None:
    with launcher(box, way) as run:
        assert "input file is also the output" in box.native("sh", "-c", f"{run} grep -r x . >out").stderr


def test_merged_streams_keep_their_order(box: Box, run: str, scratch: Path) -> None:
    script = "sh -c 'for i in $(seq 200); do echo out $i; echo err $i >&2; done'"
    expected = sh(box, f"{script} 2>&1")
    for _ in range(ROUNDS):
        assert sh(box, f"{run} {script} 2>&1") == expected
        assert sh(box, f"{run} {script} >{scratch}/out 2>&1; cat {scratch}/out") == expected


RANDOM_READS = """
import os, random, zlib
rng = random.Random(1)
for _ in range(40):
    size, data = rng.choice([1, 5000, 200000]), b""
    while len(data) < size and (more := os.read(0, size - len(data))):
        data += more
    offset, whence = rng.choice([(0, 1), (-1, 1), (rng.randrange(6, 400000), 0), (-9, 2), (0, 2)])
    print(zlib.crc32(data), os.lseek(0, offset, whence))
os.lseek(0, -100, 2)
os.read(0, 10)
"""


def test_input_file_can_be_sought_in_and_is_left_as_natively(box: Box, run: str, scratch: Path) -> None:
    (scratch / "in").write_bytes(b"first\nsecond\nthird\n" + random.Random(0).randbytes(2 << 20))
    line = "{{ read -r a; {0} true; {0} head -n 1; {0} {1}; cksum; }} <{2}/in"
    program = python(box, "reads.py", RANDOM_READS)
    assert sh(box, line.format(run, program, scratch)) == sh(box, line.format("env", program, scratch))


@pytest.mark.parametrize("kind", ["pipe", "socket"])
def test_input_that_is_not_read_is_left_for_the_next(box: Box, run: str, kind: str) -> None:
    ours, theirs = os.pipe()[::-1] if kind == "pipe" else (end.detach() for end in socket.socketpair())
    with open(ours, "wb") as writer:
        writer.write(b"a\nb\n" + bytes(20000) + b"rest\n")
    with open(theirs, "rb") as stdin:
        line = f"{run} true; read a; {run} sh -c 'read b; echo $b'; {run} head -c 20000 | wc -c; cat"
        assert sh(box, line, stdin=stdin) == "b\n20000\nrest\n"


def test_output_has_as_much_room_as_the_socket_behind_it(box: Box, run: str) -> None:
    program = python(box, "once.py", "import os; os.set_blocking(1, False); os.write(1, bytes(100000))")
    ours, theirs = socket.socketpair()
    with ours, ours.makefile("rb") as reader:
        with theirs:
            process = box.popen_native(*shlex.split(f"{run} {program}"), stdout=theirs)
        assert (len(reader.read()), process.wait()) == (100000, 0)


@pytest.mark.parametrize("way", ["native", "run", "exec"])
def test_reader_that_leaves_ends_only_the_writer(box: Box, way: str) -> None:
    with launcher(box, way) as run:
        assert sh(box, f"{run} sh -c 'yes; echo $? >status' | head -n 1; cat status") == "y\n141\n"


WRITE_IN_A_STORM = f"""
import os, signal
handled = []
signal.signal(signal.SIGALRM, lambda *_: handled.append(1))
signal.setitimer(signal.ITIMER_REAL, {0.0003 * SLOWNESS}, {0.0003 * SLOWNESS})
counts = [os.write(1, bytes(1 << 20)) for _ in range(20)]
signal.setitimer(signal.ITIMER_REAL, 0)
assert counts == [1 << 20] * 20 and handled and not signal.pthread_sigmask(signal.SIG_BLOCK, []), counts
"""


def test_no_signal_cuts_a_write_short(box: Box, run: str, scratch: Path) -> None:
    sh(box, f"{run} {python(box, 'storm.py', WRITE_IN_A_STORM)} >{scratch}/out")
    assert (scratch / "out").stat().st_size == 20 << 20
