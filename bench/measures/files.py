"""The speed of moving a large file's bytes, timed from inside the sandbox by files.c."""

from collections.abc import Sequence

from bench.measures.base import Measure, parse_figures
from bench.runners import Runner
from bench.stage import Stage


class FileThroughput(Measure):
    name = "files"
    title = "A file of 64 MiB in the page cache, 128 KiB at a time"
    unit = "MB/s"
    quantity = "speed"
    better = "higher"
    jobs = ("write-file", "read-file", "map-file")
    rounds = 9
    plot = "values"

    def __init__(self, stage: Stage) -> None:
        super().__init__(stage)
        self._program = stage.compile("files")

    def sample(self, runner: Runner, batch: Sequence[str]) -> dict[str, float]:
        speeds = parse_figures(self.stage.run(runner.wrap(self._program)), self.jobs)
        return {job: speeds[job] for job in batch}
