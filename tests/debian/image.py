"""A Debian image and a musl one come from a registry, and apt-get works. ./dev test debian runs this."""

import hashlib
import shutil
from collections.abc import Callable
from pathlib import Path

from cli.checks import output_of, plant, shell
from debian.packages import EXPECTED, LOOK, PREPARED
from images.conftest import authority, layout, no_way_out, real_registry  # noqa: F401
from images.registries import RealRegistry
from images.steps import cached, image, inside, skopeo_copy, tool
from images.test_registry import test_a_musl_image_for_an_ordinary_user_in_a_container  # noqa: F401
from support import Box, Host
from support.hosts import CONTAINER_USER

INSTALL = """
    rm -f /etc/apt/sources.list.d/*
    echo 'deb [trusted=yes] copy:/repository ./' >/etc/apt/sources.list
    apt-get update
    apt-get install -y --no-install-recommends hello cron man-db
"""


def make_repository(box: Box) -> Path:
    folder, stanzas = box.folder("repository"), []
    for number, package in enumerate((PREPARED / "packages").glob("*.deb")):
        data = Path(shutil.copy(package, folder / f"{number}.deb")).read_bytes()
        own = f"Filename: ./{number}.deb\nSize: {len(data)}\nSHA256: {hashlib.sha256(data).hexdigest()}\n"
        stanzas.append(tool("dpkg-deb", "--field", package) + own)
    return plant(box, folder, {"Packages": "\n".join(stanzas)})


def test_unprivileged_user_in_a_container_installs_and_ships(
    make_box: Callable[[Host], Box],
    real_registry: RealRegistry,  # noqa: F811
    scratch: Path,
) -> None:
    box = make_box(CONTAINER_USER)
    made = f"{scratch}/debian:latest"
    tool("umoci", "init", "--layout", scratch / "debian")
    tool("umoci", "new", "--image", made)
    tool("umoci", "raw", "add-layer", "--image", made, PREPARED / "root.tar")
    tool("umoci", "config", "--image", made, "--config.env", "DEBIAN_FRONTEND=noninteractive")
    ref = real_registry.push(f"oci:{made}", "debian:bookworm")
    real_registry.log_in(box)

    look = "stat -c '%U:%G %a' /etc/shadow /usr/bin/passwd; dpkg --verify apt"
    assert inside(box, ref, look, timeout=600) == "root:shadow 640\nroot:root 4755\n"
    inside(box, ref, INSTALL, "--ro", f"{make_repository(box)}:/repository", "--keep", "debian", timeout=600)
    image(box, "commit", "debian", "installed:1", timeout=600)
    assert shell(box, LOOK, "--keep", "debian") == cached(box, "installed:1", LOOK) == EXPECTED

    image(box, "save", "installed:1", "-o", scratch / "saved.tar", timeout=600)
    skopeo_copy(f"oci-archive:{scratch}/saved.tar", f"oci:{scratch}/copy:1")
    tool("umoci", "unpack", "--image", f"{scratch}/copy:1", scratch / "bundle")
    assert (scratch / "bundle/rootfs/usr/bin/crontab").stat().st_mode == 0o102755
    assert output_of(box.run("--image", ref, "--", "sh", "-c", "command -v hello || echo none")) == "none\n"
