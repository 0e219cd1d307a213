"""The cost of single system calls, timed from inside the sandbox by calls.c."""

from collections.abc import Sequence

from bench.measures.base import Measure
from bench.runners import Runner
from bench.stage import SOURCES, Failure, Stage

MILLISECONDS_PER_CALL = 8


class SingleCalls(Measure):
    name = "calls"
    title = "Single calls (read and write: 4 KiB on an open file)"
    unit = "µs"
    jobs = ("getpid", "stat", "open+close", "read", "write", "create+unlink", "fork", "spawn", "read-1MiB")
    # Ratios swing by a quarter when runners land on different cores. Short rounds on one core repeat.
    rounds = 40
    pinned = True

    def __init__(self, stage: Stage) -> None:
        super().__init__(stage)
        self._program = str(stage.workspace / "calls")
        stage.run(
            ["gcc", "-O2", "-Wall", "-Wextra", "-Werror", "-o", self._program, str(SOURCES / "calls.c")]
        )

    def sample(self, runner: Runner, batch: Sequence[str]) -> dict[str, float]:
        output = self.stage.run(runner.wrap(self._program, str(MILLISECONDS_PER_CALL), *batch))
        words = output.split()
        if words[::2] != list(batch):
            raise Failure(f"printed {output!r}")
        return dict(zip(batch, map(float, words[1::2]), strict=True))
