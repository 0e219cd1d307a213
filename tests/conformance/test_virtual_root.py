"""Under --user 0, every case in root_cases/ must print what it prints for Linux's own root."""

import os
import re
from collections.abc import Callable
from pathlib import Path

import pytest

from cli.checks import output_of
from support import PLAIN, Box, Compiler, Host
from support.hosts import CONTAINER_USER

HERE = Path(__file__).parent
SOURCES = sorted((HERE / "root_cases").glob("*.c"))
CASES = [name for source in SOURCES for name in re.findall(r"^CASE\((\w+)\)", source.read_text(), re.M)]

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="the oracle is a real root")


@pytest.mark.parametrize("host", [PLAIN, CONTAINER_USER], ids=lambda host: host.name)
@pytest.mark.parametrize("case", CASES)
def test_same_as_real_root(
    case: str, host: Host, compile_c: Compiler, make_box: Callable[[Host], Box]
) -> None:
    program = compile_c(*SOURCES, HERE / "cases/main.c", HERE / "cases/helpers.c", flags=["-O0"])
    on_linux = output_of(make_box(PLAIN).native(program, case))
    box = make_box(host)
    inside = output_of(box.run("--user", "0", "--ro", program.parent, "--", program, case))
    assert on_linux
    assert inside.splitlines() == on_linux.splitlines()
    assert list(box.work.iterdir()) == []
