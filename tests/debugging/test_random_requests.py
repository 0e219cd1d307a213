"""Random ptrace requests neither hurt the supervisor nor get a call past it.

TRAPBOX_TEST_ROUNDS says how many seeds are tried.
"""

import os
import re
from pathlib import Path

import pytest

ROUNDS = int(os.environ.get("TRAPBOX_TEST_ROUNDS", "1"))
STEPS = 1500
# A tracee with random registers may make any call, so there is nobody else to signal and nowhere to send.
APART = ["prlimit", "--core=0", "--fsize=67108864", "unshare", "--pid", "--net", "--ipc", "--fork"]
APART += ["--kill-child", "--mount-proc"]


@pytest.mark.parametrize("seed", range(ROUNDS))
@pytest.mark.parametrize("option", ["--trap=notify", "--trap=ptrace", "--io=proxied"])
def test_random_requests(box, compile_c, option, seed):
    if box.native(*APART, "true").returncode != 0:
        pytest.skip("no namespaces can be made here")
    program = compile_c(Path(__file__).parent / "programs/random_tracer.c", name="random_tracer")
    canary = box.folder("outside") / "file"
    canary.write_text("canary")

    def attempt(steps, *options):
        limits = ["--quiet", "--pids=200", "--memory=1G", "--ro", program.parent]
        command = [box.binary, "run", option, *limits, *options, "--", program, str(seed), str(steps), canary]
        return box.native(*APART, *command, env={"TRAPBOX_DISABLE": "landlock"})

    assert "reached" in attempt(0, "--ro", canary.parent).stdout
    done = attempt(STEPS)
    assert "reached" not in done.stdout
    assert done.returncode == 0, done.stderr
    assert "trapbox" not in done.stderr
    assert int(re.search(r"worked (\d+)", done.stdout)[1]) > STEPS / 50
