"""Measure how far runaways get past the limits, how sure the verdict on memory is, and what limits cost."""

import argparse
import json
import random
import statistics
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass

from bench.machine import describe_machine
from bench.measures.jobs import Jobs
from bench.runners import Runner
from bench.stage import SOURCES, Stage, temporary_stage

RUNAWAYS = [
    ("--timeout 1", "calls", "wall_ms"),
    ("--cpu-time 1", "spin", "cpu_ms"),
    ("--memory 256M", "memory", "mib"),
    ("--memory 256M", "huge-pages", "mib"),
    ("--memory 256M", "sessions", "mib"),
    ("--disk 256M", "disk", "mib"),
]
SETTINGS = {
    "none": "--memory unlimited --disk unlimited --pids unlimited",
    "default": "",
    "tight": "--memory 256M --disk 256M --pids 64 --timeout 60 --cpu-time 60 --max-output 10M",
}
PROCESS_COUNTS = (1, 32, 256)
RUNAWAY_MIB = 1024
UNITS = {"wall_ms": "ms", "cpu_ms": "ms", "mib": "MiB"}


@dataclass(frozen=True)
class Outcome:
    reason: str
    wall_ms: float
    cpu_ms: float
    mib: int


def run(stage: Stage, trapbox: str, option: str, arguments: Sequence[object]) -> Outcome:
    tally, report = stage.workspace / "tally", stage.root / "report.json"
    tally.write_bytes(bytes(8))
    # A report makes trapbox measure memory more often, which would flatter that limit.
    wants_report = not option.startswith("--memory")
    command = [trapbox, "run", "--rw", str(stage.workspace), *option.split()]
    command += ["--report", str(report)] if wants_report else []
    began = time.monotonic()
    with stage.start([*command, "--", "./runaway", *map(str, arguments)]) as process:
        _, errors = process.communicate()
    wall_ms = 1000 * (time.monotonic() - began)
    cpu_ms = json.loads(report.read_text())["cpu_ms"] if wants_report else 0
    reason = "limit" if f"({option.split()[0]} " in errors else f"status {process.returncode}"
    return Outcome(reason, wall_ms, cpu_ms, int.from_bytes(tally.read_bytes(), "little"))


def print_overshoots(stage: Stage, trapbox: str, rounds: int) -> None:
    print("| Limit | Runaway | Processes | Stopped | Median | Worst |\n|---|---|---|---|---|---|")
    for option, mode, figure in RUNAWAYS:
        for processes in PROCESS_COUNTS:
            outcomes = [run(stage, trapbox, option, [processes, mode, RUNAWAY_MIB]) for _ in range(rounds)]
            stopped = sum(outcome.reason == "limit" for outcome in outcomes)
            values = [getattr(outcome, figure) for outcome in outcomes]
            median, worst = (
                f"{value:.0f} {UNITS[figure]}" for value in (statistics.median(values), max(values))
            )
            print(
                f"| `{option}` | {mode} | {processes} | {stopped} of {rounds} | {median} | {worst} |",
                flush=True,
            )


def print_verdicts(stage: Stage, trapbox: str, rounds: int) -> None:
    for mib in (240, 262):
        reasons = [run(stage, trapbox, "--memory 256M", [1, "brief", mib]).reason for _ in range(rounds)]
        passed, ended = reasons.count("status 0"), reasons.count("limit")
        print(f"A brief {mib} MiB under --memory 256M: {passed} of {rounds} passed, {ended} were ended")


def print_overheads(stage: Stage, trapbox: str, rounds: int) -> None:
    jobs = Jobs(stage)
    runners = [Runner(name, [trapbox, "run", *flags.split(), "--"]) for name, flags in SETTINGS.items()]
    print("| Job | No limits | Default limits | Tight limits |\n|---|---|---|---|")
    for job in jobs.jobs:
        samples = []
        for _ in range(rounds):
            times = {runner.name: jobs.sample(runner, [job])[job] for runner in random.sample(runners, 3)}
            samples.append([times[name] for name in SETTINGS])
        ratios = [statistics.median(times[column] / times[0] for times in samples) for column in (1, 2)]
        base = statistics.median(times[0] for times in samples)
        print(f"| {job} | {base:.0f} ms | {ratios[0] - 1:+.1%} | {ratios[1] - 1:+.1%} |", flush=True)


PARTS = {"runaways": (print_overshoots, 10), "verdicts": (print_verdicts, 100), "cost": (print_overheads, 21)}


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev overshoot", description=__doc__)
    parser.add_argument("--only", choices=PARTS, help="measure just this")
    parser.add_argument("--rounds", type=int, metavar="N", help="runs of each case (as suits it)")
    parser.add_argument("--trapbox", required=True, metavar="PROGRAM", help="the trapbox to measure")
    options = parser.parse_args()
    print(", ".join(f"{name}: {value}" for name, value in describe_machine().items()), end="\n\n")
    with temporary_stage() as stage:
        compiler = ["cc", "-O2", "-D_GNU_SOURCE", "-o", f"{stage.workspace}/runaway", f"{SOURCES}/runaway.c"]
        subprocess.run(compiler, check=True)
        for name, (print_part, rounds) in PARTS.items():
            if options.only in (None, name):
                print_part(stage, options.trapbox, options.rounds or rounds)
                print()


if __name__ == "__main__":
    main()
