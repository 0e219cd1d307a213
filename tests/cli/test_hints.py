"""A command that fails on a denial is told a flag with which it works, and nothing beside the point."""

import shlex
from pathlib import Path

import pytest

from cli.checks import PYTHON, hinted_flags, output_of, own_lines, plant
from support import Box

CASES = {
    "unmounted file": ("cat {data}/a {data}/b", []),
    "unmounted folder": ("ls {data}", []),
    "unmounted program": ("{data}/tool", []),
    "unmounted output folder": ("echo >{data}/new", []),
    "through a link": ("ln -s {data} link && cat link/a", []),
    "odd name": ("""cat "{data}/it's a [dir] \\$x/f" """, []),
    "file in the home folder": ("cat ~/notes", []),
    "read-only mount": ("echo >{data}/a", ["--ro", "{data}"]),
    "read-only mount elsewhere": ("rm /mnt/a", ["--ro", "{data}:/mnt"]),
    "read-only system folder": ("touch /usr/new", []),
    "read-only root": ("mkdir /new-folder", []),
    "program": ("/usr/bin/id", ["--allow-exec", "sh"]),
}


@pytest.fixture
def data(box: Box) -> Path:
    plant(box, box.home, {"notes": "", ".gitconfig": "", ".bashrc": "", ".cache/x": ""})
    return plant(box, box.folder("data"), {"a": "", "b": "", "tool": "#!/bin/sh\n", "it's a [dir] $x/f": ""})


@pytest.mark.parametrize("case", CASES)
def test_command_works_with_the_hinted_flag(box: Box, data: Path, case: str) -> None:
    script, options = CASES[case]
    options = [option.format(data=data) for option in options]
    command = ("--", "sh", "-c", script.format(data=data))
    failure = box.run(*options, *command)
    assert failure.returncode != 0
    (flags,) = hinted_flags(failure)
    assert not {str(box.home), str(data.parent)} & set(flags)
    output_of(box.run(*options, *flags, *command))


def test_hint_gives_the_flag_before_its_alternative(box: Box) -> None:
    hint = own_lines(box.run("--level", "strict", "--", "touch", "x"))
    assert f"; to allow it, add --cow {box.work}; --rw in place of --cow would change the host" in hint


def test_latest_denial_comes_first_and_the_list_is_short(box: Box) -> None:
    folders = [plant(box, box.folder(f"data-{i}"), {"f": ""}) for i in range(9)]
    result = box.run("--", "cat", *(folder / "f" for folder in folders))
    assert hinted_flags(result) == [["--ro", str(folder)] for folder in folders[:4:-1]]
    assert "5 more" in own_lines(result)


@pytest.mark.parametrize(
    "script",
    [
        "cat /no/such/file ~/missing /tmp/missing missing",
        "bash -lic false",
        "git init -q . && git log",
        f"{PYTHON} -c 'import json, getpass, missing'",
        "echo 'int main(' | gcc -xc -",
    ],
)
def test_failure_of_the_commands_own_gets_no_hint(box: Box, data: Path, script: str) -> None:
    result = box.run("--", "sh", "-c", script)
    assert result.returncode != 0
    assert "denied" not in own_lines(result)


def test_no_hint_after_success_or_when_quiet(box: Box, data: Path) -> None:
    assert own_lines(box.run("--", "sh", "-c", f"cat {data}/a; true")) == ""
    assert own_lines(box.run("--quiet", "--", "cat", data / "a")) == ""


def test_what_the_user_hid_gets_no_flag(box: Box, data: Path) -> None:
    result = box.run("--ro", data, "--hide", "a", "--", "cat", data / "a")
    assert (f"{data}/a (hidden)" in own_lines(result), hinted_flags(result)) == (True, [])


def test_guests_text_cannot_drive_the_terminal(box: Box) -> None:
    name = shlex.quote("/usr/\x1b[2J\ntrapbox: forged")
    result = box.run("--", "sh", "-c", f"exec 2>/dev/null; echo >{name}")
    assert "\x1b" not in result.stderr
    assert len(result.stderr.splitlines()) == 1


def test_command_that_cannot_start_gets_a_hint(box: Box, data: Path) -> None:
    assert hinted_flags(box.run("--", data / "tool")) == [["--ro", str(data)]]
