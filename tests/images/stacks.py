"""Seeded random stacks of layers, and random changes to make over them."""

import shlex
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass
from random import Random
from stat import S_ISGID
from typing import Any

from images.layers import (
    PACKINGS,
    Entry,
    Layer,
    entry,
    file,
    folder,
    hard_link,
    opaque,
    sparse,
    symlink,
    tar_of,
    whiteout,
)

Names = tuple[str, ...]

LONG_NAME = "n" * 240
NAMES = (*"abcdef", ".hidden", "two words", "new\nline", "café", "latin-\udce9", "-rf", "wh.", LONG_NAME)
OWNERS = (0, 0, 0, 1, 1001, 65534, 2_097_152, 2_000_000_000)
MODES = (0o644, 0o755, 0o755, 0o600, 0o444, 0, 0o111, 0o777, 0o4755, 0o2750, 0o6711, 0o1777)
MAX_DEPTH = 5


@dataclass
class Node:
    layer: int  # the last that has put anything at or below it
    is_folder: bool = False
    mode: int = 0o755
    leads_to: Names | None = None


class Stack:
    """It follows the names only so far as to write layers that make sense. umoci says what they come to."""

    def __init__(self, seed: int) -> None:
        self.random = Random(seed)
        self.nodes: dict[Names, Node] = {(): Node(0, True)}
        self.layers: list[Layer] = []
        for _ in range(self.random.randint(2, 6)):
            self.dialect = self.random.choice((tarfile.PAX_FORMAT, tarfile.PAX_FORMAT, tarfile.GNU_FORMAT))
            entries = [each for _ in range(self.random.randint(0, 60)) for each in self._step()]
            self.layers.append(Layer.of_tar(tar_of(entries, self.dialect), self.random.choice(PACKINGS)))

    def _step(self) -> Iterator[Entry]:
        parent = self._any_folder()
        path = (*parent, self.random.choice(NAMES))
        kind = self.random.choices(
            (self._folder, self._file, self._symlink, self._hard_link, self._special, self._implied),
            (6, 6, 3, 3, 1, 1),
        )[0]
        chance = self.random.random()
        if chance < 0.07:
            victim = self.random.choice([*self.nodes, path]) or path
            yield whiteout(self._spell(victim))
            self._white_out(victim, spares_top=False)
        elif chance < 0.1 and parent:
            yield opaque(self._spell(parent))
            self._white_out(parent, spares_top=True)
        else:
            yield from kind(path)

    def _any_folder(self) -> Names:
        return self.random.choice(
            [path for path, node in self.nodes.items() if node.is_folder and len(path) < MAX_DEPTH]
        )

    def _spell(self, path: Names) -> str:
        """Often through a link to its folder."""
        links = [link for link, node in self.nodes.items() if node.leads_to == path[:-1]]
        # umoci cannot go through a link that the entry itself removes.
        links = [link for link in links if link[: len(path)] != path]
        parent = self.random.choice(links) if links and self.random.random() < 0.4 else path[:-1]
        return self.random.choice(("", "", "./", "/")) + "/".join((*parent, path[-1]))

    def _fields(self) -> dict[str, Any]:
        choice, time = self.random.choice, self.random.randrange(1, 1 << 31)
        return {"mode": choice(MODES), "uid": choice(OWNERS), "gid": choice(OWNERS), "mtime": time}

    def _put(self, path: Names, **facts: Any) -> None:
        if not facts.get("is_folder"):
            self.nodes = {each: node for each, node in self.nodes.items() if each[: len(path)] != path}
        self.nodes[path] = Node(0, **facts)
        for length in range(len(path) + 1):
            self.nodes.setdefault(path[:length], Node(0, True)).layer = len(self.layers)

    def _white_out(self, path: Names, spares_top: bool) -> None:
        self.nodes = {
            each: node
            for each, node in self.nodes.items()
            if each[: len(path)] != path or node.layer == len(self.layers) or (spares_top and each == path)
        }

    def _folder(self, path: Names) -> Iterator[Entry]:
        fields = self._fields()
        yield folder(self._spell(path), **fields)
        self._put(path, is_folder=True, mode=fields["mode"])

    def _file(self, path: Names) -> Iterator[Entry]:
        if self.dialect == tarfile.PAX_FORMAT and self.random.random() < 0.15:
            offsets = sorted(self.random.sample(range(0, 200_000, 8192), self.random.randint(0, 3)))
            pieces = {offset: self.random.randbytes(512) for offset in offsets}
            yield sparse(self._spell(path), 200_000 + self.random.randrange(999), pieces, **self._fields())
        else:
            data = self.random.randbytes(self.random.choice((0, 1, 20, 511, 512, 513, 70_000)))
            zeros = bytes(self.random.choice((0, 0, 0, 0, 0, 0, 150_000)))
            yield file(self._spell(path), self.random.choice((data + zeros, zeros + data)), **self._fields())
        self._put(path)

    def _symlink(self, path: Names) -> Iterator[Entry]:
        goal = self._any_folder() if self.random.random() < 0.8 else None
        start = self.random.choice(("/", "../" * (len(path) - 1) or "./", "../" * 9))
        target = "nowhere/\udcff" * self.random.randint(1, 30) if goal is None else start + "/".join(goal)
        yield symlink(self._spell(path), target, **self._fields())
        self._put(path, leads_to=goal)

    def _hard_link(self, path: Names) -> Iterator[Entry]:
        files = [
            each for each, node in self.nodes.items() if not node.is_folder and each[: len(path)] != path
        ]
        if files:
            yield hard_link(self._spell(path), "/".join(self.random.choice(files)))
            self._put(path)

    def _special(self, path: Names) -> Iterator[Entry]:
        kind = self.random.choice((tarfile.FIFOTYPE, tarfile.CHRTYPE, tarfile.BLKTYPE))
        # That major number is set aside for experiments, so no driver has it.
        numbers = {} if kind == tarfile.FIFOTYPE else {"devmajor": 60, "devminor": self.random.randrange(999)}
        yield entry(self._spell(path), kind, **numbers, **self._fields())
        self._put(path)

    def _implied(self, path: Names) -> Iterator[Entry]:
        # There umoci's folders would inherit from the host's kernel.
        if path not in self.nodes and not self.nodes[path[:-1]].mode & S_ISGID:
            yield from self._file((*path, "implied", self.random.choice(NAMES)))

    def changes(self, count: int) -> str:
        """A script for busybox. Many of its commands fail, which does no harm."""
        paths = [path for path in self.nodes if path]
        lines = []
        for number in range(count):
            paths.append((*self._any_folder(), self.random.choice((*NAMES, f"new{number}"))))
            old, new = (shlex.quote("/" + "/".join(each)) for each in (self.random.choice(paths), paths[-1]))
            fields = self._fields()
            commands = (
                f"[ -e {new} ] || echo {number} >{new}",
                f"[ -f {old} ] && echo {number} >>{old}",
                f"[ -f {old} ] && truncate -s {self.random.choice((0, 5, 300_000))} {old}",
                f"[ -L {old} ] || chmod {fields['mode']:o} {old}",
                f"chown -h {fields['uid']}:{fields['gid']} {old}",
                f"touch -c -d @{fields['mtime']} {old}",
                f"mkdir -p {new}/sub",
                f"rm -rf {old}",
                f"rm -rf {old}; mkdir {old}; echo {number} >{old}/a",
                f"rm -rf {old}; echo {number} >{old}",
                f"mv -T {old} {new}",
                f"mv -T {old} {new}; mkdir {old}",
                f"ln -T {old} {new}",
                f"ln -sT {old} {new}",
                f"mkfifo {new}",
            )
            lines.append(self.random.choice(commands))
        return "\n".join(("exec 2>/dev/null", *lines, "true\n"))
