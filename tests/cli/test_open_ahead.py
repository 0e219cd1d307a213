"""Files that are opened ahead of a program are the ones that it would have got by asking."""

import json
import re
from pathlib import Path

import pytest

from support import Box

FOLDERS, FILES = 60, 12


@pytest.fixture(scope="module")
def walker(compile_c) -> Path:
    return compile_c(Path(__file__).parent / "programs/walk_tree.c")


@pytest.fixture
def tree(box: Box) -> Path:
    for number in range(FOLDERS):
        folder = box.work / f"top-{number // 6}" / f"sub-{number}"
        folder.mkdir(parents=True)
        for file in range(FILES):
            (folder / f"file-{file}").write_text(f"old-{number}-{file}")
    return box.work


def walk(box: Box, walker: Path, mode: str, *options):
    done = box.run("--quiet", "--ro", walker.parent, *options, "--", walker, mode)
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.parametrize("mode", ["plain", "storm"])
def test_a_walk_finds_what_it_does_natively(box: Box, tree: Path, walker: Path, mode: str) -> None:
    native = box.native(walker, "plain").stdout
    assert len(native.splitlines()) > FOLDERS * FILES
    assert walk(box, walker, mode).stdout == native


def test_most_of_a_walk_does_not_trap(box: Box, tree: Path, walker: Path) -> None:
    assert int(walk(box, walker, "plain", "--no-fast-path").stderr) > FOLDERS * FILES
    assert int(walk(box, walker, "plain").stderr) < FOLDERS * FILES / 2


def after_change(box: Box, walker: Path, command: str) -> list[str]:
    before, after = walk(box, walker, command).stdout.split("changed\n")
    assert "old-" in before
    return after.splitlines()


def test_files_that_change_during_a_walk_are_seen_changed(box: Box, tree: Path, walker: Path) -> None:
    lines = after_change(box, walker, "for f in */*/*; do printf new >$f; done")
    assert {line.split()[1] for line in lines if line.startswith("file-")} == {"new"}


@pytest.mark.parametrize(
    ("command", "error"), [("rm */*/*", "No such file or directory"), ("chmod 0 */*/*", "Permission denied")]
)
def test_files_that_go_out_of_reach_cannot_be_opened(box: Box, tree, walker, command, error) -> None:
    lines = after_change(box, walker, command)
    assert {line for line in lines if not line.startswith("entered")} == {f"failed {error}"}


def test_a_new_file_is_listed_in_each_later_folder(box: Box, tree: Path, walker: Path) -> None:
    lines = after_change(box, walker, "for d in */*; do printf new >$d/added; done")
    assert lines.count("added new") == sum(line.startswith("entered sub-") for line in lines) > 0


def test_an_open_queue_holds_nothing_hidden_or_writable(box: Box, tree: Path, walker: Path) -> None:
    for folder in tree.glob("*/*"):
        (folder / "secret").write_text("canary")
    assert "pilfered canary" in walk(box, walker, "pilfer").stdout
    output = walk(box, walker, "pilfer", "--hide", "secret").stdout
    assert "pilfered old-" in output
    assert "canary" not in output
    assert "writable" not in output
    assert len(re.findall(r"^file-", output, re.MULTILINE)) == FOLDERS * FILES


def audited_walk(box: Box, walker: Path, mode: str, audit: Path):
    """The result, and the contents of the files that the audit names, in its order."""
    done = walk(box, walker, mode, "--audit", audit)
    targets = [json.loads(line)["target"] for line in audit.read_text().splitlines()]
    return done, [Path(target).read_text() for target in targets if "/file-" in target]


def test_the_audit_has_each_open_of_a_walk_once_and_in_order(box: Box, tree, walker, scratch) -> None:
    done, audited = audited_walk(box, walker, "plain", scratch / "audit")
    assert audited == re.findall(r"old-\S+", done.stdout)
    assert len(audited) == FOLDERS * FILES
    assert int(done.stderr) < FOLDERS * FILES / 2


def test_signals_keep_no_open_from_the_audit(box: Box, tree, walker, scratch) -> None:
    done, audited = audited_walk(box, walker, "storm", scratch / "audit")
    assert list(dict.fromkeys(audited)) == re.findall(r"old-\S+", done.stdout)


@pytest.mark.parametrize("mode", ["grab", "peek"])
def test_the_audit_has_just_what_a_guest_got_from_an_open_queue(
    box: Box, tree, walker, scratch, mode
) -> None:
    assert any("pilfered old-" in walk(box, walker, mode).stdout for _ in range(5))
    done, audited = audited_walk(box, walker, mode, scratch / "audit")
    assert audited == re.findall(r"old-\S+", done.stdout)


REPEAT = "for i in 1 2 3 4 5 6 7 8 9 10; do cat a b; done"


def test_a_program_that_is_run_again_sees_changes(box: Box) -> None:
    (box.work / "a").write_text("a")
    (box.work / "b").write_text("b")
    script = f"{REPEAT}; cat b a; {REPEAT}; printf c >b; cat a b; rm a; cat a b 2>/dev/null"
    assert box.run("--quiet", "sh", "-c", script).stdout == "ab" * 10 + "ba" + "ab" * 10 + "ac" + "c"


def test_the_open_queues_do_not_show_among_a_programs_descriptors(box: Box) -> None:
    (box.work / "a").touch()
    (box.work / "b").touch()
    assert box.run("sh", "-c", f"{REPEAT}; ls /proc/self/fd").stdout.split() == ["0", "1", "2", "3"]
