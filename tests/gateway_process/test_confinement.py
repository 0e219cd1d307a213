"""What a gateway that had been taken over could do."""

import os
import socket
import subprocess
import sys
from pathlib import Path

from gateway_process.peers import ask, request

ATTEMPTS = """
import ctypes, os, socket, struct, sys
code, canary, port = open(sys.argv[1], "rb").read(), sys.argv[2], int(sys.argv[3])
held = socket.socket()
if sys.argv[4] == "True":
    libc, words = ctypes.CDLL(None), ctypes.create_string_buffer(code)
    program = struct.pack("HP", len(code) // 8, ctypes.addressof(words))
    assert libc.prctl(38, 1, 0, 0, 0) == libc.prctl(22, 2, program) == 0  # no new privileges, and a filter
for name, attempt in dict(
    open=lambda: os.open(canary, os.O_RDONLY),
    socket=socket.socket,
    connect=lambda: held.connect(("127.0.0.1", port)),
    signal=lambda: os.kill(os.getpid(), 0),
    fork=lambda: os.fork() or os._exit(0),
).items():
    try:
        attempt()
        os.write(1, name.encode() + b" ")
    except OSError:
        pass
os._exit(0)
"""


def test_its_filter_lets_it_open_and_dial_nothing(program, tmp_path):
    (tmp_path / "canary").touch()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        arguments = [program.with_name("gateway.bpf"), tmp_path / "canary", str(listener.getsockname()[1])]
        free, confined = (
            subprocess.check_output([sys.executable, "-c", ATTEMPTS, *arguments, is_confined]).split()
            for is_confined in ("False", "True")
        )
    assert (free, confined) == ([b"open", b"socket", b"connect", b"signal", b"fork"], [])


def test_it_runs_under_a_filter_with_no_privileges(gateway, serve):
    gateway.set_secret()
    ask(gateway.connect(serve().port), request())
    own, its = (Path(f"/proc/{pid}/status").read_text() for pid in (os.getpid(), gateway.process.pid))
    filters = [int(each.split("Seccomp_filters:")[1].split()[0]) for each in (own, its)]
    assert filters[1] == filters[0] + 1
    assert "CapEff:\t0000000000000000" in its
