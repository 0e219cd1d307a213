"""Steps that the tests of kept sandboxes share. The sandbox is always named k."""

import os
import stat
from pathlib import Path
from typing import Any

from cli.checks import output_of, own_lines, shell
from support import Box, Result
from support.box import Argument

GIT = "git -c user.name=T -c user.email=t@example.org"
Tree = dict[str, tuple[object, ...]]


def keep(box: Box, script: str, *options: Argument, **keywords: Any) -> str:
    return shell(box, script, "--keep", "k", *options, **keywords)


def natively(box: Box, script: str, **keywords: Any) -> str:
    return output_of(box.native("sh", "-ec", script, **keywords))


def commit_all(box: Box) -> None:
    natively(box, f"git init -q; git add -A; {GIT} commit -qm first")


def diff(box: Box, *options: str) -> list[str]:
    """The lines of the diff, with paths that count from the workspace."""
    return output_of(box.command("diff", "k", *options)).replace(f" {box.work}/", " ").splitlines()


def apply(box: Box, *arguments: Argument) -> Result:
    result = box.command("apply", "k", *arguments)
    output_of(result)
    return result


def error_of(result: Result) -> str:
    """What trapbox says when it has to fail by itself."""
    assert result.returncode == 125, result.stderr
    return own_lines(result)


def refusal_of_apply(box: Box, *arguments: Argument) -> str:
    before = tree_of(box.work, exact=True)
    message = error_of(box.command("apply", "k", *arguments))
    assert tree_of(box.work, exact=True) == before
    return message


def tree_of(top: Path, exact: bool = False) -> Tree:
    """Types, modes, link counts and contents. With `exact`, also times and inode numbers."""
    tree: Tree = {}
    for path in [top, *top.rglob("*")]:
        status = path.lstat()
        body: object = None
        if stat.S_ISLNK(status.st_mode):
            body = os.readlink(path)
        elif stat.S_ISREG(status.st_mode):
            body = path.read_bytes()
        identity = (status.st_ino, status.st_mtime_ns, status.st_ctime_ns) if exact else ()
        tree[str(path.relative_to(top))] = (stat.filemode(status.st_mode), status.st_nlink, body, *identity)
    return tree
