"""Writes the packets that supervisor/cells/packets.h describes."""

from __future__ import annotations

import _thread
import os
import sys
from contextlib import suppress

PAYLOAD_BYTES = 4000


def encode(text: str) -> bytes:
    return text.encode(errors="replace")


def flush_output() -> None:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        with suppress(Exception):
            stream.flush()
    if "ctypes" in sys.modules:
        with suppress(Exception):
            sys.modules["ctypes"].CDLL(None).fflush(None)


class Replies:
    """It has descriptors of its own, in case a cell closes or redirects 1 and 2."""

    def __init__(self) -> None:
        self._marker = b""
        self._stdout, self._stderr = os.dup(1), os.dup(2)
        self._pid = os.getpid()
        self._lock = _thread.RLock()  # type: ignore[attr-defined]

    @property
    def is_forked(self) -> bool:
        return os.getpid() != self._pid

    def begin(self, marker: bytes) -> None:
        self._marker = b"\x1e" + marker

    def send(self, kind: bytes, data: bytes) -> None:
        for start in range(0, len(data), PAYLOAD_BYTES):
            self._write(self._stdout, kind, data[start : start + PAYLOAD_BYTES])

    def send_result(self, forms: dict[str, bytes], is_value: bool = False) -> bool:
        """False between cells, and in a child, whose packets would mix with ours."""
        if self.is_forked:
            return False
        with self._lock:
            if not self._marker:
                return False
            self._write(self._stdout, b"N", b"value" * is_value)
            for media_type, data in forms.items():
                self._write(self._stdout, b"T", b"%d %s" % (len(data), encode(media_type)))
                self.send(b"D", data)
            self._write(self._stdout, b"Z")
        return True

    def note_cut(self) -> None:
        with self._lock:
            if self._marker and not self.is_forked:
                self._write(self._stdout, b"C")

    def finish(self, error: tuple[str, str, str] | None) -> None:
        flush_output()
        with self._lock:
            for kind, text in zip((b"X", b"V", b"B"), error or ()):
                self.send(kind, encode(text))
            self._write(self._stderr, b"E")
            self._write(self._stdout, b"E")
            self._marker = b""

    def _write(self, descriptor: int, kind: bytes, payload: bytes = b"") -> None:
        os.write(descriptor, b"%s%s%04x%s" % (self._marker, kind, len(payload), payload))
