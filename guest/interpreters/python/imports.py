"""Hooks into how Python imports."""

from __future__ import annotations

import os
import site
import sys
import time
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder

TYPE_CHECKING = False  # importing typing would slow every start
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


class OwnImports:
    """Takes the working folder off the path, so that a user's token.py or json.py cannot break us."""

    def __enter__(self) -> None:
        self._path, sys.path = sys.path, [entry for entry in sys.path if entry]

    def __exit__(self, *_: object) -> None:
        sys.path = self._path


class AfterImport:
    """Calls a function with each of some modules, once that has been imported."""

    def __init__(self, hooks: dict[str, Callable[[Any], object]]) -> None:
        self._hooks = hooks

    def find_spec(self, name: str, path: Any, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in self._hooks else None
        if spec is None or spec.loader is None:
            return None
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_and_hook(module: Any) -> None:
            execute(module)
            if module.__name__ == name:  # one loader serves a whole zip file
                self._hooks[name](module)

        loader.exec_module = execute_and_hook
        return spec


class Packages:
    """Finds what has been installed since Python started, which it looks for only once.

    As the last import hook, it does so for a cell that installs a package itself.
    """

    def __init__(self) -> None:
        self._folders: list[str] = []
        if not sys.flags.no_site:
            self._folders = [site.getusersitepackages()] * bool(
                site.ENABLE_USER_SITE
            ) + site.getsitepackages()
        self._path_files = {
            folder: self._path_files_in(folder) for folder in self._folders if folder in sys.path
        }
        self._versions: dict[str, tuple[int, int]] = {}

    def _has_changed(self, folder: str) -> bool:
        """One that has only just changed may do so again within the same tick of the clock."""
        try:
            info = os.stat(folder)
        except OSError:
            return False
        before, self._versions[folder] = self._versions.get(folder), (info.st_ino, info.st_ctime_ns)
        if abs(time.time() - info.st_ctime) < 1:
            del self._versions[folder]
        return before != (info.st_ino, info.st_ctime_ns)

    def _path_files_in(self, folder: str) -> set[str]:
        with suppress(OSError):
            return {name for name in os.listdir(folder) if name.endswith(".pth") and not name.startswith(".")}
        return set()

    def refresh(self) -> bool:
        """Return whether there are new places to import from."""
        folders, before = self._folders, (len(sys.path), len(sys.meta_path))
        for index, folder in enumerate(folders):
            if not self._has_changed(folder):
                continue
            if folder not in self._path_files and folder not in sys.path:
                later = (sys.path.index(other) for other in folders[index + 1 :] if other in sys.path)
                sys.path.insert(min(later, default=len(sys.path)), folder)
            known = self._path_files.get(folder, set())
            self._path_files[folder] = self._path_files_in(folder)
            for name in sorted(self._path_files[folder] - known):
                site.addpackage(folder, name, {entry for entry in sys.path if isinstance(entry, str)})
        return before != (len(sys.path), len(sys.meta_path))

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if path is not None or not self.refresh():
            return None
        finders = [finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec")]
        return next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
