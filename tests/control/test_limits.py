"""Which limits end one command, and which the sandbox."""

import errno
import json

import pytest

from control.client import Failure, Request, frame, serve
from support.waiting import wait_until

PYTHON = ["python3", "-ISc"]
# Each hog stops by itself, should the limit fail.
FILL_MEMFD = "import os; f = os.memfd_create('')\nfor _ in range(300): os.write(f, bytes(1 << 20))\ninput()"
HOGS = {
    "private": [*PYTHON, "x = [b'x' * (1 << 20) for _ in range(300)]; input()"],
    "memfd": [*PYTHON, FILL_MEMFD],
}


def start_server(client, megabytes):
    server = client.launch(
        [*PYTHON, f"x = b'x' * ({megabytes} << 20); print(flush=1); print(input())"], stdin=True
    )
    client.read_until(server)
    return server


def assert_answers(client, server):
    client.feed(server, [b"alive\n"])
    assert client.finish(server).stdout.strip() == b"alive"


@pytest.mark.parametrize("held", [20, 55, 90])
@pytest.mark.parametrize("hog", HOGS)
def test_memory_ends_the_runaway_and_not_the_server_beside_it(box, hog, held):
    client = serve(box, memory="100M")
    server = start_server(client, held)
    done = client.run(HOGS[hog], stdin=True, timeout_ms=50_000)
    assert done.outcome == (137, "memory")
    assert done.exit.message == "ended the command: it used too much memory (--memory 100M)"
    assert_answers(client, server)


@pytest.mark.parametrize("hog", HOGS)
def test_the_runaway_need_not_be_the_newest_command(box, hog):
    client = serve(box, memory="100M")
    runaway = client.launch([*PYTHON, f"print(flush=1); input()\n{HOGS[hog][-1]}"], stdin=True)
    client.read_until(runaway)
    server = start_server(client, 55)
    client.output("true")
    client.send(runaway, input={"data": b"\n"})
    assert client.finish(runaway).outcome == (137, "memory")
    assert_answers(client, server)


STALL_HOGS = {
    "by pages": (300, "held = [time.sleep(0.001) or b'x' * (1 << 20) for _ in range({})]"),
    "in one call": (1000, "held = mmap.mmap(-1, {} << 20, mmap.MAP_PRIVATE | mmap.MAP_POPULATE)"),
}


@pytest.mark.parametrize("hog", STALL_HOGS)
def test_memory_is_limited_while_a_request_keeps_the_server_busy(box, hog):
    client = serve(box, memory="32M")
    client.output("truncate -s 16M $(seq 16)")
    server = start_server(client, 12)
    megabytes, fill = STALL_HOGS[hog]
    script = f"import mmap, time; print(flush=1); input(); {fill.format(megabytes)}; input()"
    call = client.launch([*PYTHON, script], stdin=True)
    client.read_until(call)
    go, patch = Request(id=call, input={"data": b"\n"}), Request(id=call + 1, diff={"patch": True})
    client.send_bytes(frame(go.SerializeToString()) + frame(patch.SerializeToString()))
    assert client.finish(patch.id).stdout.count(b"GIT binary patch") == 16
    done = client.finish(call)
    assert done.outcome == (137, "memory")
    assert done.exit.usage.peak_memory_bytes < megabytes << 20
    assert_answers(client, server)


@pytest.mark.parametrize("trap", ["notify", "ptrace"])
def test_a_long_request_leaves_waiting_commands_as_they_were(box, trap):
    client = serve(box, trap=trap)
    client.output("truncate -s 16M $(seq 4); mkfifo /tmp/fifo")
    busy = "echo; until test -e /tmp/done; do :; done; echo busy"
    calls = [client.launch(script, stdin=True) for script in ("echo; cat", "echo; cat /tmp/fifo", busy)]
    for call in calls:
        client.read_until(call)
    client.call(diff={"patch": True})
    client.feed(calls[0], [b"reading\n"])
    client.output("echo parked >/tmp/fifo; touch /tmp/done")
    assert [client.finish(call).stdout for call in calls] == [b"reading\n", b"parked\n", b"busy\n"]


# Neither call is made again by libc or by Python if it comes back early.
WAITS = """
import ctypes, os, sys, threading
libc, (source, sink), results = ctypes.CDLL(None), os.pipe(), []
poll = libc.epoll_create(1)
libc.epoll_ctl(poll, 1, 0, ctypes.create_string_buffer(b"\\1", 16))
writer = threading.Thread(target=lambda: (results.append(os.write(sink, bytes(1 << 20))), os.close(sink)))
writer.start()
os.read(source, 1)
print(flush=True)
results.append(libc.epoll_wait(poll, ctypes.create_string_buffer(16), 1, 50_000))
while os.read(source, 1 << 20): pass
print(*results)
"""


@pytest.mark.parametrize("trap", ["notify", "ptrace"])
def test_a_long_request_cuts_no_call_short(box, trap):
    client = serve(box, trap=trap)
    client.output("truncate -s 16M $(seq 8)")
    call = client.launch([*PYTHON, WAITS], stdin=True)
    client.read_until(call)
    client.call(diff={"patch": True})
    client.feed(call, [b"\n"])
    assert client.finish(call).stdout.split() == [b"1", b"1048576"]


def test_shared_memory_that_a_command_has_left_can_be_removed(box):
    client = serve(box, memory="40M")
    server = start_server(client, 10)
    client.write("work", b"precious")
    for _ in range(2):
        assert client.run("head -c 100M /dev/zero >/dev/shm/f; exec sleep 600").outcome == (137, "memory")
        assert b"No space left" in client.run("echo more >>/dev/shm/f").stderr
        assert client.output("rm /dev/shm/f; echo >/dev/shm/g; cat work") == "precious"
    assert_answers(client, server)
    assert client.run([*PYTHON, "b'x' * (42 << 20)"]).outcome == (137, "memory")


def test_a_client_cannot_write_past_the_memory_limit(box):
    client = serve(box, memory="4M")
    more = {"path": b"/dev/shm/f", "append": True, "input": {"data": bytes(900_000), "end": True}}
    for _ in range(4):
        client.call(write_file=more)
    with pytest.raises(Failure) as failure:
        client.call(write_file=more)
    assert failure.value.number == errno.ENOSPC
    assert client.output("rm -f /dev/shm/f; echo fine") == "fine\n"


def test_output_counts_for_each_command(box):
    client = serve(box, max_output="1K")
    for _ in range(3):
        assert len(client.output("head -c 1024 /dev/zero")) == 1024
    for flood in ("head -c 1025 /dev/zero", "yes & yes >&2"):
        done = client.run(flood)
        assert (done.outcome, len(done.stdout + done.stderr)) == ((137, "output"), 1024)
    assert len(client.output("head -c 5000 /dev/zero", max_output=2**64 - 1)) == 5000
    assert client.call(status={}).processes == 0


FILL_DISK = "head -c 100M /dev/zero >>/tmp/large; exec sleep 600"


LOGGER = "echo; while read line; do echo $line >>/tmp/log; echo $line; done"
WRITERS = {
    "one file": FILL_DISK,
    "after its first process": "head -c 100M /dev/zero >/tmp/large & wait; exec sleep 600",
    "no name": "exec >/tmp/large; rm /tmp/large; head -c 100M /dev/zero; exec sleep 600",
    "written through": "head -c 100M /dev/zero >/through/large; exec sleep 600",
    "empty folders": "mkdir /tmp/large; cd /tmp/large; seq 20000 | xargs mkdir; exec sleep 600",
    "in a child": "trapbox run --disk 4M -- sh -c 'head -c 3M /dev/zero >/tmp/f; sleep 600' & " * 2 + "wait",
}


@pytest.mark.parametrize("writer", WRITERS)
def test_the_disk_limit_ends_the_writer_and_leaves_the_rest(box, writer):
    client = serve(box, disk="4M", rw=[f"{box.folder('through')}:/through"])
    client.write("work", b"precious")
    logger = client.launch(LOGGER, stdin=True)
    client.read_until(logger)
    for _ in range(2):
        call = client.launch(WRITERS[writer], timeout_ms=50_000)
        client.send(logger, input={"data": b"line\n"})
        assert client.finish(call).outcome == (137, "disk")
        assert client.output("rm -rf /tmp/large /through/large; cat work") == "precious"
        assert client.call(status={}).disk_bytes < 2 << 20
    client.feed(logger, [])
    assert (client.finish(logger).outcome, client.read("/tmp/log")) == ((0, "exited"), b"line\nline\n")


def test_writers_over_the_disk_limit_fail_and_get_no_further_and_further(box):
    client = serve(box, disk="10M")
    client.write("work", b"precious")
    assert client.run(FILL_DISK).outcome == (137, "disk")
    assert client.output("cat <<end\nsmall\nend") == "small\n"
    assert client.run("head -c 2M /dev/zero >/tmp/second").outcome == (137, "disk")
    assert b"No space left" in client.run("echo >/tmp/third").stderr
    append = "head -c 2M /dev/zero >>/tmp/large"
    assert [b"No space left" in client.run(append).stderr for _ in range(12)][-2:] == [True, True]
    assert client.output("rm /tmp/large; echo >/tmp/third; cat work") == "precious"


def test_a_writer_is_found_though_another_command_opened_its_file_later(box):
    client = serve(box, disk="4M")
    slowly = "for i in $(seq 100); do head -c 1M /dev/zero; sleep 0.01; done"
    writer = client.launch(f"exec 3>>/tmp/large; echo; read go; {slowly} >&3", stdin=True)
    client.read_until(writer)
    client.output("echo >>/tmp/large")
    client.feed(writer, [b"\n"])
    assert client.finish(writer).outcome == (137, "disk")


def test_commands_share_the_limit_on_processes(box):
    client = serve(box, pids=2)
    holders = [client.launch(["cat"], stdin=True) for _ in range(2)]
    with pytest.raises(Failure, match="--pids") as failure:
        client.run(["true"])
    assert failure.value.number == errno.EAGAIN
    client.feed(holders[0], [])
    client.finish(holders[0])
    wait_until(lambda: client.call(status={}).processes == 1)
    for _ in range(20):
        client.output(["true"])


def test_cpu_time_is_for_the_whole_sandbox(box):
    client = serve(box, cpu_time="200ms")
    done = client.run("while :; do :; done", timeout_ms=50_000)
    assert (done.outcome, done.exit.message) == ((137, "cpu-time"), "the sandbox has ended (cpu-time)")
    assert client.receive(0).ended.reason == "cpu-time"


def test_the_report_covers_all_commands(box):
    client = serve(box, report="report.json")
    client.output("echo one")
    client.output("echo two")
    client.call(stop={})
    report = json.loads((box.work / "report.json").read_text())
    assert (report["reason"], report["exit_code"], report["output_bytes"]) == ("stopped", 0, 8)
