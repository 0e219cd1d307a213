"""Runs the gateway, and speaks base/gateway.h to it."""

import itertools
import os
import select
import socket
import ssl
import struct
import subprocess
from dataclasses import dataclass
from pathlib import Path

VALUE, RULES, FORGET, CONNECTION, CUT, ANSWER = range(1, 7)
READY, FAILED, REQUEST, QUESTION, CLOSED = range(1, 6)
PASSED, DENIED, UNLISTED, AMBIGUOUS, BROKEN = range(5)
ORDER = struct.Struct("=IIIH??Q?7x")
REPORT = struct.Struct("=IIIHHQB?6x")
PATIENCE = 20

HOST = "api.test"
SECRET = b"sk-canary/0123456789+abcdefghijklmnop"
STAND_IN = b"trapbox_" + b"S" * (len(SECRET) - 8)


@dataclass
class Report:
    kind: int
    sandbox: int
    judge: int
    port: int
    status: int
    id: int
    outcome: int
    carried_secret: bool
    text: str


def connected_pair() -> tuple[socket.socket, socket.socket]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        near = socket.create_connection(listener.getsockname(), PATIENCE)
        near.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return near, listener.accept()[0]


class Gateway:
    def __init__(self, program: Path, environment: dict[str, str]) -> None:
        self.control, far = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self.control.settimeout(PATIENCE)
        with far:
            self.process = subprocess.Popen(
                ["trapbox-gateway"], executable=program, stdin=far.fileno(), env=environment
            )
        self.program = program
        self.certificates: dict[int, str] = {}
        self.unread: list[Report] = []
        self.ids = itertools.count(1)
        self.last_id = 0

    def close(self) -> None:
        self.control.close()
        assert self.process.wait(PATIENCE) in (0, -9)

    def order(
        self, kind, text="", fds=(), *, sandbox=1, parent=0, port=0, asks=False, id=0, allowed=False
    ) -> None:
        message = ORDER.pack(kind, sandbox, parent, port, asks, True, id, allowed) + text.encode()
        socket.send_fds(self.control, [message], fds)

    def read_report(self) -> None:
        data = self.control.recv(1 << 17)
        assert SECRET not in data
        self.unread.append(Report(*REPORT.unpack_from(data), data[REPORT.size :].decode()))  # type: ignore[call-arg]

    def report(self, *kinds: int) -> Report:
        """The next of one of those kinds."""
        while not any(each.kind in kinds for each in self.unread):
            self.read_report()
        return self.unread.pop(next(i for i, each in enumerate(self.unread) if each.kind in kinds))

    def drop_reports(self) -> None:
        while select.select([self.control], [], [], 0)[0]:
            self.read_report()
        self.unread.clear()

    def give_value(self, name: str, value: bytes, **fields) -> None:
        with open(os.memfd_create("value"), "wb", buffering=0) as file:
            file.write(value)
            self.order(VALUE, name, [file.fileno()], **fields)

    def set_rules(self, *lines: str, **fields) -> None:
        self.order(RULES, "\n".join(lines), **fields)
        answer = self.report(READY, FAILED)
        if answer.kind == FAILED:
            raise ValueError(answer.text)
        self.certificates[answer.sandbox] = answer.text

    def set_secret(self, *more_lines: str, stand_in: bytes = STAND_IN) -> None:
        self.order(VALUE, "KEY")
        self.set_rules(f"secret KEY@{HOST} {stand_in.decode()}", *more_lines)

    def hand_over(self, guest: socket.socket, server: socket.socket, host=HOST, port=443, sandbox=1) -> None:
        self.last_id = next(self.ids)
        with guest, server:
            fds = [guest.fileno(), server.fileno()]
            self.order(CONNECTION, host, fds, sandbox=sandbox, port=port, id=self.last_id)

    def dial(self, server_port: int, **where) -> socket.socket:
        """The guest's end of a connection that the gateway has."""
        near, far = connected_pair()
        self.hand_over(far, socket.create_connection(("127.0.0.1", server_port)), **where)
        return near

    def context(self, *protocols: str) -> ssl.SSLContext:
        context = ssl.create_default_context(cadata="".join(self.certificates.values()))
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        if protocols:
            context.set_alpn_protocols(protocols)
        return context

    def connect(self, server_port: int, *protocols: str, host=HOST, **where) -> ssl.SSLSocket:
        return self.context(*protocols).wrap_socket(
            self.dial(server_port, host=host, **where), server_hostname=host
        )

    def peak_memory(self) -> int:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) << 10
