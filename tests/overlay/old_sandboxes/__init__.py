"""Unpacks the sandboxes that an earlier trapbox wrote, as if it had written them for this test.

A sandbox records where the project and $HOME are, and the inode numbers and times of the host's files. Only
those are replaced, and the checksums mended. Every other byte is that trapbox's own.
"""

import io
import os
import struct
from collections.abc import Callable
from pathlib import Path

from cli.checks import output_of
from support import Box

HERE = Path(__file__).parent
LOOK = (HERE / "look").read_text()
PROJECT, HOME = "/srv/project", "/home/old"

LAYER, INODE, ATTRIBUTE, NAME, HOST_LINKS, BASELINE = range(1, 7)
# What follows a record's type and layer: n for a number, t for text.
FIELDS = {
    LAYER: "nttnnnn",
    INODE: "n" * 14 + "tt",
    ATTRIBUTE: "ntt",
    NAME: "ntnn",
    HOST_LINKS: "nnnnn",
    BASELINE: "t" + "n" * 8,
}


def read_number(source: io.BytesIO) -> int:
    (byte,) = source.read(1)
    return byte if byte < 0x80 else byte & 0x7F | read_number(source) << 7


def number(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + number(value >> 7)


def read_field(source: io.BytesIO, kind: str):
    value = read_number(source)
    return value if kind == "n" else source.read(value - 1) if value else None


def field(value: int | bytes | None) -> bytes:
    return number(len(value) + 1) + value if isinstance(value, bytes) else number(value or 0)


def transaction(records: bytes) -> bytes:
    digest = 0x811C9DC5
    for byte in records:
        digest = (digest ^ byte) * 0x01000193 & 0xFFFFFFFF
    return struct.pack("<III", len(records), len(records) ^ 0xFFFFFFFF, digest) + records


def rewrite(path: Path, change: Callable[[bytes, bytes], bytes]) -> None:
    """Changes what follows the first line. The file keeps its other names and its mode."""
    line, rest = path.read_bytes().split(b"\n", 1)
    mode = path.stat().st_mode
    path.chmod(0o600)
    path.write_bytes(line + b"\n" + change(line, rest))
    path.chmod(mode)


class OldSandboxes:
    def __init__(self, box: Box) -> None:
        self.box = box
        self.top = box.folder("unpacked")
        output_of(box.native("tar", "-xpf", HERE / "sandboxes.tar.gz", "--no-same-owner", cwd=self.top))
        (self.top / "project").rename(box.work)
        self.paths = {os.fsencode(PROJECT): bytes(box.work), os.fsencode(HOME): bytes(box.home)}
        lines = map(str.split, (self.top / "inodes").read_text().splitlines())
        self.files = {int(inode): (box.work / name).lstat() for inode, name in lines}
        journals = [*self.top.glob("sandboxes/*/journal"), *self.top.glob("sandboxes/*/history/*")]
        for path in {path.stat().st_ino: path for path in journals}.values():
            rewrite(path, self._journal)
        for path in self.top.glob("sandboxes/*/manifest"):
            rewrite(path, lambda _, message: self._message(message))
        self.reset()

    def reset(self) -> None:
        script = f"rm -rf sandboxes; cp -a {self.top}/sandboxes ."
        output_of(self.box.native("sh", "-ec", script, cwd=self.box.state))

    def seen(self, name: str) -> str:
        """What the earlier trapbox printed: LOOK for NAME and NAME:TAG, and diff for NAME.diff."""
        return (self.top / "seen" / name).read_text().replace(PROJECT, str(self.box.work))

    def _message(self, message: bytes) -> bytes:
        if message in self.paths or not any(path in message for path in self.paths):
            return self.paths.get(message, message)
        source, result = io.BytesIO(message), b""
        while source.tell() < len(message):
            key, value = read_number(source), read_number(source)
            assert key & 7 in (0, 2)
            inner = self._message(source.read(value)) if key & 7 else b""
            result += number(key) + number(len(inner) if key & 7 else value) + inner
        return result

    def _journal(self, line: bytes, rest: bytes) -> bytes:
        has_epochs = line.endswith(b"2")
        source, result = io.BytesIO(rest), b""
        while header := source.read(12):
            records = source.read(struct.unpack("<III", header)[0])
            assert transaction(records) == header + records
            result += transaction(
                records if has_epochs and not result else self._records(records, has_epochs)
            )
        return result

    def _records(self, records: bytes, has_epochs: bool) -> bytes:
        source, result = io.BytesIO(records), b""
        while source.tell() < len(records):
            kind, layer = read_number(source), read_number(source)
            values = [
                read_field(source, each) for each in FIELDS[kind] + "n" * (has_epochs and kind == INODE)
            ]
            if kind == LAYER:
                values[1:3] = (self.paths.get(path, path) for path in values[1:3])
            elif kind == HOST_LINKS:
                values[0] = self.files[values[0]].st_ino
            elif kind == BASELINE and (file := self.files.get(values[1])):
                values[1], values[7:] = file.st_ino, divmod(file.st_ctime_ns, 10**9)
            result += b"".join(map(field, [kind, layer, *values]))
        return result
