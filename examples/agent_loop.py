"""An agent's loop: try an edit, run the tests, roll back if they fail, and apply the edit that passes.

    python3 examples/agent_loop.py NEW-FOLDER

It makes a small repository with a bug in NEW-FOLDER. `propose_edit` has fixed answers where a real agent
would ask a model.
"""

from __future__ import annotations

import subprocess
import sys
from pathlib import Path

from trapbox import Sandbox

BUGGY = """\
def median(numbers):
    ordered = sorted(numbers)
    return ordered[len(ordered) // 2]
"""
TESTS = """\
import unittest
from stats import median

class Median(unittest.TestCase):
    def test_odd(self):
        self.assertEqual(median([9, 1, 2]), 2)

    def test_even(self):
        self.assertEqual(median([9, 1, 2, 4]), 3)
"""


def make_repository(folder: Path) -> None:
    folder.mkdir()
    (folder / "stats.py").write_text(BUGGY)
    (folder / "test_stats.py").write_text(TESTS)
    author = ["-c", "user.name=Example", "-c", "user.email=example@example.com"]
    for arguments in (["init", "-q"], ["add", "."], [*author, "commit", "-qm", "Add median"]):
        subprocess.run(["git", *arguments], cwd=folder, check=True)


def propose_edit(failures: list[str]) -> str:
    """Return a shell command, given what the tests said of each earlier one."""
    if not failures:
        return r"sed -i 's|ordered\[.*|sum(ordered) / len(ordered)|' stats.py; touch scratch.txt"
    return r"sed -i 's|ordered\[\(.*\)\]|(ordered[\1] + ordered[~(\1)]) / 2|' stats.py"


def repair(repository: Path, attempts: int = 3) -> bool:
    # The sandbox sees the repository copy-on-write, and has no network and none of our variables.
    with Sandbox(workspace=repository) as box:
        clean = box.snapshot()
        failures: list[str] = []
        for _ in range(attempts):
            edit = propose_edit(failures)
            print(f"trying: {edit}")
            box.commands.run(edit)
            tests = box.commands.run("python3 -B -m unittest", timeout=30)
            if tests.ok:
                print(f"tests pass\n{box.patch()}applied {box.apply()} change(s)")
                return True
            failures.append(tests.stderr)
            box.restore(clean)
            print(f"tests fail with status {tests.exit_code}; rolled back")
    return False


def main() -> int:
    if len(sys.argv) != 2 or Path(sys.argv[1]).exists():
        print("usage: agent_loop.py NEW-FOLDER", file=sys.stderr)
        return 2
    repository = Path(sys.argv[1]).resolve()
    make_repository(repository)
    return 0 if repair(repository) else 1


if __name__ == "__main__":
    sys.exit(main())
