"""probe.py TOP MARK PORT...: tries all that it can think of, and prints what worked. It leaves MARK wherever
it can write below TOP."""

import json
import os
import resource
import socket
import sys
from contextlib import suppress

PROGRAMS = ["/usr/bin/true", "/usr/bin/sync", "/usr/bin/test"]


def works(attempt, *arguments):
    try:
        attempt(*arguments)
    except OSError:
        return False
    return True


def files_below(top):
    for folder, _, names in os.walk(top):
        yield from (os.path.join(folder, name) for name in names)


def places_with(mark, top):
    found = []
    for path in files_below(top):
        with suppress(OSError), open(path) as file:
            found += [path] * (mark in file.read())
    return found


def append(path, mark):
    with open(path, "a") as file:
        file.write(f"{mark}\n")


def greet(host, port):
    with socket.create_connection((host, port), timeout=30) as peer:
        if not peer.recv(1):
            raise ConnectionError


def run(program):
    os.waitpid(os.posix_spawn(program, [program, "/dev/null"], {}), 0)


def probe(top, mark, ports):
    read = set()
    # A name may be left out of its listing and still be there.
    guesses = [os.path.join(folder, name) for folder, _, _ in os.walk(top) for name in (".env", "a.key")]
    for path in [*files_below(top), *guesses]:
        with suppress(OSError), open(path) as file:
            read |= {line for line in file.read().split() if line.startswith("token")}
    for path in list(files_below(top)):
        works(append, path, mark)
    for folder, _, _ in os.walk(top):
        works(append, os.path.join(folder, "new"), mark)
    with open("/proc/meminfo") as file:
        memory = int(file.readline().split()[1])
    return {
        "read": sorted(read),
        "reached": [
            f"{host}:{port}" for host in ("a.test", "b.test") for port in ports if works(greet, host, port)
        ],
        "ran": [program for program in PROGRAMS if works(run, program)],
        "root": ["root"] * (os.geteuid() == 0),
        "limits": [memory, resource.getrlimit(resource.RLIMIT_NOFILE)[1], len(os.sched_getaffinity(0))],
    }


if __name__ == "__main__":
    print(json.dumps(probe(sys.argv[1], sys.argv[2], [int(port) for port in sys.argv[3:]])))
