"""Small steps that the command-line tests share."""

import os
import re
import shlex
import shutil
from pathlib import Path
from typing import Any

import pytest

from support import Box
from support.box import Argument, Result

PYTHON = "/usr/bin/python3"
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"

PRINT_ERRNO = """
import errno, os, sys
try:
    exec(sys.argv[1])
    print("no error")
except OSError as error:
    print(errno.errorcode[error.errno])
"""


def output_of(result: Result) -> str:
    """The output of a command that has to succeed."""
    assert result.returncode == 0, f"exit status {result.returncode}\n{result.stdout}\n{result.stderr}"
    return result.stdout


def shell(box: Box, script: str, *options: Argument, **keywords: Any) -> str:
    """The output of a sandboxed script, which has to succeed."""
    return output_of(box.run(*options, "--", "sh", "-ec", script, **keywords))


def errno_of(box: Box, statement: str, *options: Argument, **keywords: Any) -> str:
    """The name of the error with which a Python statement fails in the sandbox."""
    return output_of(box.run(*options, "--", PYTHON, "-c", PRINT_ERRNO, statement, **keywords)).strip()


def own_lines(result: Result) -> str:
    """What trapbox itself said."""
    return "\n".join(line for line in result.stderr.splitlines() if line.startswith("trapbox:"))


def plant(box: Box, folder: Path, files: dict[str, str]) -> Path:
    """Fill a folder with files of the host user. Those that start with #! are executable."""
    for name, text in files.items():
        file = folder / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        file.chmod(0o755 if text.startswith("#!") else 0o644)
    return box.own(folder)


def files_in(folder: Path) -> dict[str, str]:
    return {str(file.relative_to(folder)): file.read_text() for file in folder.rglob("*") if file.is_file()}


def path_with(program: str) -> dict[str, str]:
    """An environment that finds a program which may have come from elsewhere than the distribution."""
    found = shutil.which(program, path=f"{SYSTEM_PATH}:{os.environ['PATH']}")
    assert found, f"{program} is missing: run ./dev setup"
    if not os.path.realpath(found).startswith(("/usr/", "/opt/")):
        pytest.skip(f"{found} is outside the system folders")
    return {"PATH": f"{SYSTEM_PATH}:{os.path.dirname(found)}"}


def hinted_flags(result: Result) -> list[list[str]]:
    """The flags that each hint tells the user to add."""
    return [shlex.split(flags) for flags in re.findall(r"; to allow it, add ([^;\n]*)", own_lines(result))]
