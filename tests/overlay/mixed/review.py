"""What diff must list, and what one apply must, may and must not do to the host."""

import json
from pathlib import Path

from overlay.mixed.model import State
from overlay.mixed.trees import (
    Dice,
    Tree,
    ancestors,
    below,
    contrast,
    differing,
    is_folder,
    is_ignored,
    parent,
    related,
    within,
)


def leaves(changes: set[str]) -> list[str]:
    return sorted(changes - {folder for path in changes for folder in ancestors(path)})


def check_diff(output: str, top: Path, old: Tree, state: State, everything: bool) -> None:
    listed = {
        change["path"].removeprefix(f"{top}/"): change["status"] for change in json.loads(output)["changes"]
    }
    changes, unsure = state.changes_from(old)
    assert not (wrong := listed.keys() - changes - unsure), (
        f"diff lists what has not changed: {sorted(wrong)}"
    )
    for path in leaves(changes):
        status = "A" if path not in old else "D" if path not in state.view else "M"
        right: list[str | None] = [status]
        if status == "M" and is_folder(old[path]) != is_folder(state.view[path]):
            right += ["A", "D"]
        if is_ignored(path) and not everything:
            right = [None, *right] if related(path, state.tangled) else [None]
        assert listed.get(path) in right, f"diff gives {listed.get(path)} for {path}, not one of {right}"


def without_drafts(host: Tree) -> Tree:
    return {path: node for path, node in host.items() if ".trapbox-apply-" not in path}


class Apply:
    def __init__(self, state: State, dice: Dice, skipped: set[str]) -> None:
        self.state, self.before = state, state.host
        self.all, self.overwrite = dice.chance(0.5), dice.chance(0.25)
        self.changes = differing(state.view, state.host)
        listed = [path for path in leaves(self.changes) if self.all or not is_ignored(path)]

        def some(kind: str, share: float, most: int) -> list[str]:
            if kind in skipped or not listed or not dice.chance(share):
                return []
            paths = dice.choices(listed, k=dice.randint(1, most))
            return sorted({dice.choice([path, *ancestors(path)]) for path in paths})

        self.paths, self.excluded = some("paths", 0.3, 3), some("exclude", 0.15, 2)
        self.selected = set(filter(self.selects, self.changes))
        self.required = set(filter(self.requires, self.selected)) & state.changes_from(state.host)[0]

    @property
    def arguments(self) -> list[str]:
        exclusions = [word for path in self.excluded for word in ("--exclude", path)]
        return self.paths + exclusions + ["--all"] * self.all + ["--overwrite"] * self.overwrite

    @property
    def takes_everything(self) -> bool:
        return self.all and not self.paths and not self.excluded

    def selects(self, path: str) -> bool:
        is_named = not self.paths or within(path, self.paths)
        return is_named and not within(path, self.excluded) and (self.all or not is_ignored(path))

    def changes_type(self, path: str) -> bool:
        old, new = self.before.get(path), self.state.view.get(path)
        return bool(old and new) and is_folder(old) != is_folder(new)

    def requires(self, path: str) -> bool:
        """Not if it hangs on a change that is left out."""
        if self.excluded and related(path, self.state.tangled):
            return False
        if not self.selected.issuperset(below(self.changes, path)):
            return False
        return not any(
            self.changes_type(folder) and folder not in self.selected for folder in ancestors(path)
        )

    def allows(self, path: str) -> bool:
        if path in self.selected or below(self.selected, path):
            return True
        if within(path, self.excluded) and not self.state.tangled:
            return False
        return related(path, self.state.tangled) or any(map(self.changes_type, ancestors(path)))

    def check_refusal(self, after: Tree) -> None:
        assert after == self.before, "a refused apply changed the host:" + contrast(after, self.before)
        touched = {path for path in self.changes | self.state.tangled if self.allows(path)}
        may_conflict = not self.overwrite and any(related(path, touched) for path in self.state.stale)
        is_blocked = any(map(self.changes_type, self.changes)) and self.required != self.changes
        names_nothing = any(not related(path, self.required) for path in self.paths)
        assert may_conflict or is_blocked or names_nothing, "apply was refused for no reason"

    def check_nothing_lost(self, after: Tree) -> None:
        """Holds at every moment."""
        after = without_drafts(after)
        kept = {node.data for node in after.values()}
        for path, node in self.before.items():
            is_safe = self.overwrite or not node.data or node.data in kept or node.data in self.state.known
            assert is_safe, f"apply destroyed {path}, whose contents {node.data} the guest had not seen"
        whole = {node.data for tree in (self.before, self.state.view) for node in tree.values()}
        assert kept <= whole | {""}, f"the host has contents that nobody wrote: {kept - whole}"

    def is_half_done(self, after: Tree) -> bool:
        is_begun = without_drafts(after) != self.before
        return is_begun and not self.required.isdisjoint(differing(after, self.state.view))

    def check_success(self, after: Tree) -> None:
        view = self.state.view
        self.check_nothing_lost(after)
        assert not [path for path in after if ".trapbox-" in path], f"apply left its own files: {list(after)}"
        for path in sorted(self.required):
            assert after.get(path) == view.get(path), f"{path} was not applied:" + contrast(after, view)
        for path in sorted(differing(self.before, after)):
            assert self.allows(path), f"{path} was applied unasked"
            is_carried = related(path, self.state.tangled) or is_folder(after.get(path))
            assert after.get(path) == view.get(path) or is_carried, f"{path} is now {after.get(path)}"
        for new, old in self.state.came_from.items():
            is_plain_move = old in self.before and old not in view and new not in self.before
            if not is_plain_move or is_folder(view[new]) or related(old, self.state.stale):
                continue
            assert new in after or self.before[old] in after.values(), (
                f"{old} is gone, but {new} was not made"
            )
            is_doubled = after.get(new) == view[new] and old in after and self.state.is_in_place(parent(old))
            assert not is_doubled, f"{new} was made, but {old} is still there"
