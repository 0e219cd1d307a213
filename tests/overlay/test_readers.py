"""Descriptors from before a file's first change follow it to its copy."""

import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import pytest

from cli.checks import PYTHON, output_of, plant, shell
from overlay.programs import readers
from overlay.snapshot_steps import Kept
from support import PLAIN, Box, Compiler, Host
from support.calls import number_of
from support.hosts import CONTAINER_USER, PTRACE

PROGRAM = Path(readers.__file__).read_text()
WAYS = {
    "notify": (PLAIN, ()),
    "ptrace": (PTRACE, ()),
    "container": (CONTAINER_USER, ()),
    "proxied": (PLAIN, ("--io", "proxied")),
}
every_way = pytest.mark.parametrize("way", WAYS)


def fill(box: Box) -> None:
    names = ["file", *"abcdef", *(f"many/{number}" for number in range(300))]
    plant(box, box.work, dict.fromkeys(names, "0123456789") | {"long": "x" * 30000})
    (box.work / "twin").hardlink_to(box.work / "file")
    with closing(sqlite3.connect(box.work / "db")) as database:
        database.executescript("create table t (x); insert into t values (1)")
    box.own(box.work)


@every_way
@pytest.mark.parametrize("name", readers.CASES)
def test_as_on_a_plain_folder(make_box: Callable[[Host], Box], way: str, name: str) -> None:
    host, options = WAYS[way]
    box = make_box(host)
    fill(box)
    sandboxed = box.run("--quiet", *options, "--", PYTHON, "-c", PROGRAM, name, timeout=60)
    assert sandboxed.stderr == ""
    assert output_of(sandboxed) == output_of(box.native(PYTHON, "-c", PROGRAM, name)) != ""


def test_a_reader_keeps_its_vectors(box: Box, compile_c: Compiler) -> None:
    program = compile_c(Path(readers.__file__).with_name("busy_reader.c"))
    fill(box)
    sandboxed = box.run("--quiet", "--ro", program.parent, "--", program)
    assert output_of(sandboxed) == output_of(box.native(program)) == "kept 11\n"


def test_tail(any_box: Box) -> None:
    plant(any_box, any_box.work, {"log": "one\n"})
    script = "tail -f log | { read a; echo two >>log; read b; echo $a $b; kill $$; }"
    assert any_box.run("--", "sh", "-c", script).stdout == "one two\n"


@every_way
def test_reader_in_a_nested_sandbox(make_box: Callable[[Host], Box], way: str) -> None:
    host, options = WAYS[way]
    box = make_box(host)
    plant(box, box.work, {"a": "one\n", "b": "one\n"})
    script = """
        mkfifo /tmp/go; exec 4<b
        cat /tmp/go |
            trapbox run -- sh -c 'exec 3<a 5<b; echo own >>b; echo; read x; cat <&3; cat <&5' 4<&- |
            { read x; echo two >>a; echo outer >>b; echo >/tmp/go; cat; }
        cat <&4
    """
    assert shell(box, script, *options).split() == ["one", "two", "one", "own", "one", "outer"]


def test_reader_of_another_mount_is_not_shown_the_copy(box: Box) -> None:
    plant(box, box.work, {"file": "one\n"})
    script = """
        mkfifo /tmp/go /tmp/ready
        { exec 3</other/file; echo >/tmp/ready; read x </tmp/go; cat <&3; } &
        { read x </tmp/ready; exec 3<file; echo two >>file; cat <&3; echo >/tmp/go; }
        wait
    """
    assert shell(box, script, "--ro", f"{box.work}:/other").split() == ["one", "two", "one"]


@pytest.mark.parametrize("io", ["direct", "proxied"])
def test_reader_follows_a_thaw_in_a_fork(box: Box, io: str) -> None:
    kept = Kept(box, "k", "--io", io)
    kept.shell("echo one >file")
    kept.snapshot("s")
    assert kept.shell_in_snapshot("s", "exec 3<file; echo two >>file; cat <&3") == "one\ntwo\n"
    assert kept.shell("cat file") == "one\n"


@pytest.mark.parametrize("name", ["sharing_by_fork", "locks", "blocked_in_writev"])
def test_while_calls_are_counted(box: Box, name: str) -> None:
    fill(box)
    command = (PYTHON, "-c", PROGRAM, name)
    assert output_of(box.run("--stats", "--", *command)) == output_of(box.native(*command))


def test_reader_sees_what_is_copied_in(box: Box) -> None:
    plant(box, box.work, {"file": "old\n"})
    plant(box, box.home, {"file": "new\n"})
    with Kept(box).running() as kept:
        kept.shell("mkfifo /tmp/go")
        script = "exec 3<file; echo; read x </tmp/go; cat <&3"
        reader = box.popen_native(box.binary, "exec", "k", "--", "sh", "-c", script)
        assert reader.stdout and reader.stdout.readline() == "\n"
        output_of(box.command("cp", box.home / "file", f"k:{box.work}/file"))
        kept.shell("echo >/tmp/go")
        assert reader.stdout.read() == "new\n"


REFUSES_TO_FOLLOW = f"""
import ctypes, os, struct
fd = os.open("file", os.O_RDONLY)
LSEEK, ERRNO, ALLOW = {number_of("lseek")}, 0x50001, 0x7FFF0000
rules = [(0x20, 0, 0, 0), (0x15, 0, 1, LSEEK), (6, 0, 0, ERRNO), (6, 0, 0, ALLOW)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
assert ctypes.CDLL(None).prctl(22, 2, struct.pack("HP", len(rules), ctypes.addressof(code)), 0, 0) == 0
os.write(os.open("file", os.O_WRONLY), b"new")
print(os.read(fd, 3))
"""


@pytest.mark.parametrize("host", [PLAIN, PTRACE], ids=lambda host: host.name)
def test_reader_that_cannot_follow_is_reported(make_box: Callable[[Host], Box], host: Host) -> None:
    box = make_box(host)
    plant(box, box.work, {"file": "old"})
    result = box.run("--", PYTHON, "-c", REFUSES_TO_FOLLOW)
    assert output_of(result) == "b'old'\n"
    assert "could not follow" in result.stderr


def test_reader_in_a_child_follows_a_write_after_a_snapshot(box: Box) -> None:
    script = """
        trapbox start k; trapbox exec k -- sh -c 'echo one >f; mkfifo /tmp/go'
        trapbox exec -n k -- sh -c 'exec 3<f; echo; read x </tmp/go; cat <&3' |
            { read x; trapbox snapshot k s; trapbox exec -n k -- sh -c 'echo two >>f; echo >/tmp/go'; cat; }
        trapbox stop k
    """
    assert shell(box, script) == "one\ntwo\n"
