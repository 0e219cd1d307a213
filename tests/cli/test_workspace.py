"""Which folder becomes the workspace, and that the host's copy stays as it was."""

from pathlib import Path

from cli.checks import errno_of, files_in, output_of, own_lines, plant, shell
from support import Box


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
