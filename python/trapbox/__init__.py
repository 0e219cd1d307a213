"""Run untrusted commands and Python code in trapbox sandboxes.

from trapbox import Sandbox

with Sandbox(memory="512M") as box:
    print(box.commands.run("uname").stdout)
    print(box.run_code("6 * 7").text)
"""

from .cells import Context
from .commands import AsyncProcess, Process
from .errors import (
    ApplyRefused,
    SandboxEnded,
    SandboxNotFound,
    SandboxPaused,
    StartError,
    TooLarge,
    TrapboxError,
)
from .pool import AsyncPool, Pool
from .results import (
    Applied,
    Change,
    Changes,
    CommandInfo,
    CommandResult,
    Denial,
    Execution,
    ExecutionError,
    FileEvent,
    FileInfo,
    NotListed,
    Patch,
    PublishedPort,
    Result,
    SandboxInfo,
    Status,
    Usage,
)
from .sandbox import AsyncSandbox, Sandbox
from .watching import AsyncFolderWatch, FolderWatch

__all__ = [
    "Applied",
    "ApplyRefused",
    "AsyncFolderWatch",
    "AsyncPool",
    "AsyncProcess",
    "AsyncSandbox",
    "Change",
    "Changes",
    "CommandInfo",
    "CommandResult",
    "Context",
    "Denial",
    "Execution",
    "ExecutionError",
    "FileEvent",
    "FileInfo",
    "FolderWatch",
    "NotListed",
    "Patch",
    "Pool",
    "Process",
    "PublishedPort",
    "Result",
    "Sandbox",
    "SandboxEnded",
    "SandboxInfo",
    "SandboxNotFound",
    "SandboxPaused",
    "StartError",
    "Status",
    "TooLarge",
    "TrapboxError",
    "Usage",
]
