"""What is open, mapped, locked or watched goes on working when its file is first changed."""

import pytest

from cli.checks import PYTHON, files_in, output_of, plant, shell
from overlay.steps import keep, natively
from support import Box

PRELUDE = """
import ctypes, errno, fcntl, mmap, os, select, struct

def in_child(attempt):
    if os.fork() == 0:
        try:
            attempt()
            print("granted", flush=True)
        except OSError as error:
            print(errno.errorcode[error.errno], flush=True)
        os._exit(0)
    os.wait()

libc = ctypes.CDLL(None)

def watch(path, mask):
    fd = libc.inotify_init1(0)
    assert libc.inotify_add_watch(fd, path.encode(), mask) >= 0
    return fd

def print_events(fd):
    while select.select([fd], [], [], 0.2)[0]:
        data = os.read(fd, 4096)
        while data:
            _, mask, _, size = struct.unpack_from("iIII", data)
            print(hex(mask), data[16:16 + size].rstrip(b"\\0").decode())
            data = data[16 + size:]
"""

SCRIPTS = {
    "shared-mapping": """
a = mmap.mmap(os.open("d/file", os.O_RDWR), 4)
b = mmap.mmap(os.open("twin", os.O_RDONLY), 4, prot=mmap.PROT_READ)
a[:2] = b"XY"
print(b[:], open("d/file").read())
""",
    "reader-cannot-map-for-writing": """
fd = os.open("d/file", os.O_RDONLY)
in_child(lambda: mmap.mmap(fd, 4))
""",
    "flock-taken-before": """
fcntl.flock(os.open("d/file", os.O_RDONLY), fcntl.LOCK_EX)
in_child(lambda: fcntl.flock(os.open("d/file", os.O_RDWR), fcntl.LOCK_EX | fcntl.LOCK_NB))
""",
    "flock-taken-after": """
reader = os.open("d/file", os.O_RDONLY)
writer = os.open("d/file", os.O_RDWR)
fcntl.flock(writer, fcntl.LOCK_EX)
in_child(lambda: fcntl.flock(reader, fcntl.LOCK_SH | fcntl.LOCK_NB))
os.close(writer)
in_child(lambda: fcntl.flock(reader, fcntl.LOCK_SH | fcntl.LOCK_NB))
""",
    "record-lock-taken-before": """
fcntl.lockf(os.open("d/file", os.O_RDONLY), fcntl.LOCK_SH, 2)
in_child(lambda: fcntl.lockf(os.open("d/file", os.O_RDWR), fcntl.LOCK_EX | fcntl.LOCK_NB, 2))
in_child(lambda: fcntl.lockf(os.open("d/file", os.O_RDWR), fcntl.LOCK_EX | fcntl.LOCK_NB, 2, 2))
""",
    "folder-lock": """
fcntl.flock(os.open("d", os.O_RDONLY), fcntl.LOCK_EX)
os.mkdir("d/new")
in_child(lambda: fcntl.flock(os.open("d", os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB))
""",
    "watch-on-a-file": """
fd = watch("d/file", 0xc0e)
open("d/file", "a").write("more")
os.chmod("d/file", 0o600)
os.rename("d/file", "moved")
print_events(fd)
""",
    "watch-on-a-folder": """
fd = watch("d", 0x3ce)
os.rename("d", "e")
open("e/file", "a").write("more")
os.rename("e/file", "e/moved")
open("e/new", "w").close()
os.unlink("e/moved")
print_events(fd)
""",
    "inode-numbers": """
paths = [".", "d", "d/file", "twin"]
before = [os.stat(path)[1:3] for path in paths]
reader = os.open("twin", os.O_RDONLY)
open("d/file", "a").write("more")
print([os.stat(path)[1:3] for path in paths] == before, os.fstat(reader)[1:3] == before[3])
""",
    "rename-into-a-removed-folder": """
os.mkdir("d/gone")
gone = os.open("d/gone", os.O_RDONLY)
os.rmdir("d/gone")
in_child(lambda: os.rename("d", "d", dst_dir_fd=gone))
""",
    "hard-links": """
open("d/file", "a").write("more")
os.link("twin", "third")
os.unlink("d/file")
print(open("twin").read(), os.stat("twin").st_nlink, os.path.samefile("twin", "third"))
""",
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_behaves_as_on_a_plain_folder(box: Box, name: str) -> None:
    natively(box, "mkdir d; printf text >d/file; ln d/file twin")
    command = (PYTHON, "-c", PRELUDE + SCRIPTS[name])
    sandboxed = output_of(box.run("--", *command))
    assert files_in(box.work) == {"d/file": "text", "twin": "text"}
    assert sandboxed == output_of(box.native(*command)) != ""


def test_reader_from_before_gets_the_new_contents(box: Box) -> None:
    plant(box, box.work, {"file": "old\n"})
    assert shell(box, "exec 3<file; echo new >file; cat - file <&3") == "new\nnew\n"


def test_inode_numbers_and_links_last_from_run_to_run(box: Box) -> None:
    natively(box, "echo 1 >a; ln a b")
    show = "stat -c '%i %h' a b new"
    first = keep(box, f"echo 2 >>a; touch new; {show}")
    assert keep(box, f"{show}; cat b") == first + "1\n2\n"
