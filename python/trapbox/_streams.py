"""What commands, cells and files share: sources of input, and the keeping of output."""

from __future__ import annotations

import codecs
import os
from collections.abc import AsyncIterable, Callable, Iterable
from functools import partial
from typing import IO, Any, Union

from ._connection import INPUT_CHUNK, Call
from ._waiting import call_back
from ._wire import Message
from .results import Denial, Usage

Data = Union[str, bytes, bytearray, memoryview]
Source = Union[Data, IO[bytes], IO[str], Iterable[Data], AsyncIterable[Data]]
OutputCallback = Callable[[str], object]

MAX_KEPT_BYTES = 10 << 20
DATA_TYPES = (str, bytes, bytearray, memoryview)


def as_bytes(data: object) -> bytes:
    if not isinstance(data, DATA_TYPES):
        raise TypeError(f"expected str or bytes, not {type(data).__name__}")
    return data.encode(errors="surrogateescape") if isinstance(data, str) else bytes(data)


def check_source(source: object) -> None:
    if not isinstance(source, (*DATA_TYPES, Iterable, AsyncIterable)) and not hasattr(source, "read"):
        raise TypeError(f"expected str, bytes, an open file or an iterable, not {type(source).__name__}")


async def feed(call: Call, source: Source) -> None:
    """Send all of a source and then its end, or as much as the call takes before it ends."""
    if isinstance(source, DATA_TYPES):
        await call.write(as_bytes(source))
    elif isinstance(source, AsyncIterable):
        async for chunk in source:
            if not await call.write(as_bytes(chunk)):
                break
    else:
        for chunk in _read_chunks(source) if hasattr(source, "read") else source:
            if not await call.write(as_bytes(chunk)):
                break
    call.tell(input={"end": True})


def _read_chunks(file: Any) -> Iterable[Data]:
    read = partial(getattr(file, "read1", file.read), INPUT_CHUNK)  # read1 does not wait for a full chunk
    while chunk := read():
        yield chunk


class Capture:
    """Keeps the start of one output stream, and passes all of it to a callback as text."""

    def __init__(self, callback: OutputCallback | None, limit: int = MAX_KEPT_BYTES) -> None:
        self.data = bytearray()
        self.truncated = False
        self.callback = callback
        self._limit = limit
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    async def add(self, chunk: bytes, final: bool = False) -> None:
        room = self._limit - len(self.data)
        self.data += chunk[:room]
        self.truncated |= len(chunk) > room
        if self.callback and (text := self._decoder.decode(chunk, final)):
            await call_back(self.callback, text)


def usage_of(report: Message) -> Usage:
    return Usage(**vars(report.usage)) if report.usage else Usage()


def denials_of(report: Message) -> tuple[Denial, ...]:
    return tuple(
        Denial(each.event, os.fsdecode(each.target), each.count, each.why, each.allow_with)
        for each in report.denials
    )
