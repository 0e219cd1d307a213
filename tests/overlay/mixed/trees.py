"""A plain folder as a value: a map from relative paths to nodes. The top is "", and has no node."""

import os
import stat
from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path
from random import Random
from typing import NamedTuple

FILE, FOLDER, LINK = stat.S_IFREG | 0o644, stat.S_IFDIR | 0o755, stat.S_IFLNK | 0o777
IGNORED = ("build", "log")
# No name is in both, so that a path given to --exclude matches nothing else.
TOP_NAMES = ("a", "b", "c", "d", "e", "f", "g", "build")
LOWER_NAMES = ("w", "x", "y", "z", "log")


class Node(NamedTuple):
    mode: int
    data: str = ""  # the contents, or a link's target

    def __repr__(self) -> str:
        return f"{stat.filemode(self.mode)} {self.data}".strip()


Tree = dict[str, Node]


class Dice(Random):
    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.numbers = count(1)

    def chance(self, share: float) -> bool:
        return self.random() < share

    def weighted(self, weights: dict[str, float]) -> str:
        return self.choices(list(weights), list(weights.values()))[0]

    def token(self, author: str) -> str:
        """Text that no file has had yet."""
        return f"{author}{next(self.numbers)}."

    def place(self, tree: Tree) -> str:
        """A path in one of the folders of TREE. It may be taken."""
        folder = self.choice(["", "", *(path for path in folders(tree) if path.count("/") < 2)])
        return join(folder, self.choice(LOWER_NAMES if folder else TOP_NAMES))


def is_file(node: Node | None) -> bool:
    return node is not None and stat.S_ISREG(node.mode)


def is_folder(node: Node | None) -> bool:
    return node is not None and stat.S_ISDIR(node.mode)


def is_ignored(path: str) -> bool:
    return any(name in IGNORED for name in path.split("/"))


def files(tree: Tree) -> list[str]:
    return [path for path, node in tree.items() if stat.S_ISREG(node.mode)]


def folders(tree: Tree) -> list[str]:
    return [path for path, node in tree.items() if stat.S_ISDIR(node.mode)]


def join(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder else name


def parent(path: str) -> str:
    return path.rpartition("/")[0]


def ancestors(path: str) -> Iterator[str]:
    while path := parent(path):
        yield path


def names(paths: Iterable[str], folder: str) -> list[str]:
    return sorted(name for above, _, name in (path.rpartition("/") for path in paths) if above == folder)


def below(paths: Iterable[str], top: str) -> list[str]:
    prefix = top + "/"
    return [path for path in paths if path.startswith(prefix)]


def within(path: str, tops: Iterable[str]) -> bool:
    return any(path == top or path.startswith(top + "/") for top in tops)


def related(path: str, others: set[str]) -> bool:
    """Whether one of OTHERS is at, above or below PATH."""
    return path in others or not others.isdisjoint(ancestors(path)) or bool(below(others, path))


def differing(one: Tree, other: Tree) -> set[str]:
    return {path for path, _ in one.items() ^ other.items()}


def contrast(found: Tree, expected: Tree) -> str:
    paths = sorted(differing(found, expected))
    return "".join(f"\n  {path}: {found.get(path)}, but expected {expected.get(path)}" for path in paths)


def scan(top: Path) -> tuple[Tree, dict[str, object]]:
    """The tree on the host without git's files, and for each path a stamp that any change to it alters."""
    tree: Tree = {}
    stamps: dict[str, object] = {}
    pending = [""]
    for folder in pending:
        for name in sorted(os.listdir(f"{top}/{folder}")):
            if name.startswith(".git"):
                continue
            path = join(folder, name)
            status = os.lstat(f"{top}/{path}")
            if stat.S_ISDIR(status.st_mode):
                pending.append(path)
                tree[path], stamps[path] = Node(status.st_mode), status.st_ino
                continue
            if stat.S_ISLNK(status.st_mode):
                data = os.readlink(f"{top}/{path}")
            else:
                with open(f"{top}/{path}", "rb", buffering=0) as file:
                    data = file.read().decode()
            tree[path] = Node(status.st_mode, data)
            stamps[path] = status.st_ino, status.st_nlink, status.st_ctime_ns
    return tree, stamps
