"""When a registry is asked, and what comes of its faults."""

import socket
from contextlib import closing
from random import Random

import pytest

from cli.checks import output_of
from images.layers import file, layer
from images.layouts import Image, Layout, digest_of
from images.platforms import OWN
from images.registries import MockRegistry, Request
from images.steps import image, in_cache, inside, refusal, refused_pull
from network.servers import LOOPBACK
from support import Box
from support.terminal import Terminal


@pytest.fixture
def made(layout: Layout) -> Image:
    return layout.add(layer(file("data", Random(1).randbytes(100_000))))


@pytest.fixture
def blob(made: Image) -> dict:
    return made.manifest["layers"][0]


def test_when_to_pull(box: Box, layout: Layout, mock: MockRegistry) -> None:
    layout.with_shell(file("which", "old"))
    assert "no image" in refusal(box.run("--image", mock.ref, "--pull", "never", "--", "true"))
    assert mock.connections == 0
    assert inside(box, mock.ref, "cat /which") == "old"
    layout.with_shell(file("which", "new"))
    before = mock.connections
    for options in ((), ("--pull", "missing"), ("--pull", "never")):
        assert inside(box, f"{mock.ref}:latest", "cat /which", *options) == "old"
    assert mock.connections == before
    assert inside(box, mock.ref, "cat /which", "--pull", "always") == "new"
    assert inside(box, mock.ref, "cat /which") == "new"


def test_only_what_is_missing_is_fetched(box: Box, layout: Layout, mock: MockRegistry) -> None:
    shared, own = layer(file("shared")), layer(file("own"))
    layout.add(shared, shared, tag="1")
    second = layout.add(shared, own, tag="2")
    image(box, "pull", f"{mock.ref}:1", f"{mock.ref}:2", f"{mock.ref}:2")
    blobs = (*second.manifest["layers"], second.manifest["config"])
    assert [len(mock.asked_for(each)) for each in blobs] == [1, 1, 1]


def test_the_digest_of_an_index_is_cached_too(box: Box, layout: Layout, mock: MockRegistry) -> None:
    index = layout.add_index(layout.with_shell().on(OWN))
    ref = f"{mock.ref}@{index['digest']}"
    inside(box, ref, "true")
    inside(box, ref, "true", "--pull", "never", "--keep", "work")
    output_of(box.run("--image", ref, "--keep", "work", "--", "true"))
    assert len(mock.asked_for(index)) == 1


@pytest.mark.parametrize("status", [429, 500, 503, None])
def test_a_passing_fault_is_tried_again(
    box: Box, mock: MockRegistry, made: Image, status: int | None
) -> None:
    def fail_once(request: Request) -> None:
        if [each.path for each in mock.requests].count(request.path) == 1:
            request.reply(status, Retry_After="0") if status else request.send_raw(b"")

    mock.intercept = fail_once
    result = box.command("image", "pull", mock.ref)
    assert (output_of(result), result.stderr) == (f"{made.id}\n", "")


def test_a_cut_download_goes_on_where_it_stopped(box: Box, mock: MockRegistry, made: Image, blob) -> None:
    mock.on(blob, lambda request: request.answer_honestly(cut_after=40_000))
    assert image(box, "pull", mock.ref) == made.id
    assert [each.headers["Range"] for each in mock.asked_for(blob)] == [None, "bytes=40000-", "bytes=80000-"]


@pytest.mark.parametrize("status", [200, 206], ids=["ignored", "another-range"])
def test_a_registry_that_cannot_go_on(box: Box, mock: MockRegistry, made: Image, blob, status: int) -> None:
    def answer(request: Request) -> None:
        if len(mock.asked_for(blob)) == 1:
            request.answer_honestly(cut_after=40_000)
        elif request.headers["Range"]:
            request.reply(status, request.content, Content_Range=f"bytes 0-{blob['size'] - 1}/*")

    mock.on(blob, answer)
    assert image(box, "pull", mock.ref) == made.id


def test_a_download_that_is_always_cut(box: Box, mock: MockRegistry, made: Image, blob) -> None:
    mock.on(blob, lambda request: request.reply(200, request.content, cut_after=40_000))
    assert "cut its answer short" in refused_pull(box, mock.ref)
    assert in_cache(box, "layers") == set()
    mock.intercept = id
    assert image(box, "pull", mock.ref) == made.id


@pytest.mark.parametrize(("status", "wait"), [(403, "0"), (404, "0"), (429, "3600")])
def test_a_lasting_refusal_is_told_at_once(box: Box, mock: MockRegistry, status: int, wait: str) -> None:
    body = {"errors": [{"message": "go away\033[2J"}]}
    mock.intercept = lambda request: request.reply(status, body, Retry_After=wait)
    said = refused_pull(box, mock.ref)
    assert f"HTTP status {status}, go away" in said
    assert ("\033" in said, len(mock.requests)) == (False, 1)


def test_chunks_and_an_interim_answer(box: Box, mock: MockRegistry, made: Image) -> None:
    head = b"HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"

    def in_chunks(request: Request) -> None:
        data = request.content or b""
        request.send_raw(
            head + b"".join(b"%x\r\n%s\r\n" % (len(part), part) for part in (data[:9], data[9:], b""))
        )

    mock.intercept = in_chunks
    assert image(box, "pull", mock.ref) == made.id


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (lambda request: request.reply(200, request.content[:-1] + b"!"), "and should have sha256:"),
        (lambda request: request.reply(200, request.content[:-1]), "bytes, and should have"),
        (lambda request: request.reply(200, request.content + b"!"), "sends more than"),
        (lambda request: request.send_raw(b"HTTP/1.1 200 OK\r\n\r\n" + bytes(1 << 20)), "sends more than"),
        (
            lambda request: request.send_raw(b"HTTP/1.1 200 OK\r\n" + b"A: b\r\n" * 200_000),
            "headers do not end",
        ),
        (lambda request: request.send_raw(b"hello\r\n"), "does not answer in HTTP"),
        (lambda request: request.reply(302, Location=request.path), "redirects more than"),
        (lambda request: request.reply(302, Location="file:///missing"), "no URL"),
    ],
    ids=["changed", "short", "long", "endless", "headers", "not-http", "circle", "file"],
)
def test_a_wrong_answer_for_a_layer(box: Box, mock: MockRegistry, blob, answer, words: str) -> None:
    mock.on(blob, answer)
    assert words in refused_pull(box, mock.ref)
    assert in_cache(box, "layers") == set()


def test_a_wrong_manifest(box: Box, layout: Layout, mock: MockRegistry, made: Image) -> None:
    mock.intercept = lambda request: request.reply(200, layout.blob_path(made.descriptor).read_bytes())
    assert "another digest" in refused_pull(box, f"{mock.ref}@{digest_of(b'other')}")
    mock.intercept = lambda request: request.reply(200, Content_Length=str((4 << 20) + 1))
    assert "sends more than" in refused_pull(box, mock.ref)


def test_nothing_listens(box: Box) -> None:
    with socket.socket() as deaf:
        deaf.bind((LOOPBACK, 0))
        assert "Connection refused" in refused_pull(box, f"{LOOPBACK}:{deaf.getsockname()[1]}/app")


@pytest.mark.parametrize("verb", [("image", "pull"), ("run", "--image")])
def test_progress_shows_on_a_terminal(box: Box, layout: Layout, mock: MockRegistry, verb) -> None:
    layout.with_shell(Cmd=["true"])
    with closing(Terminal()) as terminal:
        process = terminal.start(box, box.binary, *verb, mock.ref)
        terminal.expect(r"\[[= ]+\] +\d+%.* of 2 layers")
        terminal.wait_until(lambda: process.poll() is not None)
    assert process.returncode == 0
