"""Random TCP exchanges, each made step by step through a sandbox and on plain Linux, which must agree.

TRAPBOX_TCP_SEEDS=FIRST:END chooses the exchanges.
"""

import json
import os
import random
import select
import socket
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from cli.checks import PYTHON
from network.guests import NAME, allow_pinned, next_line
from network.puppet import Puppet
from network.servers import LOOPBACK, free_port
from support import Box

SEEDS = range(*map(int, os.environ.get("TRAPBOX_TCP_SEEDS", "0:40").split(":")))
GUEST_PORT = 8000
STEPS = 14
PATIENCE_SECONDS = 10
# Whatever the buffers have grown to, a receiver takes this much without being read.
SURE_ROOM = 40_000
OTHER = {"client": "server", "server": "client"}


class Guest:
    def __init__(self, box: Box, *options: str) -> None:
        source = Path(__file__).with_name("puppet.py").read_text()
        self.process = box.popen(*options, "--", PYTHON, "-Sc", source, stdin=subprocess.PIPE, timeout=3600)

    def do(self, *order: Any) -> Any:
        print(json.dumps(order), file=self.process.stdin, flush=True)
        return json.loads(next_line(self.process))


class Wire:
    """Two puppets, and the way from one to the other."""

    def __init__(self, client: Guest | Puppet, server: Guest | Puppet, host: str, port: int) -> None:
        self.ends, self.address = {"client": client, "server": server}, (host, port)

    def open(self) -> None:
        assert self.do("connect", "client", *self.address) is None
        assert self.do("accept", "server", "listener") is None

    def do(self, action: str, end: str, *arguments: Any) -> Any:
        return self.ends[end].do(action, end, *arguments)


class Exchange:
    def __init__(self, linux: Wire, tested: Wire, seed: int) -> None:
        self.linux, self.tested, self.random = linux, tested, random.Random(seed)
        self.open_ends = ["client", "server"]
        self.is_whole = True  # nobody has shut it down or closed it
        self.story = [f"seed {seed}"]
        linux.open()
        tested.open()

    def both(self, *order: Any) -> Any:
        expected = self.linux.do(*order)
        self.story.append(f"{order}: {expected}")
        assert self.tested.do(*order) == expected, "\n".join(self.story)
        return expected

    def states(self, wire: Wire, counts: bool) -> dict[str, list[int]]:
        return {end: wire.do("state", end)[: 1 + counts] for end in self.open_ends}

    def settle(self, counts: bool = True, **unread: int) -> None:
        """Waits for what is on its way, since a relay takes a moment."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            expected, seen = self.states(self.linux, counts), self.states(self.tested, counts)
            if seen == expected and all(seen[end][1] == count for end, count in unread.items()):
                return
            assert time.monotonic() < deadline, "\n".join([*self.story, f"{seen}, not {expected}"])
            time.sleep(0.001)

    def unread(self, end: str) -> int:
        return self.linux.do("state", end)[1] if end in self.open_ends else 0

    def send(self, end: str) -> None:
        before = self.unread(OTHER[end])
        size = min(self.random.choice([1, 7, 1000, 30_000]), SURE_ROOM - before)
        if size and self.both("send", end, size, self.random.random()) is None and self.is_whole:
            self.settle(**{OTHER[end]: before + size})

    def receive(self, end: str) -> None:
        self.both(
            "receive", end, self.random.choice([1, 500, 1 << 20]), self.random.choice([0, 0, socket.MSG_PEEK])
        )

    def stream(self, end: str) -> None:
        if not self.is_whole or self.unread(end):
            return
        size, seed = self.random.randrange(1 << self.random.choice([17, 20, 23])), self.random.random()
        ending = self.random.choice([[], [], [("shutdown", socket.SHUT_WR)], [("linger", 0, 0), ("close",)]])
        waiting = self.unread(OTHER[end])
        self.both("begin_stream", end, size, seed, ending)
        assert self.both("take_stream", OTHER[end], waiting + size, self.random.choice([0, 0.005]))[0] == 0
        self.both("end_stream", end)
        self.is_whole = not ending
        if ("close",) in ending:
            self.open_ends.remove(end)
        while ending and not self.linux.do("state", OTHER[end])[0] & select.POLLRDHUP:
            time.sleep(0.001)

    def shutdown(self, end: str) -> None:
        self.both(
            "shutdown", end, self.random.choice([socket.SHUT_WR] * 3 + [socket.SHUT_RD, socket.SHUT_RDWR])
        )
        self.is_whole = False

    def close(self, end: str) -> None:
        self.both("close", end)
        self.open_ends.remove(end)
        self.is_whole = False

    def reset(self, end: str) -> None:
        self.both("linger", end, 1, 0)
        self.close(end)

    def end_in_a_flood(self, end: str) -> None:
        """How much fits differs from one connection to the next, but not what an ending does to it."""
        other, ending = OTHER[end], self.random.choice(["sender closes", "sender resets", "receiver closes"])
        waiting = self.unread(other)
        if self.unread(end):
            self.both("receive", end, 1 << 20, 0)
        wires = {wire: wire.do("flood", end) for wire in (self.linux, self.tested)}
        self.story.append(f"{end} floods, and the {ending}")
        if ending == "receiver closes":
            self.close(other)
            self.settle()
            self.both("send", end, 1, 0)
        elif ending == "sender closes":
            self.both("linger", end, 0, 0)
            self.close(end)
            assert all(wire.do("drain", other) == waiting + sent for wire, sent in wires.items()), self.story
        else:
            self.reset(end)
            self.settle(counts=False)
            assert self.both("drain", other) == "ECONNRESET"
        self.settle()

    def linger(self, end: str) -> None:
        self.both("linger", end, *self.random.choice([(1, 0), (0, 0), (1, 1)]))

    def take_error(self, end: str) -> None:
        self.both("has_peer", end)
        self.both("take_error", end)

    def pause(self, _: str) -> None:
        time.sleep(0.003)

    def run(self) -> None:
        steps = [self.send] * 6 + [self.receive] * 6 + [self.shutdown] * 2
        steps += [self.stream, self.close, self.reset, self.linger, self.take_error, self.pause]
        for _ in range(self.random.choice([2, STEPS, STEPS])):
            if self.open_ends:
                self.random.choice(steps)(self.random.choice(self.open_ends))
                self.settle()
        if self.is_whole:
            self.end_in_a_flood(self.random.choice(self.open_ends))
        while self.open_ends:
            self.reset(self.open_ends[0])


@pytest.fixture
def hosts_own() -> Iterator[list[Puppet]]:
    puppets = [Puppet(), Puppet()]
    yield puppets
    for puppet in puppets:
        for name in list(puppet.sockets):
            puppet.close(name)


def wire_through(box: Box, way: str, host: Puppet) -> Wire:
    if way == "outward":
        port = host.listen("listener", 0)
        return Wire(Guest(box, *allow_pinned(port)), host, NAME, port)
    port = free_port()
    guest = Guest(box, *(["--publish", f"{port}:{GUEST_PORT}"] if way == "published" else []))
    guest.do("listen", "listener", GUEST_PORT)
    return (
        Wire(host, guest, LOOPBACK, port) if way == "published" else Wire(guest, guest, LOOPBACK, GUEST_PORT)
    )


@pytest.mark.parametrize("way", ["within", "outward", "published"])
def test_exchanges_agree_with_linux(any_box: Box, way: str, hosts_own: list[Puppet]) -> None:
    oracle, host = hosts_own
    linux, tested = (
        Wire(oracle, oracle, LOOPBACK, oracle.listen("listener", 0)),
        wire_through(any_box, way, host),
    )
    for seed in SEEDS:
        Exchange(linux, tested, seed).run()
