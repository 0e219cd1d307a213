"""Sandboxes that outlive their client: finding, sharing, pausing and ending them."""

import asyncio
import os
import signal
import subprocess
import time
from contextlib import suppress

import pytest

from cli.checks import output_of
from sdk.helpers import PYTHON, is_running, process_tree, sdk_environment, state_files
from support.waiting import wait_until
from trapbox import (
    AsyncSandbox,
    Pool,
    Sandbox,
    SandboxEnded,
    SandboxNotFound,
    SandboxPaused,
    StartError,
    _wire,
)

CREATOR = """
from trapbox import Sandbox
box = Sandbox(detach=True, lifetime="2m", metadata={"user": 7})
box.run_code("x = 21")
box.files.write("note", "mine")
echo = box.commands.run("echo ready; exec cat", background=True, stdin=True)
print(box.id, echo.id, flush=True)
input()
"""


def test_variables_files_and_processes_survive_a_killed_client(any_box):
    environment = sdk_environment(any_box)
    creator = any_box.popen_native(PYTHON, "-c", CREATOR, env=environment, stdin=subprocess.PIPE)
    sandbox_id, command = creator.stdout.readline().split()
    creator.kill()
    creator.wait()
    second = f"""if True:
        from trapbox import Sandbox
        [info] = Sandbox.list(metadata={{"user": "7"}})
        box = Sandbox.connect(info.id)
        try:
            echo = box.commands.attach({command})
            echo.send_stdin("again")
            echo.close_stdin()
            text = box.run_code("x * 2").text
            print(box.id, box.metadata, text, box.files.read("note"), echo.wait().stdout)
        finally:
            box.kill()
    """
    said = output_of(any_box.native(PYTHON, "-c", second, env=environment))
    assert said == f"{sandbox_id} {{'user': '7'}} 42 mine ready\nagain\n"
    assert state_files(any_box) == []


def test_several_clients_share_one_sandbox_and_all_hear_of_its_end(box, detach):
    first = detach()
    with Sandbox.connect(first.id) as second:
        second.run_code("shared = 'yes'")
    assert first.run_code("shared").text == "'yes'"
    third = Sandbox.connect(first.id)
    sleeper = third.commands.run("sleep 600", background=True)
    processes = process_tree(first.status().pid)
    second.kill()  # though it has been closed
    assert sleeper.wait().reason == "stopped"
    with pytest.raises(SandboxEnded) as ended:
        first.status()
    assert ended.value.reason == "stopped"
    assert state_files(box) == []
    wait_until(lambda: not any(map(is_running, processes)))
    first.kill()


def test_listing_goes_by_metadata_and_the_command_sees_the_same(box, detach, start):
    one, two = detach(metadata={"team": "a=b", "n": 1}), detach(metadata={"team": "a=b", "n": "é\n"})
    output_of(box.command("start", "named", "--metadata", "n=0", "--metadata", "n=1"))
    output_of(box.command("run", "--keep", "stopped", "--metadata", "n=1", "true"))
    assert start().id == ""

    def found(**metadata):
        return {info.id for info in Sandbox.list(metadata)}

    assert found() == {one.id, two.id, "named"}
    assert found(team="a=b") == {one.id, two.id}
    assert found(n=1) == {one.id, "named"}
    assert found(team="a=b", n=1) == {one.id}
    assert found(team="a") == found(n=0) == set()
    [info] = Sandbox.list({"n": "é\n"})
    assert (info.metadata, info.status.pid) == (two.metadata, two.status().pid)
    listed = output_of(box.command("ls", "--metadata", "n=1")).splitlines()[1:]
    assert {line.split()[0] for line in listed} == {one.id, "named", "stopped"}
    one.files.write("note", "hello")
    assert output_of(box.command("exec", one.id, "cat", "note")) == "hello"
    output_of(box.command("stop", one.id))
    Sandbox.connect("named").kill()
    assert sorted(path.name for path in box.state.glob("sandboxes/*")) == sorted([two.id, "named", "stopped"])


@pytest.mark.parametrize("sandbox_id", ["nobody", "stopped", "", "../runs", "a\0b", "x" * 2_000_000], ids=len)
def test_an_unknown_id_is_an_error(box, sandbox_id):
    output_of(box.command("run", "--keep", "stopped", "true"))
    before = state_files(box)
    with pytest.raises(SandboxNotFound):
        Sandbox.connect(sandbox_id)
    assert state_files(box) == before


def test_a_start_that_fails_leaves_nothing(box, detach):
    for options, words in [
        ({"memroy": "1G"}, "did you mean"),
        ({"ro": "/no/such/folder"}, "No such file"),
        ({"preload": ["no_such_module"]}, "no_such_module"),
        ({"metadata": {str(number): number for number in range(65)}}, "at most 64"),
    ]:
        with pytest.raises(StartError, match=words):
            detach(**options)
        assert state_files(box) == []
    with pytest.raises(ValueError, match="detach"):
        Pool(1, detach=True)


def test_a_name_is_taken_by_one_of_those_who_ask_for_it(box, detach):
    first = detach(keep="user-7", rm=True)
    first.files.write("note", "first")
    with pytest.raises(StartError, match="in use"):
        detach(keep="user-7", rm=True)
    assert Sandbox.connect("user-7").files.read("note") == "first"
    first.close()
    Sandbox.connect("user-7").kill()
    assert state_files(box) == []
    second = detach(keep="user-7", rm=True)
    first.kill()
    assert second.commands.run("true").ok


@pytest.mark.parametrize("milliseconds", [0, 2, 5, 10, 20, 40])
def test_a_start_that_is_cancelled_leaves_nothing(box, detach, milliseconds):
    async def start():
        sandbox = AsyncSandbox(detach=True, lifetime=60, preload=["json"])
        starting = asyncio.ensure_future(sandbox.start())
        await asyncio.sleep(milliseconds / 1000)
        starting.cancel()
        with suppress(asyncio.CancelledError):
            await (await starting).kill()

    asyncio.run(start())
    assert Sandbox.list() == []
    wait_until(lambda: not state_files(box), 30)


def test_a_sandbox_whose_id_nobody_hears_is_stopped(box, detach):
    hello = bytes(_wire.encode("Request", {"id": 1, "hello": {"version": 1, "detach": True}}))
    server = box.popen_native(box.binary, "serve", "--stdio", stdin=subprocess.PIPE, text=False)
    server.stdout.close()
    server.stdin.write(len(hello).to_bytes(4, "big") + hello)
    server.stdin.flush()
    assert server.wait() == 125
    assert (box.state / "charters").is_dir()
    assert state_files(box) == []


@pytest.mark.parametrize(("limit", "reason"), [("lifetime", "timeout"), ("idle_timeout", "idle")])
def test_an_expired_sandbox_leaves_no_process_or_file(box, detach, limit, reason):
    sandbox = detach()
    sandbox.files.write("note", "x")
    sandbox.commands.run("setsid sleep 600 >/dev/null 2>&1 &")
    status = sandbox.status()
    processes = process_tree(status.pid)
    assert len(processes) >= 4
    while limit == "lifetime":
        try:
            sandbox.update(lifetime=sandbox.status().uptime_ms / 1000 + 0.3)
            break
        except ValueError:  # the machine was too busy
            continue
    if limit == "idle_timeout":
        sandbox.update(idle_timeout="200ms")
    wait_until(lambda: not Sandbox.list())  # which is no use of it
    wait_until(lambda: not sandbox.alive and not any(map(is_running, processes)))
    with pytest.raises(SandboxEnded) as ended:
        sandbox.status()
    assert ended.value.reason == reason
    assert state_files(box) == []


def test_a_sandbox_is_not_idle_while_a_client_waits_for_it(detach):
    sandbox = detach()
    command = sandbox.commands.run("cat", background=True, stdin=True)
    sandbox.update(idle_timeout="50ms")
    time.sleep(0.3)
    assert sandbox.status().commands == 1
    command.leave()
    wait_until(lambda: not sandbox.alive)


@pytest.mark.parametrize("remover", ["door", "listing", "namesake"])
def test_what_a_killed_supervisor_leaves_is_removed(box, detach, remover):
    sandbox, with_door = detach(), remover != "door"
    sandbox.files.write("note", "x")
    processes = process_tree(sandbox.status().pid)
    for pid in processes if with_door else ():
        os.kill(pid, signal.SIGSTOP)
    for pid in reversed(processes) if with_door else processes[:1]:
        os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not any(map(is_running, processes)))
    assert bool(state_files(box)) == with_door
    if remover == "namesake":
        namesake = detach(keep=sandbox.id, rm=True)
        assert not namesake.files.exists("note")
        namesake.kill()
        assert state_files(box) == []
    assert Sandbox.list() == []
    assert state_files(box) == []


COUNTER = """
import os, signal, sys, threading, time
signal.signal(signal.SIGCONT, lambda *_: os._exit(3))
def count():
    with open("count", "ab", 0) as file:
        while True:
            file.write(b".")
threading.Thread(target=count, daemon=True).start()
if os.fork() == 0:
    while True:
        os.system("echo >>count")
print(sys.stdin.readline(), end="", flush=True)
os._exit(0)
"""


@pytest.mark.parametrize("trap", ["notify", "ptrace"])
def test_a_paused_sandbox_does_nothing_and_goes_on_unaware(box, detach, trap):
    sandbox = detach(trap=trap)
    sandbox.files.write("count", "")
    counter = sandbox.commands.run([PYTHON, "-c", COUNTER], background=True, stdin=True, leaves_nothing=True)
    victim = sandbox.commands.run("sleep 600", background=True)
    size = 0
    for _ in range(5):
        wait_until(lambda size=size: sandbox.files.stat("count").size > size)
        sandbox.pause()
        size = sandbox.files.stat("count").size
        time.sleep(0.03)
        assert sandbox.files.stat("count").size == size
        sandbox.resume()
    output_of(box.command("pause", sandbox.id))
    assert sandbox.status().paused
    assert " paused " in output_of(box.command("ls"))
    for refused in (sandbox.commands.run, sandbox.run_code, sandbox.files.make_dir):
        with pytest.raises(SandboxPaused):
            refused("x")
    assert sandbox.commands.kill(victim.id) >= 1
    assert victim.wait().reason == "cancelled"
    counter.send_stdin("typed meanwhile\n")
    output_of(box.command("resume", sandbox.id))
    assert (counter.wait().stdout, counter.wait().exit_code) == ("typed meanwhile\n", 0)
    sandbox.commands.run("sleep 600", background=True)
    sandbox.pause()
    sandbox.kill()
    assert state_files(box) == []


WAITER = """
import ctypes, os, select, signal, sys, threading
old = open("file")
if (stopped := os.fork()) == 0:
    os.kill(os.getpid(), signal.SIGSTOP)
    os._exit(0)
os.waitpid(stopped, os.WUNTRACED)
poller = select.epoll()
poller.register(0, select.EPOLLIN)
print(flush=True)
ready = ctypes.CDLL(None).epoll_wait(poller.fileno(), ctypes.create_string_buffer(16), 1, 600_000)
print(ready, old.read(), os.waitpid(stopped, os.WNOHANG | os.WCONTINUED))
"""


@pytest.mark.parametrize("trap", ["notify", "ptrace"])
def test_a_paused_sandbox_can_be_applied_and_forked_and_its_waits_go_on(box, detach, trap):
    sandbox = detach(workspace=True, trap=trap)
    sandbox.files.write("file", "text")
    waiter = sandbox.commands.run([PYTHON, "-c", WAITER], background=True, stdin=True, leaves_nothing=True)
    wait_until(lambda: waiter.stdout)
    sandbox.pause()
    with sandbox.fork() as fork:
        assert fork.commands.run("cat file").stdout == "text"
    assert sandbox.apply() == 1
    sandbox.update(memory="300M")
    sandbox.resume()
    waiter.send_stdin("\n")
    assert (waiter.wait().stdout, (box.work / "file").read_text()) == ("\n1 text (0, 0)\n", "text")


def test_forks_of_a_connected_sandbox_have_its_policy_but_for_what_they_change(box, detach):
    first = detach(memory="100M", pids=20, env={"TOKEN": "abc"}, metadata={"a": "b"})
    first.files.write("note", "x")
    first.update(memory="90M")
    with Sandbox.connect(first.id).fork(pids=5) as fork, fork.fork() as grandchild:
        for each in (fork, grandchild):
            assert (each.status().memory_limit, each.metadata, each.workdir) == (90 << 20, {}, "/work")
            assert each.commands.run("echo $TOKEN; cat note").stdout == "abc\nx"
            crowd = "for i in 1 2 3 4 5 6; do sleep 600 & done"
            assert "fork" in each.commands.run(crowd, leaves_nothing=True).stderr
    lasting = first.fork(detach=True, memory="200M", metadata={"c": "d"})
    lasting.close()
    first.kill()
    [info] = Sandbox.list()
    assert (info.id, info.metadata, info.status.memory_limit) == (lasting.id, {"c": "d"}, 200 << 20)
    assert [path.name for path in box.state.glob("sandboxes/*")] == [lasting.id]


def test_a_detached_sandbox_can_be_applied(box, detach):
    sandbox = Sandbox.connect(detach(workspace=True).id)
    sandbox.files.write("new", "x")
    assert sandbox.apply() == 1
    assert (box.work / "new").read_text() == "x"


def test_the_end_of_an_event_loop_ends_no_background_command(detach):
    async def begin():
        async with await AsyncSandbox.connect(sandbox.id):
            assert [info.id for info in await AsyncSandbox.list()] == [sandbox.id]
        other = await AsyncSandbox.connect(sandbox.id)
        return other, await other.commands.run("cat", background=True, stdin=True)

    sandbox = detach()
    other, command = asyncio.run(begin())
    assert asyncio.run(other.status()).commands == 1
    followed = sandbox.commands.attach(command.id)
    followed.close_stdin()
    assert followed.wait().reason == "exited"


NESTED = """
import os, time
from trapbox import Sandbox, TrapboxError
box = Sandbox(detach=True, metadata={"a": "b"})
command = box.commands.run("echo hello; exec cat", background=True, stdin=True)
box.close()
box = Sandbox.connect(Sandbox.list({"a": "b"})[0].id)
box.pause()
print(box.status().paused)
box.resume()
followed = box.commands.attach(command.id)
followed.close_stdin()
print(followed.wait().stdout, box.commands.run("while :; do :; done", cpu_time=0.05).reason)
os.makedirs("up/a")
box.files.upload("up", "up")
print(box.files.exists("up/a"))
try:
    box.commands.run("true", user=0)
except TrapboxError as error:
    print("only if" in str(error))
box.update(idle_timeout=0.05)
while box.alive:
    time.sleep(0.01)
try:
    box.status()
except TrapboxError as error:
    print(error.reason, Sandbox.list())
"""


def test_all_of_it_works_inside_a_sandbox(box):
    library = sdk_environment(box)["PYTHONPATH"]
    options = ["--user", "1000", "--ro", library, "--env", f"PYTHONPATH={library}"]
    said = output_of(box.run(*options, PYTHON, "-c", NESTED))
    assert said == "True\nhello\n cpu-time\nTrue\nTrue\nidle []\n"
