"""What datagram sockets do that cannot be compared with this host's Linux."""

import socket

import pytest

from network.guests import python
from support import Box


@pytest.fixture
def host_socket():
    with socket.socket(type=socket.SOCK_DGRAM) as bound:
        bound.bind(("127.0.0.1", 0))
        bound.setblocking(False)
        yield bound


def test_a_refusal_from_the_host_wakes_a_plain_read(box: Box, host_socket) -> None:
    host_socket.connect(address := host_socket.getsockname())
    script = f"""
udp = socket.socket(AF_INET, SOCK_DGRAM); udp.connect({address}); udp.send(b"x")
print(outcome(udp.recv, 1))
"""
    assert python(box, script, "--allow-net", f"localhost:{address[1]}") == ["ECONNREFUSED"]


def test_udp_lite_has_ports_of_its_own_and_stays_inside(box: Box, host_socket) -> None:
    address = host_socket.getsockname()
    script = f"""
lite, udp = (socket.socket(AF_INET, SOCK_DGRAM, protocol) for protocol in (136, 0))
lite.sendto(b"lite", {address}); udp.sendto(b"udp", {address})
lite.sendto(b"self", ("127.0.0.1", lite.getsockname()[1])); print(lite.recv(9).decode())
print(outcome(socket.socket(AF_INET, SOCK_DGRAM).bind, lite.getsockname()))
print(outcome(lite.sendto, b"x", ("198.18.0.1", 53)))
"""
    assert python(box, script, "--allow-net", f"localhost:{address[1]}") == ["self", "ok", "ENETUNREACH"]
    host_socket.settimeout(10)
    assert host_socket.recv(9) == b"udp"


def test_a_socket_that_is_bound_to_an_interface_uses_only_that(box: Box) -> None:
    script = """
udp = socket.socket(AF_INET, SOCK_DGRAM); udp.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"eth0")
udp.bind(("", 7)); sender = socket.socket(AF_INET, SOCK_DGRAM)
sender.sendto(b"lo", ("127.0.0.1", 7)); sender.sendto(b"eth0", ("198.18.0.2", 7))
print(udp.recv(9).decode(), outcome(udp.sendto, b"x", ("127.0.0.1", 7)))
"""
    assert python(box, script) == ["eth0", "ENETUNREACH"]
