"""One address serves many sites, so the name inside a stream has to be allowed too."""

import socket
import ssl
from pathlib import Path

import pytest

from network.guests import NAME, OTHER_NAME, PUBLIC_ADDRESS, Serve, allow_pinned, python
from network.servers import echo, tcp_server, web_server
from support import Box


def test_tls_server_name(any_box: Box, serve: Serve, tls: ssl.SSLContext, scratch: Path) -> None:
    server = serve(web_server(scratch, tls=tls))
    tls.sni_callback = lambda _, name, __: server.seen.append(name)
    script = f"""
context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT); context.check_hostname = False; context.verify_mode = 0
for name in "{NAME}", None, "{OTHER_NAME}":
    try: context.wrap_socket(create_connection(("{NAME}", {server.port})), server_hostname=name); print("ok")
    except OSError: print("cut")
"""
    assert python(any_box, script, *allow_pinned(server.port)) == ["ok", "ok", "cut"]
    assert server.seen == [NAME, None]
    assert python(any_box, script, *allow_pinned(server.port), "--allow-net", OTHER_NAME) == ["ok"] * 3


@pytest.mark.parametrize(
    "second",
    [
        f"GET /two HTTP/1.1\r\nHost: {OTHER_NAME}\r\n\r\n",
        f"GET http://{OTHER_NAME}/ HTTP/1.1\r\nHost: {NAME}\r\n\r\n",
    ],
    ids=["header", "target"],
)
def test_http_host_of_a_later_request(box: Box, serve: Serve, scratch: Path, second: str) -> None:
    server = serve(web_server(scratch))
    script = f"""
import http.client
peer = create_connection(("{NAME}", {server.port}))
for request in "GET / HTTP/1.1\\r\\nHost: {NAME}\\r\\n\\r\\n", {second!r}:
    peer.sendall(request.encode()); response = http.client.HTTPResponse(peer)
    try: response.begin(); response.read(); print("answered")
    except ConnectionError: print("cut")
"""
    assert python(box, script, *allow_pinned(server.port)) == ["answered", "cut"]
    assert server.seen == [f"{NAME}/"]
    assert python(box, script, *allow_pinned(server.port), "--allow-net", OTHER_NAME) == ["answered"] * 2


def test_denied_name_is_not_reached_by_address(internet: None, box: Box, serve: Serve, scratch: Path) -> None:
    server = serve(web_server(scratch, PUBLIC_ADDRESS))
    script = f"""
for host in "{NAME}", "{PUBLIC_ADDRESS}", "{OTHER_NAME}":
    peer = create_connection(("{PUBLIC_ADDRESS}", {server.port}))
    peer.sendall(f"GET / HTTP/1.0\\r\\nHost: {{host}}\\r\\n\\r\\n".encode()); print(outcome(read_all, peer))
"""
    assert python(box, script, "--allow-net", "public", "--deny-net", OTHER_NAME) == [
        "ok",
        "ok",
        "ECONNRESET",
    ]
    assert server.seen == [f"{NAME}/", f"{PUBLIC_ADDRESS}/"]


def test_other_protocols_are_not_held_up(box: Box, serve: Serve) -> None:
    def greet(peer: socket.socket) -> None:
        peer.sendall(b"220")
        echo(peer)

    server = serve(tcp_server(greet))
    script = f"""
for message in b"PING", b"GET key", b"EHLO me\\r\\n", b"\\x16", b"\\x16\\0\\0\\0\\x03a", bytes(range(256)):
    peer = create_connection(("{NAME}", {server.port}))
    greeting = peer.recv(3); peer.sendall(message)
    print(greeting + peer.recv(len(message), socket.MSG_WAITALL) == b"220" + message)
"""
    assert python(box, script, *allow_pinned(server.port)) == ["True"] * 6
