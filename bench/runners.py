"""The ways to start a command. To add one, give it a line in `DESCRIPTIONS` and in `known_runners`."""

import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace

from bench.stage import Failure, Stage

BASELINE = "native"
DESCRIPTIONS = {
    BASELINE: "no sandbox; always measured",
    "seccomp": "a filter that allows every call",
    "trapbox": "default options",
    "no-fast-path": "trapbox, where every emulated call traps",
    "no-sync-wake": "the same, without the kernel's synchronous wake-up",
    "ptrace": "trapbox --trap ptrace",
    "nested": "trapbox inside trapbox",
    "trapbox-epoll": "trapbox without io_uring",
    "proxied": "trapbox --io proxied",
    "proxied-epoll": "the same without io_uring",
    "audited": "trapbox --audit",
    "trapped-getpid": "trapbox --trap-also getpid: with the job getpid, a bare trap",
    "runsc": "gVisor on systrap",
    "bubblewrap": "namespaces, and no filter",
    "proot": "ptrace",
}
DEFAULT_RUNNERS = ("seccomp", "trapbox", "no-fast-path", "no-sync-wake", "ptrace", "runsc", "bubblewrap")


@dataclass(frozen=True)
class Runner:
    name: str
    prefix: Sequence[str] = ()
    # What to use instead of `prefix` to reach the host's loopback, and the name that it then has.
    networked_prefix: Sequence[str] = ()
    host_name: str = "127.0.0.1"
    versioned_program: str | None = None
    # What to use instead of `prefix` for changes in the project to reach the host, unless they do anyway.
    write_through_prefix: Sequence[str] = ()

    def writing_through(self) -> "Runner":
        return replace(self, prefix=self.write_through_prefix or self.prefix)

    def wrap(self, *command: str) -> list[str]:
        return [*self.prefix, *command]

    def wrap_networked(self, *command: str) -> list[str]:
        return [*(self.networked_prefix or self.prefix), *command]


def _trapbox(name: str, program: str, *options: str, without: str = "") -> Runner:
    start = [program, "run", *options]
    if without:
        features = filter(None, [os.environ.get("TRAPBOX_DISABLE"), without])
        start = ["env", f"TRAPBOX_DISABLE={','.join(features)}", *start]
    allow = ["--add-host", "host.test:127.0.0.1", "--allow-net", "host.test"]
    return Runner(
        name, [*start, "--"], [*start, *allow, "--"], "host.test", program, [*start, "--rw", ".", "--"]
    )


def _nested(name: str, program: str, *options: str) -> Runner:
    outer, inner = _trapbox(name, program, *options), _trapbox(name, "trapbox", *options)
    networked = outer.wrap_networked(*inner.networked_prefix)
    write_through = [*outer.write_through_prefix, *inner.write_through_prefix]
    return Runner(name, outer.wrap(*inner.prefix), networked, outer.host_name, program, write_through)


def known_runners(stage: Stage, trapbox: str, runsc: str, options: Sequence[str] = ()) -> dict[str, Runner]:
    """`options` are for each `trapbox run`."""
    gvisor = [_locate(runsc), "--platform=systrap", "--ignore-cgroups", f"--root={stage.root}/runsc"]
    rootless = ["--rootless"] if os.geteuid() != 0 else []
    # `runsc do` has only one mount, so all of it writes through. The jobs run natively too.
    no_overlay = ["--overlay2=none", "do", "--force-overlay=false"]
    # The host's /tmp rather than a tmpfs, so that bubblewrap writes to the same file system as the others.
    # It always writes through: only recent versions can make an overlay.
    bwrap_mounts = ["--ro-bind", "/", "/", "--bind", "/tmp", "/tmp", "--dev", "/dev", "--proc", "/proc"]
    bwrap_mounts += ["--bind", str(stage.working_folder), str(stage.working_folder)]
    bwrap = [_locate("bwrap"), *bwrap_mounts, "--unshare-all", "--die-with-parent"]
    trapbox, proot = _locate(trapbox), _locate("proot")
    runners = [
        Runner(BASELINE),
        Runner("seccomp", [stage.compile("allow_all", "-static")]),
        _trapbox("trapbox", trapbox, *options),
        _trapbox("no-fast-path", trapbox, *options, "--no-fast-path"),
        _trapbox("no-sync-wake", trapbox, *options, "--no-fast-path", without="sync_wake"),
        _trapbox("ptrace", trapbox, *options, "--trap", "ptrace"),
        _nested("nested", trapbox, *options),
        _trapbox("trapbox-epoll", trapbox, *options, without="io_uring"),
        _trapbox("proxied", trapbox, *options, "--io", "proxied"),
        _trapbox("proxied-epoll", trapbox, *options, "--io", "proxied", without="io_uring"),
        _trapbox("audited", trapbox, *options, "--audit", f"{stage.root}/audit.jsonl"),
        _trapbox("trapped-getpid", trapbox, *options, "--trap-also", "getpid"),
        # With a network and without --rootless, `runsc do` would change the host's routes and firewall.
        Runner(
            "runsc",
            [*gvisor, *rootless, "--network=none", "do"],
            [*gvisor, "--rootless", "--network=host", "do"],
            versioned_program=gvisor[0],
            write_through_prefix=[*gvisor, *rootless, "--network=none", *no_overlay],
        ),
        Runner("bubblewrap", [*bwrap, "--"], [*bwrap, "--share-net", "--"], versioned_program=bwrap[0]),
        Runner("proot", [proot], versioned_program=proot),
    ]
    return {runner.name: runner for runner in runners}


def probe(stage: Stage, runner: Runner) -> str:
    """Return the runner's version, or raise Failure if it cannot run a command here."""
    if stage.run(runner.wrap("echo", "started")) != "started\n":
        raise Failure("it did not run the command")
    if not runner.versioned_program:
        return "-"
    version = re.search(r"\d+\.\d\S*", stage.run([runner.versioned_program, "--version"]))
    return version[0] if version else "unknown"


def _locate(program: str) -> str:
    """Resolve a program now, since the stage has a PATH and a working folder of its own."""
    found = shutil.which(program)
    return os.path.abspath(found) if found else program
