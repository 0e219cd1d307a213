"""Guest calls, host edits, applies, reverts, snapshots, forks and kills, mixed at random, lose no work.

TRAPBOX_MIXED_STEPS sets how many steps are made in all, with at least one kill in each thousand, and
TRAPBOX_RANDOM_SEED the first seed. TRAPBOX_MIXED_SKIP names kinds of steps to leave out, with commas between.
A failure shows the last TRAPBOX_MIXED_SHOWN steps. Contents such as g12. were written by a guest, and h13. on
the host.
"""

import os
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import pytest

from overlay.mixed.sandbox import Bench
from overlay.mixed.trees import Dice
from overlay.mixed.world import KINDS, World
from support import Box, Compiler

STEPS_A_SEED = 2000
KILLS_A_SEED = 2
STEPS = int(os.environ.get("TRAPBOX_MIXED_STEPS", "10000"))
FIRST_SEED = int(os.environ.get("TRAPBOX_RANDOM_SEED", "1"))
SEEDS = range(FIRST_SEED, FIRST_SEED + max(1, STEPS // STEPS_A_SEED))
SKIPPED = set(filter(None, os.environ.get("TRAPBOX_MIXED_SKIP", "").split(",")))
SHOWN = int(os.environ.get("TRAPBOX_MIXED_SHOWN", "60"))


@pytest.fixture(scope="module")
def totals(pytestconfig: pytest.Config) -> Iterator[Counter[str]]:
    """A run of a chosen length prints them, for each worker."""
    counts: Counter[str] = Counter()
    yield counts
    capture = pytestconfig.pluginmanager.get_plugin("capturemanager")
    if capture and "TRAPBOX_MIXED_STEPS" in os.environ:
        with capture.global_and_fixture_disabled():
            print("\n" + ", ".join(f"{counts[kind]} {kind}" for kind in sorted(counts)), file=sys.stderr)


def report(world: World, seed: int) -> str:
    """Without the reads that went well, but for the last."""
    *earlier, last = world.bench.log
    steps = [line for line in earlier if ": stat " not in line and ": list " not in line]
    state = world.current.state
    paths = sorted({*state.view, *world.host, *state.marks})
    return "\n".join(
        [
            f"{'path':16}{'host':32}{'model of ' + world.current.name:32}mark",
            *(
                f"{path:15} {world.host.get(path, '')!s:31} {state.view.get(path, '')!s:31} "
                f"{state.marks.get(path, '')}{' (may conflict)' * (path in state.stale)}"
                for path in paths
            ),
            *steps[-SHOWN:],
            last,
            f"To repeat: TRAPBOX_RANDOM_SEED={seed} TRAPBOX_MIXED_STEPS={STEPS_A_SEED}"
            f" TRAPBOX_MIXED_SKIP={','.join(sorted(SKIPPED))}",
        ]
    )


@pytest.mark.parametrize("seed", SEEDS, ids=lambda seed: f"seed-{seed}")
def test_no_work_is_lost(box: Box, compile_c: Compiler, totals: Counter[str], seed: int) -> None:
    assert SKIPPED <= KINDS
    bench = Bench(box, compile_c(Path(__file__).with_name("mixed") / "guest.c"), Dice(seed))
    with closing(World(bench, SKIPPED)) as world:
        try:
            world.run(STEPS_A_SEED, KILLS_A_SEED)
        except Exception:
            print(report(world, seed))
            raise
        finally:
            totals.update(bench.counts)
