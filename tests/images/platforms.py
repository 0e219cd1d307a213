"""This machine and the other that trapbox runs on, as images name them."""

from support.arch import DEBIAN_ARCH

OWN = DEBIAN_ARCH
PLAINEST_VARIANT, LATER_VARIANT, OTHER = {"amd64": ("v1", "v3", "arm64"), "arm64": ("v8", "v9", "amd64")}[OWN]
