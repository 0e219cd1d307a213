"""Wall time of a command that the user gives."""

import shlex
from collections.abc import Sequence

from bench.measures.jobs import WallTime
from bench.stage import Failure, Stage


class OwnCommand(WallTime):
    name = "command"
    jobs = ("command",)
    rounds = 9
    plot = "values"

    def __init__(self, stage: Stage, command: Sequence[str], preparation: str | None) -> None:
        super().__init__(stage)
        self._command = list(command)
        self._preparation = preparation
        outputs = set()
        for _ in range(2):
            self.prepare()
            outputs.add(stage.run(command))
        self._output_repeats = len(outputs) == 1
        caveat = "" if self._output_repeats else " (its output varies, so only its exit status is checked)"
        self.title = shlex.join(command) + caveat

    def command(self, job: str) -> list[str]:
        return self._command

    def prepare(self) -> None:
        try:
            if self._preparation:
                self.stage.run(["sh", "-c", self._preparation])
        except Failure as failure:
            raise Failure(f"--prepare: {failure}") from failure

    def check_output(self, job: str, output: str) -> None:
        if self._output_repeats:
            super().check_output(job, output)
