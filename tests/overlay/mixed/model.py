"""What a sandbox or a snapshot must show, and what it may do to the host.

A path with no mark follows the host. One marked OWN is the sandbox's. Where the rules are silent it is marked
EITHER: when the host changes it, it may keep its value or take the new one, and a look tells which.
"""

from dataclasses import dataclass, field, replace

from overlay.mixed.trees import (
    Node,
    Tree,
    ancestors,
    below,
    differing,
    files,
    folders,
    is_file,
    is_folder,
    join,
    names,
    parent,
    related,
    within,
)

OWN, EITHER = "own", "either"
Sources = frozenset[str | None]  # the host's folders that a folder may show; None for none
NOTHING: Sources = frozenset([None])


class Unsure(Exception):
    """More than one tree would be right."""


@dataclass
class State:
    view: Tree
    host: Tree  # as it was when the view was last right
    marks: dict[str, str] = field(default_factory=dict)
    sources: dict[str, Sources] = field(default_factory=dict)  # of new and moved folders
    links: dict[str, str] = field(default_factory=dict)  # names with one value here are surely one file
    held: str | None = None  # the file with an open writer
    held_is_applied: bool = False
    released: str | None = None  # was held, and may now show what the host has done to it meanwhile
    came_from: dict[str, str] = field(default_factory=dict)  # the host's path of what has surely been moved
    tangled: set[str] = field(default_factory=set)  # paths that a move or a hard link may tie to others
    last_read: dict[str, str] = field(default_factory=dict)
    known: set[str] = field(default_factory=set)  # contents that an apply may destroy
    edited: set[str] = field(default_factory=set)  # old contents, to which the host may give more names
    stale: set[str] = field(default_factory=set)  # the host's paths that may conflict
    is_half_applied: bool = False  # so each start drops the changes that the host has too
    names_may_return: bool = False  # a move has just been reverted

    def copy(self) -> "State":
        parts = {name: part.copy() for name, part in vars(self).items() if isinstance(part, dict | set)}
        return replace(self, **parts)

    def sources_of(self, folder: str) -> Sources:
        if not folder:
            return frozenset([""])
        return self.sources.get(folder) or self.inherited(folder)

    def inherited(self, path: str) -> Sources:
        folder, _, name = path.rpartition("/")
        return frozenset(None if source is None else join(source, name) for source in self.sources_of(folder))

    def is_in_place(self, folder: str) -> bool:
        return all(path not in self.sources for path in (folder, *ancestors(folder)))

    def follows(self, path: str) -> bool:
        return path not in self.marks and self.is_in_place(path)

    def twins(self, path: str) -> list[str]:
        """Other names that may be the same file. Apply need not keep links."""
        node = self.view.get(path)
        if not is_file(node):
            return []
        return [other for other, same in self.view.items() if same == node and other != path]

    def changes_from(self, old: Tree) -> tuple[set[str], set[str]]:
        """Those that are sure, and those that may be none: an unwritten copy yields to the host."""
        changes = differing(old, self.view)
        unwritten = {self.held} if self.held and self.marks.get(self.held) != OWN else set()
        unsure = {path for path in changes if related(path, unwritten) and self.marks.get(path) != OWN}
        unsure |= {path for path in changes if within(path, unwritten)}
        return changes - unsure, unsure

    # The host changes

    def options(self, path: str, host: Tree) -> list[Node | None]:
        present = self.view.get(path)
        if self.is_half_applied and self.marks.get(path) == OWN and present == self.host.get(path):
            return [present, host.get(path)]
        if self.marks.get(path) == OWN or path == self.held:
            return [present]
        if path == self.released:
            return [present, None, *host.values()]
        if self.follows(path):
            node = host.get(path)
            may_be_twin = node and node != self.host.get(path) and node.data in self.edited
            return [node, *(self.view[other] for other in files(self.view) if may_be_twin)]
        sources = sorted(filter(None, self.inherited(path) | self.sources_of(path) | {path}))
        # A host file may leave its other names, or join them, with no change of contents.
        may_part = self.stale if self.twins(path) else set()
        news = [host.get(s) for s in sources if host.get(s) != self.host.get(s) or s in may_part]
        may_be_twin = any(node and node.data in self.edited for node in news)
        return [present, *news, *(self.view[other] for other in files(self.view) if may_be_twin)]

    def allow_for_same_moves(self, host: Tree) -> None:
        """A moved folder whose origin has gone may take the host's folder in its own place for that."""
        for new, sources in list(self.sources.items()):
            for old in sources - {None, new} if is_folder(host.get(new)) else ():
                if old and not is_folder(host.get(old)):
                    self.names_may_return = True
                    self.tangled |= {old, new}
                    self.stale |= {old, new, *below(host, new), *below(self.view, new)}
                    self.marks |= {old: EITHER} if old not in self.view else {}
                    for folder, known in self.sources.items():
                        moved = (new + path[len(old) :] for path in known if path and within(path, [old]))
                        # Without this test the sets grow exponentially.
                        self.sources[folder] |= {path for path in moved if path in host or path in self.view}

    def foresee(self, host: Tree, found: Tree | None = None) -> Tree:
        """The right view of HOST that is nearest to FOUND."""
        if host is not self.host:
            self.allow_for_same_moves(host)
        own = (path for path in self.view if self.marks.get(path) == OWN or path == self.held)
        needed = {folder for path in own for folder in ancestors(path)}
        paths = {*self.view, *host, *(found or ())}
        tree: Tree = {}
        pending = [""]
        for folder in pending:
            places = {folder, *filter(None, self.sources_of(folder))}
            for name in sorted({name for place in places for name in names(paths, place)}):
                path = join(folder, name)
                options = self.options(path, host)
                if path in needed:
                    options = [node for node in options if is_folder(node)] or [self.view[path]]
                if found is None and (len(set(options)) > 1 or self.names_may_return):
                    raise Unsure
                if found is not None and path not in needed and self.marks.get(path) == EITHER:
                    options += [host.get(path)] * is_folder(self.view.get(path))
                if found and self.names_may_return and path not in self.view:
                    options += [None, *host.values()]
                node = found.get(path) if found is not None and found.get(path) in options else options[0]
                if node:
                    tree[path] = node
                if is_folder(node):
                    pending.append(path)
        return tree

    def adopt(self, host: Tree, view: Tree) -> None:
        for path in differing(view, self.view):
            self.links.pop(path, None)
            self.came_from.pop(path, None)
            if self.names_may_return and not self.follows(path):
                self.mark(path, EITHER)
                if is_folder(view.get(path)):
                    homes = {home for home in folders(host) if home == path or related(home, self.tangled)}
                    self.sources[path] = self.inherited(path) | homes | NOTHING
        for path in filter(self.follows, differing(view, host)):
            self.mark(path, self.marks.get(path, EITHER))
        self.view, self.host, self.names_may_return, self.released = view, host, False, None
        self.sources = {path: sources for path, sources in self.sources.items() if is_folder(view.get(path))}
        self.last_read = {path: data for path, data in self.last_read.items() if is_file(view.get(path))}
        for path in folders(view):
            if self.is_in_place(path) and not is_folder(host.get(path)):
                self.sources[path] = NOTHING | {path}
        for path in self.marks.keys() - view.keys():
            self.touch(path)

    def blur(self, other: "State") -> None:
        """After a kill, either state may be the true one: they look the same."""
        for path in self.marks.keys() | other.marks.keys():
            if self.marks.get(path) != other.marks.get(path):
                self.marks[path] = EITHER
        paths = self.sources.keys() | other.sources.keys()
        self.sources = {path: self.sources_of(path) | other.sources_of(path) for path in paths}
        self.links = {}
        self.came_from = dict(self.came_from.items() & other.came_from.items())
        self.tangled |= other.tangled
        self.known |= other.known
        self.edited |= other.edited
        self.stale |= other.stale

    # The guest acts

    def mark(self, path: str, mark: str) -> None:
        self.marks[path] = mark
        self.last_read.pop(path, None)
        for folder in ancestors(path):
            self.marks.setdefault(folder, EITHER)

    def touch(self, path: str) -> None:
        """A change that ends at the host's value need not be kept."""
        lower = [self.host.get(source) if source else None for source in self.inherited(path)]
        is_elsewhere = path in self.sources and path not in self.sources[path]
        self.mark(path, EITHER if self.view.get(path) in lower and not is_elsewhere else OWN)

    def copy_up(self, path: str) -> None:
        for name in (path, *self.twins(path)):
            self.mark(name, self.marks.get(name, EITHER))
            if name != path:
                self.tangled |= {name, path}
                self.came_from.pop(name, None)
                self.came_from.pop(path, None)
        if path == self.held or self.held in self.twins(path):
            self.held_is_applied = False

    def read(self, path: str) -> None:
        node = self.view.get(path)
        if node:
            self.known.add(node.data)
        self.last_read.pop(path, None)
        if self.follows(path):
            self.stale.discard(path)
            if node and is_file(node):
                self.last_read[path] = node.data

    def read_all(self) -> None:
        for path in self.view.keys() | self.stale:
            if path in self.view or (path not in self.host and self.marks.get(parent(path)) != OWN):
                self.read(path)

    def begin_change(self, path: str, blindly: bool = False) -> None:
        """To replace or remove a file BLINDLY gives no right to a version newer than the one last read."""
        if node := self.view.get(path):
            if not blindly or self.last_read.get(path, node.data) == node.data or self.twins(path):
                self.known.add(node.data)
            self.edited.add(node.data)
            self.copy_up(path)

    def put(self, path: str, node: Node) -> None:
        self.view[path] = node
        self.known.add(node.data)
        self.touch(path)

    def put_by_other_name(self, path: str, node: Node) -> None:
        """A hard link of the host's parts from the sandbox's copy when the host changes the file."""
        mark = self.marks.get(path, EITHER)
        self.put(path, node)
        self.marks[path] = mark

    def clear(self, top: str) -> None:
        for table in (self.view, self.marks, self.sources, self.links, self.came_from, self.last_read):
            for path in (top, *below(table, top)):
                table.pop(path, None)

    def remove(self, path: str) -> None:
        self.begin_change(path, blindly=True)
        self.clear(path)
        self.touch(path)

    def move(self, old: str, new: str) -> None:
        self.remove(new)
        for path in (old, *below(self.view, old)):
            if self.follows(path):
                self.came_from[path] = path
        for path in (old, *below(self.view, old)):
            self.begin_change(path)
        made = [path for path in folders(self.view) if within(path, [old]) and None in self.sources_of(path)]
        if is_folder(self.view[old]):
            self.sources[old] = self.sources_of(old) | NOTHING
        for table in (self.view, self.marks, self.sources, self.links, self.came_from):
            table.update({new + path[len(old) :]: table[path] for path in table if within(path, [old])})
        for path in sorted(new + path[len(old) :] for path in made):
            self.sources[path] = self.sources_of(path) | self.inherited(path)
        if self.held and within(self.held, [old]):
            self.held = new + self.held[len(old) :]
        self.clear(old)
        self.touch(old)
        self.touch(new)
        self.tangled |= {old, new}

    def release(self, orderly: bool = True) -> None:
        path, self.held = self.held, None
        if path and self.marks.get(path) == EITHER:
            if self.view[path] != self.host.get(path):
                self.released, self.host = path, dict(self.host)
            elif orderly and self.held_is_applied:
                del self.marks[path]
        self.held_is_applied = False

    # The user acts

    def snapshot(self) -> "State":
        for path, node in self.view.items():
            if (
                self.marks.get(path) != OWN
                and node == self.host.get(path)
                and not self.is_in_place(parent(path))
            ):
                self.sources[parent(path)] = self.sources_of(parent(path)) | {parent(path)}
        moved = {folder for folder in folders(self.view) if folder not in self.sources_of(folder)}
        for path in self.view:
            if path in moved or (parent(path) in moved and not is_folder(self.view[path])):
                self.marks[path] = OWN
        for folder in sorted(moved, reverse=True):
            # There is nothing to copy from an origin that has gone, and it may come back.
            gone = {path for path in self.sources_of(folder) if path and not is_folder(self.host.get(path))}
            self.sources[folder] = NOTHING | gone
        saved = self.copy()
        saved.release(orderly=False)
        return saved

    def revert(self, top: str) -> None:
        self.names_may_return |= related(top, self.tangled)
        if self.names_may_return:
            self.stale |= self.tangled  # a folder that cannot go back is then destroyed unseen
        host = self.host
        for twin in {twin for path in (top, *below(self.view, top)) for twin in self.twins(path)}:
            self.mark(twin, EITHER)
            self.host = self.host | {twin: self.view[twin]}
        self.clear(top)
        self.view |= {path: node for path, node in host.items() if within(path, [top])}
        self.came_from = {new: old for new, old in self.came_from.items() if not related(old, {top})}

    def applied(self, host: Tree, paths: set[str], everything: bool) -> None:
        """An apply has left HOST, in which PATHS are as in the view."""
        left = differing(self.view, host)
        for path in differing(self.host, host):
            self.last_read.pop(path, None)
            if path in left:
                self.stale.add(path)  # it has gone along with its folder, and so has any conflict over it
        for path in self.marks.keys() - left:
            self.marks[path] = EITHER
        for folder in self.sources:
            if is_folder(host.get(folder)):
                self.sources[folder] |= {folder}
        self.host, self.links = host, {}
        self.came_from = {new: old for new, old in self.came_from.items() if {new, old} <= left}
        if everything:
            self.marks, self.sources, self.tangled = {}, {}, set()
            self.stale -= {path for path in self.stale if related(path, paths) and path != self.held}
        for path in sorted(paths):
            if (
                not self.is_in_place(parent(path))
                or below(left, path)
                or (self.twins(path) and not everything)
            ):
                continue
            self.marks.pop(path, None)
            self.sources.pop(path, None)
            self.read(path)
            self.held_is_applied |= path == self.held
        for path in left | self.marks.keys() | ({self.held} if self.held else set()):
            self.mark(path, self.marks.get(path, EITHER))
        if self.held:
            for twin in self.twins(self.held):
                self.mark(twin, self.marks.get(twin, EITHER))
                self.held_is_applied = False
