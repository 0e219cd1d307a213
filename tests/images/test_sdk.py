"""The Python package's image=."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from cli.checks import PYTHON, output_of, plant
from images.layers import file
from images.layouts import Layout
from images.steps import image
from sdk.conftest import private_surroundings  # noqa: F401
from sdk.helpers import sdk_environment
from support import CHECKOUT, Box
from trapbox import Sandbox, TrapboxError


def test_settings_and_files(layout: Layout) -> None:
    made = layout.with_shell(file("root/notes"), Env=["A=b"], WorkingDir="/home/ann", User="ann")
    with Sandbox(image=made.ref) as sandbox:
        sandbox.files.write("job", "mine\n")
        result = sandbox.commands.run("echo $A $(id -un) $(stat -c %U job); cat /home/ann/job")
        assert (sandbox.workdir, result.stdout) == ("/home/ann", "b ann ann\nmine\n")
        with pytest.raises(PermissionError):
            sandbox.files.read("/root/notes")


def test_forks_each_return_their_own_patch(box: Box, layout: Layout) -> None:
    made = layout.with_shell(file("testbed/a.py", "1\n"), file("testbed/.git/HEAD"), WorkingDir="/testbed")
    with Sandbox(image=made.ref) as base:
        assert base.commands.run("echo set-up >>a.py; touch built").ok
        tag = base.snapshot()
        image(box, "pull", layout.with_shell(file("testbed/a.py", "moved\n")).ref)

        def attempt(number: int) -> tuple[list[str], str]:
            with base.fork(tag) as fork:
                assert fork.commands.run(f"echo {number} >>a.py; touch .git/lock /tmp/log").ok
                changes = [f"{each.status} {each.path}" for each in fork.diff("/testbed", since=tag)]
                return changes, fork.patch("/testbed", since=tag)

        with ThreadPoolExecutor(4) as pool:
            for number, (changes, patch) in enumerate(pool.map(attempt, range(4))):
                assert changes == ["M /testbed/a.py"]
                assert patch.startswith("diff --git a/a.py b/a.py\n")
                assert patch.endswith(f"\n 1\n set-up\n+{number}\n")
        assert base.diff("/testbed", since=tag) == []


def test_restore_and_revert(layout: Layout) -> None:
    with Sandbox(image=layout.with_shell(file("app/a", "1\n"), WorkingDir="/app").ref) as sandbox:
        tag = sandbox.snapshot()
        for undo in (lambda: sandbox.restore(tag), lambda: sandbox.revert("/app")):
            sandbox.files.write("a", "2\n")
            assert [each.path for each in sandbox.diff("/app")] == ["/app/a"]
            undo()
            assert sandbox.commands.run("cat a").stdout == "1\n"


def test_an_image_that_cannot_be_had(layout: Layout) -> None:
    with pytest.raises(TrapboxError, match="no image"):
        Sandbox(image="absent:1", pull="never")
    layout.add()
    with pytest.raises(TrapboxError, match="no tag other"):
        Sandbox(image=f"oci:{layout.path}:other")


def test_the_example_of_an_evaluation_harness(box: Box, layout: Layout) -> None:
    made = layout.with_shell(file("testbed/answer", "0\n"), file("testbed/.git/HEAD"))
    changes = {"right": "-0\n+42\n", "wrong": "-0\n+41\n", "stale": "-7\n+42\n"}
    head = "--- a/answer\n+++ b/answer\n@@ -1,1 +1,1 @@\n"
    plant(box, box.work, {name: head + change for name, change in changes.items()})
    test = "test -e built && grep 42 answer"
    command = (PYTHON, CHECKOUT / "examples/evaluate.py", made.ref, test, *changes, "--setup", "touch built")
    records = [
        json.loads(line) for line in output_of(box.native(*command, env=sdk_environment(box))).splitlines()
    ]
    assert [each["verdict"] for each in records] == ["passes", "fails", "does not apply"]
    assert records[0]["diff"].endswith(head + changes["right"])
    assert (records[0]["output"], records[0]["diff"].count("diff --git"), records[2]["diff"]) == (
        "42\n",
        1,
        "",
    )
