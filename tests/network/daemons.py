"""nginx, Redis and PostgreSQL serve from inside. They are large installs, so ./dev test network runs this."""

import urllib.request
from glob import glob

from cli.checks import output_of, plant
from network.guests import next_line
from network.servers import LOOPBACK, free_port
from support import Box

NGINX_CONF = """
pid /tmp/nginx.pid; worker_processes 2; events {}
http {
    access_log off; sendfile on;
    client_body_temp_path /tmp; proxy_temp_path /tmp; fastcgi_temp_path /tmp;
    uwsgi_temp_path /tmp; scgi_temp_path /tmp;
    server { listen 80; listen [::]:80; listen unix:/tmp/back; root .; }
    server { listen 81; location / { proxy_pass http://unix:/tmp/back; } }
}
"""
UNTIL = 'until_ok() { for i in $(seq 200); do "$@" >/dev/null 2>&1 && return; sleep 0.05; done; "$@"; }\n'


def start(box: Box, script: str, guest_port: int, expected: list[str]) -> int:
    """Run a server and its clients inside, leave it running, and return its port on the host."""
    port = free_port()
    command = f"{UNTIL}{script}\nsleep 100"
    guest = box.popen("--publish", f"{port}:{guest_port}", "--", "sh", "-ec", command, timeout=120)
    assert [next_line(guest) for _ in expected] == expected
    return port


def test_nginx(any_box: Box) -> None:
    plant(any_box, any_box.work, {"nginx.conf": NGINX_CONF, "page": "hello\n", "large": "x" * 5_000_000})
    script = """
        nginx="/usr/sbin/nginx -e /tmp/log -p $PWD -c nginx.conf"
        $nginx; curl -fsS localhost/page 'http://[::1]/page' localhost:81/page
        $nginx -s reload; curl -fsS localhost:81/large | wc -c
    """
    ports = [start(any_box, script, 80, ["hello"] * 3 + ["5000000"]) for _ in range(2)]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for port in ports:
        with opener.open(f"http://{LOOPBACK}:{port}/large") as response:
            assert response.read() == b"x" * 5_000_000


def test_redis(any_box: Box) -> None:
    script = """
        redis-server --dir /tmp --unixsocket /tmp/redis --daemonize yes >/dev/null; until_ok redis-cli ping
        redis-cli set key inside; redis-cli -s /tmp/redis get key
        redis-benchmark -t incr -n 5000 -c 50 >/dev/null; redis-cli get counter:__rand_int__
    """
    port = start(any_box, script, 6379, ["OK", "inside", "5000"])
    assert output_of(any_box.native("redis-cli", "-p", str(port), "get", "key")) == "inside\n"


def test_postgresql(any_box: Box) -> None:
    programs = max(glob("/usr/lib/postgresql/*/bin"))
    script = f"""
        export PATH={programs}:$PATH PGDATA=/tmp/data PGHOST=/tmp PGDATABASE=postgres
        initdb -N --auth-local peer --auth-host trust >/dev/null; pg_ctl start -s -l /tmp/log -o '-k /tmp'
        pgbench -iq 2>/dev/null; pgbench -h localhost -c 4 -t 50 -C >/dev/null 2>&1
        psql -Atc 'select current_user'; psql -h ::1 -Atc 'select inet_client_addr()'
    """
    port = start(any_box, script, 5432, ["sandbox", "::1"])
    client = [f"{programs}/psql", "-h", LOOPBACK, "-p", str(port), "-U", "sandbox", "postgres", "-Atc"]
    assert output_of(any_box.native(*client, "select count(*) from pgbench_history")) == "200\n"
