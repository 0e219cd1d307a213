"""The benchmark runs, and its intervals are the ones in the tables. Nothing here depends on a timing."""

import json
import runpy
import sys

import pytest

from cli.checks import output_of
from support import CHECKOUT, Box, Result


def bench(box: Box, *arguments: str) -> Result:
    options = ["--trapbox", str(box.binary), "--runners", "trapbox,seccomp", "--rounds", "2", *arguments]
    return box.native(sys.executable, "-B", "-m", "bench", *options, env={"PYTHONPATH": str(CHECKOUT)})


@pytest.mark.parametrize(
    ("count", "low", "high"), [(1, 1, 1), (6, 1, 6), (9, 2, 8), (20, 6, 15), (100, 40, 61)]
)
def test_intervals_are_those_of_the_sign_test(count: int, low: int, high: int) -> None:
    found = runpy.run_path(str(CHECKOUT / "bench/estimates.py"))["estimate"](range(count, 0, -1))
    assert (found.median, found.low, found.high) == ((count + 1) / 2, low, high)


def test_each_runner_gets_a_sample_of_each_job_in_each_round(box: Box) -> None:
    output_of(bench(box, "--jobs", "true,stat-missing,4", "--json", "results.json"))
    measures = json.loads((box.work / "results.json").read_text())["measures"]
    rows = [row for measure in measures.values() for row in measure["jobs"].values()]
    counts = [{runner: len(cell["samples"]) for runner, cell in row.items()} for row in rows]
    assert counts == 3 * [{"native": 2, "trapbox": 2, "seccomp": 2}]


def test_a_command_that_prints_something_else_in_the_sandbox_is_a_failure(box: Box) -> None:
    (box.work / "file").write_text("text")
    assert "failed" not in output_of(bench(box, "--", "cat", "file"))
    done = bench(box, "--", "sh", "-c", "echo $PYTHONPATH")
    assert done.returncode == 1 and "failed under trapbox: printed '\\n' instead of" in done.stdout
