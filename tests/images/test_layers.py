"""What random stacks seldom come to, or umoci cannot judge."""

import os
from pathlib import Path

import pytest

from cli.checks import output_of
from images.layers import Layer, busybox, file, folder, layer, opaque, sparse, symlink, whiteout
from images.layouts import Layout
from images.steps import cached, image, inside, tool
from support import Box


def test_an_opaque_top(box: Box, layout: Layout) -> None:
    below = layer(file("old/a"), file("bin/old"))
    top = Layer.of_tar(busybox().tar[:-1024] + layer(opaque(".")).tar, "plain")
    assert inside(box, layout.add(below, top).ref, "find /old /bin/old /bin/sh 2>&- || :") == "/bin/sh\n"


@pytest.mark.parametrize("marker", [opaque("d"), whiteout("d")], ids=["opaque", "whiteout"])
@pytest.mark.parametrize("step", [1, -1], ids=["before", "after"])
def test_a_whiteout_spares_its_own_layer(box: Box, layout: Layout, marker, step: int) -> None:
    below, top = layer(file("d/old"), file("d/sub/old")), layer(*[marker, file("d/sub/new")][::step])
    assert inside(box, layout.add(busybox(), below, top).ref, "find /d") == "/d\n/d/sub\n/d/sub/new\n"


def test_a_folder_that_a_layer_only_implies_keeps_its_owner(box: Box, layout: Layout) -> None:
    ref = layout.with_shell(file("home/ann/notes"), file("tmp/new/a")).ref
    assert inside(box, ref, "stat -c '%u %a' /home/ann /tmp /tmp/new") == "1001 750\n0 1777\n0 755\n"


def test_a_guest_neither_sees_nor_forges_the_records(box: Box, layout: Layout) -> None:
    ref = layout.with_shell(file(".wh..records", "forged"), file("a", uid=5)).ref
    script = "ls -A / | grep wh || :; test ! -e /.wh..records; echo own >/.wh..records; stat -c %u /a"
    assert inside(box, ref, script, "--keep", "work") == "5\n"
    assert inside(box, ref, "cat /.wh..records; stat -c %u /a", "--keep", "work") == "own\n5\n"


@pytest.mark.parametrize("dialect", ["gnu", "oldgnu", "0.0", "0.1", "1.0"])
def test_the_sparse_formats_of_gnu_tar(box: Box, layout: Layout, scratch: Path, dialect: str) -> None:
    with (scratch / "holes").open("wb") as holes:
        for number in range(1, 8):
            os.pwrite(holes.fileno(), b"%d" % number, number << 16)
        holes.truncate(1 << 20)
    options = [f"--format={dialect}"] if "gnu" in dialect else ["--format=pax", f"--sparse-version={dialect}"]
    tool("tar", "-cSf", scratch / "layer.tar", *options, "-C", scratch, "holes")
    ref = layout.add(busybox(), Layer.of_tar((scratch / "layer.tar").read_bytes())).ref
    assert inside(box, ref, "cat /holes") == (scratch / "holes").read_text()


def test_a_sparse_file_stays_sparse_through_a_commit(box: Box, layout: Layout) -> None:
    ref = layout.with_shell(sparse("lastlog", 64 << 20, {0: b"x" * 512})).ref
    inside(box, ref, "echo end >>/lastlog", "--keep", "work")
    image(box, "commit", "work", "env:1")
    assert cached(box, "env:1", "dd if=/lastlog bs=1M skip=64") == "end\n"
    assert int(tool("du", "-sm", box.state).split()[0]) < 16


def test_extended_attributes_outlast_a_commit(box: Box, layout: Layout, scratch: Path, compile_c) -> None:
    try:
        os.setxattr(scratch, "user.probe", b"")
    except OSError:
        pytest.skip("this file system has no extended attributes")
    (scratch / "get.c").write_text("""
        #include <stdio.h>
        #include <sys/xattr.h>
        int main(int argc, char **argv) {
            for (int i = 1; i < argc; i++) {
                char value[9] = "";
                puts(getxattr(argv[i], "user.a", value, 8) < 0 ? "none" : value);
            }
        }
    """)
    program = file("bin/get", compile_c(scratch / "get.c", flags=["-static"]).read_bytes(), mode=0o755)
    marked = {"pax_headers": {"SCHILY.xattr.user.a": "1", "SCHILY.xattr.security.capability": "junk"}}
    ref = layout.with_shell(program, file("a", **marked), file("b", **marked), folder("d", **marked)).ref
    look = "get /a /b /d /bin"
    assert inside(box, ref, f"echo >>/b; touch /d/new; {look}", "--keep", "work") == "1\n1\n1\nnone\n"
    image(box, "commit", "work", "env:1")
    assert cached(box, "env:1", look) == "1\n1\n1\nnone\n"


def test_an_execute_bit_is_judged_by_the_recorded_mode(any_box: Box, layout: Layout) -> None:
    modes = {"owners": 0o744, "only": 0o111, "none": 0o644}
    programs = [
        file(f"{name}/true", Path("/bin/busybox").read_bytes(), mode=mode) for name, mode in modes.items()
    ]
    ref = layout.add(busybox(), layer(*programs, symlink("way", "/only"), packing="plain")).ref
    script = "for each in owners way none; do /$each/true 2>&- && echo $each; done; :"
    assert inside(any_box, ref, script) == "owners\nway\n"
    assert output_of(any_box.run("--image", ref, "--user", "ann", "--", "sh", "-c", script)) == "way\n"
