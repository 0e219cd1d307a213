"""The environment, working folder and stdio that every runner gets alike."""

import os
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

SOURCES = Path(__file__).resolve().parent
TIMEOUT_SECONDS = 120


class Failure(Exception):
    """A command did not start, failed, or printed the wrong thing."""


@dataclass(frozen=True)
class Stage:
    root: Path

    @property
    def workspace(self) -> Path:
        return self.root / "workspace"

    @property
    def home(self) -> Path:
        return self.root / "home"

    @property
    def environment(self) -> dict[str, str]:
        environment = {"PATH": "/usr/bin:/bin", "HOME": str(self.home), "LANG": "C.UTF-8"}
        if disabled := os.environ.get("TRAPBOX_DISABLE"):
            environment["TRAPBOX_DISABLE"] = disabled
        return environment

    @contextmanager
    def start(self, command: Sequence[str]) -> Iterator["subprocess.Popen[str]"]:
        """Start a command on three pipes. It is killed if the block fails or takes too long."""
        try:
            process = subprocess.Popen(
                command,
                cwd=self.workspace,
                env=self.environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                errors="replace",
                start_new_session=True,
            )
        except OSError as error:
            raise Failure(f"{command[0]}: {error.strerror}") from error
        with process, _deadline(TIMEOUT_SECONDS):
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


def finish(process: "subprocess.Popen[str]") -> str:
    """Close the input of a process that has to succeed, and return its output."""
    output, errors = process.communicate()
    if process.returncode != 0:
        last_words = errors.strip().rpartition("\n")[2] or "no message"
        raise Failure(f"exit status {process.returncode}: {last_words}")
    return output


@contextmanager
def temporary_stage() -> Iterator[Stage]:
    # The jobs write to /tmp, so what a sandbox stores in their stead has to be on that file system too.
    with tempfile.TemporaryDirectory(prefix="trapbox-bench.", dir="/tmp") as root:
        stage = Stage(Path(root))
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
