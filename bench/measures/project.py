"""Wall time of jobs in a git project that holds the sources of Go and npm."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

from bench.measures.jobs import WallTime
from bench.runners import Runner
from bench.stage import SOURCES, Stage

TOOLS = ("git", "go", "rg", "busybox", "cmake", "node", "npm")


class Project(WallTime):
    name = "project"
    title = "Jobs in a project, copy-on-write"
    jobs: ClassVar[tuple[str, ...]] = (
        *("status", "search", "golist", "static"),
        *("node", "unpack", "configure", "venv"),
    )
    rounds = 6
    summary = "mean"
    script: ClassVar[str] = "project-jobs"
    writes_through: ClassVar[bool] = False

    def __init__(self, stage: Stage) -> None:
        stage = stage.with_tools(*TOOLS)
        if not stage.project.exists():
            stage.run(["sh", f"{SOURCES}/project-jobs", "prepare", str(stage.project)])
            stage.run(["sync", "--file-system", str(stage.project)])  # not during the first round
        super().__init__(replace(stage, folder=stage.project))

    def command(self, job: str) -> list[str]:
        return ["sh", "-c", (SOURCES / self.script).read_text(), self.script, job]

    def sample(self, runner: Runner, batch: Sequence[str]) -> dict[str, float]:
        try:
            return super().sample(runner.writing_through() if self.writes_through else runner, batch)
        finally:
            # What a failed job leaves would fail the other runners too.
            for leftover in self.stage.project.glob("bench-out.*"):
                shutil.rmtree(leftover)


class ProjectWriteThrough(Project):
    name = "project-rw"
    title = "Jobs in a project, write-through"
    by_default = False
    writes_through = True


class Unseen(Project):
    name = "unseen"
    title = "Jobs that trapbox is not tuned to, copy-on-write"
    jobs = ("rewrite", "branch", "make", "database")
    by_default = False
    script = "unseen-jobs"


class UnseenWriteThrough(Unseen):
    name = "unseen-rw"
    title = "Jobs that trapbox is not tuned to, write-through"
    writes_through = True
