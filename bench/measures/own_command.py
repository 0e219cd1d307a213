"""Wall time of a command that the user gives."""

import shlex
from collections.abc import Sequence

from bench.measures.jobs import WallTime
from bench.stage import Stage


class OwnCommand(WallTime):
    name = "command"
    jobs = ("command",)
    rounds = 9
    plot = "values"

    def __init__(self, stage: Stage, command: Sequence[str]) -> None:
        super().__init__(stage)
        self._command = list(command)
        self._output_repeats = stage.run(command) == stage.run(command)
        caveat = "" if self._output_repeats else " (its output varies, so only its exit status is checked)"
        self.title = shlex.join(command) + caveat

    def command(self, job: str) -> list[str]:
        return self._command

    def check_output(self, job: str, output: str) -> None:
        if self._output_repeats:
            super().check_output(job, output)
