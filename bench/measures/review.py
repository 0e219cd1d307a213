"""How the steps of a review grow with the count of changes. TRAPBOX_BENCH_SHRINK divides each size."""

import os
import shutil
import time
from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from bench.measures.base import Measure
from bench.runners import BASELINE, Runner
from bench.stage import Failure, finish

SHRINK = int(os.environ.get("TRAPBOX_BENCH_SHRINK", "1"))
FEW, MANY = 20_000 // SHRINK, 200_000 // SHRINK
SPARSE_BYTES, LARGE_BYTES = (10 << 30) // SHRINK, (1 << 30) // SHRINK
STEPS = ("run", "reopen", "diff", "snapshot", "apply")
NAME = "review"
TREE = "review-tree"
COPY = "review-copy"
LINKS = "review-links"

WRITE = """
import os, sys
for number in range(int(sys.argv[1])):
    if number % 100 == 0:
        os.makedirs(folder := f"files/{number // 100}", exist_ok=True)
    with open(f"{folder}/{number}", "a") as file:
        file.write(f"{number:99}\\n")
"""
LINK = """
import os, sys
os.mkdir("files")
open("files/0", "w").write("text")
for number in range(1, int(sys.argv[1])):
    os.link("files/0", f"files/{number}")
"""


def python(script: str, count: int) -> list[str]:
    return ["python3", "-Sc", script, str(count)]


class Review(Measure):
    """Each sample starts from an empty tree and no sandbox."""

    rounds = 3
    by_default = False
    plot = "values"

    @abstractmethod
    def measure(self, batch: Sequence[str]) -> dict[str, float]:
        """Give a figure for at least each job of the batch."""

    def sample(self, runner: Runner, batch: Sequence[str]) -> dict[str, float]:
        if runner.name not in (BASELINE, "trapbox"):
            raise Failure("this is measured only under the runner trapbox")
        self.trapbox = runner.versioned_program or ""
        self.tree.mkdir()
        try:
            figures = self.measure(batch)
        finally:
            for folder in (self.tree, self.stage.workspace / COPY, self.stage.home / ".local/state/trapbox"):
                shutil.rmtree(folder, ignore_errors=True)
        return {job: figures[job] for job in batch}

    @property
    def tree(self) -> Path:
        return self.stage.workspace / TREE

    def on_host(self, *command: str) -> list[str]:
        return ["env", "-C", TREE, *command]

    def verb(self, verb: str, *arguments: str) -> list[str]:
        return self.on_host(self.trapbox, verb, NAME, *arguments)

    def change(self, *command: str) -> list[str]:
        """The command in the sandbox, or for the baseline on the host."""
        return self.on_host(*([self.trapbox, "run", "--keep", NAME, "--"] if self.trapbox else []), *command)

    def seconds(self, command: Sequence[str], lines: int | None = None) -> float:
        """What earlier steps have left to write is not charged to this one."""
        os.sync()
        began = time.perf_counter()
        printed = self.stage.run(command).count("\n")
        taken = time.perf_counter() - began
        if lines not in (None, printed):
            raise Failure(f"printed {printed} lines instead of {lines}")
        return taken

    def time_diff(self, changes: int) -> float:
        listing = self.verb("diff") if self.trapbox else ["find", TREE, "-type", "f", "-size", "+0"]
        return self.seconds(listing, changes)

    def time_apply(self, *paths: str) -> float:
        if not self.trapbox:
            return self.seconds(["sh", "-ec", f"cp -aT {TREE} {COPY}; sync"])
        taken = self.seconds(self.verb("apply", *paths))
        if self.stage.run(self.verb("diff")):
            raise Failure("apply left changes behind")
        return taken


def steps_of(kind: str) -> tuple[str, ...]:
    return tuple(f"{kind}-{step}-{count}" for step in STEPS for count in (FEW, MANY))


def count_of(job: str) -> int:
    return int(job.rpartition("-")[2])


class AddedFiles(Review):
    """Where growth is linear, a step costs no more for each file in the larger job than in the smaller."""

    name = "added"
    title = (
        "Steps of a sandbox that adds files, against the same writes, true, find, cp -al, and cp -a with sync"
    )
    unit = "µs a file"
    jobs = steps_of(name)
    host_has_them: ClassVar[bool] = False

    def batches(self, jobs: Sequence[str]) -> list[Sequence[str]]:
        return [[job for job in jobs if count_of(job) == count] for count in sorted(set(map(count_of, jobs)))]

    def measure(self, batch: Sequence[str]) -> dict[str, float]:
        count = count_of(batch[0])
        if self.host_has_them:
            self.stage.run(self.on_host(*python(WRITE, count)))
        if self.host_has_them and not self.trapbox:
            self.stage.run(["cp", "-a", TREE, COPY])
        taken = {
            "run": self.seconds(self.change(*python(WRITE, count))),
            "reopen": self.seconds(self.change("true")),
            "diff": self.time_diff(count),
            "snapshot": self._time_snapshot(),
            "apply": self.time_apply(),
        }
        return {f"{self.name}-{step}-{count}": taken[step] * 1e6 / count for step in STEPS}

    def _time_snapshot(self) -> float:
        taken = self.seconds(self.verb("snapshot", "tag") if self.trapbox else ["cp", "-al", TREE, LINKS])
        self.stage.run([self.trapbox, "rm", f"{NAME}:tag"] if self.trapbox else ["rm", "-r", LINKS])
        return taken


class ModifiedFiles(AddedFiles):
    name = "modified"
    title = AddedFiles.title.replace("adds", "modifies").replace(
        "cp -a with", "cp -a over the old files with"
    )
    jobs = steps_of(name)
    host_has_them = True


class HardCases(Review):
    name = "hard-changes"
    title = "Changes that are easy to make slow, against the nearest native command"
    unit = "ms"
    jobs = (
        *(f"{kind}-{count}" for kind in ("rename", "links", "paths") for count in (FEW // 10, FEW)),
        *(f"sparse-{SPARSE_BYTES}", f"beside-copy-up-{LARGE_BYTES}"),
    )

    def batches(self, jobs: Sequence[str]) -> list[Sequence[str]]:
        return [[job] for job in jobs]

    def measure(self, batch: Sequence[str]) -> dict[str, float]:
        (job,) = batch
        cases = {
            "rename": self._rename,
            "links": self._links,
            "paths": self._paths,
            "sparse": self._sparse,
            "beside-copy-up": self._beside_copy_up,
        }
        return {job: 1000 * cases[job.rpartition("-")[0]](count_of(job))}

    def _rename(self, files: int) -> float:
        """The apply of a folder's rename, against mv and sync."""
        self.stage.run(self.on_host(*python(WRITE, files)))
        if not self.trapbox:
            return self.seconds(self.on_host("sh", "-ec", "mv files moved; sync"))
        self.stage.run(self.change("mv", "files", "moved"))
        return self.time_apply()

    def _links(self, names: int) -> float:
        """Making, listing and applying names of one file."""
        return self.seconds(self.change(*python(LINK, names))) + self.time_diff(names) + self.time_apply()

    def _paths(self, files: int) -> float:
        """An apply that names each file."""
        self.stage.run(self.change(*python(WRITE, files)))
        return self.time_apply(*(f"files/{number // 100}/{number}" for number in range(files)))

    def _sparse(self, size: int) -> float:
        """The diff of a file of holes whose last byte has changed."""
        self.stage.run(self.on_host("truncate", "-s", str(size), "file"))
        self.stage.run(self.change("sh", "-ec", "truncate -s -1 file; printf x >>file"))
        return self.time_diff(1)

    def _beside_copy_up(self, size: int) -> float:
        """The slowest ls while another command first writes to a large file, or natively copies it."""
        self.stage.run(self.on_host("sh", "-ec", f"head -c {size} /dev/urandom >file; sync"))
        if not self.trapbox:
            return self._slowest(self.on_host("ls"), self.on_host("cp", "file", "copy"))
        self.stage.run(self.verb("start"))
        try:
            return self._slowest(self.verb("exec", "ls"), self.verb("exec", "--", "sh", "-c", "echo >>file"))
        finally:
            self.stage.run(self.verb("stop"))

    def _slowest(self, probe: Sequence[str], load: Sequence[str]) -> float:
        times: list[float] = []
        with self.stage.start(load) as process:
            while not times or process.poll() is None:
                began = time.perf_counter()
                self.stage.run(probe)
                times.append(time.perf_counter() - began)
                # Each probe cancels the stage's deadline for the load.
                if sum(times) > self.stage.timeout_seconds:
                    raise Failure(f"still running after {self.stage.timeout_seconds} s")
            finish(process)
        return max(times)
