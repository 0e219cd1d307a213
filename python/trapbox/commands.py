# mypy: enable-incomplete-feature=Unpack
"""`box.commands`: programs in the sandbox, in the foreground or the background."""

from __future__ import annotations

import builtins
import math
import os
import signal
import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Union, overload

from ._connection import OUTPUT_WINDOW, Call
from ._session import Session
from ._settings import AnyPath, Seconds, Size, parse_seconds, parse_size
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
from .errors import TrapboxError
from .results import CommandInfo, CommandResult

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._keywords import RunKeywords

Command = Union[str, bytes, Sequence[AnyPath]]

# How long after a timeout a silent server is given up, as when a launcher's network is down.
SILENCE_SECONDS = 60.0
DROPS_OUTPUT = "what the command left running goes on, but its later output is dropped"
USUAL_TERMINAL = (24, 80)
MOST_OF_64_BITS = (1 << 64) - 1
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


def _terminal(rows: int, columns: int) -> dict[str, int]:
    if not (0 < rows < 1 << 16 and 0 < columns < 1 << 16):
        raise ValueError(f"a terminal cannot have {rows} rows and {columns} columns")
    return {"rows": rows, "columns": columns}


def _own_limits(cpu_time: Seconds | None, memory: Size | None) -> dict[str, int | None]:
    seconds = None if cpu_time is None else parse_seconds(cpu_time, "cpu_time")
    size = None if memory is None else parse_size(memory, "memory")
    return {
        "cpu_time_ms": math.ceil(seconds * 1000) if seconds else None,
        "memory_bytes": size and min(size, MOST_OF_64_BITS),
    }


def _user(user: str | int) -> str:
    # An empty one, or one that is cut at a NUL, would stand for the sandbox's own.
    if isinstance(user, bool) or not str(user).partition(":")[0] or "\0" in str(user):
        raise ValueError(f"user={user!r}: expected USER or USER:GROUP, as names or numbers")
    return str(user)


def _command_number(id: int) -> int:
    if not isinstance(id, int) or not 0 < id <= MOST_OF_64_BITS:
        raise ValueError(f"{id!r} is not the id of a command")
    return id


class AsyncProcess:
    """A command that runs in the background. Its output is read, and its callbacks called, all the while."""

    def __init__(self, session: Session, call: Call, seconds: float | None, output: list[Capture]) -> None:
        self.id = 0  # for `commands.attach` and `commands.kill`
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

    async def leave(self) -> None:
        """Stop following the command, which goes on. `commands.attach(id)` takes it up again."""
        self._call.tell(leave={})

    async def resize(self, rows: int, columns: int) -> None:
        """For a command that has a pty."""
        self._call.tell(resize=_terminal(rows, columns))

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
        if not response.exit:
            raise TrapboxError(f"the command has been left; commands.attach({self.id}) follows it again")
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

    def _follow(self, first: Message) -> AsyncProcess:
        if first.started:
            self.id, self.pid = first.started.command, first.started.pid
        # Nothing that befalls this client, such as the end of its event loop, may end the command.
        if self._session.settings.is_shared:
            self._call.farewell = "leave"
        in_background(self._collect_in_background(first))
        return self

    async def _collect_in_background(self, first: Message) -> None:
        try:
            self._outcome.set(await self._collect(first))
        except BaseException as error:  # `wait` raises it
            self._outcome.set(error)


class Process:
    """A command that runs in the background. A thread reads its output, and calls its callbacks."""

    def __init__(self, inner: AsyncProcess) -> None:
        self._inner = inner
        self.id = inner.id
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
    leave = blocking(AsyncProcess.leave)
    resize = blocking(AsyncProcess.resize)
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
        cpu_time: Seconds | None = None,
        memory: Size | None = None,
        user: str | int | None = None,
        pty: bool | tuple[int, int] = False,
        leaves_nothing: bool = False,
    ) -> CommandResult | AsyncProcess:
        """Run a string with `sh -c`, or a list as it is. A failure or a timeout is only a result.

        TIMEOUT is by default the sandbox's, and in the background none. STDIN is text, bytes, an open file
        or an iterable of chunks; in the background, True keeps it open for `send_stdin`.
        CPU_TIME and MEMORY are for the command and all that it starts, and LEAVES_NOTHING kills those when it
        ends. PTY gives it a terminal, or one of (rows, columns); all its output is then `stdout`.
        """
        if stdin is True and not background:
            raise ValueError("stdin=True needs background=True")
        if stdin is None:
            stdin = bool(pty) and background
        if pty and stdin is False:
            stdin = b""  # a terminal has no end of input but a typed one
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
            else parse_size(max_output, "max_output") or MOST_OF_64_BITS,
            **_own_limits(cpu_time, memory),
            "user": None if user is None else _user(user),
            "terminal": _terminal(*USUAL_TERMINAL if pty is True else pty) if pty else None,
            "background": background or None,
            "leaves_nothing": leaves_nothing or None,
        }
        if not request["arguments"]:
            raise ValueError("the command is empty")
        call = await self._session.connection.open(exec=request, hears_start=background)
        process = AsyncProcess(self._session, call, seconds, [Capture(on_stdout), Capture(on_stderr)])
        try:
            await process._begin(stdin)
            first = await process._receive()
        except BaseException:
            call.give_up()
            raise
        return process._follow(first) if background else await process._collect(first)

    async def attach(
        self, id: int, *, on_stdout: OutputCallback | None = None, on_stderr: OutputCallback | None = None
    ) -> AsyncProcess:
        """Follow a command that any client has started in the background, from its last 256 KiB of output."""
        request = {"command": _command_number(id), "window": OUTPUT_WINDOW}
        call = await self._session.connection.open(attach=request)
        call.farewell = "leave"
        process = AsyncProcess(self._session, call, None, [Capture(on_stdout), Capture(on_stderr)])
        try:
            first = await call.receive()
        except BaseException:
            call.give_up()
            raise
        process._input_open = first.started.takes_input
        process._output[0].truncated = first.started.dropped_bytes > 0
        return process._follow(first)

    async def list(self) -> builtins.list[CommandInfo]:
        """Those that run, have left a process, or can be attached to. Oldest first."""
        with await self._session.connection.open(list_commands={}) as call:
            found = [response.command async for response in call.responses() if response.command]
        return [
            CommandInfo(
                each.command,
                each.pid,
                tuple(map(os.fsdecode, each.arguments)),
                each.running,
                each.background,
                each.processes,
            )
            for each in found
        ]

    async def kill(self, id: int) -> int:
        """Kill a command and all that it started. Return the count of processes, once they have gone."""
        return await self._kill(command=_command_number(id))

    async def kill_leftovers(self, *, running: bool = False) -> int:
        """Kill what commands that have ended have left, and with RUNNING every command. Cells are spared."""
        return await self._kill(running=running)

    async def _kill(self, **request: object) -> int:
        return int((await self._session.connection.ask(kill=request)).killed.processes)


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

    def attach(
        self, id: int, *, on_stdout: OutputCallback | None = None, on_stderr: OutputCallback | None = None
    ) -> Process:
        """See `AsyncCommands.attach`."""
        return Process(run_blocking(self._inner.attach(id, on_stdout=on_stdout, on_stderr=on_stderr)))

    list = blocking(AsyncCommands.list)
    kill = blocking(AsyncCommands.kill)
    kill_leftovers = blocking(AsyncCommands.kill_leftovers)
