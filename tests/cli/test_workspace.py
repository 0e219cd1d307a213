"""Which folder becomes the workspace, and that the host's copy stays as it was."""

from pathlib import Path

import pytest

from cli.checks import errno_of, files_in, output_of, own_lines, plant, shell
from support import Box
from support.box import Argument


def assert_withheld(box: Box, canary: Path, cwd: Path) -> None:
    result = box.run("--", "sh", "-c", f"cat {canary} || true", cwd=cwd)
    assert result.stdout == ""
    assert "workspace" in own_lines(result)


def test_current_folder_appears_at_its_own_path(any_box: Box) -> None:
    plant(any_box, any_box.work, {"file": "text\n"})
    assert shell(any_box, "pwd -P; cat file; stat -c %U file") == f"{any_box.work}\ntext\nsandbox\n"


def test_changes_show_inside_and_never_on_the_host(any_box: Box) -> None:
    files = {"changed": "old\n", "folder/removed": "here\n"}
    plant(any_box, any_box.work, files)
    script = "echo new >>changed; rm -r folder; touch added; ls; cat changed"
    assert shell(any_box, script) == "added\nchanged\nold\nnew\n"
    assert files_in(any_box.work) == files
    assert shell(any_box, "ls; cat changed") == "changed\nfolder\nold\n"


def test_whole_repository_appears_from_a_subfolder(any_box: Box) -> None:
    plant(any_box, any_box.work, {"top": "above\n", "source/file": ""})
    output_of(any_box.native("git", "init", "-q"))
    output = shell(any_box, "pwd; cat ../top; git rev-parse --show-toplevel", cwd=any_box.work / "source")
    assert output == f"{any_box.work}/source\nabove\n{any_box.work}\n"


def test_outside_a_repository_the_parent_folder_stays_out(box: Box) -> None:
    plant(box, box.work, {"canary": "secret", "source/file": ""})
    assert shell(box, "ls -A ..", cwd=box.work / "source") == "source\n"


def test_home_is_never_the_workspace(box: Box) -> None:
    plant(box, box.home, {"canary": "secret"})
    assert_withheld(box, box.home / "canary", cwd=box.home)


def test_root_is_never_the_workspace(box: Box) -> None:
    plant(box, box.work, {"canary": "secret"})
    assert_withheld(box, box.work / "canary", cwd=Path("/"))


def test_repository_of_dotfiles_does_not_make_home_the_workspace(box: Box) -> None:
    plant(box, box.home, {"canary": "secret", "project/file": "text\n"})
    output_of(box.native("git", "init", "-q", box.home))
    assert shell(box, "cat file; ls ..", cwd=box.home / "project") == "text\nproject\n"


def test_no_workspace_starts_in_an_empty_folder(box: Box) -> None:
    plant(box, box.work, {"canary": "secret"})
    assert shell(box, "pwd; ls -A; echo written >file; cat file", "--no-workspace") == "/work\nwritten\n"
    assert errno_of(box, f"os.stat('{box.work}/canary')", "--no-workspace") == "ENOENT"


def git(box: Box, *arguments: Argument) -> None:
    settings = ["user.name=Ada", "user.email=ada@example.com", "protocol.file.allow=always"]
    output_of(box.native("git", *(word for setting in settings for word in ("-c", setting)), *arguments))


def make_repository(box: Box, files: dict[str, str], *options: str) -> None:
    plant(box, box.work, files)
    git(box, "init", "-q", *options)
    git(box, "add", ".")
    git(box, "commit", "-qm", "first")


def test_worktree_brings_its_git_folder_but_not_the_main_checkout(box: Box) -> None:
    make_repository(box, {"file": "text\n"})
    tree = box.folder("tree")
    git(box, "worktree", "add", "-q", tree)
    assert shell(box, f"git log --format=%s; git status -s; ls -A {box.work}", cwd=tree) == "first\n.git\n"


def test_submodule_brings_its_git_folder(box: Box) -> None:
    make_repository(box, {"file": "text\n"})
    git(box, "submodule", "add", "-q", box.work, "inner")
    assert shell(box, "git log --format=%s; test ! -e ../file", cwd=box.work / "inner") == "first\n"


@pytest.mark.parametrize("target", ["{work}/.git", "{work}/.git/worktrees/tree", "fake"])
def test_git_file_cannot_bring_in_a_repository_that_does_not_point_back(box: Box, target: str) -> None:
    make_repository(box, {"file": "text\n"})
    git(box, "worktree", "add", "-q", box.folder("tree"))
    download = box.folder("download")
    pointers = {"fake/gitdir": f"{download}/.git\n", "fake/commondir": f"{box.work}/.git\n"}
    plant(box, download, {".git": f"gitdir: {target.format(work=box.work)}\n", **pointers})
    assert errno_of(box, f"os.stat('{box.work}')", cwd=download) == "ENOENT"


def test_folder_of_secrets_is_never_the_workspace(box: Box) -> None:
    plant(box, box.home, {".aws/credentials": "secret"})
    assert_withheld(box, box.home / ".aws/credentials", cwd=box.home / ".aws")


def test_workspace_can_be_named(box: Box) -> None:
    other = plant(box, box.folder("other"), {"file": "text\n"})
    assert shell(box, f"pwd; cat file; test ! -e {box.work}", "--workspace", other) == f"{other}\ntext\n"


def test_later_of_workspace_and_no_workspace_holds(box: Box) -> None:
    assert shell(box, "pwd", "--no-workspace", "--workspace", ".") == f"{box.work}\n"
    assert shell(box, "pwd", "--workspace", ".", "--no-workspace") == "/work\n"


def test_kept_sandbox_stays_with_its_workspace_and_policy(box: Box) -> None:
    data = plant(box, box.folder("data"), {"file": "text\n"})
    shell(box, "echo kept >added", "--keep", "name", "--ro", f"{data}:/data", "-e", "TOKEN=canary")
    script = 'cat added /data/file; echo "${TOKEN-unset}"'
    later = shell(box, script, "--keep", "name", cwd=box.folder("other"), env={"TOKEN": "real"})
    assert later == "kept\ntext\nunset\n"
    assert not [file for file in box.state.rglob("*") if file.is_file() and b"canary" in file.read_bytes()]
