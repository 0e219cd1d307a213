"""A guest may run an image, and the guest of an image may start a child."""

import pytest

from cli.checks import shell
from images.layers import file
from images.layouts import Layout
from images.steps import in_cache, inside
from support import Box

LOOK = "echo $A $(id -Gn) $(stat -c %u:%a /which) $(cat /which)"
SEEN = "b ann audio staff 5:4755 inner\n"


def require_static(box: Box) -> None:
    if box.has_asan:
        pytest.skip("a sanitized trapbox needs libraries that the image lacks")


def inner_image(layout: Layout) -> tuple[str, ...]:
    """Gives the options that show it at /layout."""
    layout.with_shell(file("which", "inner\n", uid=5, mode=0o4755), Env=["A=b"], User="ann")
    return ("--ro", f"{layout.path}:/layout")


def test_a_guest_runs_an_image(any_box: Box, layout: Layout) -> None:
    script = f"trapbox run --image oci:/layout --no-workspace -- sh -ec '{LOOK}; test ! -e /layout'"
    assert shell(any_box, script, *inner_image(layout)) == SEEN
    assert in_cache(any_box, "trees") == set()


def test_an_image_within_an_image(box: Box, layout: Layout, scratch) -> None:
    require_static(box)
    outer = Layout(scratch / "outer").with_shell(file("which", "outer\n"))
    script = f"trapbox run --image oci:/layout --no-workspace -- sh -ec '{LOOK}'; cat /which"
    assert inside(box, outer.ref, script, *inner_image(layout)) == f"{SEEN}outer\n"


def test_a_plain_child_sees_the_images_programs(box: Box, layout: Layout) -> None:
    require_static(box)
    ref = layout.with_shell(file("bin/own", "#!/bin/sh\necho own", mode=0o755)).ref
    assert inside(box, ref, "trapbox run --no-workspace -- /bin/own") == "own\n"


def test_a_guest_keeps_commits_and_prunes(box: Box, layout: Layout) -> None:
    script = """
        trapbox run --image oci:/layout --no-workspace --user 0 --keep work -- sh -c 'echo more >>/which'
        trapbox diff work /which
        trapbox image commit work env:1 >/dev/null
        trapbox rm work
        trapbox run --image env:1 --pull never -- cat /which
        trapbox image prune --all | wc -l
    """
    assert shell(box, script, *inner_image(layout)) == "M /which\ninner\nmore\n2\n"


def test_a_guests_pull_obeys_its_network_rules(box: Box, layout: Layout, mock) -> None:
    layout.with_shell(file("which", "inner\n"))
    script = f"trapbox run --image {mock.ref} -- cat /which || echo refused"
    assert (shell(box, script), mock.connections) == ("refused\n", 0)
    assert shell(box, script, "--allow-net", mock.host) == "inner\n"
