"""Reads from a binary, stripped or not, how it was hardened."""

import re
import subprocess
from pathlib import Path

COMPILER_OPTIONS = ("-fstack-protector-strong", "-fstack-clash-protection", "-ftrivial-auto-var-init=zero")


def readelf(binary: Path, option: str) -> str:
    return subprocess.run(
        ["readelf", "--wide", option, binary], capture_output=True, text=True, check=True
    ).stdout


def was_compiled_with(commands: list[str], option: str) -> bool:
    """For every source file, and with no later option that takes it back."""
    family = "-f(?:no-)?" + option.removeprefix("-f").removesuffix("-strong").partition("=")[0] + r"\S*"
    return bool(commands) and all(re.findall(family, command)[-1:] == [option] for command in commands)


def protections_of(binary: Path) -> dict[str, bool]:
    segments, dynamic = readelf(binary, "--segments"), readelf(binary, "--dynamic")
    commands = re.findall(r"GNU C.*", readelf(binary, "--string-dump=.GCC.command.line"))
    return {
        "static": "INTERP" not in segments and "NEEDED" not in dynamic,
        "PIE": bool(re.search(r"FLAGS_1.* PIE", dynamic)),
        "full RELRO": "GNU_RELRO" in segments and bool(re.search(r"FLAGS_1.* NOW", dynamic)),
        "stack not executable": bool(re.search(r"GNU_STACK.* RW ", segments)),
        "fortify": "trapbox: fortified" in readelf(binary, "--string-dump=.comment"),
        **{option: was_compiled_with(commands, option) for option in COMPILER_OPTIONS},
    }


def missing_protections(binary: Path) -> set[str]:
    return {name for name, is_there in protections_of(binary).items() if not is_there}
