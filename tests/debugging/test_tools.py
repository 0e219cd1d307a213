"""gdb, strace and AddressSanitizer work with no option, in a container too."""

import re
from contextlib import closing
from pathlib import Path

import pytest

from control.client import serve
from support.arch import FIRST_ARGUMENT
from support.hosts import CONTAINER_USER, PLAIN, PTRACE

SOURCE = Path(__file__).parent / "programs/subject.c"
GDB = ["gdb", "-nx", "-q", "-batch", "--readnever"]
PRINT_ARGUMENT = f"print {FIRST_ARGUMENT}"
# Whether a thread has to wait for another is a matter of chance.
CALLS_THAT_VARY = {"futex"}

on_each_host = pytest.mark.parametrize("host", [CONTAINER_USER, PTRACE], ids=lambda host: host.name)


@pytest.fixture(scope="module")
def subject(compile_c):
    return compile_c(SOURCE, flags=["-O0", "-g"], name="subject")


def commands(*lines):
    return [word for line in lines for word in ("-ex", line)]


def assert_in_order(done, *patterns):
    assert re.search(".*".join(patterns), done.stdout, re.DOTALL), done.stdout + done.stderr
    # Docker refuses that personality, outside the sandbox too.
    assert not re.search("warning: (?!Error disabling address space)", done.stderr)


@on_each_host
def test_gdb_with_breakpoints_watchpoints_threads_and_a_fork(make_box, host, subject):
    session = commands(
        *("handle SIGUSR1 nostop", "break square", "run", PRINT_ARGUMENT, "info threads", "backtrace"),
        *("watch *(int *)&watched", "continue", "delete", "print (int)square(7)"),
        *("set follow-fork-mode child", "break square", "continue", PRINT_ARGUMENT, "delete", "continue"),
    )
    assert_in_order(
        make_box(host).run("--ro", subject.parent, "--", *GDB, *session, subject),
        r'Thread 2 "subject" hit Breakpoint 1',
        r"\$1 = 3\n",
        r"\* 2 +Thread",
        r"#1 [^\n]* in_thread",
        r"hit Hardware watchpoint 2[^\n]*\n\nOld value = 0\nNew value = 9",
        r"\$2 = 49\n",
        r"fork to child process",
        r"\$3 = 5\n",
        r"executing new program: [^\n]*/true",
        r"exited normally",
    )


def test_gdb_attaches(make_box, subject):
    script = 'mkfifo said; "$0" wait >said & read ready <said; "$@" -p $!; wait $!; echo "status $?"'
    session = commands("break use_files", "continue", "set var *(int *)&watched = 42", "detach")
    done = make_box(CONTAINER_USER).run(
        "--ro", subject.parent, "--", "sh", "-c", script, subject, *GDB, *session
    )
    assert_in_order(done, r"Breakpoint 1, [^\n]*use_files", "detached", "status 42")


def calls_by_task(text):
    """The names of each task's calls and signals, with their errors. Older tasks come first."""
    tasks = {}
    for line in text.splitlines():
        task, entry = line.split(maxsplit=1)
        name = re.match(r"<\.\.\. (\w+)|(--- \w+|\+\+\+ .*|\w+)", entry)
        if not entry.endswith("<unfinished ...>") and (name[1] or name[2]) not in CALLS_THAT_VARY:
            tasks.setdefault(task, []).append((name[1] or name[2], *re.findall(r" = -1 (E\w+)", entry)))
    return list(tasks.values())


@pytest.mark.parametrize(
    ("host", "options"),
    [(CONTAINER_USER, []), (PTRACE, []), (PLAIN, ["--io=proxied"]), (PLAIN, ["--trap-also=wait4"])],
    ids=["container", "ptrace", "proxied", "trap-also"],
)
def test_strace_prints_the_same_calls_as_natively(make_box, host, options, subject):
    box = make_box(host)
    strace = ["env", "-i", "strace", "-f", "-o", "|cat >&2"]
    # The sandbox is a kernel without these two.
    native = box.native(*strace, "--inject=rseq,clone3:error=ENOSYS", subject)
    inside = box.run(*options, "--quiet", "--ro", subject.parent, "--", *strace, subject)
    assert (native.returncode, inside.returncode) == (0, 0), inside.stderr
    assert len(calls_by_task(native.stderr)) == 3
    for ours, theirs in zip(calls_by_task(inside.stderr), calls_by_task(native.stderr), strict=True):
        assert ours == theirs


@pytest.mark.parametrize("flags", [[], ["-static"]], ids=["dynamic", "static"])
def test_strace_sees_the_calls_of_a_program_that_was_on_the_fast_path(make_box, compile_c, flags):
    subject = compile_c(SOURCE, flags=["-O0", "-g", *flags], name="subject")
    script = """mkfifo said; /bin/true; /bin/true; "$0" wait >said & read ready <said
        strace -p $! -o '|head -n 200 >log; kill '$!; cat log"""
    done = make_box(PLAIN).run("--ro", subject.parent, "--", "sh", "-c", script, subject)
    names = re.findall(r"^\w+", done.stdout, re.MULTILINE)[1:]
    assert len(names) == 199, done.stderr
    assert " ".join(["newfstatat", "openat", "close"] * 20) in " ".join(names)
    assert set(names) <= {"newfstatat", "openat", "close", "dup", "clock_nanosleep"}


@on_each_host
def test_address_sanitizer_checks_for_leaks(make_box, host, compile_c):
    program = compile_c(SOURCE, flags=["-O0", "-fsanitize=address"], name="sanitized")
    script = '"$0"; echo $?; LEAK=1 ASAN_OPTIONS=symbolize=0 "$0"; echo $?'
    done = make_box(host).run("--ro", program.parent, "--", "sh", "-c", script, program)
    assert done.stdout == "0\n1\n", done.stderr
    assert done.stderr.count("LeakSanitizer: detected memory leaks") == 1


@pytest.mark.parametrize("options", [(), ("--seed", "1")], ids=["plain", "seed"])
@pytest.mark.parametrize("sanitizer", ["address", "thread"])
def test_sanitizers_accept_the_address_space(box, compile_c, sanitizer, options):
    program = compile_c(SOURCE, flags=["-O0", f"-fsanitize={sanitizer}"], name="sanitized")
    # Where addresses are very random, it runs only now and then.
    if any(box.native(program).returncode for _ in range(5)):
        pytest.skip("this sanitizer does not run on this kernel")
    done = box.run(*options, "--ro", program.parent, "--", program)
    assert (done.returncode, done.stderr) == (0, "")


def test_one_command_attaches_to_another(box, subject):
    with closing(serve(box, ro=[str(subject.parent)])) as client:
        waiting = client.launch(["sh", "-c", 'echo $$; exec "$0" wait', str(subject)])
        pid = client.read_until(waiting, b"ready\n").split()[0].decode()
        client.output([*GDB, *commands("set var *(int *)&watched = 42"), "-p", pid])
        assert client.finish(waiting).exit.exit_code == 42
