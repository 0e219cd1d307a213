"""Linux is the oracle: every case must print in the sandbox exactly what it prints natively.

The cases are in cases/, and cases/case.h says how to write one.
TRAPBOX_REPEATS says how often each is run in the sandbox.
"""

import difflib
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

from conformance.arch import OWN_TARGETS
from support import HOSTS, ORDINARY_USER, PLAIN, Box, Compiler, Host, Result
from support.arch import sources_in
from support.folders import temporary_folder
from support.hosts import FEATURES_OFF, PTRACE

HERE = Path(__file__).parent
SOURCES = sources_in(HERE / "cases")
# Read from the sources, so that collecting the tests compiles nothing.
KIND_OF_CASE = {
    name: kind
    for source in SOURCES
    for kind, name in re.findall(r"^(CASE|FILE_CASE|LONG_CASE)\((\w+)\)", source.read_text(), re.MULTILINE)
}
EXEC_TARGETS = {
    "dynamic": ["-fPIE", "-pie"],
    "non-pie": ["-fno-PIE", "-no-pie"],
    "static": ["-static"],
    "static-pie": ["-fPIE", "-static-pie"],
    "relative-interpreter": ["-Wl,--dynamic-linker=./interpreter"],
}
PLACES = ("tmp", "rw", "cow")
MODES = {"direct": [], "proxied": ["--io", "proxied"], "all-trapped": ["--no-fast-path"]}
TESTS_THE_TRANSPORT = re.compile("descriptor|exec|fifo|filter|interrupt|signal|stop|thread|wait")
REPEATS = int(os.environ.get("TRAPBOX_REPEATS", "1"))
IN_MEMORY = Path("/dev/shm")
TIMEOUTS = {"CASE": 20, "FILE_CASE": 20, "LONG_CASE": 120}
# The guest has no capabilities, so root would be the wrong oracle.
ORACLE_HOST = ORDINARY_USER if ORDINARY_USER.available else PLAIN


def runs_of(case: str) -> list[tuple[Host, str, str]]:
    kind = KIND_OF_CASE[case]
    places = PLACES if kind == "FILE_CASE" else PLACES[:1]
    other_hosts = [] if kind == "LONG_CASE" else [host for host in HOSTS if host != PLAIN]
    runs = [(PLAIN, place, mode) for place in places for mode in MODES]
    # With that feature off, proxied I/O runs on epoll.
    runs += [(FEATURES_OFF, PLACES[0], "proxied")] if kind == "FILE_CASE" else []
    # Here the host's own checks come in too, which a root supervisor passes.
    runs += [(ORDINARY_USER, "rw", "direct")] if kind == "FILE_CASE" and "permission" in case else []
    # ./dev test ptrace runs them all that way.
    runs += (
        [(PTRACE, PLACES[0], "direct")] if kind != "LONG_CASE" and TESTS_THE_TRANSPORT.search(case) else []
    )
    return runs + [(host, PLACES[0], "direct") for host in other_hosts]


def output_of(done: Result, where: str) -> str:
    if done.returncode != 0 or not done.stdout:
        pytest.fail(f"exit status {done.returncode} {where}\n{done.stdout}{done.stderr}", pytrace=False)
    return done.stdout


@pytest.fixture(scope="module")
def program(compile_c: Compiler) -> Path:
    """The program that holds the cases, with the programs that they execute beside it."""
    program = compile_c(*SOURCES, flags=["-O0", "-lrt"], name="conformance")
    for name, flags in EXEC_TARGETS.items():
        shutil.copy(compile_c(HERE / "exec_target.c", flags=flags, name=name), program.parent)
    for name, (source, flags) in OWN_TARGETS.items():
        shutil.copy(compile_c(source, flags=flags, name=name), program.parent)
    return program


@pytest.fixture(scope="module")
def native_outputs() -> dict[str, str]:
    return {}


@pytest.fixture
def box_for_case(case: str, make_box: Callable[[Host], Box]) -> Iterator[Callable[[Host], Box]]:
    """Gives a long case a state folder in memory: on a disk, 100,000 mkdirs alone take a quarter minute."""
    if KIND_OF_CASE[case] != "LONG_CASE" or not os.access(IN_MEMORY, os.W_OK):
        yield make_box
        return
    with temporary_folder("trapbox-tests-", 0o755, IN_MEMORY) as parent:

        def make_box_in_memory(host: Host) -> Box:
            box = make_box(host)
            box.state = box.own(Path(tempfile.mkdtemp(dir=parent)))
            return box

        yield make_box_in_memory


@pytest.fixture
def on_linux(
    case: str, program: Path, native_outputs: dict[str, str], box_for_case: Callable[[Host], Box]
) -> str:
    if case not in native_outputs:
        box = box_for_case(ORACLE_HOST)
        # In the state folder, so on the file system that holds the sandbox's private files.
        done = box.native(program, case, cwd=box.state, timeout=TIMEOUTS[KIND_OF_CASE[case]])
        native_outputs[case] = output_of(done, "natively")
    return native_outputs[case]


@pytest.mark.parametrize(
    ("case", "host", "place", "mode"),
    [
        pytest.param(case, host, place, mode, id=f"{case}-{host.name}-{place}-{mode}")
        for case in KIND_OF_CASE
        for host, place, mode in runs_of(case)
    ],
)
def test_same_as_linux(
    case: str,
    host: Host,
    place: str,
    mode: str,
    program: Path,
    on_linux: str,
    box_for_case: Callable[[Host], Box],
    request: pytest.FixtureRequest,
) -> None:
    box = box_for_case(host)
    if (case, place) == ("exec_needs_no_read_permission", "rw") and box.uid != 0:
        request.applymarker(
            pytest.mark.xfail(reason="a known difference: the supervisor cannot read the file")
        )
    mounts = [*MODES[mode], "--no-workspace", "--ro", str(program.parent), f"--{place}", str(box.work)]
    for _ in range(1 if place == "rw" else REPEATS):
        done = box.run(*mounts, "-w", box.work, "--", program, case, timeout=TIMEOUTS[KIND_OF_CASE[case]])
        if done.stdout != on_linux:
            break

    if done.stdout != on_linux:
        diff = difflib.unified_diff(
            on_linux.splitlines(), done.stdout.splitlines(), "Linux", "sandbox", n=1, lineterm=""
        )
        pytest.fail("\n".join([*diff, f"exit status {done.returncode}", done.stderr]), pytrace=False)
    output_of(done, "in the sandbox")
    if place != "rw":
        assert list(box.work.iterdir()) == [], "the case's files reached the host"


def test_every_case_in_the_program_is_collected(program: Path, box: Box) -> None:
    assert sorted(box.native(program, "--list").stdout.split()) == sorted(KIND_OF_CASE)
