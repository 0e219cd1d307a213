"""--allow-exec governs every exec, and --ask can grant one."""

import json
import os
from pathlib import Path

import pytest

from cli.checks import PYTHON, output_of, plant
from support import Box
from support.arch import LOADER

ALLOWED = [word for name in ("sh", "cp", "ln", "python3", "./bin/*") for word in ("--allow-exec", name)]
FROM_MEMORY = (
    "import os; fd = os.memfd_create('sh'); os.write(fd, open('/bin/echo', 'rb').read()); "
    "os.execve(fd, ['echo', 'ran'], {})"
)


@pytest.mark.parametrize(
    "script",
    [
        "/bin/echo ran",
        f"{LOADER} /bin/echo ran",
        "cp /bin/echo /tmp/cp; /tmp/cp ran",
        "ln -s /bin/echo /tmp/sh; PATH=/tmp sh ran",
        "ln -s /bin/echo bin/link; bin/link ran",
        "bin/other-interpreter",
        "./unlisted-script",
        f'{PYTHON} -c "{FROM_MEMORY}"',
    ],
)
def test_other_programs_are_refused(box: Box, script: str) -> None:
    files = {"bin/other-interpreter": "#!/bin/echo ran\n", "unlisted-script": "#!/bin/sh\necho ran\n"}
    plant(box, box.work, files)
    assert output_of(box.run("--", "sh", "-c", script)).startswith("ran")
    result = box.run(*ALLOWED, "--", "sh", "-c", script)
    assert result.stdout == ""
    assert "Permission denied" in result.stderr


def test_listed_programs_run_by_any_name(any_box: Box) -> None:
    plant(any_box, any_box.work, {"bin/job": "#!/bin/sh\necho job\n"})
    script = f"bin/job; ln -s {PYTHON} snake; ./snake -c 'print(42)'; sha256sum </dev/null >&2"
    assert (
        output_of(any_box.run(*ALLOWED, "--allow-exec", "sha*sum", "--", "sh", "-ec", script)) == "job\n42\n"
    )


def test_the_command_itself_must_be_listed(box: Box) -> None:
    assert box.run("--allow-exec", "sh", "--", "true").returncode == 126


def test_overwritten_program_is_no_longer_the_listed_one(box: Box) -> None:
    script = "ln --version >&2 && cp /bin/echo /bin/ln && echo copied && ln ran"
    result = box.run(*ALLOWED, "--user", "0", "--", "sh", "-c", script)
    assert (result.returncode, result.stdout) == (126, "copied\n")


def test_each_question_is_asked_once_and_its_answer_holds(any_box: Box, scratch: Path) -> None:
    ask = f"echo chatter; tee -a {scratch}/questions | grep -q bin/echo"
    script = "for i in 1 2; do /bin/echo granted; /bin/true || echo refused; done"
    result = any_box.run("--allow-exec", "sh", "--ask", ask, "--", "sh", "-c", script)
    assert output_of(result) == "granted\nrefused\n" * 2
    questions = map(json.loads, (scratch / "questions").read_text().splitlines())
    assert [(question["event"], question["target"], question["program"]) for question in questions] == [
        ("exec", os.path.realpath(program), os.path.realpath("/bin/sh"))
        for program in ("/bin/echo", "/bin/true")
    ]


@pytest.mark.parametrize("ask", ["no-such-program", "kill -9 $$"])
def test_no_answer_means_no(box: Box, ask: str) -> None:
    assert box.run("--allow-exec", "sh", "--ask", ask, "--", "true").returncode == 126


def test_guest_runs_on_while_a_question_is_open(box: Box) -> None:
    """The answer comes only once the guest has seen that the question is open."""
    ask = "touch open; until test -e seen; do sleep 0.01; done"
    script = "/bin/echo granted & until test -e open; do :; done; : >seen; wait"
    result = box.run("--rw", box.work, "--allow-exec", "sh", "--ask", ask, "--", "sh", "-c", script)
    assert output_of(result) == "granted\n"


def test_open_question_ends_with_the_sandbox(box: Box) -> None:
    """A command that lived on would hold stderr open, and the run would time out."""
    result = box.run(
        "--timeout", "0.3", "--allow-exec", "sh", "--ask", "sleep 100 | cat", "--", "true", timeout=20
    )
    assert result.returncode == 124


def test_kill_on_is_not_put_to_a_question(box: Box) -> None:
    result = box.run("--allow-exec", "sh", "--kill-on", "exec:true", "--ask", "touch asked", "--", "true")
    assert (result.returncode, list(box.work.iterdir())) == (137, [])


def test_questions_run_out(box: Box) -> None:
    script = "for i in $(seq 105); do cp /bin/true $i; ./$i && echo granted; done; true"
    result = box.run(*ALLOWED, "--allow-exec", "seq", "--ask", "true", "--", "sh", "-c", script)
    assert output_of(result) == "granted\n" * 100
