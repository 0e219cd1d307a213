"""What --allow-net, --deny-net and the name server let through."""

import time

import pytest

from cli.checks import hinted_flags, own_lines
from network.guests import (
    NAME,
    OTHER_NAME,
    OWN_ADDRESS,
    PUBLIC_ADDRESS,
    Serve,
    allow_pinned,
    go_on,
    next_line,
    python,
    python_command,
    start_python,
)
from network.servers import SERVER_FAILURE, TYPE_A, TYPE_AAAA, DatagramServer, Resolver, echo, tcp_server
from support import Box


def test_only_the_allowed_name_and_port_are_reached(any_box: Box, serve: Serve, resolver: Resolver) -> None:
    allowed, other = serve(tcp_server(echo)), serve(tcp_server(echo))
    script = f"""
print(reach("{NAME}", {allowed.port}), reach("{NAME.upper()}.", {allowed.port}))
print(reach("{NAME}", {other.port}), reach("{OTHER_NAME}", {allowed.port}))
print(reach("127.0.0.1", {allowed.port}))
peer = create_connection(("{NAME}", {allowed.port})); peer.sendall(b"hello"); print(peer.recv(9).decode())
"""
    flags = [*allow_pinned(allowed.port), "--add-host", f"{OTHER_NAME}:127.0.0.1", *resolver.flags]
    assert python(any_box, script, *flags) == ["ok", "ok", "EACCES", "NXDOMAIN", "ECONNREFUSED", "hello"]
    assert (allowed.connections, other.connections, resolver.seen) == (3, 0, [])


def test_resolver_sees_allowed_names_alone(
    internet: None, any_box: Box, serve: Serve, resolver: Resolver
) -> None:
    server = serve(tcp_server(echo, PUBLIC_ADDRESS))
    names = [
        NAME,
        "a.b.example.test",
        "missing.example.test",
        "secret.example.test",
        "example.test",
        "notexample.test",
    ]
    resolver.records = {name: [PUBLIC_ADDRESS] for name in names if not name.startswith("missing")}
    script = f"for host in {[*names, PUBLIC_ADDRESS]}: print(reach(host, {server.port}))"
    flags = ["--allow-net", "*.example.test", "--deny-net", "secret.example.test", *resolver.flags]
    assert python(any_box, script, *flags) == ["ok", "ok", *["NXDOMAIN"] * 4, "EACCES"]
    assert set(resolver.seen) == set(names[:3])
    assert server.connections == 2


def test_with_no_rules_nothing_is_reached(internet: None, box: Box, serve: Serve, resolver: Resolver) -> None:
    server, datagrams = serve(tcp_server(echo, PUBLIC_ADDRESS)), serve(DatagramServer(PUBLIC_ADDRESS))
    resolver.records[NAME] = [PUBLIC_ADDRESS]
    script = f"""
print(reach("{PUBLIC_ADDRESS}", {server.port}), reach("::ffff:{PUBLIC_ADDRESS}", {server.port}))
udp, peer = socket.socket(AF_INET, SOCK_DGRAM), ("{PUBLIC_ADDRESS}", {datagrams.port})
print(outcome(udp.sendto, b"x", peer), outcome(udp.sendmsg, [b"x"], [], 0, peer), outcome(udp.connect, peer))
"""
    assert python(box, script + f"print(reach('{NAME}', 80))", *resolver.flags) == [
        *["EACCES"] * 5,
        "NXDOMAIN",
    ]
    assert (server.connections, datagrams.seen, resolver.seen) == (0, [], [])
    assert python(box, script, "--allow-net", "public") == ["ok"] * 5


@pytest.mark.parametrize("rule", [NAME, "public"])
@pytest.mark.parametrize("address", ["127.0.0.1", "0.0.0.0", "::ffff:127.0.0.1", "::1"])
def test_name_that_leads_to_loopback_is_refused(
    box: Box, serve: Serve, resolver: Resolver, rule: str, address: str
) -> None:
    server = serve(tcp_server(echo, "::1" if address == "::1" else "127.0.0.1"))
    resolver.records[NAME] = [address]
    command = python_command(f"sys.exit(reach('{NAME}', {server.port}).replace('ok', '') or 0)")
    refused = box.run("--allow-net", rule, *resolver.flags, "--", *command)
    assert (refused.stderr.split()[0], server.connections) == ("EACCES", 0)
    [spelled_out] = hinted_flags(refused)
    assert box.run("--allow-net", rule, *spelled_out, *resolver.flags, "--", *command).returncode == 0


def test_name_that_turns_private_is_refused(
    internet: None, box: Box, serve: Serve, resolver: Resolver
) -> None:
    server = serve(tcp_server(echo, "0.0.0.0"))
    resolver.records[NAME] = ["127.0.0.1", PUBLIC_ADDRESS]
    script = f"""
address = socket.gethostbyname("{NAME}")
print(reach(address, {server.port})); input()
while (result := reach(address, {server.port})) == "ok": time.sleep(0.1)
print(result)
"""
    server.RequestHandlerClass = lambda peer, *_: server.seen.append(peer.getsockname()[0])
    guest = start_python(box, script, "--allow-net", NAME, *resolver.flags)
    assert next_line(guest) == "ok"
    resolver.records[NAME] = ["127.0.0.1"]
    go_on(guest)
    assert next_line(guest) == "EACCES"
    assert set(server.seen) == {PUBLIC_ADDRESS}


def test_hosts_own_address_is_not_public(internet: None, box: Box, serve: Serve, resolver: Resolver) -> None:
    server = serve(tcp_server(echo, "0.0.0.0"))
    resolver.records[NAME] = [OWN_ADDRESS]
    script = f"for host in {[PUBLIC_ADDRESS, OWN_ADDRESS, NAME]}: print(reach(host, {server.port}))"
    flags = ["--allow-net", "public", *resolver.flags]
    assert python(box, script, *flags) == ["ok", "EACCES", "EACCES"]
    assert python(box, script, *flags, "--allow-net", OWN_ADDRESS) == ["ok"] * 3
    assert (
        python(box, script, *flags, "--allow-net", OWN_ADDRESS, "--deny-net", "11.0.0.0/24") == ["EACCES"] * 3
    )


def test_next_address_is_tried(internet: None, box: Box, serve: Serve, resolver: Resolver) -> None:
    server = serve(tcp_server(echo, PUBLIC_ADDRESS))
    resolver.records[NAME] = ["11.0.0.3", PUBLIC_ADDRESS, "2600::1"]
    script = f"print(reach('{NAME}', {server.port}), reach('{NAME}', 1))"
    assert python(box, script, "--allow-net", NAME, *resolver.flags) == ["ok", "ECONNREFUSED"]


def test_failing_resolver_is_a_temporary_failure(box: Box, resolver: Resolver) -> None:
    resolver.failure = SERVER_FAILURE
    assert python(box, f"print(reach('{NAME}', 80))", "--allow-net", NAME, *resolver.flags) == ["SERVFAIL"]


@pytest.mark.parametrize(("dropped", "address"), [(TYPE_AAAA, "127.0.0.1"), (TYPE_A, "::1")])
def test_one_answer_is_enough(box: Box, serve: Serve, resolver: Resolver, dropped: int, address: str) -> None:
    server = serve(tcp_server(echo, address))
    resolver.records[NAME], resolver.dropped_type = [address], dropped
    flags = ["--allow-net", NAME, "--allow-net", address, *resolver.flags, "-e", "RES_OPTIONS=attempts:1"]
    assert python(box, f"print(reach('{NAME}', {server.port}))", *flags) == ["ok"]


def test_records_that_are_not_served_are_an_error(box: Box) -> None:
    script = f"""
name = b"".join(bytes([len(label)]) + label for label in b"{NAME}.".split(b"."))
udp = socket.socket(AF_INET, SOCK_DGRAM); udp.connect(("198.18.0.1", 53))
for kind in 1, 65, 33, 16:  # A, HTTPS, SRV, TXT
    udp.send(struct.pack("!6H", 7, 0x100, 1, 0, 0, 0) + name + struct.pack("!HH", kind, 1))
    print(udp.recv(512)[3] & 15)
"""
    assert python(box, script, *allow_pinned(1)) == ["0", "0", "4", "4"]


def test_name_server_answers_over_tcp_and_in_reverse(box: Box) -> None:
    script = f"""
for family in AF_INET, AF_INET6:
    address = socket.getaddrinfo("{NAME}", 1, family)[0][4][0]
    print(address, socket.gethostbyaddr(address)[0])
print(socket.gethostbyname("app.localhost"), reach("{OTHER_NAME}", 1))
"""
    expected = ["198.18.1.0", NAME, "fd74:7261:7062::100", NAME, "127.0.0.1", "NXDOMAIN"]
    assert python(box, script, *allow_pinned(1)) == expected
    assert python(box, script, *allow_pinned(1), "-e", "RES_OPTIONS=use-vc") == expected


def test_udp_reaches_an_allowed_name_and_hears_only_it(any_box: Box, serve: Serve) -> None:
    allowed, other = serve(DatagramServer()), serve(DatagramServer())
    script = f"""
udp, peer = socket.socket(AF_INET, SOCK_DGRAM), (socket.gethostbyname("{NAME}"), {allowed.port})
udp.sendto(b"one", peer); data, source = udp.recvfrom(9); print(data.decode(), source == peer)
print(outcome(udp.sendto, b"x", (peer[0], {other.port})))
udp.connect((peer[0], {other.port})); udp.send(b"x")
print(outcome(udp.recvfrom, 9))
udp.connect(peer); udp.send(b"two"); print(udp.recv(9).decode())
"""
    assert python(any_box, script, *allow_pinned(allowed.port)) == ["ONE", "True", "EACCES", "EACCES", "TWO"]
    assert (allowed.seen, other.seen) == (["one", "two"], [])


def test_quic_is_refused_where_names_are_checked(
    internet: None, box: Box, serve: Serve, resolver: Resolver
) -> None:
    serve(DatagramServer(PUBLIC_ADDRESS, 443))
    resolver.records[NAME] = [PUBLIC_ADDRESS]
    script = f"print(outcome(socket.socket(AF_INET, SOCK_DGRAM).sendto, b'x', ('{NAME}', 443)))"
    assert python(box, script, "--allow-net", "public", *resolver.flags) == ["ok"]
    assert python(box, script, "--allow-net", NAME, *resolver.flags) == ["EACCES"]


def test_rate_holds_connections_back(box: Box, serve: Serve) -> None:
    arrivals: list[float] = []
    server = serve(tcp_server(lambda peer: arrivals.append(time.monotonic())))
    script = f"for _ in range(30): create_connection(('{NAME}', {server.port})).recv(1)"
    started = time.monotonic()
    python(box, script, *allow_pinned(server.port), "--net-rate", "20")
    assert len(arrivals) == 30
    assert arrivals[-1] - started >= 0.49  # 20 at once, then 10 at 50 ms each


@pytest.mark.parametrize(
    ("flag", "value", "cause"),
    [
        ("--allow-net", "https://example.test", "not a URL"),
        ("--allow-net", "example.test:0", "port"),
        ("--allow-net", "localhost", "localhost:5432"),
        ("--deny-net", "10.0.0.0/33", "bits"),
        ("--allow-net", "a*.example.test", "not a host name"),
        ("--add-host", "example.test", "NAME:IP"),
        ("--dns", "example.test", "IP[:PORT]"),
        ("--publish", "80", "HOSTPORT:GUESTPORT"),
        ("--allow-socket", "/etc/passwd", "not a socket"),
    ],
)
def test_bad_value_is_named(box: Box, flag: str, value: str, cause: str) -> None:
    result = box.run(flag, value, "--", "true")
    assert result.returncode == 125
    assert flag in own_lines(result) and cause in own_lines(result)
