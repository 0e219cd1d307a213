# mypy: enable-incomplete-feature=Unpack
"""`AsyncSandbox`, and `Sandbox`, which is the same with calls that block."""

from __future__ import annotations

import builtins
import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ._session import Session, list_sandboxes, status_of
from ._settings import (
    PROTOCOL_VERSION,
    AnyPath,
    Seconds,
    Settings,
    make_settings,
    pairs_of,
    parse_seconds,
    policy_keys,
    policy_text,
)
from ._streams import OutputCallback
from ._waiting import blocking, run_blocking
from ._wire import Message
from .cells import AsyncContexts, Context, Contexts, ResultCallback
from .commands import AsyncCommands, Commands
from .errors import SandboxEnded, SandboxNotFound, TooLarge
from .files import AsyncFiles, Files, encode_path
from .results import Applied, Change, Changes, Execution, NotListed, Patch, PublishedPort, SandboxInfo, Status

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._keywords import ForkKeywords, SandboxKeywords, ServerKeywords, UpdateKeywords

MAX_ID_LENGTH = 64
MAX_CHANGES = 500_000
MAX_PATCH_BYTES = 256 << 20
# What a fork can change: in its policy, or by an update before anything runs, which replaces a list.
FORK_KEYS = {
    "timeout",
    "idle-timeout",
    "cpu-time",
    "memory",
    "disk",
    "max-output",
    "pids",
    "cpus",
    "files",
    "stack",
    "metadata",
}


def _change(change: Message, counted: bool) -> Change:
    texts = {
        "path": os.fsdecode(change.path),
        "risk": change.risk or None,
        "never_applied": change.never_applied or None,
    }
    unknown = {} if counted else dict.fromkeys(("lines_added", "lines_removed", "binary"))
    return Change(**{**vars(change), **texts, **unknown})


def _not_listed(report: Message | None) -> NotListed:
    return NotListed(**vars(report.not_listed)) if report and report.not_listed else NotListed()


def _paths(paths: AnyPath | Sequence[AnyPath]) -> list[bytes]:
    return [encode_path(path) for path in ([paths] if isinstance(paths, (str, os.PathLike)) else paths)]


def _tag(tag: str) -> dict[str, str]:
    if not isinstance(tag, str):
        raise TypeError(f"a tag is a str, not {type(tag).__name__}")
    if not tag or "\0" in tag:
        raise ValueError(f"{tag!r} cannot name a snapshot")
    return {"tag": tag}


def _diff_request(paths: Sequence[AnyPath], all: bool, since: str | None) -> dict[str, Any]:
    return {"paths": _paths(paths), "all": all, "since": None if since is None else _tag(since)["tag"]}


class AsyncSandbox:
    """A sandbox that lasts until it is closed or dropped, or until this process ends.

    Enter it with `async with`, or await `start()`. It has no workspace and no network, 512M of memory,
    256M of disk and 64 pids, and each command may take 60 seconds and print 10M. Any policy key, with "_"
    for "-", changes that. The other keywords are:

    timeout   for each command or piece of code
    lifetime  for the whole sandbox
    detach    it outlives this process, until `kill()`, its `lifetime` or its `idle_timeout`
    policy    a policy file, which the keywords add to
    python    the guest's interpreter for `run_code`
    preload   modules to import now, and whenever Python has to be started again
    launcher  what to put before `trapbox serve --stdio`, such as ["ssh", "host"]
    binary    the trapbox program
    """

    def __init__(self, **options: Unpack[SandboxKeywords]) -> None:
        self._set_up(make_settings(**options))

    def _set_up(self, settings: Settings) -> None:
        self._session = Session(settings)
        self.contexts = AsyncContexts(self._session)
        self.commands = AsyncCommands(self._session)
        self.files = AsyncFiles(self._session)

    @classmethod
    def _from_settings(cls, settings: Settings) -> AsyncSandbox:
        box = cls.__new__(cls)
        box._set_up(settings)
        return box

    async def start(self) -> AsyncSandbox:
        """Start the sandbox, unless that has been done."""
        if not self._session.started:
            try:
                await self._session.start()
                await self.contexts._set_up_python()
            except BaseException:
                await (self.close() if self._session.settings.hello.get("connect") else self.kill())
                raise
        return self

    @classmethod
    async def connect(
        cls, id: str, *, timeout: Seconds | None = None, **options: Unpack[ServerKeywords]
    ) -> AsyncSandbox:
        """Join a detached sandbox, or one from `trapbox start`. Raises SandboxNotFound."""
        return await cls._connect(make_settings(timeout=timeout, **options), id)

    @classmethod
    async def _connect(cls, settings: Settings, id: str) -> AsyncSandbox:
        if not isinstance(id, str):
            raise TypeError(f"an id is a str, not {type(id).__name__}")
        if not (id and id.isprintable() and len(id) <= MAX_ID_LENGTH):
            raise SandboxNotFound(f"no sandbox is named {id[:MAX_ID_LENGTH]!r}")
        hello = {"version": PROTOCOL_VERSION, "connect": id}
        plain = replace(settings, hello=hello, python="python3", preload=None, updates="{}")
        return await cls._from_settings(plain).start()

    @staticmethod
    async def list(
        metadata: Mapping[str, str | int] | None = None, **options: Unpack[ServerKeywords]
    ) -> builtins.list[SandboxInfo]:
        """The sandboxes that can be connected to, or those of them that have all of METADATA."""
        return await list_sandboxes(make_settings(**options), metadata or {})

    async def close(self) -> None:
        """Leave a detached or connected sandbox running. Any other is ended, as by `kill()`."""
        if self._session.started:
            await self._session.connection.close()

    async def kill(self) -> None:
        """End every process. Unless the sandbox has a `keep` name, its files and snapshots are dropped."""
        session = self._session
        try:
            if session.was_welcomed and session.settings.is_shared:
                with suppress(SandboxEnded, SandboxNotFound):
                    await self._stop_shared()
            elif self.alive and session.settings.hello.get("detach"):
                # Its start was cut short. The server takes this as soon as there is a sandbox.
                with suppress(SandboxEnded):
                    await session.connection.open(stop={})
        finally:
            await self.close()

    async def _stop_shared(self) -> None:
        if self.alive:
            await self._session.connection.ask(stop={})
            return
        again = await self._connect(self._session.settings, self.id)
        # Another sandbox may have taken the name since.
        await (again.kill() if again._session.welcome.run == self._session.welcome.run else again.close())

    async def pause(self) -> None:
        """Freeze every process, in memory. Files can still be read, and all timeouts go on."""
        await self._session.connection.ask(pause={})

    async def resume(self) -> None:
        await self._session.connection.ask(resume={})

    async def __aenter__(self) -> AsyncSandbox:
        return await self.start()

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def __reduce__(self) -> str:
        raise TypeError("a sandbox cannot be copied or sent to another process; see fork() and connect()")

    @property
    def alive(self) -> bool:
        return self._session.started and self._session.connection.alive

    @property
    def id(self) -> str:
        """For `connect()`, and its name on the command line. Empty unless it is detached or kept."""
        return str(self._session.welcome.name)

    @property
    def metadata(self) -> dict[str, str]:
        return pairs_of(self._session.welcome.metadata)

    @property
    def workdir(self) -> str:
        """Where commands start: /work, or the workspace."""
        return os.fsdecode(self._session.welcome.workdir)

    @property
    def published(self) -> builtins.list[PublishedPort]:
        """The host's ports that lead here, with the number that was picked for each `publish="0:PORT"`."""
        return [PublishedPort(**vars(port)) for port in self._session.welcome.published]

    async def update(self, **options: Unpack[UpdateKeywords]) -> None:
        """Change the network's rules, the published ports, the secrets or the limits while it runs.

        A list replaces that list, `[]` empties it, and what is not named stays. Connections that are no
        longer allowed are cut. Raises ValueError, having changed nothing, if any of it cannot be had.
        """
        timeout, lifetime = options.pop("timeout", None), options.pop("lifetime", None)
        seconds = None if timeout is None else parse_seconds(timeout)
        await self._session.update(policy_keys(lifetime, options))
        if timeout is not None:
            self._session.settings = replace(self._session.settings, timeout=seconds)

    async def status(self) -> Status:
        return status_of((await self._session.connection.ask(status={})).status)

    async def run_code(
        self,
        code: str,
        *,
        language: str | None = None,
        context: Context | str | None = None,
        timeout: Seconds | None = None,
        on_stdout: OutputCallback | None = None,
        on_stderr: OutputCallback | None = None,
        on_result: ResultCallback | None = None,
    ) -> Execution:
        """Run code, as a notebook runs a cell. Its errors are in the result, not raised.

        LANGUAGE is "python", "javascript" or "bash". CONTEXT is one from `contexts.create()`, or its name.
        """
        return await self.contexts._run(code, language, context, timeout, (on_stdout, on_stderr, on_result))

    async def reset_code(self, context: Context | str = "python") -> None:
        """End the interpreter of a language or a context, with its variables, modules and children."""
        await self.contexts.reset(context)

    async def snapshot(self, tag: str | None = None) -> str:
        """Save the files, and return the tag. Processes and `run_code`'s variables are not saved."""
        response = await self._session.connection.ask(snapshot={} if tag is None else _tag(tag))
        return str(response.snapshot.tag)

    async def restore(self, tag: str) -> None:
        """Put the files back as they were. Processes go on, and `run_code` keeps its variables."""
        await self._session.connection.ask(restore=_tag(tag))

    async def snapshots(self) -> builtins.list[str]:
        """The tags, oldest first."""
        return [snapshot.tag for snapshot in await self._snapshots()]

    async def _snapshots(self) -> builtins.list[Message]:
        with await self._session.connection.open(list_snapshots={}) as call:
            pages = [response.snapshots async for response in call.responses() if response.snapshots]
        return [snapshot for page in pages for snapshot in page.snapshots]

    async def remove_snapshot(self, tag: str) -> None:
        await self._session.connection.ask(remove_snapshot=_tag(tag))

    async def fork(self, tag: str | None = None, **changes: Unpack[ForkKeywords]) -> AsyncSandbox:
        """Start another sandbox with a copy of the files, as they are now or at TAG.

        It has the same policy but for CHANGES, which are as for `update()`. It has no metadata and is not
        detached, unless they say so.
        """
        if tag is not None:
            for snapshot in await self._snapshots():
                if snapshot.tag == tag:
                    return await self._start_from(snapshot.source, dict(changes))
            raise KeyError(f"there is no snapshot {tag!r}")
        snapshot = (await self._session.connection.ask(snapshot={})).snapshot
        try:
            return await self._start_from(snapshot.source, dict(changes))
        finally:
            with suppress(SandboxEnded):
                await self.remove_snapshot(snapshot.tag)

    async def _start_from(self, source: str, changes: dict[str, Any]) -> AsyncSandbox:
        settings = self._session.settings
        if (timeout := changes.pop("timeout", None)) is not None:
            settings = replace(settings, timeout=parse_seconds(timeout))
        detach = changes.pop("detach", False) or None
        keys = policy_keys(changes.pop("lifetime", None), changes)
        # The server has the policy of a shared one, with what other clients have changed.
        # With `rm` the copy has an id, and so the server has its policy in turn.
        hello = settings.hello
        if settings.is_shared or "defaults" not in hello:
            hello = {"version": PROTOCOL_VERSION, "policy": policy_text({"rm": True})}
        else:
            keys = {**json.loads(settings.updates), **keys}
        policy: dict[str, object] = {**json.loads(hello["policy"]), "metadata": [], "from": source}
        policy.update({key: keys.pop(key) for key in FORK_KEYS & keys.keys()})
        # The tag may have moved since this one started.
        if self._session.welcome.image:
            policy["image"] = os.fsdecode(self._session.welcome.image)
        hello = {**hello, "policy": policy_text(policy), "is_copy": True, "detach": detach}
        return await self._from_settings(replace(settings, hello=hello, updates=policy_text(keys))).start()

    async def diff(
        self, *paths: AnyPath, all: bool = False, since: str | None = None, stat: bool = False
    ) -> Changes:
        """The changes to the workspace and to `cow` mounts, or those at or below PATHS.

        ALL adds `.git`, what git ignores and a `rootfs`; without it the result's `not_listed` counts those.
        SINCE compares with that snapshot, and not with the host. STAT counts the lines of each change.
        """
        request: dict[str, object] = {**_diff_request(paths, all, since), "stat": stat or None}
        changes = Changes()
        with await self._session.connection.open(diff=request) as call:
            async for response in call.responses():
                page = response.changes.changes if response.changes else ()
                changes.extend(_change(change, stat) for change in page)
                changes.not_listed = _not_listed(response.changes)
                if len(changes) > MAX_CHANGES:
                    raise TooLarge(f"there are more than {MAX_CHANGES} changes")
        return changes

    async def patch(self, *paths: AnyPath, all: bool = False, since: str | None = None) -> Patch:
        """The same changes, binary files included, as a patch for `git apply`.

        Text files need not be UTF-8, so `encode(errors="surrogateescape")` gives the exact bytes.
        """
        request: dict[str, object] = {**_diff_request(paths, all, since), "patch": True}
        data, not_listed = bytearray(), NotListed()
        with await self._session.connection.open(diff=request) as call:
            call.expect_output(2 * MAX_PATCH_BYTES)
            async for response in call.responses():
                data += response.output.data if response.output else b""
                not_listed = not_listed or _not_listed(response.changes)
                if len(data) > MAX_PATCH_BYTES:
                    raise TooLarge(f"the patch has more than {MAX_PATCH_BYTES} bytes")
        patch = Patch(data.decode(errors="surrogateescape"))
        patch.not_listed = not_listed
        return patch

    async def apply(
        self,
        paths: AnyPath | Sequence[AnyPath] | None = None,
        *,
        all: bool = False,
        overwrite: bool = False,
        allow_risky: AnyPath | Sequence[AnyPath] = (),
        exclude: str | Sequence[str] = (),
    ) -> Applied:
        """Write what `diff` lists, or the part at or below PATHS, to the host. Return the count of changes.

        What matches a glob in EXCLUDE, written as in `.gitignore`, stays in the sandbox.
        Raises ApplyRefused, having changed nothing, if a file changed on the host or a change is risky.
        """
        chosen = None if paths is None else _paths(paths)
        if chosen == []:  # a filter that let nothing through must not come to mean everything
            return Applied(0)
        request = {
            "paths": chosen,
            "all": all,
            "overwrite": overwrite,
            "allow_risky": _paths(allow_risky),
            "exclude": _paths(exclude),
        }
        report = (await self._session.connection.ask(apply=request)).applied
        applied = Applied(report.count)
        applied.not_listed = _not_listed(report)
        return applied

    async def revert(self, *paths: AnyPath) -> None:
        """Drop the changes at or below PATHS, which then show the host's files again."""
        if not paths:
            raise ValueError("revert needs a path; '.' is the whole workspace")
        await self._session.connection.ask(revert={"paths": _paths(paths)})


class Sandbox:
    """A sandbox whose calls block. It starts at once, and takes the keywords of `AsyncSandbox`.

    Several threads may use it at a time.
    """

    def __init__(self, **options: Unpack[SandboxKeywords]) -> None:
        self._set_up(run_blocking(AsyncSandbox(**options).start()))

    def _set_up(self, inner: AsyncSandbox) -> None:
        self._inner = inner
        self.commands = Commands(inner.commands)
        self.files = Files(inner.files)
        self.contexts = Contexts(inner.contexts)

    @classmethod
    def _around(cls, inner: AsyncSandbox) -> Sandbox:
        box = cls.__new__(cls)
        box._set_up(inner)
        return box

    @classmethod
    def connect(
        cls, id: str, *, timeout: Seconds | None = None, **options: Unpack[ServerKeywords]
    ) -> Sandbox:
        """Join a detached sandbox, or one from `trapbox start`. Raises SandboxNotFound."""
        return cls._around(run_blocking(AsyncSandbox.connect(id, timeout=timeout, **options)))

    @staticmethod
    def list(
        metadata: Mapping[str, str | int] | None = None, **options: Unpack[ServerKeywords]
    ) -> builtins.list[SandboxInfo]:
        """The sandboxes that can be connected to, or those of them that have all of METADATA."""
        return run_blocking(AsyncSandbox.list(metadata, **options))

    def __enter__(self) -> Sandbox:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> str:
        return self._inner.__reduce__()

    @property
    def alive(self) -> bool:
        return self._inner.alive

    @property
    def id(self) -> str:
        """For `connect()`, and its name on the command line. Empty unless it is detached or kept."""
        return self._inner.id

    @property
    def metadata(self) -> dict[str, str]:
        return self._inner.metadata

    @property
    def workdir(self) -> str:
        """Where commands start: /work, or the workspace."""
        return self._inner.workdir

    @property
    def published(self) -> builtins.list[PublishedPort]:
        """The host's ports that lead here, with the number that was picked for each `publish="0:PORT"`."""
        return self._inner.published

    def fork(self, tag: str | None = None, **changes: Unpack[ForkKeywords]) -> Sandbox:
        """See `AsyncSandbox.fork`."""
        return self._around(run_blocking(self._inner.fork(tag, **changes)))

    close = blocking(AsyncSandbox.close)
    kill = blocking(AsyncSandbox.kill)
    pause = blocking(AsyncSandbox.pause)
    resume = blocking(AsyncSandbox.resume)
    update = blocking(AsyncSandbox.update)
    status = blocking(AsyncSandbox.status)
    run_code = blocking(AsyncSandbox.run_code)
    reset_code = blocking(AsyncSandbox.reset_code)
    snapshot = blocking(AsyncSandbox.snapshot)
    restore = blocking(AsyncSandbox.restore)
    snapshots = blocking(AsyncSandbox.snapshots)
    remove_snapshot = blocking(AsyncSandbox.remove_snapshot)
    diff = blocking(AsyncSandbox.diff)
    patch = blocking(AsyncSandbox.patch)
    apply = blocking(AsyncSandbox.apply)
    revert = blocking(AsyncSandbox.revert)
