"""Images too large for the usual tests. ./dev test images runs this."""

from images.layers import busybox, file, hard_link, layer
from images.layouts import Layout
from images.steps import inside
from support import Box


def test_a_file_with_more_names_than_the_host_allows(box: Box, layout: Layout) -> None:
    """ext4 allows 65,000, and the images that share a layer count together."""
    names = layer(file("a", "same\n"), *(hard_link(f"{n % 100}/{n}", "a") for n in range(33_000)))
    refs = [layout.add(busybox(), names, tag=tag, Env=[f"A={tag}"]).ref for tag in "ab"]
    assert [inside(box, ref, "cat /99/32999; stat -c %h /a") for ref in refs] == ["same\n33001\n"] * 2
