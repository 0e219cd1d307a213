"""Hosts whose mounts forbid running programs, or list a folder under another's inode number."""

import json
import shlex

import pytest

from cli.checks import output_of
from support import Box
from support.box import Argument, Result

NOEXEC = 'mount --bind {0} {0} && mount -o remount,bind,noexec {0} && cd "$PWD"'


def after(setup: str, box: Box, *arguments: Argument) -> Result:
    if box.native("unshare", "--mount", "true").returncode:
        pytest.skip("no mount namespace can be made here")
    return box.native("unshare", "--mount", "sh", "-c", f'{setup} && exec "$@"', "sh", box.binary, *arguments)


def noexec(folder: object) -> str:
    return NOEXEC.format(shlex.quote(str(folder)))


def test_a_new_program_in_a_noexec_state_directory_names_the_cause(box: Box) -> None:
    done = after(noexec(box.state), box, "run", "--", "sh", "-c", "cp /bin/true new && ./new")
    assert done.returncode == 126
    assert "/new (the state directory is on a noexec mount" in done.stderr


def test_a_new_library_there_names_it_too(box: Box) -> None:
    script = "cp /usr/lib/*/libm.so.6 . && python3 -c 'import ctypes; ctypes.CDLL(\"./libm.so.6\")'"
    done = after(noexec(box.state), box, "run", "--", "sh", "-c", script)
    assert done.returncode == 1
    assert "/libm.so.6 (the state directory is on a noexec mount" in done.stderr


def test_a_new_script_there_runs(box: Box) -> None:
    script = "printf '#!/bin/sh\\necho ran' >new && chmod +x new && ./new"
    assert output_of(after(noexec(box.state), box, "run", "--", "sh", "-c", script)) == "ran\n"


def test_a_program_in_a_noexec_workspace_names_the_cause(box: Box) -> None:
    output_of(box.native("cp", "/bin/true", "old"))
    done = after(noexec(box.work), box, "run", "--", "./old")
    assert done.returncode == 126
    assert "/old (the host has it on a noexec mount" in done.stderr


@pytest.mark.parametrize("name", ["state_exec", "workspace_exec"])
def test_doctor_knows_of_a_noexec_mount(box: Box, name: str) -> None:
    setup = noexec(box.state if name == "state_exec" else box.work)
    findings = json.loads(output_of(after(setup, box, "doctor", "--json")))["folders"]
    assert [each for each, finding in findings.items() if not finding["available"]] == [name]
    assert "noexec" in output_of(after(setup, box, "doctor"))


def test_a_folder_that_is_listed_with_the_state_directorys_inode_shows(box: Box) -> None:
    """A Btrfs subvolume is listed with its id. A mount point is listed with the inode that it covers."""
    setup = 'mkdir twin && mount --bind twin "$TRAPBOX_STATE" && mount -t tmpfs none twin'
    assert output_of(after(setup, box, "run", "--", "ls")) == "twin\n"


def test_a_state_directory_that_is_listed_with_another_inode_does_not(box: Box) -> None:
    setup = 'mkdir own && mount -t tmpfs -o mode=700 none own && export TRAPBOX_STATE="$PWD/own"'
    assert output_of(after(setup, box, "run", "--", "ls", "-l")) == "total 0\n"
