"""A kill just before any call that changes the disk leaves the state from before a step, or from after it.

By default only some of the writes and unlinks are tried. With TRAPBOX_RANDOM_CALLS set, all are.
"""

import os
import shutil
import subprocess
from collections.abc import Callable
from itertools import count
from signal import SIGKILL

import pytest

from cli.checks import output_of
from control.client import Client
from overlay.snapshot_steps import Kept
from support import Box

STRIDE = 1 if os.environ.get("TRAPBOX_RANDOM_CALLS") else 5
CALLS = {
    "linkat": 1,
    "renameat": 1,
    "symlinkat": 1,
    "ftruncate": STRIDE,
    "pwrite64": STRIDE,
    "unlinkat": STRIDE,
}
# The leak checker cannot work under a tracer.
TRACED = {"ASAN_OPTIONS": "detect_leaks=0"}
LOOK = "cat a b"
State = tuple[str, dict[str, str]]  # the present files, and those of each snapshot


class Trial:
    """Starts each time from a sandbox whose files are 1 and 1 at the snapshot `base`."""

    def __init__(self, box: Box, script: str = ":") -> None:
        self.box = box
        self.kept = Kept(box)
        self.kept.shell("printf 1 | tee a b")
        self.kept.snapshot("base")
        self.kept.shell(script)
        self.template = shutil.copytree(self.kept.folder, box.folder("template") / "k", symlinks=True)

    def until_it_survives(self, call: str, attempt: Callable[[list[str]], bool]) -> int:
        """Gives the count of kills."""
        for kills in count():
            shutil.rmtree(self.box.state / "sandboxes")
            shutil.copytree(self.template, self.kept.folder, symlinks=True)
            self.kept.folder.parent.chmod(0o700)
            kill = f"--inject={call}:signal=KILL:when={1 + kills * CALLS[call]}"
            if attempt(["strace", "-o", "/dev/null", kill, str(self.box.binary)]):
                return kills
        raise AssertionError

    def state(self) -> State:
        """Also writes to the files, which must reach no snapshot, and checks that nothing is left over."""
        present = self.kept.shell(f"{LOOK}; printf x | tee -a a b >/dev/null")
        saved = {tag: self.kept.shell_in_snapshot(tag, LOOK) for tag in self.kept.tags()}
        if saved:
            output_of(self.box.command("rm", *(f"k:{tag}" for tag in saved)))
        assert len(self.kept.bodies()) == 2
        return present, saved


@pytest.mark.parametrize(
    ("arguments", "after"),
    [
        (["snapshot", "k", "new"], ("121", {"base": "11", "new": "121"})),
        (["restore", "k", "base"], ("11", {"base": "11"})),
        (["rm", "k:base"], ("121", {})),
    ],
    ids=["snapshot", "restore", "rm"],
)
def test_command_on_a_stopped_sandbox(box: Box, arguments: list[str], after: State) -> None:
    trial = Trial(box, "printf 2 >>a")

    def attempt(trapbox: list[str]) -> bool:
        status = box.native(*trapbox, *arguments, env=TRACED).returncode
        assert status in (0, -SIGKILL)
        assert trial.state() in [after] + [("121", {"base": "11"})] * bool(status)
        return not status

    assert sum(trial.until_it_survives(call, attempt) for call in CALLS) > 0


def test_fork(box: Box) -> None:
    trial = Trial(box)

    def attempt(trapbox: list[str]) -> bool:
        status = box.native(
            *trapbox, "run", "--from", "k:base", "--keep", "new", "true", env=TRACED
        ).returncode
        assert status in (0, -SIGKILL)
        if not status or "new" in os.listdir(box.state / "sandboxes"):
            assert Kept(box, "new").shell(f"{LOOK}; printf x >>a") == "11"
        assert trial.kept.shell_in_snapshot("base", LOOK) == "11"
        return not status

    assert sum(trial.until_it_survives(call, attempt) for call in ("linkat", "renameat")) >= 6


HOLD = "exec 3>>a 4<b; printf 2 >&3; echo ready; exec sleep 1000"
SESSION: list[tuple[Callable[[Client], object], State]] = [
    (lambda client: client.hello({"keep": "k"}), ("11", {"base": "11"})),
    (lambda client: client.read_until(client.launch(HOLD)), ("121", {"base": "11"})),
    (lambda client: client.call(snapshot={"tag": "held"}), ("121", {"base": "11", "held": "121"})),
    (lambda client: client.output("printf 3 >>b"), ("1213", {"base": "11", "held": "121"})),
    (lambda client: client.call(restore={"tag": "base"}), ("11", {"base": "11", "held": "121"})),
    (lambda client: client.call(remove_snapshot={"tag": "held"}), ("11", {"base": "11"})),
]


@pytest.mark.parametrize("call", CALLS)
def test_supervisor_of_a_sandbox_with_open_files(box: Box, call: str) -> None:
    trial = Trial(box)

    def attempt(trapbox: list[str]) -> bool:
        server = box.popen_native(*trapbox, "serve", "--stdio", stdin=subprocess.PIPE, text=False, env=TRACED)
        client = Client(server.stdout, server.stdin)
        possible = [SESSION[0][1]]
        for step, after in SESSION:
            try:
                step(client)
            except (AssertionError, BrokenPipeError):
                assert server.wait() == -SIGKILL
                possible.append(after)
                break
            possible = [after]
        server.communicate()
        assert trial.state() in possible
        return server.returncode == 0

    assert trial.until_it_survives(call, attempt) > 0
