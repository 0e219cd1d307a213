"""Repositories with canaries in them."""

import pytest

from cli.checks import plant, shell
from overlay.steps import GIT, natively
from support import Box
from support.box import Argument

EVERY_MOUNT = pytest.mark.parametrize("mount", ["--ro", "--cow", "--rw"])
WRITABLE_MOUNT = pytest.mark.parametrize("mount", ["--cow", "--rw"])
SEARCH = "grep -Rsa canary . || :"


def repository(box: Box, files: dict[str, str], then: str = ":", options: str = "") -> None:
    """The files are older than the index, so git trusts what that says of them."""
    plant(box, box.work, files)
    age = "find . -type f -exec touch -d @1000 {} +"
    natively(
        box, f"{age}; git init -qb main --template= {options}; git add -A; {GIT} commit -qm first; {then}"
    )


def on_host(box: Box, mount: str, script: str, *options: Argument) -> str:
    """Runs a script whose changes reach the host, at once or by an apply."""
    output = shell(box, script, "--keep", "k", mount, box.work, *options)
    if mount == "--cow":
        result = box.command("apply", "k", "--all", "--allow-risky", box.work)
        assert result.returncode == 0, result.stderr
    return output
