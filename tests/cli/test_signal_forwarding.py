"""A signal sent to trapbox reaches the command."""

import os
import shlex
import signal
from contextlib import closing

import pytest

from cli.checks import PYTHON
from support import Box
from support.terminal import Terminal
from support.ways import ROUNDS, WAYS, launcher

REPORT_SIGNAL = """
import signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
print("ready", flush=True)
print(signal.sigwait(signal.valid_signals()).name)
sys.exit(7)
"""


@pytest.mark.parametrize("name", ["SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2"])
def test_command_can_handle_the_signal(box: Box, name: str) -> None:
    process = box.popen("--", PYTHON, "-c", REPORT_SIGNAL)
    assert process.stdout and process.stdout.readline() == "ready\n"
    process.send_signal(signal.Signals[name])
    assert (process.stdout.read(), process.wait()) == (f"{name}\n", 7)


def test_unhandled_signal_ends_the_command(any_box: Box) -> None:
    process = any_box.popen("--", "sh", "-c", "echo ready; exec sleep 30")
    assert process.stdout and process.stdout.readline() == "ready\n"
    process.terminate()
    assert process.wait() == 128 + signal.SIGTERM


def test_command_starts_with_the_signal_state_of_its_caller(box: Box) -> None:
    command = ("env", "--list-signal-handling", "true")
    outside = box.native("env", "--ignore-signal=USR1", *command)
    inside = box.native("env", "--ignore-signal=USR1", box.binary, "run", "--", *command)
    assert "USR1" in outside.stderr
    assert inside.stderr == outside.stderr


JOB = """
import signal, sys, time

def tidy_up(*_):
    time.sleep(0.05)
    open("tidied", "w").close()
    sys.exit()

signal.signal(signal.SIGTERM, tidy_up)
print("ready", flush=True)
for _ in range(3000):
    time.sleep(0.02)
"""


@pytest.mark.parametrize("way", ["native", *WAYS])
def test_signal_for_the_group_reaches_the_group(any_box: Box, way: str) -> None:
    """timeout signals its child, and then the group."""
    (any_box.work / "job.py").write_text(JOB)
    with launcher(any_box, way) as run:
        for _ in range(ROUNDS):
            line = f"exec timeout 60 {run} sh -c '{PYTHON} -IS job.py; :'"
            process = any_box.popen_native("sh", "-c", line)
            assert process.stdout and process.stdout.readline() == "ready\n"
            process.send_signal(signal.SIGALRM)
            assert (process.stdout.read(), process.wait()) == ("", 124)
            (any_box.work / "tidied").unlink()


@pytest.mark.parametrize("way", ["native", *WAYS])
def test_signal_for_one_process_spares_its_children(box: Box, way: str) -> None:
    script = "sleep 60 & trap 'kill -KILL $!' USR1; echo ready; wait; wait $!; echo $?"
    with launcher(box, way) as run:
        process = box.popen_native(*shlex.split(run), "sh", "-c", script)
        assert process.stdout and process.stdout.readline() == "ready\n"
        process.send_signal(signal.SIGUSR1)
        assert process.stdout.read() == f"{128 + signal.SIGKILL}\n"


@pytest.mark.parametrize("way", ["native", *WAYS])
@pytest.mark.parametrize(
    "script",
    [
        "exec bash -c '{}; echo next-$((1+1))'",
        "exec bash -c '{} </dev/null; echo next-$((1+1))'",
        "exec bash --norc -ic 'for i in 1 2; do {}; echo next-$((1+1)); done'",
    ],
)
def test_ctrl_c_stops_the_calling_script(box: Box, way: str, script: str) -> None:
    (box.work / "sleeper").write_text("echo asleep; exec sleep 60")
    with launcher(box, way) as run, closing(Terminal()) as terminal:
        process = terminal.start(box, "sh", "-c", script.format(f"{run} sh sleeper"), timeout=20)
        terminal.expect("asleep")
        terminal.type("\x03")
        process.wait()
        os.write(terminal.slave, b"over")
        assert "next-2" not in terminal.expect("over")


@pytest.mark.parametrize("way", ["run", "exec"])
def test_guest_cannot_feign_ctrl_c(box: Box, way: str) -> None:
    with launcher(box, way) as run:
        assert box.native(*shlex.split(run), "sh", "-c", "kill -INT $$").returncode == 128 + signal.SIGINT


@pytest.mark.parametrize("way", ["native", *WAYS])
def test_ctrl_d_can_be_typed_ahead(box: Box, way: str) -> None:
    show = "import os; print([os.read(0, 99) for _ in range(4)])"
    with launcher(box, way) as run, closing(Terminal()) as terminal:
        terminal.type("one\rtwo\x04\x04three\r")
        terminal.expect("three")
        terminal.start(box, *shlex.split(run), PYTHON, "-ISc", show)
        assert terminal.expect(r"\]").endswith(r"[b'one\n', b'two', b'', b'three\n']")
