"""trapbox's exit status, and what it says when the status is its own."""

import signal

import pytest

from cli.checks import own_lines, plant
from support import Box


@pytest.mark.parametrize("status", [0, 1, 42, 255])
def test_status_is_the_commands_own(box: Box, status: int) -> None:
    result = box.run("--", "sh", "-c", f"exit {status}")
    assert (result.returncode, result.stdout, result.stderr) == (status, "", "")


@pytest.mark.parametrize("name", ["TERM", "KILL", "SEGV", "ABRT", "PIPE"])
def test_signal_gives_128_plus_its_number(box: Box, name: str) -> None:
    result = box.run("--", "sh", "-c", f"ulimit -c 0; kill -{name} $$")
    assert result.returncode == 128 + signal.Signals[f"SIG{name}"]


def test_status_of_an_orphan_does_not_count(box: Box) -> None:
    assert box.run("--", "sh", "-c", "( (sleep 0.1; exit 9) & ) | cat; exit 3").returncode == 3


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--no-such-flag"], "--no-such-flag"),
        (["--ro", "/no/such/folder"], "--ro /no/such/folder: No such file or directory"),
        (["--rw", "/no/such/folder"], "--rw /no/such/folder: No such file or directory"),
        (["--cow", "/no/such/folder"], "--cow /no/such/folder: No such file or directory"),
        (["--ro", "/usr/share:relative"], "relative"),
        (["--tmp", "relative"], "relative"),
        (["-w", "/no/such/folder"], "/no/such/folder"),
        (["--user", "12x"], "12x"),
        (["--user", "4294967296"], "4294967296"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_bad_option_gives_125_and_its_cause(box: Box, options: list[str], cause: str) -> None:
    result = box.run(*options, "--", "echo", "ran")
    assert (result.returncode, result.stdout) == (125, "")
    assert cause in own_lines(result)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["run"], "command"), (["run", "--ro"], "--ro"), (["no-such-verb"], "no-such-verb")],
)
def test_incomplete_command_line_gives_125(box: Box, arguments: list[str], cause: str) -> None:
    result = box.command(*arguments)
    assert (result.returncode, result.stdout) == (125, "")
    assert cause in own_lines(result).lower()


@pytest.mark.parametrize("command", ["./folder/text", "./folder"])
def test_what_cannot_be_executed_gives_126(box: Box, command: str) -> None:
    plant(box, box.work, {"folder/text": "echo ran\n"})
    result = box.run("--", command)
    assert (result.returncode, result.stdout) == (126, "")
    assert command in own_lines(result)


@pytest.mark.parametrize("command", ["no-such-program", "/no/such/program", "./without-interpreter"])
def test_what_is_not_found_gives_127(box: Box, command: str) -> None:
    plant(box, box.work, {"without-interpreter": "#!/no/such/shell\n"})
    result = box.run("--", command)
    assert (result.returncode, result.stdout) == (127, "")
    assert command in own_lines(result)


@pytest.mark.parametrize(
    ("words", "status", "advice"),
    [
        (["run", "echo ran"], 127, "sh -c"),
        (["run", "ls /usr"], 127, "sh -c"),
        (["run", "cd", "/tmp"], 127, "sh -c"),
        (["run", "NAME=value", "env"], 127, "-e NAME=VALUE"),
        (["run", "crlf"], 127, "put ./ before it"),
        (["run", "./crlf"], 127, "not its interpreter"),
        (["run", "./text"], 126, "chmod +x"),
        (["run", "-it", "sh"], 125, "passed on without it"),
        (["run", "--rm", "true"], 125, "dropped unless"),
        (["run", "--net=host", "true"], 125, "--allow-net"),
        (["run", "-v", "/usr:/mnt", "true"], 125, "--ro, --rw or --cow"),
        (["python3", "job.py"], 125, "trapbox run -- python3"),
        (["--memory", "1G", "run", "true"], 125, "trapbox run --memory"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_common_mistake_gets_advice(box: Box, words: list[str], status: int, advice: str) -> None:
    plant(box, box.work, {"crlf": "#!/bin/sh\r\necho ran\r\n", "text": "echo ran\n"})
    result = box.command(*words)
    assert (result.returncode, result.stdout) == (status, "")
    assert advice in own_lines(result)


def test_advice_tells_nothing_of_a_hidden_file(box: Box) -> None:
    plant(box, box.work, {".env": "KEY=canary\n"})
    assert box.run("--quiet", ".env").stderr == "trapbox: .env: command not found\n"


def test_program_outside_the_mounts_is_not_found(box: Box) -> None:
    elsewhere = plant(box, box.folder("elsewhere"), {"program": "#!/bin/sh\necho ran\n"})
    result = box.run("--", elsewhere / "program")
    assert (result.returncode, result.stdout) == (127, "")
