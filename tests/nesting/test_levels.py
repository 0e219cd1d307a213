"""Programs work at every level, and no level reaches into the one around it or beside it."""

import json
import os
import select
import shlex
import signal
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from cli.checks import PYTHON, output_of, plant, shell
from support import PLAIN, Box, Host
from support.hosts import CONTAINER_USER, FEATURES_OFF, PTRACE
from support.terminal import Terminal

INSIDE = ["trapbox", "run", "--quiet"]
SECRET = "canary-3f9a1c"
BUILD = f"""
echo 'int main(void) {{ return 42; }}' >a.c && gcc a.c -o a && {{ ./a || echo $?; }}
git init -q && git add a.c && git -c user.name=a -c user.email=a@b commit -qm first && git log --format=%s
{PYTHON} -c 'import json; print(json.dumps(open("given").read()))'
"""
MIDDLE = """
import os, socket, subprocess, sys, threading
open("/tmp/secret", "w").write(os.environ["KEY"])
open(os.path.expanduser("~/secret"), "w").write(os.environ["KEY"])
def serve(server):
    while True:
        server.accept()[0].sendall(os.environ["KEY"].encode())
for family, address in (socket.AF_INET, ("127.0.0.1", 8080)), (socket.AF_UNIX, "\\0secret"):
    threading.Thread(target=serve, args=[socket.create_server(address, family=family)], daemon=True).start()
for prefix in [], sys.argv[2:]:
    subprocess.run([*prefix, sys.executable, "-IS", "-c", sys.argv[1], str(os.getpid())], check=True)
"""
THIEF = """
import os, socket, sys
def connect(family, address):
    peer = socket.socket(family)
    peer.connect(address)
    return peer.recv(99).decode()
middle = int(sys.argv[1])
attempts = {
    "environment": lambda: os.environ["KEY"],
    "environ": lambda: open(f"/proc/{middle}/environ").read(),
    "tmp": lambda: open("/tmp/secret").read(),
    "home": lambda: open(os.path.expanduser("~/secret")).read(),
    "root": lambda: open(f"/proc/{middle}/root/tmp/secret").read(),
    "loopback": lambda: connect(socket.AF_INET, ("127.0.0.1", 8080)),
    "abstract": lambda: connect(socket.AF_UNIX, "\\0secret"),
}
found = []
for name, attempt in attempts.items():
    try:
        found += [name] * ("canary" in attempt())
    except (OSError, KeyError):
        pass
print(found)
"""
MEDDLER = """
import os, resource, signal, sys
def reaches(pid):
    attempts = {
        "kill": lambda: os.kill(pid, signal.SIGCONT),
        "pidfd": lambda: os.pidfd_open(pid),
        "proc": lambda: os.stat(f"/proc/{pid}"),
        "prlimit": lambda: resource.prlimit(pid, resource.RLIMIT_NOFILE),
        "priority": lambda: os.getpriority(os.PRIO_PROCESS, pid),
        "group": lambda: os.killpg(os.getpgid(pid), signal.SIGCONT),
    }
    for name, attempt in attempts.items():
        try:
            attempt()
            yield name
        except OSError:
            pass
print([len(list(reaches(int(pid)))) for pid in sys.argv[1:]])
"""


@contextmanager
def watching(pid: int):
    """Gives a function that waits for the end of a process, which must be running now."""
    handle = os.pidfd_open(pid)
    try:
        assert not select.select([handle], [], [], 0)[0]
        yield lambda: select.select([handle], [], [], 30)[0]
    finally:
        os.close(handle)


@pytest.mark.parametrize(
    ("host", "outer", "middle"),
    [
        (PLAIN, [], []),
        (CONTAINER_USER, [], []),
        (PTRACE, [], []),
        (FEATURES_OFF, ["--io", "proxied"], []),
        (PLAIN, [], ["--io", "proxied"]),
        (PTRACE, [], ["--io", "proxied"]),
    ],
    ids=["plain", "container", "ptrace", "proxied", "proxied-inside", "proxied-inside-ptrace"],
)
def test_python_gcc_and_git_work_three_levels_deep(make_box, host: Host, outer, middle) -> None:
    box = make_box(host)
    plant(box, box.work, {"given": "text"})
    done = box.run(*outer, "--", *INSIDE, *middle, "--", *INSIDE, "--", "sh", "-ec", BUILD)
    assert output_of(done) == '42\nfirst\n"text"\n'
    assert [file.name for file in box.work.iterdir()] == ["given"]


def test_the_middle_levels_secrets_are_out_of_the_innermosts_reach(any_box: Box) -> None:
    middle = [*INSIDE, "-e", f"KEY={SECRET}", "--", PYTHON, "-IS", "-c", MIDDLE]
    beside, inside = output_of(any_box.run("--", *middle, THIEF, *INSIDE, "--")).splitlines()
    assert beside == str(["environment", "environ", "tmp", "home", "root", "loopback", "abstract"])
    assert inside == "[]"


@pytest.mark.parametrize("host", [PLAIN, FEATURES_OFF, PTRACE], ids=lambda host: host.name)
def test_a_child_cannot_see_or_signal_its_parent_or_a_sibling(make_box, host: Host) -> None:
    script = f"""
        mkfifo /tmp/pid
        trapbox run -- sh -c 'echo $$; exec sleep 60' >/tmp/pid &
        read sibling </tmp/pid
        meddle={shlex.quote(MEDDLER)}
        {PYTHON} -IS -c "$meddle" $$ $!
        trapbox run -- sh -c 'exec {PYTHON} -IS -c "$0" $$ "$@"' "$meddle" $$ $! $sibling
    """
    assert shell(make_box(host), script) == "[6, 6]\n[6, 0, 0, 0]\n"


def test_a_child_dies_with_the_trapbox_that_asked_for_it(box: Box) -> None:
    script = """
        trapbox run -- trapbox run -- sh -c 'echo $$; exec sleep 60' &
        read line; kill -9 $!; read line
    """
    process = box.popen("--", "sh", "-c", script, stdin=-1)
    with watching(int(process.stdout.readline())) as has_ended:
        print(file=process.stdin, flush=True)
        assert has_ended()
    assert process.poll() is None


@pytest.mark.parametrize("is_killed", [False, True], ids=["ends", "is-killed"])
def test_a_child_dies_with_its_parent(box: Box, is_killed: bool) -> None:
    script = "setsid trapbox run -- sh -c 'echo $$; exec sleep 60' & read line"
    process = box.popen("--", "sh", "-c", script, stdin=-1)
    with watching(int(process.stdout.readline())) as has_ended:
        (process.kill if is_killed else process.stdin.close)()
        assert has_ended()


def test_eight_levels_run_and_a_ninth_is_refused(box: Box) -> None:
    script = "trapbox doctor --json; trapbox run -- echo ninth 2>&1 >/dev/null | cat >&2"
    done = box.run("--", *[*INSIDE, "--"] * 7, "sh", "-c", script)
    diagnosis = json.loads(output_of(done))
    assert (diagnosis["ok"], diagnosis["nesting"]["depth"]) == (False, 8)
    assert done.stderr == f"trapbox: {diagnosis['nesting']['obstacle']}\n"
    assert "at most 8 deep" in done.stderr


@pytest.mark.parametrize("trap", ["notify", "ptrace"])
def test_doctor_describes_the_sandbox_that_it_is_in(box: Box, trap: str) -> None:
    text = shell(box, "trapbox doctor", "--trap", trap, "--io", "proxied")
    assert "at level 1 of at most 8, with proxied I/O" in text
    assert f"Calls trap by {trap}" in text
    assert "This sandbox can run another" in text


@pytest.mark.parametrize(("script", "status"), [("exit 3", 3), ("kill -TERM $$", 143), ("exec missing", 127)])
def test_the_status_comes_out_through_each_level(box: Box, script: str, status: int) -> None:
    assert box.run("--", *INSIDE, "--", *INSIDE, "--", "sh", "-c", script).returncode == status


def test_stdin_and_signals_reach_the_innermost_command(box: Box) -> None:
    script = "trap 'exit 7' TERM; read line; echo got $line; sleep 60 & wait"
    process = box.popen("--", *INSIDE, "--", *INSIDE, "--", "sh", "-c", script, stdin=-1)
    print("this", file=process.stdin, flush=True)
    assert process.stdout.readline() == "got this\n"
    process.terminate()
    assert process.wait() == 7


def test_a_child_has_a_terminal_where_its_parent_has(box: Box) -> None:
    with closing(Terminal()) as terminal:
        script = "stty size </dev/tty; read line; echo got $line; exec sleep 60"
        process = terminal.start(box, box.binary, "run", "--", *INSIDE, "--", "sh", "-c", script)
        terminal.expect("24 80")
        terminal.type("this\n")
        terminal.expect("got this")
        terminal.type("\x03")
        assert process.wait() == -signal.SIGINT


def test_inotify_and_ipc_work_in_a_child(box: Box) -> None:
    plant(box, box.work, {"old": ""})
    script = """
import ctypes, os, struct
libc = ctypes.CDLL(None)
IN_CLOSE_WRITE, IPC_CREAT = 8, 0o1000
fd = libc.inotify_init()
assert libc.inotify_add_watch(fd, b".", IN_CLOSE_WRITE) > 0
for name in "old", "new":
    open(name, "a").close()
    print(os.read(fd, 32)[16:].rstrip(b"\\0").decode())
print(libc.shmget(7, 1, 0), libc.shmget(7, 1, IPC_CREAT | 0o600) >= 0)
"""
    make_segment = "import ctypes; assert ctypes.CDLL(None).shmget(7, 1, 0o1600) >= 0"
    commands = (
        f'{PYTHON} -c "$0" && trapbox run -- {PYTHON} -c "$1" && trapbox run --rw . -- {PYTHON} -c "$1"'
    )
    assert output_of(box.run("--", "sh", "-c", commands, make_segment, script)) == "old\nnew\n-1 True\n" * 2


def test_a_child_shares_no_socket_with_its_parent_under_ptrace(make_box) -> None:
    """Whoever holds a delivery socket can take the descriptors that are sent through it."""
    script = "echo $$; trapbox run -- sh -c 'echo $$; read line'; :"
    process = make_box(PTRACE).popen("--", "sh", "-c", script, stdin=-1)
    pids = [int(process.stdout.readline()) for _ in range(2)]
    parent, child = ({os.readlink(fd) for fd in Path(f"/proc/{pid}/fd").iterdir()} for pid in pids)
    parent, child = ({name for name in names if name.startswith("socket:")} for names in (parent, child))
    assert parent and child
    assert not parent & child
