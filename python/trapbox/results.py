"""What calls return. All text in these comes from the guest, so it is as trustworthy as the guest is."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Usage:
    wall_ms: int = 0
    cpu_ms: int = 0
    peak_memory_bytes: int = 0
    output_bytes: int = 0


@dataclass(frozen=True)
class Denial:
    """Something that the policy stood in the way of. `allow_with` is the flag that would allow it."""

    event: str
    target: str
    count: int
    why: str
    allow_with: str


@dataclass(frozen=True)
class CommandResult:
    """`reason` is `exited`, `signaled`, `cancelled`, or the limit that ended the command.

    `message` says why it could not start, or names the limit. `truncated` is set if it printed more than
    the result holds, of which callbacks get all. It is also set, with a `message`, if a process that the
    command left running still had its stdout or stderr open.
    """

    exit_code: int
    reason: str
    stdout_bytes: bytes
    stderr_bytes: bytes
    signal: int | None
    message: str
    truncated: bool
    denials: tuple[Denial, ...]
    hints: str
    usage: Usage

    @property
    def stdout(self) -> str:
        return self.stdout_bytes.decode(errors="replace")

    @property
    def stderr(self) -> str:
        return self.stderr_bytes.decode(errors="replace")

    @property
    def ok(self) -> bool:
        return self.exit_code == 0 and self.reason == "exited"


@dataclass(frozen=True)
class ExecutionError:
    """An exception's class name, message and traceback."""

    name: str
    value: str
    traceback: str = ""

    def __str__(self) -> str:
        return f"{self.name}: {self.value}" if self.value else self.name


@dataclass(frozen=True, repr=False)
class Result:
    """Something that a cell has displayed, or its value. `forms` has its bytes for each media type."""

    forms: Mapping[str, bytes]
    is_value: bool

    def __repr__(self) -> str:
        return f"Result({', '.join(self.forms)})"

    def _text(self, media_type: str) -> str | None:
        return self.forms[media_type].decode(errors="replace") if media_type in self.forms else None

    @property
    def text(self) -> str | None:
        return self._text("text/plain")

    @property
    def html(self) -> str | None:
        return self._text("text/html")

    @property
    def markdown(self) -> str | None:
        return self._text("text/markdown")

    @property
    def latex(self) -> str | None:
        return self._text("text/latex")

    @property
    def svg(self) -> str | None:
        return self._text("image/svg+xml")

    @property
    def json(self) -> Any:
        """Parsed at each use. Raises ValueError if the guest has sent something else."""
        return json.loads(self._text("application/json") or "null")

    @property
    def png(self) -> bytes | None:
        return self.forms.get("image/png")

    @property
    def jpeg(self) -> bytes | None:
        return self.forms.get("image/jpeg")

    @property
    def pdf(self) -> bytes | None:
        return self.forms.get("application/pdf")


@dataclass(frozen=True)
class Execution:
    """The result of `run_code`. `text` is the repr of the last expression, unless that is None.

    `results` has all that the cell displayed, and that value. `images` has the PNGs among them.

    `reason` is `finished` (with or without an `error`), `crashed`, or the limit that stopped the code.
    `state_lost` says that the variables of earlier calls are gone.
    """

    text: str | None
    stdout: str
    stderr: str
    error: ExecutionError | None
    images: tuple[bytes, ...] = field(repr=False)
    reason: str
    state_lost: bool
    truncated: bool
    denials: tuple[Denial, ...]
    hints: str
    usage: Usage
    results: tuple[Result, ...] = ()

    @property
    def ok(self) -> bool:
        return self.error is None


@dataclass(frozen=True)
class FileInfo:
    """`type` is `file`, `folder`, `symlink`, `fifo`, `socket` or `device`. `mode` is the permissions."""

    name: str
    type: str
    size: int
    mode: int
    modified: float
    link_target: str | None


@dataclass(frozen=True)
class Change:
    """A line of `trapbox diff`. `status` is `A`, `M` or `D`, and `path` is the host's.

    `lines_added`, `lines_removed` and `binary` are None unless the diff was asked for with `stat`.
    """

    status: str
    path: str
    type: str
    group: str
    risk: str | None
    new_executable: bool
    conflict: bool
    never_applied: str | None
    lines_added: int | None = None
    lines_removed: int | None = None
    binary: bool | None = None


@dataclass(frozen=True)
class NotListed:
    """What a diff, a patch or an apply has left out. It is false if that is nothing.

    `git`, `ignored` and `rootfs` count the changes that only `all=True` covers. `message` says that in words,
    and also names what no diff lists, such as files in the guest's $HOME.
    """

    git: int = 0
    ignored: int = 0
    rootfs: int = 0
    message: str = ""

    def __bool__(self) -> bool:
        return bool(self.message)


class Changes(list[Change]):
    """The list that `diff` gives."""

    not_listed = NotListed()

    def __repr__(self) -> str:
        note = "; ".join(self.not_listed.message.splitlines())
        return super().__repr__() + (f"  # {note}" if note else "")


class Patch(str):
    """The text that `patch` gives."""

    not_listed = NotListed()


class Applied(int):
    """The count that `apply` gives."""

    not_listed = NotListed()


@dataclass(frozen=True)
class PublishedPort:
    """`host_port` at `address`, on the machine where the sandbox runs, leads to the guest's `guest_port`."""

    address: str
    host_port: int
    guest_port: int


@dataclass(frozen=True)
class Status:
    """What the whole sandbox uses now. `pid` is the supervisor's, on the machine where it runs."""

    pid: int
    uptime_ms: int
    commands: int
    processes: int
    cpu_ms: int
    memory_bytes: int
    disk_bytes: int
    memory_limit: int | None
    paused: bool = False


@dataclass(frozen=True)
class SandboxInfo:
    """One of `Sandbox.list()`. `status` is None if the sandbox was too busy to answer."""

    id: str
    metadata: Mapping[str, str]
    status: Status | None


@dataclass(frozen=True)
class CommandInfo:
    """One of `commands.list()`. If it is not `running`, its `processes` are those that it has left."""

    id: int
    pid: int
    arguments: tuple[str, ...]
    running: bool
    background: bool
    processes: int


@dataclass(frozen=True)
class FileEvent:
    """`kind` is `created`, `modified`, `attributes` or `removed`, and `path` starts at the watched folder.

    `overflow`, with no path, says that events were lost: look at the folder afresh.
    """

    kind: str
    path: str
    is_folder: bool
