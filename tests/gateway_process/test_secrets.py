"""Where a secret goes, and that it does not come back."""

import base64
import gzip
import json
import shutil
import ssl
import subprocess
import zlib
from contextlib import closing
from urllib.parse import quote

import pytest

from gateway_process.driver import BROKEN, HOST, PASSED, REQUEST, SECRET, STAND_IN, VALUE, Gateway
from gateway_process.peers import (
    AUTHORIZED,
    CHUNKED,
    Peer,
    ask,
    chunk,
    make_certificate,
    request,
    response,
    start_asking,
)


def answer_with(data: bytes):
    def serve(peer: Peer) -> None:
        peer.until()
        peer.send(data)

    return serve


@pytest.mark.parametrize("stand_in", [STAND_IN, b"shorter_one", STAND_IN + b"longer"])
def test_the_server_gets_the_secret_and_the_guest_its_stand_in(gateway, serve, stand_in):
    server = serve()
    gateway.set_secret(stand_in=stand_in)
    connection = gateway.connect(server.port)
    for _ in range(2):
        answer = start_asking(connection, request("/a?q=" + stand_in.decode(), b"X-Key: <%s>\r\n" % stand_in))
        assert b"X-Key: <%s>" % stand_in in answer.read()
        assert (answer.getheader("Content-Length") is not None) == (stand_in == STAND_IN)
    assert server.heard.count(b"X-Key: <%s>" % SECRET) == server.heard.count(SECRET) == 2
    report = gateway.report(REQUEST)
    assert (report.text, report.status, report.outcome) == (f"GET\n{HOST}\n/a\n", 200, PASSED)
    assert report.carried_secret


@pytest.mark.parametrize("user", [b"", b"a", b"ab"])
def test_basic_authentication(gateway, serve, user):
    server = serve()
    gateway.set_secret()
    field = b"Authorization: Basic " + base64.b64encode(user + b":" + STAND_IN) + b"\r\n"
    assert field in ask(gateway.connect(server.port), request(fields=field))[1]
    assert base64.b64encode(user + b":" + SECRET) in server.heard


def test_no_other_host_or_port_gets_it_nor_cleartext(gateway, serve):
    server, plain = serve(), serve(certificate=None)
    gateway.set_secret("allow GET other.test/**")
    assert (
        ask(gateway.connect(server.port, host="other.test"), request("/", AUTHORIZED, host="other.test"))[0]
        == 200
    )
    assert ask(gateway.connect(server.port, port=8443), request("/", AUTHORIZED))[0] == 200
    assert ask(gateway.dial(plain.port), request("/", AUTHORIZED))[0] == 200
    assert ask(gateway.connect(server.port), request("/", AUTHORIZED, host="other.test"))[0] == 421
    assert (server.heard + plain.heard).count(STAND_IN) == 3
    assert SECRET not in server.heard + plain.heard


@pytest.mark.parametrize("fault", ["self-signed", "hostname mismatch", None])
def test_a_server_with_a_bad_certificate_hears_nothing(program, serve, tmp_path, certificate, fault):
    shown = make_certificate(
        tmp_path, "shown", "DNS:wrong.test" if fault == "hostname mismatch" else f"DNS:{HOST}"
    )
    server = serve(certificate=shown)
    trusted = certificate if fault == "self-signed" else shown
    with closing(Gateway(program, {"SSL_CERT_FILE": str(trusted), "KEY": SECRET.decode()})) as gateway:
        gateway.set_secret()
        status, body = ask(gateway.connect(server.port, "h2", "http/1.1"), request("/", AUTHORIZED))
        if fault:
            assert (status, server.heard, gateway.report(REQUEST).outcome) == (502, b"", BROKEN)
            assert fault in body.decode()
        else:
            assert SECRET in server.heard


def test_a_folder_of_certificates_is_read_before_the_filter(program, serve, tmp_path, certificate):
    hashed = subprocess.check_output(["openssl", "x509", "-noout", "-hash", "-in", certificate], text=True)
    shutil.copy(certificate, tmp_path / f"{hashed.strip()}.0")
    with closing(Gateway(program, {"SSL_CERT_DIR": str(tmp_path), "KEY": SECRET.decode()})) as gateway:
        gateway.set_secret()
        assert ask(gateway.connect(serve().port), request())[0] == 200


def test_an_echo_in_each_part_of_a_response(gateway, serve):
    text = b"HTTP/1.1 103 %s\r\nLink: %s\r\n\r\n" % (SECRET, SECRET) + CHUNKED
    text += b"".join(chunk(bytes([byte])) for byte in SECRET) + b"0\r\nLast: %s\r\n\r\n" % SECRET
    gateway.set_secret()
    peer = Peer(gateway.connect(serve(answer_with(text)).port))
    peer.send(request())
    got = peer.rest()
    assert got.count(STAND_IN) == 4
    assert SECRET[3:12] not in got


@pytest.mark.parametrize(
    "encode",
    [
        lambda text: base64.b64encode(text),
        lambda text: base64.b64encode(b"a" + text),
        lambda text: base64.urlsafe_b64encode(b"ab" + text),
        lambda text: quote(text, safe="").encode(),
        lambda text: json.dumps(text.decode()).replace("/", "\\/").encode(),
    ],
)
def test_an_encoded_echo(gateway, serve, encode):
    gateway.set_secret()
    status, body = ask(gateway.connect(serve(answer_with(response(encode(SECRET)))).port), request())
    assert (status, len(body)) == (200, len(encode(SECRET)))
    assert encode(SECRET)[12:30] not in body


@pytest.mark.parametrize(
    ("coding", "compress"),
    [
        (b"gzip", gzip.compress),
        (b"gzip", lambda text: gzip.compress(text[:-10]) + gzip.compress(text[-10:])),
        (b"deflate", zlib.compress),
        (b"deflate", lambda text: zlib.compress(text, wbits=-15)),
        (b"zstd", lambda text: subprocess.check_output(["zstd"], input=text)),
    ],
)
def test_a_compressed_echo(gateway, serve, coding, compress):
    filler = b"." * (256 * 1024 - 10)
    server = serve(answer_with(response(compress(filler + SECRET), b"Content-Encoding: %s\r\n" % coding)))
    gateway.set_secret()
    assert ask(gateway.connect(server.port), request("/", b"Accept-Encoding: br\r\n")) == (
        200,
        filler + STAND_IN,
    )
    assert b"accept-encoding: identity" in server.heard and b"br" not in server.heard


@pytest.mark.parametrize(
    "field", [b"Content-Encoding: br", b"Content-Encoding: gzip, gzip", b"Transfer-Encoding: gzip"]
)
def test_what_cannot_be_searched_is_not_passed_on(gateway, serve, field):
    gateway.set_secret()
    server = serve(answer_with(b"HTTP/1.1 200 OK\r\n%s\r\n\r\nopaque" % field))
    status, body = ask(gateway.connect(server.port), request())
    assert status == 502 and b"opaque" not in body


def test_a_body_that_is_cut_short_shows_no_half_of_it(gateway, serve):
    gateway.set_secret()
    peer = Peer(gateway.connect(serve(answer_with(response(b"key: " + SECRET)[:-1])).port))
    peer.send(request())
    with pytest.raises((OSError, EOFError)):
        peer.until(b"never")
    assert SECRET[:4] not in peer.heard


def test_a_child_whose_value_is_its_parents_stand_in(gateway, serve):
    server, own = serve(), b"the_childs_own"
    gateway.set_secret()
    gateway.give_value("KEY", STAND_IN, sandbox=2, parent=1)
    # A right guess at the start of the parent's secret, which would swallow it if it were looked for first.
    gateway.give_value("GUESS", b"X-Key: " + SECRET[:3], sandbox=2, parent=1)
    gateway.set_rules(
        f"secret KEY@{HOST} {own.decode()}", f"secret GUESS@{HOST} a_guess_", sandbox=2, parent=1
    )
    body = ask(gateway.connect(server.port, sandbox=2), request("/", b"X-Key: %s\r\n" % own))[1]
    assert b"X-Key: " + own in body
    assert b"X-Key: " + SECRET in server.heard


def test_values_that_are_refused(gateway):
    gateway.set_secret()
    gateway.order(VALUE, "KEY", sandbox=2, parent=1)
    with pytest.raises(ValueError, match="is not set"):
        gateway.set_rules(f"secret KEY@{HOST} a_stand_in", sandbox=2, parent=1)
    for value, problem in [
        (b"short", "from 8"),
        (b"a" * 9000, "from 8"),
        (b"12345678\r\nX: y", "control"),
        (b"12345678\0", "control"),
    ]:
        gateway.give_value("KEY", value)
        with pytest.raises(ValueError, match=problem):
            gateway.set_rules(f"secret KEY@{HOST} a_stand_in")


def test_the_authority_is_constrained_and_outlasts_an_update(gateway, serve):
    server = serve()
    gateway.set_secret()
    old = gateway.context()
    text = subprocess.check_output(["openssl", "x509", "-text"], input=gateway.certificates[1], text=True)
    assert "Name Constraints: critical" in text and "PRIVATE" not in gateway.certificates[1]
    with pytest.raises(OSError):
        gateway.connect(server.port, host="other.test")
    gateway.set_secret("allow * other.test/**", "allow * 127.0.0.1/**")
    old.wrap_socket(gateway.dial(server.port), server_hostname=HOST)
    for host in ("other.test", "127.0.0.1"):
        assert ask(gateway.connect(server.port, host=host), request(host=host))[0] == 200
        with pytest.raises(ssl.SSLCertVerificationError, match="subtree"):
            old.wrap_socket(gateway.dial(server.port, host=host), server_hostname=host)
