"""Ends of TCP connections that do as they are told. A test has its own, and runs this file as a guest."""

import errno
import fcntl
import hashlib
import json
import random
import select
import socket
import struct
import sys
import termios
import threading
import time

ALL_EVENTS = select.POLLIN | select.POLLOUT | select.POLLPRI | select.POLLRDHUP


class Puppet:
    def __init__(self):
        self.sockets, self.senders = {}, {}

    def do(self, action, name, *arguments):
        try:
            return getattr(self, action)(name, *arguments)
        except OSError as error:
            return errno.errorcode.get(error.errno, "timeout")

    def _keep(self, name, peer):
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        peer.settimeout(20)
        self.sockets[name] = peer

    def listen(self, name, port):
        self.sockets[name] = socket.create_server(("127.0.0.1", port))
        return self.sockets[name].getsockname()[1]

    def connect(self, name, host, port):
        self._keep(name, socket.create_connection((host, port)))

    def accept(self, name, listener):
        self._keep(name, self.sockets[listener].accept()[0])

    def state(self, name):
        """Its poll flags and the count of its unread bytes."""
        poller = select.poll()
        poller.register(self.sockets[name], ALL_EVENTS)
        unread = fcntl.ioctl(self.sockets[name], termios.FIONREAD, bytes(4))
        return [sum(events for _, events in poller.poll(0)), *struct.unpack("i", unread)]

    def has_peer(self, name):
        return bool(self.sockets[name].getpeername())

    def send(self, name, size, seed):
        self.sockets[name].sendall(random.Random(seed).randbytes(size), socket.MSG_NOSIGNAL)

    def receive(self, name, size, flags):
        peer = self.sockets[name]
        peer.settimeout(0)
        try:
            data = peer.recv(size, flags)
        finally:
            peer.settimeout(20)
        return [len(data), hashlib.sha256(data).hexdigest()]

    def begin_stream(self, name, size, seed, ending):
        """Sends more than any buffer holds, and does `ending` the moment that the last of it is taken."""

        def send():
            results.append(self.do("send", name, size, seed))
            results.extend(self.do(action, name, *arguments) for action, *arguments in ending)

        results = []
        self.senders[name] = threading.Thread(target=send), results
        self.senders[name][0].start()

    def take_stream(self, name, size, pause):
        digest = hashlib.sha256()
        time.sleep(pause)
        while size and (data := self.sockets[name].recv(min(size, 1 << 18))):
            digest.update(data)
            size -= len(data)
        return [size, digest.hexdigest()]

    def end_stream(self, name):
        thread, results = self.senders.pop(name)
        thread.join()
        return results

    def flood(self, name):
        """Sends until nothing more fits."""
        sent = 0
        while select.select([], [self.sockets[name]], [], 0.02)[1]:
            sent += self.sockets[name].send(bytes(1 << 18))
        return sent

    def drain(self, name):
        return sum(map(len, iter(lambda: self.sockets[name].recv(1 << 20), b"")))

    def take_error(self, name):
        return self.sockets[name].getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)

    def shutdown(self, name, how):
        self.sockets[name].shutdown(how)

    def linger(self, name, is_on, seconds):
        self.sockets[name].setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", is_on, seconds))
        return self.sockets[name].getsockopt(socket.SOL_SOCKET, socket.SO_LINGER, 8).hex()

    def close(self, name):
        self.sockets.pop(name).close()


if __name__ == "__main__":
    puppet = Puppet()
    for line in sys.stdin:
        print(json.dumps(puppet.do(*json.loads(line))), flush=True)
