"""Git sees a clean checkout as clean, in the sandbox and afterwards on the host, whoever owns it."""

import json
import os

import pytest

from cli.checks import shell
from hiding.steps import EVERY_MOUNT, WRITABLE_MOUNT, on_host, repository
from overlay.steps import GIT, diff, keep, natively
from support import Box

FILES = {"a": "1\n", "b": "2\n", "folder/c": "3\n"}
# The tests' own user may be 1000, as the guest is by default.
STRANGER = ("--user", "4321:4322")
FORMS = {
    "plain": ("", ":"),
    "version-4": ("", "git update-index --index-version 4"),
    "sha256": ("--object-format=sha256", ":"),
    "split": ("", "git config core.splitIndex true; git update-index --split-index"),
    "sparse": ("", "git sparse-checkout set --sparse-index other"),
}


def test_clean_on_every_host(any_box: Box) -> None:
    repository(any_box, FILES)
    assert shell(any_box, "git diff-files; git diff-index HEAD; git fsck; git status -s", *STRANGER) == ""


@EVERY_MOUNT
def test_status_reads_no_file_again_and_writes_nothing(box: Box, mount: str) -> None:
    repository(box, FILES)
    audit = box.home / "audit"
    assert shell(box, "git diff-files; git status -s", mount, box.work, "--audit", audit, *STRANGER) == ""
    targets = {json.loads(line).get("target") for line in audit.read_text().splitlines()}
    assert f"{box.work}/.git/index" in targets
    assert not targets & {f"{box.work}/{name}" for name in FILES}


@WRITABLE_MOUNT
@pytest.mark.parametrize("form", FORMS)
def test_host_stays_clean_after_a_commit(box: Box, mount: str, form: str) -> None:
    options, then = FORMS[form]
    repository(box, FILES, then, options)
    script = f"git diff-files; git rm -q b; {GIT} commit -qm second; git diff-files; git fsck"
    assert on_host(box, mount, script, *STRANGER) == ""
    assert natively(box, "git diff-files; git fsck; git status -s; git ls-files") == "a\nfolder/c\n"
    assert keep(box, "git diff-files") == ""
    assert diff(box, "--all") == []


@WRITABLE_MOUNT
def test_change_that_keeps_size_and_time_is_seen(box: Box, mount: str) -> None:
    repository(box, FILES)
    assert shell(box, "cp -p b new; mv new a; git status -s", mount, box.work, *STRANGER) == " M a\n"


@WRITABLE_MOUNT
def test_files_of_several_owners(box: Box, mount: str) -> None:
    if os.geteuid():
        pytest.skip("only root can give files away")
    repository(box, FILES, "chown 7:8 a; git update-index -q --refresh")
    assert on_host(box, mount, "git diff-files; git rm -q b") == ""
    assert natively(box, "git diff-files") == ""


def test_worktree_submodule_and_sandbox_inside(box: Box) -> None:
    tree = box.folder("tree")
    submodule = f"git -c protocol.file.allow=always submodule add -q {box.work} inner"
    repository(box, FILES, f"git worktree add -q {tree}; {submodule}")
    assert shell(box, "git diff-files", *STRANGER, cwd=tree) == ""
    assert shell(box, "git -C inner diff-files; trapbox run --user 7 -- git diff-files", *STRANGER) == ""


def test_index_that_git_tracks_is_left_as_it_is(box: Box) -> None:
    repository(box, FILES, f"cp .git/index folder; git add folder; {GIT} commit -qm sample")
    assert shell(box, "cksum folder/index", *STRANGER) == natively(box, "cksum folder/index")
