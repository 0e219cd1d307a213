"""The process that stands between a sandbox and its clients, and applies that run outside the supervisor."""

import errno
import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from cli.checks import files_in, output_of, plant
from control.client import CHECKOUT, Client, Request, frame, is_alive, serve, socket_of
from overlay.loss_steps import TRACED, kill_at, kill_points
from support import PLAIN
from support.box import AS_CONTAINER
from support.waiting import wait_until

BEFORE = {"src/a": "a", "src/sub/b": "b", "edited": "old", "gone": "gone"}
SCRIPT = "mv src lib; printf new >edited; printf added >lib/added; rm gone"
AFTER = {"lib/a": "a", "lib/sub/b": "b", "lib/added": "added", "edited": "new"}
LOOK = "cat edited lib/a lib/added lib/sub/b; ls -A"
SEEN = "newaaddedbedited\nlib\n"


def door_of(client):
    supervisor = psutil.Process(client.call(status={}).pid)
    (door,) = (child.pid for child in supervisor.children() if child.name() == "trapbox-door")
    return door


def files_of(pid):
    found = set()
    for each in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            found.add(os.readlink(each))
    return found


def name_of(stream):
    return os.readlink(f"/proc/self/fd/{stream.fileno()}")


def test_only_the_door_holds_the_owners_input_and_the_listening_socket(box):
    client = serve(box, keep="s")
    door = door_of(client)
    listeners = (line.split() for line in Path("/proc/net/unix").read_text().splitlines())
    sockets = {f"socket:[{line[6]}]" for line in listeners if line[-1].endswith("/control")} & files_of(door)
    assert sockets and name_of(client.writer) in files_of(door)
    assert not {*sockets, name_of(client.writer)} & files_of(client.process.pid)


def test_one_socket_may_be_all_three_streams(box):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        process = box.popen_native(box.binary, "serve", "--stdio", stdin=theirs, stdout=theirs, stderr=theirs)
        name = name_of(theirs)
        client = Client(ours.makefile("rb"), ours.makefile("wb")).hello({})
        assert name in files_of(door_of(client)) - files_of(process.pid)
        data = os.urandom(900_000)
        client.write("f", data)
        assert (client.read("f"), client.call(apply={}).count) == (data, 1)
        ours.shutdown(socket.SHUT_WR)
        assert (client.receive(0).ended.reason, process.wait(timeout=60)) == ("stopped", 0)
        client.close()


@pytest.mark.parametrize("victim", ["door", "supervisor"])
@pytest.mark.parametrize("is_started", [False, True], ids=["served", "started"])
def test_the_death_of_either_ends_the_other_and_the_guests(box, start, victim, is_started):
    client = start(box, "s") if is_started else serve(box, keep="s")
    guest = int(client.output("echo kept >file; setsid sleep 600 >/dev/null 2>&1 & echo $!"))
    pids = {"door": door_of(client), "supervisor": client.call(status={}).pid, "guest": guest}
    assert all(map(is_alive, pids.values()))
    os.kill(pids[victim], signal.SIGKILL)
    wait_until(lambda: not any(map(is_alive, pids.values())))
    if not is_started:
        assert client.process.wait(timeout=60) == (125 if victim == "door" else -signal.SIGKILL)
    assert files_in(box.work) == {}
    output_of(box.command("apply", "s"))
    assert files_in(box.work) == {"file": "kept\n"}


def test_an_apply_keeps_its_place_among_requests_however_it_is_spelled(box):
    def write(call, name):
        body = {"path": name, "input": {"data": bytes(300_000), "end": True}}
        return Request(id=call, write_file=body).SerializeToString()

    client = serve(box)
    last_body_counts = Request(id=12, status={}).SerializeToString() + Request(apply={}).SerializeToString()
    id_in_use = Request(id=0, apply={}).SerializeToString()
    frames = [write(11, b"before"), last_body_counts, write(13, b"after"), id_in_use]
    client.send_bytes(b"".join(map(frame, frames)))
    assert client.receive(12).applied.count == 1
    assert [os.path.basename(change.path) for change in client.changes()] == [b"after"]
    assert list(files_in(box.work)) == ["before"]


def test_an_owner_that_reads_nothing_can_still_leave(box):
    client = serve(box)
    client.output("head -c 900000 /dev/zero | tr '\\0' x >f")
    for _ in range(12):
        client.begin(diff={"patch": True})
    wait_until(lambda: psutil.Process(client.process.pid).memory_info().rss > 8 << 20)
    client.begin(apply={})
    client.writer.close()
    assert client.process.wait(timeout=60) == 0


APPLY_BY_SOCKET = """
import socket, sys
from control.client import Client, Failure
with socket.socket(socket.AF_UNIX) as connection:
    connection.connect(sys.argv[1])
    try:
        print(Client(connection.makefile("rb"), connection.makefile("wb")).hello().call(apply={}).count)
    except Failure as failure:
        print(-failure.number)
"""


def test_a_peer_with_a_filter_of_its_own_cannot_have_the_door_apply(box, start):
    """A supervisor could connect too, by itself or through a process that it has forked."""
    if os.geteuid():
        pytest.skip("needs root")
    client = start(box, "s")
    ask = (sys.executable, "-Bc", APPLY_BY_SOCKET, socket_of(box, "s"))
    env = {"PYTHONPATH": str(CHECKOUT / "tests")}
    filtered = (sys.executable, AS_CONTAINER, "--root")
    client.write("first", b"")
    assert output_of(box.native(*ask, env=env)) == "1\n"
    client.write("second", b"")
    assert output_of(box.native(*filtered, *ask, env=env)) == f"{-errno.EPERM}\n"
    assert list(files_in(box.work)) == ["first"]
    output_of(box.native(*filtered, box.binary, "apply", "s"))
    assert sorted(files_in(box.work)) == ["first", "second"]


def test_nor_can_it_have_the_door_copy(box, start):
    if os.geteuid():
        pytest.skip("needs root")
    start(box, "s").write("/tmp/f", b"x")
    copy = {"path": b"/tmp/f", "host_path": bytes(box.work / "copy"), "to_host": True}
    program = APPLY_BY_SOCKET.replace("apply={}).count", f"copy={copy}).message")
    ask, env = (sys.executable, "-Bc", program, socket_of(box, "s")), {"PYTHONPATH": str(CHECKOUT / "tests")}
    assert output_of(box.native(sys.executable, AS_CONTAINER, "--root", *ask, env=env)) == f"{-errno.EPERM}\n"
    assert list(files_in(box.work)) == []
    output_of(box.native(*ask, env=env))
    assert list(files_in(box.work)) == ["copy"]


def changed(box):
    plant(box, box.work, BEFORE)
    client = serve(box, keep="k")
    client.output(SCRIPT)
    return client


def test_a_sandbox_goes_on_as_it_was_when_the_verb_is_killed_at_any_call(make_box):
    changed(first := make_box(PLAIN))
    half_applied = 0
    for point in kill_points(first, "apply", "k", stride=3):
        client = changed(box := make_box(PLAIN))
        folder = (box.work / "src").stat().st_ino
        kill_at(box, point, "apply", "k")
        assert client.output(LOOK) == SEEN, point
        assert not list(box.work.rglob(".trapbox-apply*")), point
        half_applied += files_in(box.work) not in (BEFORE, AFTER)
        client.call(apply={})
        assert (files_in(box.work), client.changes(), client.output(LOOK)) == (AFTER, [], SEEN), point
        assert (box.work / "lib").stat().st_ino == folder, point
        client.close()
    assert half_applied


def test_the_next_run_waits_for_an_apply_that_has_outlived_its_supervisor(box):
    client = changed(box)
    slowly = ["strace", "-o", "/dev/null", "--inject=renameat:delay_enter=300ms"]
    applying = box.popen_native(*slowly, box.binary, "apply", "k", env=TRACED, stderr=subprocess.DEVNULL)
    wait_until(lambda: (box.work / "edited").read_text() == "new")
    client.process.kill()
    client.process.wait(timeout=60)
    assert output_of(box.run("--keep", "k", "sh", "-c", LOOK)) == SEEN
    assert files_in(box.work) == AFTER
    assert applying.wait(timeout=60) == 125


def test_a_secret_that_an_apply_has_written_is_applied_again_unasked(box):
    for client in (serve(box), serve(box, keep="k")):
        for text in (b"one", b"two"):
            client.write("terraform.tfstate", text)
            assert client.call(apply={}).count == 1
        client.call(remove={"path": b"terraform.tfstate"})
        assert (client.call(apply={}).count, files_in(box.work)) == (1, {})


def test_a_mounted_file_is_applied_and_can_still_be_read(box):
    file = plant(box, box.folder("outside"), {"file": "old"}) / "file"
    client = serve(box, cow=[f"{file}:/file"])
    for text in ("one", "two"):
        client.output(f"printf {text} >/file")
        assert client.call(apply={}).count == 1
        assert (file.read_text(), client.output("cat /file")) == (text, text)
    assert client.call(apply={}).count == 0
