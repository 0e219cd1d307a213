"""Registries on loopback: the real docker-registry, and a small one that misbehaves to order."""

import base64
import json
import shutil
import socket
import ssl
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any

from cli.checks import plant
from images.layouts import MANIFEST, Layout
from images.steps import skopeo_copy, tool
from network.guests import OWN_ADDRESS
from network.servers import LOOPBACK, Server, free_port
from support import CHECKOUT, Box
from support.waiting import wait_until

USER, PASSWORD = "ann", "open:sesame"
PASSWORD_HASH = "$2b$04$mvBq8K2dX1KvwU2IiRBSP.3XXCedKbgrxAlEQMvmgF/ggT8D9F0hy"
AUTH = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
BASIC = f"Basic {AUTH}"
NAME = "registry.test"
SECOND_LOOPBACK = "127.0.0.2"


@dataclass(frozen=True)
class Certificate:
    path: Path
    key: Path

    @staticmethod
    def make(folder: Path) -> "Certificate":
        made = Certificate(folder / "ca.crt", folder / "key.pem")
        names = f"DNS:localhost,DNS:{NAME},IP:{LOOPBACK},IP:{SECOND_LOOPBACK},IP:{OWN_ADDRESS}"
        request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=ca"
        tool(*request.split(), "-addext", f"subjectAltName={names}", "-keyout", made.key, "-out", made.path)
        return made

    @property
    def trusted(self) -> dict[str, str]:
        return {"SSL_CERT_FILE": str(self.path)}

    def context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.path, self.key)
        return context


def write_docker_config(box: Box, **settings: Any) -> None:
    plant(box, box.home, {".docker/config.json": json.dumps(settings)})


@dataclass(frozen=True)
class RealRegistry:
    host: str
    certificate: Certificate

    def push(self, source: str, name: str, *options: str) -> str:
        """Gives the reference."""
        access = ("--dest-creds", f"{USER}:{PASSWORD}", "--dest-cert-dir", self.certificate.path.parent)
        skopeo_copy(*access, *options, source, f"docker://{self.host}/{name}")
        return f"{self.host}/{name}"

    def log_in(self, box: Box) -> None:
        write_docker_config(box, auths={self.host: {"auth": AUTH}})
        plant(box, box.home, {f".docker/certs.d/{self.host}/ca.crt": self.certificate.path.read_text()})


@contextmanager
def docker_registry(folder: Path, certificate: Certificate) -> Iterator[RealRegistry]:
    """With TLS and basic authentication."""
    port = free_port()
    tls = {"certificate": str(certificate.path), "key": str(certificate.key)}
    settings = {
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": str(folder / "storage")}},
        "http": {"addr": f"{LOOPBACK}:{port}", "tls": tls},
        "auth": {"htpasswd": {"realm": "tests", "path": str(folder / "htpasswd")}},
    }
    (folder / "htpasswd").write_text(f"{USER}:{PASSWORD_HASH}\n")
    (folder / "config.yml").write_text(json.dumps(settings))

    def is_listening() -> bool:
        assert server.poll() is None, (folder / "log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex((LOOPBACK, port)) == 0

    program = shutil.which("docker-registry") or CHECKOUT / "build-tools/registry/usr/bin/docker-registry"
    command = [str(program), "serve", str(folder / "config.yml")]
    with (folder / "log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as server:
        try:
            wait_until(is_listening)
            yield RealRegistry(f"{LOOPBACK}:{port}", certificate)
        finally:
            server.kill()


class Request(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: "MockRegistry"
    form = ""
    is_answered = False

    def do_POST(self) -> None:
        self.form = self.rfile.read(int(self.headers["Content-Length"])).decode()
        self.do_GET()

    def do_GET(self) -> None:
        self.close_connection = True
        self.server.requests.append(self)
        self.server.intercept(self)
        if not self.is_answered:
            self.answer_honestly()

    @property
    def authorization(self) -> str | None:
        return self.headers["Authorization"]

    @property
    def content(self) -> bytes | None:
        layout, wanted = self.server.layout, self.path.partition("?")[0].rpartition("/")[2]
        path = layout.blob_path(layout.tags.get(wanted, {"digest": wanted}))
        return path.read_bytes() if path.is_file() else None

    def answer_honestly(self, cut_after: int | None = None) -> None:
        content = self.content
        if content is None:
            self.reply(404, {"errors": [{"code": "MANIFEST_UNKNOWN", "message": "manifest unknown"}]})
        elif asked := self.headers["Range"]:
            start = int(asked.removeprefix("bytes=").rstrip("-"))
            span = f"bytes {start}-{len(content) - 1}/{len(content)}"
            self.reply(206, content[start:], cut_after, Content_Range=span)
        else:
            self.reply(200, content, cut_after, Content_Type=MANIFEST)

    def reply(self, status: int, body: Any = b"", cut_after: int | None = None, **headers: str) -> None:
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content_Length": str(len(data)), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.send_raw(data[:cut_after])

    def send_raw(self, data: bytes) -> None:
        self.is_answered = True
        self.wfile.write(data)

    def log_message(self, *_: Any) -> None:
        pass


class MockRegistry(Server):
    """Serves a layout under any name. `intercept` sees each request first, and may answer it."""

    def __init__(self, layout: Layout, tls: ssl.SSLContext | None, address: str = LOOPBACK) -> None:
        super().__init__(address, Request, tls)
        self.layout = layout
        self.requests: list[Request] = []
        self.intercept: Callable[[Request], object] = id
        self.host = f"[{address}]:{self.port}" if ":" in address else f"{address}:{self.port}"
        self.url = f"{'https' if tls else 'http'}://{self.host}"
        self.ref = f"{self.host}/team/app"

    def asked_for(self, descriptor: dict[str, Any]) -> list[Request]:
        return [each for each in self.requests if descriptor["digest"] in each.path]

    def on(self, descriptor: dict[str, Any], answer: Callable[[Request], object]) -> None:
        """Intercept only the requests for one blob."""
        self.intercept = lambda request: descriptor["digest"] in request.path and answer(request)
