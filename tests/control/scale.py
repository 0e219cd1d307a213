"""A gigabyte in each direction, and ten thousand commands. `./dev test control` runs these."""

import os
import re
from pathlib import Path

from cli.checks import output_of
from control.client import open_server
from support.waiting import wait_until

GIGABYTE = 1 << 30
MAX_RESIDENT = 100_000_000
MEASURED = ["/usr/bin/time", "-f", "peak %M"]


def memory_of(pid, field):
    return int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) << 10


def test_a_gigabyte_goes_in_out_and_through_stdout(box, start):
    supervisor = start(box, "s", "--disk", "2G").call(status={}).pid
    source = f"seq inf | head -c {GIGABYTE}"
    checksum = output_of(box.native("sh", "-c", f"{source} | cksum", timeout=600))
    for pipeline in (
        f'{source} | "$@" cp - s:/tmp/f && "$4" exec s sh -c "cksum </tmp/f"',
        '"$@" cp s:/tmp/f out && cksum <out && rm out',
        '"$@" exec s cat /tmp/f | cksum',
        f'{source} | "$@" exec s cksum',
    ):
        result = box.native("sh", "-c", pipeline, "-", *MEASURED, box.binary, timeout=600)
        assert output_of(result) == checksum
        client = int(result.stderr.split()[-1]) << 10
        print(f"client {client >> 20} MiB, supervisor {memory_of(supervisor, 'VmHWM') >> 20} MiB: {pipeline}")
        assert client < MAX_RESIDENT
    assert memory_of(supervisor, "VmHWM") < MAX_RESIDENT


def test_ten_thousand_commands_leak_nothing(box):
    client = open_server(box, timeout=900).hello({"pids": 8})
    supervisor = client.process.pid
    kinds = [
        (["true"], {}, 0),
        ("echo out; : >/usr/denied", {}, 2),
        (["no-such-program"], {}, 127),
        (["sleep", "600"], {"timeout_ms": 1}, 124),
        (["echo"], {"terminal": {}}, 0),
        ("true & true", {"stdin": True}, 0),
        (["true"], {"environment": [b"A=b"], "workdir": b"/tmp"}, 0),
        (["yes"], {"max_output": 10}, 137),
    ]

    def held_after(count):
        for number in range(count):
            command, fields, code = kinds[number % len(kinds)]
            assert client.run(command, **fields).exit.exit_code == code
        wait_until(lambda: client.call(status={}).processes == 0)
        client.output(["true"])
        init = Path(f"/proc/{supervisor}/task/{supervisor}/children").read_text().split()[-1]
        wait_until(lambda: not Path(f"/proc/{init}/task/{init}/children").read_text())
        files = sum(1 for _ in box.state.rglob("*"))
        return len(os.listdir(f"/proc/{supervisor}/fd")), files, memory_of(supervisor, "RssAnon")

    before, after = held_after(2000), held_after(10_000)
    print(f"descriptors, files and bytes: {before}, then {after}")
    # A few descriptors of folders are cached, and come and go.
    assert after[0] <= before[0] + 8
    assert after[1] == before[1]
    assert after[2] - before[2] < 256 << 10
