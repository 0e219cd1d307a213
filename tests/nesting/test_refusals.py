"""Asking for more than the parent has is an error that says so, and a forged request gains nothing."""

import json

import pytest

from cli.checks import PYTHON, output_of, own_lines, plant, shell
from nesting.requests import (
    COPY_ON_WRITE,
    LINK,
    PRIVATE,
    PROC,
    READ_ONLY,
    SYSTEM,
    WRITE_THROUGH,
    entry,
    request,
)
from network.servers import tcp_server, web_server
from support import Box

MORE = "more than the sandbox around this one"
MALFORMED = "the request for a sandbox is malformed"
FORGERS_START = """
import json, os, socket, sys
sys.path.insert(0, "/tools")
from forger import *
data = json.load(sys.stdin)
"""
FEW_PROGRAMS = ["--allow-exec", "trapbox", "--allow-exec", "echo"]


@pytest.mark.parametrize(
    ("outer", "inner", "message"),
    [
        ([], ["--allow-net", "a.test"], f"--allow-net a.test: {MORE} allows"),
        (["--allow-net", "a.test:443"], ["--allow-net", "a.test"], f"--allow-net a.test: {MORE} allows"),
        ([], ["--add-host", "a.test:127.0.0.1"], "--add-host a.test:127.0.0.1: the sandbox around this one"),
        (["--memory", "256M"], ["--memory", "1G"], f"--memory 1G: {MORE} has, which is 256M"),
        (["--timeout", "50"], ["--timeout", "unlimited"], f"--timeout unlimited: {MORE} has, which is 50s"),
        (["--pids", "20"], ["--pids", "21"], f"--pids 21: {MORE} has, which is 20"),
        ([], ["--user", "0"], f"--user 0: {MORE} has, where you are user 1000"),
        (FEW_PROGRAMS, ["--allow-exec", "cat"], f"--allow-exec cat: {MORE} allows"),
        (["--io", "proxied"], ["--io", "direct"], f"--io direct: {MORE} has"),
        (["--trap", "notify"], ["--trap", "ptrace"], "--trap: a sandbox traps as the one around it does"),
        ([], ["--rw", "/usr/share"], "--rw /usr/share: it is read-only in the sandbox around this one"),
        ([], ["--ro", ".env"], ".env: No such file or directory"),
        ([], ["--ro", "/proc/self/fd:/fds"], "own file systems cannot be mounted"),
        ([], ["--publish", "8080:80"], "--publish cannot be used inside a sandbox"),
    ],
    ids=lambda value: value[0] if isinstance(value, list) and value else "",
)
def test_asking_for_more_is_a_clear_error(box: Box, outer, inner, message: str) -> None:
    plant(box, box.work, {".env": "canary"})
    done = box.run(*outer, "--", "trapbox", "run", *inner, "--", "echo", "ran")
    assert (done.returncode, done.stdout) == (125, "")
    assert message in own_lines(done)


def test_a_virtual_root_can_have_a_child_that_is_one_until_it_drops_its_rights(box: Box) -> None:
    script = """
        trapbox run --user 0 -- sh -c 'touch /usr/new; id -u'; test ! -e /usr/new
        export TRAPBOX_STATE=/tmp/state; cd /tmp; umask 077; echo canary >roots
        as_user='setpriv --reuid 7 --regid 7 --clear-groups trapbox run --no-workspace'
        $as_user --user 0 -- id -u 2>&1 || true
        $as_user --ro /tmp/roots -- cat /tmp/roots 2>&1 | head -1
    """
    assert shell(box, script, "--user", "0").splitlines() == [
        "0",
        f"trapbox: --user 0: {MORE} has, where you are user 7",
        "cat: /tmp/roots: Permission denied",
    ]


def test_a_childs_own_copy_of_a_program_is_not_the_allowed_one(box: Box) -> None:
    script = "cp /bin/cat /usr/bin/echo && /usr/bin/echo /etc/hostname"
    command = ["--user", "0", "--", "trapbox", "run", "--user", "0", "--", "sh", "-c", script]
    assert output_of(box.run(*command)) == "trapbox\n"
    assert box.run(*FEW_PROGRAMS, "--allow-exec", "sh", "--allow-exec", "cp", *command).returncode == 126


def test_a_parents_tripwire_holds_under_any_name(box: Box) -> None:
    plant(box, box.work, {"wired": "canary"})
    inner = ["trapbox", "run", "--no-workspace", "--ro", "wired:/other", "--", "cat", "/other"]
    assert output_of(box.run("--", *inner)) == "canary"
    done = box.run("--kill-on", "wired", "--", *inner)
    assert (done.returncode, done.stdout) == (137, "")


def test_a_child_has_only_the_part_of_the_network_that_it_asks_for(box: Box, serve) -> None:
    port = serve(tcp_server(lambda peer: peer.sendall(b"hello\n"))).port
    pins = [f"--add-host={name}.test:127.0.0.1" for name in "ab"]
    fetch = f"for name in a b; do cat </dev/tcp/$name.test/{port} || echo denied; done"
    script = 'bash -c "$0"; trapbox run -- bash -c "$0"; trapbox run --allow-net a.test -- bash -c "$0"'
    done = box.run(*pins, "--allow-net=a.test", "--allow-net=b.test", "--", "sh", "-c", script, fetch)
    assert output_of(done).split() == ["hello", "hello", "denied", "denied", "hello", "denied"]


def test_a_levels_public_network_comes_to_what_the_parent_has(box: Box, serve, resolver) -> None:
    web = serve(web_server(box.folder("site")))
    script = f"""
        getent hosts leak.test || echo unknown
        for host in a.test other.test; do
            curl -sf -H "Host: $host" a.test:{web.port} >/dev/null || echo cut
        done
    """
    outer = ["--add-host=a.test:127.0.0.1", "--allow-net=a.test", f"--dns=127.0.0.1:{resolver.port}"]
    done = box.run(*outer, "--", "trapbox", "run", "--level=light", "--", "sh", "-c", script)
    assert output_of(done).split() == ["unknown", "cut"]
    assert (web.seen, resolver.seen) == (["a.test/"], [])


def forge(box: Box, tools, script: str, data, *options) -> list[str]:
    """Runs Python in a guest, with all of guest/forger.py and with `data`."""
    done = box.run(
        *tools, *options, "--", PYTHON, "-IBS", "-c", FORGERS_START + script, input=json.dumps(data)
    )
    return output_of(done).splitlines()


def test_a_forged_request_is_refused_with_its_cause(box: Box, tools) -> None:
    outside = plant(box, box.folder("outside"), {"canary": "canary"})
    (box.work / "link").symlink_to(outside)
    store = {"store_has_all": True, "store": "/usr"}
    cases = {
        request(): "granted",
        "ff": MALFORMED,
        request()[:-2]: MALFORMED,
        request() + "f80701": MALFORMED,
        "00" * (257 << 10): "E2BIG",
        request(entry(READ_ONLY, "/x", f"/usr/..{outside}")): MALFORMED,
        request(entry(READ_ONLY, "/x/../y", "/usr")): MALFORMED,
        request(entry(PROC, "/x", origin=SYSTEM)): MALFORMED,
        request(entry(WRITE_THROUGH, "/x", "/tmp", SYSTEM)): MALFORMED,
        request(entry(LINK, "/", "/x", SYSTEM)): MALFORMED,
        request(entry(PRIVATE, "/x", mode=0o4755)): MALFORMED,
        request(service={"name": "s"}): MALFORMED,
        request(service={"name": "../s"}, **store): MALFORMED,
        request(entry(READ_ONLY, "/x", str(outside))): "No such file or directory",
        request(entry(READ_ONLY, "/x", f"{box.work}/link/canary")): "Too many levels of symbolic links",
        request(entry(READ_ONLY, "/x", "/proc/self/root")): "Too many levels of symbolic links",
        request(entry(COPY_ON_WRITE, "/x", "/dev")): "own file systems cannot be mounted",
        request(store=str(outside)): "No such file or directory",
        request(policy={"ask": "true"}): "--ask cannot be used inside a sandbox",
        request(policy={"audit": str(outside / "audit")}): "--audit cannot be used inside a sandbox",
        request(policy={"dns": "127.0.0.1"}): "--dns cannot be used inside a sandbox",
        request(policy={"allow_net": ["a.test"] * 257}): "at most 256 times",
        request(policy={"kill_on": ["x"] * 65}): "at most 64 patterns",
        request(policy={"allow_exec": ["*"] * 256}): "finding their programs can take at most",
        request(*(entry(PRIVATE, f"/{i}") for i in range(256))): "at most 256 mounts",
    }
    answers = forge(box, tools, "for request in data: print(answer_to(request))", list(cases))
    assert [
        answer for answer, cause in zip(answers, cases.values(), strict=True) if cause not in answer
    ] == []
    assert [file.name for file in outside.iterdir()] == ["canary"]


def test_only_so_many_children_exist_at_once(box: Box, tools) -> None:
    script = """
children = [Child(data) for _ in range(64)]
print(answer_to(data))
children[0].order(ORDER_END)
os.set_blocking(children[0].news, True)
open(children[0].news, "rb").read()
print(answer_to(data))
"""
    answers = forge(box, tools, script, request())
    assert answers == ["at most 64 sandboxes can run inside another at one time", "granted"]


@pytest.mark.parametrize("trap", ["notify", "ptrace"])
def test_a_process_cannot_carry_anything_into_a_child(box: Box, tools, trap: str) -> None:
    script = """
def with_descriptor(make, number):
    return lambda: (os.setsid(), os.dup2(make(), number))
for prepare in [
    os.setsid,
    lambda: None,
    with_descriptor(lambda: os.open("/etc/passwd", os.O_RDONLY), 99),
    with_descriptor(lambda: os.open("/tmp", os.O_RDONLY), 0),
    with_descriptor(lambda: os.open("/tmp/file", os.O_RDWR | os.O_CREAT), 0),
    with_descriptor(lambda: socket.socketpair()[0].detach(), 0),
    with_descriptor(lambda: os.pidfd_open(os.getppid()), 0),
    with_descriptor(lambda: os.openpty()[0], 0),
]:
    print(Child(data).run("echo", "-n", "ran", prepare=prepare) or "ended")
"""
    assert forge(box, tools, script, request(), "--trap", trap) == ["ran", "EPERM", *["ended"] * 6]


def test_only_the_process_that_asked_for_a_child_can_steer_it(box: Box, tools) -> None:
    script = """
child = Child(data)
def outcome(order):
    try:
        return child.order(order)
    except Refusal as error:
        return error
if not os.fork():
    os._exit(print(outcome(ORDER_END), flush=True) or 0)
os.wait()
print(outcome(ORDER_CONNECT), outcome(99), child.run("echo", "-n", "ran"))
print(child.run("echo", "-n", "again"))
"""
    assert forge(box, tools, script, request()) == ["ESRCH", "EINVAL EINVAL ran", "ESRCH"]


def test_what_the_supervisor_buffers_for_a_guest_counts_as_its_memory(box: Box, tools) -> None:
    script = """
import ctypes, time
os.makedirs("/tmp/store/files")
child, pipes = Child(data), (ctypes.c_int * 2)()
for _ in range(96):
    child.order(ORDER_CONNECT, pipes)
    os.write(pipes[0], (1 << 20).to_bytes(4, "big") + bytes((1 << 20) - 1))
time.sleep(30)
"""
    data = json.dumps(request(store="/tmp/store", store_has_all=True, service={"name": "s"}))
    done = box.run(*tools, "--memory=64M", "--", PYTHON, "-IBS", "-c", FORGERS_START + script, input=data)
    assert (done.returncode, "--memory 64M" in own_lines(done)) == (137, True), done.stderr
