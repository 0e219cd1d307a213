import os
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from gateway_process.driver import HOST, SECRET, Gateway
from gateway_process.peers import Server, echo_heads, make_certificate
from support import CHECKOUT


@pytest.fixture(scope="session")
def program() -> Path:
    path = Path(os.environ.get("TRAPBOX") or CHECKOUT / "build/trapbox").parent / "generated/trapbox-fetch"
    if not path.is_file():
        pytest.skip("the gateway is a file of its own only in a build folder")
    return path


@pytest.fixture(scope="session")
def certificate(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return make_certificate(
        tmp_path_factory.mktemp("tls"), "trusted", f"DNS:{HOST},DNS:other.test,IP:127.0.0.1"
    )


@pytest.fixture
def gateway(program: Path, certificate: Path) -> Iterator[Gateway]:
    with closing(Gateway(program, {"SSL_CERT_FILE": str(certificate), "KEY": SECRET.decode()})) as started:
        yield started


@pytest.fixture
def serve(certificate: Path):
    """serve(FUNCTION) starts a server, by default with TLS and a certificate that the gateway trusts."""
    with ExitStack() as cleanup:

        def start(function=echo_heads, certificate=certificate, **options) -> Server:
            return cleanup.enter_context(closing(Server(function, certificate, **options)))

        yield start
