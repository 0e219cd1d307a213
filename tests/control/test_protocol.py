"""The rules of the protocol, what breaking them gets, flow control, and the life of a served sandbox."""

import errno
import json
import random
import signal
import struct
import subprocess
import sys

import pytest

from cli.checks import output_of, plant
from control.client import (
    CHECKOUT,
    Failure,
    Request,
    connect,
    frame,
    is_alive,
    open_server,
    serve,
)
from support.waiting import wait_until

MAX_FRAME = 1 << 20


def failure_of(client, call):
    with pytest.raises(Failure) as failure:
        list(client.responses(call))
    return failure.value


def test_the_client_in_the_docs_works(box):
    example = (CHECKOUT / "docs/reference/protocol.md").read_text().split("```python")[1].split("```")[0]
    env = {"PATH": f"{box.binary.parent}:/usr/bin:/bin", "PYTHONPATH": str(CHECKOUT / "tests")}
    result = box.native(sys.executable, "-Bc", example.replace("control_pb2", "control.client"), env=env)
    assert output_of(result) == "42\n0 exited\n"


def test_bad_frames_get_errors_and_disturb_nothing(box):
    client = open_server(box)
    bad = [frame(b"\xff\xff\xff"), frame(bytes(MAX_FRAME + 1))]
    for greeted in (False, True):
        for data in bad:
            client.send_bytes(data)
            assert failure_of(client, 0).kind == "BAD_FRAME"
        if not greeted:
            assert failure_of(client, client.begin(status={})).kind == "BAD_REQUEST"
            command = client.hello({}).launch(["cat"], stdin=True)
    for call in (0, command):
        client.send(call, status={})
        assert failure_of(client, 0).kind == "BAD_REQUEST"
    assert failure_of(client, client.begin(hello={"version": 1})).kind == "BAD_REQUEST"
    noise = random.Random(8)
    client.send_bytes(b"".join(frame(noise.randbytes(noise.randrange(40))) for _ in range(200)))
    client.feed(command, [b"undisturbed"])
    assert client.finish(command).stdout == b"undisturbed"


def test_a_frame_may_come_a_byte_at_a_time_or_fill_the_limit(box):
    client = serve(box)
    for byte in frame(Request(id=50, status={}).SerializeToString()):
        client.send_bytes(bytes([byte]))
    assert client.receive(50).status.pid == client.process.pid

    def write(size):
        return Request(id=51, write_file={"path": b"f", "input": {"data": bytes(size), "end": True}})

    size = MAX_FRAME - (write(500_000).ByteSize() - 500_000)
    assert write(size).ByteSize() == MAX_FRAME
    client.send_bytes(frame(write(size).SerializeToString()))
    client.receive(51)
    assert client.call(stat={"path": b"f"}).size == size


def test_what_is_not_known_is_refused_and_not_passed_over(box):
    client = serve(box)
    unknown_field = b"\xfa\x7f\x00"
    client.send_bytes(frame(b"\x08\x07" + unknown_field))
    assert failure_of(client, 7).kind == "UNSUPPORTED"
    request = Request(id=8, exec={"arguments": [b"touch", b"ran"]})
    request.exec.MergeFromString(unknown_field)
    client.send_bytes(frame(request.SerializeToString()))
    assert failure_of(client, 8).kind == "UNSUPPORTED"
    assert client.list(".") == {}


@pytest.mark.parametrize(
    ("hello", "kind", "said"),
    [
        ({"version": 2}, "UNSUPPORTED", "speaks version 1 of the protocol, not 2"),
        ({"version": 1, "policy": '{"memroy": "1G"}'}, "BAD_POLICY", "did you mean memory"),
        ({"version": 1, "policy": "ro: [/nowhere]"}, "BAD_POLICY", "/nowhere: No such file"),
        ({"version": 1, "policy_file": b"absent.yaml"}, "BAD_POLICY", "absent.yaml: No such file"),
    ],
)
def test_a_sandbox_that_cannot_start_says_why_in_a_message(box, hello, kind, said):
    client = open_server(box)
    failure = failure_of(client, client.begin(hello=hello))
    assert (failure.kind, said in failure.message) == (kind, True), failure.message
    assert (client.process.wait(timeout=60), client.process.stderr.read()) == (125, b"")
    assert not list(box.state.glob("*/*"))


def test_the_policy_goes_on_the_file_and_that_on_the_defaults(box):
    plant(box, box.work, {"p.yaml": "env: {B: file, C: file}"})
    defaults = json.dumps({"env": dict.fromkeys("ABC", "default"), "no-workspace": True})
    client = open_server(box).hello({"env": {"C": "policy"}}, policy_file=b"p.yaml", defaults=defaults)
    assert client.output("echo $A $B $C") == "default file policy\n"
    assert (client.welcome.workdir, client.welcome.workspace) == (b"/work", b"")


def test_output_waits_for_credit_and_holds_up_no_other_call(box):
    client = serve(box)
    client.write("f", b"y\n" * 5000)
    for call in (
        client.launch(["cat", "f"], window=1000),
        client.begin(read_file={"path": b"f", "window": 1000}),
    ):
        received = 0
        while received < 1000:
            received += len(client.receive(call).output.data)
        assert client.output("echo other") == "other\n"
        assert (received, list(client.waiting[call])) == (1000, [])
        client.send(call, credit={"bytes": 9000})
        assert len(client.finish(call).stdout) == 9000


def test_input_past_the_window_ends_only_that_call(box):
    client = serve(box)
    call = client.launch("exec sleep 600", stdin=True)
    for _ in range(5):
        client.send(call, input={"data": bytes(client.welcome.input_window // 2)})
    assert failure_of(client, call).kind == "BAD_REQUEST"
    wait_until(lambda: client.call(status={}).processes == 0)


def test_open_calls_are_counted(box):
    client = serve(box)
    watches = [client.begin(watch={}) for _ in range(256)]
    assert failure_of(client, client.begin(status={})).number == errno.EAGAIN
    client.send(watches[0], cancel={})
    assert client.output("echo room") == "room\n"


def test_a_client_that_never_reads_holds_up_nobody_else(box, start):
    client = start(box, "s")
    deaf = connect(box, "s")
    deaf.launch(["yes"])
    deaf.send_bytes(struct.pack(">I", 2**32 - 1))
    wait_until(lambda: client.call(status={}).processes == 1)
    assert client.output("echo served") == "served\n"
    deaf.close()
    wait_until(lambda: client.call(status={}).processes == 0)


def test_a_client_that_falls_far_behind_loses_no_answer(box):
    client = serve(box)
    client.output("head -c 200000 /dev/zero | tr '\\0' x >f")
    patches = [client.begin(diff={"patch": True}) for _ in range(100)]
    assert all(len(client.finish(call).stdout) > 200_000 for call in patches)


def test_stop_answers_every_call_and_then_says_that_it_has_ended(box):
    client = serve(box)
    command, writing = client.launch("echo; exec sleep 600"), client.begin(write_file={"path": b"f"})
    client.read_until(command)
    client.call(stop={})
    assert not list(box.state.glob("*/*"))
    assert client.finish(command).outcome == (137, "stopped")
    assert failure_of(client, writing).kind == "ENDED"
    assert client.receive(0).ended.reason == "stopped"
    assert (client.reader.read(), client.process.wait(timeout=60)) == (b"", 0)


@pytest.mark.parametrize("ending", ["stdin", "stdout", "owner", "SIGTERM", "SIGKILL"])
def test_a_served_sandbox_does_not_outlive_its_owner(box, ending):
    owner = box.popen_native("sleep", "600")
    client = open_server(box).hello({}, owner_pid=owner.pid)
    guest = int(client.output("setsid sleep 600 & echo $!"))
    client.read_until(client.launch(["yes"]))
    if ending == "owner":
        owner.kill()
    elif ending.startswith("SIG"):
        client.process.send_signal(signal.Signals[ending])
    else:
        getattr(client.process, ending).close()
    client.process.wait(timeout=60)
    wait_until(lambda: not is_alive(guest))
    assert ending == "SIGKILL" or not list(box.state.glob("*/*"))


def test_an_owner_that_goes_while_the_sandbox_starts_is_noticed(box):
    hello = frame(Request(id=1, hello={"version": 1}).SerializeToString())
    assert box.command("serve", "--stdio", input=hello, stdout=subprocess.DEVNULL).returncode == 0
