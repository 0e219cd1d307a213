"""Every byte of stdin, stdout and stderr arrives, in order, whatever they are connected to."""

import os
import random
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from cli.checks import output_of, own_lines, shell
from support import Box

ALTERNATE = 'for i in $(seq 500); do echo "out $i"; echo "err $i" >&2; done'
ALTERNATED = "".join(f"out {i}\nerr {i}\n" for i in range(1, 501))
LARGE = 8 << 20


def redirected(box: Box, redirection: str, script: str) -> str:
    """Run a sandboxed script from a shell on the host, which applies the redirection to trapbox."""
    line = f'"$0" run --quiet -- sh -c "$1" {redirection}'
    return output_of(box.native("bash", "-o", "pipefail", "-c", line, box.binary, script))


@pytest.fixture
def log(scratch: Path) -> Path:
    return scratch / "log"


def test_pipes_stay_apart(any_box: Box) -> None:
    result = any_box.run("--", "sh", "-c", "tr a-z A-Z; echo warning >&2", input="text\n")
    assert (result.returncode, result.stdout, result.stderr) == (0, "TEXT\n", "warning\n")


def test_output_arrives_before_the_command_ends(box: Box) -> None:
    process = box.popen("--", "cat", stdin=subprocess.PIPE)
    assert process.stdin and process.stdout
    for line in ("first\n", "second\n"):
        process.stdin.write(line)
        process.stdin.flush()
        assert process.stdout.readline() == line
    process.stdin.close()
    assert process.wait() == 0


def test_files(any_box: Box, scratch: Path) -> None:
    (scratch / "in").write_text("text\n")
    redirected(any_box, f"<{scratch}/in >{scratch}/out 2>{scratch}/err", "tr a-z A-Z; echo warning >&2")
    assert ((scratch / "out").read_text(), (scratch / "err").read_text()) == ("TEXT\n", "warning\n")


def test_input_file_is_read_from_where_the_caller_left_it(box: Box, log: Path) -> None:
    log.write_text("skipped\nrest\n")
    with log.open("rb", buffering=0) as file:
        file.seek(len("skipped\n"))
        assert shell(box, "cat", stdin=file) == "rest\n"


def test_log_is_appended_to(any_box: Box, log: Path) -> None:
    log.write_text("earlier\n")
    redirected(any_box, f">>{any_box.own(log)}", "echo later")
    assert log.read_text() == "earlier\nlater\n"


def test_log_cannot_be_truncated(box: Box, log: Path) -> None:
    log.write_text("earlier\n")
    redirected(box, f">>{log}", "python3 -c 'import os; os.ftruncate(1, 0)'; echo later >/dev/stdout")
    assert log.read_text() == "earlier\nlater\n"


def test_merged_streams_keep_their_order_in_a_pipe(box: Box) -> None:
    assert redirected(box, "2>&1", ALTERNATE) == ALTERNATED


def test_merged_streams_keep_their_order_in_a_file(any_box: Box, log: Path) -> None:
    redirected(any_box, f">{log} 2>&1", ALTERNATE)
    assert log.read_text() == ALTERNATED


def test_one_socket_for_input_and_output(any_box: Box) -> None:
    ours, theirs = socket.socketpair()
    with ours, theirs, ours.makefile() as replies:
        process = any_box.popen("--", "tr", "a-z", "A-Z", stdin=theirs, stdout=theirs)
        theirs.close()
        ours.settimeout(60)
        ours.sendall(b"text\n")
        ours.shutdown(socket.SHUT_WR)
        assert replies.read() == "TEXT\n"
    assert process.wait() == 0


def test_streams_can_be_opened_by_name(box: Box) -> None:
    result = box.run(
        "--", "sh", "-ec", "cat /dev/stdin >/dev/stdout; echo warning >/dev/stderr", input="text"
    )
    assert (result.returncode, result.stdout, result.stderr) == (0, "text", "warning\n")


def test_closed_stdin_gives_no_input(box: Box) -> None:
    assert redirected(box, "<&-", "cat 2>/dev/null | wc -c") == "0\n"


def test_command_runs_with_every_stream_closed(box: Box) -> None:
    assert redirected(box, "<&- >&- 2>&-; echo $?", "echo lost; exit 7") == "7\n"


def test_large_stream_through_pipes(box: Box) -> None:
    data = random.Random(0).randbytes(LARGE)
    intact = os.fsencode(shell(box, "cat", input=data)) == data
    assert intact


def test_large_stream_between_files(any_box: Box, scratch: Path) -> None:
    data = random.Random(0).randbytes(LARGE)
    (scratch / "in").write_bytes(data)
    redirected(any_box, f"<{scratch}/in >{scratch}/out", "cat")
    intact = (scratch / "out").read_bytes() == data
    assert intact


def test_reader_that_leaves_ends_the_writer(box: Box) -> None:
    output = redirected(box, "| head -n 1; echo ${PIPESTATUS[0]}", "exec seq 10000000")
    assert output == f"1\n{128 + signal.SIGPIPE}\n"


def test_output_that_does_not_fit_is_an_error(box: Box, log: Path) -> None:
    line = f'ulimit -f 1024; "$0" run -- head -c 2M /dev/zero >{log}'
    result = box.native("bash", "-c", line, box.binary)
    assert (result.returncode, log.stat().st_size) == (125, 1 << 20)
    assert "stdout: File too large" in own_lines(result)


def test_full_device_fails_the_commands_own_write(box: Box) -> None:
    assert "No space left" in redirected(box, "2>&1 >/dev/full || true", "seq 3")


def test_socket_whose_reader_leaves_ends_the_writer(any_box: Box) -> None:
    ours, theirs = socket.socketpair()
    with ours, theirs:
        process = any_box.popen("--", "yes", stdout=theirs)
        ours.settimeout(60)
        assert ours.recv(2) == b"y\n"
    assert process.wait() == 128 + signal.SIGPIPE


@pytest.mark.parametrize("kind", ["socket", "pipe"])
def test_stalled_reader_stalls_only_the_writer(any_box: Box, kind: str) -> None:
    """--max-output has pipes relayed too. On some hosts ours is another user's, and cannot be reopened."""
    ours, theirs = os.pipe() if kind == "pipe" else (end.detach() for end in socket.socketpair())
    script = "yes & sleep 0.1; ls / >/dev/null; echo served >&2; wait"
    with open(ours, "rb"), open(theirs, "wb"):
        process = any_box.popen("--max-output", "1G", "--", "sh", "-c", script, stdout=theirs)
        assert process.stderr and process.stderr.readline() == "served\n"
        os.killpg(process.pid, signal.SIGTERM)
        assert process.wait() == 128 + signal.SIGTERM
        assert os.get_blocking(theirs)


def test_slow_reader_gets_what_was_left_at_the_end(box: Box) -> None:
    line = '"$0" run --max-output 1G -- head -c 150000 /dev/zero | (sleep 0.3; wc -c)'
    assert output_of(box.native("sh", "-c", line, box.binary)) == "150000\n"


def test_closing_stdout_is_seen_before_the_command_ends(box: Box) -> None:
    process = box.popen("--", "sh", "-c", "echo last; exec cat >/dev/null", stdin=subprocess.PIPE)
    assert process.stdout and process.stdout.read() == "last\n"
    assert process.poll() is None


def test_writable_input_file_is_seekable_but_stays_as_it_is(box: Box, log: Path) -> None:
    log.write_text("first\nsecond\n")
    with log.open("r+b", buffering=0) as file:
        assert shell(box, "head -n 1; echo x >&0 || echo x >/dev/stdin || true", stdin=file) == "first\n"
        assert file.read() == b"second\n"
    assert log.read_text() == "first\nsecond\n"


def test_closed_stdin_stays_closed_with_proxied_io(box: Box) -> None:
    command = [box.binary, "run", "--io", "proxied", "--", "sh", "-c", "test -e /dev/stdin || echo closed"]
    assert output_of(box.native("sh", "-c", '"$@" <&-', "sh", *command)) == "closed\n"


def test_command_that_survives_a_signal_loses_no_output_to_a_slow_reader(box: Box) -> None:
    script = "trap 'exec head -c 150000 /dev/zero' TERM; echo ready >&2; while :; do sleep 0.01; done"
    process = box.popen("--max-output", "1G", "--", "sh", "-c", script)
    assert process.stdout and process.stderr and process.stderr.readline() == "ready\n"
    process.terminate()
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(0.4)
    assert (len(process.stdout.read()), process.wait()) == (150000, 0)
