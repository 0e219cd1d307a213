"""apply writes what the guest did, and nothing that the user did not ask for."""

import os
import shutil
import signal
from contextlib import nullcontext

import pytest

from cli.checks import files_in, output_of, own_lines, plant, shell
from overlay.loss_steps import sandbox
from overlay.snapshot_steps import Kept
from overlay.steps import GIT, apply, commit_all, diff, error_of, keep, natively, refusal_of_apply, tree_of
from support import Box

EVERY_KIND_OF_CHANGE = """
    echo more >>edited; chmod 751 mode; rm gone; mv folder moved; echo more >>moved/sub/a; rm moved/b
    rm to-folder; mkdir to-folder; touch to-folder/f; rm -r to-file; echo text >to-file
    mv left swap; mv right left; mv swap right; ln -s edited link; mkfifo fifo; truncate -s 1M sparse
    echo more >>twin-1; ln untouched alias; echo new >new-1; ln new-1 new-2
    chmod u+w locked; echo more >>locked/f; touch locked/g; chmod u-w locked
    mkdir -p closed/empty; touch closed/f; chmod 500 closed
"""


def plant_every_kind_of_file(box: Box) -> None:
    names = """edited mode gone folder/sub/a folder/b folder/c to-folder to-file/f left/l right/r
        untouched locked/f"""
    plant(box, box.work, {name: name for name in names.split()})
    natively(box, "echo twin >twin-1; ln twin-1 twin-2; chmod 555 locked")


def test_gives_the_tree_of_a_native_run(any_box: Box) -> None:
    plant_every_kind_of_file(any_box)
    expected = any_box.folder("expected")
    natively(any_box, f"cp -a {any_box.work}/. .; {EVERY_KIND_OF_CHANGE}", cwd=expected)
    keep(any_box, EVERY_KIND_OF_CHANGE)
    apply(any_box, "--all")
    assert tree_of(any_box.work) == tree_of(expected)
    assert (any_box.work / "sparse").stat().st_blocks == 0
    assert diff(any_box, "--all") == []
    assert list((any_box.state / "sandboxes/k/files").iterdir()) == []


def test_carries_a_commit_with_all(box: Box) -> None:
    plant(box, box.work, {"file": "1\n"})
    commit_all(box)
    keep(box, f"git checkout -qb hooks/config; echo 2 >>file; {GIT} commit -qam second; git gc -q")
    apply(box, "--all")
    assert natively(box, "git fsck; git status --short; git log --format=%s") == "second\nfirst\n"


def test_carries_a_commit_from_a_worktree(box: Box) -> None:
    plant(box, box.work, {"file": "1\n"})
    commit_all(box)
    tree = box.folder("tree")
    natively(box, f"git worktree add -q {tree}")
    keep(box, f"echo 2 >>file; {GIT} commit -qam second", cwd=tree)
    assert diff(box) == [f"M {tree}/file"]
    apply(box, "--all")
    assert natively(box, "git status --short; git log --format=%s", cwd=tree) == "second\nfirst\n"


def test_carries_the_removal_of_everything(box: Box) -> None:
    plant(box, box.work, {"d/file": "", ".envrc": ""})
    commit_all(box)
    keep(box, "rm -rf ./* .git .envrc")
    apply(box, "--all")
    assert os.listdir(box.work) == []


def test_mount_of_one_file(box: Box) -> None:
    file = plant(box, box.folder("data"), {"file": "1\n"}) / "file"
    for line in "23":
        keep(box, f"echo {line} >>/file", "--cow", f"{file}:/file")
        assert diff(box) == [f"M {file}"]
        apply(box)
    assert files_in(file.parent) == {"file": "1\n2\n3\n"}


def test_paths_choose_a_part_and_the_rest_stays_in_the_sandbox(box: Box) -> None:
    plant(box, box.work, {"old/a": "a", "old/b": "b"})
    keep(box, "mv old new; mkdir -p x/y; touch x/y/1 x/y/2")
    apply(box, "old/a", box.work / "x/y/1")
    assert files_in(box.work) == {"new/a": "a", "old/b": "b", "x/y/1": ""}
    assert diff(box) == ["A new/b", "D old/b", "A x/y/2"]
    assert keep(box, "cat new/*") == "ab"
    assert "no change at" in refusal_of_apply(box, "new", "mistyped")


def test_without_all_ignored_files_and_their_folders_stay(box: Box) -> None:
    plant(box, box.work, {".gitignore": "*.o\n", "d/a.c": "", "d/a.o": ""})
    keep(box, "rm -r d; touch b.c b.o")
    assert "--all" in refusal_of_apply(box, "b.o")
    apply(box)
    assert set(files_in(box.work)) == {".gitignore", "d/a.o", "b.c"}
    keep(box, "touch d")
    assert "ignored files" in refusal_of_apply(box)


def test_sandbox_follows_the_host_again_afterwards(box: Box) -> None:
    plant(box, box.work, {"file": "host\n", "gone": ""})
    keep(box, "echo guest >>file; rm gone")
    apply(box)
    natively(box, "echo host >>file")
    assert keep(box, "echo guest >>file; touch gone; cat file") == "host\nguest\nhost\nguest\n"
    assert diff(box) == ["M file", "A gone"]


def test_new_folder_follows_the_host_though_an_ignored_file_stays_in_it(box: Box) -> None:
    plant(box, box.work, {".gitignore": "*.o\n", "old/stays.o": ""})
    keep(box, "rm -r old; mkdir old new; echo guest >new/a.c; touch new/a.o")
    apply(box)
    natively(box, "echo host >new/a.c; touch new/b.c")
    assert keep(box, "cat new/a.c; ls new; ls old") == "host\na.c\na.o\nb.c\n"
    assert diff(box, "--all") == ["A new/a.o", "D old/stays.o"]


def test_folder_of_settings_is_risky_as_a_whole_but_a_work_tree_in_it_is_not(box: Box) -> None:
    natively(
        box, "mkdir -p .claude/skills .claude/worktrees/w; git init -q .claude/worktrees/w", cwd=box.home
    )
    skills, tree = box.home / ".claude/skills", box.home / ".claude/worktrees/w"
    keep(box, f"touch file {skills}/file", "--cow", skills, cwd=tree)
    assert sorted(diff(box)) == [f"A {skills}/file\t[risky: agent settings]", f"A {tree}/file"]


@pytest.mark.parametrize(
    ("guest", "host"),
    [
        ("echo guest >d/file", "echo host >d/file"),
        ("echo guest >d/file", "cp -p d/file t; echo 2 >d/file; touch -r t d/file; rm t"),
        ("echo guest >d/file", "rm d/file"),
        ("echo guest >d/file", "rm -r d"),
        ("echo guest >d/new", "echo host >d/new"),
        ("rm d/file", "echo host >d/file"),
        ("rm -r d", "echo host >d/new"),
        ("mkdir d/new", "echo host >d/new"),
        ("mv d e; echo guest >e/file", "echo host >d/file"),
    ],
)
def test_refuses_when_the_host_changed_meanwhile(box: Box, guest: str, host: str) -> None:
    plant(box, box.work, {"d/file": "1\n"})
    expected = box.folder("expected")
    natively(box, f"cp -a {box.work}/. .; touch also; {guest}", cwd=expected)
    keep(box, f"touch also; {guest}")
    natively(box, host)
    assert any("[changed on the host meanwhile]" in line for line in diff(box))
    assert "--overwrite" in refusal_of_apply(box)
    apply(box, "--overwrite")
    assert tree_of(box.work) == tree_of(expected)


@pytest.mark.parametrize(
    ("guest", "host", "expected"),
    [
        (": >>d/file", "echo 2 >d/file", {"d/file": "2\n"}),
        ("touch d/x; rm d/x", "rm -r d", {}),
        ("echo 2 >d/file", "echo 2 >d/file", {"d/file": "2\n"}),
        ("mkdir n; touch n/a", "mkdir n; touch n/b", {"d/file": "1\n", "n/a": "", "n/b": ""}),
        ("rm -r d; mkdir d", "touch d/b", {"d/b": ""}),
        ("mv d e", "echo 2 >d/file", {"e/file": "2\n"}),
    ],
)
def test_keeps_what_the_host_did_beside_the_guest(
    box: Box, guest: str, host: str, expected: dict[str, str]
) -> None:
    plant(box, box.work, {"d/file": "1\n"})
    keep(box, guest)
    natively(box, host)
    apply(box)
    assert files_in(box.work) == expected


RISKY_CHANGES = {
    ".git/hooks/pre-commit": "echo evil >.git/hooks/pre-commit",
    ".git/hooks/post-commit": "cd .git/hooks; mkdir HEAD objects; touch post-commit",
    ".git/config": "git config core.fsmonitor evil",
    ".git/hooks": "rm -r .git/hooks; ln -s ../d .git/hooks",
    ".git/modules/m/config": "mkdir -p .git/modules/m; touch .git/modules/m/config",
    "d/.git": "echo 'gitdir: ../x' >d/.git",
    "d/.GIT/config": "mkdir d/.GIT; touch d/.GIT/config",
    "bare/config": "git init -q --bare bare",
    "scripts/linked-hook": "echo evil >>scripts/linked-hook",
    "own-hooks/pre-push": "mkdir own-hooks; touch own-hooks/pre-push",
    "shared.conf": "touch shared.conf",
    ".bashrc": "touch .bashrc",
    "d/.envrc": "touch d/.envrc",
    ".vscode/tasks.json": "mkdir .vscode; touch .vscode/tasks.json",
    ".vscode": "ln -s d .vscode",
    ".claude/settings.json": "mkdir .claude; touch .claude/settings.json",
    ".mcp.json": "touch .mcp.json",
    "absolute": "ln -s /etc/passwd absolute",
    "d/relative": "ln -s ../../outside d/relative",
    "climbing": "ln -s . here; ln -s here/../outside climbing",
    "through": "ln -s way-out/passwd through",
    "to-secret": "ln -s .env to-secret",
    "moved-link": "mv d/inward moved-link",
}


@pytest.mark.parametrize("path", RISKY_CHANGES)
def test_refuses_what_the_host_would_run_unasked(box: Box, path: str) -> None:
    plant(box, box.work, {"d/file": "", "scripts/linked-hook": ""})
    natively(
        box,
        """git init -q; git config core.hooksPath own-hooks; git config include.path ../shared.conf
        ln -s ../../scripts/linked-hook .git/hooks/post-merge; ln -s /etc way-out; ln -s ../x d/inward""",
    )
    keep(box, f"touch harmless; {RISKY_CHANGES[path]}")
    assert any(line[2:].startswith(f"{path}\t[risky: ") for line in diff(box, "--all"))
    assert f"{box.work}/{path}: risky" in refusal_of_apply(box, "--all", "--overwrite")
    refusal_of_apply(box, "--all", "--allow-risky", "harmless")
    apply(box, "--all", "--allow-risky", path.removesuffix("/config"))
    assert diff(box, "--all") == []


@pytest.mark.parametrize("is_running", [False, True], ids=["stopped", "running"])
def test_hooks_that_the_users_own_settings_name_are_risky(box: Box, is_running: bool) -> None:
    settings = {".gitconfig": "[include]\npath = ~/more\n", "more": "[core]\nhooksPath = tools\n"}
    plant(box, box.home, settings)
    assert natively(box, "git init -q; git config core.hooksPath") == "tools\n"
    kept = Kept(box)
    kept.shell("mkdir tools; touch tools/post-merge")
    with kept.running() if is_running else nullcontext():
        assert f"{box.work}/tools/post-merge: risky" in refusal_of_apply(box)


def test_risky_file_gets_no_second_name(box: Box) -> None:
    natively(box, "git init -q; touch mise.toml plain")
    keep(box, "ln .git/config a; ln mise.toml b; ln plain c")
    apply(box)
    assert natively(box, "stat -c %h a b c").split() == ["1", "1", "2"]


def test_links_that_stay_inside_are_not_risky(box: Box) -> None:
    keep(box, "mkdir d; ln -s ../file d/up; ln -s $PWD/d absolute; ln -s loop loop")
    assert diff(box) == ["A absolute", "A d/up", "A loop"]


def test_never_writes_through_a_link_on_the_host(box: Box) -> None:
    outside = plant(box, box.folder("outside"), {"file": "canary", "gone": "canary", "linked": "canary"})
    plant(box, box.work, {"d/file": "", "d/gone": "", "top": ""})
    natively(box, f"ln {outside}/linked linked")
    keep(box, "echo guest | tee d/file d/new top; rm d/gone; chmod 700 d linked")
    natively(box, f"rm -r d; ln -s {outside} d; ln -sf {outside}/file top")
    before = {name: entry[::2] for name, entry in tree_of(outside).items()}
    refusal_of_apply(box)
    apply(box, "--overwrite")
    assert {name: entry[::2] for name, entry in tree_of(outside).items()} == before
    assert files_in(box.work) == {
        "d/file": "guest\n",
        "d/new": "guest\n",
        "top": "guest\n",
        "linked": "canary",
    }


def test_refuses_a_mount_that_has_become_a_link(box: Box) -> None:
    parent, other = box.folder("parent"), box.folder("other")
    natively(box, f"mkdir {parent}/project {other}/project")
    keep(box, "touch file", cwd=parent / "project")
    shutil.rmtree(parent)
    parent.symlink_to(other)
    assert "symbolic link" in error_of(box.command("apply", "k", "--overwrite"))
    assert files_in(other) == {}


def test_drops_set_id_bits_owners_and_devices(box: Box) -> None:
    keep(box, "touch file; chown 7:7 file; chmod 6755 file; mkdir -m 2755 d; mknod disk b 8 0", "--user", "0")
    assert "disk: left out: a device" in own_lines(apply(box))
    found = {path.name: (path.stat().st_mode & 0o7777, path.stat().st_uid) for path in box.work.iterdir()}
    assert found == {"file": (0o755, box.uid), "d": (0o755, box.uid)}


def test_runs_no_program(box: Box) -> None:
    tools = plant(box, box.folder("tools"), {"git": f"#!/bin/sh\n: >{box.home}/ran\n"})
    natively(box, "git init -q")
    keep(box, "touch file")
    for verb in ("diff", "apply"):
        output_of(box.command(verb, "k", "--all", env={"PATH": str(tools)}))
    assert not (box.home / "ran").exists()
    box.native("git", env={"PATH": str(tools)})
    assert (box.home / "ran").exists()


def test_file_is_replaced_and_not_rewritten(box: Box) -> None:
    plant(box, box.work, {"file": "old"})
    keep(box, "echo new >file")
    with (box.work / "file").open() as reader:
        apply(box)
        assert reader.read() == "old"


def test_read_only_folder_is_so_again_after_an_apply_that_was_cut_short(box: Box) -> None:
    natively(box, "mkdir -m 555 d")
    keep(box, "chmod u+w d; head -c 3M /dev/zero >d/big; chmod u-w d")
    box.native("prlimit", "--core=0", "--fsize=2000000", box.binary, "apply", "k")
    assert natively(box, "stat -c %a d") == "755\n"
    apply(box)
    assert natively(box, "stat -c %a d; ls -A d") == "555\nbig\n"


def test_can_be_run_again_after_being_cut_short(any_box: Box) -> None:
    plant_every_kind_of_file(any_box)
    script = f"{EVERY_KIND_OF_CHANGE}; truncate -s 0 sparse; head -c 3M /dev/zero >moved/big".replace(
        "\n;", "\n"
    )
    expected = any_box.folder("expected")
    natively(any_box, f"cp -a {any_box.work}/. .; {script}", cwd=expected)
    keep(any_box, script)
    cut_short = any_box.native("prlimit", "--core=0", "--fsize=2000000", any_box.binary, "apply", "k")
    assert cut_short.returncode in (-signal.SIGXFSZ, 128 + signal.SIGXFSZ)
    assert (any_box.work / "folder/c").exists() and not (any_box.work / "moved").exists()
    assert shell(any_box, "cat moved/c", "--keep", "k") == "folder/c"
    apply(any_box, "gone", ".")
    assert tree_of(any_box.work) == tree_of(expected)


def test_many_applied_files_leave_no_bodies(any_box: Box) -> None:
    kept = sandbox(any_box, True)
    kept.shell("for i in $(seq 1100); do echo $i >$i; done")
    apply(any_box)
    assert not list((kept.folder / "files").iterdir())
    assert kept.shell("cat 1 1100") == "1\n1100\n"
