# mypy: enable-incomplete-feature=Unpack
"""Pools of sandboxes that have been started ahead. Each is lent once, and ends when it is closed."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING

from ._connection import Connection
from ._settings import Seconds, Settings, Size, make_settings, parse_size
from ._waiting import Mailbox, Outcome, blocking, deadline_after, run_blocking
from .errors import StartError, TrapboxError
from .results import Execution
from .sandbox import AsyncSandbox, Sandbox

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._keywords import CommonKeywords, PoolKeywords

MAX_STARTERS = 4
CANNOT_KEEP = "a pool cannot use keep: its sandboxes would share their files"


class _Stock:
    """The threads that start sandboxes, and the count of them. It does not keep its pool alive.

    A failed start goes on the shelf as an exception, in a sandbox's place. So a taker hears of it, and
    nothing is tried again before then.
    """

    def __init__(self, settings: Settings, size: int, budget: int | None) -> None:
        self.shelf: Mailbox[AsyncSandbox | Exception] = Mailbox()
        self.opened: Outcome[Exception | None] = Outcome()
        self.stopped: Outcome[None] = Outcome()
        self.closed = False
        self.connections: set[Connection] = set()  # of every live sandbox, warm or lent
        self._settings = settings
        self._size = size
        self._budget = budget
        self._capacity: float = 1  # until the first sandbox has told its memory limit
        self._starting = 0
        self._waiting = 0
        self._starters = min(size, len(os.sched_getaffinity(0)), MAX_STARTERS)
        self._changed = threading.Condition()
        self._pid = os.getpid()
        for _ in range(self._starters):
            threading.Thread(target=self._keep_full, name="trapbox-pool", daemon=True).start()

    @property
    def inherited(self) -> bool:
        return os.getpid() != self._pid

    def _has_work(self) -> bool:
        wanted = len(self.shelf) + self._starting < self._size + self._waiting
        return self.closed or (wanted and len(self.connections) + self._starting < self._capacity)

    def _keep_full(self) -> None:
        while self._await_work():
            self._shelve(run_blocking(self._start_one()))

    def _await_work(self) -> bool:
        with self._changed:
            self._changed.wait_for(self._has_work)
            if not self.closed:
                self._starting += 1
                return True
            self._starters -= 1
            if not self._starters:
                self._clear_shelf()
            return False

    def _clear_shelf(self) -> None:
        for item in self.shelf.drain():
            if isinstance(item, AsyncSandbox):
                item._session.connection.abandon()
        self.shelf.put(TrapboxError("the pool is closed"))  # for those who wait
        self.opened.set(None)
        self.stopped.set(None)

    async def _start_one(self) -> AsyncSandbox | Exception:
        box = AsyncSandbox._from_settings(self._settings)
        try:
            await box.start()
            if box._session.welcome.name:  # from a policy file
                raise StartError(CANNOT_KEEP)
            if not self.opened.is_set:
                self._capacity = self._sandboxes_that_fit((await box.status()).memory_limit)
        except Exception as error:
            await box.kill()
            return error
        return box

    def _sandboxes_that_fit(self, limit: int | None) -> float:
        if self._budget is None:
            return float("inf")
        if limit is None or limit > self._budget:
            raise StartError(
                f"memory_budget is {self._budget} bytes, but one sandbox may use {limit or 'any number'}"
            )
        return self._budget // limit

    def _shelve(self, item: AsyncSandbox | Exception) -> None:
        with self._changed:
            self._starting -= 1
            if isinstance(item, AsyncSandbox):
                connection = item._session.connection
                self.connections.add(connection)
                connection.when_gone(partial(self._forget, connection))
            self.shelf.put(item)
            if not self.opened.is_set:
                self.opened.set(item if isinstance(item, Exception) else None)
            self._changed.notify_all()

    def _forget(self, connection: Connection) -> None:
        with self._changed:
            self.connections.discard(connection)
            self._changed.notify()

    def _count_waiter(self, change: int) -> None:
        with self._changed:
            self._waiting += change
            if self._has_work():
                self._changed.notify()

    async def take(self, deadline: float | None) -> AsyncSandbox:
        while not self.closed:
            waits = not len(self.shelf)
            self._count_waiter(waits)
            try:
                item = await self.shelf.get(deadline)
            finally:
                self._count_waiter(-waits)
            if item is None:
                raise TimeoutError("no sandbox became free in time")
            if self.closed:
                self.shelf.put(item)  # wakes the next taker
            elif isinstance(item, Exception):
                raise item
            elif item.alive:
                return item
        raise TrapboxError("the pool is closed")

    def retire(self) -> None:
        """Start no more sandboxes, and end the warm ones. Returns at once."""
        if not self.inherited:
            with self._changed:
                self.closed = True
                self._changed.notify_all()

    async def close(self) -> None:
        self.retire()
        await self.stopped.wait()
        with self._changed:
            connections = list(self.connections)
        for connection in connections:
            connection.abandon("the sandbox's pool is closed")
        for connection in connections:
            await connection.gone.wait()


class AsyncPool:
    """Keeps SIZE clean sandboxes ready, with Python started and the modules in PRELOAD imported.

    The memory limits of all its sandboxes, warm and lent, add up to at most MEMORY_BUDGET; takers wait
    for room. PRELOAD=None starts no Python. Other keywords are those of `AsyncSandbox`.
    """

    def __init__(
        self,
        size: int = 2,
        *,
        preload: Sequence[str] | None = (),
        memory_budget: Size = "unlimited",
        **options: Unpack[CommonKeywords],
    ) -> None:
        if not isinstance(size, int) or size < 1:
            raise ValueError(f"size={size!r}: expected a whole number above 0")
        if options.get("keep"):
            raise ValueError(CANNOT_KEEP)
        if options.get("detach") or options.get("rm"):
            raise ValueError("a pool cannot use detach or rm: its sandboxes end when they are closed")
        self._plan = (
            make_settings(preload=preload, **options),
            size,
            parse_size(memory_budget, "memory_budget"),
        )
        self._stock: _Stock | None = None

    async def start(self) -> AsyncPool:
        """Wait for the first sandbox, so that a bad policy or module is raised here."""
        if self._stock is None:
            self._stock = _Stock(*self._plan)
            weakref.finalize(self, self._stock.retire).atexit = False
        if self._stock.inherited:
            raise TrapboxError("this pool belongs to the process that made it, and this is a fork of that")
        if failure := await self._stock.opened.wait():
            await self.close()
            raise failure
        return self

    async def close(self) -> None:
        """End all of the pool's sandboxes, also those that are lent."""
        if self._stock and not self._stock.inherited:
            await self._stock.close()

    async def __aenter__(self) -> AsyncPool:
        return await self.start()

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @property
    def warm(self) -> int:
        """How many sandboxes are ready."""
        return len(self._stock.shelf) if self._stock and not self._stock.closed else 0

    async def take(self, timeout: float | None = None) -> AsyncSandbox:
        """A sandbox that nobody has used. Close it to make room. After TIMEOUT seconds, TimeoutError."""
        await self.start()
        assert self._stock
        return await self._stock.take(deadline_after(timeout))

    @asynccontextmanager
    async def sandbox(self, timeout: float | None = None) -> AsyncIterator[AsyncSandbox]:
        """`take`, for `async with`."""
        async with await self.take(timeout) as box:
            yield box

    async def run_code(
        self, code: str, *, language: str | None = None, timeout: Seconds | None = None
    ) -> Execution:
        """Run code in a sandbox of its own."""
        async with await self.take() as box:
            return await box.run_code(code, language=language, timeout=timeout)


class Pool:
    """A pool whose calls block. It starts at once, and takes the arguments of `AsyncPool`."""

    def __init__(self, size: int = 2, **options: Unpack[PoolKeywords]) -> None:
        self._inner = run_blocking(AsyncPool(size, **options).start())

    def __enter__(self) -> Pool:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def warm(self) -> int:
        """How many sandboxes are ready."""
        return self._inner.warm

    def take(self, timeout: float | None = None) -> Sandbox:
        """A sandbox that nobody has used. Close it to make room. After TIMEOUT seconds, TimeoutError."""
        return Sandbox._around(run_blocking(self._inner.take(timeout)))

    sandbox = take  # reads better in a `with`
    run_code = blocking(AsyncPool.run_code)
    close = blocking(AsyncPool.close)
