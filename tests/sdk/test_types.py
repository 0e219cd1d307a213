"""A user's type checker takes the keywords that work, and finds those that do not."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from support import CHECKOUT

START = """\
from pathlib import Path
from trapbox import AsyncPool, AsyncSandbox, CommandResult, Pool, Process, Sandbox
from trapbox.dask import PoolPlugin
paths = [Path("a")]
"""
GOOD = """\
Sandbox(level="strict", memory="1G", disk=1 << 30, timeout=1.5, pids="unlimited", quiet=True, user=0)
Sandbox(ro=paths, rw=Path("a"), cow=("a", Path("b")), hide={"*.pem"}, allow_net=["a:1"], keep=None)
Sandbox(env={"A": 1, "B": None}, add_host=["a:127.0.0.1"], from_="a:b", workspace=True)
AsyncSandbox(lifetime="1h", policy=Path("a"), preload=[], launcher=["ssh", "a"], binary="b", python="c")
Pool(size=1, preload=None, memory_budget="1G", memory="256M")
AsyncPool(1, preload=["a"], memory_budget=1, cpus=2)
PoolPlugin(1, name="a", memory_budget="1G", no_fast_path=True)
result: CommandResult = Sandbox().commands.run("a", timeout=1, cwd=Path("a"), env={"A": "1"})
process: Process = Sandbox().commands.run(["a"], background=True, stdin=True)
Sandbox.connect(Sandbox.list({"a": 1})[0].id, launcher=["a"]).fork(detach=True, memory="1G").kill()
Sandbox(detach=True, idle_timeout="1m", metadata={"a": "b"}).commands.run("a", cpu_time=1, user=1, pty=(1, 2))
"""
BAD = """\
Sandbox(memroy="1G")
Sandbox(level="strictest")
Sandbox(quiet="yes")
Sandbox(ro=[1])
Sandbox(memory_budget="1G")
AsyncSandbox(keep=["a"])
Pool(pids=1.5)
Pool(detach=True)
Sandbox.connect("a", memory="1G")
AsyncPool(allow_nets=[])
PoolPlugin(memroy="1G")
Sandbox().commands.run("a", background=True, time_out=1)
AsyncSandbox().commands.run("a", env=["A=1"])
"""


def test_mypy_objects_to_just_the_bad_calls(tmp_path: Path) -> None:
    pytest.importorskip("mypy")
    program = START + GOOD + BAD
    (tmp_path / "program.py").write_text(program)
    done = subprocess.run(
        [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "program.py"],
        cwd=tmp_path,
        env={"MYPYPATH": str(CHECKOUT / "python")},
        capture_output=True,
        text=True,
    )
    numbers = {int(number) for number in re.findall(r"^program.py:(\d+): error", done.stdout, re.MULTILINE)}
    refused = [line for number, line in enumerate(program.splitlines(), 1) if number in numbers]
    assert refused == BAD.splitlines(), done.stdout + done.stderr
