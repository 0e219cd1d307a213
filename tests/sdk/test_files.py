import os

import pytest

from trapbox import ApplyRefused, TooLarge, TrapboxError


def test_files_go_in_and_out(sandbox):
    files, data = sandbox.files, os.urandom(3 << 20)
    files.write("deep/down/a.txt", "é\n")
    files.write("deep/down/a.txt", b"\xff", append=True)
    files.write("/tmp/large", data)
    files.write("/tmp/empty", "")
    files.write("/tmp/script", "#!/bin/sh\necho ran", mode=0o755)
    assert sandbox.workdir == "/work"
    assert files.read("/work/deep/down/a.txt") == "é\n\ufffd"
    assert files.read_bytes("/tmp/large") == b"".join(files.stream("/tmp/large")) == data
    assert files.read("/tmp/empty") == ""
    assert sandbox.commands.run(["/tmp/script"]).stdout == "ran\n"


def test_folders_are_listed_renamed_and_removed(sandbox):
    files, odd = sandbox.files, os.fsdecode(b"odd\xff\n")
    files.make_dir("top/folder")
    files.write(f"top/{odd}", "12345", mode=0o600)
    sandbox.commands.run("ln -s nowhere top/link")
    assert [(entry.name, entry.type, entry.link_target) for entry in files.list("top")] == [
        ("folder", "folder", None),
        ("link", "symlink", "nowhere"),
        (odd, "file", None),
    ]
    files.rename(f"top/{odd}", "plain")
    assert (files.stat("plain").size, files.stat("plain").mode) == (5, 0o600)
    assert not files.exists("top/link")
    assert files.stat("top/link", follow_symlinks=False).type == "symlink"
    with pytest.raises(OSError, match="not empty"):
        files.remove("top")
    files.remove("top", recursive=True)
    files.remove("plain")
    assert files.list() == []


def test_failures_are_the_usual_exceptions(sandbox):
    with pytest.raises(FileNotFoundError, match="/tmp/missing"):
        sandbox.files.read("/tmp/missing")
    with pytest.raises(IsADirectoryError):
        sandbox.files.read("/tmp")
    with pytest.raises(OSError, match="Read-only"):
        sandbox.files.write("/usr/new", bytes(5 << 20))
    sandbox.files.write("kept", "precious")
    with pytest.raises(TypeError):
        sandbox.files.write("kept", 5)
    assert sandbox.files.read("kept") == "precious"


def test_a_guests_link_leads_to_no_host_file(sandbox, tmp_path):
    canary = tmp_path / "canary"
    canary.write_text("secret")
    assert sandbox.commands.run(["ln", "-s", canary, "link"]).ok
    with pytest.raises(FileNotFoundError):
        sandbox.files.read("link")
    sandbox.files.make_dir(tmp_path)
    sandbox.files.write("link", "overwritten")
    assert canary.read_text() == "secret"


def test_a_huge_or_endless_file_is_refused_and_the_destination_is_kept(sandbox, scratch):
    destination = scratch / "out"
    destination.write_text("old")
    assert sandbox.commands.run("truncate -s 100M sparse && mkfifo fifo").ok
    with pytest.raises(TooLarge):
        sandbox.files.read("sparse", limit="1M")
    with pytest.raises(TooLarge):
        sandbox.files.download("sparse", destination, limit="1M")
    for endless in ("fifo", "/dev/zero"):
        with pytest.raises(OSError):
            sandbox.files.download(endless, destination)
    assert [path.read_text() for path in scratch.iterdir()] == ["old"]
    for _ in range(300):  # more than the calls that may be open at once
        next(sandbox.files.stream("/usr/bin/dash"))


def test_upload_and_download(sandbox, scratch):
    sandbox.files.upload("/usr/bin/echo", "bin/echo")
    assert sandbox.commands.run("bin/echo hi").stdout == "hi\n"
    sandbox.files.download("bin/echo", scratch / "copy")
    with open("/usr/bin/echo", "rb") as original:
        assert (scratch / "copy").read_bytes() == original.read()


def breaks_off():
    yield bytes(1 << 20)
    raise ConnectionError


@pytest.mark.parametrize("folder", ["/work", "/through", "/cow"])
def test_a_write_that_fails_leaves_what_was_there(start, box, scratch, folder):
    host = box.folder("host")
    (host / "f").write_text("old")
    mount = {"/through": "rw", "/cow": "cow"}.get(folder)
    sandbox = start(disk="4M", **({mount: [f"{host}:{folder}"]} if mount else {}))
    if not mount:
        sandbox.files.write("f", "old")
    (scratch / "large").write_bytes(bytes(8 << 20))
    for name in ("f", "new"):
        with pytest.raises(OSError, match="No space"):
            sandbox.files.upload(scratch / "large", f"{folder}/{name}")
        with pytest.raises(ConnectionError):
            sandbox.files.write(f"{folder}/{name}", breaks_off())
    assert sandbox.files.read(f"{folder}/f") == "old"
    assert [entry.name for entry in sandbox.files.list(folder)] == ["f"]
    for byte in (b"a", b"b"):
        sandbox.files.write(f"{folder}/f", byte * (3 << 20))
        assert sandbox.files.read_bytes(f"{folder}/f") == byte * (3 << 20)


def test_new_contents_go_into_the_same_file(sandbox):
    sandbox.commands.run("echo longer and older >f; chmod 751 f; ln f hard; ln -s f soft")
    sandbox.run_code("held = open('f')")
    sandbox.files.write("soft", "new")
    assert (sandbox.files.read("hard"), sandbox.run_code("held.read()").text) == ("new", "'new'")
    assert (sandbox.files.stat("f").mode, sandbox.files.stat("soft", follow_symlinks=False).type) == (
        0o751,
        "symlink",
    )


@pytest.mark.parametrize("io", ["direct", "proxied"])
def test_a_fork_changes_nothing_for_its_origin(start, io):
    origin = start(io=io)
    origin.files.write("f", "one\n")
    origin.run_code("reader, writer = open('f'), open('log', 'w', buffering=1)")
    with origin.fork() as fork:
        origin.commands.run("echo two >>f")
        assert origin.run_code("print('line', file=writer); reader.read()").text == repr("one\ntwo\n")
        assert (origin.files.read("log"), fork.files.read("log"), fork.files.read("f")) == (
            "line\n",
            "",
            "one\n",
        )


def test_files_outlast_commands_that_pass_the_disk_limit(start):
    sandbox = start(disk="8M")
    sandbox.run_code("x = 1; open('work', 'w').write('precious')")
    writes = [sandbox.commands.run(f"head -c {size} /dev/zero >{size}") for size in ("12M", "2M")]
    assert [done.reason for done in writes] == ["disk", "disk"]
    assert sandbox.run_code("x, open('work').read()").text == "(1, 'precious')"


def test_restore_puts_files_back_and_keeps_variables(sandbox):
    sandbox.files.write("/tmp/a", "before")
    tag = sandbox.snapshot()
    sandbox.run_code("x = 1; open('/tmp/a', 'w').write('after'); open('new', 'w').close()")
    assert sandbox.snapshot("later") == "later"
    sandbox.restore(tag)
    assert (sandbox.files.read("/tmp/a"), sandbox.files.list()) == ("before", [])
    assert sandbox.run_code("x, open('/tmp/a').read()").text == "(1, 'before')"
    sandbox.remove_snapshot(tag)
    assert sandbox.snapshots() == ["later"]
    with pytest.raises(TrapboxError):
        sandbox.restore(tag)


def test_forks_part_ways_and_outlive_their_parent(start):
    parent = start(env={"COLOUR": "blue"})
    parent.files.write("f", "first")
    parent.snapshot("first")
    parent.files.write("f", "second")
    with parent.fork() as now, parent.fork("first") as earlier:
        now.files.write("f", " and more", append=True)
        assert (parent.files.read("f"), parent.snapshots()) == ("second", ["first"])
        parent.close()
        assert now.commands.run("echo $COLOUR; cat f").stdout == "blue\nsecond and more"
        with earlier.fork() as grandchild:
            assert grandchild.files.read("f") == "first"


def test_changes_reach_the_host_only_through_apply(start, box):
    (box.work / "old").write_text("old\n")
    sandbox = start(workspace=box.work)
    assert sandbox.commands.run("echo new >old; echo a >added; echo x >.envrc").ok
    assert [(change.status, change.path, bool(change.risk)) for change in sandbox.diff()] == [
        ("A", f"{box.work}/.envrc", True),
        ("A", f"{box.work}/added", False),
        ("M", f"{box.work}/old", False),
    ]
    assert "-old\n+new\n" in sandbox.patch()
    with pytest.raises(ApplyRefused, match="envrc"):
        sandbox.apply()
    assert sandbox.apply([]) == 0
    assert {path.name: path.read_text() for path in box.work.iterdir()} == {"old": "old\n"}
    assert sandbox.apply("old") == 1
    assert {path.name: path.read_text() for path in box.work.iterdir()} == {"old": "new\n"}
    sandbox.apply(allow_risky=".envrc")
    assert sorted(os.listdir(box.work)) == [".envrc", "added", "old"]


def test_a_fork_leaves_the_name_in_a_policy_file_to_its_parent(start, box):
    (box.work / "policy.yaml").write_text("keep: named\nenv: {FROM: file}")
    parent = start(policy="policy.yaml")
    parent.files.write("a", "text ")
    with parent.fork() as fork:
        assert fork.commands.run(b"cat a; echo $FROM").stdout == "text file\n"


def test_a_tag_is_not_cut_at_a_nul(sandbox):
    sandbox.snapshot("a")
    for method in (sandbox.snapshot, sandbox.restore, sandbox.remove_snapshot):
        with pytest.raises(ValueError, match="cannot name a snapshot"):
            method("a\0b")
    assert sandbox.snapshots() == ["a"]


def test_a_patch_of_endless_holes_is_refused(start, box):
    sandbox = start(workspace=box.work)
    assert sandbox.commands.run("truncate -s 16M $(seq 300)").ok
    with pytest.raises(TooLarge, match="over 4 GiB"):
        sandbox.patch()
    assert len(sandbox.diff()) == 300
