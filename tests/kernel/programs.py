"""For the emulated machine: the unit tests that `run` has brought pass, and everyday programs run."""

import os
import platform
import subprocess
from pathlib import Path

import pytest

from cli.checks import output_of
from support import CHECKOUT, Box
from support.waiting import SLOWNESS

UNIT_TESTS = sorted(path.stem for path in (CHECKOUT / "tests/unit").glob("test_*.c"))
COMMIT = "git -c user.name=N -c user.email=n@example.org commit -qm first"
JOBS = {
    "bash": ("mapfile -t a < <(seq 3 | sort -r); (exit 4) & wait $! || echo ${a[*]} $?", "3 2 1 4\n"),
    "gcc": (
        """printf '#include <stdio.h>\\nint main(void) { puts("built"); }' >a.c; gcc -O2 a.c; ./a.out""",
        "built\n",
    ),
    "git": (
        f"git init -q; echo 1 >a; git add a; {COMMIT}; git clone -q . b; echo 2 >b/a; git -C b status -s",
        " M a\n",
    ),
    "python": (
        "python3 -c 'import concurrent.futures as c, subprocess as s; "
        """print(*c.ThreadPoolExecutor().map(s.getoutput, ["echo 6", "expr 6 + 1"]))'""",
        "6 7\n",
    ),
}


def test_this_is_the_machine_that_was_asked_for() -> None:
    assert platform.machine() == os.environ["TRAPBOX_TEST_MACHINE"]


@pytest.mark.parametrize("name", JOBS)
def test_an_everyday_program_runs(box: Box, name: str) -> None:
    script, printed = JOBS[name]
    assert output_of(box.run("--", "bash", "-ec", script)) == printed
    assert list(box.work.iterdir()) == []


@pytest.mark.parametrize("name", UNIT_TESTS)
def test_unit(name: str, tmp_path: Path) -> None:
    subprocess.run([CHECKOUT / "unit" / name], cwd=tmp_path, timeout=60 * SLOWNESS, check=True)
