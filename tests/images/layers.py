"""Tar archives, entry by entry, including those that no honest tool would write."""

import gzip
import io
import subprocess
import tarfile
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

TIME = 1_600_000_000
PACKINGS = ("plain", "gzip", "zstd")
APPLETS = """
    cat chmod chown cp dd echo env find grep head id ln ls mkdir mkfifo mv patch pwd readlink rm sed sh sort
    stat test touch true truncate wc
"""
PASSWD = "root:x:0:0::/root:/bin/sh\nann:x:1001:1002::/home/ann:/bin/sh\n"
GROUP = "root:x:0:\nstaff:x:50:bob,ann\naudio:x:29:ann\nvideo:x:44:bob\nann:x:1002:\n"


@dataclass(frozen=True)
class Entry:
    header: tarfile.TarInfo
    data: bytes = b""


def entry(path: str, kind: bytes, data: bytes = b"", **fields: Any) -> Entry:
    """FIELDS are those of TarInfo."""
    header = tarfile.TarInfo(path)
    for name, value in {"type": kind, "size": len(data), "mtime": TIME, **fields}.items():
        setattr(header, name, value)
    return Entry(header, data)


def file(path: str, data: str | bytes = b"", **fields: Any) -> Entry:
    return entry(path, tarfile.REGTYPE, data.encode() if isinstance(data, str) else data, **fields)


def folder(path: str, mode: int = 0o755, **fields: Any) -> Entry:
    return entry(path, tarfile.DIRTYPE, mode=mode, **fields)


def symlink(path: str, target: str | Path, **fields: Any) -> Entry:
    return entry(path, tarfile.SYMTYPE, linkname=str(target), **fields)


def hard_link(path: str, target: str | Path, **fields: Any) -> Entry:
    return entry(path, tarfile.LNKTYPE, linkname=str(target), **fields)


def whiteout(path: str) -> Entry:
    parent, slash, name = path.rpartition("/")
    return file(f"{parent}{slash}.wh.{name}")


def opaque(path: str) -> Entry:
    return file(f"{path}/.wh..wh..opq")


def sparse(path: str, size: int, pieces: dict[int, bytes], **fields: Any) -> Entry:
    """In GNU's format 1.0, which needs a PAX archive. PIECES are by offset, and are whole blocks."""
    extents = [*((offset, len(data)) for offset, data in pieces.items()), (size, 0)]
    table = f"{len(extents)}\n" + "".join(f"{offset}\n{length}\n" for offset, length in extents)
    records = {"major": "1", "minor": "0", "name": path, "realsize": str(size)}
    headers = {f"GNU.sparse.{key}": value for key, value in records.items()}
    data = _padded(table.encode()) + b"".join(pieces.values())
    return file("GNUSparseFile.0/file", data, pax_headers=headers, **fields)


def _padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % tarfile.BLOCKSIZE)


def tar_of(entries: Iterable[Entry], dialect: int = tarfile.PAX_FORMAT) -> bytes:
    blocks = (each.header.tobuf(dialect, "utf-8", "surrogateescape") + _padded(each.data) for each in entries)
    return b"".join(blocks) + bytes(2 * tarfile.BLOCKSIZE)


def pack(data: bytes, packing: str) -> bytes:
    if packing == "zstd":
        return subprocess.run(["zstd", "-1"], input=data, capture_output=True, check=True).stdout
    return gzip.compress(data, 1, mtime=0) if packing == "gzip" else data


def members_of(archive: bytes) -> dict[str, bytes]:
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        return {each.name: data.read() for each in tar if each.isreg() and (data := tar.extractfile(each))}


@dataclass(frozen=True)
class Layer:
    tar: bytes
    blob: bytes
    packing: str = "plain"

    @staticmethod
    def of_tar(tar: bytes, packing: str = "gzip") -> "Layer":
        return Layer(tar, pack(tar, packing), packing)


def layer(*entries: Entry, packing: str = "gzip") -> Layer:
    return Layer.of_tar(tar_of(entries), packing)


@cache
def busybox() -> Layer:
    """A shell and its tools, with the accounts root and ann."""
    return layer(
        *map(folder, (".", "bin", "etc", "home")),
        folder("root", 0o700),
        folder("tmp", 0o1777),
        folder("home/ann", 0o750, uid=1001, gid=1002),
        file("etc/passwd", PASSWD),
        file("etc/group", GROUP),
        file("bin/busybox", Path("/bin/busybox").read_bytes(), mode=0o755),
        *(symlink(f"bin/{name}", "busybox") for name in APPLETS.split()),
        packing="plain",
    )
