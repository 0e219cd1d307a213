"""A pty that a test types on and reads, as a person would."""

import fcntl
import os
import re
import select
import struct
import subprocess
import termios
import time
from collections.abc import Callable
from typing import Any

from support.box import Argument, Box

PATIENCE = 20.0


class Terminal:
    def __init__(self) -> None:
        self.master, self.slave = os.openpty()
        self._unread = b""
        self._transcript = b""
        self.resize(24, 80)

    def close(self) -> None:
        self.hang_up()
        os.close(self.slave)

    def hang_up(self) -> None:
        if self.master >= 0:
            os.close(self.master)
        self.master = -1

    def start(self, box: Box, *command: Argument, **options: Any) -> subprocess.Popen[Any]:
        """Start a command as the leader of a session that has this terminal."""
        streams = {"stdin": self.slave, "stdout": self.slave, "stderr": self.slave}
        return box.popen_native("setsid", "--ctty", *command, start_new_session=False, **streams, **options)

    def type(self, keys: str) -> None:
        os.write(self.master, keys.encode())

    def expect(self, pattern: str) -> str:
        """Wait for output that matches, and return all that came up to the end of it."""
        deadline = time.monotonic() + PATIENCE
        while not (match := re.search(pattern.encode(), self._unread)):
            assert time.monotonic() < deadline, f"no {pattern!r} in {self._transcript[-3000:]!r}"
            self._read(0.1)
        text, self._unread = self._unread[: match.end()], self._unread[match.end() :]
        return text.decode(errors="replace")

    def wait_until(self, condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert time.monotonic() < deadline, f"gave up waiting, after {self._transcript[-3000:]!r}"
            self._read(0.01)

    def resize(self, rows: int, columns: int) -> None:
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def modes(self) -> list[Any]:
        return termios.tcgetattr(self.slave)

    def has_mode(self, local_flag: int) -> bool:
        return bool(self.modes()[3] & local_flag)

    def _read(self, timeout: float) -> None:
        if select.select([self.master], [], [], timeout)[0]:
            data = os.read(self.master, 65536)
            self._unread += data
            self._transcript += data
