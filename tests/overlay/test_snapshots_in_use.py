"""Snapshots and restores under processes that have files open, mapped, locked or watched."""

import ast
from collections.abc import Iterator

import pytest

from cli.checks import PYTHON, plant
from overlay.snapshot_steps import Kept
from support import Box
from support.waiting import wait_until

INTERPRETER = """
import ctypes, errno, fcntl, io, mmap, os, socket, struct, sys
for line in sys.stdin:
    try:
        try:
            code = compile(line, "line", "eval")
        except SyntaxError:
            code = compile(line, "line", "exec")
        print(ascii(eval(code)), flush=True)
    except OSError as error:
        print(ascii(errno.errorcode[error.errno]), flush=True)
"""


class Resident:
    """A process that stays in a running sandbox. Each call runs one line, and gives its value or errno."""

    def __init__(self, kept: Kept) -> None:
        assert kept.client
        self.client = kept.client
        self.call = self.client.launch([PYTHON, "-ISc", INTERPRETER], stdin=True)

    def __call__(self, line: str) -> object:
        self.client.send(self.call, input={"data": f"{line}\n".encode()})
        answer = self.client.read_until(self.call).decode()
        assert not answer.startswith("Traceback"), answer
        return ast.literal_eval(answer)

    def do(self, line: str) -> None:
        assert self(line + "; pass") is None


@pytest.fixture(params=["direct", "proxied"])
def kept(request: pytest.FixtureRequest, box: Box) -> Iterator[Kept]:
    plant(box, box.work, {"on-host/file": "host"})
    with Kept(box, "k", "--io", request.param).running() as sandbox:
        yield sandbox


WRITERS = {
    "descriptor": ("pass", "os.pwrite(fd, {}, 0)"),
    "mapping": (
        "libc = ctypes.CDLL(None); libc.mmap.restype = ctypes.c_void_p;"
        "address = libc.mmap(None, 3, 3, mmap.MAP_SHARED, fd, 0); os.close(fd)",
        "ctypes.memmove(address, {}, 3)",
    ),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_writer_goes_on_and_changes_no_snapshot(kept: Kept, writer: str) -> None:
    prepare, write = WRITERS[writer]
    guest = Resident(kept)
    guest.do("fd = os.open('file', os.O_RDWR | os.O_CREAT); os.write(fd, b'...')")
    guest.do(prepare)
    for text in (b"one", b"two"):
        guest.do(write.format(text))
        kept.snapshot(text.decode())
    guest.do(write.format(b"new"))
    assert kept.shell("cat file") == "new"
    assert [kept.shell_in_snapshot(tag, "cat file") for tag in ("one", "two")] == ["one", "two"]
    kept.restore("one")
    guest.do(write.format(b"old"))
    assert kept.shell("cat file") == kept.shell_in_snapshot("one", "cat file") == "one"


def test_descriptor_on_its_way_through_a_socket_changes_no_snapshot(kept: Kept) -> None:
    guest = Resident(kept)
    guest.do("fd = os.open('file', os.O_WRONLY | os.O_CREAT); os.write(fd, b'old')")
    guest.do("a, b = socket.socketpair(); socket.send_fds(a, [b'.'], [fd]); os.close(fd)")
    kept.snapshot("tag")
    guest.do("os.pwrite(socket.recv_fds(b, 1, 1)[1][0], b'new', 0)")
    assert (kept.shell("cat file"), kept.shell_in_snapshot("tag", "cat file")) == ("new", "old")


@pytest.mark.parametrize("flags", ["os.O_RDONLY", "os.O_PATH"])
@pytest.mark.parametrize("loses_name", ["pass", "os.unlink('file')"])
def test_reopening_a_descriptor_changes_no_snapshot(kept: Kept, flags: str, loses_name: str) -> None:
    kept.shell("printf old >file; touch -d @1000 file")
    guest = Resident(kept)
    guest.do(f"fd = os.open('file', {flags}); path = f'/proc/self/fd/{{fd}}'")
    kept.snapshot("tag")
    guest.do(loses_name)
    guest.do("again = os.open(path, os.O_RDWR); os.write(again, b'new'); os.utime(again, (5, 5))")
    assert guest("os.pread(again, 9, 0)") == b"new"
    assert kept.shell_in_snapshot("tag", "cat file; stat -c ' %Y' file") == "old 1000\n"


def test_reader_from_before_a_snapshot_sees_later_writes_and_keeps_its_lock(kept: Kept) -> None:
    kept.shell("echo 1 >log")
    guest = Resident(kept)
    guest.do("fd = os.open('log', os.O_RDONLY); fcntl.flock(fd, fcntl.LOCK_EX)")
    guest.do("mapped = mmap.mmap(fd, 2, prot=mmap.PROT_READ)")
    kept.snapshot("tag")
    assert kept.shell("exec 3>>log; echo 2 >&3; flock -n 3 || echo locked") == "locked\n"
    assert guest("os.read(fd, 9), os.fstat(fd).st_size") == (b"1\n2\n", 4)
    assert guest("[line.split()[5:] for line in open('/proc/self/maps') if '/log' in line]") == [
        [f"{kept.box.work}/log"]
    ]
    assert kept.shell_in_snapshot("tag", "cat log") == "1\n"


@pytest.mark.parametrize("flags", ["O_RDONLY", "O_PATH"])
@pytest.mark.parametrize("spy_is_origin", [True, False])
def test_file_held_open_shows_nothing_that_a_relative_writes(
    box: Box, flags: str, spy_is_origin: bool
) -> None:
    with Kept(box).running() as origin:
        origin.shell("printf old >file")
        origin.snapshot("tag")
        with Kept(box, "fork").running("--from", "k:tag") as fork:
            origin.remove_snapshot("tag")
            spy, writer = (Resident(origin), fork) if spy_is_origin else (Resident(fork), origin)
            spy.do(f"fd = os.open('file', os.{flags}); os.remove('file')")
            assert writer.shell("printf canary >>file; cat file") == "oldcanary"
            assert spy("open(f'/proc/self/fd/{fd}').read()") == "old"


def test_upload_in_progress_changes_no_snapshot(kept: Kept) -> None:
    client = kept.client
    upload = client.begin(write_file={"path": b"file", "input": {"data": b"before"}})
    client.call(snapshot={"tag": "tag"})
    client.feed(upload, [b" after"])
    client.finish(upload)
    assert (kept.shell("cat file"), kept.shell_in_snapshot("tag", "cat file")) == ("before after", "before")


def test_open_files_across_a_restore(kept: Kept) -> None:
    kept.shell("printf saved | tee same changed")
    kept.snapshot("tag")
    kept.shell("printf later | tee changed new")
    guest = Resident(kept)
    guest.do("fds = [os.open(name, os.O_RDONLY) for name in ('same', 'changed', 'new')]")
    kept.restore("tag")
    assert guest("[(os.read(fd, 9), os.fstat(fd).st_nlink) for fd in fds]") == [
        (b"saved", 1),
        (b"later", 0),
        (b"later", 0),
    ]
    guest.do("os.fchmod(fds[1], 0o600); os.setxattr(fds[2], 'user.a', b'1')")
    look = "cat same changed; stat -c ' %a' changed; ls"
    assert kept.shell(look) == "savedsaved 644\nchanged\non-host\nsame\n"
    kept.stop()
    assert kept.shell(look) == "savedsaved 644\nchanged\non-host\nsame\n"


def test_working_folders_across_a_restore(kept: Kept) -> None:
    work = kept.box.work
    kept.shell("mkdir moved")
    kept.snapshot("before")
    guests = {name: Resident(kept) for name in ("on-host", "moved", "new")}
    kept.shell("mkdir new; touch on-host/added; mv moved new/")
    for name, guest in guests.items():
        guest.do(f"os.chdir('{'new/moved' if name == 'moved' else name}')")
    kept.snapshot("after")
    kept.restore("before")
    assert guests["on-host"]("os.getcwd(), os.listdir()") == (f"{work}/on-host", ["file"])
    assert guests["moved"]("os.getcwd()") == f"{work}/moved"
    assert guests["new"]("os.getcwd()") == guests["new"]("os.mkdir('d')") == "ENOENT"
    kept.restore("after")
    assert guests["on-host"]("sorted(os.listdir())") == ["added", "file"]
    assert guests["moved"]("os.getcwd()") == f"{work}/new/moved"


def test_cached_names_and_sizes_follow_a_restore_at_once(kept: Kept) -> None:
    look = (
        "[os.path.exists(name) and os.stat(name).st_size for name in ('on-host/file', 'old', 'new') * 3][-3:]"
    )
    kept.shell("printf 1 >old")
    kept.snapshot("before")
    kept.shell("printf 12 >new; rm old on-host/file")
    kept.snapshot("after")
    guest = Resident(kept)
    for tag, sizes in [("before", [4, 1, False]), ("after", [False, False, 2])] * 3:
        kept.restore(tag)
        assert guest(look) == sizes


def test_watchers_hear_of_a_restore_and_not_of_a_snapshot(kept: Kept) -> None:
    read_all = "(io.FileIO(watch, closefd=False).readall() or b'')"
    read_names = f"sorted(name for name in {read_all}.split(b'\\0') if name[:2] == b'f-')"
    guest = Resident(kept)
    guest.do("writer = open('f-changed', 'w'); open('f-same', 'w').close()")
    guest.do("libc = ctypes.CDLL(None); watch = libc.inotify_init1(os.O_NONBLOCK)")
    assert guest("libc.inotify_add_watch(watch, b'.', 0x3c6)") == 1
    kept.snapshot("tag")
    assert guest(read_names) == []
    guest.do("os.mkdir('f-new'); os.read(watch, 4096)")
    kept.restore("tag")
    assert guest(read_names) == [b"f-changed", b"f-new"]


def test_files_that_trapbox_supplies_come_back(box: Box) -> None:
    plant(box, box.home, {".gitconfig": "[user]\nname = Ann\nemail = ann@example.org\n"})
    with Kept(box, "k", "--user", "0").running() as kept:
        look = "cat ~/.gitconfig /etc/hosts /etc/passwd; readlink /var/run"
        before = kept.shell(look)
        kept.snapshot("tag")
        kept.shell("echo more >>~/.gitconfig; rm /etc/hosts /var/run; mv /etc/passwd /etc/other")
        kept.restore("tag")
        assert kept.shell(look) == before


def test_mounts_stay_where_the_snapshot_had_no_folder_for_them(box: Box) -> None:
    data = plant(box, box.folder("data"), {"file": "mounted\n"})
    kept = Kept(box)
    kept.shell("echo saved >~/note")
    kept.snapshot("tag")
    kept.shell("mkdir -p a/b; rm ~/note")
    mounts = (
        "--ro",
        f"{data}:{box.home}/deep/data",
        "--ro",
        f"{data}:{box.work}/a/b/data",
        "--tmp",
        "/extra",
    )
    look = "cat ~/note ~/deep/data/file a/b/data/file; ls /extra; find ~/deep a -name added"
    with kept.running(*mounts):
        for _ in range(2):
            kept.shell("touch /extra/added ~/deep/added a/b/added")
            kept.restore("tag")
            assert kept.shell(look) == "saved\nmounted\nmounted\n"
        kept.shell("echo later | tee ~/deep/later a/b/later")
    assert kept.shell("cat ~/deep/later a/b/later") == "later\nlater\n"


def test_disk_limit_counts_the_present_files_and_no_snapshot(box: Box) -> None:
    reserve = "fallocate -l 6M {} 2>/dev/null && echo fits || {{ echo full; rm {}; }}"
    with Kept(box, "k", "--disk", "10M").running() as kept:
        kept.snapshot("empty")
        for name in ("first", "second"):
            assert kept.shell(reserve.format(name, name)) == "fits\n"
            kept.snapshot(name)
            kept.restore("empty")
        wait_until(lambda: int(kept.shell("df -B1M --output=avail . | tail -1")) >= 9)
        kept.restore("first")
        assert kept.shell(reserve.format("more", "more")) == "full\n"


def test_file_that_a_restore_took_from_its_writer_still_counts(box: Box) -> None:
    with Kept(box, "k", "--disk", "10M").running() as kept:
        kept.snapshot("empty")
        guest = Resident(kept)
        guest.do("fd = os.open('hidden', os.O_WRONLY | os.O_CREAT); os.posix_fallocate(fd, 0, 6 << 20)")
        kept.restore("empty")
        reserve = "os.posix_fallocate(os.open('more', os.O_WRONLY | os.O_CREAT), 0, 6 << 20)"
        assert guest(reserve) == "ENOSPC"
        guest.do("os.close(fd)")
        wait_until(lambda: guest(reserve) is None)


def test_restore_takes_a_later_attribute_off_a_folder_that_moves_back(kept: Kept) -> None:
    kept.shell("mkdir a")
    kept.snapshot("before")
    kept.shell("touch b; setfattr -n user.mark -v later a; rm b; mv a b")
    kept.restore("before")
    assert kept.shell("getfattr -d a") == ""
