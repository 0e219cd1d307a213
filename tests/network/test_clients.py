"""Real clients reach an allowed name with no proxy variable, and nothing else."""

import io
import json
import os
import ssl
import subprocess
import tarfile
import zipfile
from pathlib import Path

import pytest

from cli.checks import PYTHON, output_of, path_with
from network.guests import NAME, OTHER_NAME, Serve, allow_pinned
from network.servers import LOOPBACK, Resolver, web_server
from support import Box

GREETING = "hello from the server"
# Each prints the greeting, given $URL.
CLIENTS = {
    "curl": "curl -fsS $URL/greeting",
    "git": "git clone -q $URL/project/.git /tmp/clone && cat /tmp/clone/greeting",
    "pip": f"{PYTHON} -m pip install -q --retries 0 --disable-pip-version-check -t /tmp -i $URL/simple"
    f" greeting && cd /tmp && {PYTHON} -m greeting",
    "npm": "cd /tmp && npm install --no-audit --no-update-notifier --fetch-retries 0 --registry $URL greeter"
    " >&2 && cat node_modules/greeter/greeting",
    "go": "$GO_CLIENT $URL/greeting",
    "python": f"{PYTHON} -c 'import sys, urllib.request as u; print(u.urlopen(sys.argv[1]).read().decode())'"
    " $URL/greeting",
    "node": "node -e 'fetch(process.argv[1]).then(r => r.text()).then(console.log)' $URL/greeting",
}
TRUST = (
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "PIP_CERT",
    "NODE_EXTRA_CA_CERTS",
    "SSL_CERT_FILE",
    "npm_config_cafile",
)


def add_repository(site: Path) -> None:
    script = """
        git init -q project; cp greeting project; cd project; git add .
        git -c user.name=Ann -c user.email=ann@example.test commit -qm first; git update-server-info
    """
    subprocess.run(["sh", "-ec", script], cwd=site, check=True)


def add_wheel(site: Path) -> None:
    folder = site / "simple/greeting"
    folder.mkdir(parents=True)
    with zipfile.ZipFile(folder / "greeting-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("greeting.py", f"print({GREETING!r})")
        wheel.writestr("greeting-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: greeting\nVersion: 1\n")
        wheel.writestr("greeting-1.dist-info/WHEEL", "Wheel-Version: 1.0\n")
        wheel.writestr("greeting-1.dist-info/RECORD", "")


def add_npm_package(site: Path, url: str) -> None:
    package = {"name": "greeter", "version": "1.0.0"}
    with tarfile.open(site / "greeter.tgz", "w:gz") as archive:
        for name, text in ("package.json", json.dumps(package)), ("greeting", GREETING):
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    versions = {"1.0.0": package | {"dist": {"tarball": f"{url}/greeter.tgz"}}}
    (site / "greeter").write_text(
        json.dumps({"name": "greeter", "dist-tags": {"latest": "1.0.0"}, "versions": versions})
    )


@pytest.fixture(scope="module")
def go_client(public_folder: Path) -> Path:
    program = public_folder / "go-client"
    command = ["go", "build", "-o", str(program), str(Path(__file__).with_name("client.go"))]
    subprocess.run(command, env=os.environ | {"CGO_ENABLED": "0"}, check=True)
    return program


@pytest.mark.parametrize(("client", "scheme"), [("curl", "http"), *((client, "https") for client in CLIENTS)])
def test_client(
    request: pytest.FixtureRequest,
    box: Box,
    serve: Serve,
    resolver: Resolver,
    scratch: Path,
    certificate: Path,
    client: str,
    scheme: str,
) -> None:
    tls: ssl.SSLContext | None = request.getfixturevalue("tls") if scheme == "https" else None
    allowed, other = serve(web_server(scratch, tls=tls)), serve(web_server(scratch, tls=tls))
    (scratch / "greeting").write_text(GREETING)
    add_repository(scratch)
    add_wheel(scratch)
    add_npm_package(scratch, f"{scheme}://{NAME}:{allowed.port}")
    resolver.records[OTHER_NAME] = [LOOPBACK]

    flags = [*allow_pinned(allowed.port), *resolver.flags, "--ro", str(certificate)]
    flags += [word for name in TRUST for word in ("-e", f"{name}={certificate}")]
    if client == "go":
        flags += ["--ro", str(program := request.getfixturevalue("go_client")), "-e", f"GO_CLIENT={program}"]
    environment = path_with(client if client in ("node", "npm") else "sh")

    def fetch(host: str, port: int) -> subprocess.CompletedProcess[str]:
        return box.run(
            *flags, "-e", f"URL={scheme}://{host}:{port}", "--", "sh", "-c", CLIENTS[client], env=environment
        )

    assert output_of(fetch(NAME, allowed.port)).strip() == GREETING
    connections = allowed.connections
    for host, port in (OTHER_NAME, allowed.port), (NAME, other.port), (LOOPBACK, allowed.port):
        assert fetch(host, port).returncode != 0
    assert (allowed.connections, other.connections, resolver.seen) == (connections, 0, [])


def test_go_sees_the_sandboxs_interfaces(box: Box, go_client: Path) -> None:
    expected = "lo [127.0.0.1/8 ::1/128]\neth0 [198.18.0.2/15 fd74:7261:7062::2/64]\n"
    assert output_of(box.run("--ro", go_client, "--", go_client)) == expected
