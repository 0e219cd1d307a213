"""Checks the C sources against tools/libraries.txt. Run it from the top, and give it the build folder."""

import re
import subprocess
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

MAX_MODULES_IN_CYCLE = 5
MAX_SOURCES_IN_FOLDER = 20

# An optional feature is named only in its own folders, and in the files that wire it up.
WIRING = (
    "emulation/core/syscalls.def",
    "emulation/core/pass_rules.h",
    "supervisor/main.c",
    "supervisor/parts.def",
    "supervisor/run.c",
    "supervisor/supervise.c",
    "supervisor/launch/",
    "supervisor/nesting/",
    "supervisor/policy/",
)
FEATURES = {
    "emulation/fast/": ("supervisor/audit/report.c",),
    "emulation/proxied/": ("supervisor/audit/report.c",),
    "emulation/limits/": (
        "supervisor/audit/",
        "supervisor/cells/",
        "supervisor/control/",
        "supervisor/update/",
    ),
    "supervisor/audit/": ("supervisor/control/", "supervisor/run.h"),
    "supervisor/nesting/": (),
}

Graph = dict[str, set[str]]


def read_levels() -> dict[str, int]:
    lines = Path("tools/libraries.txt").read_text().splitlines()
    return {name: level for level, line in enumerate(lines) if line[0] != "#" for name in line.split()}


LEVELS = read_levels()


def library_of(path: str) -> str:
    return next((name for name in LEVELS if path.startswith(f"{name}/")), "")


def may_use(user: str, used: str) -> bool:
    return user == used or LEVELS[used] < LEVELS[user]


def read_includes() -> Graph:
    tops = {name.split("/")[0] for name in LEVELS}
    paths = [
        path for top in tops for path in Path(top).rglob("*") if path.suffix in {".c", ".h", ".def", ".S"}
    ]
    return {
        str(path): set(re.findall(r'^#include "(?!proto/)(.+)"', path.read_text(), re.MULTILINE))
        for path in sorted(paths)
    }


def check_includes(includes: Graph) -> Iterator[str]:
    for path, headers in includes.items():
        if not library_of(path):
            yield f"{path}: is in no library"
            continue
        for header in sorted(headers):
            if not may_use(library_of(path), library_of(header)):
                yield f"{path}: includes {header}, whose library is not above its own"
            for feature, users in FEATURES.items():
                if header.startswith(feature) and not path.startswith((feature, *users, *WIRING)):
                    yield f"{path}: includes {header}; use a hook"


def reachable(graph: Graph, start: str) -> set[str]:
    found: set[str] = set()
    pending = [start]
    for module in pending:
        pending += graph.get(module, set()) - found
        found |= graph.get(module, set())
    return found


def check_cycles(includes: Graph) -> Iterator[str]:
    """A module is a source with the header of the same name."""
    modules: Graph = defaultdict(set)
    for path, headers in includes.items():
        modules[path.rpartition(".")[0]] |= {header.rpartition(".")[0] for header in headers}
    reach = {module: reachable(modules, module) for module in modules}
    cycles = {tuple(sorted(m for m in reach[module] if module in reach.get(m, ()))) for module in modules}
    yield from (
        f"a cycle of {len(c)} modules: {' '.join(c)}" for c in cycles if len(c) > MAX_MODULES_IN_CYCLE
    )


def check_folders(includes: Graph) -> Iterator[str]:
    counts = Counter(Path(path).parent for path in includes if path.endswith(".c"))
    yield from (f"{folder}: has {n} sources" for folder, n in counts.items() if n > MAX_SOURCES_IN_FOLDER)


def check_architectures() -> Iterator[str]:
    question = re.compile(
        r"^\s*#\s*(if|elif).*(__x86_64__|__aarch64__|__amd64__|__arm__|__i386__)", re.MULTILINE
    )
    for top in sorted({name.split("/")[0] for name in LEVELS} | {"bench", "tests", "tools"}):
        for path in sorted([*Path(top).rglob("*.[chS]"), *Path(top).rglob("*.def")]):
            if "arch" not in path.parts and question.search(path.read_text()):
                yield f"{path}: asks for the architecture outside an arch/ folder"


def symbols(build: Path, library: str, kind: str) -> set[str]:
    archive = build / f"lib{library.replace('/', '_')}.a"
    return set(subprocess.check_output(["nm", "--quiet", "-gj", kind, archive], text=True).split())


def check_symbols(build: Path) -> Iterator[str]:
    """A declaration in a lower header would let a call get round the includes."""
    built = [name for name in LEVELS if name != "guest"]
    homes = {symbol: name for name in built for symbol in symbols(build, name, "--defined-only")}
    for name in built:
        for symbol in sorted(symbols(build, name, "--undefined-only")):
            if not may_use(name, homes.get(symbol, name)):
                yield f"{name}: uses {symbol} of {homes[symbol]}"


def main() -> int:
    includes = read_includes()
    faults = [
        *check_includes(includes),
        *check_cycles(includes),
        *check_folders(includes),
        *check_architectures(),
        *check_symbols(Path(sys.argv[1])),
    ]
    for fault in faults:
        print(fault, file=sys.stderr)
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
