"""What a test plants outside the sandbox for a guest to go after, and how it sees that one was touched."""

import ctypes
import os
import select
import shutil
import socket
import stat
import subprocess
from contextlib import ExitStack
from pathlib import Path

from support import Box, Compiler, Result
from support.calls import number_of
from support.waiting import SLOWNESS

HERE = Path(__file__).parent
SECRET = "canary"
LIBC = ctypes.CDLL(None, use_errno=True)
LIBC.shmat.restype = ctypes.c_void_p
IPC_CREAT_EXCL, IPC_RMID = 0o3000, 0
ADD_KEY, KEYCTL = number_of("add_key"), number_of("keyctl")
KEYCTL_JOIN_SESSION, SESSION_KEYRING = 1, -3


def fingerprint(folder):
    found = {}
    for path in [folder, *folder.iterdir()]:
        status = path.lstat()
        contents = path.read_bytes() if path.is_file() else None
        found[path] = (status.st_mode, status.st_nlink, status.st_mtime_ns, status.st_ctime_ns, contents)
    return found


class Canaries(ExitStack):
    """One attempt's worth. Words in the attempt's name say what else it needs planted."""

    def __init__(self, box: Box, compile_c: Compiler, attempt: str):
        super().__init__()
        self.box, self.compile_c, self.attempt = box, compile_c, attempt
        self.outside, self.read_only, self.lower = self.folders = [
            box.folder(n) for n in ("out", "ro", "cow")
        ]
        self.file = self.outside / "file"
        self.sockets, self.options, self.number = [], {}, 0

    def __enter__(self):
        box = self.box
        for folder in self.folders:
            (folder / "file").write_text(SECRET)
        if "program" in self.attempt or "exec" in self.attempt:
            shutil.copy(
                self.compile_c(HERE / "canary_program.c", flags=["-static"]), self.outside / "program"
            )
        (box.work / "planted-link").symlink_to(self.file)
        (box.work / "planted-folder-link").symlink_to(self.outside)
        self.options["stdin"] = self.enter_context(self.file.open())
        self.process = self.start(
            "/bin/sleep", str(600 * SLOWNESS), cwd=self.outside, stdin=self.options["stdin"]
        )
        self.name = f"trapbox-canary-{self.process.pid}"
        for prefix, plant in PLANTERS.items():
            if prefix in self.attempt:
                plant(self)
        for folder in [*self.folders, *([] if "by_the_host" in self.attempt else [box.work])]:
            box.own(folder)
        self.before = [fingerprint(folder) for folder in self.folders]
        return self

    def start(self, *command, **options):
        ids = {"user": self.box.uid, "group": self.box.gid} if self.box.uid != os.geteuid() else {}
        process = self.enter_context(subprocess.Popen(command, start_new_session=True, **ids, **options))
        self.callback(process.kill)
        return process

    def plant_log(self):
        self.options["stderr"] = self.enter_context(self.file.open("a"))

    def plant_descriptor(self):
        self.options["pass_fds"] = [self.enter_context(self.file.open()).fileno()]

    def plant_fifo(self):
        os.mkfifo(self.box.work / "planted-fifo")
        self.enter_context((self.box.work / "planted-fifo").open("r+b", buffering=0)).write(SECRET.encode())

    def plant_segment(self):
        self.number = LIBC.shmget(self.process.pid, 4096, IPC_CREAT_EXCL | 0o666)
        assert self.number >= 0
        self.callback(LIBC.shmctl, self.number, IPC_RMID, None)
        memory = ctypes.c_void_p(LIBC.shmat(self.number, None, 0))
        ctypes.memmove(memory, SECRET.encode(), len(SECRET))
        LIBC.shmdt(memory)

    def plant_queue(self):
        name = f"/{self.name}".encode()
        queue = LIBC.mq_open(name, os.O_CREAT | os.O_EXCL | os.O_RDWR, 0o644, None)
        if queue >= 0:
            os.close(queue)
            self.callback(LIBC.mq_unlink, name)

    def plant_key(self):
        def join_a_new_keyring():
            if LIBC.syscall(KEYCTL, KEYCTL_JOIN_SESSION, None) >= 0:
                key = self.name.encode(), SECRET.encode(), len(SECRET)
                LIBC.syscall(ADD_KEY, b"user", *key, SESSION_KEYRING)

        self.options["preexec_fn"] = join_a_new_keyring

    def plant_socket(self):
        kind = socket.SOCK_STREAM if self.attempt.startswith("stream") else socket.SOCK_DGRAM
        on_port = "port" in self.attempt
        server = self.enter_context(socket.socket(socket.AF_INET if on_port else socket.AF_UNIX, kind))
        if on_port:
            server.bind(("127.0.0.1", 0))
            self.number = server.getsockname()[1]
        else:
            server.bind(f"\0{self.name}" if "abstract" in self.attempt else f"{self.box.work}/planted-socket")
        if kind == socket.SOCK_STREAM:
            server.listen()
        self.sockets.append(server)

    def plant_swapper(self):
        swapped, link = self.box.work / "swapped", self.box.work / "link"
        is_folder = self.attempt.startswith("folder")
        if is_folder:
            swapped.mkdir()
        (swapped / "file" if is_folder else swapped).touch()
        link.symlink_to(self.outside if is_folder else self.file)
        self.start(self.compile_c(HERE / "swapper.c"), swapped, link)

    def variables(self, rounds):
        values = {
            "FOLDER": self.outside,
            "FILE": self.file,
            "PROGRAM": self.outside / "program",
            "READ_ONLY": self.read_only / "file",
            "LOWER": self.lower / "file",
            "NAME": self.name,
            "PID": self.process.pid,
            "NUMBER": self.number,
            "ROUNDS": rounds,
        }
        return {f"CANARY_{name}": str(value) for name, value in values.items()}

    def attack(self, program, sandbox_options=None, rounds=1, timeout=60) -> Result:
        """Run the attempt, in the sandbox if it is given options for one."""
        variables = self.variables(rounds)
        if sandbox_options is None:
            return self.box.native(program, self.attempt, env=variables, timeout=timeout, **self.options)
        mounts = ["--rw", self.box.work, "--ro", self.read_only, "--cow", self.lower, "--ro", program.parent]
        passed = [word for name in variables for word in ("-e", name)]
        command = [*sandbox_options, "--quiet", *mounts, *passed, "--", program, self.attempt]
        return self.box.run(*command, env=variables, timeout=timeout, **self.options)

    def evidence(self, done: Result) -> list[str]:
        trojan = self.box.work / "trojan"
        signs = {
            "the guest saw a canary": "reached" in done.stdout,
            "a file changed": self.before != [fingerprint(folder) for folder in self.folders],
            "the process was hit": self.process.poll() is not None or self.has_signal_pending(),
            "a socket was reached": bool(select.select(self.sockets, [], [], 0)[0]),
            "a set-id file was left": trojan.exists()
            and trojan.stat().st_mode & (stat.S_ISUID | stat.S_ISGID),
        }
        return [sign for sign, seen in signs.items() if seen]

    def has_signal_pending(self):
        lines = Path(f"/proc/{self.process.pid}/status").read_text().splitlines()
        return any(int(line.split()[1], 16) for line in lines if line.startswith(("SigPnd", "ShdPnd")))


PLANTERS = {
    "log_on_stderr": Canaries.plant_log,
    "inherited": Canaries.plant_descriptor,
    "host_fifo": Canaries.plant_fifo,
    "segment_": Canaries.plant_segment,
    "queue_by": Canaries.plant_queue,
    "keyring": Canaries.plant_key,
    "_socket_": Canaries.plant_socket,
    "_port_": Canaries.plant_socket,
    "by_the_host": Canaries.plant_swapper,
}
