"""However a connection ends, nobody takes a part for the whole."""

import queue
import signal
import socket
import struct
import threading
from pathlib import Path

import pytest

from cli.checks import output_of
from network.guests import NAME, REPEATS, Serve, allow_pinned, next_line, python, python_command, start_python
from network.servers import tcp_server
from support import Box
from support.waiting import wait_until

UNTIL_FULL = """
peer.setblocking(False); sent = 0
while select.select([], [peer], [], 0.1)[1]: sent += peer.send(bytes(1 << 16))
print(sent)
"""


def count_to_end(peer: socket.socket) -> int | str:
    try:
        return sum(map(len, iter(lambda: peer.recv(1 << 20), b"")))
    except ConnectionResetError:
        return "reset"


@pytest.fixture
def slow_reader(serve: Serve):
    """Its port, an event that lets it read, and a queue of what it makes of each stream."""
    may_read, counts = threading.Event(), queue.Queue()
    yield (
        serve(tcp_server(lambda peer: may_read.wait(60) and counts.put(count_to_end(peer)))).port,
        may_read,
        counts,
    )
    may_read.set()


def test_many_short_lines_fit_before_any_is_read(any_box: Box) -> None:
    script = """
listener = socket.create_server(("127.0.0.1", 0)); client = create_connection(listener.getsockname(), 20)
def echo(peer):
    for line in peer.makefile("rb"): peer.sendall(line)
threading.Thread(target=echo, args=[listener.accept()[0]], daemon=True).start()
lines = [b"line %d\\n" % number for number in range(20000)]
for line in lines: client.sendall(line)
print(client.makefile("rb").read(sum(map(len, lines))) == b"".join(lines))
"""
    assert python(any_box, script) == ["True"]


def test_a_connection_holds_as_much_as_on_linux(box: Box) -> None:
    script = (
        "listener = socket.create_server(('127.0.0.1', 0)); peer = create_connection(listener.getsockname())"
        + UNTIL_FULL
    )
    assert int(*python(box, script)) >= 0.9 * min(
        int(output_of(box.native(*python_command(script)))), 2_800_000
    )


def test_half_a_reply_and_a_reset(any_box: Box, serve: Serve) -> None:
    def answer_half(peer: socket.socket) -> None:
        peer.recv(1000)
        peer.sendall(b"HTTP/1.0 200 OK\r\n\r\nhalf")
        peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        peer.close()

    port = serve(tcp_server(answer_half)).port
    script = f"for i in $(seq {REPEATS}); do curl -s http://{NAME}:{port}/; echo ' '$?; done"
    assert output_of(any_box.run(*allow_pinned(port), "--", "sh", "-c", script)) == "half 56\n" * REPEATS


@pytest.mark.parametrize("is_nested", [False, True], ids=["outermost", "nested"])
def test_a_peer_that_pauses_gets_all_after_the_exit(box: Box, slow_reader, is_nested: bool) -> None:
    port, may_read, counts = slow_reader
    command = python_command(f"peer = create_connection(('{NAME}', {port})){UNTIL_FULL}")
    guest = box.popen(
        *allow_pinned(port),
        "--",
        *(["trapbox", "run", *allow_pinned(port), "--"] if is_nested else []),
        *command,
    )
    sent = int(next_line(guest))
    threading.Timer(2.5, may_read.set).start()
    assert (counts.get(timeout=30), guest.wait()) == (sent, 0)


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_what_cannot_be_delivered_is_a_reset_and_an_error(box: Box, slow_reader, ending: int) -> None:
    port, may_read, counts = slow_reader
    script = f"peer = create_connection(('{NAME}', {port})){UNTIL_FULL}print(os.getpid())"
    guest = start_python(box, script, *allow_pinned(port))
    next_line(guest)
    pid = next_line(guest)
    wait_until(lambda: not Path("/proc", pid).exists())
    # One that comes before the sandbox has ended goes to the command.
    wait_until(lambda: guest.send_signal(ending) or guest.poll() is not None)
    may_read.set()
    assert counts.get(timeout=30) == "reset"
    if ending == signal.SIGTERM:
        assert (guest.returncode, "1 connection was reset" in guest.stderr.read()) == (125, True)


@pytest.mark.parametrize(
    ("stream", "why"),
    [
        (b"GET http://denied.test/\r\n", "another name"),
        (b"POST / HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n", "HTTP request"),
        (b"\x16\3\1\0\x2e\1\0\0\x2a\3\3" + bytes(36) + b"\0\x09\0\0", "TLS hello"),
    ],
    ids=["no-version", "two-lengths", "broken-hello"],
)
def test_a_cut_is_a_reset_and_an_event(box: Box, slow_reader, scratch: Path, stream: bytes, why: str) -> None:
    port, may_read, counts = slow_reader
    may_read.set()
    script = f"""
peer = create_connection(("{NAME}", {port})); peer.sendall({stream!r}); print(outcome(read_all, peer))
"""
    assert python(box, script, *allow_pinned(port), "--audit", scratch / "audit") == ["ECONNRESET"]
    assert counts.get(timeout=10) == "reset"
    [denial] = [
        line
        for line in (scratch / "audit").read_text().splitlines()
        if '"deny"' in line and '"connect"' in line
    ]
    assert why in denial
