"""Each stated limit refuses what is past it, and lets by what is within it."""

import resource
from pathlib import Path
from typing import Any

import pytest

from images.layers import Layer, file, folder, layer, pack, sparse, symlink, tar_of
from images.layouts import MANIFEST, Layout
from images.steps import image, in_cache, inside, refused_pull
from support import Box

MIB = 1 << 20


def with_slack(size: str) -> dict[str, Any]:
    """Should the limit fail, the kernel still stops the pull at 64 MiB in one file."""
    bound = (64 * MIB, 64 * MIB)
    return {
        "env": {"TRAPBOX_IMAGE_SLACK": size},
        "preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, bound),
    }


def disk_bytes(top: Path) -> int:
    return sum(path.lstat().st_blocks for path in top.rglob("*")) * 512


@pytest.mark.parametrize("packing", ["gzip", "zstd"])
@pytest.mark.parametrize("shape", ["one-file", "many-files", "after-the-end"])
def test_a_compression_bomb(box: Box, layout: Layout, packing: str, shape: str) -> None:
    count = 64 if shape == "many-files" else 1
    data = b"x" * (8 * MIB // count)
    tar = tar_of([]) + data if shape == "after-the-end" else tar_of(file(str(n), data) for n in range(count))
    ref = layout.add(Layer.of_tar(tar, packing)).ref
    assert "TRAPBOX_IMAGE_SLACK" in refused_pull(box, ref, **with_slack("1M"))
    assert disk_bytes(box.state) < MIB
    image(box, "pull", ref, **with_slack("9M"))


def test_layers_share_the_slack(box: Box, layout: Layout) -> None:
    layers = [layer(file(str(n), b"x" * MIB), packing="zstd") for n in range(6)]
    assert "TRAPBOX_IMAGE_SLACK" in refused_pull(box, layout.add(*layers).ref, **with_slack("3M"))


def test_an_archive_that_is_a_bomb(box: Box, scratch: Path) -> None:
    (scratch / "bomb.tar").write_bytes(pack(tar_of([file("index.json", b" " * 8 * MIB)]), "zstd"))
    assert "TRAPBOX_IMAGE_SLACK" in refused_pull(box, f"oci-archive:{scratch}/bomb.tar", **with_slack("1M"))


def test_holes_cost_no_slack_and_no_disk(box: Box, layout: Layout) -> None:
    ref = layout.with_shell(sparse("holes", 60 * MIB, {30 * MIB: b"x" * 512})).ref
    image(box, "pull", ref, **with_slack("1M"))
    assert inside(box, ref, "stat -c %s /holes; dd if=/holes bs=1 skip=30M count=2") == f"{60 * MIB}\nxx"
    assert disk_bytes(box.state) < 10 * MIB


def test_a_slack_that_is_no_size(box: Box, layout: Layout) -> None:
    assert "TRAPBOX_IMAGE_SLACK=much" in refused_pull(box, layout.add().ref, **with_slack("much"))


def test_layer_count(box: Box, layout: Layout) -> None:
    one = layer(file("a"))
    assert "257 layers, and the limit is 256" in refused_pull(box, layout.add(*[one] * 257).ref)
    image(box, "pull", layout.add(*[one] * 256).ref)


def test_depth_of_indexes(box: Box, layout: Layout) -> None:
    top = layout.add().descriptor
    for _ in range(3):
        top = layout.add_index(top)
    image(box, "pull", layout.tag(top))
    assert "limit of 4" in refused_pull(box, layout.tag(layout.add_index(top)))


def test_sizes_are_refused_on_their_word(box: Box, layout: Layout) -> None:
    def with_sizes(config: int, *layers: int) -> str:
        def edit(manifest: dict) -> None:
            manifest["config"]["size"] = config
            for descriptor, size in zip(manifest["layers"], layers, strict=True):
                descriptor["size"] = size

        return layout.add(*(layer() for _ in layers), edit_manifest=edit).ref

    assert "limit of 8 MiB" in refused_pull(box, with_sizes(8 * MIB + 1))
    assert "layer is over the limit" in refused_pull(box, with_sizes(1, (128 << 30) + 1))
    assert "limit of 128 GiB" in refused_pull(box, with_sizes(1, 100 << 30, 100 << 30))
    huge = {**layout.add_blob(b"{}", MANIFEST), "size": 4 * MIB + 1}
    assert "limit of 4 MiB" in refused_pull(box, layout.tag(huge))
    (layout.path / "index.json").write_bytes(b" " * 4 * MIB + b"{}")
    assert "index.json" in refused_pull(box, f"oci:{layout.path}")
    assert in_cache(box, "layers") == set()


@pytest.mark.parametrize(
    ("wrong", "words"),
    [
        (file("n" * 256), "too long"),
        (file("folder/" * 600), "limit of 4095"),
        (symlink("link", "t" * 4096), "limit of 4095"),
        (
            file("a", pax_headers={f"SCHILY.xattr.user.{n}": "v" * 60_000 for n in range(5)}),
            "limit of 256 KiB",
        ),
    ],
    ids=["name", "path", "target", "attributes"],
)
def test_one_entry(box: Box, layout: Layout, wrong, words: str) -> None:
    assert words in refused_pull(box, layout.add(layer(wrong)).ref)


def test_the_longest_names(box: Box, layout: Layout) -> None:
    path = "/".join(["n" * 255] * 15 + ["m" * 254])
    ref = layout.with_shell(file(path, "deep\n"), symlink("link", "t" * 4095)).ref
    assert inside(box, ref, f"cat /{path}; readlink /link") == f"deep\n{'t' * 4095}\n"
    image(box, "rm", ref)


def test_entries_count_with_implied_folders(box: Box, layout: Layout) -> None:
    """Each round replaces the last, so that no more than 2,000 exist at once."""
    rounds = layer(*[file("a"), folder("a"), file("a/" * 2000 + "b")] * 4)
    assert "limit of 2000000 entries" in refused_pull(box, layout.add(*[rounds] * 256).ref)


def test_bytes_of_names(box: Box, layout: Layout) -> None:
    links = layer(*[symlink("link", "t" * 4095)] * 520, packing="plain")
    assert "limit of 512 MiB" in refused_pull(box, layout.add(*[links] * 256).ref)
