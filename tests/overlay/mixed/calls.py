"""Chooses the guest's file calls, and makes them on the model."""

import stat
from errno import ENOENT, ENOTEMPTY

from overlay.mixed.model import NOTHING, State
from overlay.mixed.trees import (
    FILE,
    FOLDER,
    LINK,
    Dice,
    Node,
    below,
    files,
    folders,
    is_folder,
    names,
    within,
)

READS: dict[str, float] = {"read": 4, "stat": 8, "listing": 3}
CHANGES: dict[str, float] = {
    "create": 12,
    "overwrite": 6,
    "append": 4,
    "truncate": 1,
    "open": 1,
    "chmod": 2,
    "unlink": 3,
    "mkdir": 5,
    "rmdir": 1,
    "remove_tree": 1,
    "move_file": 3,
    "move_folder": 3,
    "swap": 1,
    "symlink": 1,
    "link": 1,
    "hold": 2,
}
MOST_PATHS = 40


class Batch:
    """Each method that is named above adds its calls, or none if the tree has nothing that suits it."""

    def __init__(self, state: State, dice: Dice, is_running: bool) -> None:
        self.state, self.view, self.dice, self.is_running = state, state.view, dice, is_running
        self.calls: list[tuple[str, str]] = []  # each with its answer
        self.is_over = False  # the model has to catch up before the next call
        self.unsure: dict[str, Node] = {}  # names that may have changed as well, through a hard link
        self.stages: list[State] | None = None  # if wanted, each state that a kill could leave

    def add(self, call: str, found: str = "", error: int = 0) -> None:
        self.calls.append((call, f" errno {error}" if error else f"{found} ok"))
        self.stage()

    def stage(self) -> None:
        if self.stages is not None:
            self.stages.append(self.state.copy())

    def pick(self, paths: list[str]) -> str | None:
        return self.dice.choice(paths) if paths else None

    def free_place(self) -> str | None:
        path = self.dice.place(self.view)
        return None if path in self.view or len(self.view) >= MOST_PATHS else path

    def is_held(self, path: str) -> bool:
        return self.state.held is not None and within(self.state.held, [path])

    def edit(self, path: str, node: Node, blindly: bool = False) -> None:
        state = self.state
        twins = state.twins(path)
        state.begin_change(path, blindly)
        for twin in twins:
            if path in state.links and state.links.get(twin) == state.links[path]:
                state.put(twin, node)
            else:
                self.unsure[twin], self.is_over = node, True
        state.put(path, node)

    def read(self) -> None:
        if path := self.pick(files(self.view)):
            self.state.read(path)
            self.add(f"read {path}", self.view[path].data)

    def stat(self) -> None:
        path = self.dice.place(self.view)
        if node := self.view.get(path):
            self.add(f"stat {path}", f"{node.mode:o}:{len(node.data)}")
        else:
            self.add(f"stat {path}", error=ENOENT)

    def listing(self) -> None:
        folder = self.dice.choice(["", *folders(self.view)])
        self.add(f"list {folder or '.'}", "".join(f"{name}," for name in names(self.view, folder)))

    def create(self) -> None:
        if path := self.free_place():
            self.state.put(path, Node(FILE))
            self.stage()
            self.state.put(path, Node(FILE, token := self.dice.token("g")))
            self.add(f"create {path} {token}")

    def overwrite(self) -> None:
        if path := self.pick(files(self.view)):
            node = self.view[path]
            self.state.came_from.pop(path, None)
            if self.stages is not None:
                if self.state.twins(path):
                    return
                self.edit(path, node._replace(data=""), blindly=True)
                self.stage()
                self.state.put(path, node._replace(data=(token := self.dice.token("g"))))
            else:
                self.edit(path, node._replace(data=(token := self.dice.token("g"))), blindly=True)
            self.add(f"overwrite {path} {token}")

    def extend(self, verb: str, path: str) -> None:
        node, token = self.view[path], self.dice.token("g")
        self.edit(path, node._replace(data=node.data + token))
        self.add(f"{verb} {path} {token}")

    def append(self) -> None:
        if path := self.pick(files(self.view)):
            self.extend("append", path)

    def truncate(self) -> None:
        if path := self.pick(files(self.view)):
            node = self.view[path]
            size = self.dice.choice([0, *[node.data.find(".") + 1] * 3])
            self.edit(path, node._replace(data=node.data[:size]))
            self.add(f"truncate {path} {size}")

    def open(self) -> None:
        """For writing, with no write. That may count as a read."""
        if path := self.pick(files(self.view)):
            follows = self.state.follows(path)
            self.state.begin_change(path)
            if follows and not self.is_running and not self.state.twins(path):
                del self.state.marks[path]
                self.is_over = True
            self.add(f"open {path}")

    def chmod(self) -> None:
        if path := self.pick(files(self.view) + folders(self.view)):
            node = self.view[path]
            mode = self.dice.choice([0o755, 0o700, 0o750] if is_folder(node) else [0o644, 0o600, 0o755])
            self.edit(path, node._replace(mode=stat.S_IFMT(node.mode) | mode))
            self.add(f"chmod {path} {mode:o}")

    def remove(self, path: str) -> None:
        verb = "rmdir" if is_folder(self.view[path]) else "unlink"
        self.state.remove(path)
        self.add(f"{verb} {path}")

    def unlink(self) -> None:
        path = self.pick([path for path, node in self.view.items() if not is_folder(node)])
        if path and not self.is_held(path):
            self.remove(path)

    def mkdir(self) -> None:
        if path := self.free_place():
            self.state.clear(path)
            self.state.sources[path] = NOTHING | self.state.inherited(path)
            self.state.put(path, Node(FOLDER))
            self.add(f"mkdir {path}")

    def rmdir(self) -> None:
        if path := self.pick(folders(self.view)):
            if below(self.view, path):
                self.add(f"rmdir {path}", error=ENOTEMPTY)
            else:
                self.remove(path)

    def remove_tree(self, top: str | None = None) -> None:
        top = top or self.pick(folders(self.view))
        if top and not self.is_held(top):
            for path in sorted([top, *below(self.view, top)], reverse=True):
                self.remove(path)

    def rename(self, old: str, new: str) -> None:
        self.state.move(old, new)
        self.add(f"rename {old} {new}")

    def move_file(self) -> None:
        old = self.pick([path for path, node in self.view.items() if not is_folder(node)])
        new = self.dice.place(self.view)
        there = self.view.get(new)
        if old and there != self.view[old] and not is_folder(there) and not self.is_held(new):
            self.rename(old, new)

    def move_folder(self) -> None:
        old, new = self.pick(folders(self.view)), self.dice.place(self.view)
        if not old or within(new, [old]) or within(old, [new]) or self.is_held(new):
            return
        is_empty_folder = is_folder(self.view.get(new)) and not below(self.view, new)
        if new in self.view and not is_empty_folder:
            self.remove_tree(new)
        self.rename(old, new)

    def swap(self) -> None:
        one, other = self.pick(sorted(self.view)), self.pick(sorted(self.view))
        if one and other and not within(one, [other]) and not within(other, [one]) and "t" not in self.view:
            for old, new in ((one, "t"), (other, one), ("t", other)):
                self.rename(old, new)

    def symlink(self) -> None:
        if path := self.free_place():
            self.state.put(path, Node(LINK, token := self.dice.token("g")))
            self.add(f"symlink {path} {token}")

    def link(self) -> None:
        old, new = self.pick(files(self.view)), self.free_place()
        if old and new:
            state = self.state
            state.begin_change(old)
            state.links[new] = state.links.setdefault(old, self.dice.token("link"))
            state.put(new, self.view[old])
            state.copy_up(new)
            self.add(f"link {old} {new}")

    def hold(self) -> None:
        """Opens a writer that outlasts the batch, or uses or closes the one that is open."""
        if self.state.held and self.dice.chance(0.6):
            self.extend("put", self.state.held)
        elif self.state.held:
            self.release()
        elif self.is_running and (path := self.pick(files(self.view))):
            self.state.held = path
            self.extend("hold", path)

    def release(self) -> None:
        self.state.release()
        self.is_over = True
        self.add("release")
