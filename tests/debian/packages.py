"""Real packages install in a real Debian root. ./dev test debian prepares it and runs this."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

from cli.checks import output_of, shell
from support import Box, Host
from support.hosts import CONTAINER_USER

PREPARED = Path(os.environ["TRAPBOX_DEBIAN"])
LOOK = """
    hello; man -w hello; dpkg --audit; dpkg --verify hello cron man-db
    stat -c '%U:%G %a' /usr/bin/crontab /var/spool/cron/crontabs /var/cache/man/index.db
    useradd -m ann; su ann -c 'id -un; touch /etc/file 2>/dev/null || echo refused'
"""
EXPECTED = """Hello, world!
/usr/share/man/man1/hello.1.gz
root:crontab 2755
root:crontab 1730
man:man 644
ann
refused
"""


def test_unprivileged_user_in_a_container_installs_packages(make_box: Callable[[Host], Box]) -> None:
    box = make_box(CONTAINER_USER)
    root = box.folder("root")
    with (PREPARED / "root.tar").open("rb") as archive:
        output_of(box.native("tar", "-x", "-C", root, stdin=archive))
    for package in (PREPARED / "packages").glob("*.deb"):
        shutil.copy(package, box.work)
    marker = box.folder("marker")

    options = ("--rootfs", root, "--user", "0", "-e", "DEBIAN_FRONTEND=noninteractive", "--keep", "debian")
    shell(box, "dpkg -i cron-daemon-common_*.deb; dpkg -i *.deb", *options, timeout=600)
    assert shell(box, LOOK, "--keep", "debian") == EXPECTED
    assert (
        shell(box, "apt-get purge -qy hello >&2; command -v hello || echo gone", "--keep", "debian")
        == "gone\n"
    )
    assert output_of(box.native("find", root, "-cnewer", marker)) == ""
