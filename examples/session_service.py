#!/usr/bin/env python3
"""A web service that gives each user a session: a sandbox with their variables, files and processes.

It keeps nothing itself, so any worker can serve any request, and all can be killed and restarted at will.

    python3 examples/session_service.py --port 8080 &
    curl -H 'Authorization: Bearer alice' -d 'x = 21' localhost:8080/code
    curl -H 'Authorization: Bearer alice' -d 'x * 2' localhost:8080/code

    POST /code, POST /command    run the body as a Python cell, or with sh
    POST /background             start the body with sh, and leave it running
    PUT, GET /files/PATH         write or read a file
    GET /server/PATH             ask the user's own server, on port 8000 of the sandbox
    DELETE /                     end the session
"""

from __future__ import annotations

import argparse
import hashlib
import http.client
import json
import os
import time
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

from trapbox import Sandbox, SandboxEnded, SandboxNotFound, StartError, TrapboxError

MAX_BYTES = 8 << 20
START_SECONDS = 30


def session_of(user: str, idle_timeout: str) -> Sandbox:
    # Only one sandbox can have a name, so two workers that meet a new user at once make one session.
    name = f"user-{hashlib.sha256(user.encode()).hexdigest()[:32]}"
    deadline = time.monotonic() + START_SECONDS
    while True:
        try:
            return Sandbox.connect(name)
        except SandboxNotFound:
            pass
        try:
            return Sandbox(
                detach=True,
                keep=name,
                rm=True,
                idle_timeout=idle_timeout,
                lifetime="24h",
                publish="0:8000",
                metadata={"service": "example"},
            )
        except StartError as error:
            if "in use" not in str(error) or time.monotonic() > deadline:
                raise


def ask_server(box: Sandbox, path: str) -> bytes:
    [port] = box.published
    connection = http.client.HTTPConnection(port.address, port.host_port, timeout=30)
    try:
        connection.request("GET", path)
        return connection.getresponse().read(MAX_BYTES)
    finally:
        connection.close()


def act(box: Sandbox, method: str, path: str, body: bytes) -> bytes | dict[str, object] | None:
    """None stands for a request that is not known."""
    place, _, rest = path[1:].partition("/")
    if (method, place) == ("POST", "code"):
        cell = box.run_code(body.decode())
        return {"text": cell.text, "stdout": cell.stdout, "error": cell.error and str(cell.error)}
    if (method, place) == ("POST", "command"):
        done = box.commands.run(body)
        return {"exit_code": done.exit_code, "stdout": done.stdout, "stderr": done.stderr}
    if (method, place) == ("POST", "background"):
        return {"id": box.commands.run(body, background=True).id}
    if (method, place) == ("PUT", "files"):
        box.files.write(unquote(rest), body)
        return {}
    if (method, place) == ("GET", "files"):
        return box.files.read_bytes(unquote(rest), limit=MAX_BYTES)
    if (method, place) == ("GET", "server"):
        return ask_server(box, f"/{rest}")
    if (method, place) == ("DELETE", ""):
        box.kill()
        return {}
    return None


class Handler(BaseHTTPRequestHandler):
    idle_timeout = "15m"
    timeout = 60

    def user(self) -> str:
        """Here each token is a user. Put your own login in its place."""
        scheme, _, token = self.headers.get("Authorization", "").partition(" ")
        return token if scheme == "Bearer" else ""

    def serve(self) -> tuple[HTTPStatus, bytes | dict[str, object]]:
        length = self.headers.get("Content-Length", "0")
        if not self.user():
            return HTTPStatus.UNAUTHORIZED, {"error": "send Authorization: Bearer TOKEN"}
        if not length.isdecimal() or len(length) > 9 or int(length) > MAX_BYTES:
            return HTTPStatus.REQUEST_ENTITY_TOO_LARGE, {"error": f"a body has at most {MAX_BYTES} bytes"}
        body = self.rfile.read(int(length))
        if len(body) < int(length):
            return HTTPStatus.BAD_REQUEST, {"error": "the body was cut short"}
        try:
            with session_of(self.user(), self.idle_timeout) as box:  # leaving the block leaves it running
                answer = act(box, self.command, self.path, body)
        except FileNotFoundError as error:
            return HTTPStatus.NOT_FOUND, {"error": str(error)}
        except (SandboxEnded, StartError) as error:
            return HTTPStatus.SERVICE_UNAVAILABLE, {"error": str(error)}
        except (TrapboxError, OSError, ValueError, http.client.HTTPException) as error:
            return HTTPStatus.BAD_REQUEST, {"error": str(error)}
        return (
            (HTTPStatus.NOT_FOUND, {"error": "no such request"})
            if answer is None
            else (HTTPStatus.OK, answer)
        )

    def respond(self) -> None:
        status, answer = self.serve()
        data = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        self.send_response(status)
        # A guest's bytes must never become a page of this site.
        self.send_header("Content-Type", "application/octet-stream" if answer is data else "application/json")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.send_header("X-Worker", str(os.getpid()))
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_PUT = do_DELETE = respond


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--port", type=int, default=8080, help="on 127.0.0.1; 0 picks one")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument(
        "--idle-timeout", default=Handler.idle_timeout, help="after which a session is dropped"
    )
    options = parser.parse_args()
    Handler.idle_timeout = options.idle_timeout
    server = ThreadingHTTPServer(("127.0.0.1", options.port), Handler)
    print(f"listening on http://127.0.0.1:{server.server_port}", flush=True)
    for _ in range(options.workers - 1):
        if os.fork() == 0:
            break
    server.serve_forever()


if __name__ == "__main__":
    main()
