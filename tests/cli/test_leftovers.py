"""What a command leaves running gets a short time to finish its output."""

import gzip
import os
import shlex
import signal
import subprocess
import time
from contextlib import ExitStack

import pytest

from cli.checks import output_of, own_lines
from control.client import is_alive
from support import Box
from support.waiting import wait_until
from support.ways import ROUNDS, WAYS, launcher

NUMBERS = "".join(f"{number}\n" for number in range(1, 20001))


@pytest.mark.parametrize("way", WAYS)
def test_process_substitution_is_whole(any_box: Box, way: str) -> None:
    with launcher(any_box, way) as run:
        bash = [*shlex.split(run), "bash", "-c"]
        for _ in range(ROUNDS):
            result = any_box.native(*bash, "exec > >(tee /tmp/log) 2>&1; seq 20000")
            assert (output_of(result) == NUMBERS, result.stderr) == (True, "")
            output_of(any_box.native(*bash, "seq 20000 > >(gzip >a.gz)"))
            assert gzip.decompress((any_box.work / "a.gz").read_bytes()).decode() == NUMBERS


@pytest.mark.parametrize("way", ["run", "exec"])
def test_slow_filter_is_waited_for(box: Box, way: str) -> None:
    with launcher(box, way) as run:
        result = box.native(*shlex.split(run), "bash", "-c", "exec > >(sleep 0.3; cat); echo late; exit 3")
    assert (result.returncode, result.stdout, result.stderr) == (3, "late\n", "")


@pytest.mark.parametrize("options", [[], ["--", "trapbox", "run"]])
def test_what_does_not_finish_is_killed_and_the_status_is_the_commands(box: Box, options: list[str]) -> None:
    result = box.run(*options, "--timeout", "0.7", "--", "sh", "-c", "sleep 600 & sleep 600 & exit 3")
    assert (result.returncode, own_lines(result)) == (
        3,
        "trapbox: killed 2 processes that the command left running",
    )


def test_exec_says_that_later_output_is_dropped(box: Box) -> None:
    with launcher(box, "exec") as run:
        assert "dropped" in own_lines(box.native(*shlex.split(run), "sh", "-c", "sleep 600 &"))
        assert not box.native(*shlex.split(run), "sh", "-c", "exec >/dev/null 2>&1; sleep 600 &").stderr


def test_exec_hangs_up_its_pty_only_after_the_wait(box: Box) -> None:
    script = "sleep 600 & echo $! >pid; exec > >(sleep 0.2; cat); echo late"
    with launcher(box, "exec"):
        for _ in range(ROUNDS):
            assert output_of(box.command("exec", "way", "-t", "bash", "-c", script)) == "late\r\n"
            wait_until(lambda: not is_alive(int((box.work / "pid").read_text())))


def test_a_stalled_reader_does_not_use_up_the_wait(box: Box) -> None:
    scripts = ["exec > >(tee /tmp/log) 2>&1; seq 25000", "seq 25000 &"]
    with ExitStack() as stack:
        ways = [stack.enter_context(launcher(box, way)) for way in ("run", "nested-run", "exec")]
        cases = [(way, script) for way in ways[:2] for script in scripts]
        # More than exec has room for on the way to its reader.
        cases.append((ways[2], "echo > >(read; seq 25000; exec head -c 9M /dev/zero)"))
        processes = [
            box.popen_native(*shlex.split(way), "bash", "-c", script, stdout=subprocess.PIPE)
            for way, script in cases
        ]
        time.sleep(4)
        for process, (_, script) in zip(processes, cases, strict=True):
            out, err = process.communicate()
            assert (out.count("\n"), out.count("\0"), err) == (25000, ("9M" in script) * (9 << 20), "")


def test_a_flood_ends_and_so_does_the_wait_for_a_stalled_reader(box: Box) -> None:
    with launcher(box, "run") as run:
        assert box.native("sh", "-c", f"{run} sh -c 'yes &' | cat >/dev/null").returncode == 0
        process = box.popen_native(*shlex.split(run), "sh", "-c", "echo $$; yes &", stdout=subprocess.PIPE)
        pid = int(process.stdout.readline())
        wait_until(lambda: not is_alive(pid))
        process.terminate()
        assert process.wait(30) == 125
        process.communicate()


@pytest.mark.parametrize("way", ["run", "exec"])
def test_a_slow_handler_outlasts_its_shell(box: Box, way: str) -> None:
    job = "trap 'sleep 1.3; echo saved; exit' TERM; (echo ready; exec sleep 600) & wait"
    with launcher(box, way) as run:
        command = [*shlex.split(run), "sh", "-c", 'sh -c "$0"; :', job]
        process = box.popen_native(*command, stdout=subprocess.PIPE, start_new_session=True)
        assert process.stdout.readline() == "ready\n"
        os.killpg(process.pid, signal.SIGTERM)
        assert process.communicate() == ("saved\n", "")
