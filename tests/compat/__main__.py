"""Run other people's test suites on Linux and in the sandbox, and compare them test by test.

It fails if a test that passes on Linux does not in the sandbox and known_differences.txt does not list it,
if fewer than 99% pass, or if a sandbox hangs or crashes. Linux's results are kept for the next run.
"""

import argparse
import json
import os
import platform
import shutil
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from compat.suites import Outcomes, Suite, all_suites
from support.folders import temporary_folder

HERE = Path(__file__).resolve().parent
REQUIRED_SHARE = 0.99
TRAPBOX_FAILED = 125


@dataclass
class Comparison:
    passed: int
    lost: Outcomes  # what passes only on Linux
    breakdown: str | None


class Runner:
    def __init__(self, options: argparse.Namespace) -> None:
        self._tools: Path = options.tools
        self._patterns: list[str] = options.k
        self._again: bool = options.native_again
        # A copy, which the unprivileged user can reach and a rebuild does not change.
        self._binary = self._tools / f"trapbox-{os.getpid()}"
        shutil.copy(options.trapbox, self._binary)

    def close(self) -> None:
        self._binary.unlink()

    def _file(self, suite: Suite, part: str, suffix: str) -> Path:
        folder = self._tools / "results" / suite.name
        folder.mkdir(parents=True, exist_ok=True)
        return folder / f"{part.replace('/', '-')}.{suffix}"

    def _run(self, suite: Suite, part: str, sandboxed: bool) -> tuple[Outcomes, str | None]:
        """Return the outcomes, and how the run broke down if it did."""
        log = self._file(suite, part, "sandbox.log" if sandboxed else "linux.log")
        with temporary_folder("trapbox-compat-", 0o755) as scratch:
            (scratch / "work").mkdir()
            command = suite.command(part, self._patterns if sandboxed else [], scratch / "work")
            if sandboxed:
                command = [f"/opt/{self._binary.name}", "run", "--report", "/tmp/report", "--", *command]
            started = time.monotonic()
            done = subprocess.run(
                [HERE / "enclose", scratch, self._tools, suite.usr, str(suite.seconds), *command],
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                check=False,
            )
            report = scratch / "tmp/report"
            reported = report.exists() and report.stat().st_size > 0
        log.write_bytes(done.stdout)
        breakdown = None
        if time.monotonic() - started >= suite.seconds:
            breakdown = "hung"
        elif sandboxed and (not reported or done.returncode == TRAPBOX_FAILED):
            breakdown = f"the supervisor failed with status {done.returncode}"
        return suite.outcomes(part, done.stdout.decode(errors="replace"), done.returncode), breakdown

    def _on_linux(self, suite: Suite, part: str) -> Outcomes:
        file = self._file(suite, part, "linux.json")
        versions = [suite.version(), platform.release()]
        if self._again or not file.exists() or json.loads(file.read_text())["versions"] != versions:
            outcomes, breakdown = self._run(suite, part, sandboxed=False)
            if breakdown or not outcomes:
                return {}
            file.write_text(json.dumps({"versions": versions, "outcomes": outcomes}))
        return json.loads(file.read_text())["outcomes"]

    def _is_selected(self, name: str) -> bool:
        return not self._patterns or any(pattern in name for pattern in self._patterns)

    def compare(self, suite: Suite, part: str) -> Comparison:
        on_linux = self._on_linux(suite, part)
        if not on_linux:
            return Comparison(0, {}, "hung or ran no test, even on Linux")
        expected = [name for name in on_linux if on_linux[name] == "pass" and self._is_selected(name)]
        inside, breakdown = self._run(suite, part, sandboxed=True) if expected else ({}, None)
        lost = {name: inside.get(name, "no result") for name in expected if inside.get(name) != "pass"}
        return Comparison(len(expected) - len(lost), lost, breakdown)


def read_known_differences() -> list[str]:
    lines = (HERE / "known_differences.txt").read_text().splitlines()
    return [line for line in lines if line and not line.startswith("#")]


def select_parts(suites: list[Suite], wanted: list[str]) -> list[tuple[Suite, str]]:
    patterns = [name if ":" in name else f"{name}:*" for name in wanted or ["*"]]
    parts = {f"{suite.name}:{part}": (suite, part) for suite in suites for part in suite.parts()}
    for pattern in patterns:
        if not any(fnmatchcase(name, pattern) for name in parts):
            sys.exit(f"compat: nothing is called {pattern}. There are: {' '.join(parts)}")
    return [parts[name] for name in parts if any(fnmatchcase(name, pattern) for pattern in patterns)]


def tally(name: str, comparison: Comparison, known: list[str]) -> Counter[str]:
    """Print what differs in one part, and count it."""
    counts = Counter(linux=comparison.passed + len(comparison.lost), sandbox=comparison.passed)
    lines = [f"{name}: {counts['sandbox']} of {counts['linux']}"]
    for test, outcome in comparison.lost.items():
        is_known = any(fnmatchcase(f"{name}:{test}", pattern) for pattern in known)
        counts["unexplained"] += not is_known
        lines.append(f"    {'known' if is_known else 'NEW  '} {outcome}: {name}:{test}")
    if comparison.breakdown:
        counts["breakdowns"] += 1
        lines.append(f"    BROKE {name}: {comparison.breakdown}")
    print("\n".join(lines), flush=True)
    return counts


def print_table(totals: dict[Suite, Counter[str]]) -> Counter[str]:
    overall = sum(totals.values(), Counter[str]())
    print("\n| Suite | Pass on Linux | Of those, in the sandbox | Share |\n|---|--:|--:|--:|")
    rows = [(f"{suite.name} ({suite.version()})", counts) for suite, counts in totals.items()]
    for title, counts in [*rows, ("All", overall)]:
        share = counts["sandbox"] / max(counts["linux"], 1)
        print(f"| {title} | {counts['linux']:,} | {counts['sandbox']:,} | {share:.2%} |")
    print(f"\n{overall['unexplained']} unexplained, {overall['breakdowns']} hung or crashed")
    return overall


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev compat", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="SUITE[:PART]", help="globs, such as 'go*:os/exec'")
    parser.add_argument(
        "-k", action="append", default=[], metavar="TEXT", help="only tests with this in the name"
    )
    parser.add_argument("-j", type=int, default=4, metavar="N", help="parts at a time; most mainly sleep")
    parser.add_argument("--native-again", action="store_true", help="do not use the kept results of Linux")
    parser.add_argument("--trapbox", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument(
        "--tools", type=lambda text: Path(text).resolve(), required=True, help=argparse.SUPPRESS
    )
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    if os.geteuid() != 0:
        sys.exit("compat: start it as root, which it needs to put each suite in namespaces of its own")
    parts = select_parts(all_suites(options.tools), options.parts)
    known = read_known_differences()
    totals = {suite: Counter[str]() for suite, _ in parts}
    runner = Runner(options)

    def run(suite: Suite, part: str) -> Counter[str]:
        return tally(f"{suite.name}:{part}", runner.compare(suite, part), known)

    try:
        with ThreadPoolExecutor(options.j) as pool:
            for (suite, _), counts in zip(parts, pool.map(run, *zip(*parts, strict=True)), strict=True):
                totals[suite] += counts
    finally:
        runner.close()
    overall = print_table(totals)
    print(f"The logs are in {options.tools}/results")
    too_few = not options.parts and not options.k and overall["sandbox"] < REQUIRED_SHARE * overall["linux"]
    return int(too_few or not overall["linux"] or overall["unexplained"] > 0 or overall["breakdowns"] > 0)


if __name__ == "__main__":
    sys.exit(main())
