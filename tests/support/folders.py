"""Temporary folders that an unprivileged user can reach, which pytest's tmp_path is not."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
RETRIES = 20


@contextmanager
def temporary_folder(prefix: str, mode: int, parent: Path | None = None) -> Iterator[Path]:
    folder = Path(tempfile.mkdtemp(prefix=prefix, dir=parent)).resolve()
    folder.chmod(mode)
    try:
        yield folder
    finally:
        remove_tree(folder)


def remove_tree(top: Path) -> None:
    """A supervisor whose owner has gone may still be removing its own part."""
    for _ in range(RETRIES):
        with suppress(OSError):
            return remove_still_tree(top)
        time.sleep(0.1)
    return remove_still_tree(top)


def remove_still_tree(top: Path) -> None:
    """Even if a test left folders in it that their owner may not enter."""
    top.chmod(0o700)
    for parent, folders, _ in os.walk(top):
        for name in folders:
            folder = Path(parent, name)
            if not folder.is_symlink():
                folder.chmod(0o700)
    shutil.rmtree(top)
