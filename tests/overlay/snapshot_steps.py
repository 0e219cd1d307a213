"""Steps that the tests of snapshots share."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cli.checks import output_of
from control.client import Client, open_server
from support import Box
from support.box import Argument

LISTS = ("ro", "rw", "tmp", "hide")


class Kept:
    """A named sandbox. While it is stopped, each script is a run of its own. Options come in pairs."""

    def __init__(self, box: Box, name: str = "k", *options: Argument) -> None:
        self.box = box
        self.name = name
        self.options = options
        self.client: Client | None = None

    @property
    def is_running(self) -> bool:
        return self.client is not None

    @property
    def folder(self) -> Path:
        return self.box.state / "sandboxes" / self.name

    def trapbox(self, verb: str, *arguments: Argument) -> str:
        return output_of(self.box.command(verb, self.name, *arguments))

    def call(self, *command: Argument) -> str:
        if self.client:
            return str(self.client.output(command))
        return output_of(self.box.run("--keep", self.name, *self.options, "--", *command))

    def shell(self, script: str) -> str:
        return self.call("sh", "-ec", script)

    def start(self, *options: Argument) -> None:
        """Served on stdio, so that it ends with the test. The commands reach it by its socket."""
        words = [str(word) for word in (*self.options, *options)]
        policy: dict[str, Any] = {"keep": self.name}
        for flag, value in zip(words[::2], words[1::2], strict=True):
            policy[flag[2:]] = [*policy.get(flag[2:], []), value] if flag[2:] in LISTS else value
        self.client = open_server(self.box, timeout=240).hello(policy)

    def stop(self) -> None:
        client, self.client = self.client, None
        if client:
            _, errors = client.process.communicate()
            assert client.process.returncode == 0, errors

    @contextmanager
    def running(self, *options: Argument) -> Iterator["Kept"]:
        self.start(*options)
        try:
            yield self
        finally:
            self.stop()

    def snapshot(self, tag: str) -> None:
        self.trapbox("snapshot", tag)

    def restore(self, tag: str) -> None:
        self.trapbox("restore", tag)

    def remove_snapshot(self, tag: str) -> None:
        output_of(self.box.command("rm", f"{self.name}:{tag}"))

    def tags(self) -> list[str]:
        return [line.split()[0] for line in self.trapbox("snapshots").splitlines()[1:]]

    def call_in_snapshot(self, tag: str, *command: Argument) -> str:
        """Runs in a fork that is thrown away."""
        return output_of(self.box.run("--from", f"{self.name}:{tag}", "--", *command))

    def shell_in_snapshot(self, tag: str, script: str) -> str:
        return self.call_in_snapshot(tag, "sh", "-ec", script)

    def bodies(self) -> list[bytes]:
        """The contents of all that its store holds, for the present and for snapshots."""
        return sorted(path.read_bytes() for path in (self.folder / "files").iterdir())

    def segments(self) -> list[str]:
        return sorted(os.listdir(self.folder / "history"))
