"""Lets one implementation serve both `Sandbox` and `AsyncSandbox`.

Every operation is a coroutine that waits only on a `Mailbox`. Under `run_blocking` that wait blocks the
thread, so the coroutine ends in one step, with no event loop. Otherwise it is an asyncio wait.
"""

from __future__ import annotations

import functools
import threading
import time
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from ._threads import run_on_thread

if TYPE_CHECKING:
    from typing_extensions import Concatenate, ParamSpec

    P = ParamSpec("P")

T = TypeVar("T")

_blocking = ContextVar("trapbox_blocking", default=False)
_background_tasks: set[object] = set()  # asyncio holds tasks only weakly


def run_blocking(operation: Coroutine[Any, Any, T]) -> T:
    token = _blocking.set(True)
    try:
        operation.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    finally:
        _blocking.reset(token)
    operation.close()
    raise RuntimeError("a blocking call waited on an event loop")


def blocking(
    method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[Any, P], T]:
    """Make the blocking twin of a method, for a class that holds the asynchronous object as `_inner`."""

    @functools.wraps(method)
    def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return run_blocking(method(self._inner, *args, **kwargs))

    return call


def blocking_thread() -> int | None:
    """This thread's id, if a wait here would block it."""
    return threading.get_ident() if _blocking.get() else None


def on_thread(operation: Coroutine[Any, Any, None]) -> None:
    run_on_thread(functools.partial(run_blocking, operation))


def in_background(operation: Coroutine[Any, Any, None]) -> None:
    """Run an operation on a thread or as a task, whichever its caller uses."""
    if _blocking.get():
        on_thread(operation)
        return
    import asyncio

    task = asyncio.ensure_future(operation)
    _background_tasks.add(task)
    task.add_done_callback(_background_tasks.discard)


async def call_back(callback: Callable[[T], object], value: T) -> None:
    """Call the user's function, which may itself use either kind of sandbox."""
    was_blocking = _blocking.get()
    token = _blocking.set(False)
    try:
        result = callback(value)
    finally:
        _blocking.reset(token)
    if isinstance(result, Awaitable):
        if was_blocking:
            if isinstance(result, Coroutine):
                result.close()
            raise TypeError("an async callback needs AsyncSandbox")
        await result


def deadline_after(seconds: float | None) -> float | None:
    return None if seconds is None else time.monotonic() + seconds


class Mailbox(Generic[T]):
    """A queue that any thread can fill, and that threads and tasks can wait on."""

    def __init__(self) -> None:
        self._items: deque[T] = deque()
        self._wakers: set[Callable[[], object]] = set()
        self._lock = threading.Lock()

    def put(self, item: T) -> None:
        with self._lock:
            self._items.append(item)
            wakers, self._wakers = self._wakers, set()
        for wake in wakers:
            wake()

    def drain(self) -> list[T]:
        with self._lock:
            items, self._items = self._items, deque()
        return list(items)

    def __len__(self) -> int:
        return len(self._items)

    async def get(self, deadline: float | None = None, leave: bool = False) -> T | None:
        """Take the oldest item, or LEAVE it there too. None if there is none by the deadline."""
        while True:
            with self._lock:
                if self._items:
                    return self._items[0] if leave else self._items.popleft()
            seconds = None if deadline is None else min(deadline - time.monotonic(), threading.TIMEOUT_MAX)
            if seconds is not None and seconds <= 0:
                return None
            if _blocking.get():
                self._block(seconds)
            else:
                await self._suspend(seconds)

    def _block(self, seconds: float | None) -> None:
        gate = threading.Lock()
        gate.acquire()
        try:
            if self._enlist(gate.release):
                gate.acquire(timeout=-1 if seconds is None else seconds)
        finally:
            self._delist(gate.release)

    async def _suspend(self, seconds: float | None) -> None:
        import asyncio  # here, so that users of the blocking classes do not pay for it

        loop, gate = asyncio.get_running_loop(), asyncio.Event()

        def wake() -> None:
            with suppress(RuntimeError):  # the loop has been closed
                loop.call_soon_threadsafe(gate.set)

        timer = None if seconds is None else loop.call_later(seconds, gate.set)
        try:
            if self._enlist(wake):
                await gate.wait()
        finally:
            self._delist(wake)
            if timer:
                timer.cancel()

    def _enlist(self, wake: Callable[[], object]) -> bool:
        with self._lock:
            if not self._items:
                self._wakers.add(wake)
            return not self._items

    def _delist(self, wake: Callable[[], object]) -> None:
        with self._lock:
            self._wakers.discard(wake)


class Turns:
    """A semaphore."""

    def __init__(self, count: int = 1) -> None:
        self._tokens: Mailbox[bool] = Mailbox()
        for _ in range(count):
            self.give_back()

    async def take(self) -> None:
        await self._tokens.get()

    def give_back(self) -> None:
        self._tokens.put(True)

    async def __aenter__(self) -> None:
        await self.take()

    async def __aexit__(self, *_: object) -> None:
        self.give_back()


class Outcome(Generic[T]):
    """A value that is set once, and that any number can wait for."""

    def __init__(self) -> None:
        self.is_set = False
        self._box: Mailbox[tuple[T]] = Mailbox()

    def set(self, value: T) -> None:
        self.is_set = True
        self._box.put((value,))

    async def wait(self, deadline: float | None = None) -> T:
        held = await self._box.get(deadline, leave=True)
        if held is None:
            raise TimeoutError("timed out")
        return held[0]
