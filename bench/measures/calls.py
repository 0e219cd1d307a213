"""The cost of single system calls, timed from inside the sandbox by calls.c and calls.go."""

from collections.abc import Sequence

from bench.measures.base import Measure, parse_figures
from bench.runners import Runner
from bench.stage import Stage

MILLISECONDS_PER_CALL = 8
IN_THREAD, IN_GO = "open+close-thread", "open+close-go"


class SingleCalls(Measure):
    name = "calls"
    title = "Single calls (read and write: 4 KiB on an open file)"
    unit = "µs"
    jobs = (
        *("getpid", "stat", "stat-missing", "open+close", IN_THREAD, IN_GO, "read", "write"),
        *("create+unlink", "fork", "spawn", "read-1MiB"),
    )
    # Ratios swing by a quarter when runners land on different cores. Short rounds on one core repeat.
    rounds = 30
    pinned = True

    def __init__(self, stage: Stage) -> None:
        super().__init__(stage)
        self._program = stage.compile("calls")

    def batches(self, jobs: Sequence[str]) -> list[Sequence[str]]:
        # A process that has had a second thread may be served differently from then on.
        apart = [[job] for job in jobs if job in (IN_THREAD, IN_GO)]
        together = [job for job in jobs if [job] not in apart]
        return [batch for batch in (together, *apart) if batch]

    def sample(self, runner: Runner, batch: Sequence[str]) -> dict[str, float]:
        program = self.stage.compile_go("calls") if IN_GO in batch else self._program
        output = self.stage.run(runner.wrap(program, str(MILLISECONDS_PER_CALL), *batch))
        return parse_figures(output, batch)
