"""A child's limits end the child alone, and what it uses counts against its parent's."""

import json

import pytest

from cli.checks import PYTHON, output_of, own_lines, shell
from support import Box

# Each hog is bounded by its own count, in case no limit stops it.
HOLD = "import sys, time; held = b'x' * (int(sys.argv[1]) << 20); time.sleep(30)"


def run_with_report(box: Box, *arguments):
    report = box.state.parent / "report"
    return box.run("--report", report, *arguments), json.loads(report.read_text())


@pytest.mark.parametrize(
    ("limit", "command", "status", "reason"),
    [
        ("--timeout=0.2", ["sleep", "30"], 124, "timeout"),
        ("--memory=32M", [PYTHON, "-IS", "-c", HOLD, "96"], 137, "memory"),
        ("--cpu-time=0.1", [PYTHON, "-IS", "-c", "for _ in range(10**9): pass"], 137, "cpu-time"),
        ("--disk=1M", ["sh", "-c", "head -c 8M /dev/zero >big; sleep 30"], 137, "disk"),
        ("--max-output=1K", ["sh", "-c", "head -c 64K /dev/zero; sleep 30"], 137, "output"),
        ("--kill-on=/etc/passwd", ["cat", "/etc/passwd"], 137, "kill-on"),
    ],
    ids=lambda value: value if isinstance(value, str) and "=" not in value else "",
)
def test_an_inner_limit_ends_the_inner_sandbox_only(box: Box, limit, command, status, reason) -> None:
    script = 'trapbox run --report /tmp/report "$@" >/dev/null; echo $?; cat /tmp/report'
    done, outer = run_with_report(box, "--memory=512M", "--", "sh", "-c", script, "sh", limit, "--", *command)
    ended_with, report = output_of(done).splitlines()
    inner = json.loads(report)
    assert (int(ended_with), inner["exit_code"], inner["reason"]) == (status, status, reason)
    assert (outer["exit_code"], outer["reason"]) == (0, "exited")
    assert limit.partition("=")[0] in own_lines(done)
    assert outer["cpu_ms"] >= inner["cpu_ms"] >= (100 if reason == "cpu-time" else 0)
    assert inner["peak_memory_bytes"] > (32 << 20 if reason == "memory" else -1)


def test_a_child_with_no_limit_of_its_own_gets_half_of_the_memory(box: Box) -> None:
    script = f'trapbox run --level minimal -- {PYTHON} -IS -c "$0" 160; echo $?'
    done = box.run("--memory=256M", "--", "sh", "-c", script, HOLD)
    assert output_of(done) == "137\n"
    assert "--memory 128M" in own_lines(done)


@pytest.mark.parametrize(
    ("limit", "command", "reason"),
    [
        ("--memory=96M", [PYTHON, "-IS", "-c", HOLD, "56"], "memory"),
        ("--disk=8M", ["sh", "-c", "head -c 5M /dev/zero >/tmp/big; sleep 30"], "disk"),
        ("--disk=8M", ["sh", "-c", "exec >/tmp/big; rm /tmp/big; head -c 5M /dev/zero; sleep 30"], "disk"),
    ],
    ids=["memory", "disk", "removed-files"],
)
def test_children_that_each_keep_to_a_limit_pass_it_together(box: Box, limit, command, reason) -> None:
    script = 'trapbox run "$@" & trapbox run "$@"; wait'
    done, report = run_with_report(box, limit, "--", "sh", "-c", script, "sh", limit, "--", *command)
    assert (done.returncode, report["reason"]) == (137, reason)


def test_a_childs_processes_count_against_the_parent(box: Box) -> None:
    count = """
import os, time
made = 0
try:
    while made < 40:
        os.fork() or (time.sleep(30), os._exit(0))
        made += 1
finally:
    print(made)
"""
    done = box.run("--pids=12", "--", "trapbox", "run", "--pids=12", "--", PYTHON, "-IS", "-c", count)
    # The inner trapbox, its init and Python itself take three.
    assert done.stdout == "9\n"


@pytest.mark.parametrize("mount", ["--cow", "--rw"])
def test_a_removed_file_stops_counting_once_it_is_closed(box: Box, mount: str) -> None:
    churn = "for i in $(seq 12); do exec 3>f; rm f; fallocate -l 2M /dev/fd/3; exec 3>&-; done; echo done"
    script = f"trapbox run --disk=8M {mount} . -- sh -ec '{churn}'"
    assert shell(box, script, "--disk=16M") == "done\n"
