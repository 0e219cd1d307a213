"""The suites: what each is made of, how a part of it runs, and how its output reads.

Commands name their files as they appear inside `enclose`, where the tools folder is /opt.
"""

import re
import shutil
import subprocess
import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

Outcomes = dict[str, str]  # a test's name, and "pass", "fail" or "skip"


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE).stdout.strip()


class Suite(ABC):
    """A part is what one process runs: a module, a package or a stressor."""

    name: str
    usr = Path("/usr")  # the system that it runs on, both inside and outside the sandbox
    seconds = 1200

    @abstractmethod
    def version(self) -> str: ...

    @abstractmethod
    def parts(self) -> list[str]: ...

    @abstractmethod
    def command(self, part: str, patterns: Sequence[str], work: Path) -> list[str]:
        """Put what PART needs in WORK. With PATTERNS, run only the tests whose names contain one."""

    @abstractmethod
    def outcomes(self, part: str, output: str, status: int) -> Outcomes: ...


class CPython(Suite):
    MODULES = """
        multiprocessing_spawn multiprocessing_forkserver multiprocessing_fork signal socket subprocess io
        os posix fcntl mmap shutil tempfile pathlib glob threading select selectors poll epoll ssl pty sqlite3
        eintr fileio file_eintr stat posixpath openpty termios resource pwd grp wait3 wait4 fork1 thread
        httpservers httplib ftplib asyncore asynchat dbm time
    """

    def __init__(self, name: str, release: str, usr: Path) -> None:
        self.name = name
        self.usr = usr
        self._release = release

    def version(self) -> str:
        return f"Python {self._release}"

    def parts(self) -> list[str]:
        """Those of the modules that this release has, and that Debian ships."""
        top = self.usr / f"lib/python{self._release}/test"
        present = {file.stem for file in top.iterdir()}
        modules = [f"test_{name}" for name in self.MODULES.split() if f"test_{name}" in present]
        files = sorted(top.glob("test_asyncio/test_*.py"))
        return modules + [f"test_asyncio.{file.stem}" for file in files if "windows" not in file.stem]

    def command(self, part: str, patterns: Sequence[str], work: Path) -> list[str]:
        shutil.copy(Path(__file__).with_name("cpython_driver.py"), work)
        return [f"/usr/bin/python{self._release}", "/srv/work/cpython_driver.py", part, *patterns]

    def outcomes(self, part: str, output: str, status: int) -> Outcomes:
        found: Outcomes = {}
        for outcome, test in re.findall(r"^@@ (\w+) (.+)$", output, re.MULTILINE):
            name = test.removeprefix("test.").removeprefix(f"{part}.")
            if found.get(name) != "fail":
                found[name] = outcome
        return found


class Go(Suite):
    def __init__(self, name: str, go: Path, tools: Path) -> None:
        self.name = name
        self._go = go
        self._tools = tools
        self._compiling = threading.Lock()  # Or each build would compile the standard library.

    def _compile(self, part: str) -> Path:
        program = Path(self.version(), part.replace("/", "-") + ".test")
        build = [self._go, "test", "-c", "-vet=off", "-o", self._tools / program, part]
        with self._compiling:
            if not (self._tools / program).exists():
                output_of("env", "CGO_ENABLED=0", *build)
        return program

    def version(self) -> str:
        return output_of(self._go, "env", "GOVERSION")

    def parts(self) -> list[str]:
        return ["net/http", "net", "os", "os/exec", "os/signal"]

    def command(self, part: str, patterns: Sequence[str], work: Path) -> list[str]:
        program = self._compile(part)
        root = Path(output_of(self._go, "env", "GOROOT"))
        for folder in (part, "testdata"):
            shutil.copytree(root / "src" / folder, work / folder)
        if root.is_relative_to(self._tools):
            root = "/opt" / root.relative_to(self._tools)
        options = ["-test.short", "-test.v", "-test.timeout=1100s", f"-test.run={'|'.join(patterns)}"]
        # Some tests build helpers with the `go` on PATH. Those of os/exec import internal packages.
        settings = [f"GOROOT={root}", f"PATH={root}/bin:/usr/bin:/bin", "CGO_ENABLED=0"]
        folder = f"{root}/src/{part}" if part == "os/exec" else part
        return ["env", "-C", folder, *settings, f"/opt/{program}", *options]

    def outcomes(self, part: str, output: str, status: int) -> Outcomes:
        lines = re.findall(r"^ *--- (PASS|FAIL|SKIP): (\S+) \(", output, re.MULTILINE)
        return {name: outcome.lower() for outcome, name in lines}


class StressNg(Suite):
    name = "stress-ng"
    seconds = 300
    CLASSES = ("filesystem", "network", "pipe", "scheduler")
    ADDRESS_SPACE = 512 << 20
    OPERATIONS = "10"
    # Left alone, these take gigabytes or thousands of processes.
    BOUNDS = """
        chdir-dirs=64 clone-max=16 copy-file-bytes=128M dentries=64 dir-dirs=64 dirdeep-inodes=200 exec-max=4
        fallocate-bytes=4M fiemap-bytes=4M fork-max=4 forkheavy-allocs=64 forkheavy-procs=8 hdd-bytes=4M
        iomix-bytes=4M loadavg-max=16 open-max=256 pthread-max=16 sleep-max=16 sync-file-bytes=4M vfork-max=4
        zombie-max=16
    """

    def version(self) -> str:
        return " ".join(output_of("stress-ng", "--version").replace(",", "").split()[:3:2])

    def parts(self) -> list[str]:
        lists = (output_of("stress-ng", "--class", f"{name}?").partition(":")[2] for name in self.CLASSES)
        return sorted({stressor for text in lists for stressor in text.split()})

    def command(self, part: str, patterns: Sequence[str], work: Path) -> list[str]:
        bounds = [f"--{bound}" for bound in self.BOUNDS.split()]
        counts = [f"--{part}", "1", f"--{part}-ops", self.OPERATIONS]
        options = [*counts, *bounds, "--verify", "--timeout", "8", "--metrics-brief"]
        return ["prlimit", f"--as={self.ADDRESS_SPACE}", "stress-ng", *options]

    def outcomes(self, part: str, output: str, status: int) -> Outcomes:
        """One that gives up on a missing feature can still exit with 0, so it has to have done work."""
        if status or re.search(r"^stress-ng: (fail|error):", output, re.MULTILINE):
            return {part: "fail"}
        has_worked = re.search(rf"\] {part} +[1-9]\d* +\d", output)
        return {part: "pass" if has_worked and "skipping stress" not in output else "skip"}


def all_suites(tools: Path) -> list[Suite]:
    return [
        CPython("cpython", "3.11", Path("/usr")),
        CPython("cpython-debian-13", "3.13", tools / "debian-13/usr"),
        Go("go", Path("/usr/bin/go"), tools),
        Go("go-current", tools / "current/bin/go", tools),
        StressNg(),
    ]
