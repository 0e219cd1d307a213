"""Drives one kept sandbox, stopped or running, and kills it."""

import os
import subprocess
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from signal import SIGKILL

from cli.checks import output_of
from control.client import Client, Failure, connect, is_alive
from overlay.mixed.model import State
from overlay.mixed.trees import Dice, Node, Tree
from support import Box, Result
from support.waiting import wait_until

# The leak checker cannot work under a tracer.
TRACED = {"ASAN_OPTIONS": "detect_leaks=0"}
FATAL_CALLS = (
    "renameat,renameat2",
    "unlinkat",
    "linkat,symlinkat",
    "mkdirat",
    "pwrite64,pwritev,copy_file_range",
    "ftruncate,fallocate",
    "fchmod,fchmodat,utimensat",
    "fsync,fdatasync,syncfs",
)
GONE = (AssertionError, ConnectionError, Failure)  # what a client raises when its server dies


class Killed(Exception):
    """The supervisor has died by our hand."""


@dataclass
class Bench:
    """What the sandboxes of one seed share."""

    box: Box
    guest: Path
    dice: Dice
    log: list[str] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    calls_to_start: Counter[str] = field(default_factory=Counter)  # of the last doomed supervisor

    def step(self, text: str) -> None:
        self.counts["steps"] += 1
        self.log.append(f"{self.counts['steps']:5} {text}")

    def note(self, text: str) -> None:
        self.log.append(f"        {text}")

    def killed(self, victim: str) -> None:
        self.counts.update(["kills", f"kills of {victim}"])
        self.note(f"KILLED: {victim}")

    @property
    def trace(self) -> Path:
        return self.box.home / "trace"

    def killer(self, most: int, spared: Counter[str]) -> list[str]:
        """A prefix that kills a command just before a call, if it makes enough beyond the SPARED."""
        calls, number = ",".join(self.dice.sample(FATAL_CALLS, 4)), int(most ** self.dice.random())
        self.note(f"under strace, to die at call {number} of any of {calls}")
        kills = [f"--inject={call}:signal=KILL:when={spared[call] + number}" for call in calls.split(",")]
        return ["strace", "-o", str(self.trace), f"--trace={','.join(FATAL_CALLS)}", *kills]

    def command(self, *arguments: str, lethal: bool = False) -> Result | None:
        """None if it was killed."""
        self.step(f"trapbox {' '.join(arguments)}")
        prefix = self.killer(8, Counter()) if lethal else []
        result = self.box.native(*prefix, self.box.binary, *arguments, env=TRACED if lethal else {})
        if lethal and result.returncode == -SIGKILL:
            self.killed(arguments[0])
            return None
        if result.returncode:
            self.note(f"status {result.returncode}: {result.stderr.strip()}")
        return result


class Sandbox:
    def __init__(self, bench: Bench, name: str, state: State) -> None:
        self.bench, self.box, self.name, self.state = bench, bench.box, name, state
        self.snapshots: dict[str, State] = {}
        self.client: Client | None = None
        self.resident = 0  # the call in which the guest program runs
        self.doomed: subprocess.Popen[bytes] | None = None  # strace around the supervisor

    def start(self, *options: str) -> None:
        self.succeed("start", self.name, *options)
        self.client = connect(self.box, self.name)

    def start_doomed(self) -> None:
        self.bench.step(f"trapbox serve --stdio, for {self.name}")
        # The first is only there to count the calls of a start, so that most kills come later.
        spared = self.bench.calls_to_start or Counter(dict.fromkeys(",".join(FATAL_CALLS).split(","), 1000))
        command = (*self.bench.killer(16, spared), self.box.binary, "serve", "--stdio")
        self.doomed = self.box.popen_native(*command, stdin=subprocess.PIPE, text=False, env=TRACED)
        self.client = Client(self.doomed.stdout, self.doomed.stdin)
        try:
            self.client.hello({"keep": self.name})
        except GONE:
            self.bury("a start")
            raise Killed from None
        lines = self.bench.trace.read_text().splitlines()
        self.bench.calls_to_start = Counter(line.partition("(")[0] for line in lines)

    def stop(self) -> None:
        if self.client:
            self.succeed("stop", self.name)
            self.disconnect()

    def disconnect(self) -> None:
        if self.client:
            self.client.close()
        self.client, self.resident, self.doomed = None, 0, None
        self.state.release(orderly=False)

    def bury(self, victim: str) -> None:
        if self.doomed:
            assert self.doomed.wait(10) == -SIGKILL, self.doomed.communicate()[1]
        self.bench.killed(victim)
        self.disconnect()
        self.state.last_read.clear()

    def kill(self, victim: str = "an idle supervisor") -> bool:
        """False if strace had done so already."""
        assert self.client
        try:
            pid = self.client.call(status={}).pid
        except GONE:
            if not self.doomed:
                raise
            self.bury(victim)
            return False
        os.kill(pid, SIGKILL)
        wait_until(lambda: not is_alive(pid))
        self.bury("an idle supervisor")
        return True

    def succeed(self, *arguments: str) -> str:
        result = self.bench.command(*arguments)
        assert result
        return output_of(result)

    def verb(self, *arguments: str, lethal: bool = False) -> Result | None:
        """None if it or its supervisor was killed. A doomed supervisor does not outlive it."""
        result = self.bench.command(*arguments, lethal=lethal)
        if self.doomed and not self.kill(f"a supervisor in {arguments[0]}"):
            return result if result and result.returncode == 0 else None
        return result

    def ask(self, calls: Sequence[str]) -> list[str]:
        text = "".join(f"{call}\n" for call in (*calls, "end"))
        if not self.client:
            output = output_of(self.box.run("--keep", self.name, "--", self.bench.guest, input=text))
            return output.splitlines()[:-1]
        try:
            self.resident = self.resident or self.client.launch([self.bench.guest], stdin=True)
            self.client.send(self.resident, input={"data": text.encode()})
            return self.client.read_until(self.resident, b"end\n").decode().splitlines()[:-1]
        except GONE:
            if not self.doomed:
                raise
            self.bury("a supervisor in a guest's call")
            raise Killed from None

    def end_command(self) -> None:
        """The next calls are made by a new one."""
        if self.client and self.resident:
            self.client.send(self.resident, input={"end": True})
            assert self.client.finish(self.resident).outcome == (0, "exited")
            self.resident = 0

    def look(self) -> Tree:
        """Reads every file."""
        if self.doomed:
            self.kill()
        self.bench.note(f"{self.name} looks at everything")
        (answer,) = self.ask(["look"])
        assert answer.endswith(" ok"), f"{self.name} cannot read its tree: {answer}"
        entries = (entry.split(":") for entry in answer.split()[:-1])
        return {path: Node(int(mode, 8), data) for path, mode, data in entries}
