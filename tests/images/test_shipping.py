"""image commit and image save. test_differential.py compares the files that they write."""

import json
from contextlib import closing
from pathlib import Path

import pytest

from cli.checks import output_of, own_lines, shell
from images.layers import busybox, file, hard_link, layer, members_of
from images.layouts import Layout
from images.steps import cached, image, inside, listed, refusal, tool
from support import Box
from support.terminal import Terminal

SETTINGS = {"Env": ["A=1", "B=2"], "Cmd": ["echo", "old"], "Labels": {"own": "label"}}


@pytest.fixture(autouse=True)
def work(box: Box, layout: Layout) -> None:
    made = layout.add(busybox(), layer(file("a", "1\n"), packing="zstd"), **SETTINGS)
    inside(box, made.ref, "echo 2 >>/a", "--keep", "work", "-e", "PRIVATE=canary")


def saved_config(box: Box, name: str) -> dict:
    image(box, "save", name, "-o", "saved.tar")
    return json.loads(
        tool("skopeo", "inspect", "--config", f"oci-archive:{box.work}/saved.tar:{name.split(':')[1]}")
    )


def test_the_images_settings_go_on_and_the_runs_do_not(box: Box) -> None:
    digest = image(box, "commit", "work", "env:1")
    assert [(each["id"], each["layers"]) for each in listed(box) if each["committed"]] == [(digest, 3)]
    assert saved_config(box, "env:1")["config"] == SETTINGS
    assert cached(box, "env:1", "cat /a") == shell(box, "cat /a", "--keep", "work") == "1\n2\n"


def test_new_settings(box: Box) -> None:
    options = ("-e", "B=new", "-e", "C=3", "-w", "/etc", "-u", "ann", "--entrypoint", "sh")
    image(box, "commit", "work", "env:1", *options, "--", "-c", "echo $A $B $C $PWD $USER")
    result = box.run("--image", "env:1", "--pull", "never", "--no-workspace")
    assert output_of(result) == "1 new 3 /etc ann\n"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("missing", "env:1"), "missing"),
        (("work", "Env"), "lower-case"),
        (("work", "oci:folder"), "save it afterwards"),
        (("work", "env:1", "-e", "A"), "NAME=VALUE"),
        (("work", "env:1", "-w", "relative"), "absolute"),
        (("work", "env:1", "--", "\udcff"), "UTF-8"),
    ],
    ids=ascii,
)
def test_a_wrong_commit(box: Box, arguments: tuple[str, ...], words: str) -> None:
    assert words in refusal(box.command("image", "commit", *arguments))
    assert len(listed(box)) == 1


def test_sandboxes_that_cannot_be_committed(box: Box, start) -> None:
    shell(box, "true", "--keep", "plain")
    assert "not made from an image" in refusal(box.command("image", "commit", "plain", "env:1"))
    shell(box, "touch /.wh.a", "--keep", "work")
    assert ".wh." in refusal(box.command("image", "commit", "work", "env:1"))
    start(box, "work")
    assert "work" in refusal(box.command("image", "commit", "work", "env:1"))
    assert len(listed(box)) == 1


def test_mounts_and_what_trapbox_supplies_are_left_out(box: Box, layout: Layout) -> None:
    options = ("--image", f"oci:{layout.path}", "--workspace", box.work, "--keep", "both", "--user", "7")
    shell(box, "touch job /tmp/kept /dev/shm/lost", *options)
    result = box.command("image", "commit", "both", "env:1")
    assert f"{box.work} is a mount" in own_lines(result)
    image(box, "save", "env:1", "-o", "saved.tar")
    members = members_of((box.work / "saved.tar").read_bytes())
    manifest = json.loads(members[blob_name(output_of(result).strip())])
    assert list(members_of(members[blob_name(manifest["layers"][-1]["digest"])])) == ["./tmp/kept"]


def blob_name(digest: str) -> str:
    return f"blobs/{digest.replace(':', '/')}"


def test_a_commit_of_a_commit(any_box: Box, layout: Layout) -> None:
    inside(any_box, f"oci:{layout.path}", "echo 2 >/b; chown 5:6 /b; chmod 4000 /b", "--keep", "first")
    image(any_box, "commit", "first", "env:1")
    cached(any_box, "env:1", "rm /a; mv /b /c", "--keep", "second")
    image(any_box, "commit", "second", "env:1")
    output_of(any_box.command("rm", "first", "second"))
    image(any_box, "prune")
    script = "test ! -e /a -a ! -e /b; cat /c; stat -c '%u:%g %a' /c"
    assert cached(any_box, "env:1", script) == "2\n5:6 4000\n"


@pytest.mark.parametrize(
    "change",
    [
        "mv /d/a /d/c",
        "mv /d /e",
        "mv /d /e; echo >>/b",
        "ln /b /c",
        "chmod 600 /b",
        "rm /b",
        "rm -r /d; ln /b /c",
    ],
)
def test_hard_links_of_the_image_stay_one_file(box: Box, layout: Layout, change: str) -> None:
    ref = layout.with_shell(file("d/a", uid=5), hard_link("b", "d/a")).ref
    look = "find / -xdev -user 5 -exec stat -c '%n %h %s %a' {} + | sort"
    expected = inside(box, ref, f"{change}; {look}", "--keep", "linked")
    image(box, "commit", "linked", "env:1")
    assert cached(box, "env:1", look) == expected


def test_a_file_of_zeros_is_no_bomb_when_it_is_ones_own(box: Box) -> None:
    shell(box, "truncate -s 8M /holes; dd if=/dev/zero of=/zeros bs=1M count=8", "--keep", "work")
    image(box, "commit", "work", "env:1", env={"TRAPBOX_IMAGE_SLACK": "1M"})
    assert cached(box, "env:1", "stat -c %s /holes /zeros") == f"{8 << 20}\n" * 2


def test_a_saved_image_keeps_its_id(box: Box, scratch: Path) -> None:
    digest = image(box, "commit", "work", "env:1")
    with (box.work / "piped.tar").open("wb") as out:
        output_of(box.command("image", "save", digest, stdout=out))
    elsewhere = {"TRAPBOX_STATE": str(scratch / "state")}
    assert image(box, "pull", "oci-archive:piped.tar", env=elsewhere) == digest


def test_a_save_that_fails_leaves_the_file_as_it_was(box: Box) -> None:
    (box.work / "saved.tar").write_text("old")
    assert "no image" in refusal(box.command("image", "save", "absent:1", "-o", "saved.tar"))
    assert [(path.name, path.read_text()) for path in box.work.iterdir()] == [("saved.tar", "old")]
    assert "No space" in refusal(box.command("image", "save", listed(box)[0]["id"], "-o", "/dev/full"))


def test_no_archive_goes_to_a_terminal(box: Box) -> None:
    with closing(Terminal()) as terminal:
        terminal.start(box, box.binary, "image", "save", listed(box)[0]["id"])
        terminal.expect("give -o FILE")
