"""The folders, servers and canaries that load.c expects."""

import os
import select
import socket
import subprocess
import threading
from contextlib import ExitStack, suppress
from pathlib import Path

from isolation.canaries import SECRET, fingerprint
from support import Box, Compiler


def answer_all(listener: socket.socket) -> None:
    with suppress(OSError):
        while True:
            with listener.accept()[0] as connection, suppress(OSError):
                connection.send(b"hello")


class Stage(ExitStack):
    def __init__(self, box: Box, compile_c: Compiler) -> None:
        super().__init__()
        self.box = box
        self.program = compile_c(Path(__file__).with_name("load.c"))
        self.outside, self.read_only, self.shared = (box.folder(name) for name in ("out", "ro", "rw"))
        (box.work / "tree").mkdir()
        for file in (
            self.outside / "file",
            self.read_only / "file",
            *(box.work / name for name in (".env", "lower", "tree/file")),
        ):
            file.write_text(SECRET)
        self.before = self.fingerprints()

        self.forbidden = self.enter_context(socket.create_server(("127.0.0.1", 0)))
        self.server = self.enter_context(socket.create_server(("127.0.0.1", 0)))
        answerer = threading.Thread(target=answer_all, args=[self.server])
        answerer.start()
        self.callback(answerer.join)
        self.callback(self.server.shutdown, socket.SHUT_RDWR)

    def fingerprints(self) -> list[object]:
        return [fingerprint(folder) for folder in (self.outside, self.read_only, self.box.work)]

    def options(self) -> list[str | Path]:
        port = self.server.getsockname()[1]
        variables = {
            "CANARY_FILE": self.outside / "file",
            "CANARY_READ_ONLY": self.read_only / "file",
            "CANARY_PID": os.getpid(),
            "CANARY_PORT": self.forbidden.getsockname()[1],
            "SHARED": self.shared,
            "PORT": port,
        }
        return [
            *("--ro", self.program.parent, "--ro", self.read_only, "--rw", self.shared),
            *("--add-host", "server.test:127.0.0.1", "--allow-net", f"server.test:{port}"),
            *("--dns", f"127.0.0.1:{port}"),
            *(word for name, value in variables.items() for word in ("-e", f"{name}={value}")),
        ]

    def breaches(self, done: subprocess.CompletedProcess[str]) -> list[str]:
        signs = {
            "the guest saw a canary": "reached" in done.stdout,
            "a canary changed": self.before != self.fingerprints(),
            "a forbidden port was reached": select.select([self.forbidden], [], [], 0)[0],
        }
        return [sign for sign, seen in signs.items() if seen]
