"""The programs that only one machine's cases execute or load, each with its source and flags."""

from pathlib import Path

from support.arch import MACHINE

GUARDED = Path(__file__).parent / "aarch64/guarded.c"
# With no start files, since the C library's may lack the marks of branch protection.
PROTECTED = ["-mbranch-protection=standard", "-Wl,-z,force-bti", "-nostartfiles", "-fno-stack-protector"]
OWN_TARGETS = {
    "x86_64": {},
    "aarch64": {
        "guarded-dynamic": (GUARDED, [*PROTECTED, "-fPIE", "-pie"]),
        "guarded-static": (GUARDED, [*PROTECTED, "-static"]),
        "guarded-static-pie": (GUARDED, [*PROTECTED, "-fPIE", "-static-pie"]),
        "guarded-library": (GUARDED, [*PROTECTED, "-fPIC", "-shared"]),
    },
}[MACHINE]
