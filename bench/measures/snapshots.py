"""How the time of a snapshot, or of a restore, grows with the size of a tree in which ten files change."""

import shutil
import statistics
import time
from collections.abc import Sequence

from bench.measures.base import Measure
from bench.measures.trees import plant
from bench.runners import BASELINE, Runner
from bench.stage import Failure, Stage

REPEATS = 9
CHANGE = "for n in 0 1 2 3 4 5 6 7 8 9; do echo more >>0/0/file-$n; done"


class Snapshot(Measure):
    """Times the whole `trapbox snapshot` command. Natively, the cheapest copy of a tree stands in for it."""

    name = "snapshot"
    title = "A snapshot after changing 10 files, by the count of files on the host, against cp -al"
    unit = "ms"
    jobs = ("100", "100000")
    rounds = 5
    by_default = False
    summary = "growth"
    plot = "lines"
    across = "files"
    made_inside = False
    runs = True

    def __init__(self, stage: Stage) -> None:
        super().__init__(stage)
        self._made: set[str] = set()
        self._tags = 0
        for job in self.jobs:
            if not (root := stage.workspace / f"tree-{job}").exists():
                plant(root, int(job))

    def batches(self, jobs: Sequence[str]) -> list[Sequence[str]]:
        return [[job] for job in jobs]

    def sample(self, runner: Runner, batch: Sequence[str]) -> dict[str, float]:
        (job,) = batch
        if runner.name == BASELINE:
            taken = self._time(["cp", "-al", f"tree-{job}", "linked"])
            shutil.rmtree(self.stage.workspace / "linked")
            return {job: taken}
        if runner.name != "trapbox" or not runner.versioned_program:
            raise Failure("snapshots are measured only under the runner trapbox")
        return {job: self._sample_sandbox(runner.versioned_program, job)}

    def _sample_sandbox(self, trapbox: str, job: str) -> float:
        name = f"{self.name}-{job}"
        if name not in self._made:
            self._made.add(name)
            options = ["--keep", name, "--no-workspace", "--cow", f"tree-{job}:/tree"]
            folder, fill = ("/work", "cp -r /tree/. .") if self.made_inside else ("/tree", ":")
            self.stage.run([trapbox, "run", *options, "-w", folder, "--", "sh", "-c", fill])
            self.stage.run([trapbox, "snapshot", name, "first"])
        if not self.runs:
            return self._repeat(trapbox, name, ["run", "--keep", name])
        self.stage.run([trapbox, "start", name])
        try:
            return self._repeat(trapbox, name, ["exec", name])
        finally:
            self.stage.run([trapbox, "stop", name])

    def _repeat(self, trapbox: str, name: str, enter: Sequence[str]) -> float:
        times = []
        for _ in range(REPEATS):
            self.stage.run([trapbox, *enter, "--", "sh", "-ec", CHANGE])
            times.append(self._time([trapbox, *self.action(name)]))
        return statistics.median(times)

    def action(self, name: str) -> list[str]:
        self._tags += 1
        return ["snapshot", name, f"tag-{self._tags}"]

    def _time(self, command: Sequence[str]) -> float:
        began = time.perf_counter()
        self.stage.run(command)
        return (time.perf_counter() - began) * 1000


class SnapshotOfMade(Snapshot):
    name = "snapshot-made"
    title = "A snapshot after changing 10 files, by the count that the sandbox had made, against cp -al"
    made_inside = True


class SnapshotOfStopped(SnapshotOfMade):
    name = "snapshot-stopped"
    title = "A snapshot of a stopped sandbox, by the count of files that it had made, against cp -al"
    runs = False


class Restore(SnapshotOfMade):
    name = "restore"
    title = "A restore after changing 10 files, by the count that the sandbox had made, against cp -al"

    def action(self, name: str) -> list[str]:
        return ["restore", name, "first"]
