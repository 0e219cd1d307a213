"""Builds the C programs that tests run as guests."""

import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from support.folders import CHECKOUT
from support.waiting import SLOWNESS

COMMON_FLAGS = ("-std=gnu17", "-D_GNU_SOURCE", "-O1", "-pthread", "-Wall", "-Wextra", "-Werror")
DEFINITIONS = (f"-DSLOWNESS={SLOWNESS}",) if SLOWNESS > 1 else ()
TIMEOUT = 180 * SLOWNESS


class Compiler:
    """Compiles each distinct program once, into a world-readable folder of its own."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._built: dict[tuple[object, ...], Path] = {}

    def __call__(self, *sources: Path, flags: Sequence[str] = (), name: str | None = None) -> Path:
        """Return the program linked from SOURCES. It is named after the first one unless NAME is given."""
        name = name or sources[0].stem
        key = (sources, tuple(flags), name)
        if key not in self._built:
            self._built[key] = self._build(sources, flags, name)
        return self._built[key]

    def _build(self, sources: Sequence[Path], flags: Sequence[str], name: str) -> Path:
        program = Path(tempfile.mkdtemp(prefix=f"{name}-", dir=self._folder), name)
        compiler = [os.environ.get("CC", "cc"), *COMMON_FLAGS, f"-I{CHECKOUT}", *DEFINITIONS]
        command = [*compiler, "-o", str(program), *map(str, sources), *flags]
        done = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT, check=False)
        if done.returncode != 0:
            raise RuntimeError(f"cannot build {name}:\n{done.stderr}")
        program.parent.chmod(0o755)
        program.chmod(0o755)
        return program
