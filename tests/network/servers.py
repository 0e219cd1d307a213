"""Small servers for the host's side. Each notes what reaches it, so that a test can show that nothing did."""

import socket
import socketserver
import ssl
import struct
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler
from pathlib import Path
from typing import Any

LOOPBACK = "127.0.0.1"
TYPE_A, TYPE_AAAA = 1, 28
SERVER_FAILURE, NO_SUCH_NAME = 2, 3


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 4096

    def __init__(self, address: str, handler: Any, tls: ssl.SSLContext | None = None) -> None:
        self.address_family = socket.AF_INET6 if ":" in address else socket.AF_INET
        self.tls = tls
        self.connections = 0
        self.seen: list[str] = []
        super().__init__((address, 0), handler)
        self.port: int = self.server_address[1]

    def verify_request(self, request: Any, client_address: Any) -> bool:
        self.connections += 1
        return True

    def finish_request(self, request: Any, client_address: Any) -> None:
        with (
            suppress(OSError),
            self.tls.wrap_socket(request, server_side=True) if self.tls else request as peer,
        ):
            super().finish_request(peer, client_address)


@contextmanager
def running(server: Any) -> Iterator[Any]:
    with server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def tcp_server(talk: Callable[[socket.socket], object], address: str = LOOPBACK) -> Server:
    return Server(address, lambda peer, *_: talk(peer))


def echo(peer: socket.socket) -> None:
    while data := peer.recv(1 << 16):
        peer.sendall(data)


class WebHandler(SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: Server

    def log_request(self, *_: Any) -> None:
        self.server.seen.append(f"{self.headers['Host']}{self.path}")

    def log_message(self, *_: Any) -> None:
        pass


def web_server(folder: Path, address: str = LOOPBACK, tls: ssl.SSLContext | None = None) -> Server:
    return Server(address, partial(WebHandler, directory=str(folder)), tls)


class ProxyHandler(socketserver.StreamRequestHandler):
    """Tunnels to the asked port on loopback, whatever the host, and refuses hosts called "blocked"."""

    server: Server

    def handle(self) -> None:
        head = "".join(line.decode() for line in iter(self.rfile.readline, b"\r\n"))
        self.server.seen.append(head)
        host, port = head.split()[1].split(":")
        if host.startswith("blocked."):
            self.wfile.write(b"HTTP/1.1 403 Forbidden\r\n\r\n")
            return
        with socket.create_connection((LOOPBACK, int(port))) as far:
            greeting = far.recv(100) if host.startswith("greets.") else b""
            self.wfile.write(b"HTTP/1.1 200 OK\r\nVia: test\r\n\r\n" + greeting)
            threading.Thread(target=_copy, args=[self.connection, far], daemon=True).start()
            _copy(far, self.connection)


def _copy(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(1 << 16):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)


class DatagramServer(socketserver.UDPServer):
    """Sends back what `answer` makes of each datagram."""

    def __init__(self, address: str = LOOPBACK, port: int = 0) -> None:
        super().__init__((address, port), socketserver.BaseRequestHandler)
        self.port: int = self.server_address[1]
        self.seen: list[str] = []

    def finish_request(self, request: Any, client_address: Any) -> None:
        if answer := self.answer(request[0]):
            self.socket.sendto(answer, client_address)

    def answer(self, data: bytes) -> bytes:
        self.seen.append(data.decode())
        return data.upper()


class Resolver(DatagramServer):
    """A name server for the names in `records`, whose answers may not be cached."""

    def __init__(self) -> None:
        super().__init__()
        self.records: dict[str, list[str]] = {}
        self.failure = NO_SUCH_NAME
        self.dropped_type = 0
        self.flags = ["--dns", f"{LOOPBACK}:{self.port}"]

    def answer(self, data: bytes) -> bytes:
        labels, end = [], 12
        while data[end]:
            labels.append(data[end + 1 : end + 1 + data[end]].decode())
            end += 1 + data[end]
        name, kind = ".".join(labels), data[end + 2]
        self.seen.append(name)
        if kind == self.dropped_type:
            return b""
        family = socket.AF_INET6 if kind == TYPE_AAAA else socket.AF_INET
        found = [
            socket.inet_pton(family, ip)
            for ip in self.records.get(name, [])
            if (":" in ip) == (kind == TYPE_AAAA)
        ]
        code = 0 if name in self.records else self.failure
        header = data[:2] + struct.pack("!5H", 0x8180 | code, 1, len(found), 0, 0)
        answers = (struct.pack("!HHHIH", 0xC00C, kind, 1, 0, len(ip)) + ip for ip in found)
        return header + data[12 : end + 5] + b"".join(answers)


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as probe:
        return probe.getsockname()[1]
