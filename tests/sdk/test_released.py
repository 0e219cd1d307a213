"""The Python package of the last release, against this server."""

import subprocess

import pytest

from cli.checks import output_of
from sdk.helpers import CHECKOUT, PYTHON

RELEASE = "ad5b407"
PROGRAM = """
import trapbox
assert not hasattr(trapbox.Sandbox, "connect")
with trapbox.Sandbox(workspace=True) as box:
    box.files.write("a", "text")
    box.run_code("x = 21")
    print(box.run_code("while True: pass", timeout=0.2).reason, box.run_code("x * 2").text)
    cat = box.commands.run("cat a -", background=True, stdin=True)
    cat.send_stdin("!")
    cat.close_stdin()
    print(cat.wait().stdout, box.status().commands, [change.status for change in box.diff()])
    with box.fork() as fork:
        print(fork.files.read("a"), box.apply())
"""


def test_the_released_package_still_works(box):
    archive = subprocess.run(
        ["git", "-C", CHECKOUT, "archive", f"{RELEASE}:python"], capture_output=True, check=False
    )
    if archive.returncode:
        pytest.skip("this checkout lacks the release's commit")
    library = box.folder("library")
    subprocess.run(["tar", "-xC", library], input=archive.stdout, check=True)
    done = box.native(PYTHON, "-c", PROGRAM, env={"PYTHONPATH": str(library), "TRAPBOX": str(box.binary)})
    assert output_of(done) == "timeout 42\ntext! 1 ['A']\ntext 1\n"
