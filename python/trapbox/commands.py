# mypy: enable-incomplete-feature=Unpack
"""`box.commands`: programs in the sandbox, in the foreground or the background."""

from __future__ import annotations

import math
import os
import signal
import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Union, overload

from ._connection import OUTPUT_WINDOW, Call
from ._session import Session
from ._settings import AnyPath, Seconds, Size, parse_size
from ._streams import (
    DATA_TYPES,
    Capture,
    Data,
    OutputCallback,
    Source,
    as_bytes,
    check_source,
    denials_of,
    feed,
    usage_of,
)
from ._waiting import Outcome, Turns, blocking, deadline_after, in_background, run_blocking
from ._wire import ENUMS, Message
from .results import CommandResult

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._keywords import RunKeywords

Command = Union[str, bytes, Sequence[AnyPath]]

NO_OUTPUT_LIMIT = (1 << 64) - 1
# How long after a timeout a silent server is given up, as when a launcher's network is down.
SILENCE_SECONDS = 60.0
DROPS_OUTPUT = "what the command left running goes on, but its later output is dropped"
TARGETS = ENUMS["Signal.Target"]


def _encode(words: Sequence[AnyPath | bytes], what: str) -> list[bytes]:
    encoded = [os.fsencode(word) for word in words]
    if any(b"\0" in word for word in encoded):
        raise ValueError(f"{what} cannot hold a NUL")
    return encoded


def _environment(variables: Mapping[str, str]) -> list[bytes]:
    for name, value in variables.items():
        if not name or "=" in name or not isinstance(value, str):
            raise ValueError(f"env: {name!r} needs a name without '=', and a str as its value")
    return _encode([f"{name}={value}" for name, value in variables.items()], "a variable")


class AsyncProcess:
    """A command that runs in the background. Its output is read, and its callbacks called, all the while."""

    def __init__(self, session: Session, call: Call, seconds: float | None, output: list[Capture]) -> None:
        self.pid = 0
        self._session = session  # keeps the sandbox alive
        self._call = call
        self._deadline = deadline_after(seconds)
        self._output = output
        self._input_turn = Turns()
        self._input_open = False
        self._input_failure: Exception | None = None
        self._outcome: Outcome[CommandResult | BaseException] = Outcome()

    @property
    def running(self) -> bool:
        return not self._outcome.is_set

    @property
    def stdout(self) -> str:
        """What it has printed so far."""
        return bytes(self._output[0].data).decode(errors="replace")

    @property
    def stderr(self) -> str:
        return bytes(self._output[1].data).decode(errors="replace")

    async def wait(self, timeout: float | None = None) -> CommandResult:
        """Wait for the end. After TIMEOUT seconds raise TimeoutError, and leave the command running."""
        self._call.connection.check_owner()
        outcome = await self._outcome.wait(deadline_after(timeout))
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome

    async def kill(self) -> None:
        """Kill the command and all that it started. Its reason is then `cancelled`."""
        self._call.tell(cancel={})

    async def send_signal(self, number: int) -> None:
        """Signal the command's process group, as a terminal does."""
        if not 0 < number < signal.NSIG:
            raise ValueError(f"{number} is not a signal")
        self._call.tell(signal={"number": number, "target": TARGETS["GROUP"]})

    async def send_stdin(self, data: Data) -> None:
        """Write to a command that was started with `stdin=True`. Waits while the command does not read."""
        async with self._input_turn:
            if not self._input_open:
                raise ValueError("stdin is not open: start the command with stdin=True")
            if not await self._call.write(as_bytes(data)):
                raise BrokenPipeError("the command has ended")

    async def close_stdin(self) -> None:
        async with self._input_turn:
            if self._input_open:
                self._input_open = False
                self._call.tell(input={"end": True})

    async def _begin(self, stdin: Source | bool) -> None:
        if isinstance(stdin, bool):
            self._input_open = stdin
        elif (
            isinstance(stdin, DATA_TYPES)
            and len(stdin := as_bytes(stdin)) <= self._call.connection.input_window
        ):
            await feed(self._call, stdin)
        else:
            in_background(self._feed(stdin))

    async def _feed(self, source: Source) -> None:
        try:
            await feed(self._call, source)
        except Exception as error:  # the command must not take part of its input for all of it
            self._input_failure = error
            await self.kill()

    async def _receive(self) -> Message:
        limit = self._deadline and max(self._deadline, time.monotonic()) + SILENCE_SECONDS
        response = await self._call.next(limit)
        if response is None:
            self._call.connection.abandon("the server stopped answering", patience=0)
            raise self._call.connection.ended()
        return response

    async def _collect(self, response: Message) -> CommandResult:
        with self._call:
            while not response.last:
                if response.output:
                    await self._output[bool(response.output.stream)].add(response.output.data)
                response = await self._receive()
        for capture in self._output:
            await capture.add(b"", final=True)
        if self._input_failure:
            raise self._input_failure
        stdout, stderr = self._output
        drops_output = bool(response.exit.drops_output)
        return CommandResult(
            exit_code=response.exit.exit_code,
            reason=response.exit.reason,
            stdout_bytes=bytes(stdout.data),
            stderr_bytes=bytes(stderr.data),
            signal=response.exit.signal or None,
            message=response.exit.message or (DROPS_OUTPUT if drops_output else ""),
            truncated=stdout.truncated or stderr.truncated or drops_output,
            denials=denials_of(response.exit),
            hints=response.exit.hints,
            usage=usage_of(response.exit),
        )

    async def _collect_in_background(self, first: Message) -> None:
        try:
            self._outcome.set(await self._collect(first))
        except BaseException as error:  # `wait` raises it
            self._outcome.set(error)


class Process:
    """A command that runs in the background. A thread reads its output, and calls its callbacks."""

    def __init__(self, inner: AsyncProcess) -> None:
        self._inner = inner
        self.pid = inner.pid

    @property
    def running(self) -> bool:
        return self._inner.running

    @property
    def stdout(self) -> str:
        """What it has printed so far."""
        return self._inner.stdout

    @property
    def stderr(self) -> str:
        return self._inner.stderr

    wait = blocking(AsyncProcess.wait)
    kill = blocking(AsyncProcess.kill)
    send_signal = blocking(AsyncProcess.send_signal)
    send_stdin = blocking(AsyncProcess.send_stdin)
    close_stdin = blocking(AsyncProcess.close_stdin)


class AsyncCommands:
    def __init__(self, session: Session) -> None:
        self._session = session

    @overload
    async def run(
        self, command: Command, *, background: Literal[False] = False, **options: Unpack[RunKeywords]
    ) -> CommandResult: ...

    @overload
    async def run(
        self, command: Command, *, background: Literal[True], **options: Unpack[RunKeywords]
    ) -> AsyncProcess: ...

    async def run(
        self,
        command: Command,
        *,
        background: bool = False,
        timeout: Seconds | None = None,
        stdin: Source | bool | None = None,
        cwd: AnyPath | None = None,
        env: Mapping[str, str] | None = None,
        on_stdout: OutputCallback | None = None,
        on_stderr: OutputCallback | None = None,
        max_output: Size | None = None,
    ) -> CommandResult | AsyncProcess:
        """Run a string with `sh -c`, or a list as it is. A failure or a timeout is only a result.

        TIMEOUT is by default the sandbox's, and in the background none. STDIN is text, bytes, an open file
        or an iterable of chunks; in the background, True keeps it open for `send_stdin`.
        """
        if stdin is True and not background:
            raise ValueError("stdin=True needs background=True")
        stdin = False if stdin is None else stdin
        if not isinstance(stdin, bool):
            check_source(stdin)
        seconds = None if background and timeout is None else self._session.seconds(timeout)
        request = {
            "arguments": _encode(
                ["/bin/sh", "-c", command] if isinstance(command, (str, bytes)) else command, "a command"
            ),
            "environment": _environment(env or {}),
            "workdir": _encode([cwd], "cwd")[0] if cwd else None,
            "timeout_ms": seconds and math.ceil(seconds * 1000),
            "stdin": stdin is not False,
            "window": OUTPUT_WINDOW,
            "max_output": None
            if max_output is None
            else parse_size(max_output, "max_output") or NO_OUTPUT_LIMIT,
        }
        if not request["arguments"]:
            raise ValueError("the command is empty")
        call = await self._session.connection.open(exec=request)
        process = AsyncProcess(self._session, call, seconds, [Capture(on_stdout), Capture(on_stderr)])
        try:
            await process._begin(stdin)
            first = await process._receive()
        except BaseException:
            call.give_up()
            raise
        if not background:
            return await process._collect(first)
        process.pid = first.started.pid if first.started else 0
        in_background(process._collect_in_background(first))
        return process


class Commands:
    def __init__(self, inner: AsyncCommands) -> None:
        self._inner = inner

    @overload
    def run(
        self, command: Command, *, background: Literal[False] = False, **options: Unpack[RunKeywords]
    ) -> CommandResult: ...

    @overload
    def run(
        self, command: Command, *, background: Literal[True], **options: Unpack[RunKeywords]
    ) -> Process: ...

    def run(self, command: Command, **options: Any) -> CommandResult | Process:
        """See `AsyncCommands.run`."""
        result: CommandResult | AsyncProcess = run_blocking(self._inner.run(command, **options))
        return Process(result) if isinstance(result, AsyncProcess) else result
