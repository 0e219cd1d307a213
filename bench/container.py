"""Runs the whole benchmark, native runs included, under the restrictions of a stock Docker container."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from bench.stage import SOURCES, Failure

AS_CONTAINER = SOURCES.parent / "tests/support/as_container.py"
CONTAINER_USER = 65534


def run_in_container(
    options: Sequence[str], command: Sequence[str], programs: dict[str, str], outputs: dict[str, Path]
) -> int:
    """Start again with `options`. `programs` gives the value of each option that names a program,
    and `outputs` of each that names a file to write.
    """
    if os.geteuid() != 0:
        raise Failure("--container needs root, to become the container's user")
    # That user may not be able to read the checkout, so it gets copies.
    with tempfile.TemporaryDirectory(prefix="trapbox-bench.", dir="/tmp") as name:
        folder = Path(name)
        shutil.copytree(SOURCES, folder / "bench")
        shutil.copytree(SOURCES.parent / "python", folder / "python")
        overrides = ["--inside-container", *(f"--{form}={folder}/results.{form}" for form in outputs)]
        for option, program in programs.items():
            if found := shutil.which(program):
                overrides += [f"--{option}", str(shutil.copy(found, folder / option))]
        for path in (folder, *folder.rglob("*")):
            os.chown(path, CONTAINER_USER, CONTAINER_USER)
        bench = ["env", f"PYTHONPATH={folder}", sys.executable, "-P", "-m", "bench", *options, *overrides]
        status = subprocess.call(
            [sys.executable, str(AS_CONTAINER), *bench, "--", *command], cwd=None if command else folder
        )
        for form, path in outputs.items():
            if (results := folder / f"results.{form}").exists():
                shutil.copyfile(results, path)
    return status
