"""What the package raises. A file operation that fails raises the matching `OSError` instead."""

from __future__ import annotations


class TrapboxError(Exception):
    """The base of the others."""


class StartError(TrapboxError):
    """The sandbox, or its Python, could not be started: a bad policy, no binary, a failed launcher."""


class SandboxEnded(TrapboxError):
    """The sandbox is gone. `reason` is `stopped`, a limit such as `idle`, `kill-on`, or `error`."""

    def __init__(self, message: str, reason: str = "error") -> None:
        super().__init__(message)
        self.reason = reason


class SandboxNotFound(TrapboxError):
    """No sandbox with that id is running."""


class SandboxPaused(TrapboxError):
    """A paused sandbox starts no command and changes no file until `resume()`."""


class ApplyRefused(TrapboxError):
    """`apply` or `download` met a conflict or a risky file, and changed nothing."""


class TooLarge(TrapboxError):
    """A file, listing or patch is larger than the caller agreed to hold in memory."""
