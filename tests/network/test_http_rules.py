"""--allow-http and --deny-http: the ways round them, and their place in the audit, policies and nests."""

import json
import shlex
import ssl
import subprocess
from pathlib import Path

import pytest

from cli.checks import hinted_flags, output_of, own_lines, plant, shell
from network.api import Api, pinned
from network.guests import NAME, OTHER_NAME, PUBLIC_ADDRESS, Serve, python
from network.servers import SERVER_FAILURE, DatagramServer, Resolver
from network.test_clients import GREETING, add_repository
from support import CHECKOUT, Box

Keyed = dict[str, str]

STATUS = "curl -so /dev/null -w '%{http_code} '"


def test_clone_works_and_push_is_refused(box: Box, api: Api, keyed: Keyed) -> None:
    add_repository(api.folder)
    bare = api.folder / "git/ann/app.git"
    subprocess.run(["git", "clone", "-q", "--bare", api.folder / "project", bare], check=True)
    api.wants_key = True
    script = f"""
        git clone -q https://ann:$GIT_TOKEN@{api.site}/git/ann/app.git /tmp/app; cd /tmp/app; cat greeting
        git push -q origin HEAD:refs/heads/$BRANCH 2>&1 || echo refused"""
    environment = keyed | {"GIT_TOKEN": keyed["KEY"], "MODEL_API_KEY": "the-models-key"}
    flags = [*pinned(), "--secret", f"GIT_TOKEN@{api.site}", "-e", "BRANCH=open"]
    assert shell(box, script, *flags, env=environment) == GREETING

    example = (CHECKOUT / "examples/policies/agent-with-secrets.yaml").read_text()
    for old, new in (
        ("git.example.com:443", api.site),
        ("/ann/", "/git/ann/"),
        ("api.example.com", "model.test"),
    ):
        example = example.replace(old, new)
    plant(box, box.home, {"agent.yaml": example})
    flags = [*pinned(), "--add-host", "model.test:127.0.0.2", "--policy", str(box.home / "agent.yaml")]
    printed = shell(box, script, *flags, "-e", "BRANCH=shut", env=environment)
    assert printed.startswith(GREETING) and "403" in printed and printed.endswith("refused\n")
    assert (bare / "refs/heads/open").exists() and not (bare / "refs/heads/shut").exists()


@pytest.mark.usefixtures("internet")
def test_no_way_round(box: Box, serve: Serve, scratch: Path, tls: ssl.SSLContext, keyed: Keyed) -> None:
    resolver = serve(Resolver())
    api, second = serve(Api(scratch, tls, PUBLIC_ADDRESS)), serve(Api(scratch, tls, PUBLIC_ADDRESS))
    # As a server of the same site does whose address the name has not given.
    mirror, plain = serve(Api(scratch, tls, "11.0.0.3")), serve(Api(scratch, None, "11.0.0.3"))
    resolver.records = {NAME: [PUBLIC_ADDRESS], OTHER_NAME: [PUBLIC_ADDRESS], "mirror.test": ["11.0.0.3"]}
    ways = {
        "name": api.url,
        "port": second.url,
        "address": f"https://{PUBLIC_ADDRESS}:{api.port}",
        "mapped-address": f"https://[::ffff:{PUBLIC_ADDRESS}]:{api.port}",
        "address-and-port": f"https://{PUBLIC_ADDRESS}:{second.port}",
        "other-name": f"https://{OTHER_NAME}:{api.port}",
        "tls-name": f"--connect-to ::mirror.test:{mirror.port} {api.url}",
        "tls-name-by-address": f"--connect-to ::11.0.0.3:{mirror.port} {api.url}",
        "cleartext-host": f"http://mirror.test:{plain.port}",
    }
    curl = f"curl -gsko /dev/null -H 'Host: {api.site}'"
    # The name comes last, so that the others find nothing looked up.
    script = "".join(f"{curl} {url}/{way} || :\n" for way, url in reversed(ways.items()))
    script += f"curl -sko /dev/null https://mirror.test:{mirror.port}/unrelated"

    def reached(*rules: str) -> set[str]:
        shell(box, script, "--allow-net", "public", *resolver.flags, *rules, env=keyed)
        servers = api, second, mirror, plain
        return {server.seen.pop()[5:] for server in servers for _ in list(server.seen)}

    assert reached() == {*ways, "unrelated"}
    assert reached("--allow-http", f"GET {api.site}/greeting") == {"unrelated"}
    assert reached("--deny-http", f"* {NAME}/**") == {"unrelated"}
    opened = ["--allow-http", f"GET {api.site}/name", "--allow-net", second.site]
    assert reached(*opened) == {"unrelated", "name", "port"}


@pytest.mark.usefixtures("internet")
def test_no_way_round_by_udp(box: Box, serve: Serve) -> None:
    resolver, server = serve(Resolver()), serve(DatagramServer(PUBLIC_ADDRESS))
    resolver.records = {NAME: [PUBLIC_ADDRESS], OTHER_NAME: [PUBLIC_ADDRESS]}
    script = f"""
for host in "{PUBLIC_ADDRESS}", "{OTHER_NAME}", "{NAME}":
    peer = socket.socket(AF_INET, SOCK_DGRAM)
    outcome(peer.sendto, b"hello", (host, {server.port}))
    print(bool(select.select([peer], [], [], float(os.environ["WAIT"]))[0]))
"""
    flags = ["--allow-net", "public", *resolver.flags]
    assert python(box, script, *flags, "-e", "WAIT=20") == ["True"] * 3
    python(box, script, *flags, "-e", "WAIT=0.2", "--allow-http", f"GET {NAME}:{server.port}/**")
    assert len(server.seen) == 3


@pytest.mark.usefixtures("internet")
def test_failed_lookup_opens_no_way(box: Box, serve: Serve, scratch: Path) -> None:
    resolver, api = serve(Resolver()), serve(Api(scratch, None, PUBLIC_ADDRESS))
    flags = ["--allow-net", "public", "--allow-http", f"GET {api.site}/x", *resolver.flags]
    script = f"print(reach('{PUBLIC_ADDRESS}', {api.port}))"
    assert python(box, script, *flags) == ["ok"]
    resolver.failure = SERVER_FAILURE
    assert python(box, script, *flags) == ["EACCES"]


@pytest.mark.usefixtures("internet")
def test_childs_rule_excuses_nothing(box: Box, serve: Serve, scratch: Path) -> None:
    resolver, api = serve(Resolver()), serve(Api(scratch, None, PUBLIC_ADDRESS))
    resolver.records = {NAME: [PUBLIC_ADDRESS], OTHER_NAME: [PUBLIC_ADDRESS]}
    script = (
        f"trapbox run --allow-http '* {OTHER_NAME}/**' -- {STATUS} http://{OTHER_NAME}:{api.port}/echo || :"
    )
    flags = ["--allow-net", "public", *resolver.flags, "--allow-http"]
    assert shell(box, script, *flags, "GET unrelated.test/x") == "200 "
    assert shell(box, script, *flags, f"GET {api.site}/x") == "000 "


def test_each_request_is_an_event(box: Box, api: Api, keyed: Keyed) -> None:
    flags = [*pinned(), "--secret", f"KEY@{api.site}", "--audit", str(box.home / "audit")]
    flags += ["--allow-http", f"GET {api.site}/**", "--deny-http", f"* {api.site}/admin/**"]
    script = f"""
        {STATUS} -H "Authorization: $KEY" '{api.url}/echo?private'; {STATUS} {api.url}/missing
        {STATUS} {api.url}/admin/users; {STATUS} -d x {api.url}/echo"""
    assert shell(box, script, *flags, env=keyed).split() == ["200", "404", "403", "403"]
    lines = (json.loads(line) for line in (box.home / "audit").read_text().splitlines())
    events = [each for each in lines if each["event"] == "http"]
    assert [(each["method"], each["path"], each["status"], each["verdict"]) for each in events] == [
        ("GET", "/echo", 200, "allow"),
        ("GET", "/missing", 404, "allow"),
        ("GET", "/admin/users", 403, "deny"),
        ("POST", "/echo", 403, "deny"),
    ]
    assert all(each["host"] == NAME and each["port"] == api.port and each["pid"] for each in events)
    assert ["secret" in each for each in events] == [True, False, False, False]
    assert "--deny-http" in events[2]["why"]


def test_hint_allows_the_request(box: Box, api: Api, keyed: Keyed) -> None:
    flags = [*pinned(), "--allow-http", f"GET {api.site}/echo"]
    command = ["--", "curl", "-fsS", f"{api.url}/greeting"]
    [hint] = hinted_flags(box.run(*flags, *command, env=keyed))
    assert hint == ["--allow-http", f"GET {api.site}/greeting"]
    assert output_of(box.run(*flags, *hint, *command, env=keyed)) == GREETING
    wide = box.run(*flags, "--", "curl", "-fsS", f"{api.url}/**", env=keyed)
    assert "denied the request" in own_lines(wide) and hinted_flags(wide) == []


def test_ask(box: Box, api: Api, keyed: Keyed) -> None:
    flags = [*pinned(), "--allow-http", f"GET {api.site}/none", "--deny-http", f"GET {api.site}/echo/denied"]
    flags += ["--ask", f"tee -a {box.home}/asked | grep -q /echo"]
    script = "; ".join(f"{STATUS} {api.url}/{path}" for path in ("echo", "echo", "greeting", "echo/denied"))
    script += f"; trapbox run --allow-net {api.site} -- {STATUS} {api.url}/echo/child"
    assert shell(box, script, *flags, env=keyed).split() == ["200", "200", "403", "403", "403"]
    assert [json.loads(line)["path"] for line in (box.home / "asked").open()] == ["/echo", "/greeting"]


def test_learn_narrows_the_rules(box: Box, api: Api, keyed: Keyed) -> None:
    flags = [
        *pinned(),
        "--secret",
        f"KEY@{api.site}",
        "--allow-http",
        f"* {api.site}/**",
        "-o",
        "learned.yaml",
    ]
    output_of(box.command("learn", *flags, "--", "curl", "-fsS", f"{api.url}/greeting", env=keyed))
    learned = json.loads(output_of(box.command("policy", "show", "--json", "--policy", "learned.yaml")))
    assert learned["allow-http"] == [f"GET {api.site}/greeting"] and "allow-net" not in learned
    script = f"{STATUS} {api.url}/greeting; {STATUS} {api.url}/echo"
    assert shell(box, script, "--policy", "learned.yaml", env=keyed).split() == ["200", "403"]


def test_child_passes_its_own_rules_and_its_parents(box: Box, api: Api, keyed: Keyed) -> None:
    requests = shlex.quote(
        "; ".join(f"{STATUS} {api.url}/echo/{path}" for path in ("both", "outer", "inner"))
    )
    script = f"""
        trapbox run --allow-net {api.site} -- sh -c {requests}
        trapbox run --allow-http 'GET {api.site}/*/both' --allow-http 'GET {api.site}/*/inner' \
            -- sh -c {requests}
    """
    flags = [
        *pinned(),
        "--allow-http",
        f"GET {api.site}/echo/both",
        "--allow-http",
        f"GET {api.site}/echo/outer",
    ]
    printed = shell(box, script, *flags, "--audit", box.home / "audit", env=keyed)
    assert printed.split() == ["200", "200", "403", "200", "403", "403"]
    events = (json.loads(line) for line in (box.home / "audit").open())
    assert [each["sandbox"] for each in events if each["event"] == "http"] == [1, 1, 1, 2, 2, 2]


def test_child_rules_need_a_gateway(box: Box, api: Api, keyed: Keyed) -> None:
    script = f"{STATUS} {api.url}/echo; {STATUS} {api.url}/greeting"
    inner = ["--", "trapbox", "run", "--allow-http", f"GET {api.site}/echo", "--", "sh", "-c", script]
    flags = [*pinned(), "--allow-net", api.site]
    result = box.run(*flags, *inner, env=keyed)
    assert result.returncode == 125 and "outermost sandbox" in result.stderr
    assert output_of(box.run(*flags, "--secret", "KEY@unused.test", *inner, env=keyed)).split() == [
        "200",
        "403",
    ]


def test_policy_file_keeps_a_rule_that_restricts(box: Box) -> None:
    plant(box, box.work, {"open.yaml": "allow-net: [a.test]\n"})
    rules = ["--allow-http", "GET a.test/x", "--allow-http", "GET b.test/x", "--deny-http", "PUT c.test/**"]
    output_of(
        box.run("--keep", "k", *rules, "--secret", "KEY@d.test", "--", "true", env={"KEY": "a-long-value"})
    )
    now = json.loads(
        output_of(box.command("policy", "show", "--json", "--keep", "k", "--policy", "open.yaml"))
    )
    assert (now["allow-http"], now["deny-http"], now.get("secret")) == (
        ["GET a.test/x"],
        ["PUT c.test/**"],
        None,
    )


@pytest.mark.parametrize(
    ("policy", "ceiling", "objection"),
    [
        ("secret: K@a.test", "secret: K@*.test", None),
        ("secret: K@a.test", "allow-net: a.test", "secret K@a.test is not"),
        ("secret: K@b.test", "{secret: K@a.test, allow-net: public}", "secret K@b.test is not"),
        ("allow-http: GET a.test/x/*", "allow-http: '* a.test/x/**'", None),
        ("allow-http: GET a.test/x", "allow-net: a.test", None),
        ("allow-http: GET b.test/x", "allow-net: a.test", "b.test is not"),
        ("allow-http: GET a.test/**", "allow-http: GET a.test/*", "allow-http GET a.test/** is not"),
        ("allow-net: a.test", "allow-http: GET a.test/x", "is missing"),
        ("secret: K@a.test", "{secret: K@a.test, allow-http: GET a.test/x}", "is missing"),
        ("allow-net: 11.0.0.2", "{allow-net: public, allow-http: GET a.test/x}", "is missing"),
        (
            "{allow-net: 'a.test:80', allow-http: 'GET a.test:443/x'}",
            "{allow-net: public, allow-http: 'GET a.test:443/x'}",
            "another port",
        ),
        ("allow-net: a.test", "{allow-net: a.test, deny-http: PUT a.test/**}", "deny-http PUT a.test/** is"),
        (
            "{allow-net: a.test, deny-http: '* a.test/**'}",
            "{allow-net: a.test, deny-http: PUT a.test/x}",
            None,
        ),
        ("allow-net: b.test", "{allow-net: public, deny-http: PUT a.test/**}", "is missing"),
        ("timeout: 1", "{allow-http: GET a.test/x, deny-http: PUT a.test/**}", None),
    ],
)
def test_ceiling(box: Box, policy: str, ceiling: str, objection: str | None) -> None:
    plant(box, box.work, {"policy.yaml": policy, "ceiling.yaml": ceiling})
    result = box.command("policy", "check", "policy.yaml", "--within", "ceiling.yaml")
    assert result.returncode == bool(objection), result.stdout + result.stderr
    assert (objection or "within the ceiling") in result.stdout
