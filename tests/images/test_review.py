"""diff, revert and apply, for changes to an image's own folders."""

import json
from pathlib import Path

import pytest

from cli.checks import files_in, output_of, plant, shell
from images.layers import file, symlink
from images.layouts import Image, Layout
from images.steps import inside, refusal
from support import Box

PROJECT = {".gitignore": "*.pyc\n", "src/a.py": "1\n", "src/same.py": "1\n", "gone.py": "1\n"}
EDITS = """
    cd /testbed; echo 2 >>src/a.py; rm gone.py; echo new >new.py
    touch src/a.pyc .git/mine /etc/elsewhere
"""
LISTED = "D /testbed/gone.py\nA /testbed/new.py\nM /testbed/src/a.py\n"


@pytest.fixture
def repository(box: Box) -> Path:
    top = plant(box, box.folder("repository"), PROJECT)
    output_of(box.native("sh", "-ec", "git init -q --template=; git add .", cwd=top))
    return top


@pytest.fixture(autouse=True)
def made(box: Box, layout: Layout, repository: Path) -> Image:
    paths = [path for path in repository.rglob("*") if path.is_file()]
    entries = [file(f"testbed/{path.relative_to(repository)}", path.read_bytes(), uid=5) for path in paths]
    result = layout.with_shell(*entries, file("testbed/.git/refs/heads/.keep"), symlink("app", "/testbed"))
    inside(box, result.ref, EDITS, "--keep", "work")
    return result


def diff(box: Box, *arguments: str) -> str:
    return output_of(box.command("diff", "work", *arguments))


def test_a_named_folder_is_a_project(box: Box) -> None:
    assert diff(box, "/testbed") == LISTED
    assert diff(box, "/testbed/src") == diff(box, "/testbed/src/a.py") == "M /testbed/src/a.py\n"
    more = set(diff(box, "/testbed", "--all").splitlines()) - set(LISTED.splitlines())
    assert more == {"A /testbed/src/a.pyc", "A /testbed/.git/mine"}
    assert diff(box, "/etc") == "A /etc/elsewhere\n"
    assert box.command("diff", "work", "/testbed/src/same.py", "--exit-code").returncode == 0


def test_no_form_shows_a_path_of_the_cache(box: Box) -> None:
    assert "A /etc/elsewhere\n" in diff(box, "--all")
    paths = [each["path"] for each in json.loads(diff(box, "/testbed", "--json"))["changes"]]
    assert paths == LISTED.split()[1::2]
    for form in ((), ("--json",), ("--stat",), ("--patch",)):
        result = box.command("diff", "work", "--all", *form)
        assert "images/trees" not in output_of(result) + result.stderr


def test_a_patch_counts_from_the_repositorys_top(box: Box, repository: Path) -> None:
    assert diff(box, "/testbed/src", "--patch").startswith("diff --git a/src/a.py b/src/a.py\n")
    output_of(box.native("git", "apply", "--index", input=diff(box, "/testbed", "--patch"), cwd=repository))
    status = output_of(box.native("git", "ls-files", cwd=repository))
    assert status.split() == [".gitignore", "new.py", "src/a.py", "src/same.py"]
    assert files_in(repository / "src") == {"a.py": "1\n2\n", "same.py": "1\n"}


def test_since_a_snapshot(box: Box) -> None:
    output_of(box.command("snapshot", "work", "ready"))
    assert diff(box, "/testbed", "--since", "ready") == ""
    shell(box, "cd /testbed; echo 3 >>src/a.py; echo 2 >src/same.py; touch b.pyc", "--keep", "work")
    assert diff(box, "/testbed", "--since", "ready") == "M /testbed/src/a.py\nM /testbed/src/same.py\n"
    assert "\n 2\n+3\n" in diff(box, "/testbed", "--since", "ready", "--patch")


def test_a_fork_since_the_snapshot_that_it_came_from(box: Box) -> None:
    output_of(box.command("snapshot", "work", "ready"))
    shell(box, "echo 3 >>/testbed/new.py", "--from", "work:ready", "--keep", "fork")
    output_of(box.command("rm", "work"))
    assert output_of(box.command("diff", "fork", "/testbed", "--since", "ready")) == "M /testbed/new.py\n"
    assert "ready" not in output_of(box.command("snapshots", "fork"))


def test_revert_brings_back_contents_and_owners(box: Box) -> None:
    shell(box, "chown 9 /testbed/src/a.py", "--keep", "work")
    output_of(box.command("revert", "work", "/testbed/src", "/testbed/gone.py"))
    assert diff(box, "/testbed") == "A /testbed/new.py\n"
    look = "cd /testbed; cat src/a.py gone.py; stat -c '%u %a' src/a.py"
    assert shell(box, look, "--keep", "work") == "1\n1\n5 644\n"


@pytest.mark.parametrize("arguments", [(), ("--all",), ("/testbed",), ("/testbed", "--all", "--force")])
def test_apply_never_writes_the_cache(box: Box, arguments: tuple[str, ...]) -> None:
    def look() -> dict[Path, int]:
        return {path: path.lstat().st_ctime_ns for path in (box.state / "images").rglob("*")}

    before = look()
    box.command("apply", "work", *arguments)
    assert (look(), diff(box, "/testbed")) == (before, LISTED)


def test_a_workspace_beside_an_image_is_applied(box: Box, made: Image) -> None:
    shell(box, "echo new >job; touch /etc/a", "--image", made.ref, "--workspace", box.work, "--keep", "both")
    assert output_of(box.command("diff", "both")) == f"A {box.work}/job\n"
    output_of(box.command("apply", "both"))
    assert files_in(box.work) == {"job": "new\n"}


def test_paths_go_through_the_guests_links(box: Box) -> None:
    shell(box, "ln -s ../app/src /etc/sources", "--keep", "work")
    assert diff(box, "/app/src") == diff(box, "/etc/sources/a.py") == "M /testbed/src/a.py\n"
    output_of(box.command("revert", "work", "/etc/sources/a.py"))
    assert diff(box, "/testbed/src") == ""


def test_a_path_that_is_nowhere_is_an_error(box: Box) -> None:
    assert "/testbad" in refusal(box.command("diff", "work", "/testbad"))
    assert diff(box, "/testbed/gone.py") == "D /testbed/gone.py\n"
    assert diff(box, "/home") == ""


@pytest.mark.parametrize("owner", ["9", ":9"])
def test_another_owner_is_a_change(box: Box, owner: str) -> None:
    shell(box, f"chown {owner} /testbed/src/same.py", "--keep", "work")
    assert diff(box, "/testbed/src/same.py") == "M /testbed/src/same.py\n"
    shell(box, "chown 5:0 /testbed/src/same.py", "--keep", "work")
    assert diff(box, "/testbed/src/same.py") == ""
