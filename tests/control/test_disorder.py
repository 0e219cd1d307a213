"""Clients that do anything in any order and leave without a word. The sanitized run makes most of this."""

import os
import random
from pathlib import Path

import pytest

from control.client import connect, open_server
from support.waiting import wait_until

ROUNDS = int(os.environ.get("TRAPBOX_DISORDER_ROUNDS", "25"))
PATHS = [b"d", b"d/f", b"d/e", b"d/e/f", b"f", b"/tmp/d", b"/tmp/d/f", b"/proc", b"/dev/shm/f"]
SCRIPTS = [
    b"cat",
    b"yes",
    b"true",
    b"seq 999999 & sleep 0.05",
    b"mkdir -p d/e /tmp/d; cd d; touch $(seq 300); seq 99999 >f",
    b"exec 3<>f; cd d; cat >&3",
    b"rm -r d /tmp/d",
]


def new_call(pick, host_path, commands):
    path, tag, window = pick(PATHS), {"tag": pick("abc")}, pick([1, 4096])
    command = {
        "arguments": [b"sh", b"-c", pick(SCRIPTS)],
        "stdin": True,
        "window": window,
        "timeout_ms": pick([1, 20, 5000]),
        "terminal": pick([None, None, {}]),
        "background": pick([False, True]),
        "cpu_time_ms": pick([0, 0, 3]),
        "memory_bytes": pick([0, 0, 1 << 19]),
        "user": pick(["", "", "7"]),
        "leaves_nothing": pick([False, True]),
    }
    return pick(
        [
            *[{"exec": command}] * 4,
            {"attach": {"command": (number := max(commands - pick(range(5)), 0)), "window": window}},
            {"kill": {"command": pick([0, number])}},
            {pick(["pause", "resume", "resume", "resume", "list_commands"]): {}},
            {"watch_folder": {"path": pick([b".", path]), "recursive": True}},
            {"copy": {"path": pick(PATHS[:-2]), "host_path": host_path, "to_host": pick([False, True])}},
            {"read_file": {"path": path, "window": window}},
            {"write_file": {"path": path, "parents": True, "append": pick([True, False])}},
            {"list": {"path": path}},
            {"remove": {"path": path, "recursive": True}},
            {"rename": {"path": path, "new_path": pick(PATHS)}},
            {"watch": {"allowed": pick([True, False])}},
            {"diff": {"patch": pick([True, False])}},
            {pick(["snapshot", "restore", "restore", "remove_snapshot"]): tag},
        ]
    )


def follow_up(pick):
    return pick(
        [
            {"input": {"data": b"x\n" * pick([0, 1, 50_000]), "end": pick([False, False, True])}},
            {"credit": {"bytes": pick([1, 10_000])}},
            {"signal": {"number": pick([2, 9, 18, 19]), "target": pick([0, 1, 2])}},
            {"resize": {"rows": 1}},
            {"progress": {}},
            {"cancel": {}},
            {"leave": {}},
        ]
    )


def has_no_other_process(owner):
    """Beside background commands, and what those that have ended have left. It kills these."""
    for each in list(owner.responses(owner.begin(list_commands={}))):
        if each.command.background:
            owner.call(kill={"command": each.command.command})
    owner.call(kill={})
    status = owner.call(status={})
    return status.processes == status.commands == 0


@pytest.mark.parametrize("policy", [{}, {"trap": "ptrace"}, {"io": "proxied"}], ids=str)
def test_the_sandbox_outlives_its_clients_and_keeps_nothing_of_them(box, policy):
    pick = random.Random(ROUNDS).choice
    owner = open_server(box, timeout=600).hello(
        {"keep": "s", "pids": 32, "disk": "64M", "max-output": "8M", **policy}
    )
    clients = [connect(box, "s") for _ in range(3)]
    copies = box.folder("copies")
    for _ in range(ROUNDS):
        owner.call(resume={})
        commands = max(each.command.command for each in owner.responses(owner.begin(list_commands={})))
        for _ in range(10):
            client = pick(clients)
            client.begin(**new_call(pick, bytes(copies / pick("ab")), commands + 2))
            client.send(max(client.last_id - pick(range(4)), 1), **follow_up(pick))
        client.call(status={})
        clients.pop(pick(range(3))).close()
        clients.append(connect(box, "s"))
    for client in clients:
        client.call(status={})
        client.close()
    owner.call(resume={})
    wait_until(lambda: has_no_other_process(owner))
    assert owner.output("echo alive") == "alive\n"
    descriptors = Path(f"/proc/{owner.process.pid}/fd")
    wait_until(lambda: not any("ptmx" in os.path.realpath(each) for each in descriptors.iterdir()))
    owner.call(stop={})
    assert owner.process.wait(timeout=60) == 0
