"""Huge folders and full disks."""

import os
import subprocess

import pytest

from cli.checks import output_of, plant
from overlay.steps import natively
from support import Box

# At this size a quadratic listing would run into the test's timeout.
ENTRIES = 200_000

FULL_DISK = """
run() { "$0" run --quiet --keep k --disk 1G -- sh -c "$1" 2>&1; }
run 'echo precious >kept; head -c 1M /dev/zero >spare'
cat /dev/zero 2>/dev/null >"$TRAPBOX_STATE/filler" || :
run 'head -c 9M /dev/zero >more; echo x >>large; mkdir $(seq -f d%g 9000) 2>&1 | head -1'
run 'cat kept; wc -c <large; rm -r spare more d*; echo after >>kept'
"$0" apply k
"""


def test_huge_folder_is_listed_whole(box: Box) -> None:
    folder = os.open(box.work, os.O_RDONLY)
    for number in range(ENTRIES):
        # Links are much cheaper to make and to remove than files.
        if number % 50_000 == 0:
            original = f"{number}"
            os.mknod(original, dir_fd=folder)
        else:
            os.link(original, f"{number}", src_dir_fd=folder, dst_dir_fd=folder)
    os.close(folder)
    names = output_of(box.run("--", "sh", "-c", "rm 7; touch new; ls -f")).split()
    assert sorted(names) == sorted({".", "..", "new", *map(str, range(ENTRIES))} - {"7"})


def on_a_small_disk(box: Box, script: str) -> list[str]:
    """The lines that a script prints with 8 MiB for the state directory. Its $0 is trapbox."""
    own_mounts = ["unshare", "--map-root-user", "--mount"]
    if subprocess.run([*own_mounts, "true"], capture_output=True, check=False).returncode:
        pytest.skip("a small disk needs a mount namespace")
    script = f'mount -t tmpfs -o size=8m none "$TRAPBOX_STATE"\n{script}'
    return output_of(box.native(*own_mounts, "sh", "-ec", script, box.binary)).splitlines()


def test_full_disk_gives_enospc_and_loses_nothing(box: Box) -> None:
    plant(box, box.work, {"large": "x" * 100_000})
    lines = on_a_small_disk(box, FULL_DISK)
    assert [line.endswith("No space left on device") for line in lines[:3]] == [True] * 3, lines
    assert lines[3:] == ["precious", "100000"]
    assert natively(box, "ls; cat kept") == "kept\nlarge\nprecious\nafter\n"


def test_sandbox_larger_than_the_free_disk_still_runs(box: Box) -> None:
    script = """
        "$0" run --quiet --keep k -- sh -c 'head -c 2500K /dev/zero >a'
        head -c 3M /dev/zero >"$TRAPBOX_STATE/filler"
        "$0" run --quiet --keep k -- sh -c 'head -c 100K /dev/zero >b; sleep 0.2; wc -c <b'
    """
    assert on_a_small_disk(box, script) == ["102400"]
