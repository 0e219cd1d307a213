"""Runs trapbox, or a native command to compare it with, on one kind of host."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from support.hosts import Host
from support.waiting import SLOWNESS

Argument = str | os.PathLike[str]
Environment = Mapping[str, str | None]
Result = subprocess.CompletedProcess[str]

DEFAULT_TIMEOUT = 60.0
PASSED_THROUGH = (
    "ASAN_OPTIONS",
    "UBSAN_OPTIONS",
    "LSAN_OPTIONS",
    "TRAPBOX_DISABLE",
    "TRAPBOX_DOCKER_PROFILE",
)
REFUSED_OWN_CALL = "the supervisor's own filter refused"
AS_CONTAINER = Path(__file__).with_name("as_container.py")


class Box:
    """One test's way to start processes, with a private state folder, home and working folder.

    run, command, native and popen all take these keywords:
      cwd      where to start; by default `work`, which is empty
      env      variables to add to a minimal environment; None removes one
      timeout  seconds after which the process and its group are killed, times TRAPBOX_TEST_SLOWNESS
    The first three also take `input` (text or bytes). They return output as text, with bytes that are not
    UTF-8 as surrogate escapes, and fail the test on a timeout. Other keywords go to subprocess.Popen.
    """

    def __init__(self, binary: Path, host: Host, root: Path) -> None:
        self.binary = binary
        self.host = host
        self.uid = os.geteuid() if host.uid is None else host.uid
        self.gid = os.getegid() if host.uid is None else host.uid
        self._root = root
        self._started: list[tuple[subprocess.Popen[Any], threading.Timer]] = []
        self.state = self.folder("state")
        self.home = self.folder("home")
        self.work = self.folder("work")

    @property
    def has_asan(self) -> bool:
        return b"__asan_init" in self.binary.read_bytes()

    def folder(self, name: str) -> Path:
        """Make an empty folder that belongs to the host user."""
        folder = self._root / name
        folder.mkdir()
        folder.chmod(0o755)
        return self.own(folder)

    def own(self, top: Path) -> Path:
        """Give a file or a whole tree to the host user."""
        if self.uid != os.geteuid():
            os.lchown(top, self.uid, self.gid)
            for parent, folders, files in os.walk(top):
                for name in folders + files:
                    os.lchown(Path(parent, name), self.uid, self.gid)
        return top

    def run(self, *args: Argument, **options: Any) -> Result:
        """Run `trapbox run ARGS`."""
        return self.command("run", *self.host.run_options, *args, **options)

    def command(self, *args: Argument, **options: Any) -> Result:
        """Run `trapbox ARGS`."""
        return self.native(self.binary, *args, **options)

    def native(
        self,
        *args: Argument,
        input: str | bytes | None = None,
        timeout: float = DEFAULT_TIMEOUT,
        **options: Any,
    ) -> Result:
        """Run a command outside the sandbox, as the same user and on the same kind of host."""
        timeout *= SLOWNESS
        if input is not None:
            options["stdin"] = subprocess.PIPE
        with self._spawn(args, **options) as process:
            try:
                stdout, stderr = process.communicate(None if input is None else os.fsencode(input), timeout)
            except subprocess.TimeoutExpired as late:
                raise AssertionError(
                    f"still running after {timeout} s: {list(map(str, args))}\n"
                    f"stdout:\n{_decode(late.stdout)}\nstderr:\n{_decode(late.stderr)}"
                ) from None
            finally:
                _kill_group(process)
        assert REFUSED_OWN_CALL not in _decode(stderr) + _decode(stdout), _decode(stderr) + _decode(stdout)
        return subprocess.CompletedProcess(args, process.returncode, _decode(stdout), _decode(stderr))

    def popen(self, *args: Argument, **options: Any) -> subprocess.Popen[Any]:
        """Start `trapbox run ARGS` and return at once. stdout and stderr are text pipes unless overridden."""
        return self.popen_native(self.binary, "run", *self.host.run_options, *args, **options)

    def popen_native(
        self, *args: Argument, timeout: float = DEFAULT_TIMEOUT, text: bool = True, **options: Any
    ) -> subprocess.Popen[Any]:
        """Start any command. It is killed after TIMEOUT, to unblock its readers, or when the test ends."""
        process = self._spawn(args, text=text, **options)
        watchdog = threading.Timer(timeout * SLOWNESS, _kill_group, [process])
        watchdog.start()
        self._started.append((process, watchdog))
        return process

    def close(self) -> None:
        for process, watchdog in self._started:
            watchdog.cancel()
            with suppress(BrokenPipeError), process:
                _kill_group(process)

    def _spawn(
        self, args: Sequence[Argument], env: Environment | None = None, **options: Any
    ) -> subprocess.Popen[Any]:
        command = [os.fspath(arg) for arg in args]
        defaults: dict[str, Any] = {
            "cwd": self.work,
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            "start_new_session": True,
            "umask": 0o022,
        }
        if self.host.container:
            as_root = ["--root"] if self.uid == 0 else []
            command = [sys.executable, "-IS", str(AS_CONTAINER), *as_root, *command]
        elif self.uid != os.geteuid():
            defaults.update(user=self.uid, group=self.gid, extra_groups=[])
        if options.get("cwd") is None:
            options.pop("cwd", None)
        return subprocess.Popen(command, env=self._environment(env or {}), **(defaults | options))

    def _environment(self, changes: Environment) -> dict[str, str]:
        variables: dict[str, str | None] = {name: os.environ.get(name) for name in PASSED_THROUGH}
        variables.update(
            PATH="/usr/local/bin:/usr/bin:/bin",
            HOME=str(self.home),
            LANG="C.UTF-8",
            TRAPBOX_STATE=str(self.state),
        )
        if self.host.disabled_features:
            variables["TRAPBOX_DISABLE"] = self.host.disabled_features
        variables.update(changes)
        return {name: value for name, value in variables.items() if value is not None}


def _decode(output: bytes | None) -> str:
    return (output or b"").decode(errors="surrogateescape")


def _kill_group(process: subprocess.Popen[Any]) -> None:
    # Once the process is reaped, its number may name someone else's group.
    if process.returncode is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.kill()
