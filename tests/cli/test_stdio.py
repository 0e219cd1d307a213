"""Every byte of stdin, stdout and stderr arrives, in order, whatever they are connected to."""

import os
import random
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from cli.checks import output_of, shell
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
