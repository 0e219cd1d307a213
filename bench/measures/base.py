"""What sampling.py and report.py ask of a measure."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Literal

from bench.runners import Runner
from bench.stage import Failure, Stage


class Measure(ABC):
    """One table of the report. Each of its rows is a job."""

    name: ClassVar[str]
    title: str
    unit: ClassVar[str]
    # For the axes of a plot: what the unit measures, which way is good, and what the jobs' numbers count.
    quantity: ClassVar[str] = "time"
    better: ClassVar[Literal["lower", "higher"]] = "lower"
    across: ClassVar[str] = ""
    jobs: ClassVar[tuple[str, ...]]
    rounds: ClassVar[int]
    pinned: ClassVar[bool] = False
    by_default: ClassVar[bool] = True
    # A last row: the geometric mean of the ratios, or the last job over the first.
    summary: ClassVar[Literal["mean", "growth", None]] = None
    # Bars of the ratios to native, bars of the figures, or lines over jobs whose names are numbers.
    plot: ClassVar[Literal["ratios", "values", "lines"]] = "ratios"

    def __init__(self, stage: Stage) -> None:
        self.stage = stage

    def batches(self, jobs: Sequence[str]) -> list[Sequence[str]]:
        """Group the jobs that one start of a runner measures together."""
        return [jobs]

    @abstractmethod
    def sample(self, runner: Runner, batch: Sequence[str]) -> dict[str, float]:
        """Measure each job of a batch once, or raise Failure."""


def parse_figures(output: str, jobs: Sequence[str]) -> dict[str, float]:
    """Read a line of `JOB FIGURE` for each job."""
    words = output.split()
    if words[::2] != list(jobs) or len(words) % 2:
        raise Failure(f"printed {output!r}")
    return dict(zip(jobs, map(float, words[1::2]), strict=True))
