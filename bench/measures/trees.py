"""How the time to walk a tree of the workspace grows with its size."""

from pathlib import Path

from bench.measures.jobs import WallTime
from bench.stage import Stage

FILES_A_FOLDER = 50
FOLDERS_A_FOLDER = 20


class TreeWalk(WallTime):
    name = "tree"
    title = "find, with a stat of each file, by the count of files"
    jobs = ("10000", "100000")
    rounds = 6
    summary = "growth"
    plot = "lines"
    across = "files"

    def __init__(self, stage: Stage) -> None:
        super().__init__(stage)
        for job in self.jobs:
            if not (root := stage.workspace / f"tree-{job}").exists():
                plant(root, int(job))

    def command(self, job: str) -> list[str]:
        return ["sh", "-c", f"find tree-{job} -type f -size -1 | wc -l"]


class TreeSearch(TreeWalk):
    name = "tree-grep"
    title = "grep, which opens each file, by the count of files"
    by_default = False

    def command(self, job: str) -> list[str]:
        return ["sh", "-c", f"grep -r -L word tree-{job} | wc -l"]


def plant(root: Path, files: int) -> None:
    for number in range(files // FILES_A_FOLDER):
        folder = root.joinpath(*map(str, divmod(number, FOLDERS_A_FOLDER)))
        folder.mkdir(parents=True)
        for name in range(FILES_A_FOLDER):
            (folder / f"file-{name}").touch()
