"""In a guest: asks for a child with any bytes, and enters it, as supervisor/nesting/protocol.h describes."""

import ctypes
import errno
import os
import struct

CLOSE_RANGE_CLOEXEC = 4
PRCTL_TRAPBOX, REQUEST_CHILD, REQUEST_CHILD_ORDER = 0x54524150, 3, 4
AT_ENTER_CHILD = 0x54520000
ORDER_END, ORDER_CONNECT = 1, 5
GRANT = struct.Struct("Iii4x2048s")

libc = ctypes.CDLL(None, use_errno=True)


class Refusal(Exception):
    pass


def call(function, *arguments):
    words = [ctypes.c_long(item) if isinstance(item, int) else item for item in arguments]
    result = function(*words)
    if result < 0:
        raise Refusal(errno.errorcode[ctypes.get_errno()])
    return result


def texts(items):
    return (ctypes.c_char_p * (len(items) + 1))(*map(os.fsencode, items))


class Child:
    def __init__(self, request):
        data, grant = bytes.fromhex(request), ctypes.create_string_buffer(4096)
        try:
            call(libc.prctl, PRCTL_TRAPBOX, REQUEST_CHILD, data, len(data), grant)
        except Refusal as error:
            raise Refusal(GRANT.unpack_from(grant)[3].rstrip(b"\0\n").decode() or str(error)) from None
        self.number, self.loader, self.news, _ = GRANT.unpack_from(grant)

    def order(self, order, value=0):
        return call(libc.prctl, PRCTL_TRAPBOX, REQUEST_CHILD_ORDER, self.number, order, value)

    def enter(self, command):
        arguments, environment = texts(["init", *command]), texts(["PATH=/usr/bin:/bin"])
        call(libc.execveat, self.loader, b"", arguments, environment, AT_ENTER_CHILD)

    def run(self, *command, prepare=os.setsid):
        """Gives what the command prints, or the error with which entering fails."""
        reader, writer = os.pipe()
        if not (pid := os.fork()):
            try:
                os.dup2(writer, 1)
                # The fast path's sockets among them.
                call(libc.close_range, 3, 2**31 - 1, CLOSE_RANGE_CLOEXEC)
                prepare()
                self.enter(command)
            except Refusal as error:
                os.write(1, str(error).encode())
            finally:
                os._exit(1)
        os.close(writer)
        with open(reader) as output:
            text = output.read()
        os.waitpid(pid, 0)
        return text


def answer_to(request):
    try:
        Child(request).order(ORDER_END)
    except Refusal as error:
        return str(error)
    return "granted"
