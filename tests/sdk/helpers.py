"""For tests of the Python package that watch processes, or run it in a program of its own."""

import shutil
from contextlib import suppress
from pathlib import Path

from support.box import Box

CHECKOUT = Path(__file__).resolve().parents[2]
PYTHON = "/usr/bin/python3"


def is_running(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] not in "ZX"
    except (FileNotFoundError, ProcessLookupError):
        return False


def status_kilobytes(pid: int | str, field: str) -> int:
    """A line of /proc/PID/status, such as VmHWM."""
    return int(Path(f"/proc/{pid}/status").read_text().partition(f"{field}:")[2].split()[0])


def sdk_environment(box: Box) -> dict[str, str | None]:
    """Variables under which a program of BOX's user, who may be unable to read the checkout, has the SDK."""
    library = box.folder("library")
    shutil.copytree(CHECKOUT / "python/trapbox", library / "trapbox")
    box.own(library)
    return {"PYTHONPATH": str(library), "TRAPBOX": str(box.binary)}


def state_files(box: Box) -> list[Path]:
    """What sandboxes have in the state directory."""
    return sorted(box.state.glob("*/*"))


def process_tree(pid: int) -> list[int]:
    """A process and its descendants."""
    children = ""
    with suppress(FileNotFoundError, ProcessLookupError):  # it has ended meanwhile
        for path in Path(f"/proc/{pid}/task").glob("*/children"):
            children += path.read_text()
    return [pid, *(each for child in children.split() for each in process_tree(int(child)))]
