"""A guest's sync flushes what outlasts the run, and nothing else."""

import ctypes
from pathlib import Path

import pytest

CACHESTAT = 451
ATTEMPTS = 5


def dirty_pages(file: Path) -> int:
    whole, counts = (ctypes.c_uint64 * 2)(), (ctypes.c_uint64 * 5)()
    with file.open("r+b") as opened:
        if ctypes.CDLL(None).syscall(CACHESTAT, opened.fileno(), whole, counts, 0):
            pytest.skip("this kernel does not tell of dirty pages")
    return counts[1]


def stays_dirty(box, *options) -> bool:
    """Anything on the host may flush the file too, so only its staying dirty is proof."""
    was_dirty = False
    for attempt in range(ATTEMPTS):
        file = box.work / f"{len(options)}-{attempt}"
        file.write_bytes(bytes(4096))
        was_dirty |= dirty_pages(file) > 0
        assert box.run(*options, "--", "sh", "-c", "sync && sync -f /usr").returncode == 0
        if dirty_pages(file):
            return True
        if options and was_dirty:
            return False
    if not was_dirty:
        pytest.skip("this file system has no dirty pages")
    return False


def test_a_run_that_keeps_nothing_flushes_nothing(box):
    assert stays_dirty(box)


@pytest.mark.parametrize("options", [["--rw", "."], ["--keep", "kept"]])
def test_what_outlasts_the_run_is_flushed(box, options):
    assert not stays_dirty(box, *options)
