"""diff calls a change ignored exactly when `git status --ignored` does.

TRAPBOX_RANDOM_TREES sets how many random trees are tried, and TRAPBOX_RANDOM_SEED the first seed.
"""

import json
import os
import random
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest

from cli.checks import output_of, plant
from overlay.steps import GIT, commit_all, diff, keep, natively
from support import Box
from support.box import Argument

FIRST_SEED = int(os.environ.get("TRAPBOX_RANDOM_SEED", "1"))
TREES = int(os.environ.get("TRAPBOX_RANDOM_TREES", "12"))

FOLDERS = ["a", "b", "B", "ab", "a.o", "c d"]
FILES = ["f", "F", "g", "fg", "f.o", "g.O", "f ", "#f", "!f", "[f]", "f\\", "f\r", *"*1-]\u00e9"]
WILDCARDS = [
    *("*", "**", "***", "?", "??", ".", "a*", "*b", "*.o", "*.O", "f*", "*g*", "f?", "**g", "?**f"),
    *("[ab]", "[!a]", "[^f]", "[a-f]", "[A-F]", "[F]", "[f-a]", "[]f]", "[!]]", "[f-]", "[f", "[a/b]"),
    *("[[:alpha:]]", "[[:upper:]]*", "[[:digit:][:punct:]]", "[[:odd:]]", "[[:f]", r"[\]]", r"[+-\1]"),
    *(r"\f", r"\F", r"\*", r"\#f", r"\!f", r"\[f]", r"f\\", r"**\/f", r"a\/f"),
]
LINE_STARTS = [""] * 5 + ["!", "!", "/", "!/", "**/", "./", "#", " "]
LINE_ENDS = [""] * 9 + ["/", "/", "/**", "/*", "//", " ", "  ", "\\ ", "\\", "\t", "\r", " \r", "/ "]


class RandomTree:
    """Repositories inside each other, with random files, rules and settings."""

    def __init__(self, box: Box, seed: int) -> None:
        self.box = box
        self.random = random.Random(seed)
        self.files: list[Path] = []
        self.tops: list[Path] = []
        self.hashes = self.random.choice(["sha1", "sha1", "sha256"])
        plant(box, box.home, {".config/git/ignore": self.rules(), "more": self.rules()})
        if self.chance(0.3):
            included = "[core]\nexcludesFile = ~/more\n"
            plant(box, box.home, {".gitconfig": "[include]\npath = included\n", "included": included})
        self.add_repository(box.work, depth=2)

    def chance(self, share: float) -> bool:
        return self.random.random() < share

    def git(self, top: Path, *arguments: Argument, input: str = "") -> str:
        command = [*GIT.split(), "--literal-pathspecs", *arguments]
        return output_of(self.box.native(*command, cwd=top, input=input))

    def rules(self) -> str:
        pick = self.random.choice

        def line() -> str:
            names = [pick(pick([FOLDERS, WILDCARDS])) for _ in range(pick([0, 0, 0, 1, 1, 2]))]
            names.append(pick(pick([FOLDERS, FILES, WILDCARDS, WILDCARDS])))
            return pick(LINE_STARTS) + "/".join(names) + pick(LINE_ENDS)

        lines = [line() for _ in range(self.random.randint(1, 9))]
        return pick(["", "", "\ufeff"]) + "\n".join(lines) + pick(["", "\n"])

    def paths(self, top: Path, count: int) -> list[Path]:
        def path() -> Path:
            folders = self.random.choices(FOLDERS, k=self.random.randint(0, 3))
            return top.joinpath(*folders, self.random.choice(FILES))

        return sorted({path() for _ in range(count)})

    def add_repository(self, top: Path, depth: int) -> None:
        self.tops.append(top)
        is_linked = self.chance(0.3)
        main = self.box.folder(f"main{len(self.tops)}") if is_linked else top
        top.mkdir(parents=True, exist_ok=True)
        self.git(main, "init", "-q", "--template=", f"--object-format={self.hashes}")
        self.git(main, "commit", "-qm", "first", "--allow-empty")
        if is_linked:
            self.git(main, "worktree", "add", "-q", "--detach", top)
        plant(self.box, main, {".git/info/exclude": self.rules()})
        files = self.fill(top)
        self.track(top, files)
        self.configure(top)
        for number in range(self.random.randint(0, depth)):
            inner = self.paths(top, 1)[0].with_name(f"inner{number}.o")
            self.add_repository(inner, depth - 1)
            if self.chance(0.6):
                self.make_submodule(top, inner)

    def fill(self, top: Path) -> list[Path]:
        files = self.paths(top, 150)
        touch(files)
        self.files += files
        for folder in sorted({top, *(file.parent for file in files)}):
            if self.chance(0.9 if folder == top else 0.25):
                (folder / "rules").write_text(self.rules())
                if self.chance(0.1):
                    (folder / ".gitignore").symlink_to("rules")
                else:
                    (folder / "rules").rename(folder / ".gitignore")
        return files

    def track(self, top: Path, files: list[Path]) -> None:
        """Takes steps, so that a split index has entries of its own, and deletes and replaces shared ones."""

        def update(option: str, paths: list[Path]) -> None:
            names = "".join(f"{path.relative_to(top)}\0" for path in paths)
            self.git(top, "update-index", option, "-z", "--stdin", input=names)

        chosen = self.random.sample(files, 90)
        update("--add", chosen[:80])
        self.git(top, "config", "splitIndex.maxPercentChange", "100")
        self.git(top, "update-index", "--index-version", self.random.choice("234"))
        if self.chance(0.5):
            self.git(top, "update-index", "--split-index")
        update("--force-remove", chosen[:40])
        update(self.random.choice(["--chmod=+x", "--skip-worktree"]), chosen[40:50])
        update("--add", chosen[80:])

    def configure(self, top: Path) -> None:
        level = "--local"
        if self.chance(0.3):
            self.git(top, "config", "extensions.worktreeConfig", "true")
            level = "--worktree"
        if self.chance(0.25):
            self.git(top, "config", level, "core.ignoreCase", "true")
        if self.chance(0.2):
            (top / "excludes").write_text(self.rules())
            self.git(top, "config", level, "core.excludesFile", self.random.choice(["excludes", ""]))

    def make_submodule(self, top: Path, inner: Path) -> None:
        name = str(inner.relative_to(top))
        self.git(top, "update-index", "--add", name)
        self.git(top, "config", "-f", ".gitmodules", f"submodule.{inner.name}.path", name)
        if (inner / ".git").is_dir() and inner == self.tops[-1]:
            self.git(top, "submodule", "-q", "absorbgitdirs", name)

    def top_of(self, path: Path) -> Path:
        return max((top for top in self.tops if path.is_relative_to(top)), key=lambda top: len(top.parts))

    def ignored_by_git(self) -> set[Path]:
        ignored = set()
        for top in self.tops:
            status = self.git(top, "status", "--ignored", "-uall", "-z", "--ignore-submodules")
            ignored |= {top / line[3:] for line in status.split("\0") if line.startswith("!! ")}
        return ignored


def touch(files: list[Path]) -> None:
    for file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()


@contextmanager
def started(box: Box, *options: Argument) -> Iterator[None]:
    output_of(box.command("start", "k", *options))
    try:
        yield
    finally:
        output_of(box.command("stop", "k"))


def groups(box: Box) -> dict[Path, str]:
    changes = json.loads(output_of(box.command("diff", "k", "--all", "--json")))["changes"]
    return {Path(change["path"]): change["group"] for change in changes if change["type"] == "file"}


def is_same_repository(tree: RandomTree, top: Path, workspace: Path) -> bool:
    """Whether a running sandbox may read the git folder of `top`."""
    common = Path(tree.git(top, "rev-parse", "--path-format=absolute", "--git-common-dir").strip())
    own = tree.git(tree.top_of(workspace), "rev-parse", "--path-format=absolute", "--git-common-dir")
    return common.is_relative_to(workspace) or common.is_relative_to(own.strip())


@pytest.mark.parametrize("seed", range(FIRST_SEED, FIRST_SEED + TREES))
def test_groups_agree_with_git(box: Box, seed: int) -> None:
    tree = RandomTree(box, seed)
    subfolders = sorted({file.parent for file in tree.files if file.parent.parent in tree.tops})
    workspace = tree.random.choice(tree.random.choice([[box.work], tree.tops, subfolders]))
    added = {path for top in {*tree.tops, workspace} for path in tree.paths(top, 150)}
    changed = sorted(path for path in {*added, *tree.files} if path.is_relative_to(workspace))
    script = 'for file; do [ -d "${file%/*}" ] || mkdir -p "${file%/*}"; echo >>"$file"; done'
    with started(box, "--workspace", workspace):
        output_of(box.command("exec", "k", "--", "sh", "-ec", script, "sh", *changed))
        running = groups(box)
    stopped = groups(box)

    touch(changed)
    ignored = tree.ignored_by_git()
    expected = {path: "ignored" if path in ignored else "project" for path in changed}
    assert stopped == expected
    foreign = [top for top in tree.tops if not is_same_repository(tree, top, workspace)]
    for path in changed:
        assert running[path] == expected[path] or (
            tree.top_of(path) in foreign and running[path] == "project"
        )


def test_running_sandbox_follows_files_outside_its_workspace(box: Box) -> None:
    plant(box, box.work, {".gitignore": "*.o\n", "sub/a.o": "", "sub/b.o": ""})
    plant(box, box.home, {".config/git/ignore": "*.log\n"})
    commit_all(box)
    with started(box, "--workspace", "sub"):
        output_of(box.command("exec", "k", "--", "sh", "-c", "echo | tee a.o b.o c.log d.tmp"))
        assert diff(box) == ["A sub/d.tmp"]
        natively(box, "git add -f sub/a.o; echo '*.tmp' >>.gitignore; sed -i '' ~/.config/git/ignore")
        assert diff(box) == ["M sub/a.o"]


def test_what_a_sparse_index_may_track_is_listed(box: Box) -> None:
    plant(box, box.work, {".gitignore": "*.o\n", "in/a.o": "", "out/a.o": ""})
    natively(box, f"git init -q; git add -f .; {GIT} commit -qm 1; git sparse-checkout set --sparse-index in")
    keep(box, "mkdir out; echo | tee in/a.o in/new.o out/a.o")
    assert diff(box) == ["M in/a.o", "A out/a.o"]


def test_nothing_is_ignored_while_the_index_is_damaged(box: Box) -> None:
    plant(box, box.work, {".gitignore": "*.o\n", "a.o": ""})
    natively(box, "git init -q; git add -f .; truncate -s 100 .git/index")
    keep(box, "echo >a.o")
    assert diff(box) == ["M a.o"]


def test_rules_count_outside_a_repository_but_not_through_a_link(box: Box) -> None:
    plant(box, box.work, {".gitignore": "*.o\n", "all/.gitignore": "*\n"})
    (box.work / "link").symlink_to("all")
    keep(box, "rm link; mkdir link; touch a.o all/f link/f")
    assert diff(box) == ["M link", "A link/f"]


def test_mount_of_one_file_goes_by_its_repository(box: Box) -> None:
    plant(box, box.work, {".gitignore": "*.o\n", "a.o": "", "b.o": ""})
    natively(box, "git init -q; git add -f a.o")
    keep(box, "echo | tee /a /b", "--no-workspace", "--cow", "a.o:/a", "--cow", "b.o:/b")
    assert diff(box) == ["M a.o"]


def test_pattern_cannot_make_diff_slow(box: Box) -> None:
    plant(box, box.work, {".gitignore": "*a" * 50 + "b*\n" + "**/a*/" * 50 + "b*\n"})
    keep(box, f"mkdir -p {'a/' * 150}{'a' * 200}")
    assert output_of(box.command("diff", "k", timeout=20)).startswith("A ")
