"""Resident memory of a sandbox whose command, `cat`, waits for input."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from bench.measures.base import Measure
from bench.runners import Runner
from bench.stage import Failure, finish

SETTLE_SECONDS = 0.2


class IdleMemory(Measure):
    name = "memory"
    title = "Idle resident memory (supervisor: the largest process; all-processes: their sum, with `cat`)"
    unit = "MB"
    quantity = "memory"
    jobs = ("supervisor", "all-processes")
    rounds = 6
    plot = "values"

    def sample(self, runner: Runner, batch: Sequence[str]) -> dict[str, float]:
        with self.stage.start(runner.wrap("sh", "-c", "echo ready; exec cat")) as process:
            assert process.stdout
            greeting = process.stdout.readline()
            time.sleep(SETTLE_SECONDS)
            sizes = [_resident_megabytes(pid) for pid in _process_tree(process.pid)]
            finish(process)
        if greeting != "ready\n":
            raise Failure(f"printed {greeting!r}")
        values = {"supervisor": max(sizes), "all-processes": sum(sizes)}
        return {job: values[job] for job in batch}


def _process_tree(pid: int) -> list[int]:
    children: list[str] = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(FileNotFoundError, ProcessLookupError):  # the thread has ended
            children += listing.read_text().split()
    return [pid, *(descendant for child in children for descendant in _process_tree(int(child)))]


def _resident_megabytes(pid: int) -> float:
    try:
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    except (FileNotFoundError, ProcessLookupError):
        return 0
    return pages * os.sysconf("SC_PAGESIZE") / 1e6
