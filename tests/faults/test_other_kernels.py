"""What other kernels do differently, shown by the stand-ins in other_kernels.h."""

import os
import subprocess
from pathlib import Path

import pytest

from cli.checks import output_of
from support.arch import STOPS_TELL_OF_CALLS

CAP_SYS_PTRACE = 19


def may_trace_all(pid):
    permitted = Path(f"/proc/{pid}/status").read_text().partition("CapPrm:")[2].split()[0]
    return bool(int(permitted, 16) >> CAP_SYS_PTRACE & 1)


def run_on(kernel, box, faulty, *arguments):
    return box.native(faulty, "run", *arguments, env={"TRAPBOX_KERNEL": kernel})


@pytest.mark.parametrize("options", [[], ["--no-fast-path"]], ids=["fast", "all-trapped"])
@pytest.mark.parametrize("disposition", ["ignore", "handle"])
def test_a_dropped_reply_makes_no_call_twice(box, faulty, compile_c, disposition, options):
    program = compile_c(Path(__file__).with_name("once_each.c"))
    expected = output_of(box.native(program, disposition, cwd=box.home))
    done = run_on("drops-replies", box, faulty, *options, "--ro", program.parent, "--", program, disposition)
    assert (done.returncode, done.stdout) == (0, expected)
    # Where a lost reply could not be made good, none may be sent in a way that can lose it.
    assert ("handled" in done.stderr) == (disposition == "handle" and STOPS_TELL_OF_CALLS)


def test_with_the_first_landlock_files_move_between_folders(box, faulty):
    script = "import os; os.mkdir('d'); open('f', 'w'); os.rename('f', 'd/f'); os.link('d/f', 'g')"
    done = run_on("landlock-1", box, faulty, "--rw", box.work, "--", "python3", "-c", script)
    assert done.returncode == 0, done.stderr
    assert (box.work / "g").samefile(box.work / "d/f")


def test_with_the_first_landlock_a_live_sandbox_applies_a_move(box, faulty):
    (box.work / "d").mkdir()
    (box.work / "f").mkdir()
    (box.work / "f/g").write_text("moved")
    inode = (box.work / "f/g").stat().st_ino
    started = box.native(faulty, "start", "live", env={"TRAPBOX_KERNEL": "landlock-1"})
    assert started.returncode == 0, started.stderr
    try:
        output_of(box.command("exec", "live", "--", "mv", "f", "d"))
        assert box.command("apply", "live").returncode == 0
    finally:
        box.command("stop", "live")
    assert [path.name for path in box.work.rglob("*")] == ["d", "f", "g"]
    assert (box.work / "d/f/g").stat().st_ino == inode


@pytest.mark.skipif(not may_trace_all(os.getpid()), reason="the tests lack the capability")
@pytest.mark.parametrize("kernel", ["yama-2", "plain"])
def test_the_supervisor_keeps_cap_sys_ptrace_only_where_yama_asks_for_it(box, faulty, kernel):
    command = [faulty, "run", "--", "sh", "-c", "ls -d /usr; cat"]
    process = box.popen_native(*command, env={"TRAPBOX_KERNEL": kernel}, stdin=subprocess.PIPE)
    assert process.stdout.readline() == "/usr\n"
    assert may_trace_all(process.pid) == (kernel == "yama-2")
