"""Runs as part of `python3 -c`: reads the other modules from stdin, and serves cells with them."""

from __future__ import annotations

import sys

TYPE_CHECKING = False  # importing typing would slow every start
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any, BinaryIO

PACKAGE = "_trapbox"


class SentModules:
    """An import hook for the package that the supervisor has sent."""

    def __init__(self, requests: BinaryIO) -> None:
        self._sources = {PACKAGE: b""}
        while f"{PACKAGE}.cells" not in self._sources:
            size, name = requests.readline().split()
            self._sources[f"{PACKAGE}.{name.decode()}"] = requests.read(int(size))

    def find_spec(self, name: str, path: Any, target: object = None) -> ModuleSpec | None:
        if name not in self._sources:
            return None
        from importlib.machinery import ModuleSpec

        loader: Any = self
        return ModuleSpec(name, loader, is_package=name == PACKAGE)

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        exec(compile(self._sources[module.__name__], f"<{module.__name__}>", "exec"), vars(module))


def start(requests: BinaryIO) -> None:
    sys.meta_path.insert(0, SentModules(requests))
    # Without the working folder, so that a user's token.py or json.py cannot break us.
    path, sys.path = sys.path, [entry for entry in sys.path if entry]
    cells = __import__(f"{PACKAGE}.cells").cells
    sys.path = path
    cells.serve(requests)


if __name__ == "__main__":
    start(globals()["requests"])
