"""A move is applied as one change, and takes nothing from a snapshot or a fork."""

from itertools import count

import pytest

from cli.checks import files_in, output_of, plant, shell
from control.client import Failure
from overlay.loss_steps import kill_at, sandbox, stopped_and_running
from overlay.snapshot_steps import Kept
from overlay.steps import apply, commit_all, diff, error_of, keep, natively, tree_of
from support import Box

SOURCES = {"src/a": "a\n", "src/sub/b": "b\n"}
READ_LIB = "cat lib/a lib/sub/b"


@stopped_and_running
@pytest.mark.parametrize("later", [":", "mv lib other", "mv lib/sub sub", "rm -r lib"])
def test_snapshot_keeps_a_moved_folder_through_an_apply(box: Box, is_running: bool, later: str) -> None:
    plant(box, box.work, SOURCES)
    kept = sandbox(box, is_running)
    kept.shell("mv src lib")
    kept.snapshot("moved")
    kept.shell(later)
    apply(box)
    assert not (box.work / "src").exists()
    assert kept.shell_in_snapshot("moved", READ_LIB) == "a\nb\n"
    kept.restore("moved")
    assert kept.shell(READ_LIB) == "a\nb\n"


@pytest.mark.parametrize("is_running", [False, True], ids=["other-stopped", "other-running"])
@pytest.mark.parametrize("applied", ["k", "fork"])
def test_fork_and_origin_keep_a_moved_folder_when_the_other_is_applied(
    box: Box, applied: str, is_running: bool
) -> None:
    plant(box, box.work, SOURCES)
    keep(box, "mv src lib")
    Kept(box).snapshot("moved")
    shell(box, ":", "--from", "k:moved", "--keep", "fork")
    other = Kept(box, "fork" if applied == "k" else "k")
    if is_running:
        other.start()
    Kept(box, applied).trapbox("apply")
    assert other.shell(READ_LIB) == "a\nb\n"
    assert Kept(box).shell_in_snapshot("moved", READ_LIB) == "a\nb\n"
    other.trapbox("apply")
    assert files_in(box.work) == {"lib/a": "a\n", "lib/sub/b": "b\n"}


@stopped_and_running
@pytest.mark.parametrize(
    ("move", "arrivals"),
    [
        ("mv src build/", {"build/src/a": "a\n", "build/src/sub/b": "b\n"}),
        ("mv src/a src/sub/b build/", {"build/a": "a\n", "build/b": "b\n"}),
        ("mv src build/; echo more >>build/src/a", {"build/src/a": "a\nmore\n", "build/src/sub/b": "b\n"}),
    ],
    ids=["folder", "files", "edited"],
)
def test_move_into_an_ignored_folder_is_listed_and_applied(
    box: Box, is_running: bool, move: str, arrivals: dict[str, str]
) -> None:
    plant(box, box.work, SOURCES | {".gitignore": "build/\n"})
    commit_all(box)
    sandbox(box, is_running).shell(f"mkdir build; touch build/junk; {move}")
    assert set(diff(box)) == {"D src/a", "D src/sub/b", *(f"A {name}" for name in arrivals)}
    apply(box)
    natively(box, "rm -rf .git .gitignore")
    assert files_in(box.work) == arrivals


@stopped_and_running
@pytest.mark.parametrize(
    ("move", "path", "expected"),
    [
        ("mv src lib", "src", {"lib/a": "a\n", "lib/sub/b": "b\n"}),
        ("mv src lib", "lib", {"lib/a": "a\n", "lib/sub/b": "b\n"}),
        ("mv src/a c", "src/a", {"c": "a\n", "src/sub/b": "b\n"}),
        ("mv src/a c", "c", {"c": "a\n", "src/sub/b": "b\n"}),
    ],
    ids=["old-folder", "new-folder", "old-file", "new-file"],
)
def test_path_of_one_half_brings_the_other(
    box: Box, is_running: bool, move: str, path: str, expected: dict[str, str]
) -> None:
    plant(box, box.work, SOURCES)
    sandbox(box, is_running).shell(f"{move}; touch unrelated")
    apply(box, path)
    assert files_in(box.work) == expected
    assert diff(box) == ["A unrelated"]


@stopped_and_running
@pytest.mark.parametrize(
    ("move", "places"),
    [
        ("mv src lib; echo more >>lib/a", {"src": "lib", "src/sub/b": "lib/sub/b"}),
        ("mkdir -p x/y; mv src x/y; mkdir src", {"src": "x/y/src", "src/a": "x/y/src/a"}),
        ("mv src t; mv other src; mv t other", {"src/a": "other/a", "other/c": "src/c"}),
        ("mv src/sub top; mv src top/src", {"src/sub/b": "top/b", "src/a": "top/src/a"}),
    ],
    ids=["edited", "deeper", "swapped", "inside-out"],
)
def test_folder_is_renamed_and_not_copied(
    box: Box, is_running: bool, move: str, places: dict[str, str]
) -> None:
    plant(box, box.work, SOURCES | {"other/c": "c\n"})
    expected = box.folder("expected")
    natively(box, f"cp -a {box.work}/. .; {move}", cwd=expected)
    # The time tells a file from a new one that was given its number.
    born = "stat -c '%i %w' "
    before = natively(box, born + " ".join(places))
    sandbox(box, is_running).shell(move)
    apply(box)
    assert tree_of(box.work) == tree_of(expected)
    assert natively(box, born + " ".join(places.values())) == before
    assert diff(box) == []


def test_moves_of_a_child_are_applied_to_its_parent(box: Box) -> None:
    plant(box, box.work, SOURCES)
    script = f"""
        trapbox run --keep k -- mv src lib; trapbox snapshot k moved; trapbox apply k src
        ls; {READ_LIB}; trapbox restore k moved; trapbox run --keep k -- {READ_LIB}
    """
    assert shell(box, script) == "lib\na\nb\na\nb\n"


@stopped_and_running
def test_project_that_has_moved_is_an_error_and_can_be_rejoined(box: Box, is_running: bool) -> None:
    old, new = plant(box, box.folder("old"), SOURCES | {"gone": ""}), box.work / "new"
    kept = Kept(box)
    keep(box, "mv src lib; echo saved >>lib/a; rm gone", cwd=old)
    kept.snapshot("saved")
    if is_running:
        kept.start()
    kept.shell(f"echo later >{old}/later")
    old.rename(new)
    for verb in ("diff", "diff", "apply"):
        assert "--workspace" in error_of(box.command(verb, "k"))
    kept.stop()
    assert "--workspace" in error_of(box.run("--keep", "k", "true"))
    assert not old.exists()

    if is_running:
        try:
            kept.trapbox("start", "--workspace", new)
            assert kept.trapbox("exec", "--", "cat", new / "later") == "later\n"
        finally:
            box.command("stop", "k")
    else:
        assert keep(box, f"cat {new}/later", "--workspace", new) == "later\n"
    look = f"cd {new}; ls; {READ_LIB}"
    assert kept.shell(look) == "later\nlib\na\nsaved\nb\n"
    assert kept.shell_in_snapshot("saved", look) == "lib\na\nsaved\nb\n"
    kept.restore("saved")
    apply(box)
    assert files_in(new) == {"lib/a": "a\nsaved\n", "lib/sub/b": "b\n"}


def test_project_that_has_moved_back_goes_on(box: Box) -> None:
    project = plant(box, box.folder("project"), {"file": "host\n"})
    kept = sandbox(box, True, "--workspace", project)
    assert kept.client
    kept.shell(f"echo guest >{project}/file")
    project.rename(box.work / "away")
    for _ in range(2):
        assert str(project) in error_of(box.command("diff", "k"))
        with pytest.raises(Failure):
            kept.client.changes()
    (box.work / "away").rename(project)
    apply(box)
    kept.stop()
    assert files_in(project) == {"file": "guest\n"}


def test_diff_and_apply_take_the_new_place_of_a_project(box: Box) -> None:
    old, new = plant(box, box.folder("old"), SOURCES), box.work / "new"
    keep(box, "echo more >>src/a", cwd=old)
    old.rename(new)
    assert diff(box, "--workspace", str(new)) == ["M new/src/a"]
    assert "--workspace" in error_of(box.command("diff", "k"))
    apply(box, "--workspace", new)
    assert files_in(new) == {"src/a": "a\nmore\n", "src/sub/b": "b\n"}
    assert diff(box) == []


def test_forks_that_move_one_folder_each_keep_its_files(box: Box) -> None:
    plant(box, box.work, SOURCES)
    keep(box, ":")
    Kept(box).snapshot("start")
    for name in ("one", "lib"):
        shell(box, f"mv src {name}", "--from", "k:start", "--keep", name)
    Kept(box, "one").trapbox("apply")
    assert Kept(box, "lib").shell(READ_LIB) == "a\nb\n"


@stopped_and_running
@pytest.mark.parametrize("move", ["mv src lib", "cp -r src lib; rm -r src"])
def test_same_move_on_the_host_is_no_change(box: Box, is_running: bool, move: str) -> None:
    plant(box, box.work, SOURCES)
    kept = sandbox(box, is_running)
    kept.shell("mv src lib; echo more >>lib/a")
    natively(box, f"{move}; echo host >>lib/sub/b")
    assert diff(box) == ["M lib/a"]
    assert kept.shell(READ_LIB) == "a\nmore\nb\nhost\n"
    apply(box)
    assert files_in(box.work) == {"lib/a": "a\nmore\n", "lib/sub/b": "b\nhost\n"}


@pytest.mark.parametrize(
    ("move", "edited"), [("mv src/a build/", "build/a"), ("mv src build/", "build/src/a")]
)
def test_moved_file_that_is_saved_by_a_rename_is_still_moved(box: Box, move: str, edited: str) -> None:
    plant(box, box.work, SOURCES | {".gitignore": "build/\n", "build/old": ""})
    commit_all(box)
    keep(box, f"{move}; sed -i s/a/new/ {edited}")
    apply(box)
    assert (box.work / edited).read_text() == "new\n"
    assert not (box.work / "src/a").exists()


def test_project_can_be_rejoined_while_another_has_its_place(box: Box) -> None:
    old, new = plant(box, box.folder("old"), SOURCES), box.work / "new"
    keep(box, "echo more >>src/a", cwd=old)
    old.rename(new)
    old.mkdir()
    assert keep(box, "cat src/a", "--workspace", new, cwd=new) == "a\nmore\n"
    assert "changed on the host" in error_of(box.command("apply", "k", "--workspace", old))
    apply(box, "--workspace", new)
    assert files_in(new)["src/a"] == "a\nmore\n"


def test_killed_swap_of_folders_is_finished(box: Box) -> None:
    for number in count(1):
        project = plant(
            box,
            box.folder(f"project{number}"),
            {"a/f": "a\n", "b/f": "b\n", "b/j.log": "", ".gitignore": "*.log"},
        )
        keep(box, "mv a t; mv b a; mv t b; echo more >>a/f", cwd=project)
        was_killed = kill_at(box, f"renameat:when={number}", "apply", "k")
        if list(project.glob(".trapbox-moved-*")):
            assert "run it again" in error_of(box.command("revert", "k", project))
        apply(box)
        output_of(box.command("rm", "k"))
        assert files_in(project) == {"a/f": "b\nmore\n", "b/f": "a\n", "a/j.log": "", ".gitignore": "*.log"}
        if not was_killed:
            break
    assert number > 5


@stopped_and_running
def test_attributes_of_a_moved_folder_outlast_a_partial_apply(box: Box, is_running: bool) -> None:
    natively(box, "mkdir -p a/sub b/sub; setfattr -n user.mark -v a a/sub")
    kept = sandbox(box, is_running)
    kept.shell("rm -r b; mv a b; touch b/new")
    apply(box, "b/new")
    apply(box)
    show = "getfattr --only-values -n user.mark b/sub"
    assert kept.shell(show) == natively(box, show) == "a"


@stopped_and_running
def test_folder_whose_origin_has_gone_shows_nothing_that_is_applied(box: Box, is_running: bool) -> None:
    natively(box, "mkdir -p a/sub")
    kept = sandbox(box, is_running)
    kept.shell("mv a/sub moved")
    natively(box, "rmdir a/sub")
    kept.shell("mv a b; mkdir b/sub; touch b/sub/new")
    apply(box, "b")
    assert kept.shell("ls moved b/sub") == "b/sub:\nnew\n\nmoved:\n"
