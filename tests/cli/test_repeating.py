"""--seed and --clock make a run repeat."""

import time
from collections.abc import Callable
from pathlib import Path

import pytest

from cli.checks import PYTHON, output_of, own_lines, path_with, plant, shell
from support import Box, Compiler, Host
from support.hosts import PTRACE
from support.waiting import SLOWNESS

PROGRAMS = Path(__file__).parent / "programs"
CLOCK = ("--clock", "2030-01-01T00:00:00Z")
IN_PYTHON = """
import datetime, os, pwd, random, secrets, tempfile, time, uuid
print(random.random(), secrets.token_hex(), uuid.uuid4(), tempfile.mkdtemp())
print(hash("a"), {*"abcdefgh"}, object())
pwd.getpwuid(0), pwd.getpwuid(0)
print(time.time_ns(), time.monotonic_ns(), datetime.datetime.now().isoformat())
"""
IN_NODE = "console.log(Math.random(), require('crypto').randomUUID(), new Date())"


def check_repeats(box: Box, *command: str, times: int = 2, **keywords) -> None:
    if SLOWNESS > 1:
        pytest.skip("on so slow a machine, the hold of the clocks ends before the program does")

    def run(seed: str) -> str:
        return output_of(box.run("--seed", seed, *CLOCK, "--", *command, **keywords))

    outputs = {run("7") for _ in range(times)}
    assert len(outputs) == 1
    assert "2030-01-01T00:00:00" in next(iter(outputs))
    assert run("8") not in outputs


def test_python_repeats(any_box: Box) -> None:
    check_repeats(any_box, PYTHON, "-c", IN_PYTHON)


def test_node_repeats(box: Box) -> None:
    check_repeats(box, "node", "-e", IN_NODE, env=path_with("node"))


def chances(box: Box, compile_c: Compiler, *options: str) -> dict[str, str]:
    program = compile_c(PROGRAMS / "chance.c", flags=["-fPIE", "-pie"])
    return dict(
        map(str.split, output_of(box.run("--ro", program.parent, *options, "--", program)).splitlines())
    )


def check_each_source(box: Box, compile_c: Compiler, *options: str) -> None:
    first, other = (chances(box, compile_c, "--seed", seed, *options) for seed in ("0", "1"))
    assert chances(box, compile_c, "--seed", "0", *options) == first
    assert len(set(first.values())) == len(first) == 14
    assert all((other[name] == first[name]) == name.startswith("&") for name in first)


def test_each_source_follows_the_seed(any_box: Box, compile_c: Compiler) -> None:
    check_each_source(any_box, compile_c)


@pytest.mark.parametrize("option", ["--io=proxied", "--level=strict", "--stats"])
def test_the_seed_holds_in_other_modes(box: Box, compile_c: Compiler, option: str) -> None:
    check_each_source(box, compile_c, option)


def test_the_seed_holds_with_the_other_transport(
    make_box: Callable[[Host], Box], compile_c: Compiler
) -> None:
    check_each_source(make_box(PTRACE), compile_c)


@pytest.mark.parametrize("options", [(), CLOCK, ("--seed", "none")], ids=["plain", "clock", "none"])
def test_nothing_repeats_without_a_seed(box: Box, compile_c: Compiler, options: tuple[str, ...]) -> None:
    first, second = chances(box, compile_c, *options), chances(box, compile_c, *options)
    assert [name for name in first if first[name] == second[name] and not name.startswith("&")] == []


def test_listings_are_sorted(box: Box) -> None:
    plant(box, box.work, dict.fromkeys("qazwsx", ""))
    assert shell(box, "touch e d c; ls -f", "--seed", "1").split() == [".", "..", *"acdeqswxz"]


@pytest.mark.parametrize("year", [1999, 2100])
def test_deadlines_follow_the_clock(box: Box, compile_c: Compiler, year: int) -> None:
    program = compile_c(PROGRAMS / "deadlines.c", flags=["-lrt"])
    for seed, clock in [("none", "wall"), ("1", "wall"), ("1", "monotonic")]:
        options = ("--clock", f"{year}-01-01T00:00:00Z", "--seed", seed, "--ro", program.parent)
        assert output_of(box.run(*options, "--", program, clock)).splitlines() == [
            "sleep ok due",
            "futex ETIMEDOUT due",
            "timerfd ok due",
            "timer ok due",
            "queue ETIMEDOUT due",
        ]


def test_a_held_clock_runs_once_the_guest_waits(box: Box) -> None:
    code = "import time; start = time.time(); time.sleep(0.05); print(time.time() - start >= 0.05)"
    assert output_of(box.run("--seed", "1", *CLOCK, "--", PYTHON, "-c", code)) == "True\n"


def test_the_time_of_the_hold_counts_against_no_timeout(box: Box) -> None:
    """So the clocks stay behind the host's by the work that was done before their last reading."""
    code = """
import time
while time.process_time() < 0.2:
    pass
print(time.time(), time.monotonic(), flush=True)
time.sleep(0.001)
print(time.time(), time.monotonic())
"""
    started = time.monotonic()
    times = [*map(float, output_of(box.run("--seed", "1", *CLOCK, "--", PYTHON, "-c", code)).split())]
    most = time.monotonic() - started - 0.19
    assert 0.001 <= times[2] - times[0] < most
    assert 0.001 <= times[3] - times[1] < most


def test_files_of_the_hold_keep_their_order(box: Box) -> None:
    code = """
import os, time
for name in "abc":
    os.mkdir(name)
    until = time.process_time() + 0.02
    while time.process_time() < until:
        time.time()
a, b, c = (os.stat(name).st_mtime_ns for name in "abc")
os.utime("c", ns=(b, b))
print(a < b < c <= time.time_ns(), os.stat("c").st_mtime_ns == b)
"""
    assert output_of(box.run("--seed", "1", *CLOCK, "--", PYTHON, "-c", code)) == "True True\n"


def test_a_held_clock_is_never_behind_a_new_file(box: Box) -> None:
    code = (
        "import os, time; open('new', 'w').close(); print(0 <= -os.stat('new').st_mtime + time.time() < 60)"
    )
    assert output_of(box.run("--seed", "1", *CLOCK, "--", PYTHON, "-c", code)) == "True\n"


def test_new_files_are_stamped_by_the_clock(box: Box) -> None:
    script = "touch new; touch -d 2001-02-03 old; date -u +%F; date -ur new +%F; date -r old +%F"
    assert shell(box, script, "--clock", "2030-01-02T13:00:00+14:00").split() == ["2030-01-01"] * 2 + [
        "2001-02-03"
    ]


def test_a_nested_sandbox_repeats_too(box: Box) -> None:
    check_repeats(box, "trapbox", "run", "--", "sh", "-c", "od -N8 /dev/urandom; date -uIs")


@pytest.mark.parametrize(
    ("value", "complaint"),
    [
        ("2030-01-01", "expected a time such as"),
        ("2030-01-01T00:00:00", "expected a time such as"),
        ("2030-02-30T00:00:00Z", "no such day"),
        ("1969-12-31T23:59:59Z", "1970 to 2261"),
    ],
)
def test_a_bad_clock_is_refused(box: Box, value: str, complaint: str) -> None:
    result = box.run("--clock", value, "--", "true")
    assert result.returncode == 125
    assert complaint in own_lines(result)


def test_a_kept_sandbox_keeps_both_until_they_are_taken_back(box: Box) -> None:
    def run(*options: str) -> list[str]:
        return shell(box, "od -An -N8 -tx8 /dev/urandom; date -u +%Y", "--keep", "kept", *options).split()

    first = run("--seed", str(2**64 - 2), "--clock", "1999-01-01T00:00:00Z")
    assert run() == first == [first[0], "1999"]
    assert not {*first} & {*run("--seed", "none", "--clock", "none")}


def test_no_seed_is_shown_as_it_is_typed(box: Box) -> None:
    assert "seed: none" in output_of(box.command("policy", "show", "--seed", "none")).splitlines()
