"""The ways to start a command. To add one, give it a line in `known_runners`."""

import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass

from bench.stage import Failure, Stage

BASELINE = "native"


@dataclass(frozen=True)
class Runner:
    name: str
    prefix: Sequence[str] = ()

    def wrap(self, *command: str) -> list[str]:
        return [*self.prefix, *command]


def known_runners(stage: Stage, trapbox: str, runsc: str) -> dict[str, Runner]:
    runsc_options = ["--platform=systrap", "--network=none", "--ignore-cgroups", f"--root={stage.root}/runsc"]
    if os.geteuid() != 0:
        runsc_options.append("--rootless")
    # The host's /tmp rather than a tmpfs, so that bubblewrap writes to the same file system as the others.
    bwrap_mounts = ["--ro-bind", "/", "/", "--bind", "/tmp", "/tmp", "--dev", "/dev", "--proc", "/proc"]
    proxied = [_locate(trapbox), "run", "--io", "proxied", "--"]
    runners = [
        Runner(BASELINE),
        Runner("trapbox", [_locate(trapbox), "run", "--"]),
        Runner("proxied", proxied),
        Runner("proxied-epoll", ["env", "TRAPBOX_DISABLE=io_uring", *proxied]),
        Runner("runsc", [_locate(runsc), *runsc_options, "do"]),
        Runner("bubblewrap", [_locate("bwrap"), *bwrap_mounts, "--unshare-all", "--die-with-parent", "--"]),
        Runner("proot", [_locate("proot")]),
    ]
    return {runner.name: runner for runner in runners}


def probe(stage: Stage, runner: Runner) -> str:
    """Return the runner's version, or raise Failure if it cannot run a command here."""
    if stage.run(runner.wrap("echo", "started")) != "started\n":
        raise Failure("it did not run the command")
    if not runner.prefix:
        return "-"
    program = runner.prefix[2 if runner.prefix[0] == "env" else 0]
    version = re.search(r"\d+\.\d\S*", stage.run([program, "--version"]))
    return version[0] if version else "unknown"


def _locate(program: str) -> str:
    """Resolve a program now, since the stage has a PATH and a working folder of its own."""
    found = shutil.which(program)
    return os.path.abspath(found) if found else program
