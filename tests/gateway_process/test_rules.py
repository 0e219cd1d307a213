"""Which requests reach a server."""

import random
import shutil
import socket
import ssl
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from gateway_process.driver import (
    AMBIGUOUS,
    ANSWER,
    CLOSED,
    CUT,
    DENIED,
    FORGET,
    HOST,
    QUESTION,
    REQUEST,
    UNLISTED,
)
from gateway_process.peers import AUTHORIZED, CHUNKED, Peer, ask, request
from support.waiting import wait_until


@pytest.mark.parametrize("is_tls", [True, False])
def test_a_refusal_names_its_rule_and_keeps_the_connection(gateway, serve, is_tls):
    server = serve() if is_tls else serve(certificate=None)
    gateway.set_rules(f"allow GET {HOST}/a/**", f"deny * {HOST}/a/b")
    connection = gateway.connect(server.port) if is_tls else gateway.dial(server.port, port=80)
    assert ask(connection, request("/a/b")) == (403, b"trapbox: refused by --deny-http '* api.test/a/b'\n")
    assert ask(connection, request("/a/c", method="PUT"))[0] == 403
    assert ask(connection, request("/b", method="HEAD")) == (403, b"")
    assert server.heard == b""
    assert ask(connection, request(f"https://{HOST}/a/c")) == (200, request("/a/c"))
    reports = [gateway.report(REQUEST) for _ in range(4)]
    assert [(each.outcome, each.status) for each in reports[:2]] == [(DENIED, 403), (UNLISTED, 403)]
    assert reports[3].text == f"GET\n{HOST}\n/a/c\nGET {HOST}/a/**"


def post(fields: bytes) -> bytes:
    return request("/", fields, "POST") + b"0\r\n\r\n"


AMBIGUOUS_REQUESTS = [
    (400, post(b"Content-Length: 5\r\nTransfer-Encoding: chunked\r\n")),
    (400, post(b"Transfer-Encoding: chunked\r\nContent-Length: 5\r\n")),
    (400, post(b"Content-Length: 5\r\nContent-Length: 0\r\n")),
    (400, post(b"Content-Length: +5\r\n")),
    (400, post(b"Content-Length: 0 5\r\n")),
    (400, post(b"Content-Length : 5\r\n")),
    (400, post(b"Content_Length: 5\r\n")),
    (400, post(b"Transfer-Encoding: gzip, chunked\r\n")),
    (400, post(b"Transfer-Encoding: identity\r\n")),
    (400, post(b"Transfer-Encoding: chunked\r\n").replace(b"1.1", b"1.0")),
    (400, post(b"X: a\rb\r\n")),
    (400, post(b"X-HTTP-Method-Override: DELETE\r\n")),
    (400, post(b"Host: other.test\r\n")),
    (400, request("/?_method=DELETE")),
    (400, request("/", b"Content-Length: 5\r\n") + b"hello"),
    (400, request("/%zz")),
    (400, request("/%00")),
    (400, request("/a#b")),
    (400, request(f"{HOST}:443", method="CONNECT")),
    (400, b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"),
    (414, request("/" + "a" * 20000)),
    (421, request(host="other.test")),
    (421, request(host=f"{HOST}:444")),
    (421, request(host=f"{HOST}@other.test")),
    (421, request("https://other.test/")),
    (421, b"GET / HTTP/1.0\r\n\r\n"),
    (431, request("/", b"X: " + b"a" * 70000 + b"\r\n")),
    (431, request("/", b"X: a\r\n" * 300)),
]


def test_ambiguous_requests_are_refused(gateway, serve):
    server = serve()
    gateway.set_rules(f"allow * {HOST}/**")
    for status, data in AMBIGUOUS_REQUESTS:
        assert ask(gateway.connect(server.port), data)[0] == status, data[:100]
        assert gateway.report(REQUEST).outcome == AMBIGUOUS
    assert server.heard == b""
    assert ask(gateway.connect(server.port), post(b"Content-Length: 5\r\n"))[0] == 200


def test_the_tls_name_must_be_the_host(gateway, serve):
    gateway.set_rules(f"allow * {HOST}/**", "allow * other.test/**")
    with pytest.raises(ssl.SSLError, match="UNRECOGNIZED_NAME"):
        gateway.context().wrap_socket(gateway.dial(serve().port), server_hostname="other.test")


def test_an_upgrade_opens_no_tunnel_unless_it_is_to_websocket(gateway, serve):
    def switch(peer: Peer) -> None:
        peer.until()
        peer.send(b"HTTP/1.1 101 Switching\r\nConnection: upgrade\r\nUpgrade: h2c\r\n\r\n")
        peer.rest()

    gateway.set_rules(f"allow GET {HOST}/")
    server, declining = serve(switch), serve()
    upgrade = b"Connection: upgrade\r\nUpgrade: %s\r\n"
    assert ask(gateway.connect(server.port), request("/", upgrade % b"h2c") + request("/denied"))[0] == 502
    peer = Peer(gateway.connect(declining.port))
    peer.send(request("/", upgrade % b"websocket") + request("/denied"))
    peer.until(b"403")
    assert b"h2c" not in server.heard and b"denied" not in server.heard + declining.heard


def test_a_child_must_pass_its_parents_rules_too(gateway, serve):
    gateway.set_rules(f"allow GET {HOST}/both", f"allow GET {HOST}/parent")
    gateway.set_rules(f"allow GET {HOST}/both", f"allow GET {HOST}/child", sandbox=2, parent=1)
    connection = gateway.connect(serve().port, sandbox=2)
    assert [ask(connection, request(path))[0] for path in ("/parent", "/child", "/both")] == [403, 403, 200]
    assert [gateway.report(REQUEST).judge for _ in range(2)] == [2, 1]
    gateway.order(FORGET)
    assert gateway.report(CLOSED).sandbox == 2


def test_questions(gateway, serve):
    server = serve()
    gateway.set_rules(f"allow GET {HOST}/", f"deny * {HOST}/never", asks=True)
    peer = Peer(gateway.connect(server.port))
    peer.send(request("/never") + request("/no") + request("/yes"))
    for path in ("/no", "/yes"):
        question = gateway.report(QUESTION)
        assert (question.text.split("\n")[2], server.heard) == (path, b"")
        gateway.order(ANSWER, id=question.id, allowed=path == "/yes")
    assert peer.until(b"GET /yes").count(b"HTTP/1.1 403") == 2


@pytest.mark.parametrize("change", ["rule", "secret", "cut", "kill"])
def test_what_ends_a_response_that_is_under_way(gateway, serve, change):
    def stream(peer: Peer) -> None:
        peer.until()
        peer.send(CHUNKED)
        peer.rest()

    gateway.set_secret()
    peer = Peer(gateway.connect(serve(stream).port))
    peer.send(request("/events", AUTHORIZED))
    peer.until()
    gateway.set_secret(f"deny * {HOST}/other")
    assert not gateway.unread[1:], "a change that does not concern it has closed it"
    if change == "rule":
        gateway.set_secret(f"deny * {HOST}/events")
    elif change == "secret":
        gateway.set_rules(f"allow * {HOST}/**")
    elif change == "cut":
        gateway.order(CUT, id=gateway.last_id)
    else:
        gateway.process.kill()
    with suppress(ConnectionResetError, ssl.SSLError):
        assert peer.rest() == b""


def test_no_report_is_lost_while_the_supervisor_is_busy(gateway, serve):
    gateway.set_rules(f"allow GET {HOST}/")
    peer = Peer(gateway.connect(serve().port))
    paths = [f"/{i:01000}" for i in range(400)]
    peer.send(b"".join(request(path, method="HEAD") for path in paths))
    assert [gateway.report(REQUEST).text.split("\n")[2] for _ in paths] == paths


NGINX = """
daemon off; master_process off; pid nginx.pid; error_log /dev/null; events {{}}
http {{
    access_log off; keepalive_requests 100000; merge_slashes {merge}; root site;
    client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
    server {{ listen unix:{folder}/socket; }}
}}
"""
DETOURS = [
    "/",
    "/.",
    "/%2e",
    "/x/..",
    "/x/%2e%2E",
    "/x%2f..",
    "/public/..",
    "/public/.%2e",
    "/public%2F..",
    "/public//..",
    "/public/x//../..",
    "/public/..;",
    "/public/;/..",
    "/public\\..",
    "/public/%252e%252e",
    "/public/%3f/../..",
    "/public/%23/../..",
]


def odd_spelling(chance: random.Random, path: str) -> str:
    text = ""
    for name in path.split("/")[1:]:
        text += "".join(chance.choices(DETOURS, k=chance.choice([0, 0, 1, 2])))
        text += "%2f" if text and chance.random() < 0.2 else "/"
        text += "".join(f"%{ord(each):02x}" if chance.random() < 0.1 else each for each in name)
    return (
        chance.choice(["", "", "", f"http://{HOST}"])
        + text
        + chance.choice(["", "", "?/../../public/a", "#/../../public/a"])
    )


@pytest.mark.parametrize("merge", ["on", "off"])
@pytest.mark.parametrize("rule", [f"allow GET {HOST}/public/**", f"deny GET {HOST}/private/*"])
def test_nginx_never_serves_a_denied_path(gateway, tmp_path: Path, rule, merge):
    nginx = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin") or pytest.skip("needs nginx")
    for folder in ("public", "private"):
        (tmp_path / "site" / folder / "x").mkdir(parents=True)
        (tmp_path / "site" / folder / "a").write_text(folder)
    (tmp_path / "nginx.conf").write_text(NGINX.format(merge=merge, folder=tmp_path))

    def direct() -> socket.socket:
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(str(tmp_path / "socket"))
        return connection

    def guarded() -> socket.socket:
        near, far = socket.socketpair()
        gateway.drop_reports()
        gateway.hand_over(far, direct(), port=80)
        return near

    def served(dial, targets: list[str]) -> list[bytes]:
        return [ask(dial(), request(target))[1] for target in targets]

    gateway.set_rules(rule)
    chance = random.Random(f"{rule} {merge}")
    private, public = (
        [odd_spelling(chance, f"/{name}/a") for _ in range(300)] for name in ("private", "public")
    )
    with subprocess.Popen([nginx, "-p", tmp_path, "-e", "/dev/null", "-c", "nginx.conf"]) as process:
        try:
            wait_until((tmp_path / "nginx.pid").exists)
            assert served(direct, private).count(b"private") > 60
            assert [
                t for t, body in zip(private, served(guarded, private), strict=True) if body == b"private"
            ] == []
            assert served(guarded, public).count(b"public") > 20
        finally:
            process.terminate()
