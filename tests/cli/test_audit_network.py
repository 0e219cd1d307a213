"""Connections in the audit, the hints, --kill-on, --ask and learn. The one host is a server on loopback."""

import json
import socket
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import pytest

from cli.checks import PYTHON, hinted_flags, output_of, plant
from support import Box

NAME = "packages.example"
FETCH = "import socket, sys; print(socket.create_connection((sys.argv[1], sys.argv[2])).recv(9).decode())"


class Greeter:
    def __init__(self, listener: socket.socket, resolver: socket.socket) -> None:
        self.port = listener.getsockname()[1]
        self.target = f"{NAME}:{self.port}"
        self.options = ("--add-host", f"{NAME}:127.0.0.1", "--dns", f"127.0.0.1:{resolver.getsockname()[1]}")
        self.fetch = ("--", PYTHON, "-c", FETCH, NAME, str(self.port))
        self.visits = 0
        self._listener = listener

    def serve(self) -> None:
        with suppress(OSError):
            while True:
                with self._listener.accept()[0] as connection:
                    self.visits += 1
                    connection.sendall(b"hello")


@pytest.fixture
def greeter() -> Iterator[Greeter]:
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.socket(type=socket.SOCK_DGRAM) as resolver,
    ):
        resolver.bind(("127.0.0.1", 0))
        greeter = Greeter(listener, resolver)
        thread = threading.Thread(target=greeter.serve)
        thread.start()
        yield greeter
        listener.shutdown(socket.SHUT_RDWR)
        thread.join()


def network_events(audit: Path) -> list[tuple[str, str, str]]:
    events = map(json.loads, audit.read_text().splitlines())
    found = [
        (e["event"], e["target"], e.get("why", e["verdict"]))
        for e in events
        if e["event"] in ("dns", "connect")
    ]
    return list(dict.fromkeys(found))


@pytest.mark.parametrize("options", [[], ["--allow-net", f"{NAME}:1"]], ids=["name", "port"])
def test_denied_host_works_with_the_hinted_flag(box: Box, greeter: Greeter, options: list[str]) -> None:
    failure = box.run(*greeter.options, *options, *greeter.fetch)
    assert (failure.returncode, greeter.visits) == (1, 0)
    (flags,) = hinted_flags(failure)
    assert output_of(box.run(*greeter.options, *options, *flags, *greeter.fetch)) == "hello\n"


@pytest.mark.parametrize("options", [[], ["--allow-net", NAME]], ids=["denied", "allowed"])
def test_kill_on_a_port_comes_before_the_connection(
    any_box: Box, greeter: Greeter, scratch: Path, options: list[str]
) -> None:
    wire = f"net:*:{greeter.port}"
    result = any_box.run(
        *greeter.options, *options, "--kill-on", wire, "--audit", scratch / "audit", *greeter.fetch
    )
    assert (result.returncode, result.stdout, greeter.visits) == (137, "", 0)
    assert network_events(scratch / "audit") == [
        ("dns", NAME, "allow"),
        ("connect", greeter.target, f"--kill-on '{wire}'"),
    ]


def test_kill_on_leaves_other_ports_and_names_alone(box: Box, greeter: Greeter) -> None:
    wires = ("--kill-on", "net:*:22", "--kill-on", "net:other.example")
    assert output_of(box.run(*greeter.options, "--allow-net", NAME, *wires, *greeter.fetch)) == "hello\n"


def test_kill_on_a_name_trips_at_the_lookup(box: Box, greeter: Greeter, scratch: Path) -> None:
    result = box.run(
        *greeter.options, "--kill-on", "net:*.example", "--audit", scratch / "audit", *greeter.fetch
    )
    assert result.returncode == 137
    assert network_events(scratch / "audit") == [("dns", NAME, "--kill-on 'net:*.example'")]


@pytest.mark.parametrize(("answer", "expected"), [("true", ("hello\n", 1)), ("false", ("", 0))])
def test_connection_is_put_to_the_user(box: Box, greeter: Greeter, answer: str, expected: object) -> None:
    result = box.run(*greeter.options, "--ask", f"cat >question; {answer}", *greeter.fetch)
    assert (result.stdout, greeter.visits) == expected
    question = json.loads((box.work / "question").read_text())
    assert (question["event"], question["allow_with"]) == ("connect", f"--allow-net {greeter.target}")


def test_learned_policy_fits_a_build_with_data_and_one_host(any_box: Box, greeter: Greeter) -> None:
    data = plant(any_box, any_box.folder("data"), {"answer.h": "#define ANSWER 42\n"})
    canary = plant(any_box, any_box.folder("private"), {"canary": "canary"}) / "canary"
    files = {
        "Makefile": f"all:\n\t{PYTHON} fetch.py {NAME} {greeter.port}\n\tgcc -I{data} main.c && ./a.out\n",
        "fetch.py": FETCH,
        "main.c": '#include <stdio.h>\n#include "answer.h"\nint main(void) { printf("%d", ANSWER); }\n',
    }
    plant(any_box, any_box.work, files)
    assert (
        output_of(any_box.command("learn", *greeter.options, "-o", "policy", "--", "make", "-s"))
        == "hello\n42"
    )

    lines = (any_box.work / "policy").read_text().splitlines()
    assert len(lines) < 10
    assert {f"ro: [{data}]", f"allow-net: [{greeter.target}]"} <= set(lines)
    assert output_of(any_box.run("--policy", "policy", "--", "make", "-s")) == "hello\n42"
    assert any_box.run("--policy", "policy", "--", "test", "-e", canary).returncode == 1
