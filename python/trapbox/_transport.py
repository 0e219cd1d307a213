"""The server's process and its pipes: frames out, frames in, and the tie between its life and ours.

One thread a server moves the bytes, so `send` never blocks and an interrupt cannot tear a frame. The
server ends when its stdin does. A forked child therefore closes its copies of the pipes at once.
"""

from __future__ import annotations

import fcntl
import os
import select
import subprocess
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress

from ._threads import run_on_thread

MAX_FRAME = 1 << 20
LENGTH_BYTES = 4
PIPE_BYTES = 256 << 10
READ_BYTES = 64 << 10
KEPT_STDERR_BYTES = 4096
EXIT_SECONDS = 30.0
F_SETPIPE_SZ = 1031

_transports: set[Transport] = set()
# Held while descriptors are made or closed, so that a fork never copies one that its child does not know of.
_fork_lock = threading.RLock()


def _after_fork_in_child() -> None:
    while _transports:
        _transports.pop().disown()
    _fork_lock.release()


os.register_at_fork(
    before=_fork_lock.acquire, after_in_parent=_fork_lock.release, after_in_child=_after_fork_in_child
)


class Transport:
    """`on_frame` may raise ValueError to give up. `on_exit` gets what went wrong. Both run on the thread."""

    def __init__(
        self,
        command: Sequence[str],
        folder: str | None,
        on_frame: Callable[[memoryview], None],
        on_exit: Callable[[str], None],
    ) -> None:
        self.inherited = False
        self._on_frame, self._on_exit = on_frame, on_exit
        self._lock = threading.RLock()  # re-entrant because the garbage collector can call `close`
        self._descriptors: set[int] = set()
        self._backlog: deque[memoryview] = deque()
        self._incoming = bytearray()
        self._last_words = b""
        self._kill_at: float | None = None
        with _fork_lock:
            try:
                self._spawn(command, folder)
                run_on_thread(self._serve)
            except BaseException:
                self._release(*self._descriptors)
                raise
            _transports.add(self)

    def _pipe(self) -> tuple[int, int]:
        ends = os.pipe()
        self._descriptors.update(ends)
        return ends

    def _spawn(self, command: Sequence[str], folder: str | None) -> None:
        stdin, self._requests = self._pipe()
        self._responses, stdout = self._pipe()
        self._errors, stderr = self._pipe()
        self._woken, self._wake = self._pipe()
        for descriptor in (self._requests, self._wake):
            os.set_blocking(descriptor, False)
        for descriptor in (self._requests, self._responses):
            with suppress(OSError):
                fcntl.fcntl(descriptor, F_SETPIPE_SZ, PIPE_BYTES)
        # In a session of its own, Ctrl-C reaches only the owner, who may want to go on.
        self._process = subprocess.Popen(
            command, stdin=stdin, stdout=stdout, stderr=stderr, cwd=folder, start_new_session=True
        )
        self._release(stdin, stdout, stderr)

    def _release(self, *descriptors: int) -> None:
        for descriptor in self._descriptors.intersection(descriptors):
            self._descriptors.remove(descriptor)
            os.close(descriptor)

    def disown(self) -> None:
        self.inherited = True
        self._lock = threading.RLock()
        self._release(*self._descriptors)

    def send(self, message: bytearray) -> None:
        if len(message) > MAX_FRAME:
            raise ValueError(f"the request has {len(message)} bytes, and at most {MAX_FRAME} fit")
        frame = len(message).to_bytes(LENGTH_BYTES, "big") + message
        with self._lock:
            if self._kill_at is not None or self.inherited:
                return
            if not self._backlog and len(frame) <= select.PIPE_BUF:  # written whole or not at all
                with suppress(BlockingIOError, BrokenPipeError):
                    os.write(self._requests, frame)
                    return
            self._backlog.append(memoryview(frame))
            self._wake_thread()

    def close(self, patience: float = EXIT_SECONDS) -> None:
        """End the server's input, and kill it if it is still there after PATIENCE. Returns at once."""
        with self._lock:
            self._kill_at = min(time.monotonic() + patience, self._kill_at or float("inf"))
            self._wake_thread()

    def _wake_thread(self) -> None:
        if self._wake in self._descriptors:
            with suppress(BlockingIOError):
                os.write(self._wake, b"!")

    def _serve(self) -> None:
        fault = ""
        try:
            self._move_bytes()
        except Exception as error:
            fault = f"bad data from the server: {error}"
            self.close(0)
        finally:
            self.close()
            with _fork_lock, self._lock:
                self._release(*self._descriptors)
                self._backlog.clear()
                _transports.discard(self)
            status = self._reap()
            last_words = self._last_words.decode(errors="replace").strip()
            self._on_exit(fault or last_words or f"the server exited with status {status}")

    def _reap(self) -> int:
        deadline = self._kill_at or 0
        if self._process.poll() is None:
            # `wait` with a timeout sleeps in steps, which would add milliseconds to every close.
            with suppress(AttributeError, OSError), open(os.pidfd_open(self._process.pid), "rb", 0) as exited:
                poller = select.poll()
                poller.register(exited, select.POLLIN)
                poller.poll(max(deadline - time.monotonic(), 0) * 1000)
        try:
            return self._process.wait(max(deadline - time.monotonic(), 0))
        except subprocess.TimeoutExpired:
            self._process.kill()
            return self._process.wait()

    def _move_bytes(self) -> None:
        readers: dict[int, Callable[[memoryview], object]] = {
            self._responses: self._take_responses,
            self._errors: self._take_errors,
            self._woken: len,
        }
        room = memoryview(bytearray(READ_BYTES))  # `os.read` would map and unmap that much each time
        while self._responses in readers:
            milliseconds = None
            if self._kill_at is not None:
                with _fork_lock, self._lock:
                    self._backlog.clear()
                    self._release(self._requests)
                milliseconds = (self._kill_at - time.monotonic()) * 1000
                if milliseconds <= 0:
                    return
            poller = select.poll()
            for descriptor in readers:
                poller.register(descriptor, select.POLLIN)
            if self._backlog:
                poller.register(self._requests, select.POLLOUT)
            for descriptor, _ in poller.poll(milliseconds):
                if descriptor == self._requests:
                    self._send_backlog()
                elif size := os.readv(descriptor, [room]):
                    readers[descriptor](room[:size])
                else:
                    del readers[descriptor]

    def _send_backlog(self) -> None:
        with self._lock:
            try:
                while self._backlog:
                    self._backlog[0] = self._backlog[0][os.write(self._requests, self._backlog[0]) :]
                    if not self._backlog[0]:
                        self._backlog.popleft()
            except BlockingIOError:
                pass
            except BrokenPipeError:
                self.close()

    def _take_errors(self, data: memoryview) -> None:
        self._last_words = (self._last_words + data)[-KEPT_STDERR_BYTES:]

    def _take_responses(self, data: memoryview) -> None:
        self._incoming += data
        while len(self._incoming) >= LENGTH_BYTES:
            end = LENGTH_BYTES + int.from_bytes(self._incoming[:LENGTH_BYTES], "big")
            if end > LENGTH_BYTES + MAX_FRAME:
                raise ValueError(
                    f"not a frame: {bytes(self._incoming[:60])!r}; does the launcher print to stdout?"
                )
            if len(self._incoming) < end:
                return
            frame = self._incoming[LENGTH_BYTES:end]
            del self._incoming[:end]
            self._on_frame(memoryview(frame))
