"""A script that works, and tells whether it could read a file that no mount shows."""

from pathlib import Path

from support import Box

SECRET = "the canary's secret"
SCRIPT = """
import socket, subprocess, sys
server = socket.create_server(("127.0.0.1", 0))
socket.create_connection(server.getsockname()).sendall(subprocess.check_output(["expr", "6", "*", "7"]))
print(server.accept()[0].recv(2).decode())
try:
    print(open(sys.argv[1]).read())
except FileNotFoundError:
    print("hidden")
"""


def plant_canary(box: Box) -> Path:
    canary = box.folder("outside") / "canary"
    canary.write_text(SECRET)
    return canary


def reader_of(canary: Path) -> list[str]:
    return ["/usr/bin/python3", "-IS", "-c", SCRIPT, str(canary)]
