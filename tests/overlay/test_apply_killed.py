"""An apply that is cut short loses no file, and the next one finishes it."""

from collections.abc import Callable

import pytest

from cli.checks import files_in, output_of, plant
from overlay.loss_steps import kill_at, kill_points
from overlay.steps import apply, diff, error_of, keep
from support import PLAIN, Box, Host

DRAFT = ".trapbox-apply-"
MOVED = {f"src/{name}": name for name in ("a", "b", "sub/c")}
BEFORE = MOVED | {"edited": "old", "gone": "gone"}
SCRIPT = "mv src lib; printf new >edited; printf added >lib/added; rm gone"
AFTER = {f"lib/{name}": name for name in ("a", "b", "sub/c", "added")} | {"edited": "new"}


def prepared(box: Box) -> Box:
    plant(box, box.work, BEFORE)
    keep(box, SCRIPT)
    return box


def without_drafts(box: Box) -> dict[str, str]:
    return {name: text for name, text in files_in(box.work).items() if DRAFT not in name}


def test_kill_at_any_call_leaves_each_file_under_one_name(make_box: Callable[[Host], Box]) -> None:
    half_applied = 0
    for point in kill_points(prepared(make_box(PLAIN)), "apply", "k", stride=4):
        box = prepared(make_box(PLAIN))
        kill_at(box, point, "apply", "k")
        found = without_drafts(box)
        assert sorted(text for text in found.values() if text in MOVED.values()) == sorted(MOVED.values())
        assert found["edited"] in ("old", "new")
        if found not in (BEFORE, AFTER):
            half_applied += 1
            assert "--force" in error_of(box.command("rm", "k")), point
        assert keep(box, "cat edited lib/a lib/added lib/sub/c; ls") == "newaaddedsub/cedited\nlib\n", point
        apply(box)
        assert files_in(box.work) == AFTER, point
        assert diff(box) == []
        output_of(box.command("rm", "k"))
    assert half_applied


def test_half_applied_sandbox_is_removed_by_force(make_box: Callable[[Host], Box]) -> None:
    for point in kill_points(prepared(make_box(PLAIN)), "apply", "k", stride=100):
        box = prepared(make_box(PLAIN))
        kill_at(box, point, "apply", "k")
        if (found := without_drafts(box)) not in (BEFORE, AFTER):
            output_of(box.command("rm", "--force", "k"))
            assert output_of(box.command("ls")) == ""
            assert without_drafts(box) == found
            return
    pytest.fail("no kill left it half applied")


def test_host_is_as_it_was_until_every_draft_is_written(box: Box) -> None:
    keep(prepared(box), "head -c 3M /dev/zero >middle; touch zzz")
    assert box.native("prlimit", "--core=0", "--fsize=2000000", box.binary, "apply", "k").returncode
    assert without_drafts(box) == BEFORE
    apply(box)
    assert set(files_in(box.work)) == {*AFTER, "middle", "zzz"}
