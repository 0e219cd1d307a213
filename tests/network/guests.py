"""What the network tests run as guests."""

import os
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

from cli.checks import PYTHON, output_of
from support import Box
from support.box import Argument

Serve = Callable[[Any], Any]

NAME = "files.example.test"
OTHER_NAME = "other.example.test"
# These exist only under the `internet` fixture. The first is the host's own; the rest of its block is not.
OWN_ADDRESS = "11.0.0.1"
PUBLIC_ADDRESS = "11.0.0.2"

# Those that the supervisor opens once, such as each process's table of descriptors.
LAZY_DESCRIPTORS = 4

# For what could go wrong only now and then.
REPEATS = int(os.environ.get("TRAPBOX_NETWORK_REPEATS", "5"))

PRELUDE = """
import errno, os, select, socket, ssl, struct, sys, threading, time
from socket import AF_INET, AF_INET6, AF_UNIX, SOCK_DGRAM, SOCK_STREAM, create_connection

def outcome(action, *arguments):
    try:
        action(*arguments)
        return "ok"
    except socket.gaierror as error:
        return "NXDOMAIN" if error.errno == socket.EAI_NONAME else "SERVFAIL"
    except OSError as error:
        return errno.errorcode[error.errno]

def reach(host, port):
    return outcome(create_connection, (host, port))

def read_all(peer):
    return b"".join(iter(lambda: peer.recv(1 << 16), b""))
"""


def python_command(script: str) -> list[str]:
    return [PYTHON, "-Suc", PRELUDE + script]


def python(box: Box, script: str, *options: Argument, **keywords: Any) -> list[str]:
    """The words that a sandboxed script prints."""
    return output_of(box.run(*options, "--", *python_command(script), **keywords)).split()


def start_python(box: Box, script: str, *options: Argument, **keywords: Any) -> subprocess.Popen[str]:
    """Start a script, which can wait for the test with input()."""
    return box.popen(*options, "--", *python_command(script), stdin=subprocess.PIPE, **keywords)


def next_line(guest: subprocess.Popen[str]) -> str:
    assert guest.stdout and guest.stderr
    line = guest.stdout.readline()
    assert line, guest.stderr.read()
    return line.strip()


def go_on(guest: subprocess.Popen[str]) -> None:
    assert guest.stdin
    print(file=guest.stdin, flush=True)


def allow_pinned(port: int, name: str = NAME) -> list[str]:
    """Flags that let a name lead to one port of the host's loopback."""
    return ["--add-host", f"{name}:127.0.0.1", "--allow-net", f"{name}:{port}"]


def resident_kib(pid: int) -> int:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("RssAnon:")[1].split()[0])


def descriptor_count(pid: int) -> int:
    return len(list(Path(f"/proc/{pid}/fd").iterdir()))
