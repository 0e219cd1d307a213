"""The types of `**options`. Only type checkers read this.

A module that uses them opens with a comment for mypy, which before 1.7 takes `Unpack` only on request.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TypedDict

from ._policy_keywords import PolicyKeywords
from ._settings import AnyPath, OneOrMore, Pairs, Seconds, Size
from ._streams import OutputCallback, Source


class CommonKeywords(PolicyKeywords, total=False):
    timeout: Seconds | None
    """For each command or piece of code."""
    lifetime: Seconds | None
    """For the whole sandbox."""
    policy: AnyPath | None
    python: AnyPath
    launcher: Sequence[str]
    binary: AnyPath | None


class SandboxKeywords(CommonKeywords, total=False):
    preload: Sequence[str] | None
    detach: bool
    """It outlives this process, and `connect(box.id)` finds it again."""


class ServerKeywords(TypedDict, total=False):
    launcher: Sequence[str]
    binary: AnyPath | None


class PoolKeywords(CommonKeywords, total=False):
    preload: Sequence[str] | None
    memory_budget: Size


class RunKeywords(TypedDict, total=False):
    timeout: Seconds | None
    stdin: Source | bool | None
    cwd: AnyPath | None
    env: Mapping[str, str] | None
    on_stdout: OutputCallback | None
    on_stderr: OutputCallback | None
    max_output: Size | None
    cpu_time: Seconds | None
    memory: Size | None
    user: str | int | None
    pty: bool | tuple[int, int]
    leaves_nothing: bool


class UpdateKeywords(TypedDict, total=False):
    allow_net: OneOrMore[str] | None
    deny_net: OneOrMore[str] | None
    add_host: OneOrMore[str] | Pairs | None
    net_rate: int | str | None
    publish: OneOrMore[str] | None
    secret: OneOrMore[str] | None
    allow_http: OneOrMore[str] | None
    deny_http: OneOrMore[str] | None
    lifetime: Seconds | None
    """For the whole sandbox, counted from its start."""
    timeout: Seconds | None
    """For each later command or piece of code."""
    idle_timeout: Seconds | None
    cpu_time: Seconds | None
    memory: Size | None
    disk: Size | None
    max_output: Size | None
    pids: int | str | None


class ForkKeywords(UpdateKeywords, total=False):
    detach: bool
    metadata: Mapping[str, str | int] | None
    cpus: int | str | None
    files: int | str | None
    stack: Size | None
