"""Secrets and HTTP rules that a running sandbox is given, and loses."""

import re
import secrets
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from cli.checks import output_of
from control.client import Failure, open_server
from control.puppet import CUT, Guest
from gateway_process.peers import Server, echo_heads, make_certificate

PINS = ["--add-host", "a.test:127.0.0.1", "--add-host", "b.test:127.0.0.1"]


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    return make_certificate(tmp_path_factory.mktemp("tls"), "trusted", "DNS:a.test,DNS:b.test")


@pytest.fixture
def server(certificate):
    with closing(Server(echo_heads, certificate)) as started:
        yield started


@pytest.fixture
def trust(box, certificate):
    copy = box.folder("trust") / "server.pem"
    copy.write_bytes(certificate.read_bytes())
    return {"SSL_CERT_FILE": str(copy)}


def update(box, *options, **variables):
    output_of(box.command("update", "dev", *options, env=variables))


def fetch(client, url, before=""):
    """The status, or 000."""
    script = f"curl -sm 20 -o /dev/null -w '%{{http_code}}' -H \"X-Key: $KEY\" {url}"
    return client.run([*before.split(), "sh", "-c", script]).stdout.decode()


def memory_holds(pid, text):
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for found in re.finditer(r"^(\w+)-(\w+) rw", Path(f"/proc/{pid}/maps").read_text(), re.MULTILINE):
            first, end = int(found[1], 16), int(found[2], 16)
            memory.seek(first)
            if end - first < 1 << 28 and text.encode() in memory.read(end - first):
                return True
    return False


def test_a_secret_is_added_changed_and_taken_away(box, start, server, trust):
    first, second = secrets.token_hex(16), secrets.token_hex(20)
    site = f"a.test:{server.port}"
    client = start(box, "dev", *PINS, env=trust)
    client.output("cat /etc/ssl/certs/ca-certificates.crt >/dev/null; ! test -e /run/trapbox/ca.pem")
    update(box, "--secret", f"KEY@{site}", KEY=first)
    assert fetch(client, f"https://{site}/") == "200"
    assert first.encode() in server.heard
    stand_in = client.output("echo $KEY").strip()
    assert stand_in not in ("", first)
    assert fetch(client, f"https://{site}/", "env -u CURL_CA_BUNDLE -u SSL_CERT_FILE") == "200"

    update(box, "--secret", f"KEY@{site}", KEY=second)
    update(box, "--secret", f"KEY@{site}", "--secret", f"KEY@b.test:{server.port}")
    assert client.output("echo $KEY").strip() == stand_in
    assert fetch(client, f"https://b.test:{server.port}/") == "200"
    assert second.encode() in server.heard

    supervisor = client.call(status={}).pid
    assert memory_holds(supervisor, stand_in)
    assert not memory_holds(supervisor, first)
    assert not memory_holds(supervisor, second)
    for file in box.state.rglob("*"):
        assert not file.is_file() or second.encode() not in file.read_bytes()

    server.heard.clear()
    update(box, "--clear", "secret", "--allow-net", site)
    assert client.output("echo $KEY") == "\n"
    client.output(f"curl -sk -H 'X-Key: {stand_in}' https://{site}/")
    assert stand_in.encode() in server.heard
    assert second.encode() not in server.heard

    (gateway,) = (
        each for each in psutil.Process(supervisor).children(True) if each.cmdline() == ["trapbox-gateway"]
    )
    client.call(stop={})
    gateway.wait(30)


def test_http_rules_change_and_cut_what_goes_round_them(box, start, server, trust):
    site = f"a.test:{server.port}"
    client = start(box, "dev", *PINS, "--allow-net", site, env=trust)
    guest = Guest(client)
    guest(f"(direct := dial('a.test', {server.port}))")
    update(box, "--allow-http", f"GET {site}/open")
    assert guest("direct.recv(1)") in CUT
    assert [fetch(client, f"https://{site}/{path}") for path in ("open", "shut")] == ["200", "403"]
    update(box, "--allow-http", f"GET {site}/shut")
    assert [fetch(client, f"https://{site}/{path}") for path in ("open", "shut")] == ["403", "200"]

    guest(f"(judged := dial('a.test', {server.port}))")
    update(box, "--deny-net", "127.0.0.1")
    assert guest("judged.recv(1)") in (*CUT, "b''")


def test_a_rule_for_one_host_does_not_open_another(box, start, server, trust):
    site, other = f"a.test:{server.port}", ("--allow-http", "GET b.test/**")
    options = ("--secret", f"KEY@{site}", "--allow-http", "GET a.test/open")
    client = start(box, "dev", *PINS, *options, env={**trust, "KEY": secrets.token_hex(16)})
    assert "repeat 'GET a.test/open'" in box.command("update", "dev", *other).stderr
    assert "$UNSET is not set" in box.command("update", "dev", "--secret", f"UNSET@{site}").stderr
    assert fetch(client, f"https://{site}/shut") == "403"
    update(box, *other, "--allow-http", "* a.test/**")
    assert fetch(client, f"https://{site}/shut") == "200"


def test_a_nested_sandbox_gets_only_its_parents_secrets(box, start, server, trust):
    value, site = secrets.token_hex(16), f"a.test:{server.port}"
    client = start(box, "dev", *PINS, "--secret", f"KEY@{site}", env={**trust, "KEY": value})
    client.output("trapbox start inner")
    refused = client.run(f"trapbox update inner --secret KEY@b.test:{server.port}")
    assert b"more than the sandbox around this one has" in refused.stderr
    client.output(f"trapbox update inner --secret KEY@{site}")
    assert fetch(client, f"https://{site}/", "trapbox exec inner --") == "200"
    assert value.encode() in server.heard
    update(box, "--clear", "secret")
    assert fetch(client, f"https://{site}/", "trapbox exec inner --") == "000"


def test_the_gateway_does_not_start_under_a_nested_sandbox(box, start):
    client = start(box, "dev")
    client.output("trapbox start inner")
    with pytest.raises(Failure, match="while a nested sandbox runs"):
        client.call(update={"policy": "deny-http: '* a.test/**'"})


def test_a_gateway_that_cannot_start_changes_nothing(box):
    client = open_server(box, env={"SSL_CERT_FILE": "/missing"}).hello({})
    before = client.output("env")
    for _ in range(2):
        with pytest.raises(Failure, match="/missing"):
            client.call(update={"policy": "allow-http: GET a.test/"})
    assert client.output("env") == before


@pytest.mark.parametrize(
    ("name", "value", "reason"),
    [
        ("KEY", b"short", "from 8 to"),
        ("KEY", b"two\nlines here", "control"),
        ("OTHER", b"long enough", "not name"),
    ],
)
def test_a_bad_value_is_refused(box, name, value, reason):
    client = open_server(box).hello({})
    before = client.output("env")
    with pytest.raises(Failure, match=reason):
        client.call(
            update={"policy": "secret: KEY@a.test", "secret_values": [{"name": name, "value": value}]}
        )
    assert client.output("env") == before


def test_a_variable_that_the_guest_has_cannot_become_a_secret(box):
    client = open_server(box).hello({"env": "KEY=known to the guest"})
    value = {"name": "KEY", "value": b"known to the guest"}
    with pytest.raises(Failure, match="-e sets that variable too"):
        client.call(update={"policy": "secret: KEY@a.test", "secret_values": [value]})
