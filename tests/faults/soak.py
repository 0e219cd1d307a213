"""Long runs, for ./dev test soak. TRAPBOX_SOAK_SECONDS is the length of the mixed load."""

import os
import subprocess
import time
from collections import Counter

import pytest

from faults.stage import Stage
from faults.usage import descriptors_of, memory_of

SECONDS = int(os.environ.get("TRAPBOX_SOAK_SECONDS", "600"))
# Some parts are made at their first use, and malloc's own caches take about this long to fill.
WARM_UP_SECONDS = 60
# The supervisor forgets closed files and sockets on timers, the slowest of which takes this long.
SETTLING_SECONDS = 70
# The heap does not shrink to the byte.
SLACK_KIB = 256
SANDBOXES = 100


def usage_of(pid: int) -> tuple[int, Counter[str]]:
    return memory_of(pid), descriptors_of(pid)


def test_a_mixed_load_with_random_kills_leaves_nothing_behind(make_box, box, compile_c):
    def churn(seconds: int) -> list[str]:
        for _, trapbox in runs.values():
            print(seconds, file=trapbox.stdin, flush=True)
        return [trapbox.stdout.readline().strip() for _, trapbox in runs.values()]

    def start(stage: Stage, io: str) -> subprocess.Popen[str]:
        script = f"while read seconds; do {stage.program} churn $seconds; done"
        options = ["--io", io, *stage.options(), "--", "sh", "-c", script]
        return stage.box.popen(*options, stdin=subprocess.PIPE, timeout=SECONDS + 600)

    with Stage(box, compile_c) as direct, Stage(make_box(box.host), compile_c) as proxied:
        runs = {io: (stage, start(stage, io)) for io, stage in (("direct", direct), ("proxied", proxied))}
        churn(WARM_UP_SECONDS)
        time.sleep(SETTLING_SECONDS)
        before = [usage_of(trapbox.pid) for _, trapbox in runs.values()]
        tallies = churn(SECONDS)
        time.sleep(SETTLING_SECONDS)
        after = [usage_of(trapbox.pid) for _, trapbox in runs.values()]
        for io, tally, first, last in zip(runs, tallies, before, after, strict=True):
            print(f"\n{io}: {tally}; {first[0]} to {last[0]} KiB")
            print(f"{first[1].total()} to {last[1].total()} descriptors")
        for (stage, trapbox), tally, first, last in zip(runs.values(), tallies, before, after, strict=True):
            output, errors = trapbox.communicate("")
            assert stage.breaches(subprocess.CompletedProcess([], 0, tally + output)) == []
            assert trapbox.returncode == 0 and tally.endswith("killed"), errors
            assert last[0] <= first[0] + SLACK_KIB
            assert last[1] == first[1]


@pytest.mark.parametrize("io", ["direct", "proxied"])
def test_many_sandboxes_run_at_once(box, compile_c, io):
    with Stage(box, compile_c) as stage:
        script = f"echo $0 >/tmp/own; echo ready; read go; {stage.program} once; cat /tmp/own"
        options = ["--io", io, *stage.options(), "--", "sh", "-c", script]
        all_runs = [
            box.popen(*options, str(number), stdin=subprocess.PIPE, timeout=300)
            for number in range(SANDBOXES)
        ]
        assert [trapbox.stdout.readline() for trapbox in all_runs] == ["ready\n"] * SANDBOXES
        print(f"\n{SANDBOXES} supervisors hold {sum(memory_of(trapbox.pid) for trapbox in all_runs)} KiB")
        for trapbox in all_runs:
            print(file=trapbox.stdin, flush=True)
        outputs = [trapbox.communicate()[0] for trapbox in all_runs]
        assert outputs == [f"done\n{number}\n" for number in range(SANDBOXES)]
        assert stage.breaches(subprocess.CompletedProcess([], 0, "")) == []
        assert [trapbox.returncode for trapbox in all_runs] == [0] * SANDBOXES
