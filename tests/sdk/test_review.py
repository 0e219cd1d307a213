"""Part of the changes, their counts and patches, and leaving some out or dropping them."""

import asyncio
import os

import pytest

from cli.checks import files_in, output_of, plant
from trapbox import AsyncSandbox, TrapboxError

HOST_FILES = {"edited": "1\n2\n", "gone": "1\n", "src/a": "a\n"}
EDITS = "echo 3 >>edited; rm gone; echo b >src/a; echo >src/new.log"
ALL_EDITS = ["M edited", "D gone", "M src/a", "A src/new.log"]


@pytest.fixture
def changed(start, box):
    sandbox = start(workspace=plant(box, box.work, HOST_FILES))
    assert sandbox.commands.run(EDITS).ok
    return sandbox


def lines(changes):
    """The tests run in the workspace."""
    return [f"{change.status} {os.path.relpath(change.path)}" for change in changes]


def counts(changes):
    return [(change.lines_added, change.lines_removed, change.binary) for change in changes]


def test_diff_and_patch_of_paths(changed, box):
    assert lines(changed.diff()) == ALL_EDITS
    assert lines(changed.diff("src", box.work / "gone")) == ["D gone", "M src/a", "A src/new.log"]
    assert changed.patch("src/a").count("diff --git") == 1
    assert (changed.diff("missing"), changed.patch("missing")) == ([], "")


def test_each_result_says_what_it_left_out(start, box):
    plant(box, box.work, {".gitignore": "*.o\n"})
    output_of(box.native("git", "init", "-q"))
    sandbox = start(workspace=box.work)
    assert (repr(sandbox.diff()), bool(sandbox.diff().not_listed)) == ("[]", False)
    assert sandbox.commands.run("touch a.o b.o .git/mine ~/notes").ok
    for result, plain in [(sandbox.diff(), []), (sandbox.patch(), ""), (sandbox.apply(), 0)]:
        assert (result, result.not_listed.git, result.not_listed.ignored) == (plain, 1, 2)
        assert "$HOME holds 1 file" in result.not_listed.message
    assert "2 ignored by git" in repr(sandbox.diff())
    assert sandbox.diff(all=True).not_listed.ignored == 0
    assert "no copy-on-write workspace" in repr(start().diff())


def test_a_diff_says_that_a_root_file_system_has_changed(start, box):
    image = plant(box, box.folder("image"), {"testbed/a.py": "old\n"})
    sandbox = start(rootfs=image, user="0")
    sandbox.files.write("/testbed/a.py", "new\n")
    assert (sandbox.diff(), sandbox.diff().not_listed.rootfs) == ([], 1)
    assert "1 in the root file system" in repr(sandbox.diff())
    assert [change.path for change in sandbox.diff(all=True)] == [str(image / "testbed/a.py")]


def test_lines_are_counted_only_on_request(changed):
    changed.files.write("binary", b"\0")
    paths = ("binary", "edited", "src/a")
    assert counts(changed.diff(*paths, stat=True)) == [(0, 0, True), (1, 0, False), (1, 1, False)]
    assert counts(changed.diff(*paths)) == [(None, None, None)] * 3


def test_changes_since_a_snapshot(changed):
    tag = changed.snapshot()
    assert changed.diff(since=tag) == []
    assert changed.commands.run("echo c >src/a; rm src/new.log").ok
    assert lines(changed.diff(since=tag)) == ["M src/a", "D src/new.log"]
    assert changed.patch("src/a", since=tag).endswith("\n-b\n+c\n")
    with pytest.raises(TrapboxError, match="missing"):
        changed.diff(since="missing")


def test_patch_carries_any_bytes(changed, box):
    files = {"binary": bytes(range(256)) * 2000, "latin-1": b"caf\xe9\r\n"}
    for name, data in files.items():
        changed.files.write(name, data)
    output_of(box.native("git", "apply", input=changed.patch().encode(errors="surrogateescape")))
    assert {name: (box.work / name).read_bytes() for name in files} == files


def test_apply_leaves_out_what_is_excluded(changed, box):
    assert changed.apply("src", exclude="*.log") == 1
    assert changed.apply(exclude=["/gone", "src/"]) == 1
    assert files_in(box.work) == {"edited": "1\n2\n3\n", "gone": "1\n", "src/a": "b\n"}
    assert lines(changed.diff()) == ["D gone", "A src/new.log"]


def test_revert(changed, box):
    changed.revert("src", box.work / "gone")
    assert changed.commands.run("cat gone src/*").stdout == "1\na\n"
    assert lines(changed.diff()) == ["M edited"]
    with pytest.raises(TrapboxError, match="missing"):
        changed.revert("missing")
    assert files_in(box.work) == HOST_FILES


def test_arguments_that_would_come_to_mean_something_else_are_refused(changed, box):
    with pytest.raises(ValueError, match="needs a path"):
        changed.revert()
    for method in (changed.diff, changed.patch, changed.revert):
        with pytest.raises(ValueError, match="NUL"):
            method("src\0a")
    for tag in ("", "a\0b"):
        with pytest.raises(ValueError, match="cannot name a snapshot"):
            changed.diff(since=tag)
    with pytest.raises(ValueError, match="NUL"):
        changed.apply(exclude="a\0b")
    assert (lines(changed.diff()), files_in(box.work)) == (ALL_EDITS, HOST_FILES)


def test_the_same_as_coroutines(box):
    async def review():
        async with AsyncSandbox(workspace=plant(box, box.work, HOST_FILES)) as sandbox:
            tag = await sandbox.snapshot()
            await sandbox.commands.run(EDITS)
            assert counts(await sandbox.diff("edited", since=tag, stat=True)) == [(1, 0, False)]
            assert (await sandbox.patch("edited", since=tag)).endswith("\n+3\n")
            await sandbox.revert("gone")
            assert await sandbox.apply(exclude="*.log") == 2

    asyncio.run(review())
    assert files_in(box.work) == {"edited": "1\n2\n3\n", "gone": "1\n", "src/a": "b\n"}
