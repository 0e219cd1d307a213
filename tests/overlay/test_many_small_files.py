"""A helper makes and removes bodies once a guest has made many files. Nothing may show that it is there."""

import os
import subprocess
from pathlib import Path

import psutil
import pytest

from cli.checks import PYTHON
from support import Box
from support.waiting import wait_until

pytestmark = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="there is no helper on one core")

STEPS = """
import os, sys, time
def make(names):
    for name in names:
        with open(f"f{name}", "x") as file:
            file.write(str(name))
def check(names):
    return all(open(f"f{name}").read() == str(name) for name in names)
def remove(names):
    for name in names:
        os.unlink(f"f{name}")
for line in sys.stdin:
    print(eval(line), flush=True)
"""


class Guest:
    def __init__(self, box: Box) -> None:
        self.box = box
        self.run = box.popen("--quiet", "--", PYTHON, "-ISc", STEPS, stdin=subprocess.PIPE)
        self("make(range(300))")
        [self.helper] = [
            each for each in psutil.Process(self.run.pid).children() if each.name() == "trapbox-bodies"
        ]

    def __call__(self, line: str) -> str:
        print(line, file=self.run.stdin, flush=True)
        return self.run.stdout.readline().strip()

    def bodies(self) -> list[Path]:
        return list(self.box.state.glob("**/files/*"))

    def bodies_with_contents(self) -> int:
        try:
            return sum(each.stat().st_size > 0 for each in self.bodies())
        except FileNotFoundError:
            return -1

    def finish(self) -> None:
        self.run.communicate("")
        assert self.run.returncode == 0
        assert not self.bodies()
        assert not self.helper.is_running()


def test_a_file_whose_body_was_made_earlier_has_the_time_of_its_creation(box: Box) -> None:
    guest = Guest(box)
    wait_until(lambda: any(each.stat().st_size == 0 for each in guest.bodies()))
    before = int(guest("time.sleep(0.2) or os.mkdir('d') or os.stat('d').st_mtime_ns"))
    for time in ("atime", "mtime", "ctime"):
        assert int(guest(f"os.fstat(os.open('{time}', os.O_CREAT)).st_{time}_ns")) >= before
    guest.finish()


def test_removed_files_free_their_space_while_the_guest_is_idle(box: Box) -> None:
    guest = Guest(box)
    made = guest.bodies_with_contents()
    guest("remove(range(290))")
    wait_until(lambda: guest.bodies_with_contents() == made - 290)
    assert guest("check(range(290, 300)), len(os.listdir())") == "(True, 10)"
    guest.finish()


def test_a_removed_file_that_is_open_stays_whole(box: Box) -> None:
    guest = Guest(box)
    fd = guest("os.open('f299', os.O_RDWR)")
    guest("remove(range(300)), time.sleep(0.1)")
    assert guest(f"os.fstat({fd}).st_nlink, open('/proc/self/fd/{fd}').read()") == "(0, '299')"
    guest.finish()


@pytest.mark.parametrize("hinder", [psutil.Process.kill, psutil.Process.suspend])
def test_nothing_waits_for_the_helper(box: Box, hinder) -> None:
    guest = Guest(box)
    hinder(guest.helper)
    guest("make(range(300, 900)), remove(range(800))")
    assert guest("check(range(800, 900)), len(os.listdir())") == "(True, 100)"
    guest.finish()


def test_a_name_is_found_as_soon_as_it_is_made_in_a_folder_known_to_lack_it(box: Box) -> None:
    script = """
import os
def seen(*names): return [os.path.lexists(f"d/{name}") for name in names for _ in range(20)][19::20]
os.mkdir("d")
names = "file", "link", "moved", "folder", "hard", "never"
print(seen(*names))
open("d/file", "x").close(), os.symlink("x", "d/link"), os.mkdir("d/folder"), os.link("d/file", "d/hard")
open("other", "x").close(), os.rename("other", "d/moved")
print(seen(*names))
"""
    assert (
        box.run("--quiet", "--", PYTHON, "-ISc", script).stdout == box.native(PYTHON, "-ISc", script).stdout
    )
