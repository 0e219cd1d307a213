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
    # What to use instead of `prefix` to reach the host's loopback, and the name that it then has.
    networked_prefix: Sequence[str] = ()
    host_name: str = "127.0.0.1"

    def wrap(self, *command: str) -> list[str]:
        return [*self.prefix, *command]

    def wrap_networked(self, *command: str) -> list[str]:
        return [*(self.networked_prefix or self.prefix), *command]


def _trapbox(name: str, *start: str) -> Runner:
    allow = ["--add-host", "host.test:127.0.0.1", "--allow-net", "host.test"]
    return Runner(name, [*start, "--"], [*start, *allow, "--"], "host.test")


def known_runners(stage: Stage, trapbox: str, runsc: str) -> dict[str, Runner]:
    gvisor = [_locate(runsc), "--platform=systrap", "--ignore-cgroups", f"--root={stage.root}/runsc"]
    rootless = ["--rootless"] if os.geteuid() != 0 else []
    # The host's /tmp rather than a tmpfs, so that bubblewrap writes to the same file system as the others.
    bwrap_mounts = ["--ro-bind", "/", "/", "--bind", "/tmp", "/tmp", "--dev", "/dev", "--proc", "/proc"]
    bwrap = [_locate("bwrap"), *bwrap_mounts, "--unshare-all", "--die-with-parent"]
    run, on_epoll = [_locate(trapbox), "run"], ["env", "TRAPBOX_DISABLE=io_uring"]
    runners = [
        Runner(BASELINE),
        _trapbox("trapbox", *run),
        _trapbox("trapbox-epoll", *on_epoll, *run),
        _trapbox("audited", *run, "--audit", f"{stage.root}/audit.jsonl"),
        _trapbox("proxied", *run, "--io", "proxied"),
        _trapbox("proxied-epoll", *on_epoll, *run, "--io", "proxied"),
        # With a network and without --rootless, `runsc do` would change the host's routes and firewall.
        Runner(
            "runsc",
            [*gvisor, *rootless, "--network=none", "do"],
            [*gvisor, "--rootless", "--network=host", "do"],
        ),
        Runner("bubblewrap", [*bwrap, "--"], [*bwrap, "--share-net", "--"]),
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
