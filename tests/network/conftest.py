"""Fixtures for the network tests. Traffic goes only to loopback, or into an otherwise empty namespace."""

import ctypes
import fcntl
import socket
import ssl
import struct
import subprocess
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest

from network.api import KEY, Api
from network.guests import OWN_ADDRESS
from network.servers import Resolver, running

CLONE_NEWNET = 0x40000000
SIOCSIFFLAGS, SIOCSIFADDR, IFF_UP = 0x8914, 0x8916, 1


@pytest.fixture
def serve() -> Iterator[Callable[[Any], Any]]:
    """serve(SERVER) runs it until the test ends."""
    with ExitStack() as cleanup:
        yield lambda server: cleanup.enter_context(running(server))


@pytest.fixture
def resolver(serve: Callable[[Any], Any]) -> Resolver:
    return serve(Resolver())


@pytest.fixture
def internet() -> Iterator[None]:
    """Moves the test into an empty network namespace, where loopback also has a block of public addresses.

    Ask for it before any fixture that opens a socket.
    """
    libc = ctypes.CDLL(None)
    with open("/proc/thread-self/ns/net") as home:
        if libc.unshare(CLONE_NEWNET) != 0:
            pytest.skip("cannot make a network namespace")
        try:
            with socket.socket() as control:
                fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sh22x", b"lo", IFF_UP))
                address = struct.pack("16sH2x4s16x", b"lo:1", socket.AF_INET, socket.inet_aton(OWN_ADDRESS))
                fcntl.ioctl(control, SIOCSIFADDR, address)
            yield
        finally:
            assert libc.setns(home.fileno(), CLONE_NEWNET) == 0


@pytest.fixture(scope="session")
def certificate(public_folder: Path) -> Path:
    """Self-signed, for *.example.test. Its key is beside it."""
    folder = public_folder / "certificate"
    folder.mkdir(0o755)
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=test"
        " -addext subjectAltName=DNS:*.example.test -keyout key.pem -out certificate.pem"
    )
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return folder / "certificate.pem"


@pytest.fixture
def tls(certificate: Path) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, certificate.with_name("key.pem"))
    return context


@pytest.fixture
def api(serve: Callable[[Any], Any], scratch: Path, tls: ssl.SSLContext) -> Api:
    (scratch / "greeting").write_text("hello from the server")
    return serve(Api(scratch, tls))


@pytest.fixture
def keyed(certificate: Path) -> dict[str, str]:
    """trapbox's own environment: it has the key, and trusts the tests' servers."""
    return {"KEY": KEY, "SSL_CERT_FILE": str(certificate)}
