"""What `files.watch` gives: the events of a folder, to iterate over or to take one by one."""

from __future__ import annotations

import errno
import os
import weakref
from collections.abc import AsyncIterator, Iterator

from ._connection import Call
from ._session import Session
from ._waiting import blocking, deadline_after
from .results import FileEvent


class AsyncFolderWatch:
    """It lasts until it is closed or dropped. If the folder goes, the next use raises FileNotFoundError."""

    def __init__(self, session: Session, call: Call) -> None:
        self._session = session  # keeps the sandbox alive
        self._call = call
        self._is_over = False
        weakref.finalize(self, call.give_up).atexit = False

    async def get(self, timeout: float | None = None) -> FileEvent | None:
        """The next event. None after TIMEOUT seconds, or once the watch is closed and none is left."""
        try:
            response = None if self._is_over else await self._call.next(deadline_after(timeout))
        except Exception as error:
            self._is_over = True
            if getattr(error, "errno", None) == errno.ECANCELED:
                return None
            raise
        if response is None:
            return None
        event = response.file_event
        return FileEvent(event.kind, os.fsdecode(event.path), event.is_folder)

    async def close(self) -> None:
        """Also ends a loop over it in another thread or task."""
        self._call.tell(cancel={})

    async def __aiter__(self) -> AsyncIterator[FileEvent]:
        while event := await self.get():
            yield event

    async def __aenter__(self) -> AsyncFolderWatch:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class FolderWatch:
    """The same as `AsyncFolderWatch`, with calls that block."""

    def __init__(self, inner: AsyncFolderWatch) -> None:
        self._inner = inner

    get = blocking(AsyncFolderWatch.get)
    close = blocking(AsyncFolderWatch.close)

    def __iter__(self) -> Iterator[FileEvent]:
        while event := self.get():
            yield event

    def __enter__(self) -> FolderWatch:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
