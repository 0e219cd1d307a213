"""A rule for a port of loopback leads that port of the guest's to the host's."""

import pytest

from cli.checks import PYTHON
from network.guests import Serve, python
from network.servers import DatagramServer, free_port, tcp_server
from support import Box

GREETING = """
def greeting(host, port):
    try: return read_all(create_connection((host, port))).decode()
    except OSError as error: return errno.errorcode[error.errno]
"""


def greeter(address: str = "127.0.0.1"):
    return tcp_server(lambda peer: peer.sendall(b"host"), address)


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1"])
def test_only_that_port_leads_out_until_a_guest_listens(any_box: Box, serve: Serve, host: str) -> None:
    allowed, other, closed = serve(greeter()), serve(greeter()), free_port()
    script = f"""
print(greeting("localhost", {allowed.port}), greeting("127.0.0.1", {other.port}))
print(greeting("127.0.0.1", {closed}))
with socket.create_server(("127.0.0.1", {allowed.port})) as own:
    threading.Thread(target=lambda: (peer := own.accept()[0], peer.sendall(b"guest"), peer.close())).start()
    print(greeting("::1", {allowed.port}), greeting("127.0.0.1", {allowed.port}))
print(greeting("127.0.0.1", {allowed.port}))
"""
    flags = ["--allow-net", f"{host}:{allowed.port}", "--allow-net", f"{host}:{closed}"]
    seen = python(any_box, GREETING + script, *flags, env={"https_proxy": f"http://127.0.0.1:{other.port}"})
    assert seen == ["host", "ECONNREFUSED", "ECONNREFUSED", "ECONNREFUSED", "guest", "host"]
    assert (allowed.connections, other.connections) == (2, 0)


def test_localhost_is_both_addresses_and_can_be_denied(box: Box, serve: Serve) -> None:
    port = serve(greeter("::1")).port
    script = GREETING + f"print(greeting('::1', {port}))"
    assert python(box, script, "--allow-net", f"localhost:{port}") == ["host"]
    assert python(box, script, "--allow-net", f"127.0.0.1:{port}") == ["ECONNREFUSED"]
    assert python(box, script, "--allow-net", f"[::1]:{port}", "--deny-net", "localhost") == ["EACCES"]
    assert python(box, script, "--allow-net", f"public:{port}", "--allow-net", "::1") == ["ECONNREFUSED"]


def test_datagrams_follow(box: Box, serve: Serve) -> None:
    port = serve(DatagramServer()).port
    script = f"""
udp = socket.socket(AF_INET, SOCK_DGRAM); udp.sendto(b"one", ("127.0.0.1", {port}))
data, source = udp.recvfrom(9); print(data.decode(), source == ("127.0.0.1", {port}))
"""
    assert python(box, script, "--allow-net", f"localhost:{port}") == ["ONE", "True"]


def test_a_child_gets_no_port_that_its_parent_lacks(box: Box, serve: Serve) -> None:
    port = serve(greeter()).port
    child = f"import socket; print(socket.socket().connect_ex(('127.0.0.1', {port})) == 0)"
    command = ["trapbox", "run", "--allow-net", f"127.0.0.1:{port}", "--", PYTHON, "-Sc", child]
    script = f"os.execvp('trapbox', {command!r})"
    assert python(box, script, "--allow-net", f"localhost:{port}") == ["True"]
    assert python(box, script, "--allow-net", "127.0.0.0/8") == ["False"]
