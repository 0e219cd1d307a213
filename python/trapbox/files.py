"""`box.files`: the guest's files, with the guest's rights. A relative path starts at `box.workdir`.

The supervisor resolves each path inside the sandbox, so a guest's symlink cannot lead to a host file.
"""

from __future__ import annotations

import builtins
import os
import stat
from collections.abc import AsyncGenerator, Iterator
from typing import IO

from ._connection import OUTPUT_WINDOW, Call
from ._session import Session
from ._settings import AnyPath, Size, parse_size
from ._streams import Source, check_source, feed
from ._waiting import blocking, run_blocking
from ._wire import Message
from .errors import TooLarge
from .results import FileInfo

MAX_READ = "256M"
MAX_ENTRIES = 500_000
_TYPES = {
    stat.S_IFREG: "file",
    stat.S_IFDIR: "folder",
    stat.S_IFLNK: "symlink",
    stat.S_IFIFO: "fifo",
    stat.S_IFSOCK: "socket",
}


def encode_path(path: AnyPath) -> bytes:
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        raise ValueError("a path cannot hold a NUL")
    return encoded


def _file_info(info: Message) -> FileInfo:
    return FileInfo(
        name=os.fsdecode(info.name),
        type=_TYPES.get(stat.S_IFMT(info.mode), "device"),
        size=info.size,
        mode=stat.S_IMODE(info.mode),
        modified=info.modified_ns / 1e9,
        link_target=os.fsdecode(info.link_target) or None,
    )


class AsyncFiles:
    def __init__(self, session: Session) -> None:
        self._session = session

    async def _open(self, request: str, path: AnyPath, **fields: object) -> Call:
        encoded = encode_path(path)
        fields["path"] = encoded
        return await self._session.connection.open(encoded, **{request: fields})

    async def _ask(self, request: str, path: AnyPath, **fields: object) -> Message:
        with await self._open(request, path, **fields) as call:
            return await call.last()

    async def write(self, path: AnyPath, data: Source, *, mode: int = 0o644, append: bool = False) -> None:
        """Write text, bytes, an open file or an iterable of chunks. Missing folders are made.

        A write that fails leaves what was there, unless it appends.
        """
        check_source(data)
        with await self._open("write_file", path, mode=mode, append=append, parents=True) as call:
            await feed(call, data)
            await call.last()

    async def stream(self, path: AnyPath, *, limit: Size = "unlimited") -> AsyncGenerator[bytes, None]:
        """Yield a file in chunks of at most 1 MiB. Raises TooLarge at once if it is larger than LIMIT."""
        most, size = parse_size(limit, "limit"), 0
        with await self._open("read_file", path, window=OUTPUT_WINDOW) as call:
            while not (response := await call.receive()).last:
                size += len(response.output.data) if response.output else 0
                if most is not None and max(size, response.file.size if response.file else 0) > most:
                    raise TooLarge(
                        f"{os.fspath(path)!r} has more than {most} bytes: raise limit=, or stream it"
                    )
                if response.output:
                    yield bytes(response.output.data)

    async def read_bytes(self, path: AnyPath, *, limit: Size = MAX_READ) -> bytes:
        data = bytearray()
        async for chunk in self.stream(path, limit=limit):
            data += chunk
        return bytes(data)

    async def read(self, path: AnyPath, *, limit: Size = MAX_READ, encoding: str = "utf-8") -> str:
        """Read text. Bytes that do not decode become U+FFFD."""
        return (await self.read_bytes(path, limit=limit)).decode(encoding, "replace")

    async def upload(self, source: AnyPath, path: AnyPath) -> None:
        """Copy the local file SOURCE to PATH. A new file is executable if SOURCE is."""
        with open(source, "rb") as file:
            await self.write(path, file, mode=0o755 if os.fstat(file.fileno()).st_mode & 0o100 else 0o644)

    async def download(self, path: AnyPath, destination: AnyPath, *, limit: Size = "4G") -> None:
        """Copy PATH to the local file DESTINATION, which is replaced only once all of it has come."""
        draft = os.path.join(os.path.dirname(destination), f".trapbox-download-{os.urandom(6).hex()}")
        with open(draft, "xb") as file:
            try:
                await self._copy(path, file, limit)
                os.replace(draft, destination)
            except BaseException:
                os.unlink(draft)
                raise

    async def _copy(self, path: AnyPath, file: IO[bytes], limit: Size) -> None:
        chunks = self.stream(path, limit=limit)
        try:
            async for chunk in chunks:
                file.write(chunk)
        finally:
            await chunks.aclose()
        file.flush()

    async def list(self, path: AnyPath = ".") -> builtins.list[FileInfo]:
        """The entries of a folder, by name. Links among them are not followed."""
        entries: list[FileInfo] = []
        with await self._open("list", path) as call:
            async for response in call.responses():
                entries += map(_file_info, response.listing.entries if response.listing else ())
                if len(entries) > MAX_ENTRIES:
                    raise TooLarge(f"{os.fspath(path)!r} has more than {MAX_ENTRIES} entries")
        return sorted(entries, key=lambda entry: entry.name)

    async def stat(self, path: AnyPath, *, follow_symlinks: bool = True) -> FileInfo:
        return _file_info((await self._ask("stat", path, no_follow=not follow_symlinks)).file)

    async def exists(self, path: AnyPath) -> bool:
        try:
            await self.stat(path)
        except (FileNotFoundError, NotADirectoryError):
            return False
        return True

    async def make_dir(self, path: AnyPath) -> None:
        """As `mkdir -p`."""
        await self._ask("make_folder", path, parents=True)

    async def remove(self, path: AnyPath, *, recursive: bool = False) -> None:
        """Remove a file, a link or an empty folder; with RECURSIVE, any folder."""
        await self._ask("remove", path, recursive=recursive)

    async def rename(self, path: AnyPath, new_path: AnyPath) -> None:
        await self._ask("rename", path, new_path=encode_path(new_path))


async def _next_chunk(chunks: AsyncGenerator[bytes, None]) -> bytes | None:
    async for chunk in chunks:
        return chunk
    return None


async def _close(chunks: AsyncGenerator[bytes, None]) -> None:
    await chunks.aclose()


class Files:
    def __init__(self, inner: AsyncFiles) -> None:
        self._inner = inner

    def stream(self, path: AnyPath, *, limit: Size = "unlimited") -> Iterator[bytes]:
        """Yield a file in chunks of at most 1 MiB. Raises TooLarge at once if it is larger than LIMIT."""
        chunks = self._inner.stream(path, limit=limit)
        try:
            while (chunk := run_blocking(_next_chunk(chunks))) is not None:
                yield chunk
        finally:
            run_blocking(_close(chunks))

    write = blocking(AsyncFiles.write)
    read = blocking(AsyncFiles.read)
    read_bytes = blocking(AsyncFiles.read_bytes)
    upload = blocking(AsyncFiles.upload)
    download = blocking(AsyncFiles.download)
    list = blocking(AsyncFiles.list)
    stat = blocking(AsyncFiles.stat)
    exists = blocking(AsyncFiles.exists)
    make_dir = blocking(AsyncFiles.make_dir)
    remove = blocking(AsyncFiles.remove)
    rename = blocking(AsyncFiles.rename)
