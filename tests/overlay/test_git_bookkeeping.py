"""Git on both sides of a sandbox loses no commit, and its own files do not stand in apply's way."""

import re
from hashlib import sha1
from itertools import count

import pytest

from cli.checks import output_of, own_lines, plant, shell
from overlay.loss_steps import CONFLICT, kill_at, sandbox, stopped_and_running
from overlay.steps import GIT, apply, diff, error_of, keep, natively, refusal_of_apply, tree_of
from support import Box

LAST_COMMIT = "git show --name-status --format="
# A new time makes git write its index again.
REFRESH = "touch -d @2000 other; git status --short"


def object_folder(line: str) -> str:
    return sha1(f"blob {len(line) + 1}\0{line}\n".encode()).hexdigest()[:2]


def commit(name: str) -> str:
    """Adds a file, in a commit of the same name. Its object goes to a folder that `git gc` would remove."""
    line = next(line for n in count() if object_folder(line := f"{name}{n}") == object_folder("1"))
    return f"echo {line} >{name}; git add {name}; {GIT} commit -qm {name}"


@pytest.fixture(autouse=True)
def repository(box: Box) -> None:
    plant(box, box.work, {"file": "1\n", "other": "1\n"})
    natively(box, f"touch -d @1000 *; git init -qb main --template=; git add .; {GIT} commit -qm first")


def history(box: Box, revision: str = "HEAD") -> list[str]:
    natively(box, "git fsck --strict")
    return natively(box, f"git log --format=%s {revision}").split()


@stopped_and_running
@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("git status", "echo a >a; git add a", "A\ta\n"),
        ("echo a >a; git add a", ":", "A\ta\n"),
        ("git rm -q other", ":", "D\tother\n"),
        ("git update-index --index-version 4; echo 2 >other; git add other", ":", "M\tother\n"),
    ],
    ids=["status", "add", "rm", "version-4"],
)
def test_guests_commit_does_not_undo_the_hosts(
    box: Box, is_running: bool, before: str, after: str, expected: str
) -> None:
    kept = sandbox(box, is_running)
    kept.shell(before)
    natively(box, f"echo host >>file; git add file; {commit('g')}")
    assert kept.shell(f"{after}; {GIT} commit -qm guest; {LAST_COMMIT}; git status --short") == expected
    apply(box, "--all")
    assert history(box) == ["guest", "g", "first"]
    assert natively(box, "git status --short") == ""


@stopped_and_running
@pytest.mark.parametrize(
    ("host", "status"),
    [(REFRESH, ""), ("echo g >g; git add g", "A  g\n"), ("git gc -q", "")],
    ids=["status", "add", "gc"],
)
def test_guests_commit_is_applied_after_git_ran_on_the_host(
    box: Box, is_running: bool, host: str, status: str
) -> None:
    sandbox(box, is_running).shell(commit("a"))
    natively(box, host)
    apply(box, "--all")
    assert history(box) == ["a", "first"]
    assert natively(box, "git status --short") == status


@stopped_and_running
@pytest.mark.parametrize(
    ("switch", "conflict"),
    [
        (":", "refs/heads/main: changed on the host meanwhile; --overwrite would take the host's"),
        ("git checkout -qb side", "HEAD: changed on the host meanwhile; --overwrite would switch"),
    ],
    ids=["one-branch", "two-branches"],
)
def test_commits_on_both_sides_conflict_and_the_advice_keeps_both(
    box: Box, is_running: bool, switch: str, conflict: str
) -> None:
    kept = sandbox(box, is_running)
    kept.shell(f"{switch}; {commit('a')}")
    natively(box, commit("g"))
    refusal = refusal_of_apply(box, "--all")
    assert conflict in refusal and "with --overwrite" not in refusal
    inside, take, merge = re.findall("`(.*?)`", refusal)
    kept.shell(inside)
    apply(box, *take.split()[3:])
    natively(box, merge.replace("git", GIT) + " -qm merge")
    assert sorted(history(box, "main")) == ["a", "first", "g", "merge"]
    assert natively(box, "git status --short; git branch --show-current") == "main\n"


@stopped_and_running
@pytest.mark.parametrize("host", [":", "git gc -q"])
def test_apply_tells_of_a_switch(box: Box, is_running: bool, host: str) -> None:
    kept = sandbox(box, is_running)
    kept.shell("git checkout -qb early; git checkout -q main")
    natively(box, commit("g"))
    kept.shell(f"{commit('m')}; git checkout -qb side; {commit('a')}")
    natively(box, host)
    assert "switching the host from branch main to branch side" in apply(box, "--all").stderr
    assert history(box) == ["a", "m", "g", "first"]
    assert natively(box, "git status --short") == ""


@pytest.mark.parametrize("packing", [":", "git gc -q"])
@pytest.mark.parametrize("is_worktree", [False, True], ids=["plain", "worktree"])
def test_switch_conflicts_from_the_first_time_that_the_guest_left(
    box: Box, packing: str, is_worktree: bool
) -> None:
    tree = box.folder("tree") if is_worktree else box.work
    natively(box, f"git worktree add -q {tree}; {packing}" if is_worktree else packing)
    keep(box, "git checkout -qb side", cwd=tree)
    assert not any(CONFLICT in line for line in diff(box, "--all"))
    natively(box, f"{commit('g')}; {packing}", cwd=tree)
    keep(box, "git checkout -q --detach", cwd=tree)
    (marked,) = (line for line in diff(box, "--all") if CONFLICT in line and "/logs/" not in line)
    assert marked.endswith("/HEAD" + CONFLICT)
    assert f"{box.work}/.git/refs/heads/NEW" in refusal_of_apply(box, "--all")
    assert " to commit " in apply(box, "--all", "--overwrite").stderr


def test_childs_switch_conflicts_with_its_parents_commit(box: Box) -> None:
    script = f"""
        trapbox run --keep k -- git checkout -qb side; {commit("g")}
        trapbox apply k --all 2>&1 || git branch --show-current
    """
    output = shell(box, script)
    assert "HEAD: changed on the host" in output and output.endswith("\nmain\n")


@stopped_and_running
@pytest.mark.parametrize("guest", ["git status", "git gc -q --prune=now"])
def test_hosts_commit_outlives_the_guests_housekeeping(box: Box, is_running: bool, guest: str) -> None:
    kept = sandbox(box, is_running)
    kept.shell(guest)
    natively(box, commit("g"))
    apply(box, "--all")
    assert history(box) == ["g", "first"]
    assert natively(box, "git status --short") == ""
    assert kept.shell("git log --format=%s; git status --short") == "g\nfirst\n"


@stopped_and_running
@pytest.mark.parametrize(
    "guest",
    ["git worktree prune", "git -c gc.worktreePruneExpire=now gc -q --prune=now"],
    ids=["prune", "gc"],
)
def test_other_worktree_is_untouched(box: Box, is_running: bool, guest: str) -> None:
    """Nothing but that worktree leads to its commit and to its staged file."""
    tree = box.folder("tree")
    natively(box, f"git worktree add -q --detach {tree}; cd {tree}; {commit('g')}; echo s >s; git add s")
    before = tree_of(box.work / ".git/worktrees")
    sandbox(box, is_running).shell(f"{commit('a')}; {guest}")
    apply(box, "--all")
    assert tree_of(box.work / ".git/worktrees") == before
    assert history(box) == ["a", "first"]
    assert natively(box, "git log --format=%s; git show :s", cwd=tree) == "g\nfirst\ns\n"


def test_childs_commit_does_not_undo_its_parents(box: Box) -> None:
    script = f"""
        trapbox run --keep k -- sh -c 'echo a >a; git add a'; {commit("g")}
        trapbox run --keep k -- {GIT} commit -qm a; {REFRESH} >/dev/null
        trapbox apply k --all; {LAST_COMMIT}; git status --short
    """
    assert shell(box, script) == "A\ta\n"


@pytest.mark.parametrize("script", ["git worktree add -q ../q", "git clone -q . ~/deep/q", "git init -q ~/q"])
def test_work_tree_in_home_is_told_of_and_not_removed_unasked(box: Box, script: str) -> None:
    project = box.work.rename(box.home / "p")
    box.work.mkdir()
    work = "echo work >$(find ~ -name q -not -path '*/.git/*')/work"
    run = box.run("--keep", "k", "--", "sh", "-ec", f"{script}; {work}", cwd=project)
    for result in (run, box.command("diff", "k")):
        output_of(result)
        assert "$HOME" in own_lines(result)
    refusal = error_of(box.command("rm", "k"))
    assert "$HOME" in refusal and "--force" in refusal
    assert keep(box, "find ~ -name work -exec cat {} +") == "work\n"
    output_of(box.command("rm", "--force", "k"))
    assert output_of(box.command("ls")) == ""


def test_home_with_only_caches_and_the_project_holds_no_work(box: Box) -> None:
    project = box.work.rename(box.home / "p")
    box.work.mkdir()
    script = f"mkdir ~/.cache; touch ~/.cache/file; git init -q ~/q; rm -rf ~/q; {commit('a')}"
    run = box.run("--keep", "k", "--", "sh", "-ec", script, cwd=project)
    for result in (run, box.command("diff", "k"), box.command("rm", "k")):
        output_of(result)
        assert "$HOME" not in own_lines(result)


GC = "git gc -q"
CONFLICTING = {
    "loose-and-loose": (":", ":", ":"),
    "loose-and-packed": (GC, ":", GC),
    "packed-and-loose": (GC, GC, ":"),
    "packed-and-packed": (":", GC, GC),
}


@stopped_and_running
@pytest.mark.parametrize("packing", CONFLICTING)
def test_conflict_is_over_one_branch_however_it_is_packed(box: Box, is_running: bool, packing: str) -> None:
    first, guest, host = CONFLICTING[packing]
    natively(box, first)
    kept = sandbox(box, is_running)
    kept.shell(f"{commit('guest')}; {guest}")
    natively(box, f"{commit('host')}; git branch precious; git tag release; {host}")
    assert kept.shell("git log -1 --format=%s") == "guest\n"
    assert next(line for line in diff(box, "--all") if CONFLICT in line).endswith("heads/main" + CONFLICT)
    assert "refs/heads/main: changed on the host" in refusal_of_apply(box, "--all")
    apply(box, "--all", "--overwrite")
    assert history(box) == ["guest", "first"]
    assert history(box, "precious") == history(box, "release") == ["host", "first"]


def test_diff_marks_a_branch_that_the_host_has_moved_and_packed(box: Box) -> None:
    natively(box, GC)
    keep(box, commit("guest"))
    natively(box, f"{commit('host')}; {GC}")
    assert [line for line in diff(box, "--all") if CONFLICT in line] == [f"A .git/refs/heads/main{CONFLICT}"]


@stopped_and_running
def test_hosts_stash_outlives_the_guests_pop(box: Box, is_running: bool) -> None:
    natively(box, f"echo 2 >file; {GIT} stash -q")
    sandbox(box, is_running).shell("git stash pop -q")
    natively(box, f"echo mine >other; {GIT} stash -q")
    apply(box, "--all")
    assert natively(box, "git show stash@{0}:other") == "mine\n"


@stopped_and_running
def test_branch_that_the_host_deletes_stays_deleted(box: Box, is_running: bool) -> None:
    natively(box, "git branch old")
    sandbox(box, is_running).shell(GC)
    natively(box, "git branch -qD old")
    apply(box, "--all")
    assert natively(box, "git branch") == "* main\n"


def test_hosts_housekeeping_does_not_refuse_a_deleted_branch(box: Box) -> None:
    natively(box, "git branch old")
    keep(box, f"git branch -qD old; {commit('guest')}")
    natively(box, GC)
    apply(box, "--all")
    assert history(box) == ["guest", "first"]


@stopped_and_running
def test_hosts_commit_is_not_staged_on_another_branch(box: Box, is_running: bool) -> None:
    kept = sandbox(box, is_running)
    kept.shell(f"git checkout -qb feature; {commit('one')}")
    natively(box, commit("host"))
    assert kept.shell(f"{commit('two')}; {LAST_COMMIT}") == "A\ttwo\n"
    apply(box, "--all", "--overwrite")
    assert history(box, "main") == ["host", "first"]
    assert history(box, "feature") == ["two", "one", "first"]


def test_ref_brings_its_objects(box: Box) -> None:
    keep(box, commit("guest"))
    assert "may need it" in refusal_of_apply(box, "--all", "--exclude", "objects")
    apply(box, "--all", ".git/refs")
    assert history(box) == ["guest", "first"]


def test_index_is_not_replaced_under_a_running_git(box: Box) -> None:
    keep(box, commit("guest"))
    (box.work / ".git/index.lock").touch()
    assert "index: git has locked it" in refusal_of_apply(box, "--all")


def test_killed_apply_of_everything_is_not_finished_by_a_plain_one(box: Box) -> None:
    keep(box, commit("guest"))
    assert kill_at(box, "renameat:when=5", "apply", "k", "--all")
    apply(box)
    assert "trapbox apply k --all," in error_of(box.command("rm", "k"))
    apply(box, "--all")
    output_of(box.command("rm", "k"))
    assert history(box) == ["guest", "first"]
