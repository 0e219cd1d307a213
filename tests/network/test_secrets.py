"""--secret: the key reaches its own host, and nothing else ever has it."""

import json
import os
import signal
import ssl
import subprocess
from pathlib import Path

import pytest

from cli.checks import PYTHON, output_of, own_lines, path_with, shell
from network.api import KEY, Api, files_with_key, holders_of_key, pinned, processes_of
from network.guests import NAME, OTHER_NAME, Serve, go_on, next_line
from network.roots import BUNDLE, layout_of, root_with_curl
from network.servers import LOOPBACK, ProxyHandler, Resolver, Server
from network.test_clients import GREETING, add_repository, add_wheel
from support import CHECKOUT, Box
from support.waiting import wait_until

Keyed = dict[str, str]

CURL = 'curl -sS -H "Authorization: Bearer $KEY"'
URLLIB = """import os, ssl, urllib.request as u
request = u.Request(os.environ["URL"] + "/greeting", headers={"Authorization": os.environ["KEY"]})
print(u.urlopen(request, context=ssl.create_default_context(cafile=%s)).read().decode())"""
WITH_PASSWORD = "https://ann:$KEY@${URL#https://}"
# Each prints the greeting, given $URL and $KEY.
CLIENTS = {
    "curl": f"{CURL} -f $URL/greeting",
    "curl-basic": 'env -i curl -fsS -u "ann:$KEY" $URL/greeting',
    "git": f"git clone -q {WITH_PASSWORD}/project/.git /tmp/clone && cat /tmp/clone/greeting",
    "python": f"{PYTHON} -c '{URLLIB % None}'",
    "pip": f"{PYTHON} -m pip install -q --retries 0 --disable-pip-version-check -t /tmp"
    f" -i {WITH_PASSWORD}/simple greeting && cd /tmp && {PYTHON} -m greeting",
    "node": "node -e 'fetch(process.env.URL + `/greeting`, {headers: {authorization: process.env.KEY}})"
    ".then(r => r.text()).then(console.log)'",
}


def with_secret(api: Api) -> list[str]:
    return [*pinned(), "--secret", f"KEY@{api.site}", "-e", f"URL={api.url}"]


def check_client(box: Box, api: Api, environment: Keyed, script: str, *options: str | Path) -> str:
    """The client has to authenticate. Its memory is searched while the server has its first such request."""
    api.wants_key = True
    searches: list[set[str]] = []
    api.on_key = lambda: None if searches else searches.append(holders_of_key(box))
    records = ["--audit", box.home / "audit", "--report", box.home / "report", "--keep", "client"]
    script = f"{script}; echo; env; tar -Pcf /var/tmp/all /tmp /run; mv /var/tmp/all ~; {CURL} -i $URL/echo"
    printed = shell(box, script, *with_secret(api), *records, *options, env=environment)
    assert searches == [set()] or box.has_asan  # which keeps a copy of the environment
    assert "you sent Bearer trapbox_" in printed and KEY not in printed
    assert files_with_key(box.state, box.home, box.work) == []
    return printed


@pytest.mark.parametrize("client", CLIENTS)
def test_client_authenticates_without_the_key(box: Box, api: Api, keyed: Keyed, client: str) -> None:
    add_repository(api.folder)
    add_wheel(api.folder)
    environment = keyed | path_with("node" if client == "node" else "sh")
    assert check_client(box, api, environment, CLIENTS[client]).startswith(GREETING)


def test_python_with_certifi(box: Box, api: Api, keyed: Keyed) -> None:
    venv = box.folder("venv")
    output_of(box.native(PYTHON, "-m", "venv", "--without-pip", venv))
    [packages] = venv.glob("lib/*/site-packages")
    (packages / "certifi").mkdir()
    roots = packages / "certifi/cacert.pem"
    roots.write_bytes(Path("/etc/ssl/certs/ca-certificates.crt").read_bytes())
    environment = keyed | {"PATH": f"{venv}/bin:/usr/bin:/bin", "VIRTUAL_ENV": str(venv)}
    script = f"python -c '{URLLIB % json.dumps(str(roots))}'"
    assert check_client(box, api, environment, script).startswith(GREETING)


def test_searches_find_a_key_that_is_passed_in(box: Box, keyed: Keyed) -> None:
    guest = box.popen(
        "-e",
        "KEY",
        "--keep",
        "k",
        "--",
        "sh",
        "-c",
        "echo $KEY | tee ~/key; read _",
        env=keyed,
        stdin=subprocess.PIPE,
    )
    assert next_line(guest) == KEY
    assert holders_of_key(box) >= {"trapbox", "trapbox-broker", "sh"}
    assert files_with_key(box.state)


def test_no_process_of_a_long_lived_sandbox_has_it(any_box: Box, api: Api, keyed: Keyed) -> None:
    box = any_box
    output_of(box.command("start", "long", *with_secret(api), "--ask", "false", env=keyed))
    output_of(box.command("stop", "long"))
    # Now only the kept policy names the secret.
    assert "$KEY is not set" in box.command("start", "long").stderr
    output_of(box.command("start", "long", env=keyed))
    try:
        assert (
            output_of(box.command("exec", "long", "-e", f"URL={api.url}", "--", "sh", "-c", CLIENTS["curl"]))
            == GREETING
        )
        assert api.has_had_key()
        assert {"trapbox-door", "trapbox-broker", "trapbox-dialer"} <= set(processes_of(box).values())
        assert holders_of_key(box) == set() or box.has_asan
    finally:
        box.command("stop", "long")
    assert files_with_key(box.state) == []


@pytest.mark.parametrize("options", ["--level strict", "--trap ptrace", "--user 0", "--no-workspace"])
def test_other_settings(box: Box, api: Api, keyed: Keyed, options: str) -> None:
    api.wants_key = True
    script = f"{CLIENTS['curl']}; {CLIENTS['curl-basic']}"
    assert shell(box, script, *with_secret(api), *options.split(), env=keyed) == GREETING * 2


def test_each_run_and_restore_has_the_present_ca(box: Box, api: Api, keyed: Keyed) -> None:
    api.wants_key = True
    flags = [*with_secret(api), "--user", "0"]
    shell(box, CLIENTS["curl-basic"], *flags, "--keep", "k", env=keyed)
    output_of(box.command("snapshot", "k", "first"))
    output_of(box.command("start", "k", *flags, env=keyed))
    try:
        output_of(box.command("restore", "k", "first"))
        script = f"{CLIENTS['curl']}; {CLIENTS['curl-basic']}"
        assert output_of(box.command("exec", "k", "--", "sh", "-c", script)) == GREETING * 2
    finally:
        box.command("stop", "k")


def test_python_package(box: Box, api: Api, keyed: Keyed) -> None:
    script = f"""
from trapbox import Sandbox
rules = ["GET {api.site}/echo"]
with Sandbox(secret=["KEY@{api.site}"], allow_http=rules, add_host=["{NAME}:{LOOPBACK}"]) as box:
    print(box.commands.run({f"{CURL} {api.url}/echo"!r}).stdout)
"""
    paths = {"PYTHONPATH": str(CHECKOUT / "python"), "PATH": f"{box.binary.parent}:/usr/bin:/bin"}
    assert "you sent Bearer trapbox_" in output_of(box.native(PYTHON, "-Bc", script, env=keyed | paths))
    assert api.has_had_key()


@pytest.mark.parametrize("has_gateway", [False, True])
def test_other_host_and_redirect_get_the_stand_in(
    box: Box, api: Api, keyed: Keyed, certificate: Path, has_gateway: bool
) -> None:
    other = f"{OTHER_NAME}:{api.port}"
    flags = [*pinned(OTHER_NAME), "--ro", certificate, "-e", "SSL_CERT_FILE"]
    flags += ["--allow-http", f"* {other}/**"] if has_gateway else ["--allow-net", other]
    script = f'{CURL} https://{other}/echo; {CURL} --location-trusted "$URL/redirect?https://{other}/echo"'
    shell(box, script, *with_secret(api), *flags, env=keyed)
    assert api.seen == ["GET /echo", f"GET /redirect?https://{other}/echo", "GET /echo"]
    assert [KEY in each for each in api.credentials] == [False, True, False]
    assert all(each.startswith("Bearer ") for each in api.credentials)


def test_cleartext_gets_no_key(box: Box, serve: Serve, scratch: Path, keyed: Keyed) -> None:
    api = serve(Api(scratch, None))
    script = f"{CURL} $URL/echo"
    shell(box, script, *pinned(), "--allow-net", api.site, "-e", "KEY", "-e", f"URL={api.url}", env=keyed)
    assert KEY in api.credentials.pop()
    shell(box, script, *with_secret(api), env=keyed)
    assert not api.has_had_key()


@pytest.mark.parametrize("fault", ["untrusted", "other name"])
def test_bad_certificate_gets_no_request(box: Box, api: Api, keyed: Keyed, fault: str) -> None:
    name = "api.elsewhere.test" if fault == "other name" else NAME
    environment = {"KEY": KEY} if fault == "untrusted" else keyed
    command = ["--", "sh", "-c", f"{CURL} -fk https://{name}:{api.port}/echo"]
    output_of(box.run(*pinned(name), "--allow-net", name, "-e", "KEY", *command, env=environment))
    assert KEY in api.credentials.pop()
    result = box.run(*pinned(name), "--secret", f"KEY@{name}:{api.port}", *command, env=environment)
    assert result.returncode and "certificate" in own_lines(result)
    assert api.credentials == []


def test_through_the_hosts_proxy(box: Box, serve: Serve, api: Api, keyed: Keyed, resolver: Resolver) -> None:
    proxy = serve(Server(LOOPBACK, ProxyHandler))
    flags = ["--secret", f"KEY@{api.site}", "--allow-http", f"GET {api.site}/echo", *resolver.flags]
    script = f"{CURL} {api.url}/echo; {CURL} {api.url}/greeting"
    shell(box, script, *flags, env=keyed | {"HTTPS_PROXY": f"{LOOPBACK}:{proxy.port}"})
    assert api.seen == ["GET /echo"] and api.has_had_key()
    assert proxy.seen[0].startswith(f"CONNECT {api.site} ")


def test_killing_the_gateway_fails_closed(box: Box, api: Api, keyed: Keyed) -> None:
    fetch = f"{CURL} -fko /dev/null $URL/echo; echo $?"
    guest = box.popen(
        *with_secret(api), "--", "sh", "-c", f"{fetch}; read _; {fetch}", env=keyed, stdin=subprocess.PIPE
    )
    assert next_line(guest) == "0"
    [pid] = [pid for pid, name in processes_of(box).items() if name == "trapbox-gateway"]
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: pid not in processes_of(box))
    go_on(guest)
    assert next_line(guest) != "0"
    assert "the gateway has died" in guest.communicate()[1]
    assert api.seen == ["GET /echo"]


def test_gateway_runs_only_where_it_is_needed(box: Box, api: Api, keyed: Keyed) -> None:
    for flags, is_needed in (with_secret(api), True), (["--allow-net", api.site], False):
        script = 'echo "[$SSL_CERT_FILE]"; read _'
        guest = box.popen(*flags, "--", "sh", "-c", script, env=keyed, stdin=subprocess.PIPE)
        assert (next_line(guest) != "[]") == is_needed
        assert ("trapbox-gateway" in processes_of(box).values()) == is_needed
        guest.communicate("\n")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--secret MISSING@api.test", "$MISSING is not set"),
        ("--secret SHORT@api.test", "from 8 to"),
        ("--secret KEY@api.test -e KEY", "-e sets that variable too"),
        ("--secret KEY@api.test -e COPY", "-e COPY would give the guest its value"),
        (f"--secret KEY={KEY}@api.test", "expected NAME@HOST"),
        (f"--secret {KEY}@api.test", "not its value"),
        (f"--secret {KEY[-8:]}@api.test", "not its value"),
        ("--secret KEY@https://api.test", "no scheme"),
        ("--secret KEY@a.test,b.test", "repeat"),
        ("--secret KEY@localhost:8443", "127.0.0.1:PORT"),
    ],
)
def test_mistakes(box: Box, flags: str, message: str) -> None:
    result = box.run(*flags.split(), "--", "true", env={"KEY": KEY, "COPY": f"Bearer {KEY}", "SHORT": "abc"})
    assert result.returncode == 125 and message in result.stderr and KEY[-8:] not in result.stderr


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("ANY a.test/x", "write * for"),
        ("DELTE a.test/x", "known method"),
        ("GET a.test/{x,y}", "wildcards"),
        ("GET a.test/v[12]", "wildcards"),
    ],
)
def test_a_denial_that_would_match_nothing_is_refused(box: Box, rule: str, message: str) -> None:
    result = box.run("--deny-http", rule, "--", "true")
    assert result.returncode == 125 and message in result.stderr


def test_child_has_the_stand_in_only_if_it_asks(box: Box, api: Api, keyed: Keyed) -> None:
    inner = f"trapbox run --secret KEY@{api.site} -e URL --"
    script = f"""
        KEY=its-own-value {inner} {inner} sh -c '{CURL} $URL/echo'
        trapbox run -- sh -c 'echo "[$KEY]"'
        trapbox run --secret KEY@{OTHER_NAME} -- true 2>&1 || :
        trapbox run --secret MORE@{api.site} -- true 2>&1 || :
    """
    lines = shell(box, script, *with_secret(api), env=keyed).splitlines()
    assert lines[0].startswith("you sent Bearer trapbox_") and api.has_had_key()
    assert lines[1] == "[]"
    assert "more than the sandbox around" in lines[2] and "no such secret" in lines[3]


@pytest.mark.parametrize("option", ["--rootfs", "--image"])
def test_trust_in_another_root(
    box: Box, serve: Serve, api: Api, tls: ssl.SSLContext, keyed: Keyed, certificate: Path, option: str
) -> None:
    relayed = serve(Api(api.folder, tls))
    root = root_with_curl(box, certificate)
    flags = [option, str(root) if option == "--rootfs" else f"oci:{layout_of(box, root)}", "--keep", "k"]
    flags += [*with_secret(api), *pinned(OTHER_NAME), "--allow-net", f"{OTHER_NAME}:{relayed.port}"]
    script = f"{CURL} $URL/echo; env -i /usr/bin/curl -sS $URL/echo; {CURL} https://{OTHER_NAME}:{relayed.port}/echo"
    assert shell(box, script, *flags, env=keyed).count("you sent") == 3
    assert api.has_had_key() and not relayed.has_had_key()
    assert output_of(box.command("diff", "k")) == ""
    if option == "--image":
        output_of(box.command("image", "commit", "k", "made"))
        script = f"cat /{BUNDLE}; ls -A /run 2>/dev/null; env | grep CERT; :"
        printed = output_of(box.run("--image", "made", "--pull", "never", "--", "sh", "-c", script))
        assert printed == certificate.read_text()
