"""start, exec, stop and ls."""

import os
import re
import signal
import subprocess
import termios
from contextlib import closing
from pathlib import Path

import pytest

from cli.checks import output_of, own_lines
from control.client import connect, is_alive, socket_of
from support import ORDINARY_USER
from support.terminal import Terminal
from support.waiting import wait_until
from support.ways import ROUNDS


def execute(box, *args, **keywords):
    return box.command("exec", "s", *args, **keywords)


def test_a_sandbox_lives_from_start_to_stop_and_goes_on_from_its_changes(any_box, start):
    start(any_box, "s")
    sleeper = int(output_of(execute(any_box, "sh", "-c", "echo 1 >file; sleep 600 & echo $!")))
    assert (
        output_of(execute(any_box, "--", "sh", "-c", f"kill -0 {sleeper} && cat - file", input="0")) == "01\n"
    )
    assert output_of(any_box.command("stop", "s")) == ""
    assert not is_alive(sleeper)
    assert output_of(any_box.command("diff", "s")) == f"A {any_box.work}/file\n"
    start(any_box, "s")
    assert output_of(execute(any_box, "cat", "file")) == "1\n"
    output_of(any_box.command("stop", "s"))
    output_of(any_box.command("rm", "s"))
    assert not list(any_box.state.glob("*/*"))


def test_exec_takes_its_options_on_either_side_of_the_name(box, start):
    start(box, "s", "-e", "A=policy")
    show = ["sh", "-c", 'echo "$PWD $A $B$C"']
    options = ["-w", "/tmp", "-e", "B", "-e", "C"]
    assert output_of(execute(box, *options, *show, env={"B": "passed"})) == "/tmp policy passed\n"
    assert output_of(box.command("exec", "-e", "A=own", "s", *show)) == f"{box.work} own \n"
    assert output_of(execute(box, "-n", "cat", input="unread")) == ""


@pytest.mark.parametrize(
    ("args", "code", "said"),
    [
        (["sh", "-c", "exit 9"], 9, "^$"),
        (["sh", "-c", "kill $$"], 143, "^$"),
        (["nothing"], 127, "nothing: command not found"),
        (["/tmp"], 126, "cannot run /tmp"),
        (["--timeout", "0.1", "sleep", "600"], 124, r"time ran out \(--timeout 100ms\)"),
        (["--max-output", "1K", "yes"], 137, r"too much output \(--max-output 1K\)"),
        (["--timeout", "soon", "true"], 125, "--timeout soon: "),
        (["-w", "/nowhere", "true"], 125, "cannot start in /nowhere"),
        (["--disk", "1G", "true"], 125, "unknown option --disk"),
        ([], 125, "usage: trapbox exec NAME"),
        (["cat", ".env"], 1, "looks like a secret"),
        (["--quiet", "cat", ".env"], 1, "^$"),
    ],
)
def test_exec_exits_as_run_does(box, start, args, code, said):
    (box.work / ".env").touch()
    start(box, "s")
    result = execute(box, *args)
    assert result.returncode == code
    assert re.search(said, own_lines(result))


def test_mistakes_are_named(box, start):
    def refusal(*args):
        result = box.command(*args)
        assert result.returncode == 125
        return result.stderr

    assert "--ro /nowhere: No such file" in refusal("start", "s", "--ro", "/nowhere")
    assert "usage: trapbox start NAME" in refusal("start", "s", "true")
    assert "no sandbox" in refusal("exec", "s", "true")
    assert "no sandbox" in refusal("stop", "s")
    start(box, "s")
    assert "in use" in refusal("start", "s")
    assert "in use" in refusal("rm", "s")
    assert output_of(execute(box, "echo", "unharmed")) == "unharmed\n"
    output_of(box.command("stop", "s", "s"))
    assert "not running: trapbox start s" in refusal("exec", "s", "true")


def test_exec_says_why_a_sandbox_ended(box, start):
    supervisor = start(box, "s", "--kill-on", "exec:id").call(status={}).pid
    result = execute(box, "id")
    assert (result.returncode, "the sandbox has ended (kill-on)" in result.stderr) == (137, True)
    wait_until(lambda: not is_alive(supervisor))
    assert "ended by --kill-on exec:id" in execute(box, "true").stderr


def test_a_killed_supervisor_takes_its_guests_and_can_be_started_again(box, start):
    client = start(box, "s")
    sleeper = int(client.output("echo kept >file; sleep 600 & echo $!"))
    supervisor = client.call(status={}).pid
    os.kill(supervisor, signal.SIGKILL)
    wait_until(lambda: not is_alive(sleeper) and not is_alive(supervisor))
    # The kernel takes a ring down after its process, and the socket listens until then.
    wait_until(lambda: "not running" in execute(box, "true").stderr)
    assert start(box, "s").output("cat file") == "kept\n"


def test_start_keeps_no_pipe_of_its_caller(box, start):
    reader, writer = os.pipe()
    start(box, "s", "--ask", "false", pass_fds=[writer])
    os.close(writer)
    os.set_blocking(reader, False)
    assert os.read(reader, 1) == b""
    os.close(reader)


def test_the_state_directory_may_have_a_long_path(box):
    env = {"TRAPBOX_STATE": str(box.folder("x" * 200))}
    output_of(box.command("start", "s", "--timeout", "60", env=env))
    assert output_of(execute(box, "echo", "reached", env=env)) == "reached\n"
    output_of(box.command("stop", "s", env=env))


def test_signals_reach_the_command_and_a_killed_exec_ends_it(box, start):
    client = start(box, "s")
    script = "trap 'echo got it' USR1; sleep 600 & echo $!; while :; do sleep .02; done"
    process = box.popen_native(box.binary, "exec", "s", "sh", "-c", script)
    sleeper = int(process.stdout.readline())
    process.send_signal(signal.SIGUSR1)
    assert process.stdout.readline() == "got it\n"
    process.kill()
    wait_until(lambda: not is_alive(sleeper) and not client.call(status={}).processes)


def test_exec_ends_with_its_reader_and_in_spite_of_a_stalled_one(box, start):
    client = start(box, "s")
    pipeline = '"$0" exec s yes | head -1; echo "${PIPESTATUS[0]}"'
    assert output_of(box.native("bash", "-c", pipeline, box.binary)) == "y\n141\n"
    assert client.call(status={}).processes == 0
    process = box.popen_native(box.binary, "exec", "s", "yes")
    process.stdout.read(1)
    process.terminate()
    assert process.wait(timeout=60) == 143


def test_exec_carries_large_input_and_output_at_once(box, start):
    start(box, "s")
    data = os.urandom(6 << 20)
    process = box.popen_native(box.binary, "exec", "s", "cat", stdin=subprocess.PIPE, text=False)
    assert process.communicate(data) == (data, b"")
    assert output_of(execute(box, "head", "-c2", input=b"x" * len(data))) == "xx"


SHOW_SIZE_TWICE = (
    'import os, signal as s; s.pthread_sigmask(s.SIG_BLOCK, {s.SIGWINCH}); os.system("stty size"); '
    's.sigwait({s.SIGWINCH}); os.system("stty size")'
)


def test_exec_on_a_terminal_gives_a_pty_and_puts_the_modes_back(box, start):
    start(box, "s")
    with closing(Terminal()) as terminal:
        before = terminal.modes()
        process = terminal.start(box, box.binary, "exec", "s", "bash", "--norc", env={"TERM": "vt100"})
        terminal.expect(r"\$ ")
        assert not terminal.has_mode(termios.ICANON)
        terminal.type(f"echo $TERM; python3 -ISc '{SHOW_SIZE_TWICE}'\n")
        terminal.expect("vt100\r\n24 80\r\n")
        terminal.resize(30, 100)
        terminal.expect("30 100")
        terminal.type("sh -c 'echo $((6 * 7)); exec sleep 600'\n")
        terminal.expect("42\r\n")
        terminal.type("\x03")
        terminal.expect(r"\$ ")
        terminal.type("exit\n")
        assert process.wait(timeout=60) == 130
        assert terminal.modes() == before


def test_ctrl_c_reaches_a_command_whose_output_is_redirected(box, start):
    start(box, "s")
    with closing(Terminal()) as terminal:
        script = "trap 'exit 5' INT; test -t 1 || echo piped >&2; while :; do sleep 1; done"
        process = terminal.start(
            box, "sh", "-c", 'exec "$@" >/dev/null', "-", box.binary, "exec", "s", "sh", "-c", script
        )
        terminal.expect("piped")
        terminal.type("\x03")
        assert process.wait(timeout=60) == 5


def test_ls_gives_state_and_usage(box, start):
    client = start(box, "s")
    hold = "x = b'x' * (40 << 20); print(flush=True); input()"
    client.read_until(client.launch(["python3", "-ISc", hold], stdin=True))
    output_of(box.run("--keep", "t", "true"))
    heading, running, kept = (line.split() for line in output_of(box.command("ls")).splitlines())
    assert heading[:6] == ["NAME", "STATE", "SIZE", "PROCS", "MEMORY", "CPU"]
    assert re.fullmatch(r"s running \d+K 1 4\dM \d+\.\ds", " ".join(running[:6]))
    assert re.fullmatch(r"t kept \d+K - - -", " ".join(kept[:6]))


CONNECT = "import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1])"


def test_no_guest_reaches_the_socket(box, start):
    client = start(box, "s", "--rw", box.state.parent)
    attempt = ["python3", "-ISc", CONNECT, socket_of(box, "s")]
    output_of(box.native(*attempt))
    assert b"FileNotFoundError" in client.run(attempt).stderr
    assert "FileNotFoundError" in box.run("--rw", box.state.parent, *attempt).stderr
    assert "it controls a sandbox" in box.run("--allow-socket", socket_of(box, "s"), *attempt).stderr


def test_another_user_gets_no_answer_even_if_the_modes_are_widened(box, make_box, start):
    stranger = make_box(ORDINARY_USER)
    start(box, "s")
    path = socket_of(box, "s")
    assert path.stat().st_mode & 0o777 == 0o600
    for widened in (path, *path.parents[:3]):
        widened.chmod(0o777)
    greet = """
import socket, sys
peer = socket.socket(socket.AF_UNIX)
peer.connect(sys.argv[1])
try:
    peer.send(bytes(4))
    print(bool(peer.recv(1)))
except ConnectionError:
    print(False)
"""
    assert output_of(box.native("python3", "-ISc", greet, path)) == "True\n"
    assert output_of(stranger.native("python3", "-ISc", greet, path)) == "False\n"


def test_brief_verbs_are_served_while_others_wait_their_turn(box, start):
    busy = [start(box, "s"), *(connect(box, "s") for _ in range(127))]
    calls = [client.launch(["cat"], stdin=True) for client in busy]
    waiting = box.popen_native(box.binary, "exec", "s", "echo", "my turn")
    assert output_of(box.command("diff", "s")) == ""
    busy.pop().close()
    assert waiting.communicate() == ("my turn\n", "")
    busy.append(connect(box, "s"))
    late = box.popen_native(box.binary, "exec", "s", "true")
    assert output_of(box.command("stop", "s")) == ""
    assert busy[0].finish(calls[0]).outcome == (137, "stopped")
    assert late.wait() == 125
    for client in busy[1:]:
        client.close()


def test_stops_at_once_all_succeed(any_box):
    for _ in range(ROUNDS):
        output_of(any_box.command("start", "s", "--timeout", "60"))
        stops = [any_box.popen_native(any_box.binary, "stop", "s") for _ in range(3)]
        assert [(stop.communicate()[1], stop.returncode) for stop in stops] == [("", 0)] * 3


def test_a_suspended_exec_stops_its_command(box, start):
    start(box, "s")
    command = [box.binary, "exec", "s", "sh", "-c", "echo $$; exec cat"]
    process = box.popen_native(*command, stdin=subprocess.PIPE, start_new_session=False, process_group=0)
    stat = Path(f"/proc/{int(process.stdout.readline())}/stat")
    process.send_signal(signal.SIGTSTP)
    assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1])
    process.stdin.write("later")
    wait_until(lambda: stat.read_text().split()[2] in "tT")
    process.send_signal(signal.SIGCONT)
    assert process.communicate() == ("later", "")


def test_output_that_a_stop_cuts_off_is_no_success(box, start):
    client = start(box, "s")
    call = client.launch("echo more than the window", window=4)
    client.read_until(call, b"more")
    wait_until(lambda: not client.call(status={}).processes)
    output_of(box.command("stop", "s"))
    assert client.finish(call).outcome == (137, "stopped")


def test_output_that_is_dropped_after_a_signal_is_no_success(box, start):
    client = start(box, "s")
    script = "trap '' TERM; echo ready >&2; head -c 2M /dev/zero"
    process = box.popen_native(box.binary, "exec", "s", "sh", "-c", script)
    assert process.stderr.readline() == "ready\n"
    process.terminate()
    wait_until(lambda: not client.call(status={}).processes)
    assert process.wait() == 125
    assert "dropped output" in process.stderr.read()
