"""Sandboxes, snapshots and forks that an earlier trapbox wrote open whole, even if it takes a second try.

By default only some of the writes and unlinks are killed. With TRAPBOX_RANDOM_CALLS set, all are.
"""

import pytest

from cli.checks import output_of, shell
from overlay.loss_steps import CONFLICT, EXHAUSTIVE, kill_at, kill_points
from overlay.old_sandboxes import LOOK, OldSandboxes
from overlay.snapshot_steps import Kept
from overlay.steps import error_of, natively, tree_of
from support import Box

TAGS: dict[str, list[str]] = {
    "version-1": [],
    "compacted": ["before"],
    "origin": ["first", "running", "restored"],
    "fork": [],
}
each_sandbox = pytest.mark.parametrize("name", TAGS)


@pytest.fixture
def old(box: Box) -> OldSandboxes:
    return OldSandboxes(box)


def assert_whole(old: OldSandboxes, name: str) -> None:
    kept = Kept(old.box, name)
    assert kept.shell(LOOK) == old.seen(name)
    assert kept.trapbox("diff") == old.seen(f"{name}.diff")
    assert kept.tags() == TAGS[name]
    for tag in TAGS[name]:
        assert kept.shell_in_snapshot(tag, LOOK) == old.seen(f"{name}:{tag}")


def project_part(look: str) -> str:
    return look.partition("outside:")[0]


@each_sandbox
def test_run(old: OldSandboxes, name: str) -> None:
    assert_whole(old, name)


@each_sandbox
def test_start(box: Box, old: OldSandboxes, name: str) -> None:
    kept = Kept(box, name)
    try:
        kept.trapbox("start")
        assert kept.trapbox("exec", "--", "sh", "-ec", LOOK) == old.seen(name)
        assert kept.trapbox("diff") == old.seen(f"{name}.diff")
    finally:
        box.command("stop", name)


def test_diff_and_lists_write_nothing(box: Box, old: OldSandboxes) -> None:
    before = tree_of(box.state / "sandboxes", exact=True)
    for name, tags in TAGS.items():
        assert Kept(box, name).trapbox("diff") == old.seen(f"{name}.diff")
        assert Kept(box, name).tags() == tags
    listed = [line.split()[:2] for line in output_of(box.command("ls")).splitlines()[1:]]
    assert listed == [[name, "kept"] for name in sorted(TAGS)]
    assert tree_of(box.state / "sandboxes", exact=True) == before


@each_sandbox
def test_apply(box: Box, old: OldSandboxes, name: str) -> None:
    kept = Kept(box, name)
    kept.trapbox("apply")
    assert project_part(natively(box, LOOK)) == project_part(old.seen(name))
    assert kept.trapbox("diff") == ""
    assert kept.shell(LOOK) == old.seen(name)


@pytest.mark.parametrize("runs_first", [False, True])
def test_host_edit_is_still_a_conflict(box: Box, old: OldSandboxes, runs_first: bool) -> None:
    natively(box, "echo host >>edited; echo host >>gone")
    for name in ("version-1", "fork"):
        if runs_first:
            Kept(box, name).shell(":")
        marked = [line for line in Kept(box, name).trapbox("diff").splitlines() if CONFLICT in line]
        assert marked == [f"M {box.work}/edited{CONFLICT}", f"D {box.work}/gone{CONFLICT}"]
        assert "--overwrite" in error_of(box.command("apply", name))


@pytest.mark.parametrize("name", ["compacted", "origin"])
def test_restore(box: Box, old: OldSandboxes, name: str) -> None:
    kept = Kept(box, name)
    for tag in TAGS[name]:
        kept.restore(tag)
        assert kept.shell(f"{LOOK} echo more >>edited") == old.seen(f"{name}:{tag}")


def test_new_snapshot_and_fork_beside_the_old(box: Box, old: OldSandboxes) -> None:
    shell(box, ":", "--from", "origin:restored", "--keep", "new")
    origin = Kept(box, "origin")
    origin.snapshot("new")
    origin.shell("rm -r ./*")
    for tag in TAGS["origin"]:
        origin.remove_snapshot(tag)
    assert origin.shell_in_snapshot("new", LOOK) == old.seen("origin")
    assert Kept(box, "new").shell(LOOK) == old.seen("origin:restored")


@pytest.mark.parametrize(("writer", "other"), [("origin", "fork"), ("fork", "origin")])
def test_shared_bodies_are_not_written(box: Box, old: OldSandboxes, writer: str, other: str) -> None:
    Kept(box, writer).shell("echo more | tee -a lib/a emptied/new linked")
    output_of(box.command("rm", writer))
    assert_whole(old, other)


@pytest.mark.parametrize("fork_runs_first", [False, True])
def test_apply_leaves_a_moved_folder_to_snapshots_and_forks(
    box: Box, old: OldSandboxes, fork_runs_first: bool
) -> None:
    origin, fork = Kept(box, "origin"), Kept(box, "fork")
    if fork_runs_first:
        fork.shell(":")
    origin.trapbox("apply")
    assert not (box.work / "src").exists()
    assert fork.shell("cat lib/sub/c") == "src/sub/c\n"
    assert origin.shell_in_snapshot("running", "cat sub/c") == "src/sub/c\n"
    origin.restore("first")
    assert origin.shell("cat lib/sub/c") == "src/sub/c\n"


@pytest.mark.parametrize("name", TAGS if EXHAUSTIVE else ["version-1", "origin"])
def test_kill_at_any_call_of_the_first_run(box: Box, old: OldSandboxes, name: str) -> None:
    first_run = ("run", "--keep", name, "true")
    kills = 0
    for point in kill_points(box, *first_run, stride=8):
        old.reset()
        kills += kill_at(box, point, *first_run)
        assert Kept(box, name).trapbox("diff") == old.seen(f"{name}.diff"), point
        assert_whole(old, name)
        # The upgrade copies a moved folder's files from the host, and may not have named the last.
        set_aside = {path.read_bytes() for path in Kept(box, name).folder.glob("lost+found/*")}
        assert set_aside <= {path.read_bytes() for path in box.work.rglob("*") if path.is_file()}, point
        if name == "origin":
            assert Kept(box, "fork").shell(LOOK) == old.seen("fork"), point
    assert kills
