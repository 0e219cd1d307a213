"""Random calls, snapshots, restores and forks give what copies of a plain folder do.

TRAPBOX_RANDOM_CALLS and TRAPBOX_RANDOM_SEED work as in test_differential.py.
"""

import os
import random
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

from cli.checks import output_of
from overlay.snapshot_steps import Kept
from overlay.test_differential import FIRST_SEED, PROGRAMS, assert_same
from support import Box, Compiler, Host
from support.hosts import ORDINARY_USER, PLAIN

CALLS_TO_FILL = 600
STEPS = 30
SEEDS = range(FIRST_SEED, FIRST_SEED + int(os.environ.get("TRAPBOX_RANDOM_CALLS", "12000")) // 3000)


class Twins:
    """A sandbox, and a plain folder for its present state and for each of its snapshots."""

    def __init__(self, box: Box, program: Path, seed: int) -> None:
        self.box = box
        self.program = program
        self.choices = random.Random(seed)
        self.count = 0
        io = self.choices.choice(["direct", "direct", "proxied"])
        self.kept = Kept(box, "k", "--ro", program, "--io", io)
        self.plain = box.folder("plain")
        self.saved: dict[str, Path] = {}
        for folder in (self.plain, box.work):
            output_of(box.native(program, str(seed), str(CALLS_TO_FILL), cwd=folder))

    def new_name(self) -> str:
        self.count += 1
        return f"n{self.count}"

    def copy_of(self, folder: Path) -> Path:
        copy = self.box.folder(self.new_name())
        output_of(self.box.native("cp", "-a", f"{folder}/.", copy))
        return copy

    def compare(self, call: Callable[..., str], plain: Path, count: int) -> None:
        """The program ends by printing the whole tree."""
        command = (self.program, str(self.choices.getrandbits(32)), str(count))
        assert_same(call(*command).splitlines(), output_of(self.box.native(*command, cwd=plain)).splitlines())

    def change(self) -> None:
        self.compare(self.kept.call, self.plain, self.choices.choice([10, 100, 300]))

    def snapshot(self) -> None:
        tag = self.new_name()
        self.kept.snapshot(tag)
        self.saved[tag] = self.copy_of(self.plain)

    def any_tag(self) -> str:
        if not self.saved:
            self.snapshot()
        return self.choices.choice(list(self.saved))

    def restore(self) -> None:
        tag = self.any_tag()
        self.kept.restore(tag)
        self.plain = self.copy_of(self.saved[tag])
        self.compare(self.kept.call, self.plain, 0)

    def remove(self) -> None:
        tag = self.any_tag()
        self.kept.remove_snapshot(tag)
        del self.saved[tag]

    def change_in_fork(self) -> None:
        tag = self.any_tag()
        self.compare(
            lambda *command: self.kept.call_in_snapshot(tag, *command), self.copy_of(self.saved[tag]), 100
        )

    def go_on_in_fork(self) -> None:
        tag, origin = self.any_tag(), self.kept
        self.kept = Kept(self.box, self.new_name())
        self.kept.start("--from", f"{origin.name}:{tag}")
        origin.stop()
        output_of(self.box.command("rm", origin.name))
        self.plain, self.saved = self.saved[tag], {}

    def start_or_stop(self) -> None:
        was_running = self.kept.is_running
        self.kept.stop()
        if not was_running or self.choices.random() < 0.6:
            self.kept.start()


@pytest.fixture(params=SEEDS, ids=lambda seed: f"seed-{seed}")
def twins(
    request: pytest.FixtureRequest, make_box: Callable[[Host], Box], compile_c: Compiler
) -> Iterator[Twins]:
    box = make_box(ORDINARY_USER if os.geteuid() == 0 else PLAIN)
    twins = Twins(box, compile_c(PROGRAMS / "random_calls.c", PROGRAMS / "print_tree.c"), request.param)
    twins.kept.start()
    yield twins
    twins.kept.stop()


def test_snapshots_behave_as_copies_of_a_plain_folder(twins: Twins) -> None:
    weights = {
        twins.change: 12,
        twins.snapshot: 8,
        twins.restore: 8,
        twins.start_or_stop: 3,
        twins.remove: 2,
        twins.change_in_fork: 1,
        twins.go_on_in_fork: 0.5,
    }
    for step in twins.choices.choices(list(weights), list(weights.values()), k=STEPS):
        print(step.__name__, "running" if twins.kept.is_running else "stopped")
        step()
    twins.kept.stop()
    twins.compare(twins.kept.call, twins.plain, 0)
    for tag, plain in twins.saved.items():
        twins.compare(lambda *command, tag=tag: twins.kept.call_in_snapshot(tag, *command), plain, 0)
        twins.kept.remove_snapshot(tag)

    # With no snapshot left, the store holds no more than a fork of its present state needs.
    before = twins.kept.bodies()
    twins.kept.snapshot("last")
    output_of(twins.box.run("--from", f"{twins.kept.name}:last", "--keep", "last", "true"))
    assert Kept(twins.box, "last").bodies() == before
