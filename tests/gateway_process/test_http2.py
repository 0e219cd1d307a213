"""HTTP/2, and gRPC over it."""

import gzip
import os
import queue
import socket
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from gateway_process.driver import AMBIGUOUS, ANSWER, HOST, PATIENCE, QUESTION, REQUEST, SECRET, STAND_IN
from gateway_process.peers import Peer, ask, make_certificate, request

pytest.importorskip("h2")
from h2 import config, connection, errors, events


class Session:
    def __init__(self, peer: Peer, is_client: bool) -> None:
        self.peer = peer
        self.h2 = connection.H2Connection(config.H2Configuration(is_client, validate_outbound_headers=False))
        self.h2.initiate_connection()
        self.h2.increment_flow_control_window(1 << 28)
        self.fields: dict[int, dict[bytes, bytes]] = defaultdict(dict)
        self.bodies: dict[int, bytes] = defaultdict(bytes)
        self.ends: dict[int, int | None] = {}
        self.stalled: set[int] = set()

    def flush(self) -> None:
        self.peer.send(self.h2.data_to_send())

    def pump(self) -> None:
        self.flush()
        self.peer.fill()
        for event in self.h2.receive_data(self.peer.take(len(self.peer.pending))):
            if isinstance(event, events.DataReceived):
                self.bodies[event.stream_id] += event.data
                if event.stream_id not in self.stalled:
                    self.h2.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
            elif isinstance(event, (events.StreamEnded, events.StreamReset)):
                self.ends.setdefault(event.stream_id, getattr(event, "error_code", None))
            elif hasattr(event, "headers"):
                self.fields[event.stream_id].update(event.headers)

    def start(self, path="/", fields=(), method="GET", host=HOST) -> int:
        stream = self.h2.get_next_available_stream_id()
        head = [(":method", method), (":scheme", "https"), (":authority", host), (":path", path), *fields]
        self.h2.send_headers(stream, head, end_stream=method == "GET")
        self.flush()
        return stream

    def send_body(self, stream: int, body: bytes) -> None:
        rest = memoryview(body)
        while rest:
            size = min(self.h2.local_flow_control_window(stream), 1 << 14, len(rest))
            if size:
                self.h2.send_data(stream, bytes(rest[:size]))
                rest = rest[size:]
            else:
                self.pump()

    def finish(self, stream: int) -> tuple[bytes | None, bytes]:
        while stream not in self.ends:
            self.pump()
        return self.fields[stream].get(b":status"), self.bodies[stream]


def echo(peer: Peer) -> None:
    """Answers with the request's x-key and body, and as its path says."""
    session = Session(peer, False)
    answered: set[int] = set()
    while True:
        while not (ready := sorted(session.ends.keys() - answered)):
            session.pump()
        stream = ready[0]
        answered.add(stream)
        path, key = session.fields[stream][b":path"], session.fields[stream].get(b"x-key", b"none")
        head, body = (
            [(":status", "200"), ("x-key", key), ("x-real", str(key == SECRET))],
            key + session.bodies[stream],
        )
        if path == b"/gzip":
            body = gzip.compress(bytes(300000) + body)
            head += [("content-encoding", "gzip"), ("content-length", str(len(body)))]
        elif path == b"/br":
            head += [("content-encoding", "br")]
        elif path == b"/reset":
            session.h2.reset_stream(stream, errors.ErrorCodes.ENHANCE_YOUR_CALM)
            continue
        session.h2.send_headers(stream, [(":status", "103"), ("x-early", key)])
        session.h2.send_headers(stream, head)
        session.send_body(stream, body[:5])
        if path == b"/pause":
            continue
        session.send_body(stream, body[5:] + (bytes(1 << 20) if path == b"/large" else b""))
        session.h2.send_headers(stream, [("x-last", key)], end_stream=True)
        if path == b"/last":
            session.flush()
            peer.socket.shutdown(socket.SHUT_WR)
            peer.rest()
            return


@pytest.fixture
def client(gateway, serve) -> Session:
    gateway.set_secret(f"deny * {HOST}/denied")
    tls = gateway.connect(serve(echo, protocols=["h2"]).port, "h2", "http/1.1")
    assert tls.selected_alpn_protocol() == "h2"
    return Session(Peer(tls), True)


def test_a_server_without_it_is_mirrored(gateway, serve):
    gateway.set_secret()
    tls = gateway.connect(serve().port, "h2", "http/1.1")
    assert (tls.selected_alpn_protocol(), ask(tls, request())[0]) == ("http/1.1", 200)


def test_secrets_in_heads_bodies_and_trailers(client):
    plain, compressed = (client.start(path, [("x-key", STAND_IN)]) for path in ("/", "/gzip"))
    assert client.finish(plain) == (b"200", STAND_IN)
    assert client.finish(compressed) == (b"200", bytes(300000) + STAND_IN)
    shown = dict.fromkeys([b"x-early", b"x-key", b"x-last"], STAND_IN)
    assert client.fields[plain] == {b":status": b"200", b"x-real": b"True", **shown}


def test_a_refusal_or_a_reset_ends_only_its_own_stream(client):
    streams = [
        client.start("/a/../denied", method="POST"),
        client.start(host="other.test"),
        client.start(fields=[("host", "other.test")]),
        client.start(fields=[(f"x{i}", "a") for i in range(300)]),
        client.start("/br"),
        client.start("/reset"),
        client.start(),
    ]
    assert [client.finish(each)[0] for each in streams] == [
        b"403",
        b"421",
        b"421",
        b"431",
        b"502",
        None,
        b"200",
    ]
    assert client.ends[streams[5]] == errors.ErrorCodes.ENHANCE_YOUR_CALM


def test_bodies_larger_than_the_windows_and_a_stream_that_stalls(client):
    client.stalled.add(client.start("/large"))
    body, stream = os.urandom(3 << 20), client.start(method="POST")
    client.send_body(stream, body)
    client.h2.end_stream(stream)
    assert client.finish(stream) == (b"200", b"none" + body)
    assert len(client.bodies[1]) < 1 << 16


def test_a_last_word_comes_once_the_server_pauses(client):
    stream = client.start("/pause")
    while client.bodies[stream] != b"none":
        client.pump()


def test_a_malformed_request_is_reported(gateway, client):
    assert client.finish(client.start("/a", [("content-length", "x")]))[0] is None
    assert gateway.report(REQUEST).outcome == AMBIGUOUS


def test_many_streams_and_the_limit_on_them(client):
    for _ in range(3):
        streams = [client.start() for _ in range(100)]
        assert {client.finish(each) for each in streams} == {(b"200", b"none")}
    assert client.h2.remote_settings.max_concurrent_streams == 100


def test_a_whole_response_outlives_its_server(client):
    assert client.finish(client.start("/last")) == (b"200", b"none")
    assert client.ends[1] is None
    client.peer.rest()


def test_an_early_answer_comes_with_no_reset(gateway, serve):
    def refuse(peer):
        session = Session(peer, False)
        while not session.bodies:
            session.pump()
        session.h2.send_headers(1, [(":status", "413")], end_stream=True)
        session.h2.reset_stream(1, errors.ErrorCodes.NO_ERROR)
        session.flush()
        peer.rest()

    gateway.set_secret()
    client = Session(Peer(gateway.connect(serve(refuse, protocols=["h2"]).port, "h2")), True)
    stream = client.start(method="POST")
    client.send_body(stream, bytes(4 << 20))
    assert client.finish(stream) == (b"413", b"")


def test_a_question_holds_up_no_other_stream(gateway, client):
    gateway.set_rules(f"allow GET {HOST}/", asks=True)
    asking, plain = client.start("/ask", method="POST"), client.start()
    client.h2.send_data(asking, b" early", end_stream=True)
    assert client.finish(plain)[0] == b"200" and asking not in client.fields
    gateway.order(ANSWER, id=gateway.report(QUESTION).id, allowed=True)
    assert client.finish(asking) == (b"200", b"none early")


def test_a_bad_certificate(gateway, serve, tmp_path):
    gateway.set_secret()
    server = serve(echo, make_certificate(tmp_path, "untrusted", f"DNS:{HOST}"), protocols=["h2"])
    client = Session(Peer(gateway.connect(server.port, "h2")), True)
    assert (client.finish(client.start("/", [("x-key", STAND_IN)]))[0], server.heard) == (b"502", b"")


def test_grpc(gateway, certificate):
    grpc = pytest.importorskip("grpc")

    def chat(messages, context):
        key = dict(context.invocation_metadata())["x-key"]
        context.set_trailing_metadata([("x-key", key), ("x-real", str(key.encode() == SECRET))])
        for message in messages:
            yield key.encode() + message

    pem = certificate.read_bytes()
    handlers = grpc.method_handlers_generic_handler(
        "S", {"Chat": grpc.stream_stream_rpc_method_handler(chat)}
    )
    server = grpc.server(ThreadPoolExecutor(1), [handlers])
    port = server.add_secure_port("127.0.0.1:0", grpc.ssl_server_credentials([(pem, pem)]))
    server.start()
    gateway.set_secret(f"allow POST {HOST}/S/Chat")
    front = socket.create_server(("127.0.0.1", 0))

    def accept() -> None:
        with suppress(OSError):
            gateway.hand_over(front.accept()[0], socket.create_connection(("127.0.0.1", port)))

    threading.Thread(target=accept, daemon=True).start()
    trust = grpc.ssl_channel_credentials(gateway.certificates[1].encode())
    options = [("grpc.ssl_target_name_override", HOST), ("grpc.enable_http_proxy", 0)]
    outbox: queue.Queue[bytes | None] = queue.Queue()
    try:
        with (
            front,
            grpc.secure_channel(f"ipv4:127.0.0.1:{front.getsockname()[1]}", trust, options) as channel,
        ):
            call = channel.stream_stream("/S/Chat")(
                iter(outbox.get, None), PATIENCE, [("x-key", STAND_IN.decode())]
            )
            # The first ends as the secret starts, and must come before any more is sent.
            for message in (SECRET[:4], bytes(1 << 20), b""):
                outbox.put(message)
                assert next(call) == STAND_IN + message
            outbox.put(None)
            assert list(call) == []
            assert dict(call.trailing_metadata()) == {"x-key": STAND_IN.decode(), "x-real": "True"}
            with pytest.raises(grpc.RpcError) as refusal:
                channel.unary_unary("/S/Other")(b"", PATIENCE)
            assert "403" in refusal.value.details()
    finally:
        outbox.put(None)
        server.stop(0).wait()
