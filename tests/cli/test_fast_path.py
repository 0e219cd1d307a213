"""The fast path is really in use, follows the host within a second, and gives a guest nothing."""

import time
from pathlib import Path

import pytest

from support import Box

PROGRAMS = Path(__file__).parent / "programs"
# Each trap puts the thread to sleep once.
COUNT_TRAPS = """
import os, resource
def ask():
    os.stat("/usr/bin/env"), os.access("/usr/bin/missing", os.R_OK), os.readlink("/bin/sh"), os.getuid()
ask()
before = resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw
for _ in range(1000):
    ask()
print(resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw - before)
"""


def test_repeated_calls_do_not_trap(any_box: Box) -> None:
    assert int(any_box.run("/usr/bin/python3", "-c", COUNT_TRAPS).stdout) < 100


def test_they_do_when_it_is_turned_off(box: Box) -> None:
    assert int(box.run("--no-fast-path", "/usr/bin/python3", "-c", COUNT_TRAPS).stdout) > 100


@pytest.mark.parametrize(("mount", "delay"), [("--ro", 1.5), ("--cow", 1.5), ("--rw", 0)])
def test_a_change_on_the_host_shows(box: Box, mount: str, delay: float) -> None:
    (box.work / "d").mkdir()
    script = "while read _; do stat -c %s d/f 2>/dev/null || echo missing; done"
    trapbox = box.popen(mount, ".", "--", "sh", "-c", script, stdin=-1)

    def ask() -> str:
        print(file=trapbox.stdin, flush=True)
        return trapbox.stdout.readline()

    assert ask() == "missing\n"
    (box.work / "d/f").write_text("abc")
    time.sleep(delay)
    assert ask() == "3\n"


def test_the_cache_holds_no_hidden_name_and_overwriting_it_gains_nothing(box: Box, compile_c) -> None:
    program = compile_c(PROGRAMS / "forge_cache.c")
    (box.work / "hidden-name").write_text("canary")
    for number in range(20):
        (box.work / f"shown-{number}").touch()
    script = f"ls -l >/dev/null; {program} hidden-nam; cat shown-0 && echo others are unaffected"
    options = ["--quiet", "--ro", program.parent]
    shown = box.run(*options, "--", "sh", "-c", script).stdout
    assert shown.startswith("in the cache: 1\nread: canary\n")
    hidden = box.run(*options, "--hide", "hidden-name", "--", "sh", "-c", script).stdout
    assert hidden == "in the cache: 0\nread: \nothers are unaffected\n"
