"""The environment, working folder and stdio that every runner gets alike."""

import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

SOURCES = Path(__file__).resolve().parent
TIMEOUT_SECONDS = 120


class Failure(Exception):
    """A command did not start, failed, or printed the wrong thing."""


@dataclass(frozen=True)
class Stage:
    root: Path
    timeout_seconds: int = TIMEOUT_SECONDS
    # For a command of the user's own: it starts in their folder, with their environment.
    as_user: bool = False
    folder: Path | None = None  # where commands start, in place of the workspace
    path: tuple[str, ...] = ("/usr/bin", "/bin")
    trapbox: str = "trapbox"  # for a measure whose baseline is trapbox too

    def with_tools(self, *programs: str) -> "Stage":
        """The same stage, whose PATH also has the programs that only the user's own PATH finds."""
        path = list(self.path)
        for program in programs:
            if not (found := shutil.which(program, path=":".join(path)) or shutil.which(program)):
                raise Failure(f"{program} is not on PATH")
            path.append(os.path.dirname(os.path.abspath(found)))
        return replace(self, path=tuple(dict.fromkeys(path)))

    @property
    def working_folder(self) -> Path:
        return Path.cwd() if self.as_user else self.folder or self.workspace

    @property
    def project(self) -> Path:
        return self.root / "project"

    @property
    def workspace(self) -> Path:
        return self.root / "workspace"

    @property
    def home(self) -> Path:
        return self.root / "home"

    @property
    def environment(self) -> dict[str, str]:
        if self.as_user:
            return dict(os.environ)
        environment = {"PATH": ":".join(self.path), "HOME": str(self.home), "LANG": "C.UTF-8"}
        if disabled := os.environ.get("TRAPBOX_DISABLE"):
            environment["TRAPBOX_DISABLE"] = disabled
        return environment

    @contextmanager
    def start(self, command: Sequence[str]) -> Iterator["subprocess.Popen[str]"]:
        """Start a command on three pipes. It is killed if the block fails or takes too long."""
        try:
            process = subprocess.Popen(
                command,
                cwd=self.working_folder,
                env=self.environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                errors="replace",
                start_new_session=True,
            )
        except OSError as error:
            raise Failure(f"{command[0]}: {error.strerror}") from error
        with process, _deadline(self.timeout_seconds):
            try:
                yield process
            finally:
                if process.returncode is None:
                    with suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGKILL)

    def run(self, command: Sequence[str]) -> str:
        """Return the output of a command that has to succeed."""
        with self.start(command) as process:
            return finish(process)

    def compile(self, name: str, *flags: str) -> str:
        """Build NAME.c of this folder into the workspace, and return the program's path."""
        program = self.workspace / name
        if not program.exists():
            self.run(["gcc", "-O2", "-Wall", "-Wextra", *flags, "-o", str(program), f"{SOURCES}/{name}.c"])
        return str(program)

    def compile_go(self, name: str) -> str:
        """The same for NAME.go."""
        program = self.workspace / f"{name}-go"
        if not program.exists():
            self.with_tools("go").run(["go", "build", "-o", str(program), f"{SOURCES}/{name}.go"])
        return str(program)


def finish(process: "subprocess.Popen[str]") -> str:
    """Close the input of a process that has to succeed, and return its output."""
    output, errors = process.communicate()
    if process.returncode != 0:
        last_words = errors.strip().rpartition("\n")[2] or "no message"
        raise Failure(f"exit status {process.returncode}: {last_words}")
    return output


@contextmanager
def temporary_stage(timeout_seconds: int = TIMEOUT_SECONDS, as_user: bool = False) -> Iterator[Stage]:
    # The jobs write to /tmp, so what a sandbox stores in their stead has to be on that file system too.
    with tempfile.TemporaryDirectory(prefix="trapbox-bench.", dir="/tmp") as root:
        stage = Stage(Path(root), timeout_seconds, as_user)
        stage.workspace.mkdir()
        stage.home.mkdir()
        yield stage


@contextmanager
def _deadline(seconds: int) -> Iterator[None]:
    # subprocess's own timeout waits by sleeping in steps, which would show in the timings.
    def expire(*_: object) -> None:
        raise Failure(f"still running after {seconds} s")

    signal.signal(signal.SIGALRM, expire)
    signal.alarm(seconds)
    try:
        yield
    finally:
        signal.alarm(0)
