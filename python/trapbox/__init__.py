"""Run untrusted commands and Python code in trapbox sandboxes.

from trapbox import Sandbox

with Sandbox(memory="512M") as box:
    print(box.commands.run("uname").stdout)
    print(box.run_code("6 * 7").text)
"""

from .cells import Context
from .commands import AsyncProcess, Process
from .errors import ApplyRefused, SandboxEnded, StartError, TooLarge, TrapboxError
from .pool import AsyncPool, Pool
from .results import (
    Applied,
    Change,
    Changes,
    CommandResult,
    Denial,
    Execution,
    ExecutionError,
    FileInfo,
    NotListed,
    Patch,
    PublishedPort,
    Result,
    Status,
    Usage,
)
from .sandbox import AsyncSandbox, Sandbox

__all__ = [
    "Applied",
    "ApplyRefused",
    "AsyncPool",
    "AsyncProcess",
    "AsyncSandbox",
    "Change",
    "Changes",
    "CommandResult",
    "Context",
    "Denial",
    "Execution",
    "ExecutionError",
    "FileInfo",
    "NotListed",
    "Patch",
    "Pool",
    "Process",
    "PublishedPort",
    "Result",
    "Sandbox",
    "SandboxEnded",
    "StartError",
    "Status",
    "TooLarge",
    "TrapboxError",
    "Usage",
]
