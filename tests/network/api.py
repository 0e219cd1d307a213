"""A server that wants a key, and the search for that key in processes and files."""

import base64
import os
import re
import ssl
import subprocess
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler
from pathlib import Path
from typing import Any

from network.guests import NAME
from network.servers import LOOPBACK, Server
from support import Box

KEY = "sk-canary-7f3a9c1e5b8d2046-e1d4b7a0"
LARGEST_MAPPING = 1 << 30


class Api(Server):
    """Serves a folder, with git's smart protocol below /git. It can be made to want the key."""

    def __init__(self, folder: Path, tls: ssl.SSLContext | None, address: str = LOOPBACK) -> None:
        super().__init__(address, partial(Handler, directory=str(folder)), tls)
        self.folder = folder
        self.wants_key = False
        self.credentials: list[str] = []
        self.on_key: Callable[[], None] = lambda: None
        self.site = f"{NAME}:{self.port}"
        self.url = f"{'https' if tls else 'http'}://{self.site}"

    def has_had_key(self) -> bool:
        return any(KEY in each for each in self.credentials)


class Handler(SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: Api

    def log_message(self, *_: Any) -> None:
        pass

    def reply(self, status: int, body: bytes = b"", **headers: str) -> None:
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        credential = self.headers["Authorization"] or ""
        if credential.startswith("Basic "):
            credential = base64.b64decode(credential[6:]).decode()
        self.server.seen.append(f"{self.command} {self.path}")
        self.server.credentials.append(credential)
        if KEY in credential:
            self.server.on_key()
        if self.server.wants_key and KEY not in credential:
            self.reply(401, WWW_Authenticate='Basic realm="test"')
        elif self.path.startswith("/echo"):
            self.reply(200, f"you sent {credential}\n".encode(), X_Echo=credential)
        elif self.path.startswith("/redirect?"):
            self.reply(302, Location=self.path.partition("?")[2])
        elif self.path.startswith("/git/"):
            self.serve_git(body)
        else:
            super().do_GET()

    def do_POST(self) -> None:
        self.do_GET()

    def serve_git(self, body: bytes) -> None:
        path, _, query = self.path.partition("?")
        variables = {
            "GIT_PROJECT_ROOT": str(self.server.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "ann",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers["Content-Type"] or "",
        }
        output = subprocess.check_output(["git", "http-backend"], input=body, env=os.environ | variables)
        head, _, content = output.partition(b"\r\n\r\n")
        self.reply(200, content, **dict(line.split(": ") for line in head.decode().splitlines()))


def pinned(*names: str) -> list[str]:
    return [word for name in names or [NAME] for word in ("--add-host", f"{name}:{LOOPBACK}")]


def processes_of(box: Box) -> dict[int, str]:
    """The names of the processes that run the box's own copy of trapbox, and of their descendants."""
    parents, names, found = {}, {}, set()
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            name, _, rest = (folder / "stat").read_text().partition("(")[2].rpartition(") ")
            pid = int(folder.name)
            parents[pid], names[pid] = int(rest.split()[1]), name
            if (folder / "exe").readlink() == box.binary:
                found.add(pid)
    while more := {pid for pid, parent in parents.items() if parent in found} - found:
        found |= more
    return {pid: names[pid] for pid in found}


def _memory_of(pid: int) -> Iterator[bytes]:
    mappings = Path(f"/proc/{pid}/smaps").read_text()
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for first, last, resident in re.findall(
            r"^(\w+)-(\w+) rw(?:.*\n)+?Rss: +(\d+)", mappings, re.MULTILINE
        ):
            start, size = int(first, 16), int(last, 16) - int(first, 16)
            if int(resident) and size <= LARGEST_MAPPING:
                yield os.pread(memory.fileno(), size, start)


def holders_of_key(box: Box) -> set[str]:
    """The processes but the gateway that have even half of the key in their memory."""
    halves = KEY[: len(KEY) // 2].encode(), KEY[len(KEY) // 2 :].encode()
    holders = set()
    for pid, name in processes_of(box).items():
        with suppress(FileNotFoundError, ProcessLookupError):
            if name != "trapbox-gateway" and any(half in part for part in _memory_of(pid) for half in halves):
                holders.add(name)
    return holders


def files_with_key(*folders: Path) -> list[Path]:
    files = (file for folder in folders for file in folder.rglob("*") if file.is_file())
    return [file for file in files if KEY.encode() in file.read_bytes()]
