"""The supervisor is no larger after many connections. This takes minutes, so ./dev test network runs it."""

import resource
from collections.abc import Callable

import pytest

from network.guests import (
    LAZY_DESCRIPTORS,
    NAME,
    allow_pinned,
    descriptor_count,
    go_on,
    next_line,
    python_command,
    resident_kib,
    start_python,
)
from network.servers import free_port
from support import PLAIN, Box, Host
from support.hosts import CONTAINER_USER
from support.waiting import wait_until

OPEN_AT_ONCE = 5000
SHORT_LIVED = 100_000
ALLOWED_GROWTH_KIB = 1024

# The server closes first, so that the host's side does not run out of ports.
SERVER = """
def serve(listener):
    events, peers = select.epoll(), {}
    events.register(listener, select.EPOLLIN)
    while True:
        for fd, _ in events.poll():
            if fd == listener.fileno():
                peer = listener.accept()[0]; peers[peer.fileno()] = peer
                events.register(peer, select.EPOLLIN)
            else:
                peer = peers.pop(fd); peer.send(peer.recv(1)); peer.close()
def listen(port): return socket.create_server(("127.0.0.1", port), backlog=4096)
"""
CLIENT = f"""
def dial():
    peer = socket.socket(); peer.connect(address); return peer
def finish(peer):
    peer.send(b"x"); assert read_all(peer) == b"x"; peer.close()
def work(open_at_once, short_lived):
    peers = [dial() for _ in range(open_at_once)]; print(); input()
    for peer in peers: finish(peer)
    for _ in range(short_lived): finish(dial())
    print(); input()
work(1, 1); work({OPEN_AT_ONCE}, {SHORT_LIVED})
"""


@pytest.mark.parametrize("host", [PLAIN, CONTAINER_USER], ids=["io_uring", "epoll"])
@pytest.mark.parametrize("path", ["loopback", "relayed"])
def test_descriptors_and_memory_come_back(make_box: Callable[[Host], Box], host: Host, path: str) -> None:
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 4 * OPEN_AT_ONCE), hard))
    box, port = make_box(host), free_port()
    if path == "loopback":
        setup = f"listener = listen({port}); address = listener.getsockname(); os.fork() or serve(listener)"
    else:
        command = python_command(f"{SERVER}\nlistener = listen({port}); print(); serve(listener)")
        next_line(box.popen_native(*command, timeout=300))
        setup = f"address = socket.gethostbyname('{NAME}'), {port}"
    guest = start_python(box, SERVER + setup + CLIENT, *allow_pinned(port), timeout=300)

    def use() -> tuple[int, int]:
        return descriptor_count(guest.pid), resident_kib(guest.pid)

    def after_step() -> tuple[int, int]:
        go_on(guest)
        next_line(guest)
        return use()

    next_line(guest)
    before, busiest, _ = after_step(), after_step(), after_step()
    try:
        wait_until(
            lambda: use()[0] <= before[0] + LAZY_DESCRIPTORS and use()[1] <= before[1] + ALLOWED_GROWTH_KIB
        )
    finally:
        print(f"\n{path}: descriptors and KiB {before} before, {busiest} with all open, {use()} after")
