"""When the host has to use a proxy, so does the supervisor."""

import base64

import pytest

from cli.checks import own_lines
from network.guests import NAME, Serve, python
from network.servers import LOOPBACK, ProxyHandler, Resolver, Server, echo, tcp_server
from support import Box

ECHO = "peer = create_connection(({!r}, {})); peer.sendall(b'hello'); print(peer.recv(5).decode())\n"


@pytest.fixture
def proxy(serve: Serve) -> Server:
    return serve(Server(LOOPBACK, ProxyHandler))


def test_allowed_names_go_through_it(any_box: Box, serve: Serve, proxy: Server, resolver: Resolver) -> None:
    server = serve(tcp_server(echo))
    resolver.records["proxy.test"] = [LOOPBACK]
    script = ECHO.format(NAME, server.port) + "print(reach('denied.test', 443), 'ann' in str(os.environ))"
    environment = {"HTTPS_PROXY": f"http://ann:p%40ss@proxy.test:{proxy.port}/"}
    words = python(any_box, script, "--allow-net", NAME, *resolver.flags, env=environment)
    assert words == ["hello", "NXDOMAIN", "False"]
    [head] = proxy.seen
    assert head.startswith(f"CONNECT {NAME}:{server.port} HTTP/1.1\r\n")
    assert f"Proxy-Authorization: Basic {base64.b64encode(b'ann:p@ss').decode()}\r\n" in head


def test_greeting_refusal_and_private_name(box: Box, serve: Serve, proxy: Server, resolver: Resolver) -> None:
    server = serve(tcp_server(lambda peer: peer.sendall(b"220")))
    resolver.records["inside.example.test"] = [LOOPBACK]
    script = f"""
print(create_connection(("greets.example.test", {server.port})).recv(3).decode())
print(reach("blocked.example.test", {server.port}), reach("inside.example.test", {server.port}))
"""
    environment = {"https_proxy": f"{LOOPBACK}:{proxy.port}"}
    words = python(box, script, "--allow-net", "*.example.test", *resolver.flags, env=environment)
    assert words == ["220", "EACCES", "EACCES"]
    assert not any("inside" in head for head in proxy.seen)


@pytest.mark.parametrize(
    ("no_proxy", "is_direct"),
    [
        ("localhost, example.test", True),
        (".example.test", True),
        ("*", True),
        ("ample.test,example.test:1", False),
    ],
)
def test_no_proxy(
    box: Box, serve: Serve, proxy: Server, resolver: Resolver, no_proxy: str, is_direct: bool
) -> None:
    server = serve(tcp_server(echo))
    resolver.records[NAME] = [LOOPBACK]
    flags = ["--allow-net", NAME, "--allow-net", f"{LOOPBACK}:{server.port}", *resolver.flags]
    environment = {"HTTPS_PROXY": f"http://{LOOPBACK}:{proxy.port}", "NO_PROXY": no_proxy}
    assert python(box, ECHO.format(NAME, server.port), *flags, env=environment) == ["hello"]
    assert proxy.connections == (0 if is_direct else 1)


def test_unusable_proxy_is_an_error_only_if_needed(box: Box) -> None:
    environment = {"HTTPS_PROXY": "socks5://ann:secret@127.0.0.1:1"}
    result = box.run("--allow-net", NAME, "--", "true", env=environment)
    assert result.returncode == 125
    assert "HTTPS_PROXY" in own_lines(result) and "secret" not in result.stderr
    assert box.run("--", "true", env=environment).returncode == 0
