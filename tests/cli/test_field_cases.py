"""Commands of kinds that have broken other sandboxes.

Each line of field-cases.tsv holds a name, the expected output and a `sh -c` command, which runs in a folder
that holds the file d/f and the FIFO p.
"""

import os
from pathlib import Path

import pytest

from cli.checks import SYSTEM_PATH, files_in, output_of, path_with, plant
from support import Box

FILES = {"d/f": "hi\n"}

ROWS = [line.split("\t") for line in Path(__file__).with_name("field-cases.tsv").read_text().splitlines()]
pytestmark = pytest.mark.parametrize(
    ("expected", "command"),
    [pytest.param(expected, command, id=name) for name, expected, command in ROWS],
)


def make_folder(box: Box) -> Path:
    folder = box.folder("case")
    os.mkfifo(folder / "p")
    return plant(box, folder, FILES)


def environment_for(command: str) -> dict[str, str]:
    return path_with("node") if command.startswith("node ") else {"PATH": SYSTEM_PATH}


def test_natively(box: Box, expected: str, command: str) -> None:
    result = box.native("sh", "-c", command, cwd=make_folder(box), env=environment_for(command))
    assert output_of(result) == f"{expected}\n"


def test_in_a_copy_on_write_folder(any_box: Box, expected: str, command: str) -> None:
    folder = make_folder(any_box)
    result = any_box.run(
        "--cow", folder, "-w", folder, "--", "sh", "-c", command, env=environment_for(command)
    )
    assert output_of(result) == f"{expected}\n"
    assert files_in(folder) == FILES
