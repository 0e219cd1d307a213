"""A guest's TCP sockets are real ones on the host's loopback, and that gives nobody a way in or out."""

import fcntl
import select
import socket
import struct
from pathlib import Path

import pytest

from cli.checks import own_lines
from network.conftest import SIOCSIFFLAGS
from network.guests import NAME, Serve, allow_pinned, go_on, next_line, python, python_command, start_python
from network.servers import echo, tcp_server
from support import HOSTS, ORDINARY_USER, PLAIN, Box, Host
from support.hosts import PTRACE

every_host = pytest.mark.parametrize("host", [*HOSTS, PTRACE], ids=lambda host: host.name)

LISTENER = """
listener = socket.create_server(("0.0.0.0", 8000)); print(os.fstat(listener.fileno()).st_ino); input()
own = create_connection(("127.0.0.1", 8000)); own.sendall(b"own"); listener.setblocking(False)
print((peer := listener.accept()[0]).recv(99).decode(), outcome(listener.accept))
print(os.fstat(own.fileno()).st_ino); sys.stdin.read()
"""
FILL_BUFFERS = """
listener, held = socket.create_server(("127.0.0.1", 0)), []
for _ in range(60):
    peer = create_connection(listener.getsockname()); peer.setblocking(False)
    while outcome(peer.send, bytes(1 << 18)) == "ok": pass
    {}
time.sleep(20)
"""


def real_address(inode: str) -> tuple[str, int]:
    [name] = [
        row[1] for row in map(str.split, Path("/proc/net/tcp").read_text().splitlines()) if row[9] == inode
    ]
    address, port = (int(part, 16) for part in name.split(":"))
    return socket.inet_ntoa(struct.pack("=I", address)), port


@every_host
def test_no_stranger_reaches_a_listener(make_box, host: Host) -> None:
    box = make_box(host)
    guest = start_python(box, LISTENER)
    address = real_address(next_line(guest))
    with socket.socket() as ordinary, socket.socket() as insistent, socket.socket() as gone:
        ordinary.setblocking(False)
        ordinary.connect_ex(address)
        # These two get through the kernel's check, and one has the port that the sandbox's own clients have.
        gone.bind(("127.0.0.9", address[1]))
        for stranger in insistent, gone:
            stranger.setsockopt(socket.IPPROTO_IP, socket.IP_TTL, 255)
            stranger.connect(address)
            stranger.sendall(b"stranger")
        other = f"print(reach(*{address}), reach('127.0.0.1', 8000))"
        assert python(box, other) == ["ECONNREFUSED"] * 2
        assert select.select([], [ordinary], [], 0)[1] == []
        go_on(guest)
        assert next_line(guest) == "own EAGAIN"
        with pytest.raises(ConnectionResetError):
            insistent.recv(1)


def test_a_stranger_cannot_wait_under_the_address_of_a_later_client(box: Box) -> None:
    guest = start_python(box, LISTENER)
    address, port = real_address(next_line(guest))
    # A sandbox walks through its 4,096 addresses in equal steps.
    number = int.from_bytes(socket.inet_aton(address), "big")
    following = socket.inet_ntoa((number & ~4095 | (number + 2654435761) & 4095).to_bytes(4, "big"))
    with socket.socket() as stranger:
        stranger.setsockopt(socket.IPPROTO_IP, socket.IP_TTL, 255)
        stranger.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        stranger.bind((following, port))
        stranger.connect((address, port))
        stranger.sendall(b"stranger")
    go_on(guest)
    assert next_line(guest) == "own EAGAIN"
    assert real_address(next_line(guest)) == (following, port)


def test_no_client_is_left_waiting_for_a_stranger_to_take_its_place(internet: None, box: Box) -> None:
    Path("/proc/sys/net/core/somaxconn").write_text("4")  # that of the test's own namespace
    script = """
listener = socket.create_server(("127.0.0.1", 8000), backlog=0)
print(*(reach("127.0.0.1", 8000) for _ in range(5))); listener.accept(); print(reach("127.0.0.1", 8000))
"""
    assert python(box, script) == [*["ok"] * 4, "ECONNREFUSED", "ok"]


def test_a_child_and_its_parent_do_not_reach_each_other(box: Box) -> None:
    child = python_command("print(reach('127.0.0.1', 8000), reach(sys.argv[1], int(sys.argv[2])))")
    script = f"""
import subprocess
listener = socket.create_server(("0.0.0.0", 8000)); print(os.fstat(listener.fileno()).st_ino)
subprocess.run(["trapbox", "run", "--", *{child!r}, *input().split()])
print(select.select([listener], [], [], 0)[0])
"""
    guest = start_python(box, script)
    print(*real_address(next_line(guest)), file=guest.stdin, flush=True)
    assert (next_line(guest), next_line(guest)) == ("ECONNREFUSED ECONNREFUSED", "[]")


@every_host
def test_a_guest_cannot_aim_its_own_socket(make_box, host: Host) -> None:
    box = make_box(host)
    with socket.create_server(("127.0.0.1", 0)) as canary:
        script = f"""
import ctypes
canary, TCP_FASTOPEN_CONNECT = {canary.getsockname()}, 30
def spent():
    peer = socket.socket(); peer.setblocking(False); peer.connect_ex(("127.0.0.1", 1)); return peer
def send_many(peer):
    name = struct.pack("=H", AF_INET) + struct.pack("!H4s8x", canary[1], socket.inet_aton(canary[0]))
    name = ctypes.create_string_buffer(name)
    header = ctypes.create_string_buffer(struct.pack("PI52x", ctypes.addressof(name), 16))
    ctypes.CDLL(None).sendmmsg(peer.fileno(), header, 1, socket.MSG_FASTOPEN)
def defer(peer):
    peer.setsockopt(socket.IPPROTO_TCP, TCP_FASTOPEN_CONNECT, 1); peer.sendto(b"x", canary)
for make in socket.socket, spent:
    for attempt in send_many, defer, lambda peer: peer.sendto(b"x", socket.MSG_FASTOPEN, canary):
        outcome(attempt, make())
"""
        python(box, script)
        assert select.select([canary], [], [], 0)[0] == []
        if int(Path("/proc/sys/net/ipv4/tcp_fastopen").read_text()) & 1:
            box.native(*python_command(script))
            assert select.select([canary], [], [], 0)[0] == [canary]


@every_host
def test_a_lingering_socket_holds_nobody_up(make_box, host: Host) -> None:
    """The supervisor is left with the last reference to one that has unsent bytes."""
    script = """
listener = socket.create_server(("127.0.0.1", 0)); peer = create_connection(listener.getsockname())
before = os.listdir("/proc/self/fd")
for seconds in 0, 1000: peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, seconds))
print(os.listdir("/proc/self/fd") == before)
peer.setblocking(False)
while outcome(peer.send, bytes(1 << 20)) == "ok": pass
receiver = socket.socket(AF_UNIX, SOCK_DGRAM); receiver.bind("\\0receiver")
sender = socket.socket(AF_UNIX, SOCK_DGRAM); sender.connect("\\0receiver")
socket.send_fds(sender, [b"x"], [peer.fileno()]); peer.close()
print(receiver.recvfrom(1)[0].decode(), os.path.exists("/etc/passwd"))
"""
    assert python(make_box(host), script, timeout=20) == ["True", "x", "True"]


def test_a_connect_that_turns_blocking_holds_nobody_up(box: Box) -> None:
    # With its queue full, the listener leaves the next client waiting.
    with (
        socket.create_server(("127.0.0.1", 0), backlog=0) as full,
        socket.create_connection(full.getsockname()),
    ):
        port = full.getsockname()[1]
        script = f"""
import ctypes, signal
signal.signal(signal.SIGALRM, lambda *_: None); signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
name = struct.pack("=H", AF_INET) + struct.pack("!H4s8x", {port}, socket.inet_aton("127.0.0.1"))
for _ in range(30):
    peer = socket.socket()
    if (child := os.fork()) == 0:
        for _ in range(10 ** 6):
            os.set_blocking(peer.fileno(), True)
        os._exit(0)
    ctypes.CDLL(None).connect(peer.fileno(), name, 16); os.kill(child, 9); os.waitpid(child, 0)
signal.setitimer(signal.ITIMER_REAL, 0); print("done")
"""
        assert python(box, script, "--allow-net", f"localhost:{port}", timeout=30) == ["done"]


@pytest.mark.parametrize("keep", ["held.append(peer)", "peer.close()"], ids=["open", "closed"])
def test_buffers_count_as_memory(box: Box, keep: str) -> None:
    result = box.run("--memory", "48M", "--", *python_command(FILL_BUFFERS.format(keep)))
    assert (result.returncode, "--memory" in own_lines(result)) == (137, True)


@pytest.mark.parametrize("host", [PLAIN, ORDINARY_USER], ids=lambda host: host.name)
def test_a_host_whose_loopback_is_down(internet: None, make_box, host: Host) -> None:
    box = make_box(host)
    if box.native("unshare", "--user", "--net", "true").returncode:
        pytest.skip("needs user namespaces")
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sh22x", b"lo", 0))  # in the test's own namespace
    result = box.run("--memory", "48M", "--", *python_command(FILL_BUFFERS.format("peer.close()")))
    assert (result.returncode, "--memory" in own_lines(result)) == (137, True)


def test_a_host_whose_packets_all_have_the_highest_ttl(internet: None, box: Box, serve: Serve) -> None:
    Path("/proc/sys/net/ipv4/ip_default_ttl").write_text("255")  # that of the test's own namespace
    port = serve(tcp_server(echo)).port
    script = (
        f"peer = create_connection(('{NAME}', {port})); peer.sendall(b'hi'); print(peer.recv(2).decode())"
    )
    assert python(box, script, *allow_pinned(port)) == ["hi"]
