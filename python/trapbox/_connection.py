"""The calls of the control protocol, with their flow control. See docs/reference/protocol.md."""

from __future__ import annotations

import errno
import itertools
import os
import threading
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any

from ._transport import EXIT_SECONDS, Transport
from ._waiting import Mailbox, Outcome, Turns
from ._wire import ENUMS, Message, decode, encode
from .errors import ApplyRefused, SandboxEnded, SandboxPaused, StartError, TooLarge, TrapboxError

MAX_CALLS = 256
OUTPUT_WINDOW = 1 << 20
INPUT_CHUNK = 128 << 10
MAX_UNREAD_EVENTS = 16384
_KINDS = ENUMS["Error.Kind"]


class Connection:
    def __init__(self, command: Sequence[str], folder: str | None) -> None:
        self.input_window = 0
        self.gone: Outcome[None] = Outcome()  # set once the server's process has been reaped
        self._ending: tuple[str, str] | None = None
        self._calls: dict[int, Call] = {}
        self._slots = Turns(MAX_CALLS)
        self._ids = itertools.count(1)
        self._lock = threading.Lock()
        self._when_gone: list[Callable[[], None]] | None = []
        try:
            self._transport = Transport(command, folder, self._on_frame, self._on_exit)
        except OSError as error:
            raise StartError(f"cannot run {command[0]}: {error.strerror}") from error

    @property
    def alive(self) -> bool:
        return self._ending is None and not self._transport.inherited

    def check_owner(self) -> None:
        if self._transport.inherited:
            raise TrapboxError("this sandbox belongs to the process that made it, and this is a fork of that")

    def ended(self) -> SandboxEnded:
        return SandboxEnded(*self._ending or ("the sandbox has ended",))

    async def open(self, path: bytes | None = None, *, hears_start: bool = True, **body: Any) -> Call:
        """Begin a call. PATH is what its errors are about; an empty one leaves that to the server's words."""
        self.check_owner()
        await self._slots.take()
        call = Call(self, next(self._ids), path)
        call.hears_start = hears_start
        try:
            with self._lock:
                if self._ending:
                    raise self.ended()
                self._calls[call.id] = call
            self.send(call.id, **body)
        except Exception:
            self._calls.pop(call.id, None)
            self._slots.give_back()
            raise
        return call

    async def ask(self, path: bytes | None = None, **body: Any) -> Message:
        """Make a call, and return its last response."""
        with await self.open(path, **body) as call:
            return await call.last()

    def send(self, call_id: int, **body: Any) -> None:
        self._transport.send(encode("Request", {"id": call_id, **body}))

    def abandon(self, message: str = "the sandbox is closed", patience: float = EXIT_SECONDS) -> None:
        """End the sandbox without waiting. Takes no lock of its own, since finalizers call it."""
        self._ending = self._ending or (message, "stopped" if patience else "error")
        self._transport.close(patience)

    async def close(self) -> None:
        if not self._transport.inherited:
            self.abandon()
            await self.gone.wait()

    def when_gone(self, callback: Callable[[], None]) -> None:
        with self._lock:
            if self._when_gone is not None:
                self._when_gone.append(callback)
                return
        callback()

    def _on_frame(self, frame: memoryview) -> None:
        response = decode("Response", frame)
        if response.id == 0 and response.error:
            raise ValueError(response.error.message)
        if response.ended:
            reason = response.ended.reason
            self._ending = self._ending or (f"the sandbox has ended: {reason}", reason)
            self.abandon()
        elif call := self._calls.get(response.id):
            if response.error and response.error.kind == _KINDS["ENDED"]:
                return  # `_on_exit` ends the call, by when the reason is known
            call.deliver(response)
            if response.last:
                with self._lock:
                    del self._calls[call.id]
                self._slots.give_back()

    def _on_exit(self, last_words: str) -> None:
        with self._lock:
            self._ending = self._ending or (last_words, "error")
            calls, self._calls = self._calls, {}
            callbacks, self._when_gone = self._when_gone or [], None
        for call in calls.values():
            call.deliver(_CUT_OFF)
            self._slots.give_back()
        for callback in callbacks:
            callback()
        self.gone.set(None)


_CUT_OFF = decode(
    "Response", memoryview(encode("Response", {"last": True, "error": {"kind": _KINDS["ENDED"]}}))
)


class Call:
    """One open call. Leaving its `with` block early cancels it."""

    def __init__(self, connection: Connection, call_id: int, path: bytes | None) -> None:
        self.connection = connection
        self.id = call_id
        self.ended = False
        self.farewell = "cancel"  # the request with which it is given up
        self.hears_start = True  # else nobody is woken for it
        self._path = path
        self._responses: Mailbox[Message] = Mailbox()
        self._lock = threading.Lock()
        self._unread: dict[int, bytearray] = {}  # by stream: the data of the Output that is in the mailbox
        self._output_allowed = OUTPUT_WINDOW
        self._output_taken = 0
        self._dropping = False
        self._has_lost_events = False
        self._credits: Mailbox[int] = Mailbox()
        self._input_allowed = connection.input_window

    def __enter__(self) -> Call:
        return self

    def __exit__(self, *_: object) -> None:
        self.give_up()

    def give_up(self) -> None:
        """Cancel the call, and drop whatever else comes for it."""
        self._dropping = True
        self.tell(**{self.farewell: {}})

    def expect_output(self, size: int) -> None:
        """For a call that has no window."""
        with self._lock:
            self._output_allowed += size

    def tell(self, **body: Any) -> None:
        if not self.ended:
            self.connection.send(self.id, **body)

    def deliver(self, response: Message) -> None:
        """Called on the transport's thread."""
        if response.last:
            self.ended = True
            self._credits.put(0)
        if response.credit and not response.last:
            self._credits.put(response.credit.bytes)
        elif self._dropping or (response.started and not self.hears_start and not response.last):
            if response.output:
                self.tell(credit={"bytes": len(response.output.data)})
        elif response.file_event and not response.last:
            self._queue_event(response)
        elif response.last or not response.output or self._queue_output(response.output):
            self._responses.put(response)

    def _queue_event(self, response: Message) -> None:
        """A watch has no window, so this bounds what waits for a slow reader."""
        is_full = len(self._responses) >= MAX_UNREAD_EVENTS
        if is_full:
            response.file_event = Message(kind="overflow", path=b"", is_folder=False)
        if not (is_full and self._has_lost_events):
            self._responses.put(response)
        self._has_lost_events = is_full

    def _queue_output(self, output: Message) -> bool:
        """Join output that waits, or a guest that writes single bytes would cost us an object for each."""
        with self._lock:
            self._output_allowed -= len(output.data)
            if self._output_allowed < 0:
                raise ValueError("it sent more output than was asked for")
            if output.stream in self._unread:
                self._unread[output.stream] += output.data
                return False
            output.data = self._unread[output.stream] = bytearray(output.data)
            return True

    async def next(self, deadline: float | None = None) -> Message | None:
        """The next response, or None at the deadline. Raises an Error."""
        response = await self._responses.get(deadline)
        if response and response.error:
            raise self._exception(response.error)
        if response and response.output:
            self._take_output(response.output)
        return response

    async def receive(self) -> Message:
        response = await self.next()
        assert response is not None
        return response

    async def responses(self) -> AsyncIterator[Message]:
        """All that are left, with the last."""
        while not (response := await self.receive()).last:
            yield response
        yield response

    async def last(self) -> Message:
        while not (response := await self.receive()).last:
            pass
        return response

    def _take_output(self, output: Message) -> None:
        with self._lock:
            self._unread.pop(output.stream, None)
            self._output_taken += len(output.data)
            credit = self._output_taken if self._output_taken >= OUTPUT_WINDOW // 4 else 0
            self._output_taken -= credit
            self._output_allowed += credit
        if credit:
            self.tell(credit={"bytes": credit})

    async def write(self, data: bytes, deadline: float | None = None) -> bool:
        """Send input as the window allows. False if the call ended, or the deadline came, first."""
        rest = memoryview(data)
        while rest:
            self._input_allowed += sum(self._credits.drain())
            if self.ended:
                return False
            if size := min(self._input_allowed, len(rest), INPUT_CHUNK):
                self._input_allowed -= size
                self.tell(input={"data": rest[:size]})
                rest = rest[size:]
            elif (credit := await self._credits.get(deadline)) is None:
                return False
            else:
                self._input_allowed += credit
        return True

    def _exception(self, error: Message) -> Exception:
        if error.kind == _KINDS["ENDED"]:
            return self.connection.ended()
        if error.kind in (_KINDS["BAD_POLICY"], _KINDS["NO_INTERPRETER"]):
            return StartError(error.message)
        if error.kind == _KINDS["REFUSED"]:
            return ApplyRefused(error.message)
        if error.number == errno.EBUSY and "the sandbox is paused" in error.message:
            return SandboxPaused(error.message)
        if error.kind == _KINDS["FAILED"] and self._path == b"" and error.number != errno.EFBIG:
            return OSError(error.number, error.message)
        if error.kind == _KINDS["FAILED"] and error.number and self._path:
            return OSError(error.number, os.strerror(error.number), os.fsdecode(self._path))
        return (TooLarge if error.number == errno.EFBIG else TrapboxError)(error.message)
