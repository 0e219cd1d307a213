"""examples/session_service.py, with two workers, through a kill -9."""

import http.client
import json
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

from sdk.helpers import CHECKOUT, PYTHON, is_running, process_tree, sdk_environment, state_files
from support.waiting import wait_until
from trapbox import Sandbox

USERS = ["alice", "bob"]
SERVER = """
import os, socket
listener = socket.create_server(("127.0.0.1", 8000))
while True:
    with listener.accept()[0] as peer:
        peer.recv(4096)
        peer.sendall(f"HTTP/1.0 200 OK\\r\\n\\r\\n{open('note').read()} {os.getpid()}".encode())
"""


class Service:
    def __init__(self, box, environment):
        script = CHECKOUT / "examples/session_service.py"
        self.process = box.popen_native(
            PYTHON, script, "--port", "0", env=environment, stderr=subprocess.DEVNULL
        )
        self.port = int(self.process.stdout.readline().rpartition(":")[2])
        self.workers = set()

    def ask(self, user, method, path, body=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        connection.request(method, path, body, {"Authorization": f"Bearer {user}"})
        response = connection.getresponse()
        self.workers.add(int(response.headers["X-Worker"]))
        data = response.read()
        return json.loads(data) if response.headers["Content-Type"] == "application/json" else data.decode()


def test_sessions_survive_the_service_and_are_private(box, detach):
    environment = sdk_environment(box)
    first = Service(box, environment)
    with ThreadPoolExecutor(4) as threads:  # a new user's first requests, all at once
        code = "names = [*globals().get('names', []), 'alice']"
        list(threads.map(lambda _: first.ask("alice", "POST", "/code", code), range(4)))
    assert first.ask("alice", "POST", "/code", "len(names)")["text"] == "4"
    pages = {}
    for user in USERS:
        first.ask(user, "POST", "/code", f"{user} = 'of {user}'")
        for path, text in ("note", user), (f"%2Ftmp/{user}", "x"), ("server.py", SERVER):
            assert first.ask(user, "PUT", f"/files/{path}", text) == {}
        first.ask(user, "POST", "/background", "exec python3 -IS server.py")
        wait_until(lambda user=user: isinstance(first.ask(user, "GET", "/server/"), str))
        pages[user] = first.ask(user, "GET", "/server/")
    wait_until(lambda: first.ask("", "GET", "/") and len(first.workers) == 2)
    for worker in first.workers:
        os.kill(worker, signal.SIGKILL)
    wait_until(lambda: not any(map(is_running, first.workers)))

    second = Service(box, environment)
    sessions = [Sandbox.connect(info.id) for info in Sandbox.list({"service": "example"})]
    assert len(sessions) == 2
    ports = {session.files.read("note"): session.published[0].host_port for session in sessions}
    for user, other in USERS, USERS[::-1]:
        assert second.ask(user, "POST", "/code", user)["text"] == f"'of {user}'"
        assert second.ask(user, "GET", "/files/note") == user
        assert second.ask(user, "GET", "/server/") == pages[user]
        assert "NameError" in second.ask(user, "POST", "/code", other)["error"]
        seen = second.ask(user, "POST", "/command", f"ls /tmp/{user} /tmp/{other} {box.state}/*")
        assert seen["stdout"] == f"/tmp/{user}\n"
        assert second.ask(user, "POST", "/command", f"kill -0 {pages[other].split()[1]}")["exit_code"] == 1
        dial = f"import socket; socket.create_connection(('127.0.0.1', {ports[other]}))"
        assert "Refused" in second.ask(user, "POST", "/code", dial)["error"]

    processes = [pid for session in sessions for pid in process_tree(session.status().pid)]
    for session in sessions:
        session.update(idle_timeout="50ms")
    wait_until(lambda: not any(map(is_running, processes)))
    assert state_files(box) == []
    assert "NameError" in second.ask("alice", "POST", "/code", "alice")["error"]
    assert second.ask("alice", "DELETE", "/") == {}
    assert state_files(box) == []
