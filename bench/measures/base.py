"""What sampling.py and report.py ask of a measure."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from bench.runners import Runner
from bench.stage import Stage


class Measure(ABC):
    """One table of the report. Each of its rows is a job."""

    name: ClassVar[str]
    title: ClassVar[str]
    unit: ClassVar[str]
    jobs: ClassVar[tuple[str, ...]]
    rounds: ClassVar[int]
    pinned: ClassVar[bool] = False
    shows_mean: ClassVar[bool] = False

    def __init__(self, stage: Stage) -> None:
        self.stage = stage

    def batches(self, jobs: Sequence[str]) -> list[Sequence[str]]:
        """Group the jobs that one start of a runner measures together."""
        return [jobs]

    @abstractmethod
    def sample(self, runner: Runner, batch: Sequence[str]) -> dict[str, float]:
        """Measure each job of a batch once, or raise Failure."""
