"""No name or link of an image leads out of it, and nothing of its owners and modes reaches the host."""

import json
import os
import stat
import tarfile
from pathlib import Path

import pytest

from cli.checks import files_in, plant
from images.layers import busybox, entry, file, folder, hard_link, layer, opaque, symlink, tar_of, whiteout
from images.layouts import Layout
from images.steps import image, inside, refusal, refused_pull
from support import Box

UP = "../" * 20
SECRET = "intruder:x:77:77::/:/bin/sh\n"


@pytest.fixture
def outside(box: Box):
    """A folder with a canary, which the test must leave as it is."""
    top = plant(box, box.folder("outside"), {"canary": SECRET})

    def look() -> object:
        return [
            (each.st_ctime_ns, each.st_nlink, each.st_mode) for each in map(os.stat, (top, top / "canary"))
        ]

    before = look()
    yield top
    assert (look(), files_in(top)) == (before, {"canary": SECRET})


def test_the_attempts_work_on_a_careless_reader(scratch: Path) -> None:
    (scratch / "root").mkdir()
    entries = [file("../climbed"), symlink("link", scratch), file("link/followed")]
    (scratch / "layer.tar").write_bytes(tar_of(entries))
    with tarfile.open(scratch / "layer.tar") as archive:
        archive.extraction_filter = lambda member, _: member
        archive.extractall(scratch / "root")
    assert {"climbed", "followed"} <= set(os.listdir(scratch))


@pytest.mark.parametrize("start", ["/", UP, f"bin/{UP}", f"/{UP}"], ids=["absolute", "up", "down-up", "both"])
def test_a_path_that_climbs_out_stays_inside(box: Box, layout: Layout, outside: Path, start: str) -> None:
    ref = layout.with_shell(file(f"{start}{outside}/canary", "new"), folder(f"{start}{outside}", 0o777)).ref
    assert inside(box, ref, f"cat {outside}/canary") == "new"


@pytest.mark.parametrize("start", ["", UP], ids=["absolute", "up"])
@pytest.mark.parametrize("is_split", [False, True], ids=["one-layer", "two-layers"])
def test_a_write_through_a_link_stays_inside(box, layout, outside: Path, start: str, is_split: bool) -> None:
    links = [
        symlink("way", f"{start}{outside}"),
        symlink("chain", "way"),
        symlink("last", outside / "canary"),
    ]
    writes = [file("chain/canary", "a"), file("way/new", "b"), file("last", "c")]
    layers = [layer(*links), layer(*writes)] if is_split else [layer(*links, *writes)]
    ref = layout.add(busybox(), *layers).ref
    assert inside(box, ref, f"cat {outside}/canary {outside}/new /last; echo >/way/canary") == "abc"


def test_whiteouts_remove_nothing_outside(box: Box, layout: Layout, outside: Path) -> None:
    removals = [
        whiteout("way/canary"),
        opaque("way"),
        whiteout(f"{UP}{outside}/canary"),
        whiteout(str(outside)),
    ]
    dots = [whiteout(".."), whiteout("bin/.."), whiteout("bin/."), whiteout("bin/")]
    ref = layout.add(busybox(), layer(symlink("way", outside)), layer(*removals, *dots)).ref
    assert inside(box, ref, "readlink /way; test ! -e /way/canary") == f"{outside}\n"


def test_a_folder_over_a_link_changes_no_mode_outside(box: Box, layout: Layout, outside: Path) -> None:
    ref = layout.with_shell(symlink("way", outside), folder("way", 0o777, uid=5)).ref
    assert inside(box, ref, "ls /way; stat -c '%F %a' /way") == "directory 777\n"


@pytest.mark.parametrize("target", ["{}/canary", UP + "{}/canary", "way/canary", "bin", "stolen"])
def test_a_hard_link_to_no_file_of_the_image(box: Box, layout: Layout, outside: Path, target: str) -> None:
    top = layer(folder("bin"), symlink("way", outside), hard_link("stolen", target.format(outside)))
    assert "no file of the image" in refused_pull(box, layout.add(top).ref)


def test_a_hard_link_to_a_link_does_not_follow_it(box: Box, layout: Layout, outside: Path) -> None:
    ref = layout.with_shell(symlink("way", outside / "canary"), hard_link("same", "way")).ref
    assert inside(box, ref, "readlink /same; test ! -e /same") == f"{outside}/canary\n"


def test_accounts_are_not_read_from_the_host(box: Box, layout: Layout, outside: Path) -> None:
    ref = layout.with_shell(symlink("etc/passwd", outside / "canary"), User="intruder").ref
    assert "no user intruder" in refusal(box.run("--image", ref, "--", "true"))


def test_what_trapbox_makes_for_a_guest_stays_inside(box: Box, layout: Layout, outside: Path) -> None:
    links = (symlink(name, outside) for name in ("etc", "tmp", "root", "app"))
    ref = layout.with_shell(*links, WorkingDir=f"/app/{UP}{outside}/new", Env=[f"HOME={outside}/home"]).ref
    result = box.run("--image", ref, "--no-workspace", "--", "cat", "/etc/canary", f"{outside}/canary")
    assert result.returncode != 0
    assert SECRET not in result.stdout


def test_a_commit_follows_no_link(box: Box, layout: Layout, outside: Path, scratch: Path) -> None:
    ref = layout.with_shell(file("data/canary")).ref
    inside(box, ref, f"rm -r /data; ln -s {outside} /data; ln -s {outside}/canary /link", "--keep", "work")
    image(box, "commit", "work", "linked:1")
    assert not any(SECRET.encode() in path.read_bytes() for path in regular_files(box.state))


@pytest.mark.parametrize("name", ["{}/canary", UP + "{}/canary", "link"])
def test_a_docker_archive_names_no_file_outside(box: Box, outside: Path, scratch: Path, name: str) -> None:
    index = json.dumps([{"Config": name.format(outside), "Layers": []}])
    (scratch / "image.tar").write_bytes(
        tar_of([symlink("link", outside / "canary"), file("manifest.json", index)])
    )
    assert "No such file" in refused_pull(box, f"docker-archive:{scratch}/image.tar")


def test_a_digest_is_no_path(box: Box, layout: Layout, outside: Path) -> None:
    wrong = {"digest": f"sha256:{UP}{outside}/canary"}
    ref = layout.add(layer(), edit_manifest=lambda manifest: manifest["layers"][0].update(wrong)).ref
    assert "no SHA-256 digest" in refused_pull(box, ref)


def regular_files(top: Path) -> list[Path]:
    return [path for path in top.rglob("*") if stat.S_ISREG(path.lstat().st_mode)]


def test_owners_modes_and_devices_are_only_recorded(any_box: Box, layout: Layout) -> None:
    made = layout.with_shell(
        file("set-id", mode=0o6777, uid=5, gid=6),
        folder("shared", 0o3777, uid=5),
        entry("device", tarfile.CHRTYPE, devmajor=60, devminor=1, mode=0o666),
    )
    script = "stat -c '%a %u %t' /set-id /shared /device; head -c 1 /device 2>&- || echo closed"
    assert inside(any_box, made.ref, script) == "6777 5 0\n3777 5 0\n666 0 3c\nclosed\n"
    found = [path.lstat() for path in (any_box.state / "images").glob("[lt]*s/**/*")]
    assert {(each.st_uid, each.st_gid) for each in found} == {(any_box.uid, any_box.gid)}
    modes = {stat.filemode(each.st_mode) for each in found}
    assert modes <= {"drwx------", "-r--------", "-r-x------", "lrwxrwxrwx", "pr--------"}


def test_a_name_cannot_write_to_the_terminal(box: Box, layout: Layout) -> None:
    said = refused_pull(box, layout.add(layer(hard_link("\033]0;title\a", "missing"))).ref)
    assert "\033" not in said
