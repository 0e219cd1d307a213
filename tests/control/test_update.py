"""`trapbox update`, the request behind it, and ports that trapbox picks."""

import errno
import re
import socket
from contextlib import ExitStack

import pytest

from cli.checks import PYTHON, output_of
from control.client import PATIENCE, Failure, serve
from control.puppet import CUT, Guest
from network.servers import (
    LOOPBACK,
    DatagramServer,
    ProxyHandler,
    Resolver,
    Server,
    echo,
    running,
    tcp_server,
)
from support.waiting import wait_until


@pytest.fixture
def host():
    """host(SERVER) runs it until the test ends."""
    with ExitStack() as cleanup:
        yield lambda server: cleanup.enter_context(running(server))


@pytest.fixture
def port(host):
    return host(tcp_server(echo)).port


def update(box, *options):
    result = box.command("update", "dev", *options)
    assert output_of(result) == ""
    return result.stderr


def refusal(box, *options):
    result = box.command("update", "dev", *options)
    assert result.returncode == 125
    return result.stderr


def pins(*names):
    return [f"--add-host={name}:{LOOPBACK}" for name in names]


def picked(text):
    return {
        int(guest): int(host)
        for guest, host in re.findall(r"port (\d+) is published at 127.0.0.1:(\d+)", text)
    }


def is_listening(port):
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((LOOPBACK, port))
        except OSError:
            return True
    return False


def test_a_host_is_given_to_a_sandbox_with_no_network_and_taken_away(box, start, host, port):
    other, datagrams = host(tcp_server(echo)).port, host(DatagramServer()).port
    guest = Guest(start(box, "dev"))
    assert not guest.opens("a", LOOPBACK, port)
    assert update(box, *(f"--allow-net=localhost:{each}" for each in (port, other, datagrams))) == ""
    assert guest.opens("a", LOOPBACK, port)
    assert guest.opens("b", LOOPBACK, other)
    assert guest.opens("u", LOOPBACK, datagrams, ", socket.SOCK_DGRAM")

    update(box, "--pids", "50")
    assert guest("talk(a), talk(u, b'PING')") == "(True, True)"
    update(box, "--allow-net", f"localhost:{other}")
    assert guest("talk(a)") in CUT
    assert guest("u.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)") == str(errno.EACCES)
    assert guest("talk(b)") == "True"
    assert not guest.opens("a", LOOPBACK, port)
    update(box, "--clear", "allow-net")
    assert guest("talk(b)") in CUT


def test_names_follow_their_pins_and_their_addresses_rules(box, start, host, port):
    resolver = host(Resolver())
    resolver.records["c.test"] = [LOOPBACK]
    guest = Guest(start(box, "dev", *resolver.flags))
    update(box, "--allow-net", "*.test", *pins("a.test", "b.test"))
    assert guest.opens("a", "a.test", port)
    assert guest.opens("b", "b.test", port)
    update(box, *pins("b.test"))
    assert guest("talk(a)") in CUT
    assert guest("talk(b)") == "True"
    assert not guest.opens("a", "a.test", port)

    update(box, "--allow-net", "*.test", "--allow-net", LOOPBACK)
    assert guest.opens("c", "c.test", port)
    update(box, "--deny-net", "127.0.0.0/8")
    assert guest("talk(c)") in CUT


def test_a_name_that_a_connection_has_asked_for_counts(box, start, port):
    guest = Guest(start(box, "dev", "--allow-net", "*.test", *pins("a.test")))
    for name in "ab":
        request = f"GET / HTTP/1.1\r\nHost: {name}.test\r\n\r\n".encode()
        assert guest(f"talk({name} := dial('a.test', {port}), {request})") == "True"
    update(box, "--allow-net", "a.test")
    assert guest("talk(a)") == "True"
    assert guest("talk(b)") in CUT


def test_a_connection_whose_names_were_never_checked_is_cut_when_they_matter(box, start, port):
    guest = Guest(start(box, "dev", "--allow-net", "public", *pins("a.test")))
    assert guest.opens("a", "a.test", port)
    update(box, "--net-rate", "50")
    assert guest("talk(a)") == "True"
    update(box, "--deny-net", "b.test")
    assert guest("talk(a)") in CUT
    assert guest.opens("a", "a.test", port)


def test_what_was_granted_by_a_question_stays(box, start, port):
    guest = Guest(start(box, "dev", "--ask", "true", *pins("a.test")))
    assert guest.opens("a", "a.test", port)
    update(box, "--clear", "allow-net")
    assert guest("talk(a)") == "True"
    assert guest.opens("b", "a.test", port)
    update(box, "--deny-net", "a.test")
    assert guest("talk(a)") in CUT


def test_a_network_that_comes_later_uses_the_hosts_proxy(box, start, host, port):
    proxy, resolver = host(Server(LOOPBACK, ProxyHandler)), host(Resolver())
    guest = Guest(start(box, "dev", *resolver.flags, env={"HTTPS_PROXY": f"{LOOPBACK}:{proxy.port}"}))
    update(box, "--allow-net", "*.test")
    assert guest.opens("a", "a.test", port)
    assert guest.opens("b", "b.test", port)
    assert len(proxy.seen) == 2
    update(box, "--allow-net", "b.test")
    assert guest("talk(a)") in CUT
    assert guest("talk(b)") == "True"


def test_many_updates_before_the_first_connection(box, port):
    client = serve(box)
    for number in range(1, 400):
        client.call(update={"policy": f"allow-net: h{number}.test"})
    client.call(update={"policy": f"allow-net: localhost:{port}"})
    assert Guest(client).opens("a", LOOPBACK, port)


def test_ports_come_and_go(box, start):
    client = start(box, "dev")
    guest = Guest(client)
    guest("(servers := [socket.create_server(('', port)) for port in (80, 81)])")
    ports = picked(update(box, "--publish", "0:80", "--publish", "0:81"))
    with (
        socket.create_connection((LOOPBACK, ports[80]), PATIENCE) as first,
        socket.create_connection((LOOPBACK, ports[81]), PATIENCE) as second,
    ):
        guest("(peers := [server.accept()[0] for server in servers])")
        assert picked(update(box, "--publish", "0:81")) == picked(update(box)) == {81: ports[81]}
        assert guest("peers[1].send(b'on')") == "2"
        assert second.recv(10) == b"on"
        with pytest.raises(ConnectionResetError):
            first.recv(10)
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((LOOPBACK, ports[80]))

    assert update(box, "--publish", f"{ports[81]}:80") == ""
    with socket.create_connection((LOOPBACK, ports[81]), PATIENCE) as moved:
        assert guest("servers[0].accept()[0].send(b'80')") == "2"
        assert moved.recv(10) == b"80"
    (listed,) = client.call(update={}).published
    assert (listed.address, listed.host_port, listed.guest_port) == (LOOPBACK, ports[81], 80)


def test_run_and_start_say_which_port_they_picked(box, start):
    script = "import socket; s = socket.create_server(('', 80)); print(flush=True); s.accept()[0].send(b'hi')"
    process = box.popen("--quiet", "--publish", "0:80", "--", PYTHON, "-IS", "-c", script)
    ports = picked(process.stderr.readline())
    process.stdout.readline()
    with socket.create_connection((LOOPBACK, ports[80]), PATIENCE) as peer:
        assert peer.recv(10) == b"hi"

    try:
        ports = picked(box.command("start", "dev", "--publish", "127.0.0.1:0:80").stderr)
        assert is_listening(ports[80])
        update(box, "--clear", "publish")
        wait_until(lambda: not is_listening(ports[80]))
    finally:
        box.command("stop", "dev")
    assert "expected [IP:]HOSTPORT:GUESTPORT" in box.run("--publish", "80:0", "true").stderr


def test_it_is_all_or_nothing(box, start, port):
    client = start(box, "dev", "--memory", "300M", "--publish", "0:80")
    before = client.welcome.published
    charter = {file: file.read_bytes() for file in (box.state / "charters").iterdir()}
    variables = client.output("env")
    wider = ["--allow-net", f"localhost:{port}", "--memory", "400M", "--publish", "0:81"]
    for options, reason in [
        (["--publish", f"{port}:82"], "Address already in use"),
        (["--timeout", "1ms"], "has used more than that"),
        (["--allow-net", "localhost"], "name the port"),
        (["--ro", "/usr"], "--ro cannot change while a sandbox runs"),
        (["--cpus", "1"], "--cpus cannot change"),
        (["--clear", "memory"], "--memory unlimited"),
        (["--clear", "allow"], "expected the name of an option"),
        (["--secret", "UNSET@a.test"], "is not set"),
    ]:
        assert reason in refusal(box, *wider, *options)
    assert not Guest(client).opens("a", LOOPBACK, port)
    assert client.call(status={}).memory_limit == 300 << 20
    assert client.call(update={}).published == before
    assert client.output("env") == variables
    assert charter == {file: file.read_bytes() for file in (box.state / "charters").iterdir()}


@pytest.mark.parametrize(
    "policy", ["rw: []", "memroy: 1G", "memory: []", "allow-net: 'http://a'", "[", "allow-net: []"]
)
def test_the_protocol_refuses_a_bad_policy_and_goes_on(box, policy):
    client = serve(box, level="light")
    bad, good = client.begin(update={"policy": policy}), client.begin(update={"policy": "memory: 1G"})
    with pytest.raises(Failure) as failure:
        client.receive(bad)
    assert failure.value.kind == "BAD_POLICY"
    assert client.receive(good).HasField("updated")
    assert client.call(status={}).memory_limit == 1 << 30


def test_a_kept_sandbox_stores_the_result(box, start, host, port):
    other = host(tcp_server(echo)).port
    start(box, "dev", "--allow-net", f"localhost:{port}", "--deny-net", "*", "--memory", "300M")
    (box.work / "new.yaml").write_text(f"allow-net: localhost:{other}\ndeny-net: []\n")
    update(box, "--policy", "new.yaml")
    output_of(box.command("stop", "dev"))
    assert "is not running" in refusal(box, "--pids", "9")
    client = start(box, "dev")
    assert not client.welcome.notices
    assert box.command("diff", "dev").stderr == ""
    guest = Guest(client)
    assert guest.opens("b", LOOPBACK, other)
    assert not guest.opens("a", LOOPBACK, port)
    assert client.call(status={}).memory_limit == 300 << 20


@pytest.mark.parametrize(
    ("key", "low", "script", "reason"),
    [
        ("memory", "20M", "exec dd if=/dev/zero of=/dev/null bs=60M count=4", "memory"),
        ("disk", "2M", "head -c 8M /dev/zero >/tmp/$$; sleep 0.5; rm /tmp/$$", "disk"),
        ("max-output", "1K", "head -c 5000 /dev/zero", "output"),
        ("pids", "2", "sleep 0.1 | sleep 0.1 | sleep 0.1", "exited"),
    ],
)
def test_a_limit_goes_down_and_up(box, key, low, script, reason):
    client = serve(box, **{key: "unlimited"})
    client.output(script)
    client.call(update={"policy": f"{key}: {low}"})
    code, why = client.run(script).outcome
    assert code
    assert why == reason
    client.call(update={"policy": f"{key}: unlimited"})
    client.output(script)


def test_a_limit_that_is_passed_already_is_refused(box):
    client = serve(box)
    client.output("head -c 3M /dev/zero >/tmp/big")
    with pytest.raises(Failure, match="--disk 2M: the sandbox has used more"):
        client.call(update={"policy": "disk: 2M"})


def test_the_time_limits_move(box):
    client = serve(box, timeout="2s")
    client.call(update={"policy": "timeout: 1h"})
    brief = serve(box)
    brief.call(update={"policy": "timeout: 2.2s"})
    assert brief.run("sleep 60").outcome == (124, "timeout")
    used = client.call(status={}).cpu_ms
    client.call(update={"policy": f"cpu-time: {used + 100}ms"})
    assert client.run("while :; do :; done", timeout_ms=30_000).outcome == (137, "cpu-time")


def test_a_nested_sandbox_loses_what_its_parent_loses(box, start, port):
    client = start(box, "dev", "--allow-net", f"localhost:{port}")
    guest = Guest(client, "trapbox", "run", "--allow-net", f"localhost:{port}", "--")
    assert guest.opens("a", LOOPBACK, port)
    update(box, "--deny-net", LOOPBACK)
    assert guest("talk(a)") in CUT
    assert not guest.opens("a", LOOPBACK, port)
    update(box, "--clear", "deny-net")
    assert guest.opens("a", LOOPBACK, port)


def test_a_nested_sandbox_is_updated_only_within_its_parent(box, start, host, port):
    other = host(tcp_server(echo))
    client = start(box, "dev", "--allow-net", f"localhost:{port}", "--memory", "600M")
    client.output("trapbox start inner")
    guest = Guest(client, "trapbox", "exec", "inner", "--")
    assert not guest.opens("a", LOOPBACK, port)
    client.output(f"trapbox update inner --allow-net localhost:{port} --memory 500M")
    assert guest.opens("a", LOOPBACK, port)
    for option in (
        f"--allow-net localhost:{other.port}",
        "--memory 700M",
        "--memory unlimited",
        "--add-host a.test:127.0.0.1",
        "--publish 0:80",
    ):
        done = client.run(f"trapbox update inner --deny-net '*' {option}")
        assert done.exit.exit_code == 125
        assert re.search(rb"the sandbox around this one|cannot be used inside", done.stderr)
    assert guest("talk(a)") == "True"
    assert not guest.opens("b", LOOPBACK, other.port)
    assert other.connections == 0
    client.output("trapbox update inner --clear allow-net")
    assert guest("talk(a)") in CUT
