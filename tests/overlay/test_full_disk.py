"""What frees space works when there is none."""

import pytest

from overlay.loss_steps import sandbox, stopped_and_running
from overlay.steps import keep
from overlay.test_scale import on_a_small_disk
from support import Box

FILL = 'cat /dev/zero 2>/dev/null >>"$TRAPBOX_STATE/filler" || :'
STOPPED = 'guest() { "$0" run --quiet --keep k --disk 1G -- sh -ec "$1"; }'
RUNNING = """
    "$0" start k --disk 1G; trap '"$0" stop k || :' EXIT
    guest() { "$0" exec k -- sh -ec "$1"; }
"""


@stopped_and_running
@pytest.mark.parametrize(
    ("before", "frees"),
    [
        (":", '"$0" restore k small'),
        (":", "guest 'rm big'"),
        (":", "guest ': >big'"),
        (":", '"$0" apply k big'),
        ('"$0" snapshot k large; guest "rm big"', '"$0" rm k:large'),
    ],
    ids=["restore", "rm", "truncate", "apply", "rm-snapshot"],
)
def test_full_state_directory(box: Box, is_running: bool, before: str, frees: str) -> None:
    script = f"""
        {RUNNING if is_running else STOPPED}
        guest 'echo precious >file'; "$0" snapshot k small; guest 'head -c 3M /dev/zero >big'; {before}
        {FILL}; "$0" diff k >/dev/null; {FILL}; {frees}
        guest 'head -c 1M /dev/zero >more; cat file'
    """
    assert on_a_small_disk(box, script) == ["precious"]


def test_snapshot_on_a_full_disk_happens_whole_or_not_at_all(box: Box) -> None:
    script = f"""
        {STOPPED}
        guest 'echo precious >file'; {FILL}
        "$0" snapshot k tag && made=yes || made=
        rm "$TRAPBOX_STATE/filler"; [ "$made" ] || "$0" snapshot k tag
        guest 'cat file; rm file'; "$0" restore k tag; guest 'cat file'
    """
    assert on_a_small_disk(box, script) == ["precious", "precious"]


@stopped_and_running
def test_full_project_disk_is_left_as_it_was(box: Box, is_running: bool) -> None:
    script = f"""
        mount -t tmpfs -o size=1m none "$PWD"; cd "$PWD"; mkdir src; echo 1 | tee a gone src/f >/dev/null
        {RUNNING if is_running else STOPPED}
        guest 'echo 2 >a; rm gone; mv src lib; head -c 2M /dev/zero >middle'
        "$0" apply k || echo $?; echo $(ls -A; cat a)
        guest 'rm middle'; "$0" apply k; echo $(ls -A; cat a)
    """
    assert on_a_small_disk(box, script) == ["125", "a gone src 1", "a lib 2"]


@stopped_and_running
def test_sandbox_over_its_disk_limit_can_remove_files(box: Box, is_running: bool) -> None:
    keep(box, "echo precious >file; head -c 4M /dev/zero >big")
    kept = sandbox(box, is_running, "--disk", "1M")
    # The sleeps give the supervisor time to measure.
    assert kept.shell("sleep 0.2; rm big; sleep 0.1; cat file") == "precious\n"


def test_sandbox_over_its_disk_limit_cannot_grow(box: Box) -> None:
    keep(box, "head -c 4M /dev/zero >big")
    grown = box.run("--keep", "k", "--disk", "1M", "--", "sh", "-c", "head -c 4M /dev/zero >more; sleep 30")
    assert grown.returncode and "--disk" in grown.stderr
    assert keep(box, "sleep 0.2; rm -f big more; ls") == ""


def test_holes_are_neither_read_nor_written(box: Box) -> None:
    """To read so many zeros would run into the test's timeout."""
    script = f"""
        mount -t tmpfs -o size=1m none "$PWD"; cd "$PWD"; truncate -s 1T same changed
        {STOPPED}
        guest 'touch same; truncate -s -1 changed; printf x >>changed'
        "$0" diff k; "$0" apply k; tail -c 1 changed
    """
    assert on_a_small_disk(box, script) == [f"M {box.work}/changed", "x"]
