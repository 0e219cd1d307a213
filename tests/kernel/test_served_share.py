"""The fast path serves the same share of a find and of a grep on every architecture."""

import json

import pytest

from cli.checks import output_of, plant
from support import Box

FOLDERS, FILES_IN_EACH = 10, 100
# Both have 92% and 96%. A busy machine has a little less, since the cache is emptied by the clock.
LEAST_SHARE = 0.8


@pytest.mark.parametrize(
    "command",
    [["find", ".", "-type", "f", "-size", "-9"], ["grep", "-rl", "needle", "."]],
    ids=["find", "grep"],
)
def test_the_share_that_needs_no_trap(box: Box, command: list[str]) -> None:
    files = {f"{folder}/{name}": "needle\n" for folder in range(FOLDERS) for name in range(FILES_IN_EACH)}
    plant(box, box.work, files)
    report = box.home / "report"
    assert len(output_of(box.run("--stats", "--report", report, "--", *command)).split()) == len(files)
    stats = json.loads(report.read_text())["stats"]
    cached, trapped = stats["total"]["cached"], stats["total"]["trapped"]
    print(f"{command[0]}: {cached} cached, {trapped} trapped: {cached / (cached + trapped):.1%}")
    assert stats["unserved"] == []
    assert cached + trapped > len(files)
    assert cached / (cached + trapped) > LEAST_SHARE
