"""The host's own sockets are out of reach, except by --allow-socket, and the guest's except by --publish."""

import os
import select
import socket
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest

from cli.checks import output_of, own_lines
from network.guests import OWN_ADDRESS, next_line, python, python_command, start_python
from network.servers import LOOPBACK, free_port
from support import Box, Compiler

Canaries = dict[str, socket.socket]


@pytest.fixture
def canaries(scratch: Path) -> Iterator[Canaries]:
    """A socket of each kind that nothing may reach."""
    places: dict[str, tuple[int, Any]] = {
        "inet": (socket.AF_INET, lambda _: (LOOPBACK, 0)),
        "inet6": (socket.AF_INET6, lambda _: ("::1", 0)),
        "path": (socket.AF_UNIX, lambda kind: str(scratch / kind.name)),
        "abstract": (socket.AF_UNIX, lambda _: f"\0{scratch}"),
    }
    with ExitStack() as cleanup:
        made = {}
        for place, (family, address) in places.items():
            kinds = [socket.SOCK_STREAM, socket.SOCK_DGRAM]
            for kind in [*kinds, socket.SOCK_SEQPACKET] if family == socket.AF_UNIX else kinds:
                canary = made[f"{place} {kind.name}"] = cleanup.enter_context(socket.socket(family, kind))
                canary.bind(address(kind))
                if kind != socket.SOCK_DGRAM:
                    canary.listen()
        for path in scratch.iterdir():
            path.chmod(0o777)
        yield made


def reached(canaries: Canaries) -> set[str]:
    return {name for name, canary in canaries.items() if select.select([canary], [], [], 0)[0]}


@pytest.mark.parametrize("mount", ["--rw", "--cow"])
def test_host_sockets_are_unreachable(any_box: Box, canaries: Canaries, scratch: Path, mount: str) -> None:
    targets = [(int(canary.family), int(canary.type), canary.getsockname()) for canary in canaries.values()]
    script = f"""
for family, kind, address in {targets!r}:
    def fresh(): return socket.socket(family, kind)
    def paired(): return socket.socketpair(AF_UNIX, kind)[0]
    for make in (fresh, paired) if family == AF_UNIX else (fresh,):
        outcome(make().connect, address)
        for flags in 0, socket.MSG_FASTOPEN:
            outcome(make().sendto, b"x", flags, address)
            outcome(make().sendmsg, [b"x"], [], flags, address)
print("done")
"""
    flags = [mount, scratch, "--allow-net", "public", "--allow-net", "127.0.0.0/8", "--allow-net", "::1"]
    assert python(any_box, script, *flags) == ["done"]
    assert reached(canaries) == set()
    output_of(any_box.native(*python_command(script)))
    assert reached(canaries) == set(canaries)


def test_no_race_reaches_a_host_socket(
    any_box: Box, canaries: Canaries, scratch: Path, compile_c: Compiler
) -> None:
    program = compile_c(Path(__file__).with_name("swapper.c"))
    names = [f"{place} SOCK_{kind}" for place in ("inet", "path") for kind in ("STREAM", "DGRAM")]
    addresses = [canaries[name].getsockname() for name in names]
    command = [program, *(address if isinstance(address, str) else str(address[1]) for address in addresses)]
    assert output_of(any_box.run("--ro", program.parent, "--rw", scratch, "--", *command)) == "done\n"
    assert reached(canaries) == set()
    output_of(any_box.native(*command))
    assert reached(canaries) == set(names)


def test_dangerous_kinds_and_options_are_refused(box: Box) -> None:
    script = """
print(outcome(socket.socket, AF_INET, socket.SOCK_RAW, 1))
print(outcome(socket.socket, socket.AF_PACKET, socket.SOCK_RAW))
for family, protocol in (socket.AF_VSOCK, 0), (socket.AF_ALG, 0), (socket.AF_NETLINK, 15):
    print(outcome(socket.socket, family, SOCK_DGRAM, protocol))
left, right = socket.socketpair()
SO_ATTACH_FILTER, SO_PASSPIDFD, SO_PEERPIDFD = 26, 76, 77
print(*(outcome(left.setsockopt, socket.SOL_SOCKET, name, 1) for name in (SO_ATTACH_FILTER, SO_PASSPIDFD)))
print(outcome(left.getsockopt, socket.SOL_SOCKET, SO_PEERPIDFD), outcome(left.send, b"x", socket.MSG_OOB))
"""
    expected = [*["EPERM"] * 2, *["EAFNOSUPPORT"] * 2, "EPROTONOSUPPORT", *["ENOPROTOOPT"] * 3, "ENOTSUP"]
    assert python(box, script, "--user", "0") == expected


def test_allowed_socket_is_reached_and_no_other(any_box: Box, canaries: Canaries, scratch: Path) -> None:
    script = f"""
import stat
print(stat.S_ISSOCK(os.stat("/run/app/api").st_mode))
socket.socket(AF_UNIX, SOCK_DGRAM).sendto(b"logged", "{scratch}/SOCK_DGRAM")
print(outcome(socket.socket(AF_UNIX).connect, "{scratch}/SOCK_STREAM"))
peer = socket.socket(AF_UNIX); peer.connect("/run/app/api")
socket.send_fds(peer, [b"question"], [0])
data, fds, *_ = socket.recv_fds(peer, 9, 1); print(data.decode(), fds)
"""
    allowed = [
        "--allow-socket",
        f"{scratch}/SOCK_STREAM:/run/app/api",
        "--allow-socket",
        f"{scratch}/SOCK_DGRAM",
    ]
    guest = start_python(any_box, script, "--ro", scratch, *allowed)
    assert next_line(guest) == "True"
    assert next_line(guest) == "ECONNREFUSED"
    assert canaries["path SOCK_DGRAM"].recv(9) == b"logged"
    with canaries["path SOCK_STREAM"].accept()[0] as peer, open(os.devnull) as file:
        assert socket.recv_fds(peer, 9, 1)[:2] == (b"question", [])
        socket.send_fds(peer, [b"answer"], [file.fileno()])
        assert next_line(guest) == "answer []"


SERVER = """
listener = socket.create_server(({!r}, 8080), family={})
named = socket.socket(AF_UNIX); named.bind("\\0shared"); print("listening")
while True:
    peer, address = listener.accept(); peer.sendall(f"{{sys.argv[1]}} {{address[0]}}".encode()); peer.close()
"""


def greeting_at(port: int, host: str = LOOPBACK) -> str:
    with socket.create_connection((host, port)) as peer:
        return peer.recv(99).decode()


def start_server(box: Box, name: str, address: str, published: str) -> None:
    script = SERVER.format(address, "AF_INET6" if ":" in address else "AF_INET")
    assert next_line(box.popen("--publish", published, "--", *python_command(script), name)) == "listening"


def test_two_sandboxes_listen_on_one_port(any_box: Box) -> None:
    start_server(any_box, "first", "127.0.0.1", f"{(first := free_port())}:8080")
    start_server(any_box, "second", "::", f"{(second := free_port())}:8080")
    assert (greeting_at(first), greeting_at(second)) == ("first 127.0.0.1", "second ::1")
    assert (
        python(any_box, f"print(reach('127.0.0.1', 8080), reach('127.0.0.1', {first}))")
        == ["ECONNREFUSED"] * 2
    )


def test_published_port_is_on_loopback_unless_told(internet: None, box: Box) -> None:
    start_server(box, "private", "0.0.0.0", "1000:8080")
    start_server(box, "open", "0.0.0.0", "0.0.0.0:1001:8080")
    assert greeting_at(1001, OWN_ADDRESS) == f"open {OWN_ADDRESS}"
    for port in 1000, 8080:
        with pytest.raises(ConnectionRefusedError):
            greeting_at(port, OWN_ADDRESS)


def test_published_port_with_no_listener_resets(box: Box) -> None:
    start_server(box, "elsewhere", "127.0.0.1", f"{(port := free_port())}:9")
    with pytest.raises(ConnectionResetError):
        greeting_at(port)


def test_published_port_in_use_is_an_error(box: Box) -> None:
    with socket.create_server((LOOPBACK, 0)) as taken:
        result = box.run("--publish", f"{taken.getsockname()[1]}:80", "--", "true")
    assert result.returncode == 125
    assert "Address already in use" in own_lines(result)


def test_every_view_of_the_interfaces_agrees(box: Box) -> None:
    script = """
import psutil
families = psutil.net_if_addrs()
for index, name in socket.if_nameindex():
    v4, v6, link = families[name]
    shown = [open(f"/sys/class/net/{name}/{file}").read().strip() for file in ("ifindex", "address", "mtu")]
    assert shown == [str(index), link.address, str(psutil.net_if_stats()[name].mtu)]
    assert socket.inet_pton(AF_INET6, v6.address).hex() in open("/proc/net/if_inet6").read()
    print(name, v4.address)
"""
    flags = ["-e", "PYTHONPATH=/usr/lib/python3/dist-packages"]
    assert python(box, script, *flags) == ["lo", "127.0.0.1", "eth0", "198.18.0.2"]
