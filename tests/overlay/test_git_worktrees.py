"""Git in a sandbox leaves alone the worktrees that it cannot see."""

from pathlib import Path

import pytest

from cli.checks import output_of, plant, shell
from overlay.steps import GIT, apply, commit_all, diff, keep, natively
from support import Box

PRUNE = "git worktree prune && git -c gc.worktreePruneExpire=now gc -q --prune=now && git worktree list"


def add_worktree(box: Box, name: str, repository: Path | None = None) -> Path:
    """It has a commit and a staged file that nothing else refers to."""
    tree = box.folder(name)
    natively(box, f"git worktree add -q --detach {tree}", cwd=repository)
    work = f"echo {name} >done; git add done; {GIT} commit -qm {name}; echo {name}2 >staged; git add staged"
    natively(box, work, cwd=tree)
    return tree


def assert_whole(box: Box, tree: Path) -> None:
    script = (
        "git fsck --no-dangling; git log -1 --format=%s; git status -s; git worktree list | grep locked || :"
    )
    assert natively(box, script, cwd=tree) == f"{tree.name}\nA  staged\n"


@pytest.fixture
def other(box: Box) -> Path:
    plant(box, box.work, {"file": "text\n"})
    commit_all(box)
    return add_worktree(box, "other")


@pytest.mark.parametrize("level", ["standard", "light", "minimal"])
@pytest.mark.parametrize("is_linked", [False, True], ids=["main", "linked"])
def test_prune_and_gc_spare_another_worktree(box: Box, other: Path, level: str, is_linked: bool) -> None:
    workspace = add_worktree(box, "own") if is_linked else box.work
    lines = keep(box, PRUNE, "--level", level, cwd=workspace).splitlines()
    assert [line.split()[0] for line in lines if line.endswith(" locked")] == [str(other)]
    apply(box, "--all")
    assert_whole(box, other)
    if is_linked:
        assert_whole(box, workspace)


@pytest.mark.parametrize("option", ["--cow", "--rw"])
def test_repository_that_an_option_mounts_elsewhere(box: Box, other: Path, option: str) -> None:
    inside = box.work / "inside"
    natively(box, f"git worktree add -q {inside}")
    keep(box, f"cd /src; {PRUNE}", "--no-workspace", option, f"{box.work}:/src")
    apply(box, "--all")
    assert_whole(box, other)
    assert natively(box, "git branch --show-current", cwd=inside) == "inside\n"


@pytest.mark.parametrize("level", ["standard", "light"])
def test_worktree_of_a_submodule(box: Box, other: Path, level: str) -> None:
    natively(box, f"git -c protocol.file.allow=always submodule -q add {box.work} lib/inner")
    tree = add_worktree(box, "tree", box.work / "lib/inner")
    keep(box, f"cd lib/inner; {PRUNE}", "--level", level)
    apply(box, "--all")
    assert_whole(box, tree)


def test_lock_is_no_change_and_follows_the_host(box: Box, other: Path) -> None:
    for _ in range(2):
        keep(box, "git worktree prune")
        assert diff(box, "--all") == []
    natively(box, f"git worktree lock --reason mine {other}")
    assert keep(box, "cat .git/worktrees/other/locked") == "mine\n"
    natively(box, f"git worktree remove -ff {other}")
    assert len(keep(box, "git worktree list").splitlines()) == 1
    assert diff(box, "--all") == []


def test_lock_is_there_after_a_restore_and_in_a_child(box: Box, other: Path) -> None:
    keep(box, "touch new")
    output_of(box.command("snapshot", "k", "first"))
    output_of(box.command("restore", "k", "first"))
    keep(box, "git worktree prune && trapbox run --level light -- git worktree prune")
    assert diff(box, "--all") == ["A new"]


@pytest.mark.parametrize("level", ["standard", "light"])
def test_what_is_really_gone_is_still_pruned(box: Box, other: Path, level: str) -> None:
    natively(box, f"git worktree add -q near; rm -r {other}")
    script = "git worktree prune; ls .git/worktrees; git worktree remove near; git worktree list | wc -l"
    assert shell(box, script, "--level", level) == "near\n1\n"


def test_link_in_a_git_folder_brings_nothing_in(box: Box, other: Path) -> None:
    canary = plant(box, box.folder("private"), {"gitdir": f"{other}/.git\ncanary\n"})
    natively(box, f"cd .git/worktrees; ln -s {canary} link; ln -sf {canary}/gitdir other/gitdir")
    assert shell(box, "cat .git/worktrees/*/locked 2>/dev/null || :", "--level", "light") == ""
