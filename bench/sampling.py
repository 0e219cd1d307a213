"""Takes a measure's samples, interleaving the runners so that noise on the machine hits them alike."""

import os
import statistics
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field

from bench.measures.base import Measure
from bench.runners import BASELINE, Runner
from bench.stage import Failure


@dataclass
class Series:
    """One job under one runner: a sample for each round, unless it failed."""

    samples: list[float] = field(default_factory=list)
    failure: str | None = None

    @property
    def median(self) -> float | None:
        return None if self.failure else statistics.median(self.samples)


@dataclass(frozen=True)
class Table:
    measure: Measure
    rounds: int
    pinned: bool
    rows: dict[str, dict[str, Series]]  # by job, then by runner

    def ratio(self, job: str, runner: str) -> float | None:
        """The median of each round's ratio to native, which cancels drift between rounds."""
        series, baseline = self.rows[job][runner], self.rows[job][BASELINE]
        if series.failure or baseline.failure:
            return None
        return statistics.median(a / b for a, b in zip(series.samples, baseline.samples, strict=True))

    def mean_ratio(self, runner: str) -> float | None:
        ratios = [ratio for job in self.rows if (ratio := self.ratio(job, runner))]
        return statistics.geometric_mean(ratios) if len(ratios) == len(self.rows) else None

    def failures(self) -> Iterator[tuple[str, str, str]]:
        """Yield the job, the runner and the cause of each failure."""
        for job, row in self.rows.items():
            yield from ((job, runner, series.failure) for runner, series in row.items() if series.failure)


def collect(
    measure: Measure, jobs: Sequence[str], runners: Sequence[Runner], rounds: int, pin: bool
) -> Table:
    rows = {job: {runner.name: Series() for runner in runners} for job in jobs}
    table = Table(measure, rounds, pin, rows)
    with _on_one_core() if pin else nullcontext():
        for number in range(rounds):
            first = number % len(runners)  # each runner takes its turn at going first
            for batch in measure.batches(jobs):
                for runner in (*runners[first:], *runners[:first]):
                    _add_sample(table, runner, batch)
    return table


def _add_sample(table: Table, runner: Runner, batch: Sequence[str]) -> None:
    if any(table.rows[job][runner.name].failure for job in batch):
        return
    try:
        for job, value in table.measure.sample(runner, batch).items():
            table.rows[job][runner.name].samples.append(value)
    except Failure as failure:
        for job in batch:
            table.rows[job][runner.name].failure = str(failure)


@contextmanager
def _on_one_core() -> Iterator[None]:
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(allowed)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)
