"""A damaged sandbox gives the right state, or a refusal that changes nothing.

By default a sample of the cuts and flips is tried. With TRAPBOX_RANDOM_CALLS set, all are.
"""

import random
import shutil
from collections.abc import Iterator
from pathlib import Path

import pytest

from cli.checks import files_in, output_of, own_lines, plant
from overlay.loss_steps import EXHAUSTIVE, sandbox, stopped_and_running
from overlay.snapshot_steps import Kept
from overlay.steps import apply, error_of, keep, tree_of
from support import Box

LOOK = ("--", "sh", "-c", "grep -r '' . ~ | sort; ls -d /policy || :")
PRESENT = ("run", "--keep", "k", *LOOK)
SAVED = ("run", "--from", "k:saved", *LOOK)
VERBS = (PRESENT, ("diff", "k"), ("apply", "k"), ("snapshot", "k", "new"), ("restore", "k", "saved"))
Verb = tuple[str, ...]


def bodies(folder: Path) -> set[bytes]:
    found = [*folder.glob("files/*"), *folder.glob("lost+found/**/*")]
    return {path.read_bytes() for path in found if path.is_file()}


def damages(good: bytes) -> Iterator[tuple[str, bytes | None, tuple[Verb, ...]]]:
    """Each in words, as the file's contents, and with the verbs to try. A byte's flips share the verbs."""
    cuts, flips = list(range(len(good))), list(range(8 * len(good)))
    if not EXHAUSTIVE:
        chance = random.Random(0)
        cuts = [0, good.find(b"\n", 0, -1) + 1, len(good) - 1, *chance.sample(cuts, 2)]
        flips = [flips[-1], *chance.sample(flips, 14)]
    yield "deleted", None, VERBS
    for length in cuts:
        yield f"cut to {length}", good[:length], VERBS
    for turn, bit in enumerate(flips):
        flipped = bytearray(good)
        flipped[bit // 8] ^= 1 << bit % 8
        yield f"bit {bit} flipped", bytes(flipped), (VERBS[turn % len(VERBS)],)


class Trial:
    """A tiny sandbox with a snapshot, and what each verb makes of it while it is whole."""

    def __init__(self, box: Box, is_killed: bool) -> None:
        self.box = box
        kept = sandbox(box, False)
        keep(box, "echo 1 >a", "--tmp", "/policy")
        kept.snapshot("saved")
        if is_killed:
            kept.start()
        kept.shell("echo 2 >b; mv a c")
        if kept.client:
            kept.client.process.kill()
            kept.client.process.communicate()
        self.folder = kept.folder
        self.template = box.folder("template") / "k"
        shutil.copytree(self.folder, self.template, symlinks=True, ignore=shutil.ignore_patterns("control"))
        self.right: dict[Verb, tuple[object, set[bytes], list[str]]] = {}

    def reset(self) -> None:
        shutil.rmtree(self.folder)
        shutil.copytree(self.template, self.folder, symlinks=True)
        for path in self.box.work.iterdir():
            path.unlink()

    def right_outcome(self, verb: Verb) -> tuple[object, set[bytes], list[str]]:
        if verb not in self.right:
            self.reset()
            effect = output_of(self.box.command(*verb)), files_in(self.box.work)
            left = bodies(self.folder)
            self.right[verb] = effect, left, [output_of(self.box.command(*look)) for look in (PRESENT, SAVED)]
        return self.right[verb]

    def check(self, verb: Verb, file: str, contents: bytes | None, label: str) -> None:
        """Leaves the folder like the template, but for that file."""
        if contents is None:
            (self.folder / file).unlink(missing_ok=True)
        else:
            (self.folder / file).write_bytes(contents)
        before = tree_of(self.folder)
        result = self.box.command(*verb)
        if result.returncode == 125:
            assert own_lines(result), label
            assert tree_of(self.folder) == before and not any(self.box.work.iterdir()), label
            return
        effect, left = (output_of(result), files_in(self.box.work)), bodies(self.folder)
        looks = [self.box.command(*look) for look in (PRESENT, SAVED)]
        right_effect, right_left, right_looks = self.right_outcome(verb)
        assert effect == right_effect and left >= right_left, label
        for look, right in zip(looks, right_looks, strict=True):
            assert look.returncode == 125 or (look.returncode, look.stdout) == (0, right), label
        self.reset()


@pytest.mark.parametrize(
    ("file", "end"),
    [(file, "ended") for file in ("manifest", "journal", "seal", "history/*")]
    + [(file, "killed") for file in ("journal", "seal")],
)
def test_cut_flipped_or_deleted(box: Box, file: str, end: str) -> None:
    trial = Trial(box, is_killed=end == "killed")
    paths = list(trial.template.glob(file))
    assert paths
    for path in paths:
        trial.reset()
        name = str(path.relative_to(trial.template))
        for words, contents, verbs in damages(path.read_bytes()):
            for verb in verbs:
                trial.check(verb, name, contents, f"{verb[0]}, with {name} {words}")


def cut_journal_of_many_files(box: Box) -> Path:
    keep(box, "for n in $(seq 100); do echo $n >$n; done")
    journal = Kept(box).folder / "journal"
    journal.write_bytes(journal.read_bytes()[: journal.stat().st_size // 4])
    return journal.parent


def test_damaged_sandbox_is_listed_not_started_and_can_be_removed(box: Box) -> None:
    folder = cut_journal_of_many_files(box)
    before = bodies(folder)
    try:
        assert "damaged" in error_of(box.command("start", "k"))
    finally:
        box.command("stop", "k")
    assert output_of(box.command("ls")).splitlines()[1].split()[0] == "k"
    assert bodies(folder) == before
    output_of(box.command("rm", "--force", "k"))
    assert not folder.exists()


def test_without_its_seal_a_cut_journal_opens_and_the_other_bodies_are_set_aside(box: Box) -> None:
    folder = cut_journal_of_many_files(box)
    assert "seal" in error_of(box.run("--keep", "k", "true"))
    (folder / "seal").unlink()
    named = keep(box, "cat *").split()
    assert 0 < len(named) < 100
    # New files may be given the numbers of the lost ones.
    keep(box, "for n in $(seq 100); do echo new >new-$n; done")
    apply(box)
    set_aside = files_in(folder / "lost+found").values()
    assert sorted(map(int, [*named, *set_aside])) == list(range(1, 101))
    assert (folder / "seal").exists()


def test_unacknowledged_tail_is_dropped(box: Box) -> None:
    keep(box, "echo 1 >a")
    journal = Kept(box).folder / "journal"
    journal.write_bytes(journal.read_bytes() + b"\x40\0\0")
    assert keep(box, "cat a; echo 2 >b") == "1\n"
    assert keep(box, "cat a b") == "1\n2\n"


@stopped_and_running
@pytest.mark.parametrize("name", ["edited", "added"])
def test_missing_body_is_an_error_for_that_file(box: Box, is_running: bool, name: str) -> None:
    plant(box, box.work, {"edited": "host\n"})
    keep(box, f"echo lost >{name}; echo whole >other")
    (body,) = (path for path in Kept(box).folder.glob("files/*") if path.read_bytes() == b"lost\n")
    body.unlink()
    kept = sandbox(box, is_running)
    assert name in kept.shell("echo *").split()
    assert kept.shell(f"cat {name} || echo failed; cat other") == "failed\nwhole\n"
    listed = box.command("diff", "k")
    assert f"{box.work}/{name}" in listed.stdout + listed.stderr and "D " not in listed.stdout
    assert name in own_lines(box.command("apply", "k", "--overwrite"))
    assert files_in(box.work) in ({"edited": "host\n"}, {"edited": "host\n", "other": "whole\n"})
    kept.shell(f"rm {name}; echo again >{name}")
    apply(box)
    assert files_in(box.work) == {"edited": "host\n", "other": "whole\n", name: "again\n"}
