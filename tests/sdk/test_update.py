"""`update`, and the ports that are published."""

import asyncio
import socket
from collections.abc import Callable, Iterator

import pytest

from network.servers import running, tcp_server
from trapbox import AsyncSandbox, Sandbox

Start = Callable[..., Sandbox]


@pytest.fixture
def port() -> Iterator[int]:
    with running(tcp_server(lambda peer: peer.sendall(b"hello"))) as server:
        yield server.port


def fetch(port: int) -> list[str]:
    return ["bash", "-c", f"cat </dev/tcp/127.0.0.1/{port}"]


def test_a_host_comes_and_goes(sandbox: Sandbox, port: int) -> None:
    assert sandbox.commands.run(fetch(port)).stdout == ""
    sandbox.update(allow_net=[f"localhost:{port}"])
    sandbox.update(memory="300M", allow_net=None)
    assert sandbox.commands.run(fetch(port)).stdout == "hello"
    assert sandbox.status().memory_limit == 300 << 20
    sandbox.update(allow_net=[])
    assert sandbox.commands.run(fetch(port)).stdout == ""


def test_a_fork_has_the_policy_as_it_is_now(start: Start, port: int) -> None:
    sandbox = start(allow_net=f"localhost:{port}")
    with sandbox.fork() as before:
        assert before.commands.run(fetch(port)).stdout == "hello"
    sandbox.update(allow_net=[], publish="0:80")
    with sandbox.fork() as after, after.fork() as later:
        assert after.commands.run(fetch(port)).stdout == later.commands.run(fetch(port)).stdout == ""
        assert after.published == []


def test_a_refusal_changes_nothing(sandbox: Sandbox) -> None:
    with pytest.raises(ValueError, match="--cpus cannot change"):
        sandbox.update(memory="300M", timeout=0.001, cpus=1)  # type: ignore[call-arg]
    assert sandbox.status().memory_limit == 512 << 20
    assert sandbox.commands.run("sleep 0.1").exit_code == 0
    sandbox.update(timeout=0.1)
    assert sandbox.commands.run("sleep 30").exit_code == 124
    assert sandbox.alive


def test_a_secret_comes_from_the_callers_environment(
    sandbox: Sandbox, monkeypatch: pytest.MonkeyPatch
) -> None:
    with pytest.raises(ValueError, match="is not set"):
        sandbox.update(secret="LATE_KEY@a.test")
    monkeypatch.setenv("LATE_KEY", "k" * 37)
    sandbox.update(secret="LATE_KEY@a.test")
    stand_in = sandbox.commands.run("printf %s $LATE_KEY").stdout
    assert len(stand_in) == 37
    assert stand_in != "k" * 37


@pytest.mark.filterwarnings("error")
def test_picked_ports_are_listed() -> None:
    async def main() -> None:
        async with AsyncSandbox(publish="0:80") as sandbox:
            (first,) = sandbox.published
            await sandbox.update(publish=["0:80", "0:81"])
            kept, second = sandbox.published
            assert kept == first
            assert (second.address, second.guest_port) == ("127.0.0.1", 81)
            with socket.socket() as probe, pytest.raises(OSError, match="in use"):
                probe.bind((second.address, second.host_port))
            await sandbox.update(publish=[])
            assert sandbox.published == []

    asyncio.run(main())
