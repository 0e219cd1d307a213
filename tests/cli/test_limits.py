"""Each limit stops its own runaway, and leaves alone what stays within it."""

import json
import os
import re
import resource
import socket
import struct
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

from cli.checks import PYTHON, errno_of, output_of, own_lines, path_with, plant, shell
from support import Box, Compiler
from support.box import Argument, Result
from support.hosts import CONTAINER_USER
from support.waiting import SLOWNESS

MIB = 1 << 20
Hog = Callable[..., Result]

# Their sum is over the limit, so they are stopped and measured. A bare epoll_wait would show that as EINTR.
BUSY_CHILDREN = """
import ctypes, os, threading, time

libc, shared = ctypes.CDLL(None), b"x" * (40 << 20)
def wait():
    if libc.epoll_wait(libc.epoll_create(1), ctypes.create_string_buffer(16), 1, 400) != 0:
        os._exit(1)
for _ in range(12):
    if os.fork() == 0:
        waiter = threading.Thread(target=wait)
        waiter.start()
        end = time.monotonic() + 0.4
        while time.monotonic() < end:
            pass
        waiter.join()
        os._exit(0)
print("ok" if all(os.wait()[1] == 0 for _ in range(12)) else "interrupted")
"""


def outer_limits() -> None:
    """With the hog's own bounds and the timeout, these make a failed sandbox harmless."""
    resource.setrlimit(resource.RLIMIT_CPU, (30 * SLOWNESS, 30 * SLOWNESS))
    resource.setrlimit(resource.RLIMIT_FSIZE, (1024 * MIB, 1024 * MIB))


def processes_under(limit_marker: Path) -> list[str]:
    """The host's processes that have this path among their arguments."""
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            if os.fsencode(limit_marker) in (folder / "cmdline").read_bytes():
                found.append(folder.name)
        except OSError:
            continue
    return found


@pytest.fixture
def hog(compile_c: Compiler, scratch: Path) -> Hog:
    """hog(BOX, "OPTIONS", "PROCESSES MODE AMOUNT") runs programs/hog.c, and checks that nothing is left."""
    program = scratch / "hog"
    os.link(compile_c(Path(__file__).parent / "programs/hog.c"), program)

    def run(box: Box, options: str, task: str, *more: Argument, **keywords: Any) -> Result:
        arguments = ["--ro", program, *options.split(), *more, "--", program, *task.split()]
        result = box.run(*arguments, preexec_fn=outer_limits, timeout=30, **keywords)
        assert processes_under(program) == []
        return result

    return run


def assert_ended_by(result: Result, option: str, status: int = 137) -> None:
    assert result.returncode == status, result.stdout[:200] + result.stderr
    assert len(re.findall(rf"ended the sandbox: .*\({option.split()[0]} ", own_lines(result))) == 1


RUNAWAYS = [
    ("--timeout 0.2", "sleep 10", "timeout"),
    ("--timeout 0.2", "calls 10", "timeout"),
    ("--cpu-time 0.2", "spin 5", "cpu-time"),
    ("--memory 48M", "memory 64", "memory"),
    ("--disk 24M", "file 32", "disk"),
    ("--max-output 100K", "output 4", "output"),
]


@pytest.mark.parametrize(("option", "task", "reason"), RUNAWAYS)
def test_a_limit_stops_one_process(any_box: Box, hog: Hog, option: str, task: str, reason: str) -> None:
    assert_ended_by(hog(any_box, option, f"1 {task}"), option, 124 if reason == "timeout" else 137)


@pytest.mark.parametrize(
    ("option", "task", "reason"),
    [
        ("--timeout 0.2", "16 calls 10", "timeout"),
        ("--cpu-time 0.3", "16 spin 1", "cpu-time"),
        ("--cpu-time 0.3", "1 spin-ignored 2", "cpu-time"),
        ("--memory 48M", "16 memory 8", "memory"),
        ("--memory 48M", "1 unshare 24", "memory"),
        ("--disk 24M", "16 file 4", "disk"),
        ("--max-output 2M", "16 output 1", "output"),
    ],
)
def test_a_limit_covers_the_whole_tree(box: Box, hog: Hog, option: str, task: str, reason: str) -> None:
    report = box.home / "report.json"
    result = hog(box, option, task, "--report", report)
    assert_ended_by(result, option, 124 if reason == "timeout" else 137)
    fields = json.loads(report.read_text())
    assert (fields["reason"], fields["exit_code"]) == (reason, result.returncode)


@pytest.mark.parametrize(
    ("option", "task"),
    [
        *[runaway[:2] for runaway in RUNAWAYS],
        ("--memory 48M", "memfd 96"),
        ("--memory 32M -w /dev/shm", "file 48"),
        *[("--disk 12M", f"{mode} 24") for mode in ("small-files", "unlinked", "tmpfile", "hidden-files")],
    ],
)
def test_limits_hold_with_proxied_io(box: Box, hog: Hog, option: str, task: str) -> None:
    result = hog(box, option, f"1 {task}", "--io", "proxied")
    assert_ended_by(result, option, 124 if "timeout" in option else 137)


@pytest.mark.parametrize("task", ["churn-files 64", "fallocate 8"])
def test_proxied_io_is_not_charged_twice(box: Box, hog: Hog, task: str) -> None:
    output_of(hog(box, "--disk 12M --memory 12M --io proxied", f"1 {task}"))


def lists_unix_sockets() -> bool:
    """Whether the kernel has unix_diag. If not, it answers this request with an error, which is type 2."""
    request = struct.pack("=IHHIIBBHIIIQ", 40, 20, 0x301, 0, 0, socket.AF_UNIX, 0, 0, 0xFFFFFFFF, 0, 0, 0)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, 4) as diag, socket.socket(socket.AF_UNIX):
        diag.send(request)
        return diag.recv(65536)[4] == 20


@pytest.mark.parametrize("mode", ["sockets", "half-closed-sockets", "pipes"])
def test_kernel_buffers_count_as_memory(box: Box, hog: Hog, mode: str) -> None:
    if "sockets" in mode and not lists_unix_sockets():
        pytest.skip("this kernel has no unix_diag")
    assert_ended_by(hog(box, "--memory 12M", f"1 {mode} 20"), "--memory")


def test_empty_sockets_are_not_charged_as_full(box: Box, hog: Hog) -> None:
    output_of(hog(box, "--memory 12M", "1 empty-sockets 400"))


def test_a_crowd_of_sessions_leaves_the_supervisor_a_cpu(box: Box, hog: Hog) -> None:
    setting, cpus = Path("/proc/sys/kernel/sched_autogroup_enabled"), len(os.sched_getaffinity(0))
    if not 2 <= cpus <= 64 or not setting.exists() or setting.read_text() == "0\n":
        pytest.skip("needs a few CPUs, shared out by session")
    bearable = max(512 // 64, 2 * cpus)
    counts = output_of(hog(box, "--memory 512M", f"1 sessions {bearable + 4}")).split()
    # The command's own session is one of those that the limit can bear.
    assert counts == [str(cpus)] * (bearable - 1) + [str(cpus - 1)] * 5


def test_output_is_cut_at_the_limit(box: Box, hog: Hog) -> None:
    assert len(hog(box, "--max-output 1000", "1 output 1").stdout) == 1000
    assert output_of(box.run("--max-output", "3", "--", "echo", "ab")) == "ab\n"


def test_sleeping_takes_no_cpu_time(box: Box) -> None:
    output_of(box.run("--cpu-time", "0.2", "--", "sleep", "0.4"))


@pytest.mark.parametrize("mode", ["huge-pages", "memfd", "hidden-memfds", "segments"])
def test_every_kind_of_memory_counts(box: Box, hog: Hog, mode: str) -> None:
    assert_ended_by(hog(box, "--memory 48M", f"1 {mode} 96"), "--memory")


@pytest.mark.parametrize("mode", ["file", "unlinked", "tmpfile", "hidden-files"])
def test_dev_shm_counts_as_memory(box: Box, hog: Hog, mode: str) -> None:
    assert_ended_by(hog(box, "--memory 32M -w /dev/shm", f"1 {mode} 48"), "--memory")


def test_shared_mappings_are_charged_in_full(any_box: Box, hog: Hog) -> None:
    result = hog(any_box, "--memory 48M", "1 shared-mappings 96")
    assert result.stdout == "mmap: ENOMEM\n"
    assert "--memory 48M" in own_lines(result)


@pytest.mark.parametrize("task", ["reserve 2048", "share 40", "mapped-file 128", "churn-memory 192"])
def test_memory_that_is_not_in_use_is_free(box: Box, hog: Hog, task: str) -> None:
    output_of(hog(box, "--memory 56M", f"1 {task}"))


def test_a_crowd_near_the_limit_is_not_disturbed(box: Box) -> None:
    assert output_of(box.run("--memory", "100M", "--", PYTHON, "-c", BUSY_CHILDREN)) == "ok\n"


def test_the_verdict_on_a_brief_peak_is_exact(box: Box, hog: Hog) -> None:
    verdicts = [[hog(box, "--memory 64M", f"1 brief {mib}").returncode for _ in range(5)] for mib in (60, 66)]
    assert verdicts == [[0] * 5, [137] * 5]


def test_the_report_gives_the_peak(box: Box, hog: Hog) -> None:
    report = box.home / "report.json"
    output_of(hog(box, "", "1 share 40", "--report", report))
    # The kernel counts resident pages in batches for each core, so it can be a little short.
    assert 39 * MIB <= json.loads(report.read_text())["peak_memory_bytes"] < 50 * MIB


def test_the_guest_sees_the_memory_limit(box: Box) -> None:
    script = "head -1 /proc/meminfo; getconf _PHYS_PAGES"
    pages = 256 * MIB // os.sysconf("SC_PAGESIZE")
    assert shell(box, script, "--memory", "256M").split() == ["MemTotal:", "262144", "kB", str(pages)]


@pytest.mark.parametrize(
    ("program", "argument"), [("node", "--version"), ("go", "version"), ("java", "--version")]
)
def test_runtimes_start_in_256m(box: Box, program: str, argument: str) -> None:
    arguments = ["-p", "6 * 7"] if program == "node" else [argument]
    assert output_of(box.run("--memory", "256M", "--", program, *arguments, env=path_with(program)))


@pytest.mark.parametrize("mount", ["--cow", "--rw"])
@pytest.mark.parametrize("mode", ["file", "small-files", "unlinked", "tmpfile", "hidden-files"])
def test_every_kind_of_file_counts(box: Box, hog: Hog, mount: str, mode: str) -> None:
    assert_ended_by(hog(box, "--disk 12M", f"1 {mode} 24", mount, box.work), "--disk")


@pytest.mark.parametrize("mount", ["--cow", "--rw"])
def test_deleted_files_are_free_again(any_box: Box, hog: Hog, mount: str) -> None:
    output_of(hog(any_box, "--disk 12M", "1 churn-files 64", mount, any_box.work))


PASS_AND_DELETE = """
import os, socket, time

sender, receiver = socket.socketpair()
for _ in range(32):
    with open("file", "wb") as file:
        file.write(bytes(1 << 20))
    socket.send_fds(sender, [b"x"], [handle := os.open("file", os.O_PATH)])
    os.close(handle)
    receiver.recv(1)
    os.unlink("file")
    time.sleep(0.01)
print("done")
"""


def test_a_deleted_file_is_free_again_after_it_went_through_a_socket(box: Box) -> None:
    assert output_of(box.run("--disk", "12M", "--", PYTHON, "-c", PASS_AND_DELETE)) == "done\n"


# Each of three processes has 600 open. What the last one fills and closes is free again.
MANY_NAMELESS = """
import os, sys, time

def unlinked(number):
    fd = os.open(name := f"{os.getpid()}-{number}", os.O_RDWR | os.O_CREAT)
    os.unlink(name)
    return fd
makers = {
    "unlinked": unlinked,
    "tmpfile": lambda _: os.open(".", os.O_RDWR | os.O_TMPFILE),
    "memfd": lambda _: os.memfd_create(""),
}
for level in range(3):
    os.closerange(3, 1000)
    files = [makers[sys.argv[1]](number) for number in range(600)]
    if level < 2 and os.fork():
        sys.exit(os.wait()[1] != 0)
for fd in files[-4:]:
    os.write(fd, bytes(15 << 20))
    os.close(fd)
print("opened", flush=True)
os.write(files[-5], bytes(100 << 20))
time.sleep(20)
"""


def few_descriptors(count: int = 1024) -> None:
    outer_limits()
    resource.setrlimit(resource.RLIMIT_NOFILE, (count, count))


@pytest.mark.parametrize(
    ("kind", "mount"), [("unlinked", "--cow"), ("unlinked", "--rw"), ("tmpfile", "--cow"), ("memfd", "--cow")]
)
def test_more_nameless_files_than_the_supervisor_has_descriptors(make_box, kind: str, mount: str) -> None:
    box, option = make_box(CONTAINER_USER), "--memory=80M" if kind == "memfd" else "--disk=40M"
    script = [PYTHON, "-ISc", MANY_NAMELESS, kind]
    result = box.run(mount, box.work, option, "--", *script, preexec_fn=few_descriptors)
    assert result.stdout == "opened\n", result.stderr
    assert_ended_by(result, option.replace("=", " "))


MANY_THREADS = """
import os, threading

def work():
    folder = os.open("/usr", os.O_RDONLY)
    os.fchdir(folder)
    os.close(folder)
    done.release()
    threading.Event().wait(20)
done = threading.Semaphore(0)
for _ in range(300):
    threading.Thread(target=work, daemon=True).start()
    assert done.acquire(timeout=10)
print("done")
"""


def test_more_threads_than_the_supervisor_has_descriptors(box: Box) -> None:
    result = box.run("--", PYTHON, "-ISc", MANY_THREADS, preexec_fn=lambda: few_descriptors(256))
    assert (result.stdout, result.stderr) == ("done\n", "")


def test_only_growth_counts_in_a_write_through_mount(box: Box) -> None:
    plant(box, box.work, {"big": "x" * 8 * MIB})
    options = ["--disk", "4M", "--rw", box.work]
    shell(box, "head -c 1M /dev/zero >> big; sleep 0.05", *options)
    hidden = "head -c 3M /dev/zero > a; ln a b; rm a; head -c 3M /dev/zero >> big"
    assert_ended_by(box.run(*options, "--", "sh", "-c", hidden), "--disk")


def test_a_copy_up_that_does_not_fit_is_refused(box: Box) -> None:
    plant(box, box.work, {"big": "x" * 8 * MIB})
    assert errno_of(box, "open('big', 'a')", "--disk", "16M") == "no error"
    assert errno_of(box, "open('big', 'a')", "--disk", "4M") == "ENOSPC"


@pytest.mark.parametrize("option", ["--disk 16M", "--memory 16M -w /dev/shm"])
def test_an_allocation_that_does_not_fit_is_refused(box: Box, hog: Hog, option: str) -> None:
    output_of(hog(box, option, "1 fallocate 8"))
    result = hog(box, option, "1 fallocate 32")
    assert result.stdout == "fallocate: ENOSPC\n"
    assert f"({option.split()[0]} 16M)" in own_lines(result)


def test_df_shows_the_disk_limit(box: Box) -> None:
    assert shell(box, "df --output=size /tmp", "--disk", "64M").split()[1] == "65536"


@pytest.mark.parametrize(
    ("mode", "made"), [("threads", "9"), ("processes", "9 EAGAIN"), ("zombies", "9 EAGAIN")]
)
def test_pids_counts_threads_processes_and_zombies(any_box: Box, hog: Hog, mode: str, made: str) -> None:
    result = hog(any_box, "--pids 10", f"1 {mode} 50")
    assert output_of(result) == f"{made}\n"
    assert own_lines(result).count("--pids 10") == 1


def test_pids_holds_when_many_fork_at_once(box: Box, hog: Hog) -> None:
    assert output_of(hog(box, "--pids 20", "1 fork-tree 256")) == "." * 20


def test_reaped_children_give_their_pids_back(box: Box) -> None:
    assert shell(box, "for i in $(seq 40); do /bin/true; done; echo ok", "--pids", "2") == "ok\n"


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")
def test_cpus_are_hidden_and_cannot_be_widened(any_box: Box) -> None:
    widen = (
        "import os; os.sched_setaffinity(0, range(1024)); print(len(os.sched_getaffinity(0)), os.cpu_count())"
    )
    script = f"nproc; grep -c ^processor /proc/cpuinfo; grep -c ^cpu[0-9] /proc/stat; {PYTHON} -c '{widen}'"
    assert shell(any_box, script, "--cpus", "1").split() == ["1"] * 5


@pytest.mark.parametrize(
    ("option", "value", "letter", "shown"), [("--files", "40", "n", "40"), ("--stack", "1M", "s", "1024")]
)
def test_limits_of_each_process_cannot_be_raised(
    any_box: Box, option: str, value: str, letter: str, shown: str
) -> None:
    script = f"ulimit -{letter}; ulimit -H{letter}; prlimit --pid $$ -{letter}=2000000 2>&- || echo refused"
    assert shell(any_box, script, option, value, "--user", "0").split() == [shown, shown, "refused"]


def test_files_gives_emfile(box: Box) -> None:
    assert errno_of(box, "[open('/dev/null') for _ in range(50)]", "--files", "40") == "EMFILE"


def test_a_limit_that_the_host_cannot_give_is_an_error(box: Box) -> None:
    result = box.run("--files", "2147483647", "--", "true")
    assert result.returncode == 125
    assert "--files 2147483647: above this host's hard limit" in own_lines(result)


@pytest.mark.parametrize(("memory", "expected"), [("256M", "1 -1\n"), ("4G", "0 0\n")])
def test_a_small_memory_limit_turns_huge_pages_off_for_good(box, memory, expected):
    script = "import ctypes; p = ctypes.CDLL(None).prctl; print(p(42, 0, 0, 0, 0), p(41, 0, 0, 0, 0))"
    assert box.run("--memory", memory, "/usr/bin/python3", "-c", script).stdout == expected
