"""trapbox traps by ptrace where it cannot have a listener, unless its traps would not arrive."""

import json
from pathlib import Path

import pytest

from cli.checks import files_in, output_of, own_lines
from ptrace.canary import SECRET, plant_canary, reader_of
from support import Box, Compiler
from support.calls import number_of

# An older libseccomp cannot name the last.
NUMBERS = {call: number_of(call) for call in ("bind", "getpid", "mount", "openat")} | {"fchmodat2": 452}


@pytest.fixture
def around(box: Box, compile_c: Compiler):
    """around(ACTION, CALL, COMMAND...) runs it under a parent that holds a listener."""
    program = compile_c(Path(__file__).with_name("around.c"))
    return lambda action, call, *command: box.native(program, action, str(NUMBERS[call]), *command)


def mechanisms_in(report: Path) -> list[str]:
    return json.loads(report.read_text())["mechanisms"]


@pytest.mark.parametrize(("options", "trap"), [([], "notify"), (["--trap", "ptrace"], "ptrace")])
def test_the_report_names_the_transport(box: Box, scratch: Path, options: list[str], trap: str) -> None:
    output_of(box.command("run", *options, "--report", scratch / "report", "true"))
    assert {"notify", "ptrace"} & set(mechanisms_in(scratch / "report")) == {trap}


def test_doctor_prefers_the_listener(box: Box) -> None:
    assert json.loads(output_of(box.command("doctor", "--json")))["trap"]["name"] == "notify"


def test_under_a_listener_it_works_and_hides_a_canary(box: Box, around, scratch: Path) -> None:
    reader = reader_of(plant_canary(box))
    assert output_of(around("notify", "getpid", *reader)) == f"42\n{SECRET}\n"
    done = around("notify", "getpid", box.binary, "run", "--report", scratch / "report", "--", *reader)
    assert output_of(done) == "42\nhidden\n"
    assert "ptrace" in mechanisms_in(scratch / "report")


def test_under_a_listener_doctor_says_why(box: Box, around) -> None:
    text = output_of(around("notify", "getpid", box.binary, "doctor"))
    assert "Calls trap by ptrace: something around trapbox holds the one seccomp listener" in text


def test_a_listener_that_was_asked_for_is_not_replaced(box: Box, around) -> None:
    done = around("notify", "getpid", box.binary, "run", "--trap", "notify", "echo", "ran")
    assert (done.returncode, done.stdout) == (125, "")
    assert "holds the one seccomp listener" in own_lines(done)


@pytest.mark.parametrize("options", [[], ["--trap", "ptrace"]], ids=["chosen", "asked"])
@pytest.mark.parametrize("call", ["bind", "openat", "fchmodat2"])
def test_it_refuses_if_an_outer_listener_takes_a_trap(
    box: Box, around, call: str, options: list[str]
) -> None:
    done = around("notify", call, box.binary, "run", *options, "--rw", box.work, "touch", "evidence")
    assert (done.returncode, files_in(box.work)) == (125, {})
    assert f"sends {call} to its own listener" in own_lines(done)


def test_doctor_fails_if_an_outer_listener_takes_a_trap(box: Box, around) -> None:
    done = around("notify", "bind", box.binary, "doctor", "--json")
    diagnosis = json.loads(done.stdout)
    assert (done.returncode, diagnosis["ok"], diagnosis["trap"]["name"]) == (1, False, None)
    assert "bind" in diagnosis["trap"]["reason"]


@pytest.mark.parametrize("action", ["errno", "kill"])
def test_a_call_that_the_outer_filter_stops_is_no_obstacle(box: Box, around, action: str) -> None:
    assert output_of(around(action, "fchmodat2", box.binary, "run", "echo", "ran")) == "ran\n"


def test_an_outer_listener_never_gets_a_call_that_is_refused(box: Box, around) -> None:
    script = "import ctypes as c; c.CDLL(None, use_errno=True).mount(0, 0, 0, 0, 0); print(c.get_errno())"
    command = ("/usr/bin/python3", "-IS", "-c", script)
    assert output_of(around("notify", "mount", box.binary, "run", *command)) == output_of(box.run(*command))
    assert output_of(around("notify", "mount", *command)) != output_of(box.run(*command))
