"""Each case has `file` open for reading when it is first changed, and prints what it sees."""

import ctypes
import errno
import fcntl
import mmap
import os
import resource
import select
import signal
import socket
import sqlite3
import struct
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

libc = ctypes.CDLL(None, use_errno=True)
CASES: dict[str, Callable[[], None]] = {}
LARGE = 1 << 20


def case(function: Callable[[], None]) -> Callable[[], None]:
    CASES[function.__name__] = function
    return function


def reader(name: str = "file", flags: int = 0) -> int:
    return os.open(name, os.O_RDONLY | flags)


def append(name: str = "file") -> None:
    with open(name, "a") as file:
        file.write("more")


def show(*values: object) -> None:
    os.write(1, (" ".join(map(str, values)) + "\n").encode())


def spawn(work: Callable[[], object]) -> int:
    if pid := os.fork():
        return pid
    try:
        work()
    except OSError as error:
        show(errno.errorcode[error.errno or 0])
    os._exit(0)


def finish(pid: int) -> None:
    assert os.waitpid(pid, 0)[1] == 0


def in_child(work: Callable[[], object]) -> None:
    finish(spawn(work))


def await_state(pid: int, states: str) -> None:
    """Several times in a row, since a call that traps also looks like sleep."""
    seen = 0
    while seen < 5:
        state = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
        seen = seen + 1 if state in states else 0
        time.sleep(0.01)


def while_blocked(block: Callable[[], object], release: Callable[[], object]) -> None:
    def work() -> None:
        fd = reader()
        os.write(ready, b".")
        show(block(), os.read(fd, 99))

    is_ready, ready = os.pipe()
    pid = spawn(work)
    os.read(is_ready, 1)
    await_state(pid, "SDt")
    append()
    time.sleep(0.1)
    release()
    finish(pid)


def drain(fd: int, size: int) -> None:
    data = b""
    while len(data) < size:
        data += os.read(fd, size)
    assert data == pattern(size)


def pattern(size: int) -> bytes:
    return (bytes(range(251)) * (size // 251 + 1))[:size]


@case
def numbers_flags_and_offsets() -> None:
    fds = [reader(), reader(flags=os.O_NONBLOCK | os.O_APPEND), reader("twin")]
    fds.append(os.dup2(fds[0], 700))
    os.read(fds[0], 2)
    os.lseek(fds[1], 12, os.SEEK_SET)
    append()
    for fd in fds:
        flags = fcntl.fcntl(fd, fcntl.F_GETFL) & (os.O_ACCMODE | os.O_NONBLOCK | os.O_APPEND)
        show(fd, os.get_inheritable(fd), flags, os.read(fd, 3), os.fstat(fd).st_size, os.pread(fd, 99, 0))
    show(reader())


@case
def sharing_by_fork() -> None:
    shared, apart = reader(), reader()
    may_go, go = os.pipe()
    pids = [spawn(lambda: os.read(may_go, 1) and os.read(shared, 4)) for _ in range(3)]
    append()
    os.write(go, b"...")
    for pid in pids:
        finish(pid)
    show(os.read(shared, 99), os.read(apart, 99))


@case
def each_kind_of_change() -> None:
    changes: dict[str, Callable[[str], object]] = {
        "a": lambda name: os.truncate(name, 2),
        "b": lambda name: os.chmod(name, 0o600),
        "c": lambda name: os.utime(name, (1, 1)),
        "d": lambda name: (os.rename(name, "moved"), os.rename("moved", name)),
        "e": lambda name: os.link(name, "linked"),
        "f": lambda name: open(name, "w").close(),
    }
    for name, change in changes.items():
        fd = reader(name)
        change(name)
        append(name)
        os.unlink(name)
        show(os.read(fd, 99))


@case
def removed_before() -> None:
    fd = reader("a")
    os.unlink("a")
    append(f"/proc/self/fd/{fd}")
    show(os.read(fd, 99))


@case
def running() -> None:
    """The reader makes no call between the write and its read."""
    for name in "abcdef":
        flag = mmap.mmap(-1, 1)

        def work(name: str = name, flag: mmap.mmap = flag) -> None:
            fd = reader(name)
            flag[0] = 1
            while flag[0] != 2:
                pass
            show(os.read(fd, 99))

        pid = spawn(work)
        while not flag[0]:
            time.sleep(0.001)
        append(name)
        flag[0] = 2
        finish(pid)


@case
def threads_that_read_on() -> None:
    """No byte is lost or read twice."""
    fd, counts, done = reader("long"), [], threading.Event()

    def work() -> None:
        count = 0
        while True:
            was_done = done.is_set()
            os.stat("file")
            data = os.read(fd, 7)
            count += len(data)
            if was_done and not data:
                break
        counts.append(count)

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    append("long")
    done.set()
    for thread in threads:
        thread.join()
    show(sum(counts))


@case
def blocked_in_write() -> None:
    out, into = os.pipe()
    while_blocked(lambda: os.write(into, pattern(LARGE)), lambda: drain(out, LARGE))


@case
def blocked_in_writev() -> None:
    out, into = os.pipe()
    data = pattern(LARGE)
    parts = [data[:10], data[10:200000], b"", data[200000:]]
    while_blocked(lambda: os.writev(into, parts), lambda: drain(out, LARGE))


@case
def blocked_in_sendmsg() -> None:
    a, b = socket.socketpair()
    data = pattern(LARGE)
    while_blocked(lambda: a.sendmsg([data[:9], data[9:]]), lambda: drain(b.fileno(), LARGE))


@case
def blocked_for_all_bytes() -> None:
    a, b = socket.socketpair()
    b.send(b"half")
    while_blocked(lambda: a.recv(8, socket.MSG_WAITALL), lambda: b.send(b"rest"))


@case
def blocked_in_epoll() -> None:
    out, into = os.pipe()
    poller = select.epoll()
    poller.register(out, select.EPOLLIN)
    events = ctypes.create_string_buffer(64)
    while_blocked(lambda: libc.epoll_wait(poller.fileno(), events, 1, 50000), lambda: os.write(into, b"."))


@case
def blocked_in_sleep() -> None:
    while_blocked(lambda: libc.usleep(900000), lambda: None)


@case
def write_that_a_handler_ends() -> None:
    def block() -> bool:
        os.write(told, struct.pack("i", os.getpid()))
        return 0 < os.write(into, pattern(LARGE)) < LARGE

    (_, into), (pid, told) = os.pipe(), os.pipe()
    signal.signal(signal.SIGUSR1, lambda *_: None)
    while_blocked(block, lambda: os.kill(struct.unpack("i", os.read(pid, 4))[0], signal.SIGUSR1))


@case
def parked_with_a_lock() -> None:
    def block() -> int:
        fcntl.lockf(reader(), fcntl.LOCK_SH)
        return os.open("fifo", os.O_RDONLY)

    def release() -> None:
        in_child(lambda: fcntl.lockf(os.open("file", os.O_RDWR), fcntl.LOCK_EX | fcntl.LOCK_NB))
        os.open("fifo", os.O_WRONLY)

    os.mkfifo("fifo")
    while_blocked(block, release)


@case
def stopped() -> None:
    fd = reader()
    pid = spawn(lambda: (os.kill(os.getpid(), signal.SIGSTOP), show(os.read(fd, 12))))
    os.waitpid(pid, os.WUNTRACED)
    append()
    time.sleep(0.2)
    show("still stopped", os.waitpid(pid, os.WNOHANG)[0])
    os.kill(pid, signal.SIGCONT)
    finish(pid)
    show(os.read(fd, 99))


@case
def in_vfork() -> None:
    fd = reader()
    actions = [(os.POSIX_SPAWN_DUP2, fd, 0), (os.POSIX_SPAWN_OPEN, 1, "file", os.O_WRONLY | os.O_APPEND, 0)]
    finish(os.posix_spawn("/bin/dd", ["dd", "bs=3", "count=1", "status=none"], {}, file_actions=actions))
    show(os.read(fd, 99))


@case
def first_thread_gone() -> None:
    def work() -> None:
        fd = reader()
        threading.Thread(
            target=lambda: (time.sleep(0.2), append(), show(os.read(fd, 99)), os._exit(0))
        ).start()
        libc.pthread_exit(None)

    in_child(work)


@case
def in_a_socket() -> None:
    a, b = socket.socketpair()
    for name in "ab":
        in_child(lambda name=name: socket.send_fds(a, [b"."], [reader(name)]))
    early = socket.recv_fds(b, 1, 1)[1][0]
    in_child(lambda: (append("a"), append("b")))
    show(os.read(early, 99), os.read(socket.recv_fds(b, 1, 1)[1][0], 99))


@case
def above_the_limit() -> None:
    fd = os.dup2(reader(), 500)
    resource.setrlimit(resource.RLIMIT_NOFILE, (64, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    append()
    show(os.read(fd, 99), resource.getrlimit(resource.RLIMIT_NOFILE)[0])


@case
def locks() -> None:
    def attempts() -> None:
        fd = os.open("file", os.O_RDWR)
        in_child(lambda: (fcntl.flock(fd, fcntl.LOCK_SH | fcntl.LOCK_NB), show("flock")))
        for start in range(6):
            in_child(lambda at=start: (fcntl.lockf(fd, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, at), show(at)))

    fd, other = reader(), reader()
    mapping = mmap.mmap(fd, 4, prot=mmap.PROT_READ)
    fcntl.flock(fd, fcntl.LOCK_EX)
    fcntl.fcntl(fd, fcntl.F_OFD_SETLK, struct.pack("hhqqi", fcntl.F_RDLCK, 0, 0, 1, 0))
    fcntl.lockf(fd, fcntl.LOCK_SH, 1, 2)
    fcntl.lockf(other, fcntl.LOCK_SH, 0, 4)
    in_child(attempts)
    fcntl.flock(fd, fcntl.LOCK_UN)
    fcntl.fcntl(fd, fcntl.F_OFD_SETLK, struct.pack("hhqqi", fcntl.F_UNLCK, 0, 0, 0, 0))
    in_child(attempts)
    os.close(other)
    in_child(attempts)
    show(mapping[:])


@case
def sqlite_reader() -> None:
    def insert() -> None:
        script = "import sqlite3; sqlite3.connect('db', 0).executescript('insert into t values (2)')"
        show(b"locked" in subprocess.run([sys.executable, "-c", script], capture_output=True).stderr)

    database = sqlite3.connect("file:db?mode=ro", uri=True, isolation_level=None)
    database.execute("begin")
    show(database.execute("select * from t").fetchall())
    insert()
    database.execute("commit")
    insert()
    show(database.execute("select * from t").fetchall())


@case
def opened_in_order() -> None:
    """A walk in the order of the listing opens the next files with no trap."""
    names = [f"many/{name}" for name in os.listdir("many")]
    stale = 0
    for index, name in enumerate(names[:-3]):
        if index % 20 == 19:
            append(names[index + 2])
        fd = reader(name)
        if index % 30 == 29:
            append(name)
        stale += len(os.read(fd, 99)) != os.stat(name).st_size
        os.close(fd)
    show(stale)


@case
def after_other_changes() -> None:
    """The table looks as it did, or is too large to be looked through each time."""
    for spare, names in ((1, "abc"), (40, "def")):
        fds = [os.dup(2) for _ in range(spare)]
        for name in names[:2]:
            os.close(reader(name))
            append(name)
        os.close(fds.pop())
        fd = reader(names[2])
        append(names[2])
        show(os.read(fd, 99))


@case
def in_a_storm() -> None:
    """Readers fork, run programs, take signals, and are stopped and killed, while they are moved."""
    names = [f"many/{name}" for name in sorted(os.listdir("many"))][:150]
    fds = [reader(name) for name in names]
    written = mmap.mmap(-1, 1)

    def check() -> None:
        count = written[0]
        if count and os.pread(fds[count - 1], 4, 10) != b"more":
            show("stale", count)

    def work(kind: int) -> None:
        signal.signal(signal.SIGUSR1, lambda *_: None)
        while written[0] < len(names):
            check()
            if kind == 0:
                in_child(check)
            elif kind == 1:
                subprocess.run(["/bin/true"], check=True, close_fds=False)
            elif kind == 2:
                thread = threading.Thread(target=check)
                thread.start()
                thread.join()
            else:
                os.stat("file")

    signal.signal(signal.SIGUSR1, lambda *_: None)
    pids = [spawn(partial(work, kind)) for kind in range(4)]
    for index, name in enumerate(names):
        victim = spawn(lambda: time.sleep(20))
        os.kill(pids[index % 4], signal.SIGSTOP if index % 3 else signal.SIGUSR1)
        in_child(lambda name=name, victim=victim: (os.closerange(3, 999), append(name), os.kill(victim, 9)))
        written[0] = index + 1
        os.kill(pids[index % 4], signal.SIGCONT)
        os.waitpid(victim, 0)
    for pid in pids:
        finish(pid)
    show({os.read(fd, 99) for fd in fds})


@case
def many_files_and_processes() -> None:
    names = [f"many/{name}" for name in sorted(os.listdir("many"))]
    fds = [reader(name) for name in names]
    may_go, go = os.pipe()
    pids = [spawn(lambda: os.read(may_go, 1) and [os.read(fd, 1) for fd in fds]) for _ in range(5)]
    for name in names:
        append(name)
    os.write(go, b".....")
    for pid in pids:
        finish(pid)
    show({os.read(fd, 99) for fd in fds})


if __name__ == "__main__":
    CASES[sys.argv[1]]()
