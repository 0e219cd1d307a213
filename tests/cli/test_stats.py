"""--stats counts what a program does without changing it, and --trap-also adds only a trap."""

import json
import os
import re
from collections import Counter
from pathlib import Path

import pytest

from cli.checks import output_of, own_lines
from support import Box, Compiler
from support.arch import HAS_OLD_CALLS

WAYS = ("passed", "cached", "trapped")


@pytest.fixture(scope="module")
def program(compile_c: Compiler) -> Path:
    return compile_c(Path(__file__).parent / "programs/repeat_calls.c")


def run(box: Box, program: Path, options: list[str], mode: str, count: int) -> str:
    return output_of(box.run("--ro", program.parent, *options, "--", program, mode, str(count)))


def stats_of(box: Box, program: Path, count: int, *options: str) -> dict:
    run(box, program, ["--stats", "--report", str(box.home / "report"), *options], "kinds", count)
    return json.loads((box.home / "report").read_text())["stats"]


def added_by_600_rounds(box: Box, program: Path, *options: str) -> dict[str, Counter[str]]:
    def counts(rounds: int) -> dict[str, Counter[str]]:
        calls = stats_of(box, program, rounds, *options)["calls"]
        return {name: Counter({way: row[way] for way in WAYS}) for name, row in calls.items()}

    before = counts(0)
    added = {name: row - before.get(name, Counter()) for name, row in counts(200).items()}
    # Whether joining a thread has to wait is a matter of timing.
    return {name: row for name, row in added.items() if row and name != "futex"}


def test_without_the_fast_path_every_count_is_exact(any_box: Box, program: Path) -> None:
    passed, trapped = {"passed": 600}, {"trapped": 600}
    unknown = [] if any_box.host.container else ["unknown"]  # Docker's filter refuses it first
    assert added_by_600_rounds(any_box, program, "--no-fast-path") == {
        **dict.fromkeys(["sched_yield", "close"], passed),
        **dict.fromkeys(["newfstatat", "openat", "umask", *unknown], trapped),
    }


@pytest.mark.parametrize("options", [[], ["--trap-also", "gettid"]])
def test_hits_count_as_cached_and_the_fast_paths_own_calls_do_not_count(
    box: Box, program: Path, options: list[str]
) -> None:
    added = added_by_600_rounds(box, program, *options)
    assert added["newfstatat"]["cached"] > 500
    assert added["openat"]["cached"] > 500
    assert not {"gettid", "fstat", "recvmsg", "openat2"} & set(added)
    assert added["sched_yield"] == {"passed": 600}


@pytest.mark.parametrize("options", [[], ["--no-fast-path"], ["--io", "proxied"]])
def test_the_counts_are_those_of_strace(box: Box, compile_c: Compiler, options: list[str]) -> None:
    source = box.home / "empty.c"
    source.write_text("int main(void) { return 0; }")
    static = compile_c(source, flags=["-static"])
    traced = Counter(re.findall(r"^(\w+)\(", box.native("strace", static).stderr, re.MULTILINE))
    report = box.home / "report"
    output_of(box.run("--stats", "--report", report, "--ro", static.parent, *options, "--", static))
    calls = json.loads(report.read_text())["stats"]["calls"]
    del traced["rseq"]  # The filter itself refuses it, so nothing counts it.
    assert {name: sum(row[way] for way in WAYS) for name, row in calls.items()} == traced


def test_the_table_and_the_report_agree(box: Box) -> None:
    done = box.run("--stats", "--quiet", "--report", box.home / "report", "--", "sh", "-c", "ls /usr; exit 3")
    assert (done.returncode, done.stdout) == (3, output_of(box.run("ls", "/usr")))
    stats = json.loads((box.home / "report").read_text())["stats"]
    rows = {**stats["calls"], "total": stats["total"], "trapbox's own": stats["own"]}
    printed = re.findall(r"^trapbox: (\S+(?: own)?) +(\d+) +(\d+) +(\d+)", done.stderr, re.MULTILINE)
    assert printed == [(name, *(str(row[way]) for way in WAYS)) for name, row in rows.items()]
    for way in WAYS:
        assert stats["total"][way] == sum(row[way] for row in stats["calls"].values())
    for row in rows.values():
        times = row["service_ns"]
        assert (
            0 < times["p50"] <= times["p90"] <= times["p99"] <= times["max"] if row["trapped"] else not times
        )


def test_nothing_is_counted_unless_asked_for_even_in_a_kept_sandbox(box: Box, program: Path) -> None:
    output_of(box.run("--keep", "k", "--stats", "--trap-also", "getpid", "--", "true"))
    assert "passed" not in box.run("--keep", "k", "--report", box.home / "report", "--", "true").stderr
    assert "stats" not in json.loads((box.home / "report").read_text())
    assert int(run(box, program, ["--keep", "k"], "sleeps", 1000)) < 100


def test_a_programs_own_filter_finds_no_tracer(box: Box, program: Path) -> None:
    assert output_of(box.native(program, "filter", "1")) == "ENOSYS\n"
    assert run(box, program, ["--stats"], "filter", 1) == "ENOSYS\n"


def test_trap_also_traps_the_call_and_keeps_its_result(any_box: Box, program: Path) -> None:
    assert int(run(any_box, program, [], "sleeps", 1000)) < 100
    assert int(run(any_box, program, ["--trap-also", "getpid"], "sleeps", 1000)) > 100
    assert (
        stats_of(any_box, program, 10, "--trap-also", "sched_yield")["calls"]["sched_yield"]["trapped"] == 30
    )


@pytest.mark.parametrize(
    "options",
    ["--stats", "--trap-also getpid --trap-also read --trap-also futex"],
    ids=["stats", "trap-also"],
)
def test_signals_interrupt_only_calls_that_wait(box: Box, program: Path, options: str) -> None:
    on_linux = output_of(box.native(program, "storm", "3000"))
    assert on_linux == "signalled 1, wrong 0, waits ended 60\n"
    assert run(box, program, options.split(), "storm", 3000) == on_linux


def test_every_call_that_it_takes_can_be_trapped_at_once(box: Box) -> None:
    table = (Path(__file__).parents[2] / "emulation/core/syscalls.def").read_text()
    names = set(re.findall(r"^(?:PASS|ONLY|\w+_UNLESS)\((\w+)", table, re.MULTILINE))
    names -= {
        "close",
        "close_range",
        "dup2" if HAS_OLD_CALLS else "dup3",
        "write",
        "exit_group",
        "rt_sigreturn",
        "restart_syscall",
        "fstat",
        "recvmsg",
    }
    options = [f"--trap-also={name}" for name in sorted(names)]
    assert output_of(box.run(*options, "--", "sh", "-c", "sleep 0.01; echo a | tr a b")) == "b\n"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--trap-also getpdi", "no system call of that name"),
        ("--trap-also close", "before the supervisor listens"),
        ("--trap-also rt_sigreturn", "cannot be started again"),
        ("--trap-also openat", "traps already"),
        ("--trap-also execve", "traps already"),
        ("--trap-also fstat", "traps already"),
        ("--trap-also mount", "always refused"),
        ("--trap-also read --io proxied", "does not pass with this --io"),
    ],
)
def test_a_call_that_cannot_be_trapped_is_refused(box: Box, options: str, cause: str) -> None:
    done = box.run(*options.split(), "--", "echo", "ran")
    assert (done.returncode, done.stdout) == (125, "")
    assert options.split()[1] in own_lines(done) and cause in own_lines(done)


def stats_of_script(box: Box, script: str) -> tuple[dict, str]:
    report = box.home / "report"
    done = box.run("--stats", "--no-fast-path", "--report", report, "--", "sh", "-c", script)
    assert done.returncode == 0, done.stderr
    return json.loads(report.read_text())["stats"], done.stderr


def test_calls_paths_and_programs_are_ranked_by_their_time(box: Box) -> None:
    stats, printed = stats_of_script(
        box, "mkdir d; cd d; for i in 1 2 3; do test -e ../missing; done; : >made"
    )
    for rows in list(stats["calls"].values()), stats["paths"], stats["programs"]:
        times = [row["total_ns"] for row in rows]
        assert times == sorted(times, reverse=True)
    paths = {row["path"]: row["trapped"] for row in stats["paths"]}
    assert (paths[f"{box.work}/missing"], paths[f"{box.work}/d/made"]) == (3, 1)
    programs = [row["program"] for row in stats["programs"]]
    assert set(programs) == {"trapbox", os.path.realpath("/bin/sh"), os.path.realpath("/bin/mkdir")}
    for field in "trapped", "total_ns":
        assert sum(row[field] for row in stats["programs"]) == stats["total"][field]
    names = re.findall(r"^trapbox: +[\d.]+ +\d+  (.*)", printed, re.MULTILINE)
    assert names == [*list(paths)[:10], *programs]


def test_a_costly_path_outlasts_more_paths_than_are_kept(box: Box) -> None:
    stats, _ = stats_of_script(box, "for i in $(seq 9000); do test -e often; test -e once-$i; done; true")
    assert len(stats["paths"]) == 100
    assert {row["path"]: row["trapped"] for row in stats["paths"]}[f"{box.work}/often"] == 9000


def test_a_guests_names_cannot_drive_the_terminal(box: Box) -> None:
    stats, printed = stats_of_script(box, r"""n=$(printf 'a\033[2J\n\377'); cp /bin/true "$n"; "./$n" """)
    assert not re.search("[\x1b\udcff]", printed)
    assert all(line.startswith("trapbox: ") for line in printed.splitlines()) and "[2J" in printed
    name = bytes(box.work) + b"/a\033[2J\n\377"
    assert name.hex() in [row.get("program_hex") for row in stats["programs"]]
