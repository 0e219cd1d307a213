"""Both ends of HTTP/1, byte by byte, and servers that run a function for each connection."""

import http.client
import socket
import ssl
import subprocess
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from gateway_process.driver import HOST, PATIENCE, STAND_IN

AUTHORIZED = b"Authorization: Bearer " + STAND_IN + b"\r\n"


def make_certificate(folder: Path, name: str, names: str) -> Path:
    """Self-signed, with its key in the same file."""
    path = folder / f"{name}.pem"
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", "-"]
    subject = ["-subj", f"/O={name}", "-addext", f"subjectAltName={names}"]
    path.write_bytes(
        subprocess.run(["openssl", "req", "-x509", *key, *subject], check=True, capture_output=True).stdout
    )
    return path


class Peer:
    def __init__(self, connection: socket.socket, heard: bytearray | None = None) -> None:
        self.socket, self.pending = connection, b""
        self.heard = bytearray() if heard is None else heard
        self.send = connection.sendall

    def fill(self) -> None:
        data = self.socket.recv(1 << 16)
        if not data:
            raise EOFError(self.pending)
        self.heard += data
        self.pending += data

    def take(self, size: int) -> bytes:
        while len(self.pending) < size:
            self.fill()
        taken, self.pending = self.pending[:size], self.pending[size:]
        return taken

    def until(self, end: bytes = b"\r\n\r\n") -> bytes:
        while end not in self.pending:
            self.fill()
        return self.take(self.pending.index(end) + len(end))

    def rest(self) -> bytes:
        with suppress(EOFError):
            while True:
                self.fill()
        return self.take(len(self.pending))


class Server:
    def __init__(
        self, serve: Callable[[Peer], None], certificate: Path | None, protocols=("http/1.1",)
    ) -> None:
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port, self.serve, self.heard = self.listener.getsockname()[1], serve, bytearray()
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER) if certificate else None
        if self.context and certificate:
            self.context.load_cert_chain(certificate)
            self.context.set_alpn_protocols(protocols)
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self) -> None:
        with suppress(OSError):
            while True:
                threading.Thread(target=self.run, args=[self.listener.accept()[0]], daemon=True).start()

    def run(self, connection: socket.socket) -> None:
        connection.settimeout(PATIENCE)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(OSError, EOFError):
            if self.context:
                connection = self.context.wrap_socket(connection, server_side=True)
            with connection:
                self.serve(Peer(connection, self.heard))

    def close(self) -> None:
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()


def request(target="/", fields=b"", method="GET", host=HOST) -> bytes:
    return f"{method} {target} HTTP/1.1\r\nHost: {host}\r\n".encode("latin-1") + fields + b"\r\n"


def response(body: bytes, fields=b"") -> bytes:
    return b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n%s\r\n%s" % (len(body), fields, body)


def chunk(data: bytes) -> bytes:
    return b"%x\r\n%s\r\n" % (len(data), data)


CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"


def echo_heads(peer: Peer) -> None:
    while True:
        peer.send(response(peer.until()))


def start_asking(connection: socket.socket, data: bytes) -> http.client.HTTPResponse:
    connection.sendall(data)
    answer = http.client.HTTPResponse(connection, method=data.split()[0].decode())
    answer.begin()
    return answer


def ask(connection: socket.socket, data: bytes) -> tuple[int, bytes]:
    with start_asking(connection, data) as answer:
        return answer.status, answer.read()
