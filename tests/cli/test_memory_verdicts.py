"""A peak a little above --memory is always caught, however brief, and one a little below never is.

MEMORY_REPEATS=100 is the long form.
"""

import json
import os
import resource
from pathlib import Path

import pytest

from control.client import serve
from support import Box, Compiler
from support.waiting import SLOWNESS

REPEATS = int(os.environ.get("MEMORY_REPEATS", "1"))
LIMIT_KIB = 32 << 10
ABOVE, BELOW = LIMIT_KIB * 103 // 100, LIMIT_KIB * 95 // 100
# Linux 6.1 adds a thread's faults to the counters of its process in batches.
COUNTER_LAG_KIB = 64 * resource.getpagesize() >> 10
# Far below the limit, pages that forks share are counted again only once they may have grown by this much.
RECOUNT_KIB = 1024
KINDS = ["heap", "freed", "small-blocks", "static", "stack", "threads", "forks", "copies"]
KINDS += ["exec", "bare-exit", "abort", "killed", "file", "memfd"]


@pytest.fixture
def peak(compile_c: Compiler) -> Path:
    return compile_c(Path(__file__).parent / "programs/peak.c")


def outer_limits() -> None:
    resource.setrlimit(resource.RLIMIT_CPU, (30 * SLOWNESS, 30 * SLOWNESS))


def status_of(box: Box, peak: Path, limit_kib: int, kind: str, kib: int, *options) -> int:
    limits = ["--memory", f"{limit_kib}K", "--stack", "256M" if kind == "stack" else "8M"]
    done = box.run("--ro", peak, *limits, *options, "--", peak, kind, str(kib), preexec_fn=outer_limits)
    return done.returncode


@pytest.mark.parametrize("kind", KINDS)
def test_the_verdict_is_right_on_both_sides_of_the_limit(box: Box, peak: Path, kind: str) -> None:
    verdicts = [
        [status_of(box, peak, LIMIT_KIB, kind, kib) for kib in (BELOW, ABOVE)] for _ in range(REPEATS)
    ]
    assert verdicts == [[0, 137]] * REPEATS


def test_a_large_static_array_is_not_taken_for_a_file(any_box: Box, peak: Path) -> None:
    assert {status_of(any_box, peak, 64 << 10, "static", 66 << 10) for _ in range(2 * REPEATS)} == {137}


def test_pages_that_brief_forks_share_count_once(any_box: Box, peak: Path) -> None:
    assert {status_of(any_box, peak, 64 << 10, "rounds", 57 << 10) for _ in range(REPEATS)} == {0}


@pytest.mark.parametrize("_repeat", range(REPEATS))
def test_a_command_of_a_long_lived_sandbox_gets_the_same_verdicts(box: Box, peak: Path, _repeat) -> None:
    client = serve(box, memory=f"{LIMIT_KIB}K", ro=[str(peak)], stack="256M")
    for kind in KINDS:
        reasons = [client.run([str(peak), kind, str(kib)]).exit.reason for kib in (BELOW, ABOVE)]
        assert (kind, reasons) == (kind, ["exited", "memory"])


def test_the_report_and_a_commands_usage_give_one_figure(box: Box, peak: Path) -> None:
    client, report = serve(box, ro=[str(peak)]), box.home / "report.json"
    for kind, kib in [("heap", 64), *((kind, 12 << 10) for kind in ("freed", "copies", "file", "memfd"))]:
        assert status_of(box, peak, 8 << 20, kind, kib, "--report", report) == 0
        reported = json.loads(report.read_text())["peak_memory_bytes"] >> 10
        used = client.run([str(peak), kind, str(kib)]).exit.usage.peak_memory_bytes >> 10
        assert kib - (RECOUNT_KIB if kind == "copies" else COUNTER_LAG_KIB) <= min(reported, used), kind
        assert max(reported, used) < kib + 1024 + kib // 32, kind
