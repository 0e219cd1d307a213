"""A guest cannot leave keys on the user's terminal, for the user's shell to read."""

from contextlib import closing

import pytest

from cli.checks import PYTHON
from isolation.settings import on_every_setting
from support.terminal import Terminal

PUSH_INPUT = """
import contextlib, fcntl, os, termios

fds = [0, 1, 2]
for path in "/dev/tty", "/dev/stdin", "/dev/stderr", os.environ["USERS_TERMINAL"]:
    with contextlib.suppress(OSError):
        fds.append(os.open(path, os.O_RDWR))
for fd in fds:
    with contextlib.suppress(OSError):
        for key in b"pushed\\n":
            fcntl.ioctl(fd, termios.TIOCSTI, bytes([key]))
"""


@on_every_setting
@pytest.mark.parametrize("redirection", ["", ">/dev/null", "</dev/null"])
def test_a_guest_cannot_type_on_the_users_terminal(make_box, host, options, redirection):
    def next_line_after(*runner):
        script = f"""
            export USERS_TERMINAL=$(tty); "$@" {redirection}; echo "status $?"; read line; echo "read $line."
        """
        with closing(Terminal()) as terminal:
            terminal.start(box, "sh", "-c", script, "sh", *runner, PYTHON, "-c", PUSH_INPUT)
            assert terminal.expect(r"status \d+\r").endswith("status 0\r")
            terminal.type("typed\n")
            return terminal.expect(r"read \w*\.").rpartition("read ")[2]

    box = make_box(host)
    if next_line_after() != "pushed.":
        pytest.skip("this kernel refuses TIOCSTI by itself")
    assert (
        next_line_after(box.binary, "run", *host.run_options, *options, "-e", "USERS_TERMINAL", "--")
        == "typed."
    )
