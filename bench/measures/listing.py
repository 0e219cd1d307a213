"""How the time to list a folder grows with its size."""

import os

from bench.measures.jobs import WallTime
from bench.stage import Stage

NAMES_A_FILE = 50_000  # ext4 allows 65,000


class Listing(WallTime):
    name = "listing"
    title = "Listing a folder of the workspace, by its count of entries"
    jobs = ("50000", "100000", "200000")
    rounds = 6
    by_default = False
    summary = "growth"
    plot = "lines"
    across = "entries"

    def __init__(self, stage: Stage) -> None:
        super().__init__(stage)
        for job in self.jobs:
            folder = stage.workspace / f"entries-{job}"
            folder.mkdir()
            for number in range(int(job)):
                if number % NAMES_A_FILE:
                    os.link(folder / str(number - 1), folder / str(number))
                else:
                    (folder / str(number)).touch()

    def command(self, job: str) -> list[str]:
        return ["sh", "-c", f"ls -f entries-{job} | wc -l"]
