"""What a supervisor holds, as the host sees it."""

import os
from collections import Counter
from contextlib import suppress
from pathlib import Path


def memory_of(pid: int) -> int:
    """Private memory, in KiB."""
    status = dict(line.split(":") for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return sum(int(status[name].split()[0]) for name in ("RssAnon", "VmSwap"))


def descriptors_of(pid: int) -> Counter[str]:
    """By what they lead to, less any number at the end."""
    targets: Counter[str] = Counter()
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            targets[os.readlink(link).rstrip("0123456789[]")] += 1
    return targets
