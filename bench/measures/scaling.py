"""How many calls a sandbox serves while more and more processes make them, counted by calls.c."""

from collections.abc import Sequence
from typing import ClassVar

from bench.measures.base import Measure, parse_figures
from bench.runners import Runner
from bench.stage import Stage

MILLISECONDS_PER_JOB = "100"


class Scaling(Measure):
    name = "scaling"
    title = "open+close by all busy processes together, by their count"
    unit = "calls/ms"
    quantity = "rate"
    better = "higher"
    across = "busy processes"
    jobs = ("1", "2", "4", "8", "16", "32", "64")
    rounds = 6
    plot = "lines"
    call: ClassVar[str] = "open+close"

    def __init__(self, stage: Stage) -> None:
        super().__init__(stage)
        self._program = stage.compile("calls")

    def batches(self, jobs: Sequence[str]) -> list[Sequence[str]]:
        return [[job] for job in jobs]

    def sample(self, runner: Runner, batch: Sequence[str]) -> dict[str, float]:
        [processes] = batch
        output = self.stage.run(runner.wrap(self._program, "-p", processes, MILLISECONDS_PER_JOB, self.call))
        return {processes: 1e3 / parse_figures(output, [self.call])[self.call]}


class StatScaling(Scaling):
    name = "scaling-stat"
    title = "stat by all busy processes together, by their count"
    call = "stat"
    by_default = False
