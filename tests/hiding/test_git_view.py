"""What git needs from outside the workspace is there, and no more."""

import pytest

from cli.checks import errno_of, plant, shell
from hiding.steps import repository
from overlay.steps import GIT, natively
from support import Box

ADD_ALL = "touch notes.log plain; git add -A; git status -s"
SUBMODULE = "git -c protocol.file.allow=always submodule add -q"


@pytest.mark.parametrize(
    ("files", "setting"),
    [
        ({".config/git/ignore": "*.log\n"}, ":"),
        (
            {"mine": "*.log\n", ".config/git/ignore": "plain\n"},
            "git config --global core.excludesFile '~/mine'",
        ),
        ({"team/gitignore": "*.log\n"}, "git config core.excludesFile ~/team/gitignore"),
    ],
    ids=["default", "user", "repository"],
)
def test_file_of_excludes_counts(box: Box, files: dict[str, str], setting: str) -> None:
    plant(box, box.home, files)
    repository(box, {"file": ""}, setting)
    assert shell(box, ADD_ALL) == shell(box, f"trapbox run -- sh -c '{ADD_ALL}'") == "A  plain\n"
    assert natively(box, ADD_ALL) == "A  plain\n"


def test_repository_cannot_name_any_file_as_its_excludes(box: Box) -> None:
    plant(box, box.home, {"diary": "canary"})
    repository(box, {"file": ""}, "ln -s ~/diary ~/ignore; git config core.excludesFile ~/ignore")
    assert shell(box, "cat ~/ignore ~/diary /run/* || :") == ""


def test_line_endings_are_committed_as_on_the_host(box: Box) -> None:
    plant(
        box, box.home, {".gitconfig": "[core]\nautocrlf = input\n", ".config/git/attributes": "*.bin -text\n"}
    )
    repository(box, {"file": ""})
    script = r"""printf 'a\r\n' | tee a.txt a.bin >/dev/null; git add .
        git cat-file -s :a.txt; git cat-file -s :a.bin"""
    assert shell(box, script) == natively(box, script) == "2\n3\n"


def test_sparse_submodule(box: Box) -> None:
    repository(
        box, {"a/file": "", "b/file": ""}, f"{SUBMODULE} {box.work} inner; git -C inner sparse-checkout set a"
    )
    assert shell(box, "git log --format=%s; git status -s; ls", cwd=box.work / "inner") == "first\na\n"


@pytest.mark.parametrize(
    "clone",
    [
        "git clone -q --shared {0} .",
        f"git clone -q --shared {{0}} .; {GIT} commit -q --allow-empty -m own; git remote rm origin",
        "git -C {0} gc -q; git clone -q --reference {0} file://{0} .",
        "git clone -q --shared {0} ~/middle; git clone -q --shared ~/middle .",
    ],
    ids=["shared", "ahead", "reference", "chain"],
)
def test_borrowed_objects(box: Box, clone: str) -> None:
    repository(box, {"file": "text\n", ".npmrc": "public\n"})
    tree = box.folder("clone")
    natively(box, f"{clone.format(box.work)}; echo canary >.npmrc", cwd=tree)
    script = f"git fsck; git show HEAD:file; git show :.npmrc; ls -A {box.work} {box.work}/.git | grep -v :"
    assert shell(box, script, cwd=tree).split() == ["text", "public", ".git", "objects"]


def test_objects_of_an_unrelated_repository_are_not_borrowed(box: Box) -> None:
    repository(box, {"file": "canary"})
    tree = box.folder("download")
    alternate = f"echo {box.work}/.git/objects >.git/objects/info/alternates"
    natively(box, f"git init -q; {GIT} commit -q --allow-empty -m own; {alternate}", cwd=tree)
    assert "canary" in natively(box, "git cat-file --batch-all-objects --batch", cwd=tree)
    assert errno_of(box, f"os.stat('{box.work}')", cwd=tree) == "ENOENT"
