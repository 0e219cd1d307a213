"""Turns the keyword arguments of a `Sandbox` into the command that serves it and the policy that it gets."""

from __future__ import annotations

import json
import math
import os
import platform
import re
import shutil
from collections.abc import Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar, Union

from .errors import StartError

AnyPath = Union[str, "os.PathLike[str]"]
Seconds = Union[float, str]  # or with a unit, such as "10m", or "unlimited"
Size = Union[int, str]
T = TypeVar("T")
OneOrMore = Union[T, Sequence[T], Set[T]]
Pairs = Mapping[str, Union[AnyPath, float, None]]

PROTOCOL_VERSION = 1
UNLIMITED = "unlimited"
DEFAULT_LIMITS: dict[str, object] = {"memory": "512M", "disk": "256M", "pids": 64, "max-output": "10M"}
DEFAULT_SECONDS, STRICT_SECONDS = 60.0, 30.0
_LONGEST_SECONDS = 1e9
_ELF_MACHINES = {b"\x3e\0": "x86_64", b"\xb7\0": "aarch64"}
_NUMBER = r"\s*(\d+(?:\.\d*)?|\.\d+)\s*"
_TIME_UNITS = {
    name: seconds
    for seconds, names in {
        0.001: "ms",
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3600: "h hour hours",
        86400: "d day days",
    }.items()
    for name in names.split()
}


def parse_seconds(value: Seconds, name: str = "timeout") -> float | None:
    """None stands for no limit."""
    seconds = math.nan
    if isinstance(value, (int, float)) and not isinstance(value, bool):
        seconds = value
    elif value == UNLIMITED:
        seconds = math.inf
    elif isinstance(value, str) and re.fullmatch(_NUMBER, value):
        seconds = float(value)
    elif isinstance(value, str) and re.fullmatch(rf"({_NUMBER}[a-z]+)+\s*", value):
        parts = re.findall(rf"{_NUMBER}([a-z]+)", value)
        seconds = sum(float(number) * _TIME_UNITS.get(unit, math.nan) for number, unit in parts)
    if not seconds > 0:
        raise ValueError(
            f"{name}={value!r}: expected a time above 0, such as 30, '1.5s', '10m' or 'unlimited'"
        )
    return None if seconds > _LONGEST_SECONDS else seconds


def parse_size(value: Size, name: str) -> int | None:
    """None stands for no limit."""
    if value == UNLIMITED:
        return None
    match = re.fullmatch(rf"{_NUMBER}(?:([kmgt])i?)?b?\s*", str(value).lower())
    size = int(float(match[1]) * 1024 ** " kmgt".index(match[2] or " ")) if match else 0
    if size <= 0:
        raise ValueError(f"{name}={value!r}: expected a size above 0, such as 4096, '512M' or 'unlimited'")
    return size


def check_machine(binary: str) -> None:
    """Or it would fail obscurely, or start under an emulator, which has no seccomp."""
    with open(binary, "rb") as file:
        wanted = _ELF_MACHINES.get(file.read(20)[18:], "another machine")
    if wanted != platform.machine():
        raise StartError(
            f"this package's trapbox program is for {wanted} Linux, and this machine is "
            f"{platform.machine()}: install the package for it, or set TRAPBOX"
        )


def find_binary() -> str:
    """$TRAPBOX, else the one that came with the package, else the one on PATH."""
    if named := os.environ.get("TRAPBOX"):
        return os.path.abspath(named) if os.sep in named else named
    bundled = os.path.join(os.path.dirname(os.path.abspath(__file__)), "bin", "trapbox")
    if os.path.isfile(bundled):
        check_machine(bundled)
        return bundled
    found = shutil.which("trapbox")
    if not found:
        raise StartError("cannot find the trapbox program: put it on PATH, or set TRAPBOX to its path")
    return os.path.abspath(found)


def current_folder() -> str | None:
    with suppress(OSError):
        return os.getcwd()
    return None


def _plain(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, (set, frozenset)):
        return list(value)
    raise TypeError(f"a policy cannot hold {value!r}")


def policy_text(policy: Mapping[str, object]) -> str:
    """JSON that a YAML parser reads alike: it refuses some characters as they are, and surrogate pairs."""
    text = json.dumps(policy, default=_plain, ensure_ascii=False)
    return re.sub("[\x7f-\uffff]", lambda match: f"\\u{ord(match[0]):04x}", text)


def policy_keys(lifetime: Seconds | None, keys: Mapping[str, object]) -> dict[str, object]:
    given = {key.rstrip("_").replace("_", "-"): value for key, value in keys.items() if value is not None}
    if isinstance(metadata := given.get("metadata"), Mapping):
        given["metadata"] = metadata_items(metadata)
    if lifetime is not None:
        seconds = parse_seconds(lifetime, "lifetime")
        given["timeout"] = UNLIMITED if seconds is None else f"{math.ceil(seconds * 1000)}ms"
    return given


def pairs_of(items: Sequence[str]) -> dict[str, str]:
    return {name: value for name, _, value in (item.partition("=") for item in items)}


def metadata_items(metadata: Mapping[str, object]) -> list[str]:
    for name, value in metadata.items():
        if not isinstance(name, str) or not name or "=" in name or "\0" in f"{name}{value}":
            raise ValueError(f"metadata: {name!r} needs a name without '=', and neither can hold a NUL")
        if not isinstance(value, (str, int)) or isinstance(value, bool):
            raise TypeError(f"metadata: the value of {name!r} must be a str or an int, not {value!r}")
    return [f"{name}={value}" for name, value in metadata.items()]


def _words(value: Sequence[str], name: str) -> tuple[str, ...]:
    if isinstance(value, str):
        raise TypeError(f"{name} takes a list, such as {value.split()!r}")
    return tuple(map(os.fspath, value))


@dataclass(frozen=True)
class Settings:
    command: tuple[str, ...]
    folder: str | None  # where relative paths start, even if the owner has moved on by the time of a fork
    hello: Mapping[str, Any]
    local: bool
    timeout: float | None
    python: str
    preload: tuple[str, ...] | None
    updates: str = "{}"  # the policy keys that have been changed since the start, for a fork to change too

    @property
    def is_shared(self) -> bool:
        """Whether the sandbox outlives this client, and may have others."""
        return bool(self.hello.get("detach") or self.hello.get("connect"))


def make_settings(
    *,
    timeout: Seconds | None = None,
    lifetime: Seconds | None = None,
    policy: AnyPath | None = None,
    python: AnyPath = "python3",
    preload: Sequence[str] | None = None,
    launcher: Sequence[str] = (),
    binary: AnyPath | None = None,
    detach: bool = False,
    **keys: object,
) -> Settings:
    launcher = _words(launcher, "launcher")
    program = os.fspath(binary) if binary else "trapbox" if launcher else find_binary()
    if preload is not None:
        preload = _words(preload, "preload")
        for module in preload:
            if not all(part.isidentifier() for part in module.split(".")):
                raise ValueError(f"preload: {module!r} is not the name of a module")
    given = policy_keys(lifetime, keys)
    usual_seconds = STRICT_SECONDS if given.get("level") == "strict" else DEFAULT_SECONDS
    return Settings(
        command=(*launcher, program, "serve", "--stdio"),
        folder=current_folder(),
        hello={**_hello(given, policy), "detach": detach or None},
        local=not launcher,
        timeout=usual_seconds if timeout is None else parse_seconds(timeout),
        python=os.fspath(python),
        preload=preload,
    )


def _hello(given: dict[str, object], file: AnyPath | None) -> dict[str, Any]:
    # A level is a choice of limits, but its time is for one command: it must not end a long-lived sandbox.
    limits: dict[str, object] = {"timeout": UNLIMITED, **({} if "level" in given else DEFAULT_LIMITS)}
    if "workspace" in given:
        given.setdefault("no-workspace", given["workspace"] is False)
        if isinstance(given["workspace"], bool):
            del given["workspace"]
    return {
        "version": PROTOCOL_VERSION,
        "defaults": json.dumps({"no-workspace": True, **limits}),
        "policy": policy_text(given),
        "policy_file": os.fsencode(file) if file else None,
    }
