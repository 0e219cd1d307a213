"""Time HTTPS to nginx on loopback: directly, in a sandbox with and without a secret, and through mitmproxy.

nginx refuses any request without the key, so both the gateway and mitmproxy have to put it in.
"""

import argparse
import os
import secrets
import shutil
import socket
import statistics
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent
LARGE_BYTES = 64 << 20
COUNTS = {"request": 300, "connect": 30, "download": 3}
NGINX = """
daemon off; master_process off; pid nginx.pid; error_log /dev/null; events {{}}
http {{
    access_log off; keepalive_requests 1000000; root .;
    client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
    server {{
        listen 127.0.0.1:{port} ssl; ssl_protocols TLSv1.3;
        ssl_certificate cert.pem; ssl_certificate_key key.pem;
        if ($http_authorization != "Bearer {key}") {{ return 401; }}
    }}
}}
"""


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def await_port(port: int) -> None:
    for _ in range(600):
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.05)
    raise SystemExit(f"nothing listens on port {port}")


class Bench:
    def __init__(self, cleanup: ExitStack) -> None:
        self.cleanup = cleanup
        self.folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        self.port, self.key = free_port(), secrets.token_urlsafe(36)
        self.trapbox = os.path.abspath(os.environ.get("TRAPBOX") or CHECKOUT / "build/trapbox")
        self.client = ["./https", str(self.port)]

    def start(self, *command: str, **variables: str) -> subprocess.Popen[str]:
        base = {
            "PATH": os.environ["PATH"] + ":/usr/sbin",
            "HOME": f"{self.folder}/home",
            "SSL_CERT_FILE": f"{self.folder}/work/cert.pem",
        }
        process = subprocess.Popen(
            command,
            cwd=self.folder / "work",
            env=base | variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.cleanup.enter_context(process)
        self.cleanup.callback(process.terminate)
        return process

    def start_server(self) -> None:
        work = self.folder / "work"
        work.mkdir()
        (self.folder / "home").mkdir()
        (work / "small").write_bytes(os.urandom(1024))
        (work / "large").write_bytes(os.urandom(LARGE_BYTES))
        (work / "nginx.conf").write_text(NGINX.format(port=self.port, key=self.key))
        subprocess.run(["cc", "-O2", "-o", work / "https", CHECKOUT / "bench/https.c", "-lssl"], check=True)
        request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem"
        names = ["-subj", "/O=bench", "-addext", "subjectAltName=IP:127.0.0.1"]
        subprocess.run(["openssl", *request.split(), *names], cwd=work, check=True, capture_output=True)
        shutil.copy(work / "cert.pem", work / "trusted")
        self.start("nginx", "-p", str(work), "-e", "/dev/null", "-c", "nginx.conf")
        await_port(self.port)

    def through_relay(self) -> subprocess.Popen[str]:
        options = [
            "--allow-net",
            f"127.0.0.1:{self.port}",
            "--env",
            f"KEY={self.key}",
            "--env",
            "SSL_CERT_FILE=trusted",
        ]
        return self.start(self.trapbox, "run", *options, "--", *self.client)

    def through_gateway(self) -> subprocess.Popen[str]:
        options = ["--secret", f"KEY@127.0.0.1:{self.port}", "--allow-http", f"GET 127.0.0.1:{self.port}/*"]
        return self.start(self.trapbox, "run", *options, "--", *self.client, KEY=self.key)

    def through_mitmproxy(self) -> subprocess.Popen[str]:
        port, home = free_port(), self.folder / "mitmproxy"
        settings = [
            f"confdir={home}",
            "stream_large_bodies=1m",
            "ssl_verify_upstream_trusted_ca=cert.pem",
            f"modify_headers=/~q/Authorization/Bearer {self.key}",
        ]
        self.start(
            "mitmdump",
            "-q",
            "--listen-host",
            "127.0.0.1",
            "-p",
            str(port),
            *(f"--set={each}" for each in settings),
        )
        await_port(port)
        return self.start(*self.client, str(port), SSL_CERT_FILE=f"{home}/mitmproxy-ca-cert.pem")


def run(client: subprocess.Popen[str], job: str, count: int) -> float:
    assert client.stdin and client.stdout
    print(job, count, file=client.stdin, flush=True)
    line = client.stdout.readline()
    if not line:
        raise SystemExit(f"{job} failed")
    return float(line)


def compare(bench: Bench, rounds: int) -> None:
    clients = {
        "direct": bench.start(*bench.client, KEY=bench.key),
        "trapbox, no rule": bench.through_relay(),
        "trapbox, gateway": bench.through_gateway(),
    }
    if shutil.which("mitmdump"):
        clients["mitmproxy"] = bench.through_mitmproxy()
    samples: dict[str, dict[str, list[float]]] = {name: {job: [] for job in COUNTS} for name in clients}
    for _ in range(rounds):
        for job, count in COUNTS.items():
            for name, client in clients.items():
                samples[name][job].append(run(client, job, count))
    print("| | Request, ms | Connection and request, ms | Download, MB/s |\n|---|--:|--:|--:|")
    for name, jobs in samples.items():
        request, connect, download = (statistics.median(each) for each in jobs.values())
        print(f"| {name} | {request * 1e3:.3f} | {connect * 1e3:.2f} | {LARGE_BYTES / download / 1e6:.0f} |")


def descendants(pid: int) -> list[int]:
    children = [int(each) for each in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
    return children + [each for child in children for each in descendants(child)]


def watch_memory(bench: Bench) -> None:
    client = bench.through_gateway()
    print("| After | Resident, KiB | Peak, KiB |\n|---|--:|--:|")
    for title, job, count in [
        ("10 connections", "connect", 10),
        ("one download", "download", 1),
        ("1,000 connections", "connect", 1000),
        ("10 GiB", "download", (10 << 30) // LARGE_BYTES),
    ]:
        run(client, job, count)
        statuses = [Path(f"/proc/{pid}/status").read_text() for pid in descendants(client.pid)]
        [status] = [each for each in statuses if each.startswith("Name:\ttrapbox-gateway")]
        resident, peak = (status.split(label)[1].split()[0] for label in ("VmRSS:", "VmHWM:"))
        print(f"| {title} | {resident} | {peak} |")


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench-gateway", description=__doc__)
    parser.add_argument(
        "--rounds", type=int, default=7, metavar="N", help="interleaved samples of each job (7)"
    )
    parser.add_argument("--memory", action="store_true", help="watch the gateway's memory instead")
    arguments = parser.parse_args()
    with ExitStack() as cleanup:
        bench = Bench(cleanup)
        bench.start_server()
        if arguments.memory:
            watch_memory(bench)
        else:
            compare(bench, arguments.rounds)


if __name__ == "__main__":
    main()
