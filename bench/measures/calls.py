"""The cost of single system calls, timed from inside the sandbox by calls.c."""

from collections.abc import Sequence

from bench.measures.base import Measure, parse_figures
from bench.runners import Runner
from bench.stage import Stage

MILLISECONDS_PER_CALL = 8


class SingleCalls(Measure):
    name = "calls"
    title = "Single calls (read and write: 4 KiB on an open file)"
    unit = "µs"
    jobs = (
        *("getpid", "stat", "stat-missing", "open+close", "read", "write"),
        *("create+unlink", "fork", "spawn", "read-1MiB"),
    )
    # Ratios swing by a quarter when runners land on different cores. Short rounds on one core repeat.
    rounds = 30
    pinned = True

    def __init__(self, stage: Stage) -> None:
        super().__init__(stage)
        self._program = stage.compile("calls")

    def sample(self, runner: Runner, batch: Sequence[str]) -> dict[str, float]:
        output = self.stage.run(runner.wrap(self._program, str(MILLISECONDS_PER_CALL), *batch))
        return parse_figures(output, batch)
