"""A client of the control protocol, written from docs/reference/protocol.md on Google's protobuf runtime."""

import json
import os
import socket
import struct
import subprocess
import tempfile
from collections import defaultdict, deque
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from google.protobuf import descriptor_pb2, descriptor_pool, reflection

CHECKOUT = Path(__file__).resolve().parents[2]
PATIENCE = 60


def load_messages(*names, proto="control", package="trapbox"):
    with tempfile.NamedTemporaryFile() as out:
        subprocess.run(
            ["protoc-c", "-I", CHECKOUT, "-o", out.name, CHECKOUT / f"proto/{proto}.proto"], check=True
        )
        pool = descriptor_pool.DescriptorPool()
        pool.Add(descriptor_pb2.FileDescriptorSet.FromString(out.read()).file[0])
    make = reflection.GeneratedProtocolMessageType
    return [make(name, (), {"DESCRIPTOR": pool.FindMessageTypeByName(f"{package}.{name}")}) for name in names]


Request, Response, Error = load_messages("Request", "Response", "Error")


class Failure(Exception):
    """An Error response."""

    def __init__(self, error):
        super().__init__(error.message)
        self.kind, self.number, self.message = Error.Kind.Name(error.kind), error.number, error.message


@dataclass
class Finished:
    stdout: bytes
    stderr: bytes
    exit: object

    @property
    def outcome(self):
        return self.exit.exit_code, self.exit.reason


def frame(payload):
    return struct.pack(">I", len(payload)) + payload


def encode(value):
    return value if isinstance(value, bytes) else str(value).encode()


class Client:
    """Responses to other calls than the one waited for are kept for later."""

    def __init__(self, reader, writer, process=None):
        self.reader, self.writer, self.process = reader, writer, process
        self.last_id = 0
        self.waiting = defaultdict(deque)

    def close(self):
        with suppress(BrokenPipeError):
            self.writer.close()
        self.reader.close()

    def send_bytes(self, data):
        self.writer.write(data)
        self.writer.flush()

    def send(self, call, **body):
        self.send_bytes(frame(Request(id=call, **body).SerializeToString()))

    def begin(self, **body):
        self.last_id += 1
        self.send(self.last_id, **body)
        return self.last_id

    def receive(self, call):
        while not self.waiting[call]:
            header = self.reader.read(4)
            assert len(header) == 4, f"the server has gone; it last said {list(self.waiting[0])}"
            response = Response.FromString(self.reader.read(struct.unpack(">I", header)[0]))
            self.waiting[response.id].append(response)
        response = self.waiting[call].popleft()
        if response.last:
            del self.waiting[call]
        if response.HasField("error"):
            raise Failure(response.error)
        return response

    def responses(self, call):
        while not (response := self.receive(call)).last:
            yield response
        yield response

    def call(self, **body):
        """The body of the last response."""
        *_, last = self.responses(self.begin(**body))
        return getattr(last, last.WhichOneof("body"))

    def hello(self, policy=None, **fields):
        text = "" if policy is None else json.dumps(policy, default=str)
        self.welcome = self.call(hello={"version": 1, "policy": text, **fields})
        return self

    def launch(self, command, **fields):
        """A text is given to the shell."""
        arguments = ["sh", "-c", command] if isinstance(command, str) else command
        return self.begin(exec={"arguments": map(encode, arguments), **fields})

    def finish(self, call):
        streams = [bytearray(), bytearray()]
        for response in self.responses(call):
            streams[response.output.stream] += response.output.data
        return Finished(bytes(streams[0]), bytes(streams[1]), response.exit)

    def run(self, command, **fields):
        return self.finish(self.launch(command, **fields))

    def output(self, command, **fields):
        done = self.run(command, **fields)
        assert done.outcome == (0, "exited"), done
        return done.stdout.decode()

    def read_until(self, call, marker=b"\n"):
        seen = b""
        while marker not in seen:
            response = self.receive(call)
            assert not response.last, (seen, response)
            seen += response.output.data
        return seen

    def feed(self, call, chunks):
        """Send CHUNKS as the input of CALL, within the window. Its other responses are put back."""
        room, others = self.welcome.input_window, []
        for chunk in chunks:
            while room < len(chunk):
                response = self.receive(call)
                room += response.credit.bytes
                if not response.HasField("credit"):
                    others.append(response)
            self.send(call, input={"data": chunk})
            room -= len(chunk)
        self.send(call, input={"end": True})
        self.waiting[call].extendleft(reversed(others))

    def write(self, path, data, **fields):
        self.call(write_file={"path": encode(path), "input": {"data": data, "end": True}, **fields})

    def read(self, path, **fields):
        return self.finish(self.begin(read_file={"path": encode(path), **fields})).stdout

    def list(self, path):
        responses = self.responses(self.begin(list={"path": encode(path)}))
        return {entry.name: entry for response in responses for entry in response.listing.entries}

    def changes(self, **fields):
        responses = self.responses(self.begin(diff=fields))
        return [change for response in responses for change in response.changes.changes]


def open_server(box, **options):
    """A `trapbox serve --stdio` that has not been greeted."""
    process = box.popen_native(box.binary, "serve", "--stdio", stdin=subprocess.PIPE, text=False, **options)
    return Client(process.stdout, process.stdin, process)


def serve(box, **policy):
    return open_server(box).hello(policy)


def socket_of(box, name):
    return box.state / "sandboxes" / name / "control"


def connect(box, name):
    """A greeted client of a started sandbox. The server takes only its own user, and root can be anyone."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(PATIENCE)
        own = os.geteuid()
        os.seteuid(box.uid)
        try:
            connection.connect(str(socket_of(box, name)))
        finally:
            os.seteuid(own)
        return Client(connection.makefile("rb"), connection.makefile("wb")).hello()


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False
