"""Copying folders and large files, and watching a folder."""

import os
import random
import stat
import threading

import pytest

from support.waiting import wait_until
from trapbox import ApplyRefused, FileEvent, SandboxPaused, TooLarge, TrapboxError, _connection, files


def contents(top):
    def describe(path):
        if path.is_symlink():
            return os.readlink(path)
        return path.is_dir() or (path.read_bytes(), stat.S_IMODE(path.stat().st_mode))

    return {str(path.relative_to(top)): describe(path) for path in top.rglob("*")}


@pytest.fixture
def tree(box):
    top = box.folder("tree")
    (top / "a/empty").mkdir(parents=True)
    (top / os.fsdecode(b"a/odd \xff\n")).write_bytes(random.Random(1).randbytes(700_000))
    (top / "run").write_text("#!/bin/sh\necho ran\n")
    (top / "run").chmod(0o755)
    (top / "link").symlink_to("run")
    return top


def test_a_folder_goes_in_and_comes_out_the_same(box, sandbox, tree):
    (box.work / "alias").symlink_to(tree)
    sandbox.files.write("deep/tree/there", "before")
    sandbox.files.upload("alias", "deep/tree")
    assert (
        sandbox.commands.run("deep/tree/link; cat deep/tree/there; rm deep/tree/there").stdout
        == "ran\nbefore"
    )
    sandbox.files.download("deep/tree", "out")
    assert contents(box.work / "out") == contents(tree)
    os.mkfifo(tree / "fifo")
    with pytest.warns(RuntimeWarning, match="left out .*fifo"):
        sandbox.files.upload(tree, "/tmp/new/tree")


def test_a_download_is_held_to_the_rules_of_apply(box, sandbox):
    sandbox.commands.run(
        "mkdir -p p/.git/hooks; echo x >p/.git/hooks/pre-commit; ln -s /etc p/etc; echo 12 >p/a"
    )
    with pytest.raises(ApplyRefused, match="pre-commit"):
        sandbox.files.download("p", "out")
    with pytest.raises(TooLarge):
        sandbox.files.download("p", "out", allow_risky="out", limit=4)
    assert not (box.work / "out").exists()
    sandbox.files.download("p", "out", allow_risky="out", limit=5)
    assert (box.work / "out/a").read_text() == "12\n"


def test_a_copy_that_cannot_be_made_says_why(start, tree):
    sandbox = start(disk="1M")
    (tree / "z").write_bytes(b"z" * (1 << 20))
    with pytest.raises(OSError, match="No space"):
        sandbox.files.upload(tree, "tree")
    with pytest.raises(OSError, match="Read-only"):
        sandbox.files.upload(tree, "/usr/tree")
    with pytest.raises(FileNotFoundError):
        sandbox.files.download("/tmp", "no/such/folder")
    sandbox.pause()
    with pytest.raises(SandboxPaused):
        sandbox.files.upload(tree, "other")
    with pytest.raises(TrapboxError, match="launcher"):
        start(launcher=["env"], binary=os.environ["TRAPBOX"]).files.upload(tree, "tree")


def test_a_large_file_is_copied_as_a_small_one_is(box, sandbox, monkeypatch):
    data = random.Random(2).randbytes(files.LARGE_BYTES)
    for name, size in (("small", 10), ("large", len(data))):
        (box.work / name).write_bytes(data[:size])
        (box.work / name).chmod(0o700)
        (box.work / f"{name}-link").symlink_to(name)
        sandbox.files.upload(f"{name}-link", f"in/{name}")
        assert sandbox.files.stat(f"in/{name}").mode == 0o755
        sandbox.commands.run(f"chmod 4700 in/{name}")
        sandbox.files.download(f"in/{name}", f"{name}-back")
        assert stat.S_IMODE((box.work / f"{name}-back").stat().st_mode) == 0o700
        assert (box.work / f"{name}-back").read_bytes() == data[:size]
        with pytest.raises(TooLarge):
            sandbox.files.download(f"in/{name}", "never", limit=size - 1)
        monkeypatch.setattr(_connection.Call, "write", None)  # the large one does not pass through us
    (box.work / "large").write_bytes(data[::-1] * 2 + b"!")
    sandbox.files.upload("large", "in/large")
    assert sandbox.files.read_bytes("in/large") == data[::-1] * 2 + b"!"
    sandbox.update(disk="12M")
    for target in ("in/small", "new"):
        with pytest.raises(OSError, match="No space"):
            sandbox.files.upload("large", target)
    assert (sandbox.files.read_bytes("in/small"), sandbox.files.exists("new")) == (data[:10], False)
    assert len(list(box.work.iterdir())) == 6


def events_of(sandbox, watch, script):
    """What a script causes, with repeats left out."""
    assert sandbox.commands.run(f"{script} && mkdir -p mark && rmdir mark").ok
    seen = []
    for event in watch:
        if event == FileEvent("removed", "mark", True):
            break
        seen += [] if event.path == "mark" else [f"{event.kind} {event.path}"]
    return list(dict.fromkeys(seen))


@pytest.mark.parametrize("workspace", [False, True])
def test_a_watch_tells_of_each_change(box, start, workspace):
    sandbox = start(workspace=workspace)
    sandbox.files.make_dir("old/deep")
    with sandbox.files.watch(recursive=True) as deep, sandbox.files.watch() as shallow:
        script = "echo x >old/deep/f && chmod +x old/deep/f && echo y >top && mv top other && rm other"
        assert events_of(sandbox, deep, script) == [
            *(f"{kind} old/deep/f" for kind in ("created", "modified", "attributes")),
            *(at_top := ["created top", "modified top", "removed top", "created other", "removed other"]),
        ]
        assert events_of(sandbox, shallow, "true") == at_top
        assert events_of(sandbox, deep, "true") == []
        sandbox.commands.run("mkdir -p a/b/c && touch a/b/c/f && mv old new")
        expected = {"a", "a/b", "a/b/c", "a/b/c/f", "new", "new/deep", "new/deep/f"}
        while expected:
            event = deep.get(60)
            expected -= {event.path} if event.kind == "created" else set()
        events_of(sandbox, deep, "true")
        assert events_of(sandbox, deep, "mv a /tmp/a 2>/dev/null; rm new/deep/f")[-1] == "removed new/deep/f"
        assert events_of(sandbox, deep, "touch /tmp/a/b/g") == []
        sandbox.files.write("new/by-client", "x")
        assert events_of(sandbox, deep, "true") == ["created new/by-client", "modified new/by-client"]


def test_a_watch_says_when_it_has_lost_track(sandbox, monkeypatch):
    sandbox.files.make_dir("d/sub")
    tag = sandbox.snapshot()
    sandbox.files.remove("d/sub")
    watch = sandbox.files.watch("d", recursive=True)
    sandbox.restore(tag)
    assert "overflow" in (event.kind for event in watch)
    sandbox.files.make_dir("d/sub/new")
    assert watch.get(60) == FileEvent("created", "sub/new", True)
    monkeypatch.setattr(_connection, "MAX_UNREAD_EVENTS", 5)
    sandbox.commands.run("cd d; mkdir $(seq 20)")
    assert [watch.get(0).kind for _ in range(6)] == ["created"] * 5 + ["overflow"]
    assert watch.get(0) is None


def test_a_watch_ends_with_its_folder_or_when_it_is_closed(sandbox):
    with pytest.raises(FileNotFoundError):
        sandbox.files.watch("missing")
    sandbox.files.write("d/file", "")
    with pytest.raises(NotADirectoryError):
        sandbox.files.watch("d/file")
    watch = sandbox.files.watch("d")
    sandbox.files.remove("d", recursive=True)
    with pytest.raises(FileNotFoundError):
        list(watch)
    watch = sandbox.files.watch()
    reader = threading.Thread(target=list, args=[watch])
    reader.start()
    watch.close()
    wait_until(lambda: not reader.is_alive())
    for _ in range(300):  # more than a connection has calls
        sandbox.files.watch()
