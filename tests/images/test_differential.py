"""The guest's tree is what umoci unpacks, for random stacks of layers and for what commit and save write.

TRAPBOX_IMAGE_SEEDS is the number of stacks.
"""

import os
from collections import defaultdict
from pathlib import Path

import pytest

from cli.checks import output_of
from images.layers import busybox, file, layer
from images.layouts import Layout
from images.stacks import LONG_NAME, Stack
from images.steps import image, skopeo_copy, tool
from support import ORDINARY_USER, PLAIN, Box, Compiler

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="umoci needs root to set owners")

SEEDS = int(os.environ.get("TRAPBOX_IMAGE_SEEDS", "8"))
SUPPLIED = ("/etc/hosts", "/etc/hostname", "/etc/resolv.conf", "/bin/trapbox")

Tree = dict[str, tuple[str, list[str]]]


@pytest.fixture(scope="session")
def lister(compile_c: Compiler) -> Path:
    return compile_c(Path(__file__).with_name("list_tree.c"), flags=["-static"])


def parse(listing: str) -> Tree:
    """Each path, with its attributes and all the names of its file."""
    fields = listing.split("\0")[:-1]
    names = defaultdict(list)
    for path, inode in zip(fields[::3], fields[1::3], strict=True):
        names[inode].append(path)
    rows = zip(fields[::3], fields[1::3], fields[2::3], strict=True)
    return {
        path: (attributes, sorted(names[inode])) for path, inode, attributes in rows if path not in SUPPLIED
    }


def guests_tree(box: Box, *options: str) -> Tree:
    return parse(output_of(box.run(*options, "--no-workspace", "--", "/bin/list_tree", "/")))


def umocis_tree(lister: Path, tagged_layout: str, bundle: Path) -> Tree:
    tool("umoci", "unpack", "--image", tagged_layout, bundle)
    return parse(tool(lister, bundle / "rootfs"))


def assert_same(found: Tree, expected: Tree) -> None:
    paths = sorted(path for path in found.keys() | expected.keys() if found.get(path) != expected.get(path))
    lines = (
        f"{path!a}\n  is     {found.get(path)!a}\n  and not {expected.get(path)!a}" for path in paths[:4]
    )
    if paths:
        pytest.fail("\n".join(lines).replace(LONG_NAME, "n...n"))


def add_stack(layout: Layout, lister: Path, stack: Stack) -> str:
    """The tag "umoci" has the same layers, with no zstd, which Debian 12's umoci cannot read."""
    base = (busybox(), layer(file("bin/list_tree", lister.read_bytes(), mode=0o755), packing="plain"))
    layout.add(*base, *(each.of_tar(each.tar, "plain") for each in stack.layers), tag="umoci")
    return layout.add(*base, *stack.layers).ref


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_stack(make_box, layout: Layout, lister: Path, scratch: Path, seed: int) -> None:
    box = make_box(ORDINARY_USER if seed % 2 else PLAIN)
    ref = add_stack(layout, lister, Stack(seed))
    expected = umocis_tree(lister, f"{layout.path}:umoci", scratch / "bundle")
    assert_same(guests_tree(box, "--image", ref), expected)


@pytest.mark.parametrize("seed", range(SEEDS // 2))
def test_random_changes_committed_and_saved(make_box, layout, lister: Path, scratch: Path, seed: int) -> None:
    box = make_box(ORDINARY_USER if seed % 2 else PLAIN)
    stack = Stack(1_000_000 + seed)
    add_stack(layout, lister, stack)
    options = ("--image", f"oci:{layout.path}:umoci", "--no-workspace", "--keep", "work")
    output_of(box.run(*options, "--", "sh", input=stack.changes(60)))
    expected = guests_tree(box, "--keep", "work")

    image(box, "commit", "work", "changed:1")
    assert_same(guests_tree(box, "--image", "changed:1", "--pull", "never"), expected)

    image(box, "save", "changed:1", "-o", scratch / "saved.tar")
    skopeo_copy(
        "--dest-oci-accept-uncompressed-layers", f"oci-archive:{scratch}/saved.tar", f"oci:{scratch}/copy:1"
    )
    assert_same(umocis_tree(lister, f"{scratch}/copy:1", scratch / "bundle"), expected)
    assert_same(guests_tree(make_box(PLAIN), "--image", f"oci-archive:{scratch}/saved.tar"), expected)
