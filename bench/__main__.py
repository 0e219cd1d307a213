"""Time jobs, calls, files and sockets, natively and in several sandboxes.

With a COMMAND, time that instead. It runs many times in the current folder, natively too, so it has to be
trusted, and to do the same work each time.
"""

import argparse
import shlex
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from bench.container import run_in_container
from bench.machine import busy_warning, describe_machine
from bench.measures import MEASURES
from bench.measures.base import Measure
from bench.measures.own_command import OwnCommand
from bench.report import Report, as_csv, as_json, as_markdown
from bench.runners import BASELINE, DEFAULT_RUNNERS, DESCRIPTIONS, Runner, known_runners, probe
from bench.sampling import collect
from bench.stage import TIMEOUT_SECONDS, Failure, Stage, temporary_stage

EXAMPLES = """\
  ./dev bench --runners trapbox,runsc --jobs gcc,stat,project-rw/unpack
  ./dev bench --container --jobs workload
  ./dev bench --json results.json && ./dev plot results.json plots
  ./dev bench --runners trapbox -- git status
  ./dev bench --runners trapbox --sandbox-options '--rw .' --prepare 'make clean' --csv make.csv -- make
"""
WRITERS = {"json": as_json, "csv": as_csv}


def comma_separated(text: str) -> list[str]:
    return text.split(",")


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def help_line(name: str, text: str, by_default: bool) -> str:
    return f"  {name + ('' if by_default else ' *'):18}{text}\n"


def make_parser() -> argparse.ArgumentParser:
    defaults = (BASELINE, *DEFAULT_RUNNERS)
    runners = "".join(help_line(name, text, name in defaults) for name, text in DESCRIPTIONS.items())
    groups = "".join(help_line(kind.name, ", ".join(kind.jobs), kind.by_default) for kind in MEASURES)
    parser = argparse.ArgumentParser(
        prog="./dev bench",
        usage="%(prog)s [OPTION...] [-- COMMAND [ARG...]]",
        description=__doc__,
        epilog=f"runners (* only if named):\n{runners}\n"
        f"groups and their jobs:\n{groups}\nexamples:\n{EXAMPLES}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("--runners", type=comma_separated, metavar="NAME,...", help="what to compare with native, or all")
    add("--jobs", type=comma_separated, metavar="NAME,...", help="jobs, groups, GROUP/JOB, or all")
    add("--rounds", type=positive, metavar="N", help="samples of each job (as suits its group)")
    add("--unpinned", action="store_true", help="let single calls use every core, which is noisier")
    add("--timeout", type=positive, default=TIMEOUT_SECONDS, metavar="SECONDS", help="for one sample (120)")
    add("--container", action="store_true", help="run all of it as in a stock Docker container; needs root")
    add("--inside-container", action="store_true", help=argparse.SUPPRESS)
    add("--json", type=Path, metavar="FILE", help="also write the results, with every sample, to FILE")
    add("--csv", type=Path, metavar="FILE", help="also write the samples to FILE, one in each row")
    add(
        "--sandbox-options",
        type=shlex.split,
        action="extend",
        default=[],
        metavar="'OPTION...'",
        help="with a COMMAND: options for each runner that is trapbox",
    )
    add(
        "--prepare",
        metavar="SCRIPT",
        help="with a COMMAND: run this in sh before each run, outside and untimed",
    )
    add("--trapbox", default="trapbox", metavar="PROGRAM", help="the trapbox to measure")
    add("--runsc", default="runsc", metavar="PROGRAM", help="the runsc to measure")
    return parser


def parse_options(arguments: list[str], command: list[str]) -> argparse.Namespace:
    parser = make_parser()
    # argparse would take a value such as --no-fast-path for an option of its own.
    words = iter(arguments)
    arguments = [f"{word}={next(words, '')}" if word == "--sandbox-options" else word for word in words]
    options = parser.parse_args(arguments, argparse.Namespace(command=command))
    if command and options.jobs:
        parser.error("give either --jobs or a command")
    options.outputs = {form: path for form in WRITERS if (path := getattr(options, form))}
    for form, path in options.outputs.items():
        if not path.parent.is_dir():
            parser.error(f"--{form}: there is no folder {path.parent}")
    if not command and (options.sandbox_options or options.prepare):
        parser.error("--sandbox-options and --prepare need a command")

    def choose(wanted: list[str] | None, known: Sequence[str], default: Sequence[str]) -> list[str]:
        for name in wanted or ():
            if name not in (*known, "all"):
                plain = dict.fromkeys(name for name in known if "/" not in name)
                parser.error(f"unknown name {name!r}: choose from {', '.join(plain)}")
        return list(default if not wanted else known if "all" in wanted else wanted)

    default_runners = ["trapbox"] if options.container else DEFAULT_RUNNERS
    options.runners = choose(options.runners, list(DESCRIPTIONS), default_runners)
    jobs = [name for kind in MEASURES for name in (kind.name, *kind.jobs)]
    jobs += [f"{kind.name}/{job}" for kind in MEASURES for job in kind.jobs]
    options.jobs = choose(options.jobs, jobs, [kind.name for kind in MEASURES if kind.by_default])
    return options


def keep_those_that_start(stage: Stage, runners: Iterable[Runner], report: Report) -> list[Runner]:
    working = []
    for runner in runners:
        try:
            report.versions[runner.name] = probe(stage, runner)
            working.append(runner)
        except Failure as failure:
            report.left_out[runner.name] = str(failure)
    return working


def chosen_measures(options: argparse.Namespace, stage: Stage) -> Iterator[tuple[Measure, Sequence[str]]]:
    if options.command:
        yield OwnCommand(stage, options.command, options.prepare), OwnCommand.jobs
        return
    # A job's name that several groups have means the first of them.
    full_names = {job: f"{kind.name}/{job}" for kind in reversed(MEASURES) for job in kind.jobs}
    wanted = {full_names.get(name, name) for name in options.jobs}
    for kind in MEASURES:
        named = [job for job in kind.jobs if f"{kind.name}/{job}" in wanted]
        if jobs := kind.jobs if kind.name in options.jobs else named:
            yield kind(stage), jobs


def warn_if_busy(report: Report) -> None:
    if "warning" not in report.machine and (warning := busy_warning()):
        report.machine["warning"] = warning
        print(f"bench: {warning}", file=sys.stderr)


def benchmark(options: argparse.Namespace, stage: Stage) -> Report:
    known = known_runners(stage, options.trapbox, options.runsc, options.sandbox_options)
    stage = replace(stage, trapbox=known["trapbox"].versioned_program or options.trapbox)
    names = dict.fromkeys([BASELINE, *options.runners])
    report = Report(describe_machine())
    warn_if_busy(report)
    if options.sandbox_options:
        report.machine["trapbox's options"] = shlex.join(options.sandbox_options)
    if options.inside_container:
        report.machine["restrictions"] = "those of a stock Docker container"
    runners = keep_those_that_start(stage, (known[name] for name in names), report)
    if BASELINE in report.left_out:
        raise Failure(f"cannot run a command natively: {report.left_out[BASELINE]}")
    began = time.monotonic()
    for measure, jobs in chosen_measures(options, stage):
        print(f"bench: at {time.monotonic() - began:.0f} s, measuring {measure.name}", file=sys.stderr)
        rounds, pin = options.rounds or measure.rounds, measure.pinned and not options.unpinned
        report.tables.append(collect(measure, jobs, runners, rounds, pin))
        warn_if_busy(report)
    return report


def main() -> int:
    end = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    arguments, command = sys.argv[1:end], sys.argv[end + 1 :]
    options = parse_options(arguments, command)
    try:
        if options.container and not options.inside_container:
            programs = {"trapbox": options.trapbox, "runsc": options.runsc}
            return run_in_container(arguments, command, programs, options.outputs)
        with temporary_stage(options.timeout, as_user=bool(command)) as stage:
            report = benchmark(options, stage)
        print(as_markdown(report))
        for form, path in options.outputs.items():
            path.write_text(WRITERS[form](report), encoding="utf-8", errors="backslashreplace")
    except (Failure, OSError) as error:
        print(f"bench: {error}", file=sys.stderr)
        return 1
    # A peer's failure is a finding; our own is an error.
    return int(report.has_failed(BASELINE) or report.has_failed("trapbox"))


if __name__ == "__main__":
    sys.exit(main())
