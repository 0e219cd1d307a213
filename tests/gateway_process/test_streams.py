"""Bodies in both directions, events, and WebSocket."""

import gzip
import hashlib
import os
import socket
import threading

import pytest

from gateway_process.driver import CLOSED, HOST, PATIENCE, SECRET, STAND_IN
from gateway_process.peers import CHUNKED, Peer, ask, chunk, request, response, start_asking


def test_pipelined_requests_and_responses_with_no_body(gateway, serve):
    answers = [
        b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n",
        b"HTTP/1.1 304 Not Modified\r\nContent-Length: 9\r\nEmpty: \r\n\r\n",
        b"HTTP/1.1 204 \r\n\r\n",
        response(b""),
        b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nuntil the end",
    ]

    def answer(peer: Peer) -> None:
        for each in answers:
            peer.until()
            peer.send(each)

    gateway.set_secret()
    peer = Peer(gateway.connect(serve(answer).port))
    peer.send(request(method="HEAD") + request() * 4)
    assert peer.rest() == b"".join(answers)
    peer.socket.close()
    assert gateway.report(CLOSED).id == gateway.last_id


def test_both_bodies_flow_before_either_ends(gateway, serve):
    def converse(peer: Peer) -> None:
        peer.until()
        peer.send(b"HTTP/1.1 100 Continue\r\n\r\n" + CHUNKED)
        for _ in range(3):
            peer.send(chunk(b"data: " + peer.until(b"!")[-2:] + b"\n\n"))
        peer.until(b"0\r\nSum: 3\r\n\r\n")
        peer.send(chunk(b"so:far" + SECRET[:5]))
        peer.until()

    gateway.set_secret()
    peer = Peer(gateway.connect(serve(converse).port))
    peer.send(request("/", b"Expect: 100-continue\r\nTransfer-Encoding: chunked\r\n", "POST"))
    assert b" 100 " in peer.until()
    for number in range(3):
        peer.send(chunk(b"%d!" % number))
        peer.until(b"data: %d!\n\n" % number)
    peer.send(b"0\r\nHost: other.test\r\nSum: 3\r\n\r\n")
    peer.until(chunk(b"so:") + chunk(b"far"))


def test_a_guest_that_shuts_down_its_writing_gets_its_response(gateway, serve):
    gateway.set_rules(f"allow * {HOST}/**")
    peer = Peer(gateway.dial(serve(certificate=None).port))
    peer.send(request("/1") + request("/2"))
    peer.socket.shutdown(socket.SHUT_WR)
    assert peer.rest() == response(request("/1")) + response(request("/2"))


def test_a_guest_that_leaves_is_missed_by_its_server(gateway, serve):
    missed = threading.Event()

    def stream(peer: Peer) -> None:
        peer.until()
        peer.send(CHUNKED)
        try:
            peer.rest()
        finally:
            missed.set()

    gateway.set_secret()
    with gateway.connect(serve(stream).port) as connection:
        start_asking(connection, request()).close()
    assert missed.wait(PATIENCE / 2)
    gateway.report(CLOSED)


def test_a_reader_that_stalls_stops_the_writer(gateway, serve):
    block, count = os.urandom(1 << 20), 48
    stalled = threading.Event()

    def flood(peer: Peer) -> None:
        peer.until()
        peer.send(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % (count << 20))
        for _ in range(count):
            timer = threading.Timer(0.3, stalled.set)
            timer.start()
            peer.send(block)
            timer.cancel()

    gateway.set_secret()
    ask(gateway.connect(serve().port), request())
    before = gateway.peak_memory()
    answer = start_asking(gateway.connect(serve(flood).port), request())
    assert stalled.wait(PATIENCE)
    assert ask(gateway.connect(serve().port), request())[0] == 200
    assert all(answer.read(len(block)) == block for _ in range(count))
    assert_flat(gateway, before)


def assert_flat(gateway, before: int) -> None:
    """The sanitizers keep what is freed."""
    if b"__asan_init" not in gateway.program.read_bytes():
        assert gateway.peak_memory() - before < 6 << 20


def test_a_small_body_that_grows_large(gateway, serve):
    def bomb(peer: Peer) -> None:
        peer.until()
        peer.send(response(gzip.compress(bytes(1 << 20)) * 48, b"Content-Encoding: gzip\r\n"))

    gateway.set_secret()
    before = gateway.peak_memory()
    assert len(ask(gateway.connect(serve(bomb).port), request())[1]) == 48 << 20
    assert_flat(gateway, before)


def test_a_large_upload_and_one_that_is_refused(gateway, serve):
    body = os.urandom(3 << 20)

    def digest(peer: Peer) -> None:
        peer.until()
        peer.send(response(hashlib.sha256(peer.take(len(body))).digest()))

    gateway.set_rules(f"allow PUT {HOST}/a")
    port, length = serve(digest).port, b"Content-Length: %d\r\n" % len(body)
    assert ask(gateway.connect(port), request("/a", length, "PUT") + body) == (
        200,
        hashlib.sha256(body).digest(),
    )
    assert ask(gateway.connect(port), request("/b", length, "PUT") + body)[0] == 403


def frame(first: int, payload: bytes) -> bytes:
    length = bytes([len(payload)]) if len(payload) < 126 else b"\x7e" + len(payload).to_bytes(2)
    return bytes([first]) + length + payload


def read_frame(peer: Peer) -> tuple[int, bytes]:
    first, length = peer.take(2)
    return first, peer.take(length if length < 126 else int.from_bytes(peer.take(2)))


def test_websocket(gateway, serve):
    upgrade = b"Connection: Upgrade\r\nUpgrade: websocket\r\n"

    def talk(peer: Peer) -> None:
        peer.until()
        peer.send(
            b"HTTP/1.1 101 Switching\r\n" + upgrade + b"\r\n" + frame(0x81, b"." * 200 + SECRET + SECRET[:4])
        )
        peer.until(b"go on")
        peer.send(
            frame(0x01, b"<" + SECRET[:9])
            + frame(0x89, SECRET)
            + frame(0, b"")
            + frame(0x80, SECRET[9:] + b">")
        )
        peer.until(b"go on")
        peer.send(frame(0xC1, b"compressed"))
        peer.rest()

    gateway.set_secret()
    server = serve(talk)
    peer = Peer(gateway.connect(server.port))
    peer.send(request("/", upgrade + b"Sec-WebSocket-Extensions: permessage-deflate\r\n"))
    assert b" 101 " in peer.until() and b"deflate" not in server.heard
    assert read_frame(peer) == (0x81, b"." * 200 + STAND_IN + SECRET[:4])
    peer.send(b"go on")
    assert [read_frame(peer) for _ in range(3)] == [(0x01, b"<"), (0x89, STAND_IN), (0x80, STAND_IN + b">")]
    peer.send(b"go on")
    with pytest.raises((ConnectionResetError, EOFError)):
        read_frame(peer)
