import socket
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest

from cli.checks import output_of
from images.layouts import Layout
from images.registries import Certificate, MockRegistry, RealRegistry, docker_registry
from network.conftest import internet, serve  # noqa: F401
from network.servers import LOOPBACK
from support import Box
from support.box import PASSED_THROUGH
from support.folders import temporary_folder


@pytest.fixture(autouse=True)
def no_way_out(monkeypatch: pytest.MonkeyPatch) -> Iterator[None]:
    """A pull from anywhere but loopback meets a proxy that refuses to connect."""
    with socket.socket() as deaf:
        deaf.bind((LOOPBACK, 0))
        monkeypatch.setenv("HTTPS_PROXY", f"http://{LOOPBACK}:{deaf.getsockname()[1]}")
        monkeypatch.setattr("support.box.PASSED_THROUGH", (*PASSED_THROUGH, "HTTPS_PROXY"))
        yield


@pytest.fixture
def layout(scratch: Path) -> Layout:
    return Layout(scratch / "layout")


@pytest.fixture(scope="session")
def authority(public_folder: Path) -> Certificate:
    folder = Path(tempfile.mkdtemp(prefix="authority-", dir=public_folder))
    folder.chmod(0o755)
    return Certificate.make(folder)


@pytest.fixture(scope="module")
def real_registry(public_folder: Path, authority: Certificate) -> Iterator[RealRegistry]:
    with (
        temporary_folder("registry-", 0o700, public_folder) as folder,
        docker_registry(folder, authority) as registry,
    ):
        yield registry


@pytest.fixture
def mock(layout: Layout, serve: Callable[[Any], Any]) -> MockRegistry:  # noqa: F811
    """Serves `layout` in plain HTTP."""
    return serve(MockRegistry(layout, None))


@pytest.fixture
def start(make_box: object) -> Iterator[Callable[..., None]]:
    """start(BOX, NAME, OPTION...) runs `trapbox start`. The sandbox is stopped before its box goes."""
    with ExitStack() as cleanup:

        def start_one(box: Box, name: str, *options: str) -> None:
            output_of(box.command("start", name, *options))
            cleanup.callback(box.command, "stop", name)

        yield start_one
