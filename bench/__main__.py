"""Time everyday jobs, start-up and single calls, natively and in several sandboxes."""

import argparse
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from bench.machine import describe_machine
from bench.measures import MEASURES
from bench.report import Report, as_json, as_markdown
from bench.runners import BASELINE, Runner, known_runners, probe
from bench.sampling import collect
from bench.stage import Failure, Stage, temporary_stage


def comma_separated(text: str) -> list[str]:
    return text.split(",")


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def make_parser() -> argparse.ArgumentParser:
    groups = "".join(f"  {kind.name:10}{', '.join(kind.jobs)}\n" for kind in MEASURES)
    parser = argparse.ArgumentParser(
        prog="./dev bench",
        description=__doc__,
        epilog=f"groups and their jobs:\n{groups}\nexample: ./dev bench --runners trapbox --jobs gcc,stat",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("--runners", type=comma_separated, metavar="NAME,...", help="what to compare with native (all)")
    add("--jobs", type=comma_separated, metavar="NAME,...", help="jobs, or groups of them (all)")
    add("--rounds", type=positive, metavar="N", help="samples of each job (as suits its group)")
    add("--unpinned", action="store_true", help="let single calls use every core, which is noisier")
    add("--json", type=Path, metavar="FILE", help="also write the results, with every sample, to FILE")
    add("--trapbox", default="trapbox", metavar="PROGRAM", help="the trapbox to measure")
    add("--runsc", default="runsc", metavar="PROGRAM", help="the runsc to measure")
    return parser


def choose(parser: argparse.ArgumentParser, wanted: Sequence[str] | None, known: Sequence[str]) -> list[str]:
    for name in wanted or ():
        if name not in known:
            parser.error(f"unknown name {name!r}: choose from {', '.join(known)}")
    return list(wanted or known)


def keep_those_that_start(stage: Stage, runners: Iterable[Runner], report: Report) -> list[Runner]:
    working = []
    for runner in runners:
        try:
            report.versions[runner.name] = probe(stage, runner)
            working.append(runner)
        except Failure as failure:
            report.left_out[runner.name] = str(failure)
    return working


def benchmark(parser: argparse.ArgumentParser, options: argparse.Namespace, stage: Stage) -> Report:
    known = known_runners(stage, options.trapbox, options.runsc)
    names = dict.fromkeys([BASELINE, *choose(parser, options.runners, list(known))])
    wanted = choose(parser, options.jobs, [name for kind in MEASURES for name in (kind.name, *kind.jobs)])

    report = Report(describe_machine())
    runners = keep_those_that_start(stage, (known[name] for name in names), report)
    for kind in MEASURES:
        if jobs := [job for job in kind.jobs if job in wanted or kind.name in wanted]:
            print(f"bench: measuring {', '.join(jobs)}", file=sys.stderr)
            rounds, pin = options.rounds or kind.rounds, kind.pinned and not options.unpinned
            report.tables.append(collect(kind(stage), jobs, runners, rounds, pin))
    return report


def main() -> int:
    parser = make_parser()
    options = parser.parse_args()
    try:
        with temporary_stage() as stage:
            report = benchmark(parser, options, stage)
        print(as_markdown(report))
        if options.json:
            options.json.write_text(as_json(report), encoding="utf-8")
    except (Failure, OSError) as error:
        print(f"bench: {error}", file=sys.stderr)
        return 1
    # A peer's failure is a finding; our own is an error.
    return int(report.has_failed(BASELINE) or report.has_failed("trapbox"))


if __name__ == "__main__":
    sys.exit(main())
