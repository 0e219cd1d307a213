"""A command that keeps sockets open, and uses them when it is told to."""

from cli.checks import PYTHON

# Each line of input is a Python expression, whose value or error is the answer.
PUPPET = """
import errno, socket, sys
socket.setdefaulttimeout(30)
def dial(host, port, kind=socket.SOCK_STREAM):
    peer = socket.socket(type=kind)
    peer.connect((host, port))
    return peer
def talk(peer, data=b"ping"):
    peer.send(data)
    return peer.recv(1000) == data or "other"
print("ready", flush=True)
for line in sys.stdin:
    try:
        print(eval(line), flush=True)
    except OSError as error:
        print(errno.errorcode.get(error.errno, type(error).__name__), flush=True)
"""
CUT = ("ECONNRESET", "EPIPE")


class Guest:
    def __init__(self, client, *before):
        self.client = client
        self.call = client.launch([*before, PYTHON, "-IS", "-c", PUPPET], stdin=True)
        client.read_until(self.call, b"ready\n")

    def __call__(self, expression):
        self.client.send(self.call, input={"data": f"{expression}\n".encode()})
        return self.client.read_until(self.call).decode().strip()

    def opens(self, name, host, port, more=""):
        return self(f"talk({name} := dial({host!r}, {port}{more}), b'PING')") == "True"
