"""A thousand idle sandboxes at once. Run by ./dev test sdk."""

import os
import time
from pathlib import Path

import pytest

from sdk.helpers import is_running, process_tree, state_files
from support.waiting import wait_until
from trapbox import Sandbox

COUNT = int(os.environ.get("TRAPBOX_CROWD", "1000"))
# By then a sandbox has given back its caches.
SETTLING_SECONDS, WATCHED_SECONDS = 20, 10


def figure(path, label):
    """Of a line in kB, in bytes."""
    return int(Path(path).read_text().partition(f"\n{label}:")[2].split()[0]) << 10


def cpu_seconds(processes):
    stats = (path for pid in processes for path in Path(f"/proc/{pid}/task").glob("*/schedstat"))
    return sum(int(path.read_text().split()[0]) for path in stats) / 1e9


def watch(processes):
    """The share of a core that they use, and the bytes that they hold, with their page tables."""
    time.sleep(SETTLING_SECONDS)
    began, before = time.monotonic(), cpu_seconds(processes)
    time.sleep(WATCHED_SECONDS)
    share = (cpu_seconds(processes) - before) / (time.monotonic() - began)
    held = (
        figure(f"/proc/{pid}/smaps_rollup", "Pss") + figure(f"/proc/{pid}/status", "VmPTE")
        for pid in processes
    )
    return share, sum(held)


@pytest.mark.parametrize("interpreter", [False, True], ids=["bare", "with-python"])
def test_idle_sandboxes_cost_little(box, detach, interpreter):
    count = COUNT // 10 if interpreter else COUNT
    available = figure("/proc/meminfo", "MemAvailable")
    if available < COUNT * (6 << 20) // 2:
        pytest.skip("this machine lacks the memory")
    processes, began = [], time.monotonic()
    for number in range(count):
        with detach(metadata={"n": number}, idle_timeout="10m") as sandbox:
            assert sandbox.commands.run(f"echo {number} >note").ok
            assert not interpreter or sandbox.run_code("x = 1").ok
            processes += process_tree(sandbox.status().pid)
    starting = time.monotonic() - began
    share, held = watch(processes)
    fallen = available - figure("/proc/meminfo", "MemAvailable")
    began = time.monotonic()
    listed = Sandbox.list()
    print(
        f"\n{count} sandboxes, {len(processes)} processes: {share:.2%} of a core, "
        f"{held / count / 1e6:.2f} MB each (the host has {fallen / count / 1e6:.2f} MB less for each); "
        f"started in {starting:.1f} s, listed in {time.monotonic() - began:.2f} s"
    )
    assert len(listed) == count
    for info in listed:
        sandbox = Sandbox.connect(info.id)
        assert sandbox.files.read("note") == f"{info.metadata['n']}\n"
        sandbox.kill()
    wait_until(lambda: not any(map(is_running, processes)))
    assert state_files(box) == []
    assert share < 0.02
    assert interpreter or held / count < 3e6
