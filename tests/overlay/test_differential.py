"""Random file calls give the same results on an overlay as on a plain folder, and apply the same tree.

TRAPBOX_RANDOM_CALLS sets how many calls are made in all, and TRAPBOX_RANDOM_SEED the first seed.
"""

import os
import random
from collections.abc import Callable
from pathlib import Path
from signal import SIGKILL

import pytest

from cli.checks import output_of
from support import Box, Compiler, Host
from support.arch import HAS_OLD_CALLS
from support.hosts import ORDINARY_USER, PLAIN

PROGRAMS = Path(__file__).with_name("programs")
CHMOD = "chmod" if HAS_OLD_CALLS else "fchmodat"
CALLS_TO_FILL = 1500
CALLS_A_RUN = 500
RUNS_A_SEED = 4
FIRST_SEED = int(os.environ.get("TRAPBOX_RANDOM_SEED", "1"))
SEEDS = range(FIRST_SEED, FIRST_SEED + int(os.environ.get("TRAPBOX_RANDOM_CALLS", "12000")) // 2000)


class Pair:
    """Two equal trees: a plain one, and the workspace of a sandbox."""

    def __init__(self, box: Box, program: Path, seed: int) -> None:
        self.box = box
        self.program = program
        self.plain = box.folder("plain")
        self.seed = seed * 100
        self.io = "direct" if seed % 3 else "proxied"
        for folder in (self.plain, box.work):
            output_of(box.native(program, str(self.seed), str(CALLS_TO_FILL), cwd=folder))

    def natively(self, *arguments: str, cwd: Path | None = None) -> list[str]:
        return output_of(self.box.native(self.program, *arguments, cwd=cwd or self.plain)).splitlines()

    def sandboxed(self, *arguments: str, keep: bool = True) -> list[str]:
        options = ["--keep", "k"] if keep else []
        command = [*options, "--io", self.io, "--ro", self.program, "--", self.program, *arguments]
        return output_of(self.box.run(*command)).splitlines()

    def call_on_both(self, count: int, keep: bool = True) -> None:
        self.seed += 1
        arguments = (str(self.seed), str(count))
        expected = self.natively(*arguments)
        assert sum(" ok" in line for line in expected) > count / 5, "too few calls succeed to show anything"
        assert_same(self.sandboxed(*arguments, keep=keep), expected)

    def host_tree(self) -> list[str]:
        return self.natively("tree", cwd=self.box.work)

    def apply(self, *paths: str) -> None:
        output_of(self.box.command("apply", "k", "--all", *paths))
        assert_same(without_drafts(self.sandboxed("tree")), self.natively("tree"))

    def apply_until_killed(self, choices: random.Random) -> None:
        call = choices.choice(["unlinkat", "mkdirat", "renameat", "linkat", CHMOD, "pwrite64", "syncfs"])
        kill = f"--inject={call}:signal=KILL:when={int(2 ** choices.uniform(0, 5))}"
        command = ("strace", "-o", "/dev/null", kill, self.box.binary, "apply", "k", "--all")
        # The leak checker cannot work under a tracer.
        assert self.box.native(*command, env={"ASAN_OPTIONS": "detect_leaks=0"}).returncode in (0, -SIGKILL)
        assert_same(without_drafts(self.sandboxed("tree")), self.natively("tree"))

    def apply_all(self) -> None:
        self.apply()
        assert_same(self.host_tree(), self.natively("tree"))
        assert output_of(self.box.command("diff", "k", "--all")) == ""

    def start_again_from_host(self) -> None:
        """apply carries no change of times alone, nor one of which equal files are linked."""
        self.plain = self.box.folder(f"plain-{self.seed}")
        output_of(self.box.native("cp", "-a", f"{self.box.work}/.", self.plain))


def without_drafts(tree: list[str]) -> list[str]:
    """A killed apply may leave one on the host, until the next apply writes to that folder."""
    return [line for line in tree if "/.trapbox-apply-" not in line]


def assert_same(found: list[str], expected: list[str]) -> None:
    for number, (line, expected_line) in enumerate(zip(found, expected, strict=False)):
        assert line == expected_line, "after\n" + "\n".join(expected[max(0, number - 12) : number])
    assert len(found) == len(expected)


@pytest.fixture(params=SEEDS, ids=lambda seed: f"seed-{seed}")
def pair(request: pytest.FixtureRequest, make_box: Callable[[Host], Box], compile_c: Compiler) -> Pair:
    # The guest is no root, so the native side must not be either.
    box = make_box(ORDINARY_USER if os.geteuid() == 0 else PLAIN)
    return Pair(box, compile_c(PROGRAMS / "random_calls.c", PROGRAMS / "print_tree.c"), request.param)


def test_overlay_behaves_as_a_plain_folder(pair: Pair) -> None:
    choices = random.Random(pair.seed)
    before = pair.host_tree()
    if choices.random() < 0.2:
        pair.call_on_both(RUNS_A_SEED * CALLS_A_RUN, keep=False)
        assert_same(pair.host_tree(), before)
        return
    for _ in range(RUNS_A_SEED - 1):
        pair.call_on_both(CALLS_A_RUN)
    assert_same(pair.host_tree(), before)

    for share in choices.sample([0.05, 0.3, 0.7], 2):
        lines = output_of(pair.box.command("diff", "k")).splitlines()
        pair.apply(*(line[2:].split("\t")[0] for line in lines if choices.random() < share))
        pair.apply_until_killed(choices)
    pair.apply_all()
    pair.start_again_from_host()
    pair.call_on_both(CALLS_A_RUN)
    pair.apply_until_killed(choices)
    pair.apply_all()
