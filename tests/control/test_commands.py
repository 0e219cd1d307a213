"""Commands in a sandbox that is served: their streams, their ends, and what they share."""

import errno
import signal

import pytest

from control.client import Failure, is_alive, open_server, serve
from support.waiting import wait_until

PYTHON = ["python3", "-ISc"]


def test_commands_share_files_and_keep_streams_and_status_apart(any_box):
    client = serve(any_box)
    client.output("echo kept >/tmp/note")
    done = client.run("cat /tmp/note; echo trouble >&2; exit 3")
    assert (done.stdout, done.stderr, done.outcome) == (b"kept\n", b"trouble\n", (3, "exited"))
    assert client.output("echo typed; tty -s && test -t 1 && : </dev/tty", terminal={}) == "typed\r\n"
    assert done.exit.usage.output_bytes == 13


@pytest.mark.parametrize(
    "policy",
    [
        {"level": "strict", "timeout": "unlimited"},
        {"trap": "ptrace"},
        {"no-fast-path": True},
        {"user": 0},
        {"level": "light"},
        {"level": "minimal"},
    ],
    ids=str,
)
def test_commands_work_under_each_mechanism(box, policy):
    client = serve(box, **policy)
    call = client.launch("cat >/tmp/f; echo done >&2", stdin=True)
    client.feed(call, [b"fed"])
    assert client.finish(call).stderr == b"done\n"
    assert client.output("cat /tmp/f >/dev/tty", terminal={}) == "fed"
    assert client.run("sleep 600 & sleep 600", timeout_ms=50).outcome == (124, "timeout")


@pytest.mark.parametrize(
    ("command", "code", "reason", "message"),
    [
        (["no-such-program"], 127, "exited", "no-such-program: command not found"),
        (["/etc/passwd"], 126, "exited", "cannot run /etc/passwd: Permission denied"),
        ("kill -SEGV $$", 139, "signaled", ""),
        ("exit 137", 137, "exited", ""),
    ],
)
def test_exit_codes_are_those_of_run(box, command, code, reason, message):
    done = serve(box).run(command)
    assert (done.outcome, done.exit.message) == ((code, reason), message)
    assert done.exit.signal == (signal.SIGSEGV if reason == "signaled" else 0)
    assert box.run(*(["sh", "-c", command] if isinstance(command, str) else command)).returncode == code


def test_folder_and_variables_hold_for_one_command(box):
    (box.work / "sub").mkdir()
    client = serve(box, env={"A": "policy", "B": "policy"})
    show = 'echo "$PWD $A $B"'
    assert client.output(show, workdir=b"sub", environment=[b"A=x=y"]) == f"{box.work}/sub x=y policy\n"
    assert client.output(show) == f"{box.work} policy policy\n"
    with pytest.raises(Failure, match="cannot start in /nowhere") as failure:
        client.run(show, workdir=b"/nowhere")
    assert failure.value.number == errno.ENOENT


def test_arguments_are_bytes_and_may_be_long(box):
    arguments = [b"\xff\xfe", b"", b"x" * 100_000, *(b"%d" % number for number in range(5000))]
    assert serve(box).run([b"printf", b"%s\n", *arguments]).stdout == b"\n".join(arguments) + b"\n"


def test_a_command_starts_as_clean_as_from_run(box):
    look = "ls /proc/$$/fd; grep '^Sig[BI]' /proc/self/status; umask; id; readlink /proc/$$/fd/0"
    client = open_server(box, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_IGN)).hello({})
    other = client.launch(["cat"], stdin=True)
    assert client.output(look) == box.run("sh", "-c", look).stdout
    client.feed(other, [])
    assert client.finish(other).outcome == (0, "exited")


def test_commands_run_side_by_side_on_one_loopback(box):
    client = serve(box)
    listen = (
        "from socket import *; s = create_server(('', 8080)); print(flush=True); s.accept()[0].send(b'hi')"
    )
    server = client.launch([*PYTHON, listen])
    client.read_until(server)
    assert client.output(["bash", "-c", "cat </dev/tcp/127.0.0.1/8080"]) == "hi"
    assert client.finish(server).outcome == (0, "exited")


def test_a_background_process_goes_on_and_can_still_print(box):
    client = serve(box)
    client.output("mkfifo /tmp/go /tmp/done")
    assert (
        client.output("(: </tmp/go; head -c 1000000 /dev/zero; echo $? >/tmp/done) & echo left") == "left\n"
    )
    assert client.output(": >/tmp/go; cat /tmp/done") == "0\n"


def test_a_command_ends_though_its_child_floods_its_output(box):
    client = serve(box)
    assert client.run("yes & exit 5").outcome == (5, "exited")
    assert client.call(status={}).processes == 1


def test_a_timeout_ends_the_whole_tree_and_no_other(box):
    client = serve(box)
    bystander = int(client.output("sleep 600 & echo $!"))
    done = client.run(
        "trap '' TERM; (setsid sleep 600 &); while :; do sleep 600 & sleep .05; done", timeout_ms=500
    )
    assert done.outcome == (124, "timeout")
    assert done.exit.message == "ended the command: time ran out (--timeout 500ms)"
    assert client.call(status={}).processes == 1
    assert is_alive(bystander)


def test_cancel_kills_the_tree_even_before_it_has_started(box):
    client = serve(box)
    for _ in range(20):
        call = client.launch("sleep 600 & sleep 600")
        client.send(call, cancel={})
        assert client.finish(call).outcome == (137, "cancelled")
    assert client.call(status={}).processes == 0


@pytest.mark.parametrize(("target", "hit"), [("PROCESS", 1), ("GROUP", 2), ("TREE", 3)])
def test_a_signal_reaches_its_target(box, target, hit):
    client = serve(box)
    other = client.launch(["cat"], stdin=True)
    wait = "echo $$; exec sleep 600"
    call = client.launch(f"sh -c '{wait}' & setsid sh -c '{wait}' & {wait}")
    seen = b""
    while seen.count(b"\n") < 3:
        seen += client.read_until(call)
    client.send(call, signal={"number": signal.SIGTERM, "target": target})
    assert client.finish(call).outcome == (143, "signaled")
    wait_until(lambda: client.call(status={}).processes == 4 - hit)
    client.feed(other, [b"alive"])
    assert client.finish(other).stdout == b"alive"
    assert client.call(status={}).processes == 3 - hit


def test_an_interpreter_can_be_interrupted_and_goes_on(box):
    client = serve(box)
    loop = """
import sys, time
for line in sys.stdin:
    try:
        print("busy", flush=True)
        while True:  # Python notices a signal that comes just before a sleep only after it.
            time.sleep(0.1)
    except KeyboardInterrupt:
        print("interrupted", line.strip(), flush=True)
"""
    call = client.launch([*PYTHON, loop], stdin=True)
    for cell in (b"one", b"two"):
        client.send(call, input={"data": cell + b"\n"})
        client.read_until(call, b"busy")
        client.send(call, signal={"number": signal.SIGINT})
        client.read_until(call, b"interrupted " + cell)


def test_a_guest_can_neither_stop_init_nor_speak_for_another_command(box):
    client = serve(box)
    victim = client.launch("echo; read line; exit 7", stdin=True)
    client.read_until(victim)
    forge = """
import ctypes, os, signal
room = ctypes.create_string_buffer(1 << 16)
for request in range(2, 16):
    for value in (2, room):
        ctypes.CDLL(None).prctl(0x54524150, request, value, len(room), 0)
os.kill(os.getppid(), signal.SIGSTOP)
os.kill(os.getppid(), signal.SIGKILL)
print(any(room.raw))
"""
    assert client.output([*PYTHON, forge], timeout_ms=30_000) == "False\n"
    client.feed(victim, [b"\n"])
    assert client.finish(victim).outcome == (7, "exited")
    assert client.output("echo still") == "still\n"


def test_a_terminal_has_a_size_and_keys(box):
    client = serve(box)
    call = client.launch(
        "stty -echo; stty size; read line; stty size; exec cat", terminal={"rows": 20, "columns": 70}
    )
    assert client.read_until(call) == b"20 70\r\n"
    client.send(call, resize={"rows": 30, "columns": 100})
    client.send(call, input={"data": b"\nthrough cat\n"})
    assert client.read_until(call, b"cat\r\n") == b"30 100\r\nthrough cat\r\n"
    client.send(call, input={"data": b"\x03"})
    assert client.finish(call).outcome == (130, "signaled")


@pytest.mark.parametrize("typed", [b"", b"line\n", b"part of a line"])
def test_the_end_of_input_reaches_a_terminals_reader_once(box, typed):
    client = serve(box)
    call = client.launch(
        "wc -c; python3 -ISc 'import select; print(select.select([0], [], [], 0)[0])'", terminal={}
    )
    client.feed(call, [typed])
    assert client.finish(call).stdout.endswith(b"%d\r\n[]\r\n" % len(typed))


def test_all_of_a_terminals_output_comes_before_the_exit(box):
    expected = "".join(f"{number}\r\n" for number in range(1, 30001))
    assert serve(box).output(["seq", "30000"], terminal={}) == expected


def test_denials_and_usage_belong_to_their_command(box):
    (box.work / ".env").write_text("canary")
    client = serve(box)
    other = client.launch(["cat"], stdin=True)
    done = client.run(["bash", "-c", "cat .env; : >/dev/tcp/denied.example/80"])
    denials = {denial.target: denial for denial in done.exit.denials}
    assert denials[b"%s/.env" % bytes(box.work)].allow_with == ""
    assert denials[b"denied.example"].event == "dns"
    assert "to allow it, add --allow-net denied.example" in done.exit.hints
    busy = client.run(
        [*PYTHON, "import time; x = b'x' * (60 << 20)\nwhile time.process_time() < .2: pass"]
    ).exit
    assert not busy.denials
    assert 200 <= busy.usage.cpu_ms <= busy.usage.wall_ms + 1
    assert 60 << 20 < busy.usage.peak_memory_bytes < 100 << 20
    client.feed(other, [])
    idle = client.finish(other).exit
    assert not idle.denials
    assert idle.usage.peak_memory_bytes < 30 << 20


def test_progress_gives_each_denial_once(box):
    client = serve(box)
    call = client.launch("while read name; do touch /usr/$name 2>&-; echo; done", stdin=True)
    for name in (b"one", b"two"):
        client.send(call, input={"data": name + b"\n"})
        client.read_until(call)
        client.send(call, progress={})
        progress = next(each.progress for each in client.responses(call) if each.HasField("progress"))
        assert [denial.target for denial in progress.denials] == [b"/usr/" + name]
        assert progress.usage.peak_memory_bytes


def test_events_name_their_command(box):
    client = serve(box)
    everything, denied = client.begin(watch={"allowed": True}), client.begin(watch={})
    call = client.launch(["touch", "/tmp/made", "/usr/refused"])
    number = client.receive(call).started.command
    client.finish(call)

    def events(watch):
        client.send(watch, cancel={})
        seen = set()
        with pytest.raises(Failure, match="canceled"):
            seen.update((r.event.target, r.event.denied, r.event.command) for r in client.responses(watch))
        return seen

    assert {(b"/usr/bin/touch", False, number), (b"/tmp/made", False, number)} <= events(everything)
    assert {event for event in events(denied) if event[0].endswith((b"made", b"refused"))} == {
        (b"/usr/refused", True, number)
    }
