"""Measure how far a runaway gets past each limit, and how sure the verdict on memory is."""

import argparse
import json
import statistics
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass

from bench.machine import describe_machine
from bench.stage import SOURCES, Stage, temporary_stage

RUNAWAYS = [
    ("--timeout 1", "calls", "wall_ms"),
    ("--cpu-time 1", "spin", "cpu_ms"),
    ("--memory 256M", "memory", "mib"),
    ("--memory 256M", "huge-pages", "mib"),
    ("--disk 256M", "disk", "mib"),
]
PROCESS_COUNTS = (1, 32)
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


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev overshoot", description=__doc__)
    parser.add_argument("--rounds", type=int, default=10, metavar="N", help="runs of each runaway (10)")
    parser.add_argument(
        "--verdicts", type=int, default=100, metavar="N", help="runs of each brief peak (100)"
    )
    parser.add_argument("--trapbox", required=True, metavar="PROGRAM", help="the trapbox to measure")
    options = parser.parse_args()
    print(", ".join(f"{name}: {value}" for name, value in describe_machine().items()), end="\n\n")
    with temporary_stage() as stage:
        compiler = ["cc", "-O2", "-D_GNU_SOURCE", "-o", stage.workspace / "runaway", SOURCES / "runaway.c"]
        subprocess.run(compiler, check=True)
        print_overshoots(stage, options.trapbox, options.rounds)
        print()
        print_verdicts(stage, options.trapbox, options.verdicts)


if __name__ == "__main__":
    main()
