"""Reads what the `run_code` kernel writes. _guest_kernel.py describes the packets.

The bytes come from the guest, so any of them may be a lie. A lie can spoil the result of its own sandbox,
and nothing more: sizes are bounded, and only plain strings are taken from the JSON.
"""

from __future__ import annotations

import json
import re

from .results import ExecutionError

MAX_REPLY_BYTES = 40 << 20  # three texts of 2^20 characters, at JSON's worst of 12 bytes each
MAX_IMAGE_BYTES = 32 << 20
MAX_IMAGES = 100
MAX_NAME = 200
MAX_TEXT = 1 << 20
PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
HEADER_BYTES = 5
_HEADER = re.compile(rb"[ENIR]0[0-9a-f]{3}")


class BadReply(Exception):
    """The kernel broke the protocol."""


class Reply:
    """What the packets of one cell add up to."""

    def __init__(self) -> None:
        self.images_dropped = False
        self._json = bytearray()
        self._images: list[bytearray] = []
        self._image_bytes = 0

    def add(self, kind: bytes, payload: bytes) -> None:
        if kind == b"R":
            self._json += payload
            if len(self._json) > MAX_REPLY_BYTES:
                raise BadReply("its reply is too large")
        elif self.images_dropped:
            pass
        elif kind == b"N":
            self.images_dropped = len(self._images) == MAX_IMAGES
            if not self.images_dropped:
                self._images.append(bytearray())
        elif not self._images:
            raise BadReply("it sent part of an image that it had not begun")
        else:
            self._images[-1] += payload
            self._image_bytes += len(payload)
            if self._image_bytes > MAX_IMAGE_BYTES:
                self._images.pop()
                self.images_dropped = True

    def images(self) -> tuple[bytes, ...]:
        return tuple(bytes(image) for image in self._images if image.startswith(PNG_SIGNATURE))

    def outcome(self) -> tuple[str | None, ExecutionError | None]:
        """The value's text, and the error."""
        text, name, value, traceback = _parse_strings(bytes(self._json), 4)
        if name is None:
            return text, None
        return text, ExecutionError(name[:MAX_NAME], value or "", traceback or "")


def is_shortened(text: str | None) -> bool:
    return text is not None and len(text) == MAX_TEXT and text.endswith("...")


def _parse_strings(data: bytes, count: int) -> list[str | None]:
    """Parse one JSON string or null a line. Other JSON could cost far more memory than its size."""
    lines = data.split(b"\n", count)
    if len(lines) != count or not all(line == b"null" or line.startswith(b'"') for line in lines):
        raise BadReply("its reply is malformed")
    try:
        values = [json.loads(line.decode("ascii")) for line in lines]
    except ValueError:
        raise BadReply("its reply is malformed") from None
    # A lone surrogate would raise in whoever prints or stores the text.
    return [value and value[:MAX_TEXT].encode(errors="replace").decode() for value in values]


class Splitter:
    """Separates one stream into what the cell printed and the kernel's packets."""

    def __init__(self, marker: bytes, reply: Reply) -> None:
        self.ended = False
        self.rest = b""  # what has been neither returned nor understood yet
        self._marker = marker
        self._reply = reply

    def feed(self, chunk: bytes) -> bytes:
        """Return the printed part of what has come so far, which includes all after the last packet."""
        data, position, printed = self.rest + chunk, 0, []
        while not self.ended and (start := data.find(self._marker, position)) >= 0:
            printed.append(data[position:start])
            position = self._take_packet(data, start)
            if position == start:
                self.rest = data[start:]
                return b"".join(printed)
        end = len(data) if self.ended else self._start_of_partial_marker(data, position)
        self.rest = data[end:]
        return b"".join([*printed, data[position:end]])

    def _take_packet(self, data: bytes, start: int) -> int:
        """Return where the packet ends, or START if it is not complete."""
        body = start + len(self._marker) + HEADER_BYTES
        if len(data) < body:
            return start
        header = data[body - HEADER_BYTES : body]
        if not _HEADER.fullmatch(header):
            raise BadReply("it sent a malformed packet")
        end = body + int(header[1:], 16)
        if len(data) < end:
            return start
        if header.startswith(b"E"):
            self.ended = True
        else:
            self._reply.add(header[:1], data[body:end])
        return end

    def _start_of_partial_marker(self, data: bytes, position: int) -> int:
        # The marker's first byte is a control character that occurs in it only once.
        start = data.rfind(self._marker[:1], max(position, len(data) - len(self._marker)))
        return start if start >= 0 and self._marker.startswith(data[start:]) else len(data)
