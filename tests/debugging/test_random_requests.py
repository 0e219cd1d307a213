"""Random ptrace requests neither hurt the supervisor nor get a call past it.

TRAPBOX_TEST_ROUNDS says how many seeds are tried.
"""

import os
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

    def attempt(*options):
        script = ['"$@" && echo alive', "sh", program, str(seed), str(STEPS), canary]
        limits = ["--quiet", "--pids=200", "--memory=1G", "--ro", program.parent]
        command = [box.binary, "run", *limits, *options, "--", "sh", "-c", *script]
        return box.native(*APART, *command, env={"TRAPBOX_DISABLE": "landlock"})

    if (seed, option) == (0, "--trap=notify"):
        assert "reached" in attempt(option, "--ro", canary.parent).stdout
    done = attempt(option)
    assert "reached" not in done.stdout
    assert (done.returncode, done.stdout.split()[-1:]) == (0, ["alive"]), done.stderr
    assert "trapbox" not in done.stderr
    assert int(done.stdout.split()[-2]) > STEPS / 20
