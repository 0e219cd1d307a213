"""Whatever call of the supervisor's fails, the guest gets an error or the sandbox ends. See inject.c.

TRAPBOX_FAULT_SITES is how many sites each test tries, or "all". TRAPBOX_FAULT_SEED chooses them.
"""

import os
import random
import re
import resource
import shutil
import subprocess

import pytest

from cli.checks import PYTHON
from faults.stage import Stage
from support.box import Result

SITES = os.environ.get("TRAPBOX_FAULT_SITES", "6")
SEED = os.environ.get("TRAPBOX_FAULT_SEED", "1")
PATIENCE_SECONDS = 30
KILLED = 128 + 9

SETTINGS = {
    "direct": ([], ""),
    "proxied": (["--io", "proxied", "--max-output", "1M"], ""),
    "kept": (
        ["--keep", "kept", "--audit", "../home/audit", "--report", "../home/report"],
        "landlock,io_uring,openat2",
    ),
    "ptrace": (["--trap", "ptrace"], ""),
}


@pytest.fixture
def stage(box, compile_c):
    with Stage(box, compile_c) as stage:
        yield stage


def figure(done: Result, name: str) -> int:
    found = re.search(rf"^fault: {name} (\w+)$", done.stderr, re.MULTILINE)
    return int(found[1], 16) if found else 0


def run_with_fault(stage: Stage, faulty: str, setting: str, fault: str) -> Result:
    options, disabled = SETTINGS[setting]
    for folder in (stage.shared, stage.box.state):
        shutil.rmtree(folder)
        folder.mkdir(0o700)
    command = [faulty, "run", *stage.options(), *options, "--", stage.program, "once"]
    environment = {"TRAPBOX_FAULT": fault, "TRAPBOX_DISABLE": disabled}
    # A guest that was left behind would hold the output open, and so show as a hang.
    return stage.box.native(*command, env=environment, timeout=PATIENCE_SECONDS)


def flaws_of(stage: Stage, done: Result) -> list[str]:
    # The guest's own ways to fail: ld.so gives 127, and a program that cannot be mapped gets SIGSEGV.
    is_explained = done.returncode in (0, KILLED, 128 + 11) or (
        done.returncode in (125, 126, 127) and re.search("trapbox: |error while loading", done.stderr)
    )
    # Init shares the supervisor's table until its exec, so if it dies first, what it had opened stays there.
    init_died = re.search("cannot confine the command|before it started", done.stderr)
    signs = {
        f"status {done.returncode}": not is_explained,
        "descriptors were left open": figure(done, "leaked") and not init_died,
        "a sanitizer spoke": "Sanitizer" in done.stderr or "runtime error" in done.stderr,
    }
    if (stage.box.state / "sandboxes/kept").exists():
        diff = stage.box.command("diff", "kept")
        is_unborn = done.returncode == 125 and not done.stdout and "has never started" in diff.stderr
        signs["the kept sandbox cannot be read"] = diff.returncode and not is_unborn
    return stage.breaches(done) + [sign for sign, seen in signs.items() if seen]


def describe(box, faulty: str, done: Result) -> str:
    found = re.search(r"^fault: (?!sites|leaked)(\w+) (\w+)$", done.stderr, re.MULTILINE)
    place = found and box.native("addr2line", "-sipe", faulty, hex(int(found[2], 16) - 1)).stdout
    return " ".join(f"{place} {done.stderr[-600:]}".split())


@pytest.mark.parametrize("mode", ["once", "lasting", "kill"])
@pytest.mark.parametrize("setting", SETTINGS)
def test_a_fault_gives_an_error_or_ends_the_sandbox(stage, faulty, setting, mode):
    clean = run_with_fault(stage, faulty, setting, f"{mode}:0")
    assert (clean.stdout, flaws_of(stage, clean)) == ("done\n", []), clean.stderr
    sites = range(1, figure(clean, "sites") + 1)
    assert len(sites) > 300
    chosen = (
        sites
        if SITES == "all"
        else random.Random(SEED + setting + mode).sample(sites, min(int(SITES), len(sites)))
    )
    failures = []
    for site in chosen:
        try:
            done = run_with_fault(stage, faulty, setting, f"{mode}:{site}")
            flaws = flaws_of(stage, done)
        except AssertionError as error:
            done, flaws = (
                Result([], None, "", str(error).partition("stdout:")[2] or str(error)),
                ["a hang or a refused call"],
            )
        if flaws:
            failures.append(f"{mode}:{site} {flaws} {describe(stage.box, faulty, done)}")
            print(failures[-1], flush=True)
    print(f"{setting}, {mode}: {len(chosen)} of {len(sites)} sites")
    assert not failures


# Each process stays under the limit, so only measuring them together can tell.
EXCEED_TOGETHER = """
import contextlib, os, socket, sys, time

children = [os.fork() for _ in range(2)]
with contextlib.suppress(OSError):
    os.getpriority(77, 0)
    sockets = []
    while len(sockets) < int(sys.argv[1]):
        sockets.append(socket.socket())
held = b"x" * (12 << 20)
time.sleep(10)
print("unseen", flush=True)
"""


def test_memory_that_cannot_be_measured_ends_the_sandbox(box, faulty):
    command = [faulty, "run", "--memory", "40M", "--", PYTHON, "-c", EXCEED_TOGETHER, "0"]
    done = box.native(*command, env={"TRAPBOX_FAULT": "after:openat"})
    assert (done.returncode, done.stdout) == (125, "")
    assert "--memory cannot be measured" in done.stderr


def test_memory_is_measured_when_the_supervisor_is_short_of_descriptors(box):
    command = [box.binary, "run", "--memory", "40M", "--", PYTHON, "-c", EXCEED_TOGETHER, "100"]
    done = box.native("prlimit", "--nofile=100", *command)
    assert (done.returncode, done.stdout) == (KILLED, ""), done.stderr


READ_WHEN_TOLD = """
import errno, os, threading

def read():
    try:
        print(os.read(fd, 100), flush=True)
    except OSError as error:
        print(errno.errorcode[error.errno], flush=True)

fd = os.open("file", os.O_RDONLY)
os.dup2(fd, fd := 50)
print("ready", flush=True)
for _ in range(2):
    input()
    threading.Thread(target=read).start()
"""


def test_a_proxied_file_does_not_read_as_empty_when_descriptors_run_out(box):
    def read_with(limit):
        resource.prlimit(trapbox.pid, resource.RLIMIT_NOFILE, (limit, most))
        print(file=trapbox.stdin, flush=True)
        return trapbox.stdout.readline()

    (box.work / "file").write_text("contents")
    options = ["--io", "proxied", "--memory", "unlimited", "--disk", "unlimited"]
    trapbox = box.popen(*options, "--", PYTHON, "-c", READ_WHEN_TOLD, stdin=subprocess.PIPE)
    assert trapbox.stdout.readline() == "ready\n"
    most = resource.prlimit(trapbox.pid, resource.RLIMIT_NOFILE)[1]
    assert read_with(10) == "ENFILE\n"
    assert read_with(most) == "b'contents'\n"


@pytest.mark.parametrize("limit", range(8, 72, 9))
def test_few_descriptors_give_errors(stage, limit):
    command = [stage.box.binary, "run", *stage.options(), "--", stage.program, "once"]
    done = stage.box.native("prlimit", f"--nofile={limit}", *command, timeout=PATIENCE_SECONDS)
    assert flaws_of(stage, done) == [], done.stderr


@pytest.mark.parametrize("room", ["size=4k", "size=12k", "size=600k", "nr_inodes=6", "nr_inodes=14"])
def test_a_full_state_directory_gives_errors(stage, room):
    box = stage.box
    if box.native("unshare", "--mount", "true").returncode:
        pytest.skip("no mount namespace can be made here")
    script = f'mount -t tmpfs -o mode=700,{room} none "$TRAPBOX_STATE" && exec "$@"'
    command = [
        box.binary,
        "run",
        *stage.options(),
        "--keep",
        "kept",
        "--disk",
        "unlimited",
        "--",
        stage.program,
        "once",
    ]
    done = box.native("unshare", "--mount", "sh", "-c", script, "sh", *command, timeout=PATIENCE_SECONDS)
    assert flaws_of(stage, done) == [], done.stderr


def test_the_real_binary_has_none_of_this(box):
    assert b"TRAPBOX_FAULT" not in box.binary.read_bytes()
