"""The SDK runs in the test's own process, with the private state, home and folder of `box`."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress

import pytest

from support import Box
from trapbox import Sandbox, SandboxNotFound


@pytest.fixture(autouse=True)
def private_surroundings(box: Box, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("TRAPBOX", str(box.binary))
    monkeypatch.setenv("TRAPBOX_STATE", str(box.state))
    monkeypatch.setenv("HOME", str(box.home))
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    monkeypatch.chdir(box.work)


@pytest.fixture
def start() -> Iterator[Callable[..., Sandbox]]:
    """start(**options) gives a Sandbox that is closed when the test ends."""
    with ExitStack() as cleanup:
        yield lambda **options: cleanup.enter_context(Sandbox(**options))


@pytest.fixture
def sandbox(start: Callable[..., Sandbox]) -> Sandbox:
    return start()


@pytest.fixture
def detach(private_surroundings: None) -> Iterator[Callable[..., Sandbox]]:
    """detach(**options) gives a detached Sandbox. All that are running end with the test."""
    yield lambda **options: Sandbox(detach=True, **{"lifetime": "10m", **options})
    for info in Sandbox.list():
        with suppress(SandboxNotFound):
            Sandbox.connect(info.id).kill()
