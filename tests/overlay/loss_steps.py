"""Steps that the tests against lost work share. The sandbox is always named k."""

import os
from collections import Counter
from signal import SIGKILL

import pytest

from cli.checks import output_of
from overlay.snapshot_steps import Kept
from support import Box
from support.box import Argument

EXHAUSTIVE = bool(os.environ.get("TRAPBOX_RANDOM_CALLS"))
CONFLICT = "\t[changed on the host meanwhile]"
# The leak checker cannot work under a tracer.
TRACED = {"ASAN_OPTIONS": "detect_leaks=0"}
NAMING_CALLS = "rename,renameat,renameat2,link,linkat,symlink,symlinkat"
OTHER_CALLS = "unlink,unlinkat,rmdir,mkdir,mkdirat,write,pwrite64,writev,pwritev,ftruncate"

stopped_and_running = pytest.mark.parametrize("is_running", [False, True], ids=["stopped", "running"])


def sandbox(box: Box, is_running: bool, *options: Argument) -> Kept:
    """One that runs ends with the test."""
    kept = Kept(box, "k", *options)
    if is_running:
        kept.start()
    return kept


def kill_points(box: Box, *arguments: Argument, stride: int) -> list[str]:
    """Runs `trapbox ARGUMENTS` to its end, and names the calls by which it changed the disk.

    Renames and links are all named. Of the others it takes one in `stride`, unless EXHAUSTIVE.
    """
    log = box.folder("trace") / "log"
    calls = ",".join(f"?{call}" for call in f"{NAMING_CALLS},{OTHER_CALLS}".split(","))
    tracer = ["strace", "-qq", "--signal=none", f"--trace={calls}", "-o", str(log)]
    output_of(box.native(*tracer, box.binary, *arguments, env=TRACED))
    counts = Counter(line.partition("(")[0] for line in log.read_text().splitlines())
    return [
        f"{call}:when={number}"
        for call, count in counts.items()
        for number in range(count, 0, -1 if EXHAUSTIVE or call in NAMING_CALLS.split(",") else -stride)
    ]


def kill_at(box: Box, point: str, *arguments: Argument) -> bool:
    """Kills `trapbox ARGUMENTS` just before a call. Gives False if it did not make so many this time."""
    tracer = ["strace", "-o", "/dev/null", f"--inject={point}:signal=KILL"]
    result = box.native(*tracer, box.binary, *arguments, env=TRACED)
    assert result.returncode in (0, -SIGKILL), result.stderr
    return result.returncode != 0
