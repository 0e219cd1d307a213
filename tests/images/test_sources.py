"""Layouts and archives as sources, and how a reference picks an image in them."""

import gzip
import json
from pathlib import Path

import pytest

from cli.checks import output_of
from images.layers import PACKINGS, busybox, file, layer, symlink, tar_of
from images.layouts import Layout, digest_of
from images.platforms import LATER_VARIANT, OTHER, OWN, PLAINEST_VARIANT
from images.steps import cached, image, inside, listed, refusal, refused_pull, skopeo_copy
from support import Box
from support.arch import MACHINE


def test_each_packing_on_each_host(any_box: Box, layout: Layout) -> None:
    layers = [
        layer(file(packing, f"{packing}\n", uid=7, mode=0o4750), packing=packing) for packing in PACKINGS
    ]
    layout.add(busybox(), *layers)
    script = "cat /plain /gzip /zstd; stat -c '%u %a' /zstd"
    assert inside(any_box, f"oci:{layout.path}", script) == "plain\ngzip\nzstd\n7 4750\n"


def test_a_tag_picks_one_of_several(box: Box, layout: Layout) -> None:
    one, two = (layout.with_shell(file("which", tag), tag=tag) for tag in ("one", "two"))
    assert [inside(box, each.ref, "cat /which") for each in (one, two)] == ["one", "two"]
    assert "one two" in refused_pull(box, f"oci:{layout.path}")
    assert "no tag three; the tags are: one, two" in refused_pull(box, f"oci:{layout.path}:three")


def test_a_path_may_be_relative_and_have_colons(box: Box) -> None:
    Layout(box.work / "a:b c").with_shell(file("which", "here"), tag="v1")
    assert [inside(box, ref, "cat /which") for ref in ("oci:a:b c", "oci:./a:b c:v1")] == ["here"] * 2


def test_one_relative_path_names_another_layout_in_another_folder(box: Box) -> None:
    for name in ("first", "second"):
        folder = box.folder(name)
        Layout(folder / "layout").with_shell(file("which", name))
        assert inside(box, "oci:layout", "cat /which", cwd=folder) == name


def test_a_changed_layout_is_read_again(box: Box, layout: Layout) -> None:
    for text in ("old", "new"):
        assert inside(box, layout.with_shell(file("which", text)).ref, "cat /which") == text


@pytest.mark.parametrize("compress", [bytes, lambda data: gzip.compress(data, 1)], ids=["plain", "gzip"])
def test_a_changed_archive_is_read_again(box: Box, layout: Layout, scratch: Path, compress) -> None:
    for text in ("old", "new"):
        made = layout.add(layer(file("which", text)))
        (scratch / "image.tar").write_bytes(compress(layout.as_archive()))
        box.run("--image", f"oci-archive:{scratch}/image.tar", "--", "/missing")
        assert [each["id"] for each in listed(box) if each["name"]] == [made.id]


@pytest.mark.parametrize(("kind", "name"), [("oci-archive", "v1"), ("docker-archive", "team/app:v1")])
def test_archives_that_skopeo_writes(box: Box, layout: Layout, scratch: Path, kind: str, name: str) -> None:
    archive = scratch / "image.tar"
    skopeo_copy(layout.with_shell(file("which", "file\n"), Env=["A=b"]).ref, f"{kind}:{archive}:{name}")
    for ref in (f"{kind}:{archive}", f"{kind}:{archive}:{name}", f"oci-archive:{archive}"):
        assert inside(box, ref, "cat /which; echo $A") == "file\nb\n"
    assert name in refused_pull(box, f"{kind}:{archive}:other")


def test_docker_archive_of_two_images_that_share_a_layer_by_a_link(box: Box, scratch: Path) -> None:
    entries = [file("a/layer.tar", busybox().tar), symlink("b/layer.tar", "../a/layer.tar")]
    images = []
    for name in "ab":
        rootfs = {"type": "layers", "diff_ids": [digest_of(busybox().tar)]}
        config = json.dumps({"config": {"Env": [f"WHICH={name}"]}, "rootfs": rootfs}).encode()
        path = f"{digest_of(config).removeprefix('sha256:')}.json"
        entries.append(file(path, config))
        images.append({"Config": path, "RepoTags": [f"{name}:1"], "Layers": [f"{name}/layer.tar"]})
    (scratch / "two.tar").write_bytes(tar_of([*entries, file("manifest.json", json.dumps(images))]))
    ref = f"docker-archive:{scratch}/two.tar"
    assert inside(box, f"{ref}:b:1", "echo $WHICH") == "b\n"
    assert "a:1 b:1" in refused_pull(box, ref)


@pytest.mark.parametrize(
    "variant",
    [{}, {"variant": PLAINEST_VARIANT}, {"variant": f"{PLAINEST_VARIANT}.2"}],
    ids=["unnamed", "named", "minor"],
)
def test_the_plainest_variant_is_chosen_from_an_index(box: Box, layout: Layout, variant: dict) -> None:
    other, windows, newer, plain, note = (layout.add(layer(file(name))) for name in "abcde")
    index = layout.add_index(
        note.on("unknown", "unknown"),
        other.on(OTHER),
        other.on("arm", variant="v7"),
        windows.on(OWN, "windows"),
        newer.on(OWN, variant=LATER_VARIANT),
        plain.on(OWN, **variant),
    )
    assert image(box, "pull", layout.tag(index)) == plain.id


def test_the_kernels_name_for_the_architecture_serves_too(box: Box, layout: Layout) -> None:
    made = layout.add(edit_config=lambda config: config.update(architecture=MACHINE))
    assert image(box, "pull", layout.tag(layout.add_index(made.on(MACHINE)))) == made.id


def test_a_state_folder_from_the_other_architecture(box: Box, layout: Layout) -> None:
    old = layout.with_shell(file("which", "old"))
    output_of(box.run("--image", old.ref, "--keep", "k", "--", "sh", "-c", "echo work >/made"))
    (config,) = box.state.glob("images/trees/*/config*")
    config.chmod(0o600)
    config.write_text(config.read_text().replace(OWN, OTHER))
    for options in (["--image", old.ref], ["--keep", "k"]):
        said = refusal(box.run(*options, "--", "true"))
        assert f"is for linux/{OTHER}, and this machine is linux/{OWN}" in said
        assert "--pull always" in said
    assert "+work" in output_of(box.command("diff", "--patch", "k", "/made"))
    assert inside(box, layout.with_shell(file("which", "new")).ref, "cat /which", "--pull", "always") == "new"


def test_an_id_names_an_image_whose_source_is_gone(box: Box, layout: Layout) -> None:
    made = layout.with_shell(file("which", "here"))
    assert "no image" in refusal(box.run("--image", made.id, "--", "true"))
    assert image(box, "pull", made.ref) == made.id
    layout.path.rename(layout.path.with_name("gone"))
    assert [cached(box, ref, "cat /which") for ref in (made.id, made.id[7:19], made.ref)] == ["here"] * 3


def test_pull_takes_several_and_ls_lists_them(box: Box, layout: Layout) -> None:
    assert (image(box, "ls"), listed(box)) == ("", [])
    made = [layout.add(layer(file(tag)), layer(), tag=tag) for tag in "ab"]
    assert image(box, "pull", *(each.ref for each in made)).split() == [each.id for each in made]
    assert listed(box) == [
        {
            "name": each.ref,
            "id": each.id,
            "size_bytes": sum(blob["size"] for blob in each.manifest["layers"]),
            "layers": 2,
            "committed": False,
            "sandboxes": [],
        }
        for each in made
    ]
    rows = [line.split()[:2] for line in image(box, "ls").splitlines()]
    assert rows == [["NAME", "ID"], *([each.ref, each.id[7:19]] for each in made)]


def test_the_wrong_kind_of_path_is_explained(box: Box, layout: Layout, scratch: Path) -> None:
    layout.add()
    (scratch / "root.tar").write_bytes(tar_of([file("bin/sh")]))
    assert "oci:DIR" in refused_pull(box, f"oci-archive:{layout.path}")
    assert "oci-archive:FILE" in refused_pull(box, f"oci:{scratch}/root.tar")
    assert "--rootfs" in refused_pull(box, f"docker-archive:{scratch}/root.tar")
    assert "index.json: No such file" in refused_pull(box, f"oci:{scratch}")
    assert "No such file" in refused_pull(box, f"oci-archive:{scratch}/missing.tar")


@pytest.mark.parametrize(
    ("ref", "words"),
    [
        ("Upper", "lower-case"),
        ("./layout", "oci:DIR"),
        ("localhost/a/../b", "lower-case"),
        ("app:", "a tag has"),
        ("app:" + "t" * 129, "a tag has"),
        ("app@sha256:12", "64 hexadecimal"),
        ("https://localhost/app", "no https://"),
        ("oci:", "empty"),
        ("absent:1", "no image absent:1"),
    ],
    ids=lambda text: text[:20],
)
def test_bad_references(box: Box, ref: str, words: str) -> None:
    assert words in refusal(box.run("--pull", "never", "--image", ref, "--", "true"))


def test_options_that_do_not_go_together(box: Box, layout: Layout) -> None:
    ref = layout.add().ref
    assert "--rootfs" in refusal(box.run("--image", ref, "--rootfs", box.work, "--", "true"))
    assert "--image" in refusal(box.run("--entrypoint", "true", "--", "true"))
    assert "--image" in refusal(box.run("--user", "ann", "--", "true"))
    assert "never" in refusal(box.run("--image", ref, "--pull", "sometimes", "--", "true"))
