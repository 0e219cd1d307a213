"""A signal sent to trapbox reaches the command."""

import signal

import pytest

from cli.checks import PYTHON
from support import Box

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
