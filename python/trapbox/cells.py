"""Cells of code, and the contexts that hold their variables. The server runs them; this only asks."""

from __future__ import annotations

import math
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from . import commands
from ._connection import OUTPUT_WINDOW, Call
from ._session import Session
from ._settings import AnyPath, Seconds
from ._streams import Capture, OutputCallback, denials_of, usage_of
from ._waiting import blocking, blocking_thread, call_back, deadline_after
from ._wire import Message
from .errors import TrapboxError
from .results import Execution, ExecutionError, Result

FIRST_CODE_BYTES = 512 << 10
MAX_DISPLAY_BYTES = 68 << 20
ResultCallback = Callable[[Result], object]


@dataclass(frozen=True)
class Context:
    """An interpreter with variables of its own. Every client of the sandbox can use it by its name."""

    name: str
    language: str
    workdir: str


def _context(message: Message) -> Context:
    return Context(message.name, message.language, os.fsdecode(message.workdir))


def _name(context: Context | str) -> str:
    if not isinstance(context, (Context, str)):
        raise TypeError(f"expected a Context or its name, not {type(context).__name__}")
    return context.name if isinstance(context, Context) else context


async def _receive(call: Call) -> Message:
    """A cell may wait or run for any time, so silence only makes us ask if the server is there."""
    while (response := await call.next(deadline_after(commands.SILENCE_SECONDS))) is None:
        with await call.connection.open(status={}) as probe:
            if await probe.next(deadline_after(commands.SILENCE_SECONDS)) is None:
                call.connection.abandon("the server stopped answering", patience=0)
                raise call.connection.ended()
    return response


class _Results:
    """Joins the parts of a cell's results."""

    def __init__(self, callback: ResultCallback | None) -> None:
        self.whole: list[Result] = []
        self._callback = callback
        self._forms: dict[str, bytearray] = {}
        self._size = 0

    async def add(self, part: Message) -> None:
        self._size += len(part.data)
        if self._size > MAX_DISPLAY_BYTES:
            raise TrapboxError("the server sent more results than a cell can have")
        if part.begins:
            self._forms = {}
        self._forms.setdefault(part.type, bytearray()).extend(part.data)
        if part.ends:
            self.whole.append(
                Result({kind: bytes(data) for kind, data in self._forms.items()}, part.is_value)
            )
            if self._callback:
                await call_back(self._callback, self.whole[-1])


def _execution(verdict: Message, results: list[Result], stdout: Capture, stderr: Capture) -> Execution:
    error = verdict.error and [part.decode(errors="replace") for part in vars(verdict.error).values()]
    return Execution(
        text=next((result.text for result in results if result.is_value), None),
        stdout=stdout.data.decode(errors="replace"),
        stderr=stderr.data.decode(errors="replace"),
        error=ExecutionError(*error) if error else None,
        images=tuple(result.png for result in results if result.png),
        reason=verdict.reason,
        state_lost=verdict.state_lost,
        truncated=verdict.truncated or stdout.truncated or stderr.truncated,
        denials=denials_of(verdict),
        hints=verdict.hints,
        usage=usage_of(verdict),
        results=tuple(results),
    )


class AsyncContexts:
    """`box.contexts`. Each language has a context of its own name, which its first cell makes."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._blocked: set[tuple[int | None, str]] = set()  # the threads that wait for a cell, and where

    async def create(
        self,
        name: str | None = None,
        *,
        language: str = "python",
        program: AnyPath | None = None,
        workdir: AnyPath | None = None,
        env: Mapping[str, str] | None = None,
        preload: Sequence[str] = (),
    ) -> Context:
        """Start another interpreter. PROGRAM is by default python3, node or bash."""
        if isinstance(preload, str):
            raise TypeError(f"preload takes a list, such as {preload.split()!r}")
        settings = {
            "name": name,
            "language": language,
            "program": program and os.fsencode(program),
            "workdir": workdir and os.fsencode(workdir),
            "environment": [os.fsencode(f"{key}={value}") for key, value in (env or {}).items()],
            "preload": preload,
            "starts_now": True,
        }
        return _context((await self._session.connection.ask(open_context=settings)).context)

    async def list(self) -> Sequence[Context]:
        """Oldest first."""
        return [*map(_context, (await self._session.connection.ask(list_contexts={})).contexts.contexts)]

    async def reset(self, context: Context | str) -> None:
        """End its interpreter, with its variables, its children and any cell that it is running."""
        await self._session.connection.ask(reset_context={"name": _name(context)})

    async def remove(self, context: Context | str) -> None:
        await self._session.connection.ask(remove_context={"name": _name(context)})

    async def _set_up_python(self) -> None:
        settings = self._session.settings
        if settings.python != "python3" or settings.preload is not None:
            context = {
                "name": "python",
                "program": os.fsencode(settings.python),
                "preload": settings.preload,
                "starts_now": settings.preload is not None,
            }
            await self._session.connection.ask(open_context=context)

    async def _run(
        self,
        code: str,
        language: str | None,
        context: Context | str | None,
        timeout: Seconds | None,
        callbacks: tuple[OutputCallback | None, OutputCallback | None, ResultCallback | None],
    ) -> Execution:
        if not isinstance(code, str):
            raise TypeError(f"the code must be a str, not {type(code).__name__}")
        data, seconds = code.encode(errors="surrogatepass"), self._session.seconds(timeout)
        name = None if context is None else _name(context)
        request = {
            "code": data[:FIRST_CODE_BYTES],
            "more_bytes": max(len(data) - FIRST_CODE_BYTES, 0) or None,
            "context": name,
            "language": language,
            "timeout_ms": seconds and math.ceil(seconds * 1000),
            "window": OUTPUT_WINDOW,
        }
        place = name or language or "python"
        if (threading.get_ident(), place) in self._blocked:
            raise TrapboxError("a callback of run_code cannot use the same context, which is busy")
        output, results = (Capture(callbacks[0]), Capture(callbacks[1])), _Results(callbacks[2])
        self._blocked.add(waiter := (blocking_thread(), place))
        try:
            with await self._session.connection.open(run_code=request) as call:
                await call.write(data[FIRST_CODE_BYTES:])
                while not (response := await _receive(call)).last:
                    if response.output:
                        await output[response.output.stream].add(response.output.data)
                    elif response.display:
                        await results.add(response.display)
        finally:
            self._blocked.discard(waiter)
        for capture in output:
            await capture.add(b"", final=True)
        return _execution(response.executed, results.whole, *output)


class Contexts:
    """`box.contexts`, with calls that block."""

    def __init__(self, inner: AsyncContexts) -> None:
        self._inner = inner

    create = blocking(AsyncContexts.create)
    list = blocking(AsyncContexts.list)
    reset = blocking(AsyncContexts.reset)
    remove = blocking(AsyncContexts.remove)
