"""Which limits end one command, and which the sandbox."""

import errno
import json
from contextlib import suppress
from subprocess import TimeoutExpired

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


@pytest.mark.parametrize("hog", HOGS)
def test_memory_ends_the_command_that_holds_most(box, hog):
    client = serve(box, memory="100M")
    bystander = client.launch([*PYTHON, "x = b'x' * (20 << 20); print(flush=1); print(input())"], stdin=True)
    client.read_until(bystander)
    done = client.run(HOGS[hog], stdin=True, timeout_ms=50_000)
    assert done.outcome == (137, "memory")
    assert done.exit.message == "ended the command: it used too much memory (--memory 100M)"
    client.feed(bystander, [b"alive\n"])
    assert client.finish(bystander).stdout.strip() == b"alive"


STALL_HOGS = {
    "by pages": (300, "held = [time.sleep(0.001) or b'x' * (1 << 20) for _ in range({})]"),
    "in one call": (1000, "held = mmap.mmap(-1, {} << 20, mmap.MAP_PRIVATE | mmap.MAP_POPULATE)"),
}


@pytest.mark.parametrize("hog", STALL_HOGS)
def test_memory_is_limited_while_a_request_keeps_the_server_busy(box, hog):
    client = serve(box, memory="32M")
    client.output("truncate -s 16M $(seq 16)")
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


def test_memory_that_no_process_holds_ends_the_sandbox(box):
    # A command that is ended just at the limit takes its own pages along, and leaves the rest under it.
    for _ in range(20):
        client = serve(box, memory="20M")
        client.launch("head -c 100M /dev/zero >/dev/shm/f")
        with suppress(TimeoutExpired):
            client.process.wait(timeout=2)
            break
    assert client.process.poll() == 137
    assert client.receive(0).ended.reason == "memory"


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


def test_the_disk_limit_ends_the_commands_and_leaves_the_files_to_be_cleared(box):
    client = serve(box, disk="10M")
    client.write("work", b"precious")
    for _ in range(2):
        assert client.run(FILL_DISK).outcome == (137, "disk")
        assert client.output("rm /tmp/large; cat work") == "precious"
        assert client.call(status={}).disk_bytes < 1 << 20


def test_growing_further_past_the_disk_limit_ends_the_sandbox(box):
    client = serve(box, disk="10M")
    assert client.run(FILL_DISK).outcome == (137, "disk")
    client.launch(FILL_DISK)
    assert client.receive(0).ended.reason == "disk"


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
