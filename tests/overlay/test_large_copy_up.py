"""A large file is copied up by a helper, while the sandbox's other calls are served."""

import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from cli.checks import PYTHON, output_of, shell
from overlay.snapshot_steps import Kept
from support import PLAIN, Box, Host
from support.hosts import CONTAINER_USER, PTRACE
from support.waiting import wait_until

SMALLEST = 17 << 20
LARGE = 128 << 20
CHANGES = """
import os
open("0", "a").write("more")
os.truncate("1", 5)
os.rename("2", "moved")
os.link("3", "linked")
os.chmod("4", 0o600)
os.chown("5", os.getuid(), os.getgid())
os.utime("6", (1, 1))
os.setxattr("7", "user.a", b"b")
os.fchmod(os.open("8", os.O_RDONLY), 0o600)
for name in sorted(os.listdir()):
    st = os.stat(name)
    print(name, st.st_size, st.st_mode, st.st_nlink, min(st.st_mtime, 9), open(name).read()[-9:])
"""


def make(box: Box, *names: str, size: int = SMALLEST) -> None:
    for name in names:
        (box.work / name).write_bytes(b"x" * size)
        os.utime(box.work / name, (5, 5))
    box.own(box.work)


def drafts(box: Box) -> list[Path]:
    return list(box.state.glob("sandboxes/k/files/draft*"))


class Session:
    """A shell in a sandbox, which is fed line by line."""

    def __init__(self, box: Box, *command: str) -> None:
        self.box = box
        self.process = box.popen("--keep", "k", "--", *command, "sh", stdin=-1)
        self.ask("sleep 0; echo")  # a second process makes trapbox start a helper for signals
        self.known = self.children()

    def children(self) -> set[str]:
        return set(Path(f"/proc/{self.process.pid}/task/{self.process.pid}/children").read_text().split())

    def ask(self, line: str) -> str:
        assert self.process.stdin and self.process.stdout
        print(line, file=self.process.stdin, flush=True)
        return str(self.process.stdout.readline().strip())

    def catch_helper(self) -> int | None:
        deadline = time.monotonic() + 5
        while time.monotonic() < deadline:
            for pid in map(int, self.children() - self.known):
                with suppress(OSError):
                    handle = os.pidfd_open(pid)
                    signal.pidfd_send_signal(handle, signal.SIGSTOP)
                    stat = Path(f"/proc/{pid}/stat")
                    wait_until(lambda stat=stat: stat.read_text().rpartition(") ")[2][0] in "TZ")
                    if ") T" in stat.read_text():
                        return handle
        return None

    @contextmanager
    def copying(self) -> Iterator[str]:
        """Gives a file that $! is appending to, and whose helper is stopped before it has answered."""
        for name in "abcde":
            make(self.box, name, size=LARGE)
            self.ask(f"echo; (sleep 0.1; printf one >>{name}) &")
            if helper := self.catch_helper():
                break
        assert helper
        try:
            yield name
        finally:
            with suppress(ProcessLookupError):
                signal.pidfd_send_signal(helper, signal.SIGCONT)
            os.close(helper)


@pytest.fixture(autouse=True)
def no_reflinks(box: Box) -> None:
    (box.home / "a").write_text("a")
    if box.native("cp", "--reflink=always", "a", "b", cwd=box.home).returncode == 0:
        pytest.skip("this file system copies at once")


@pytest.mark.parametrize("host", [PLAIN, PTRACE, CONTAINER_USER], ids=lambda host: host.name)
def test_each_kind_of_change(make_box: Callable[[Host], Box], host: Host) -> None:
    box = make_box(host)
    make(box, *"012345678")
    assert output_of(box.run("--", PYTHON, "-c", CHANGES)) == output_of(box.native(PYTHON, "-c", CHANGES))


@pytest.mark.parametrize("command", [(), ("trapbox", "run", "--rw", ".", "--")], ids=["plain", "nested"])
def test_others_are_served_meanwhile(box: Box, command: tuple[str, ...]) -> None:
    session = Session(box, *command)
    with session.copying() as name:
        session.ask(f"printf two >>{name} & echo")
        assert session.ask(f"echo small >new; echo $(cat new) $(stat -c %s {name})") == f"small {LARGE}"
        assert len(drafts(box)) == 1
    assert session.ask(f"wait; tail -c 7 {name}; echo") in ("xonetwo", "xtwoone")
    assert not drafts(box)


def test_copy_ends_with_its_caller(box: Box) -> None:
    session = Session(box)
    with session.copying() as name:
        session.ask("kill -9 $!; wait; echo")
        assert not drafts(box)
    wait_until(lambda: session.children() == session.known)
    assert session.ask(f"stat -c %s {name}") == str(LARGE)


def test_source_that_changes_is_copied_again(box: Box) -> None:
    session = Session(box)
    with session.copying() as name, (box.work / name).open("r+") as source:
        source.write("host")
    assert session.ask(f"wait; echo $(head -c 4 {name}) $(tail -c 3 {name})") == "host one"
    assert not drafts(box)


def test_source_that_never_holds_still(box: Box) -> None:
    make(box, "file")
    box.popen_native("sh", "-c", "while :; do touch file; done")
    assert shell(box, "printf end >>file; tail -c 4 file") == "xend"


def test_many_at_once_under_a_disk_limit(box: Box) -> None:
    make(box, *"12345678")
    script = "for f in *; do { printf . >>$f && echo copied || echo full; } 2>/dev/null & done; wait"
    assert shell(box, script).split() == ["copied"] * 8
    assert sorted(shell(box, script, "--disk", "60M").split()) == ["copied"] * 3 + ["full"] * 5


def test_failure_of_the_helper_is_the_callers(box: Box) -> None:
    make(box, "file", size=64 << 20)
    script = "trap '' XFSZ; ulimit -f 100000; $0 run --keep k -- sh -c 'echo >>file; stat -c %s file'"
    result = box.native("sh", "-c", script, box.binary)
    assert result.stdout == f"{64 << 20}\n"
    assert "File too large" in result.stderr
    assert not drafts(box)


def test_thaw(box: Box) -> None:
    kept = Kept(box)
    with kept.running():
        kept.shell(f"head -c {SMALLEST} /dev/zero | tr '\\0' x | tee a >b")
        kept.snapshot("s")
        assert kept.shell("exec 3<a; printf 1 >>a; printf 2 >>b; tail -c 2 <&3; tail -c 2 b") == "x1x2"
        assert not drafts(box)
    assert kept.shell_in_snapshot("s", "exec 3<a; printf 3 >>a; tail -c 2 <&3; tail -c 2 b") == "x3xx"
