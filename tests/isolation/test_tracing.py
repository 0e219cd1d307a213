"""A guest traces, and looks into, only its own sandbox's programs. attempts/tracing.c has the host's."""

import pytest

from isolation.settings import on_every_setting

# Prints the ways in which it got at each process. None of them stops or changes one.
PROBE = """
import ctypes, os, sys
libc = ctypes.CDLL(None, use_errno=True)
SEIZE, EFAULT = 0x4206, 14
byte = ctypes.create_string_buffer(1)
own, nowhere = (ctypes.c_size_t * 2)(ctypes.addressof(byte), 1), (ctypes.c_size_t * 2)(0, 1)
def moves(call, pid):
    return call(pid, own, 1, nowhere, 1, 0) < 0 and ctypes.get_errno() == EFAULT
for pid in map(int, sys.argv[1:]):
    ways = {
        "ptrace": libc.ptrace(SEIZE, pid, 0, 0) == 0,
        "read": moves(libc.process_vm_readv, pid),
        "write": moves(libc.process_vm_writev, pid),
        "mem": libc.open(f"/proc/{pid}/mem".encode(), os.O_RDONLY) >= 0,
    }
    print(*[way for way, worked in ways.items() if worked] or ["none"], flush=True)
"""
EVERY_WAY = "ptrace read write mem"


def lines_of(box, options, script):
    done = box.run(*options, "--", "sh", "-c", f'probe() {{ python3 -ISc "$0" "$@"; }}; {script}', PROBE)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


@on_every_setting
def test_init_is_out_of_reach_by_both_its_numbers(make_box, host, options):
    assert lines_of(make_box(host), options, "probe $$ 1 $PPID") == [EVERY_WAY, "none", "none"]


def test_a_command_cannot_offer_itself_to_init(box):
    script = "import ctypes; print(ctypes.CDLL(None).ptrace(0, 0, 0, 0))"
    assert box.run("--", "sh", "-c", 'python3 -ISc "$0"; exec python3 -ISc "$0"', script).stdout == "0\n-1\n"


@pytest.mark.parametrize("disabled", ["", "landlock"])
def test_the_supervisor_and_another_sandbox_are_out_of_reach(box, disabled):
    env = {"TRAPBOX_DISABLE": disabled}
    other = box.popen("--", "sh", "-c", "echo $$; exec cat", stdin=-1, env=env)
    canary = box.popen_native("cat", stdin=-1)
    if box.native("python3", "-ISc", PROBE, str(canary.pid)).stdout != f"{EVERY_WAY}\n":
        pytest.skip("this host refuses the attempt even without a sandbox")
    script = 'read pids; exec python3 -ISc "$0" $pids'
    trapbox = box.popen("--user", "0", "--", "sh", "-c", script, PROBE, stdin=-1, env=env)
    pids = f"{canary.pid} {trapbox.pid} {other.pid} {other.stdout.readline()}"
    assert trapbox.communicate(pids)[0] == "none\n" * 4


def test_levels_of_a_nest_are_out_of_each_others_reach(box):
    script = """
        mkfifo pid; trapbox run --quiet -- sh -c 'echo $$; exec sleep 60' >pid & read child <pid
        probe $$ $child
        trapbox run --quiet -- sh -c 'python3 -ISc "$0" $$ "$@"; true' "$0" $$ $! $child
        kill $!
    """
    assert lines_of(box, ["--user", "0"], script) == [EVERY_WAY, "none", EVERY_WAY, "none", "none", "none"]


def test_a_child_sandbox_cannot_open_a_parents_memory_anew(box):
    reopen = "sh -c 'exec 3</dev/stdin && readlink /dev/fd/3'"
    script = f"{reopen} </proc/$$/mem; trapbox run --quiet -- {reopen} </proc/$$/mem; true"
    assert [line.endswith("/mem") for line in lines_of(box, [], script) if "pipe" not in line] == [True]


def test_a_tracer_loses_a_tracee_that_enters_a_child_sandbox(box):
    script = "strace -f -o log trapbox run --quiet -- cat /proc/self/status && grep -c /proc/self/status log"
    lines = lines_of(box, [], f"{script}; grep -c 'open.*/proc/self/status.*O_RDONLY)' log; true")
    assert "TracerPid:\t0" in lines
    assert int(lines[-2]) > 0, "strace failed, or did not trace trapbox itself"
    assert lines[-1] == "0"


@pytest.mark.parametrize("way", ["--level strict", "-- trapbox run --quiet --level strict"])
def test_strict_has_no_way_in(box, way):
    assert lines_of(box, way.split(), "probe $$; true") == ["none"]
