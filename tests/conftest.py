"""Fixtures for every suite. The binary under test is $TRAPBOX, by default build/trapbox."""

import os
import shutil
import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from zlib import crc32

import pytest

from support import CHECKOUT, HOSTS, PLAIN, Box, Compiler, Host
from support.folders import temporary_folder


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--one-in", type=int, default=1, metavar="N", help="run a fixed sample: one test in N")


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    items[:] = [each for each in items if crc32(each.nodeid.encode()) % config.getoption("one_in") == 0]


def pytest_configure(config: pytest.Config) -> None:
    """`&` and nohup leave signals ignored, and every program under test would inherit that."""
    # A worker inherits what is set here, and on a slow machine xdist may run it outside the main thread.
    if hasattr(config, "workerinput"):
        return
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    for number in (signal.SIGHUP, signal.SIGQUIT):
        signal.signal(number, signal.SIG_DFL)


@pytest.fixture(scope="session")
def public_folder() -> Iterator[Path]:
    """Holds all that the tests make, because an ordinary user may be unable to read the checkout."""
    with temporary_folder("trapbox-tests-", 0o755) as folder:
        yield folder


@pytest.fixture(scope="session")
def trapbox_binary(public_folder: Path) -> Path:
    """A copy of the binary that any user can run."""
    built = Path(os.environ.get("TRAPBOX") or CHECKOUT / "build/trapbox")
    if not built.is_file():
        pytest.fail(f"{built} does not exist: build it, or set TRAPBOX", pytrace=False)
    copy = public_folder / "trapbox"
    shutil.copyfile(built, copy)
    copy.chmod(0o755)
    return copy


@pytest.fixture(scope="session")
def compile_c(public_folder: Path) -> Compiler:
    """compile_c(SOURCE..., flags=[...]) gives the path of the program, built on first use."""
    return Compiler(public_folder)


@pytest.fixture
def scratch(public_folder: Path) -> Iterator[Path]:
    """An empty folder that any user can write. Box.own hands what a test puts there to the host user."""
    with temporary_folder("scratch-", 0o777, public_folder) as folder:
        yield folder


@pytest.fixture
def make_box(trapbox_binary: Path, public_folder: Path) -> Iterator[Callable[[Host], Box]]:
    """make_box(HOST) gives a new Box, or skips the test if that host needs root and we are not."""
    with ExitStack() as cleanup:

        def make(host: Host) -> Box:
            if not host.available:
                pytest.skip(f"the host '{host.name}' needs root")
            root = cleanup.enter_context(temporary_folder("box-", 0o755, public_folder))
            return cleanup.enter_context(closing(Box(trapbox_binary, host, root)))

        yield make


@pytest.fixture
def box(make_box: Callable[[Host], Box]) -> Box:
    """Runs trapbox as the user who runs the tests."""
    return make_box(PLAIN)


@pytest.fixture(params=HOSTS, ids=lambda host: host.name)
def any_box(request: pytest.FixtureRequest, make_box: Callable[[Host], Box]) -> Box:
    """Repeats the test on every kind of host."""
    return make_box(request.param)
