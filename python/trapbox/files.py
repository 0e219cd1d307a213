"""`box.files`: the guest's files, with the guest's rights. A relative path starts at `box.workdir`.

The supervisor resolves each path inside the sandbox, so a guest's symlink cannot lead to a host file.
"""

from __future__ import annotations

import builtins
import os
import stat
import warnings
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import suppress
from typing import IO, Any

from ._connection import OUTPUT_WINDOW, Call
from ._session import Session
from ._settings import AnyPath, Size, parse_size
from ._streams import Source, check_source, feed
from ._waiting import blocking, run_blocking
from ._wire import Message
from .errors import TooLarge, TrapboxError
from .results import FileInfo
from .watching import AsyncFolderWatch, FolderWatch

MAX_READ = "256M"
MAX_ENTRIES = 500_000
# From this size on it pays to have the server copy a file, so that no byte passes through Python.
LARGE_BYTES = 4 << 20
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


def _absolute(path: AnyPath) -> str:
    """With ".." left in, which means something else after a link."""
    if not os.fspath(path):
        raise ValueError("a local path cannot be empty")
    return os.fsdecode(path) if os.path.isabs(path) else os.path.join(os.getcwd(), os.fsdecode(path))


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
        body: dict[str, Any] = {request: fields}
        return await self._session.connection.open(encoded, **body)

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

    async def _have_server_copy(self, path: AnyPath, local: str, **fields: object) -> None:
        if not self._session.settings.local:
            raise TrapboxError("a folder cannot be copied through a launcher: copy an archive of it")
        request: dict[str, object] = {"path": encode_path(path), "host_path": encode_path(local), **fields}
        if message := (await self._session.connection.ask(b"", copy=request)).copied.message:
            warnings.warn(message, RuntimeWarning, stacklevel=1)

    async def _try_server_copy(self, path: AnyPath, local: AnyPath, size: int, **fields: object) -> bool:
        """False for a small file, and for a local one that only this process can reach."""
        if size >= LARGE_BYTES and self._session.settings.local:
            with suppress(PermissionError, FileNotFoundError):
                await self._have_server_copy(path, os.path.realpath(local), **fields)
                return True
        return False

    async def upload(self, source: AnyPath, path: AnyPath) -> None:
        """Copy the local file or folder SOURCE to PATH. A folder that is there is added to.

        A new file is executable if its source is. Links within a folder are copied as links.
        """
        if os.path.isdir(source):
            return await self._have_server_copy(path, os.path.join(_absolute(source), ""))
        with open(source, "rb") as file:
            status = os.fstat(file.fileno())
            mode = 0o755 if status.st_mode & 0o100 else 0o644
            if not await self._try_server_copy(path, source, status.st_size, mode=mode):
                await self.write(path, file, mode=mode)

    async def download(
        self,
        path: AnyPath,
        destination: AnyPath,
        *,
        limit: Size = "4G",
        allow_risky: AnyPath | Sequence[AnyPath] = (),
    ) -> None:
        """Copy the file or folder PATH to DESTINATION. A file is replaced only once all of it has come.

        A folder with files that the host would run unasked, such as git hooks, raises ApplyRefused and
        writes nothing, unless they are at or below a local path in ALLOW_RISKY.
        """
        info, most = await self.stat(path), parse_size(limit, "limit")
        if info.type == "folder":
            risky = [allow_risky] if isinstance(allow_risky, (str, os.PathLike)) else allow_risky
            allowed = [encode_path(_absolute(each)) for each in risky]
            return await self._have_server_copy(
                path, _absolute(destination), to_host=True, max_bytes=most, allow_risky=allowed
            )
        mode = info.mode & 0o777 | 0o600
        # A link there is replaced, and not followed.
        if not os.path.islink(destination) and await self._try_server_copy(
            path, destination, info.size, to_host=True, max_bytes=most, mode=mode
        ):
            return None
        draft = os.path.join(os.path.dirname(destination), f".trapbox-download-{os.urandom(6).hex()}")
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            try:
                await self._copy(path, file, limit)
                os.replace(draft, destination)
            except BaseException:
                os.unlink(draft)
                raise

    async def watch(self, path: AnyPath = ".", *, recursive: bool = False) -> AsyncFolderWatch:
        """Hear of all that changes in a folder from now on, and with RECURSIVE in those below it."""
        call = await self._open("watch_folder", path, recursive=recursive)
        try:
            await call.receive()
        except BaseException:
            call.give_up()
            raise
        return AsyncFolderWatch(self._session, call)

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

    def watch(self, path: AnyPath = ".", *, recursive: bool = False) -> FolderWatch:
        """See `AsyncFiles.watch`."""
        return FolderWatch(run_blocking(self._inner.watch(path, recursive=recursive)))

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
