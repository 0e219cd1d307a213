"""Describes the machine that the figures come from."""

import os
import platform
import re
import time
from pathlib import Path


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
