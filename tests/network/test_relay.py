"""Connections that pass through the supervisor behave as direct ones."""

import hashlib
import queue
import random
import socket
import threading
from contextlib import ExitStack
from pathlib import Path

from network.guests import (
    LAZY_DESCRIPTORS,
    NAME,
    Serve,
    allow_pinned,
    descriptor_count,
    go_on,
    next_line,
    python,
    python_command,
    start_python,
)
from network.servers import LOOPBACK, echo, free_port, tcp_server
from support import Box
from support.waiting import wait_until


def digest_of_stream(peer: socket.socket) -> str:
    with peer.makefile("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def test_bulk_both_ways_with_half_close(any_box: Box, serve: Serve) -> None:
    server = serve(tcp_server(echo))
    script = f"""
import random
data, peer = random.Random(1).randbytes(20 << 20), create_connection(("{NAME}", {server.port}))
threading.Thread(target=lambda: (peer.sendall(data), peer.shutdown(socket.SHUT_WR))).start()
time.sleep(0.1)  # so that every buffer on the way fills
print(read_all(peer) == data)
"""
    assert python(any_box, script, *allow_pinned(server.port)) == ["True"]


def test_guest_can_write_after_the_server_has_finished(box: Box, serve: Serve) -> None:
    def finish_first(peer: socket.socket) -> None:
        peer.shutdown(socket.SHUT_WR)
        received.put(peer.recv(9))

    received: queue.Queue[bytes] = queue.Queue()
    server = serve(tcp_server(finish_first))
    script = f"peer = create_connection(('{NAME}', {server.port})); read_all(peer); peer.sendall(b'late')"
    python(box, script, *allow_pinned(server.port))
    assert received.get(timeout=10) == b"late"


def test_last_bytes_leave_after_the_guest_has_exited(any_box: Box, serve: Serve) -> None:
    digests: queue.Queue[str] = queue.Queue()
    server = serve(tcp_server(lambda peer: digests.put(digest_of_stream(peer))))
    script = f"""
import random
create_connection(("{NAME}", {server.port})).sendall(random.Random(2).randbytes(8 << 20)); os._exit(0)
"""
    python(any_box, script, *allow_pinned(server.port))
    assert digests.get(timeout=10) == hashlib.sha256(random.Random(2).randbytes(8 << 20)).hexdigest()


def test_connect_in_progress_gives_an_edge_when_it_ends(any_box: Box) -> None:
    with ExitStack() as cleanup:
        # With its queue full, the listener leaves the next client waiting.
        listener = cleanup.enter_context(socket.create_server((LOOPBACK, 0), backlog=0))
        port, closed = listener.getsockname()[1], free_port()
        cleanup.enter_context(socket.create_connection((LOOPBACK, port)))
        script = f"""
address = socket.gethostbyname("{NAME}")
def begin(port):
    peer, edges = socket.socket(AF_INET, SOCK_STREAM | socket.SOCK_NONBLOCK), select.epoll()
    edges.register(peer, select.EPOLLOUT | select.EPOLLET); edges.poll(0)
    return peer, edges, outcome(peer.connect, (address, port))
def end(peer, edges):
    has_failed = bool(edges.poll(10)[0][1] & select.EPOLLERR)
    return has_failed, errno.errorcode.get(peer.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR))
peer, edges, begun = begin({closed}); print(begun, *end(peer, edges))
peer, edges, begun = begin({port})
print(begun, edges.poll(0.1), outcome(peer.connect, (address, {port})), outcome(peer.getpeername))
print(*end(peer, edges), peer.getpeername() == (address, {port}), peer.send(b"first"))
"""
        guest = start_python(any_box, script, *allow_pinned(port), *allow_pinned(closed))
        assert next_line(guest) == "EINPROGRESS True ECONNREFUSED"
        assert next_line(guest) == "EINPROGRESS [] EALREADY ENOTCONN"
        listener.accept()[0].close()
        assert next_line(guest) == "False None True 5"
        assert cleanup.enter_context(listener.accept()[0]).recv(99) == b"first"


def test_peer_that_never_reads_stalls_only_its_own_connection(any_box: Box, serve: Serve) -> None:
    def flood(peer: socket.socket) -> None:
        for _ in range(1024):
            peer.sendall(bytes(1 << 20))

    finished = threading.Event()
    deaf, loud, live = (serve(tcp_server(talk)) for talk in (lambda _: finished.wait(60), flood, echo))
    script = f"""
ignored, stuck = create_connection(("{NAME}", {loud.port})), create_connection(("{NAME}", {deaf.port}))
stuck.setblocking(False); sent = 0
while sent < 1 << 30 and select.select([], [stuck], [], 0.2)[1]: sent += stuck.send(bytes(1 << 16))
peer = create_connection(("{NAME}", {live.port})); peer.sendall(b"alive")
print(sent < 64 << 20, peer.recv(5).decode(), os.path.exists("/etc/passwd"))
os.kill(os.getpid(), 9)
"""
    flags = [flag for server in (deaf, loud, live) for flag in allow_pinned(server.port)]
    guest = start_python(any_box, script, *flags)
    assert next_line(guest) == "True alive True"
    finished.set()


def test_closed_sockets_give_their_descriptors_back(any_box: Box, serve: Serve) -> None:
    finished = threading.Event()
    silent = serve(tcp_server(lambda _: finished.wait(60)))
    script = f"""
def use_sockets():
    listener = socket.create_server(("127.0.0.1", 0))
    return [listener, create_connection(listener.getsockname()), create_connection(("{NAME}", {silent.port})),
            socket.socket(), socket.socket(AF_UNIX, SOCK_DGRAM)]
first = use_sockets(); print(); input()
held = [use_sockets() for _ in range(50)]; print(); input()
del held; input()
"""
    guest = start_python(any_box, script, *allow_pinned(silent.port))
    next_line(guest)
    before = descriptor_count(guest.pid)
    go_on(guest)
    next_line(guest)
    assert descriptor_count(guest.pid) > before + 200
    go_on(guest)
    wait_until(lambda: descriptor_count(guest.pid) <= before + LAZY_DESCRIPTORS)
    assert guest.poll() is None
    finished.set()


def test_too_many_sockets_leave_files_working(box: Box) -> None:
    script = """
held = []
while (result := outcome(lambda: held.append(socket.socket(AF_INET, SOCK_DGRAM)))) == "ok": pass
print(result, len(open("/etc/passwd").read()) > 0)
held.clear(); print(outcome(socket.socket))
"""
    limited = ["sh", "-c", 'ulimit -n 256; exec "$@"', "sh", box.binary, "run", "--"]
    assert box.native(*limited, *python_command(script)).stdout.split() == ["ENFILE", "True", "ok"]


def test_waiting_for_a_peer_that_has_shut_down_takes_no_cpu(box: Box, serve: Serve) -> None:
    finished = threading.Event()
    server = serve(tcp_server(lambda peer: (peer.shutdown(socket.SHUT_WR), finished.wait(60))))
    script = f"""
peer = create_connection(("{NAME}", {server.port})); peer.setblocking(False)
while select.select([], [peer], [], 0.1)[1]: peer.send(bytes(1 << 16))
print(); input()
"""
    guest = start_python(box, script, *allow_pinned(server.port))
    next_line(guest)
    wait_until(lambda: all(Path(f"/proc/{guest.pid}/stat").read_text().split()[2] == "S" for _ in range(100)))
    finished.set()
