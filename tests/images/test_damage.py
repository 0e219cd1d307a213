"""A wrong, cut or senseless part of an image gives a clear error, and leaves nothing in the cache."""

import os
from collections.abc import Callable
from random import Random

import pytest

from images.layers import PACKINGS, Layer, entry, file, folder, layer, pack, symlink, tar_of
from images.layouts import LAYER, MANIFEST, Layout, digest_of
from images.platforms import OTHER, OWN
from images.steps import OWN_ERROR, image, in_cache, refusal, refused_pull
from support import Box

TAR = tar_of([file("first", Random(1).randbytes(3000)), file("second", Random(2).randbytes(3000))])
OTHER_DIGEST = digest_of(b"other")


@pytest.mark.parametrize("part", ["manifest", "config", "layer"])
@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-1] + b"!"), "and should have sha256:"),
        (lambda path: path.write_bytes(path.read_bytes()[:-1]), "bytes, and should have"),
        (lambda path: path.write_bytes(path.read_bytes() + b" "), "bytes, and should have"),
        (os.unlink, "No such file"),
        (lambda path: (path.unlink(), os.mkfifo(path)), "blobs/sha256"),
    ],
    ids=["changed", "cut", "longer", "missing", "fifo"],
)
def test_a_blob_is_not_what_was_named(
    box: Box, layout: Layout, part: str, damage: Callable, words: str
) -> None:
    made = layout.add(Layer.of_tar(TAR, "plain"))
    parts = {
        "manifest": made.descriptor,
        "config": made.manifest["config"],
        "layer": made.manifest["layers"][0],
    }
    damage(layout.blob_path(parts[part]))
    assert words in refused_pull(box, made.ref)
    assert in_cache(box, "layers") == set()


def test_the_config_is_held_to_even_for_a_cached_layer(box: Box, layout: Layout) -> None:
    honest = Layer.of_tar(TAR)
    lying = layout.add(Layer(b"other", honest.blob, "gzip"), tag="lying")
    for _ in range(2):
        assert f"config says {OTHER_DIGEST}" in refused_pull(box, lying.ref)
        image(box, "pull", layout.add(honest).ref)


def test_a_reference_with_another_digest(box: Box, layout: Layout) -> None:
    assert "no longer" in refusal(box.run("--image", f"{layout.add().ref}@{OTHER_DIGEST}", "--", "true"))


@pytest.mark.parametrize("packing", PACKINGS)
@pytest.mark.parametrize("length", [20, 700, 3700, 5000])
def test_a_cut_layer_with_true_digests(box: Box, layout: Layout, packing: str, length: int) -> None:
    for cut in (Layer.of_tar(TAR[:length], packing), Layer(TAR, pack(TAR, packing)[:length], packing)):
        assert "layer" in refused_pull(box, layout.add(cut).ref)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: Layer.of_tar(Random(3).randbytes(2000)), "not a tar archive"),
        (lambda: Layer(TAR, pack(pack(TAR, "gzip"), "gzip"), "gzip"), "compressed twice"),
        (lambda: Layer.of_tar(TAR[:3584] + b"x" + TAR[3585:]), "layer"),
        (lambda: layer(file("a"), file("a/b")), "Not a directory"),
        (lambda: layer(symlink("a", "b"), symlink("b", "a"), file("a/c")), "Too many levels"),
        (lambda: layer(symlink("a", "")), "link"),
        (lambda: layer(file(".")), "Is a directory"),
        (lambda: layer(folder(".wh.a"), file(".wh.a/b")), "whiteout"),
        (lambda: layer(file("a", uid=1 << 32)), "out of range"),
        (lambda: layer(entry("a", b"0", size=5000)), "layer"),
    ],
)
def test_a_senseless_layer(box: Box, layout: Layout, make: Callable[[], Layer], words: str) -> None:
    assert words in refused_pull(box, layout.add(make()).ref)


def test_layers_that_are_odd_but_sound(box: Box, layout: Layout) -> None:
    in_two_members = Layer(TAR, pack(TAR[:1000], "gzip") + pack(TAR[1000:], "gzip"), "gzip")
    in_two_frames = Layer(TAR, pack(TAR[:1000], "zstd") + pack(TAR[1000:], "zstd"), "zstd")
    tars = (b"", tar_of([]), TAR[:-1024], TAR + bytes(10240))
    made = layout.add(in_two_members, in_two_frames, *map(Layer.of_tar, tars), in_two_members)
    assert image(box, "pull", made.ref) == made.id


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"architecture": OTHER}, f"is for linux/{OTHER}, and this machine is linux/{OWN}"),
        ({"architecture": "arm", "variant": "v7"}, "is for linux/arm/v7, and"),
        ({"os": "windows"}, f"is for windows/{OWN}"),
        ({"rootfs": None}, "no rootfs"),
        ({"rootfs": {"diff_ids": []}}, "has 1 layers, and its config 0"),
        ({"rootfs": {"diff_ids": ["md5:0"]}}, "SHA-256"),
        ({"config": {"Env": [1]}}, "Env is not a list of strings"),
        ({"config": {"Cmd": {}}}, "Cmd is not a list of strings"),
        ({"config": {"Cmd": ["a\0b"]}}, "not valid JSON"),
        ({"config": {"User": 5}}, "User is not a string"),
    ],
)
def test_a_wrong_config(box: Box, layout: Layout, changes: dict, words: str) -> None:
    assert words in refused_pull(box, layout.add(layer(), edit_config=lambda each: each.update(changes)).ref)
    assert in_cache(box, "layers") == set()


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"size": -1}, "no size"),
        ({"size": "1"}, "no size"),
        ({"digest": "sha512:" + "0" * 128}, "no SHA-256 digest"),
        ({"digest": OTHER_DIGEST.upper()}, "no SHA-256 digest"),
        ({"mediaType": f"{LAYER}+gzip+encrypted"}, "encrypted"),
        ({"mediaType": "application/wasm"}, "application/wasm"),
    ],
)
def test_a_wrong_descriptor(box: Box, layout: Layout, changes: dict, words: str) -> None:
    made = layout.add(layer(), edit_manifest=lambda manifest: manifest["layers"][0].update(changes))
    assert words in refused_pull(box, made.ref)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (b"", "not valid JSON"),
        (b'{"layers": [], "layers": []}', "not valid JSON"),
        (b"[" * 100_000, "not valid JSON"),
        (b"[]", "not an image"),
        (b'{"schemaVersion": 1, "fsLayers": []}', "schema 1"),
        (b'{"manifests": []}', "lists no image"),
    ],
    ids=["empty", "twice", "deep", "list", "obsolete", "empty-index"],
)
def test_a_wrong_manifest(box: Box, layout: Layout, text: bytes, words: str) -> None:
    assert words in refused_pull(box, layout.tag(layout.add_blob(text, MANIFEST)))


def test_an_index_of_other_platforms(box: Box, layout: Layout) -> None:
    made = layout.add()
    index = layout.add_index(
        made.on(OTHER), made.on("arm", variant="v7"), made.on(OWN, "windows"), made.on("unknown", "unknown")
    )
    assert f"is for linux/{OTHER}, linux/arm/v7, windows/{OWN}, and" in refused_pull(box, layout.tag(index))


def test_an_archive_cut_anywhere_is_refused_or_whole(box: Box, layout: Layout, scratch) -> None:
    made = layout.add(Layer.of_tar(TAR))
    whole = layout.as_archive()
    for length in range(0, len(whole), 701):
        (scratch / "cut.tar").write_bytes(whole[:length])
        result = box.command("image", "pull", f"oci-archive:{scratch}/cut.tar")
        assert (result.returncode, result.stdout) in ((OWN_ERROR, ""), (0, f"{made.id}\n")), length
        assert result.returncode == 0 or "cut.tar" in result.stderr
