"""Describes the machine that the figures come from."""

import os
import platform
import re
import time
from pathlib import Path

WATCH_SECONDS = 0.3
BUSY_CORES, BUSY_SHARE = 0.25, 0.1  # a machine is busy when other work takes more than both


def describe_machine() -> dict[str, str]:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE")
    description = {
        "processor": model[1] if model else platform.machine(),
        "cores": str(len(os.sched_getaffinity(0))),
        "memory": f"{memory / 2**30:.0f} GiB",
        "kernel": f"Linux {platform.release()}",
        "system": platform.freedesktop_os_release()["PRETTY_NAME"],
        "user": "root" if os.geteuid() == 0 else "unprivileged",
        "date": time.strftime("%Y-%m-%d", time.gmtime()),
        "load at start": f"{os.getloadavg()[0]:.2f}",
    }
    if disabled := os.environ.get("TRAPBOX_DISABLE"):
        description["TRAPBOX_DISABLE"] = disabled
    return description


def busy_warning() -> str | None:
    """Call it while nothing of ours runs. The load average would not do: it lags, and counts our own work."""
    before = _used_core_seconds()
    time.sleep(WATCH_SECONDS)
    cores = (_used_core_seconds() - before) / WATCH_SECONDS
    if cores <= max(BUSY_CORES, BUSY_SHARE * (os.cpu_count() or 1)):
        return None
    return f"the machine is busy: other work takes {cores:.1f} cores, so the figures may be wrong"


def _used_core_seconds() -> float:
    user, nice, system, _, _, irq, softirq, steal = map(int, Path("/proc/stat").read_text().split()[1:9])
    return (user + nice + system + irq + softirq + steal) / os.sysconf("SC_CLK_TCK")
