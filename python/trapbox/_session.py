"""What the parts of one sandbox share. When the last of them is dropped it ends, or if detached is left."""

from __future__ import annotations

import json
import os
import warnings
import weakref
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ._connection import Connection
from ._settings import Seconds, Settings, current_folder, metadata_items, pairs_of, parse_seconds, policy_text
from ._waiting import deadline_after
from ._wire import Message
from .errors import SandboxEnded, SandboxNotFound, StartError, TrapboxError
from .results import SandboxInfo, Status

START_SECONDS = 120.0


def _secret_values(rules: str | list[str]) -> list[dict[str, object]]:
    names = {str(rule).strip().partition("@")[0] for rule in ([rules] if isinstance(rules, str) else rules)}
    return [{"name": name, "value": os.fsencode(os.environ[name])} for name in names if name in os.environ]


def status_of(message: Message) -> Status:
    message.memory_limit = message.memory_limit or None
    return Status(**vars(message))


async def list_sandboxes(settings: Settings, metadata: Mapping[str, object]) -> list[SandboxInfo]:
    request = {"metadata": metadata_items(metadata)}
    connection = Connection(settings.command, None)
    try:
        with await connection.open(list_sandboxes=request) as call:
            found = [response.sandbox async for response in call.responses() if response.sandbox]
    except SandboxEnded as ended:
        raise StartError(f"{os.path.basename(settings.command[0])} failed: {ended}") from None
    finally:
        await connection.close()
    return [
        SandboxInfo(each.id, pairs_of(each.metadata), each.status and status_of(each.status))
        for each in found
    ]


class Session:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._connection: Connection | None = None
        self._welcome: Message | None = None

    @property
    def started(self) -> bool:
        return self._connection is not None

    @property
    def was_welcomed(self) -> bool:
        return self._welcome is not None

    @property
    def connection(self) -> Connection:
        if self._connection is None:
            raise TrapboxError("the sandbox has not been started: use `async with`, or await start()")
        return self._connection

    @property
    def welcome(self) -> Message:
        if self._welcome is None:
            raise TrapboxError("the sandbox has not been started")
        return self._welcome

    def seconds(self, timeout: Seconds | None) -> float | None:
        return self.settings.timeout if timeout is None else parse_seconds(timeout)

    async def start(self) -> None:
        folder = None if self.settings.folder == current_folder() else self.settings.folder
        connection = self._connection = Connection(self.settings.command, folder)
        weakref.finalize(self, connection.abandon).atexit = False
        owner = os.getpid() if self.settings.local and not self.settings.is_shared else None
        try:
            call = await connection.open(b"", hello={**self.settings.hello, "owner_pid": owner})
            response = await call.next(deadline_after(START_SECONDS))
        except SandboxEnded as ended:
            raise StartError(f"{os.path.basename(self.settings.command[0])} failed: {ended}") from None
        except FileNotFoundError as error:
            raise SandboxNotFound(error.strerror) from None
        except OSError as error:
            raise StartError(error.strerror) from None
        except TrapboxError as error:
            raise StartError(str(error)) from None
        if response is None or response.welcome is None:
            connection.abandon(patience=0)
            raise StartError(f"no answer from {' '.join(self.settings.command)}")
        self._welcome = response.welcome
        for notice in response.welcome.notices:
            warnings.warn(notice, RuntimeWarning, stacklevel=1)
        connection.input_window = response.welcome.input_window
        if updates := json.loads(self.settings.updates):
            await self.update(updates)

    async def update(self, keys: Mapping[str, object]) -> None:
        text = policy_text(keys)
        plain: dict[str, Any] = json.loads(text)
        request = {"policy": text, "secret_values": _secret_values(plain.get("secret", []))}
        try:
            updated = (await self.connection.ask(update=request)).updated
        except StartError as error:
            raise ValueError(str(error)) from None
        vars(self.welcome).update(vars(updated))
        plain.pop("publish", None)  # only one sandbox can have a port
        updates = json.dumps({**json.loads(self.settings.updates), **plain})
        self.settings = replace(self.settings, updates=updates)
