"""Wall time of whole commands, the sandbox's start and end included."""

import time
from collections.abc import Sequence

from bench.measures.base import Measure
from bench.runners import Runner
from bench.stage import SOURCES, Failure, Stage


class WallTime(Measure):
    unit = "ms"

    def __init__(self, stage: Stage) -> None:
        super().__init__(stage)
        self._native_output: dict[str, str] = {}

    def command(self, job: str) -> list[str]:
        return [job]

    def prepare(self) -> None:
        """Comes before each run of a command, and is not timed."""

    def batches(self, jobs: Sequence[str]) -> list[Sequence[str]]:
        return [[job] for job in jobs]

    def sample(self, runner: Runner, batch: Sequence[str]) -> dict[str, float]:
        return {job: self._milliseconds(runner, job) for job in batch}

    def check_output(self, job: str, output: str) -> None:
        if output != self._native_output[job]:
            raise Failure(f"printed {output[:200]!r} instead of {self._native_output[job][:200]!r}")

    def _milliseconds(self, runner: Runner, job: str) -> float:
        command = self.command(job)
        if job not in self._native_output:  # this first run also fills the page cache
            self.prepare()
            self._native_output[job] = self.stage.run(command)
        self.prepare()
        start = time.perf_counter()
        output = self.stage.run(runner.wrap(*command))
        elapsed = time.perf_counter() - start
        self.check_output(job, output)
        return elapsed * 1e3


class Jobs(WallTime):
    name = "workload"
    title = "Everyday jobs"
    jobs = ("python", "gcc", "git", "shell", "find", "grep")
    rounds = 6
    summary = "mean"

    def command(self, job: str) -> list[str]:
        return ["sh", "-c", (SOURCES / "workload").read_text(), "workload", job]


class StartUp(WallTime):
    name = "start-up"
    title = "Start-up"
    jobs = ("true",)
    rounds = 40
    plot = "values"
