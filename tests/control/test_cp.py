"""trapbox cp, and what it refuses to do to the host."""

import os
import stat

import pytest

from cli.checks import files_in, output_of, plant


def refusal(result):
    assert result.returncode == 125, result
    return result.stderr


def test_a_folder_goes_in_and_out(any_box, start):
    start(any_box, "s")
    outside = any_box.folder("outside")
    tree = outside / "tree"
    plant(any_box, tree, {"a": "1", "empty": "", "d/e/run": "#!/bin/sh\necho ran\n", "odd \udcff\n": "2"})
    (tree / "large").write_bytes(os.urandom(3 << 20))
    (tree / "d/link").symlink_to("../a")
    (tree / "hollow").mkdir()
    any_box.own(tree)
    for _ in range(2):
        output_of(any_box.command("cp", tree, "s:/tmp"))
    assert output_of(any_box.command("exec", "s", "/tmp/tree/d/e/run")) == "ran\n"
    output_of(any_box.command("cp", "s:/tmp/tree", outside / "back"))
    assert output_of(any_box.native("diff", "-r", "--no-dereference", tree, outside / "back")) == ""
    assert os.access(outside / "back/d/e/run", os.X_OK)


@pytest.mark.parametrize(
    ("source", "destination"),
    [("f", "new"), ("f", "old"), ("f", "old/"), ("f", "old/x"), ("d", "new"), ("d/", "old"), ("d/.", "old")],
)
def test_operands_mean_what_they_do_to_cp(box, start, source, destination):
    files = {"f": "f", "d/g": "g", "old/x": "x"}
    native, there = (plant(box, box.folder(name), files) for name in ("native", "there"))
    plant(box, box.work, files)
    client = start(box, "s")
    output_of(box.native("cp", "-r", source, destination, cwd=native))
    output_of(box.command("cp", f"s:{source}", destination, cwd=there))
    assert files_in(there) == files_in(native)
    output_of(box.command("cp", source, f"s:{destination}"))
    listing = "grep -r . | sort"
    assert client.output(listing) == output_of(box.native("sh", "-c", listing, cwd=native))


def test_a_dash_is_stdin_or_stdout(box, start):
    start(box, "s")
    data = "\0" * (2 << 20)
    output_of(box.command("cp", "-", "s:/tmp/f", input=data))
    assert output_of(box.command("cp", "s:/tmp/f", "-")) == data


def test_mistakes_are_named(box, start):
    start(box, "s", "--disk", "1M")
    (box.work / "large").write_bytes(b"x" * (5 << 20))
    os.mkfifo(box.work / "fifo")
    for args, said in [
        (["a", "b"], "one side of a copy is NAME:PATH"),
        (["s:a", "s:b"], "one side of a copy is NAME:PATH"),
        (["missing", "s:/tmp"], "missing: No such file"),
        (["s:/missing", "."], "/missing: No such file"),
        (["large", "s:/usr/"], "/usr/large: Read-only file system"),
        (["large", "s:/tmp"], "/tmp/large: No space left"),
        (["s:/dev/zero", "zero"], "/dev/zero: not a regular file"),
        (["s:large", "absent/"], "absent/: Not a directory"),
        (["s:large", "fifo"], "neither a file nor a folder"),
    ]:
        assert said in refusal(box.command("cp", *args))
    assert sorted(os.listdir(box.work)) == ["fifo", "large"]


def test_a_guests_link_leads_to_no_host_file(box, start):
    secret = plant(box, box.folder("secret"), {"canary": "canary"}) / "canary"
    (box.work / "plain").write_text("overwritten")
    client = start(box, "s", "--rw", box.work)
    client.output(f"ln -s {secret} link; mkdir d; ln -s {secret} d/inner")
    assert (box.work / "link").read_text() == "canary"
    assert "No such file" in refusal(box.command("cp", "s:link", "-"))
    assert "No such file" in refusal(box.command("cp", "plain", "s:link"))
    assert "is a symbolic link" in refusal(box.command("cp", "s:plain", "link"))
    assert "is a symbolic link" in refusal(box.command("cp", "link", "s:/tmp/stolen"))
    output_of(box.command("cp", "d", "s:/tmp"))
    assert client.run("cat /tmp/d/inner").stdout == b""
    assert secret.read_text() == "canary"
    output_of(box.command("cp", "-L", "link", "s:/tmp/asked-for"))
    assert client.read("/tmp/asked-for") == b"canary"


@pytest.mark.parametrize("operand", ["data/", "data/.", "data/canary", "../users-link/canary"])
def test_a_guests_link_on_the_way_to_a_host_operand_is_refused(box, start, operand):
    secret = plant(box, box.folder("secret"), {"canary": "canary"})
    (box.work.parent / "users-link").symlink_to(box.work / "data")
    client = start(box, "s", "--rw", box.work)
    client.output(f"ln -s {secret} data; echo guest >/tmp/canary")
    for operands in ([operand, "s:/tmp/stolen"], ["s:/tmp/canary", operand]):
        assert f"{box.work}/data is a symbolic link" in refusal(box.command("cp", *operands))
    assert files_in(secret) == {"canary": "canary"}
    assert b"stolen" not in client.list("/tmp")
    output_of(box.command("cp", "-L", operand, "s:/tmp/asked-for"))
    assert client.output("grep -rh . /tmp/asked-for") == "canary\n"


def test_a_link_that_the_guest_cannot_have_made_is_followed_on_the_way(box, start):
    plant(box, box.work, {"real/inner/file": "text"})
    (box.work / "link").symlink_to("real/inner")
    (box.work / "loop").symlink_to("loop")
    client = start(box, "s")
    output_of(box.command("cp", "link/../inner/file", "s:/tmp"))
    output_of(box.command("cp", "s:/tmp/file", "link/back"))
    assert (client.read("/tmp/file"), (box.work / "real/inner/back").read_text()) == (b"text", "text")
    assert "Too many levels" in refusal(box.command("cp", "loop/file", "s:/tmp"))
    assert "Not a directory" in refusal(box.command("cp", "link/file/", "s:/tmp"))


def test_a_link_on_the_host_is_not_written_through(box, start):
    secret = plant(box, box.folder("secret"), {"canary": "canary"})
    (box.work / "file").symlink_to(secret / "canary")
    (box.work / "folder").symlink_to(secret)
    start(box, "s").output("mkdir -p /tmp/d/folder; echo new >/tmp/d/file; echo new >/tmp/d/folder/canary")
    assert "folder: Not a directory" in refusal(box.command("cp", "s:/tmp/d/.", "."))
    assert (box.work / "file").read_text() == "new\n"
    assert files_in(secret) == {"canary": "canary"}


@pytest.mark.parametrize(
    ("make", "risky"),
    [
        ("mkdir -p .git/hooks; touch .git/hooks/pre-commit", ".git/hooks/pre-commit"),
        ("mkdir -p bare/objects; touch bare/HEAD", "bare/HEAD"),
        ("touch .ENVRC", ".ENVRC"),
        ("mkdir tools; touch tools/post-merge", "tools/post-merge"),
        ("ln -s /etc/passwd link", "link"),
        ("ln -s ../elsewhere link", "link"),
        ("ln -s .env link", "link"),
        ("ln -s . here; ln -s here/.. link", "link"),
    ],
)
def test_a_risky_file_stops_the_whole_copy_until_it_is_allowed(box, start, make, risky):
    output_of(box.native("sh", "-c", "git init -q && git config core.hooksPath tools"))
    start(box, "s").output(f"mkdir /tmp/d; cd /tmp/d; touch harmless; {make}")
    assert f"risky: {box.work / risky} (" in refusal(box.command("cp", "s:/tmp/d/.", "."))
    assert os.listdir(box.work) == [".git"]
    output_of(box.command("cp", "s:/tmp/d/.", ".", "--allow-risky", risky))
    assert os.path.lexists(box.work / risky)


def test_set_id_bits_special_files_and_holes_do_not_reach_the_host(box, start):
    start(box, "s").output("mkdir d; cd d; touch s; chmod 6777 s; mkfifo fifo; truncate -s 64M sparse")
    result = box.command("cp", "s:d", ".")
    assert (result.returncode, result.stderr.count("left out")) == (0, 1)
    assert sorted(os.listdir(box.work / "d")) == ["s", "sparse"]
    assert stat.S_IMODE((box.work / "d/s").stat().st_mode) == 0o755
    sparse = (box.work / "d/sparse").stat()
    assert (sparse.st_size, sparse.st_blocks < 2048) == (64 << 20, True)
