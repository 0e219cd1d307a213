"""What the tests need to know of the machine that they run on. machine.h is the same for C."""

import os
import platform
from pathlib import Path

# The variable is for building the programs of another machine beforehand.
MACHINE = os.environ.get("TRAPBOX_TEST_MACHINE") or platform.machine()
DEBIAN_ARCH = {"x86_64": "amd64", "aarch64": "arm64"}[MACHINE]
LOADER = {"x86_64": "/lib64/ld-linux-x86-64.so.2", "aarch64": "/lib/ld-linux-aarch64.so.1"}[MACHINE]
# As gdb names the register.
FIRST_ARGUMENT = {"x86_64": "$rdi", "aarch64": "$x0"}[MACHINE]
# Such as open, access and mkdir, which take no folder.
HAS_OLD_CALLS = MACHINE == "x86_64"
# Whether a tracer can see which call a signal has cut short.
STOPS_TELL_OF_CALLS = MACHINE == "x86_64"


def sources_in(folder: Path) -> list[Path]:
    """Those for every machine, and then those for this one."""
    return [*sorted(folder.glob("*.c")), *sorted((folder / "arch" / MACHINE).glob("*.[cS]"))]
