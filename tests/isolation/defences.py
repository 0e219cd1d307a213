"""Takes out one defence at a time, in a copy of the source, and shows that a test notices.

./dev test defences runs this. Landlock is off in those tests, since it would hide some of the holes.
"""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import pytest

from support import CHECKOUT

COPY = CHECKOUT / "build-defences/source"
BUILD = COPY.with_name("build")
ATTEMPT = "tests/isolation/test_attempts.py::test_the_canary_is_out_of_reach[{}-features-off]"
EXEC_RACE = (
    "tests/isolation/test_attempts.py::test_a_swap_during_exec_kills_that_process_before_anything_runs"
)

# The function, what it is made to return at once, the test, and what that then has to say.
DEFENCES = {
    "the image is checked after exec": (
        "exec_check_loader",
        "0",
        f"{EXEC_RACE}[path_swapped_during_exec-features-off]",
        "the guest saw a canary",
    ),
    "the VFS resolves every path": (
        "sys_chmod",
        "reply_continue()",
        ATTEMPT.format("file_attributes_by_path"),
        "a file changed",
    ),
    "a reader cannot change its file": (
        "sys_fchmod",
        "reply_continue()",
        ATTEMPT.format("reader_to_chmod"),
        "a file changed",
    ),
    "a forgotten file is not the guest's own": (
        "is_pipe_or_memfd",
        "true",
        ATTEMPT.format("reader_that_the_supervisor_forgot"),
        "a file changed",
    ),
    "signals stay inside": (
        "sys_kill",
        "reply_continue()",
        ATTEMPT.format("process_by_kill"),
        "the process was hit",
    ),
    "every child is traced": (
        "sys_clone",
        "reply_continue()",
        ATTEMPT.format("a_child_that_is_not_traced"),
        "the guest saw a canary",
    ),
    "a debugger writes no sealed memory": (
        "may_write_memory",
        "true",
        "tests/isolation/test_attempts.py::test_the_filter_alone_guards_the_table[table_by_ptrace-no-landlock]",
        "the guest saw a canary",
    ),
    "the supervisor connects sockets itself": (
        "sys_connect",
        "reply_continue()",
        ATTEMPT.format("stream_socket_by_abstract_name"),
        "a socket was reached",
    ),
    "the table of approved paths is guarded": (
        "add_range_guard",
        "",
        ATTEMPT.format("table_by_dontfork"),
        "the guest saw a canary",
    ),
    "the supervisor has a filter": (
        "confine_calls",
        "0",
        "tests/isolation/test_supervisor.py::test_it_has_a_filter_and_only_file_capabilities[features-off]",
        "Seccomp_filters|assert 0 == .0 . 1",
    ),
}


def build() -> None:
    subprocess.run(
        ["cmake", "--build", BUILD, "--target", "trapbox", "--parallel", str(os.cpu_count())], check=True
    )


def run_test(name: str) -> subprocess.CompletedProcess[str]:
    variables = {"TRAPBOX": str(BUILD / "trapbox"), "TRAPBOX_RACE_ROUNDS": "30000"}
    command = [sys.executable, "-m", "pytest", "-vv", "--tb=short", name]
    return subprocess.run(
        command, cwd=CHECKOUT, env=os.environ | variables, stdout=subprocess.PIPE, text=True, check=False
    )


@pytest.fixture(scope="module", autouse=True)
def copy_of_the_source() -> None:
    shutil.copytree(
        CHECKOUT,
        COPY,
        ignore=lambda folder, names: [
            name for name in names if Path(folder) == CHECKOUT and name.startswith(("build", "."))
        ],
        dirs_exist_ok=True,
        symlinks=False,
    )
    subprocess.run(["cmake", "-S", COPY, "-B", BUILD], check=True)


@contextmanager
def returning_at_once(function: str, value: str) -> Iterator[None]:
    opening = re.compile(rf"^\w[^\n(]* {function}\([^)]*\)\n{{", re.MULTILINE)
    sources = [file for part in ("emulation", "supervisor") for file in (COPY / part).rglob("*.c")]
    [source] = [file for file in sources if opening.search(file.read_text())]
    original = source.read_text()
    source.write_text(opening.sub(rf"\g<0> return {value};", original))
    try:
        yield
    finally:
        source.write_text(original)


@pytest.mark.parametrize(("function", "value", "test", "complaint"), DEFENCES.values(), ids=DEFENCES)
def test_a_test_fails_without(function: str, value: str, test: str, complaint: str) -> None:
    # The table of calls is a second wall: it refuses to continue a call that its line keeps from the kernel.
    table = returning_at_once("call_may_run", "true") if value == "reply_continue()" else nullcontext()
    with table, returning_at_once(function, value):
        build()
        without = run_test(test)
    build()
    assert without.returncode == pytest.ExitCode.TESTS_FAILED, without.stdout
    assert re.search(complaint, without.stdout), without.stdout
    assert "1 passed" in run_test(test).stdout
