"""Interactive programs behave on trapbox's pty as they do natively, and the user's terminal stays safe."""

import os
import shlex
import signal
import termios
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import pytest

from cli.checks import PYTHON, errno_of, output_of
from support import Box
from support.terminal import Terminal

CTRL_C, CTRL_D, CTRL_Z, ESCAPE = "\x03", "\x04", "\x1a", "\x1b"
INNER_BASH = "env PS1=inner'> ' bash --norc"
# Prints only once it would receive the keyboard's signals.
SLEEPER = "sh -c 'echo asleep-$((1+1)); exec sleep 100'"


class Shell:
    """The user's own interactive shell, in which `$RUN COMMAND` runs a command in the way under test."""

    def __init__(self, box: Box, terminal: Terminal, run: str) -> None:
        self.terminal = terminal
        self.is_native = run == "env"
        self.type, self.expect = terminal.type, terminal.expect
        variables = {"PS1": "outer> ", "TERM": "vt100", "RUN": run, "HISTFILE": "", "LESS": ""}
        terminal.start(box, "bash", "--norc", "--noediting", env=variables)
        self.expect("outer> ")
        self._modes = terminal.modes()

    def enter(self, line: str) -> None:
        self.type(line + "\r")

    def status(self) -> int:
        """Wait for the prompt, see that the terminal is as it was, and return the last exit status."""
        self.expect("outer> ")
        assert self.terminal.modes() == self._modes
        self.enter("echo status=$?")
        status = self.expect(r"status=\d+\r").rpartition("=")[2]
        self.expect("outer> ")
        return int(status)


@pytest.fixture
def terminal() -> Iterator[Terminal]:
    with closing(Terminal()) as terminal:
        yield terminal


@pytest.fixture
def sandboxed(box: Box, terminal: Terminal) -> Shell:
    return Shell(box, terminal, f"{box.binary} run --quiet --rw {box.work} --")


@pytest.fixture(params=["native", "job", "script"])
def shell(request: pytest.FixtureRequest, box: Box, terminal: Terminal, scratch: Path) -> Shell:
    """Natively; with trapbox as a job of its own; and from a script, with which it shares the terminal."""
    run = f"{box.binary} run --quiet --rw {box.work} --"
    script = scratch / "script"
    script.write_text(f'trap : INT; {run} "$@"; exit $?')
    return Shell(box, terminal, {"native": "env", "job": run, "script": f"sh {script}"}[request.param])


def python(code: str) -> str:
    return f"$RUN {PYTHON} -c {shlex.quote(code)}"


def test_bash_has_job_control(shell: Shell) -> None:
    shell.enter(f"$RUN {INNER_BASH}")
    assert "job control" not in shell.expect("inner> ")
    shell.enter(SLEEPER)
    shell.expect("asleep-2")
    shell.type(CTRL_Z)
    shell.expect(r"(?s)Stopped.*inner> ")
    shell.enter("kill %1; wait; sh -c 'echo one-$((1+1)); read word; echo got-$word; exec sleep 100'")
    shell.expect("one-2")
    shell.type(CTRL_Z)
    shell.expect(r"(?s)Stopped.*inner> ")
    shell.enter("fg")
    shell.expect("exec sleep 100")
    shell.enter("word")
    shell.expect("got-word")
    shell.type(CTRL_C)
    shell.expect("inner> ")
    shell.enter("exit $?")
    assert shell.status() == 128 + signal.SIGINT


def test_python_repl(shell: Shell) -> None:
    shell.enter(f"$RUN {PYTHON} -q")
    shell.expect(">>> ")
    shell.type("6 * 8\x7f7\r")
    shell.expect(r"42\r\n.*>>> ")
    shell.type(f"{ESCAPE}[A + 1\r")
    shell.expect(r"43\r\n.*>>> ")
    shell.enter("while True: print(end='' if 'on' in dir() else (on := 'spin' + 'ning\\n'))\r")
    shell.expect("spinning")
    shell.type(CTRL_C)
    shell.expect(r"(?s)KeyboardInterrupt.*>>> ")
    shell.enter("2 ** 10")
    shell.expect(r"1024\r\n.*>>> ")
    shell.type(CTRL_D)
    assert shell.status() == 0


def test_vim_edits_suspends_and_resumes(shell: Shell, box: Box) -> None:
    shell.enter("$RUN vim -u NONE -i NONE -N notes")
    shell.expect(r"\[New")
    shell.type(f"ifirst\rsecond{ESCAPE}:echo 6 * 7\r")
    shell.expect("42")
    shell.type(CTRL_Z)
    shell.expect("Stopped")
    assert shell.status() == 128 + signal.SIGTSTP
    shell.enter("fg")
    shell.expect("second")
    shell.type("kdd:wq\r")
    assert shell.status() == 0
    assert (box.work / "notes").read_text() == "second\n"


def test_ctrl_c_ends_a_command(shell: Shell) -> None:
    shell.enter(f"$RUN {SLEEPER}")
    shell.expect("asleep-2")
    shell.type(CTRL_C)
    assert shell.status() == 128 + signal.SIGINT


def test_ctrl_z_bg_and_fg(shell: Shell, box: Box) -> None:
    script = (
        "echo on-$((1+1)); until test -e go; do sleep 0.02; done; echo went-$((1+1)); read a; echo got-$a"
    )
    # Not dash: it cannot be stopped while it waits in vfork for a child that has been.
    shell.enter(f"$RUN bash -c '{script}'")
    shell.expect("on-2")
    shell.type(CTRL_Z)
    assert shell.status() == 128 + signal.SIGTSTP
    shell.enter("bg")
    assert shell.status() == 0
    (box.work / "go").touch()
    shell.expect("went-2")
    if shell.is_native:
        # Its read stops it, and fg does not continue a job that it believes to be running.
        shell.enter('until test -n "$(jobs -s)"; do sleep 0.02; done; echo stopped-$((1+1))')
        shell.expect("stopped-2")
    shell.enter("fg")
    shell.expect("read a|script")
    shell.enter("word")
    shell.expect("got-word")
    assert shell.status() == 0


def test_lines_are_echoed_once_and_read_one_at_a_time(shell: Shell) -> None:
    shell.enter(python("import os; print(6 * 7); print([os.read(0, 99) for _ in range(3)])"))
    shell.expect("42\r\n")
    shell.type(f"onx\x7fe\rtwo\r{CTRL_D}")
    assert shell.expect(r"\]\r\n") == "onx\b \be\r\ntwo\r\n[b'one\\n', b'two\\n', b'']\r\n"
    assert shell.status() == 0


def test_window_size_follows(shell: Shell) -> None:
    shell.enter("$RUN sh -c 'trap \"stty size; exit\" WINCH; stty size; while :; do sleep 0.02; done'")
    shell.expect("24 80")
    shell.terminal.resize(31, 97)
    shell.expect("31 97")
    assert shell.status() == 0


def test_password_prompt_in_a_pipeline(shell: Shell) -> None:
    shell.enter("echo piped | " + python("import getpass; print(getpass.getpass(), input())") + " | rev")
    shell.expect("Password: ")
    shell.enter("secret")
    assert "secret" not in shell.expect("depip terces")
    assert shell.status() == 0


def test_pager_keeps_the_keyboard(shell: Shell) -> None:
    shell.enter("$RUN seq 100000000 | less")
    shell.expect("23\r\n")
    for page in range(2, 6):
        shell.type(" ")
        shell.expect(f"{23 * page}\r\n")
    shell.type("q")
    assert shell.status() == 0


def test_typing_ahead_is_left_for_the_shell(shell: Shell, box: Box) -> None:
    shell.enter("$RUN sh -c 'echo on-$((1+1)); until test -e go; do sleep 0.02; done; sleep 0.2' </dev/null")
    shell.expect("on-2")
    shell.enter("echo ahead-$((1+1))")
    (box.work / "go").touch()
    shell.expect("ahead-2")


def test_all_output_arrives_before_the_prompt(shell: Shell) -> None:
    shell.enter("$RUN seq 20000")
    assert shell.expect("outer> ").split()[3:-1] == [str(number) for number in range(1, 20001)]


def test_terminal_is_the_guests_own(any_box: Box, terminal: Terminal) -> None:
    script = "echo /dev/pts/[0-9]* $(tty); echo to-tty >/dev/tty; read word; echo got-$word >&2"
    process = terminal.start(any_box, any_box.binary, "run", "--quiet", "--", "sh", "-ec", script)
    listed, name, _ = terminal.expect("to-tty").split()
    assert listed == name != os.ttyname(terminal.slave)
    terminal.type("word\r")
    terminal.expect("got-word")
    assert process.wait() == 0


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGHUP, signal.SIGKILL, signal.SIGSEGV])
def test_terminal_is_restored_however_trapbox_ends(box: Box, terminal: Terminal, ending: int) -> None:
    """No shell is there to restore it."""
    before = terminal.modes()
    streams = {"stdin": terminal.slave, "stdout": terminal.slave}
    process = box.popen("--", "sh", "-c", "stty -echo; echo ready; exec sleep 100", **streams)
    terminal.expect("ready")
    terminal.wait_until(lambda: not terminal.has_mode(termios.ECHO))
    process.send_signal(ending)
    process.wait()
    terminal.wait_until(lambda: terminal.modes() == before)


def test_hang_up_ends_the_command(box: Box, terminal: Terminal) -> None:
    process = terminal.start(box, box.binary, "run", "--", "sh", "-c", "echo ready; exec sleep 100")
    terminal.expect("ready")
    terminal.hang_up()
    assert process.wait() == 128 + signal.SIGHUP


def test_suspended_sandbox_stands_still(sandboxed: Shell, box: Box) -> None:
    """Even a process that ignores the signal, in a session of its own."""
    counter = "setsid sh -c 'while :; do echo >>count; done' &"
    sandboxed.enter(f'$RUN sh -c "{counter} exec sleep 100"')
    count = box.work / "count"
    sandboxed.terminal.wait_until(count.exists)
    sandboxed.type(CTRL_Z)
    assert sandboxed.status() == 128 + signal.SIGTSTP
    size = count.stat().st_size
    sandboxed.enter("sleep 0.2")
    assert sandboxed.status() == 0
    assert count.stat().st_size <= size + 1
    sandboxed.enter("fg")
    sandboxed.terminal.wait_until(lambda: count.stat().st_size > size + 1)
    sandboxed.type(CTRL_C)
    assert sandboxed.status() == 128 + signal.SIGINT


def test_guest_cannot_suspend_trapbox(sandboxed: Shell) -> None:
    sandboxed.enter("$RUN sh -c 'kill -TSTP 0; exit 7'")
    assert sandboxed.status() == 7


def test_question_gets_the_terminal(sandboxed: Shell, box: Box) -> None:
    (box.work / "ask").write_text('printf "allow? "; read answer </dev/tty; test "$answer" = yes')
    options = "--allow-exec sh --ask 'sh ask'"
    sandboxed.enter(f"{box.binary} run {options} -- sh -c '/bin/echo ran-$((1+1)); read a; echo got-$a'")
    sandboxed.expect(r"allow\? ")
    sandboxed.enter("yes")
    sandboxed.expect("ran-2")
    sandboxed.enter("word")
    sandboxed.expect("got-word")
    assert sandboxed.status() == 0


def test_ctrl_z_with_every_stream_redirected(sandboxed: Shell, box: Box) -> None:
    sandboxed.enter(
        "$RUN bash -c ': >on; until test -e go; do sleep 0.02; done; exit 7' </dev/null &>/dev/null"
    )
    sandboxed.terminal.wait_until((box.work / "on").exists)
    sandboxed.type(CTRL_Z)
    assert sandboxed.status() == 128 + signal.SIGTSTP
    (box.work / "go").touch()
    sandboxed.enter("fg")
    assert sandboxed.status() == 7


def test_guest_makes_ptys_of_its_own_up_to_a_limit(box: Box) -> None:
    assert output_of(box.run("--", "script", "-qec", "tty -s && echo inner", "/dev/null")) == "inner\r\n"
    open_many = "held = [os.open('/dev/ptmx', os.O_RDWR) for _ in range({})]"
    assert [errno_of(box, open_many.format(count)) for count in (256, 257)] == ["no error", "ENOSPC"]


def test_keys_that_nobody_read_are_not_dropped_in_silence(sandboxed: Shell) -> None:
    sandboxed.enter(python("import select; print(6 * 7); select.select([0], [], [])"))
    sandboxed.expect("42\r\n")
    sandboxed.enter("unread")
    sandboxed.expect("trapbox: dropped what was typed")
    assert sandboxed.status() == 0
