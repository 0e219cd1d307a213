"""On a host that refuses what it needs, trapbox says so and the command never runs."""

import errno
import json
from pathlib import Path

import pytest

from cli.checks import files_in, own_lines
from support import Box, Compiler
from support.box import Argument, Result

CALLS = ["seccomp", "ptrace", "process_vm_readv", "memfd_create", "execveat"]
pytestmark = pytest.mark.parametrize("call", CALLS)


def refusing(box: Box, compile_c: Compiler, call: str, error: int, *arguments: Argument) -> Result:
    refuse = compile_c(Path(__file__).parent / "programs/refuse.c")
    leak_checker_needs_ptrace = {"LSAN_OPTIONS": "detect_leaks=0"}
    return box.native(refuse, call, str(error), box.binary, *arguments, env=leak_checker_needs_ptrace)


@pytest.mark.parametrize("error", [errno.EPERM, errno.ENOSYS], ids=errno.errorcode.get)
def test_run_names_the_cause_and_runs_nothing(box: Box, compile_c: Compiler, call: str, error: int) -> None:
    command = ("sh", "-c", "echo ran | tee evidence")
    result = refusing(box, compile_c, call, error, "run", "--rw", box.work, "--", *command)
    assert (result.returncode, result.stdout) == (125, "")
    assert call in own_lines(result)
    assert "trapbox doctor" in own_lines(result)
    assert files_in(box.work) == {}


def test_doctor_fails_and_names_the_cause(box: Box, compile_c: Compiler, call: str) -> None:
    result = refusing(box, compile_c, call, errno.EPERM, "doctor")
    assert result.returncode == 1
    assert call in result.stdout.partition(" NO ")[2].splitlines()[1]


def test_doctor_json_is_not_ok(box: Box, compile_c: Compiler, call: str) -> None:
    result = refusing(box, compile_c, call, errno.EPERM, "doctor", "--json")
    assert json.loads(result.stdout)["ok"] is False
