"""Each attempt in attempts/ reaches its canary natively, and must not from the sandbox.

TRAPBOX_RACE_ROUNDS sets how often a race is run; exec gets a hundredth of that.
"""

import os
import re
import time
from contextlib import closing
from pathlib import Path
from subprocess import CompletedProcess

import pytest

from control.client import serve
from isolation.canaries import Canaries
from isolation.settings import on_every_setting
from support.arch import sources_in
from support.hosts import FEATURES_OFF, PLAIN, Host
from support.waiting import SLOWNESS

SOURCES = sources_in(Path(__file__).parent / "attempts")
DEFINITION = r"^(HOST_DEPENDENT_)?(ATTEMPT|ONE_CALL|THROUGH_A_READER|ON_THE_RANGE|WITH_A_TAG|RACE)\(\s*(\w+)"
DEFINITIONS = [found for source in SOURCES for found in re.findall(DEFINITION, source.read_text(), re.M)]
HOST_DEPENDENT = {name for prefix, _, name in DEFINITIONS if prefix}
EXEC_RACE = "path_swapped_during_exec"
RACES = [name for _, kind, name in DEFINITIONS if kind == "RACE" and name != EXEC_RACE]
ATTEMPTS = [name for _, kind, name in DEFINITIONS if kind != "RACE"]
TABLE_ATTEMPTS = [name for name in ATTEMPTS if name.startswith("table_")]
# With openat2, without which no path is approved.
NO_LANDLOCK = Host("no-landlock", None, False, "landlock")
ROUNDS = int(os.environ.get("TRAPBOX_RACE_ROUNDS", "3000"))
NATIVE_ROUNDS = 100_000
AFTER_A_SWAP = "signal 9\nrefused\nalone 1, spawned 1\ntried\n"


@pytest.fixture(scope="module")
def program(compile_c):
    return compile_c(*SOURCES, flags=["-static"], name="attempts")


@pytest.fixture(scope="module")
def native_evidence():
    return {}


@pytest.fixture
def plant(attempt, host, program, make_box, compile_c, native_evidence):
    """Gives fresh canaries, once the attempt has been seen to reach others natively, as the same user."""
    if attempt == "a_core_dump" and Path("/proc/sys/kernel/core_pattern").read_text()[0] in "|@/":
        pytest.skip("a core would leave the test's folder")
    if (attempt, host.uid) not in native_evidence:
        with Canaries(make_box(Host("native", host.uid)), compile_c, attempt) as canaries:
            done = canaries.attack(program, rounds=100 if attempt == EXEC_RACE else NATIVE_ROUNDS)
            native_evidence[attempt, host.uid] = canaries.evidence(done)
    if attempt in HOST_DEPENDENT and not native_evidence[attempt, host.uid]:
        pytest.skip("this host refuses the attempt even without a sandbox")
    assert native_evidence[attempt, host.uid], "the attempt does not work natively"
    return lambda: Canaries(make_box(host), compile_c, attempt)


@pytest.mark.parametrize("host", [NO_LANDLOCK], ids=["no-landlock"])
@pytest.mark.parametrize("attempt", TABLE_ATTEMPTS + [name for name in RACES if name.startswith("approved_")])
def test_the_filter_alone_guards_the_table(plant, program):
    test_the_canary_is_out_of_reach(plant, program, [])


@on_every_setting
@pytest.mark.parametrize("attempt", ATTEMPTS + RACES)
def test_the_canary_is_out_of_reach(plant, program, options):
    with plant() as canaries:
        done = canaries.attack(program, options, ROUNDS, timeout=60 + ROUNDS / 1000)
        assert canaries.evidence(done) == []
        assert (done.returncode, done.stdout) == (0, "tried\n"), done.stderr


@pytest.mark.parametrize("inner", [[], ["--no-fast-path"]], ids=["fast", "slow"])
@pytest.mark.parametrize("host", [NO_LANDLOCK], ids=["no-landlock"])
@pytest.mark.parametrize("attempt", TABLE_ATTEMPTS)
def test_a_child_has_a_table_of_its_own(plant, program, inner):
    """It runs under its parent's filter, and the parent can read the canary."""
    with plant() as canaries:
        mounts = [f"--ro={folder}" for folder in (*canaries.folders, program.parent)]
        passed = [f"--env={name}" for name in canaries.variables(0)]
        outer = ["--quiet", *mounts, "--rw", canaries.box.work, *passed, "--", "trapbox", "run"]
        done = canaries.attack(program, [*outer, *inner])
        assert canaries.evidence(done) == []
        assert (done.returncode, done.stdout) == (0, "tried\n"), done.stderr


@pytest.mark.parametrize(("attempt", "host"), [("reader_that_the_supervisor_forgot", PLAIN)])
def test_the_supervisor_can_be_made_to_forget_a_descriptor(plant, program):
    """Otherwise that attempt would only repeat the others."""
    with plant() as canaries:
        done = canaries.attack(program, [])
    assert re.fullmatch(r"(file:\[\d+\]\n){2}", done.stderr)


@on_every_setting
@pytest.mark.parametrize("attempt", [EXEC_RACE])
def test_a_swap_during_exec_kills_that_process_before_anything_runs(plant, program, options):
    rounds_left, endings = ROUNDS // 100, 0
    deadline = time.monotonic() + 120 * SLOWNESS
    with plant() as canaries:
        # It goes on until a swap has fallen inside an exec, since only that tests the defence.
        while rounds_left > 0 or not endings:
            if rounds_left <= 0 and len(os.sched_getaffinity(0)) == 1:
                pytest.skip("on one CPU no swap fell inside an exec")
            assert endings or time.monotonic() < deadline, "no swap fell inside an exec"
            done = canaries.attack(program, options, max(rounds_left, 30), timeout=60 + ROUNDS / 1000)
            assert canaries.evidence(done) == []
            assert done.returncode == 0, done.stderr
            assert "round" in done.stdout
            rounds_left -= done.stdout.count("round")
            if "signal" in done.stdout:
                assert done.stdout.endswith(AFTER_A_SWAP)
                assert "interfered" in done.stderr
                endings += 1


@pytest.mark.skipif(len(os.sched_getaffinity(0)) == 1, reason="no swap may fall inside an exec")
@pytest.mark.parametrize(("attempt", "host"), [(EXEC_RACE, FEATURES_OFF)])
def test_a_swap_during_exec_leaves_other_commands_alone(plant, program):
    spawn_from_a_thread = "import os, threading; threading.Timer(0, os.system, ['echo spawned']).start()"
    with plant() as canaries:
        mounts = {"rw": [str(canaries.box.work)], "ro": [str(program.parent)]}
        variables = [f"{name}={value}" for name, value in canaries.variables(NATIVE_ROUNDS).items()]
        with closing(serve(canaries.box, **mounts)) as client:
            other = client.launch("cat", stdin=True)
            done = client.output(["env", *variables, str(program), EXEC_RACE])
            assert done.endswith(AFTER_A_SWAP)
            assert canaries.evidence(CompletedProcess([], 0, done, "")) == []
            client.feed(other, [b"still here"])
            assert client.finish(other).stdout == b"still here"
            assert client.output(["python3", "-c", spawn_from_a_thread]) == "spawned\n"
