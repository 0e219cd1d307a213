"""Takes a measure's samples, interleaving the runners so that noise on the machine hits them alike."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field

from bench.estimates import Estimate, estimate, estimate_ratio, geometric_mean
from bench.measures.base import Measure
from bench.runners import BASELINE, Runner
from bench.stage import Failure


@dataclass
class Series:
    """One job under one runner: a sample for each round, unless it failed."""

    samples: list[float] = field(default_factory=list)
    failure: str | None = None

    @property
    def value(self) -> Estimate | None:
        return None if self.failure else estimate(self.samples)

    def over(self, other: "Series") -> Estimate | None:
        return None if self.failure or other.failure else estimate_ratio(self.samples, other.samples)


@dataclass(frozen=True)
class Table:
    measure: Measure
    rounds: int
    pinned: bool
    rows: dict[str, dict[str, Series]]  # by job, then by runner

    def ratio(self, job: str, runner: str) -> Estimate | None:
        return self.rows[job][runner].over(self.rows[job][BASELINE])

    def has_summary(self, kind: str) -> bool:
        return self.measure.summary == kind and len(self.rows) > 1

    def mean_ratio(self, runner: str) -> Estimate | None:
        ratios = [ratio for job in self.rows if (ratio := self.ratio(job, runner))]
        return geometric_mean(ratios) if len(ratios) == len(self.rows) else None

    def growth(self, runner: str) -> Estimate | None:
        first, *_, last = self.rows.values()
        return last[runner].over(first[runner])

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
