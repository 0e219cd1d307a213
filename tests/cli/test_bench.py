"""The benchmark runs, and its intervals are the ones in the tables. Nothing here depends on a timing."""

import csv
import json
import os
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


def test_a_command_gets_the_sandbox_options_and_is_prepared_for_each_run(box: Box) -> None:
    options = ["--sandbox-options", "--rw .", "--sandbox-options", "--no-fast-path"]
    output_of(bench(box, *options, "--prepare", "echo prepared >>log", "--", "sh", "-c", "echo ran >>log"))
    # Three native runs come before the two rounds of three runners.
    assert (box.work / "log").read_text() == "prepared\nran\n" * 9
    done = bench(box, "--prepare", "exit 3", "--", "true")
    assert done.returncode == 1 and "--prepare: exit status 3" in done.stderr
    assert "need a command" in bench(box, "--prepare", "true").stderr


def test_the_csv_has_each_sample_and_no_formula(box: Box) -> None:
    (box.work / "=1+1").mkdir()
    (box.work / "=1+1/true").symlink_to("/bin/true")
    output_of(bench(box, "--csv", "a.csv", "--json", "a.json", "--", "=1+1/true", 'a,"b\n=2'))
    cells = json.loads((box.work / "a.json").read_text())["measures"]["command"]["jobs"]["command"]
    with (box.work / "a.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert [(row["runner"], int(row["round"]), float(row["value"])) for row in rows] == [
        (runner, *sample) for runner, cell in cells.items() for sample in enumerate(cell["samples"], 1)
    ]
    assert {row["title"] for row in rows} == {"'=1+1/true 'a,\"b\n=2'"}


@pytest.mark.parametrize("share", [0, 1])
def test_a_busy_machine_gets_a_warning(box: Box, share: int) -> None:
    program = f"""
from bench import __main__, machine
machine._used_core_seconds = iter([0, {share * (os.cpu_count() or 1)} * machine.WATCH_SECONDS]).__next__
outcome = report.Report({{}})
__main__.warn_if_busy(outcome)
print(report.as_markdown(outcome))
"""
    assert ("- warning: the machine is busy" in in_python(box, program)) == bool(share)


def test_a_plot_says_what_it_shows(box: Box) -> None:
    pytest.importorskip("matplotlib")
    output_of(bench(box, "--jobs", "getpid,scaling/1", "--json", "a.json"))
    output_of(
        box.native(sys.executable, "-B", "-m", "bench.plot", "a.json", ".", env={"PYTHONPATH": str(CHECKOUT)})
    )
    calls, scaling = ((box.work / f"{name}.svg").read_text() for name in ("calls", "scaling"))
    assert "time over native (lower is better)" in calls
    assert "in 2 rounds. Error bars: the least and the greatest." in calls
    assert "rate, calls/ms (higher is better)" in scaling and ">busy processes<" in scaling
