"""The benchmark runs, and its intervals are the ones in the tables. Nothing here depends on a timing."""

import json
import runpy
import shutil
import sys

import pytest

from cli.checks import output_of
from support import CHECKOUT, Box, Result


def in_python(box: Box, program: str) -> str:
    start = "from bench import measures, report, runners, sampling, stage\n"
    done = box.native(
        sys.executable, "-B", "-c", start + program, box.binary, env={"PYTHONPATH": str(CHECKOUT)}
    )
    return output_of(done)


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


def test_a_job_can_be_named_with_its_group(box: Box) -> None:
    jobs = "scaling-stat/1,open+close-thread,calls/open+close-go"
    output_of(bench(box, "--jobs", jobs, "--json", "results.json"))
    measures = json.loads((box.work / "results.json").read_text())["measures"]
    assert {name: list(measure["jobs"]) for name, measure in measures.items()} == {
        "calls": ["open+close-thread", "open+close-go"],
        "scaling-stat": ["1"],
    }


def test_only_the_rw_groups_change_the_project_and_leftovers_are_removed(box: Box) -> None:
    program = """
import os, sys
for kind in measures.Project, measures.ProjectWriteThrough, measures.Unseen, measures.UnseenWriteThrough:
    with stage.temporary_stage() as place:
        place.project.mkdir()
        measure = kind(place)
        measure.command = lambda job: ["sh", "-c", "mkdir bench-out.1 && echo run >>log"]
        measure._native_output["job"] = ""
        measure.sample(runners.known_runners(place, sys.argv[1], "runsc")["trapbox"], ["job"])
        print(kind.name, *os.listdir(place.project))
"""
    if not all(map(shutil.which, ["rg", "go", "npm"])):
        pytest.skip("./dev bench installs the tools of the project's jobs")
    assert in_python(box, program) == "project\nproject-rw log\nunseen\nunseen-rw log\n"


def test_the_overall_mean_weighs_each_of_the_fourteen_jobs_alike(box: Box) -> None:
    program = """
def table(kind, ratio):
    rows = {job: {"native": sampling.Series([1]), "x": sampling.Series([ratio])} for job in kind.jobs}
    return sampling.Table(object.__new__(kind), 1, False, rows)
tables = [table(measures.Jobs, 1), table(measures.Project, 2**14), table(measures.ProjectWriteThrough, 9)]
whole = report.Report({}, {"native": "-", "x": "-"}, {}, tables)
print(report.as_markdown(whole).splitlines()[-1])
tables[0].rows["git"]["x"].failure = "broken"
print(whole.overall_ratios()["x"])
del tables[0].rows["git"]
print(whole.overall_ratios())
"""
    assert in_python(box, program) == "| geometric mean | (256x, 256-256) |\nNone\n{}\n"
