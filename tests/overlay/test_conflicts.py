"""apply takes from the host nothing that the guest has not seen."""

import os

import pytest

from cli.checks import files_in, plant, shell
from overlay.loss_steps import CONFLICT, sandbox, stopped_and_running
from overlay.steps import apply, diff, natively, refusal_of_apply
from overlay.test_snapshots_in_use import Resident
from support import Box
from support.waiting import wait_until


def assert_conflict(box: Box, line: str = "M f") -> None:
    assert diff(box) == [line + CONFLICT]
    assert "--overwrite" in refusal_of_apply(box)


@stopped_and_running
@pytest.mark.parametrize(
    ("write", "line"),
    [("echo guest >f", "M f"), ("echo guest >t; mv t f", "M f"), ("rm f; echo 2 >f", "M f"), ("rm f", "D f")],
)
def test_host_edit_between_a_read_and_a_write(box: Box, is_running: bool, write: str, line: str) -> None:
    plant(box, box.work, {"f": "1\n"})
    kept = sandbox(box, is_running)
    kept.shell("cat f")
    natively(box, "echo host >>f")
    kept.shell(write)
    assert_conflict(box, line)
    apply(box, "--overwrite")
    assert diff(box) == []


@pytest.mark.parametrize("io", ["direct", "proxied"])
def test_host_edit_while_one_process_reads_a_folder_and_writes(box: Box, io: str) -> None:
    """Opens that follow a listing are the ones which the fast path answers by itself."""
    plant(box, box.work, dict.fromkeys("abcdefghij", "1\n"))
    editor = Resident(sandbox(box, True, "--io", io))
    editor.do("texts = {name: open(name).read() for name in os.listdir() * 3}")
    natively(box, "sed -i s/1/host/ f")
    wait_until(lambda: editor("os.stat('f').st_size") == len("host\n"))
    editor.do("open('f', 'w').write(texts['f'] + 'guest')")
    assert_conflict(box)


def test_read_through_the_protocol_counts(box: Box) -> None:
    plant(box, box.work, {"f": "1\n"})
    client = sandbox(box, True).client
    assert client
    text = client.read("f")
    natively(box, "echo host >>f")
    client.write("f", text + b"guest\n")
    assert_conflict(box)


@stopped_and_running
def test_look_at_the_size_is_not_a_read(box: Box, is_running: bool) -> None:
    plant(box, box.work, {"f": "1\n"})
    kept = sandbox(box, is_running)
    kept.shell("cat f")
    natively(box, "echo host >>f")
    kept.shell("ls -l; stat f; echo guest >f")
    assert_conflict(box)


@stopped_and_running
def test_applied_version_counts_as_read(box: Box, is_running: bool) -> None:
    plant(box, box.work, {"f": "1\n"})
    kept = sandbox(box, is_running)
    for script in ("cat f; echo 2 >f", "echo 3 >f"):
        kept.shell(script)
        apply(box)
    natively(box, "echo host >>f")
    kept.shell("echo 4 >f")
    assert_conflict(box)


@stopped_and_running
@pytest.mark.parametrize(
    ("guest", "expected"),
    [
        ("sed -i s/1/guest/ f", {"f": "guest\nhost\n"}),
        ("cat f; echo guest >f", {"f": "guest\n"}),
        ("echo guest >>f", {"f": "1\nhost\nguest\n"}),
        ("chmod 600 f", {"f": "1\nhost\n"}),
        ("mv f g", {"g": "1\nhost\n"}),
    ],
    ids=["edit", "read-again", "append", "chmod", "move"],
)
def test_no_conflict_if_the_hosts_edit_was_read_or_is_kept(
    box: Box, is_running: bool, guest: str, expected: dict[str, str]
) -> None:
    plant(box, box.work, {"f": "1\n"})
    kept = sandbox(box, is_running)
    kept.shell("cat f")
    natively(box, "echo host >>f")
    kept.shell(guest)
    apply(box)
    assert files_in(box.work) == expected


def test_no_conflict_when_the_host_removes_another_name_of_what_was_read(box: Box) -> None:
    natively(box, "echo 1 >f; ln f g")
    kept = sandbox(box, False)
    kept.shell("cat f")
    natively(box, "rm g")
    kept.shell("echo guest >f")
    assert diff(box) == ["M f"]


def test_no_conflict_for_a_file_that_was_never_read(box: Box) -> None:
    plant(box, box.work, {"f": "1\n"})
    kept = sandbox(box, False)
    kept.shell(":")
    natively(box, "echo host >>f")
    kept.shell("echo guest >f")
    assert diff(box) == ["M f"]


def test_child_conflicts_with_its_parent(box: Box) -> None:
    script = """
        echo 1 >f; trapbox run --keep k -- cat f; echo parent >f
        trapbox run --keep k -- sh -c 'echo child >f'
        trapbox diff k; trapbox apply k || echo $?; cat f
    """
    assert shell(box, script) == f"1\nM {box.work}/f{CONFLICT}\n125\nparent\n"


def give_acl(box: Box, *arguments: str) -> None:
    result = box.native("setfacl", *arguments)
    if "not supported" in result.stderr:
        pytest.skip("the file system has no ACLs")
    assert result.returncode == 0, result.stderr


@stopped_and_running
@pytest.mark.parametrize(
    ("guest", "path"),
    [
        ("echo guest >>d/f", "d/f"),
        ("cp -p d/f t; echo guest >t; setfattr -n user.a -v 1 t; mv t d/f", "d/f"),
        ("mv d/f g", "g"),
        ("mv d e; echo guest >e/f", "e/f"),
    ],
    ids=["edited", "replaced", "moved", "in-moved-folder"],
)
def test_acl_and_attributes_of_the_host_stay(box: Box, is_running: bool, guest: str, path: str) -> None:
    plant(box, box.work, {"d/f": "1\n"})
    give_acl(box, "-m", "u:12345:rw,g::-,o::-", "d/f")
    os.setxattr(box.work / "d/f", "user.a", b"1")
    look = "getfacl -cn {0}; getfattr -d -m - -e hex {0} | sort | grep =; stat -c %a {0}"
    before = natively(box, look.format("d/f"))
    sandbox(box, is_running).shell(guest)
    apply(box)
    assert natively(box, look.format(path)) == before


@stopped_and_running
def test_default_acl_goes_to_new_files_only(box: Box, is_running: bool) -> None:
    plant(box, box.work, {"d/old": ""})
    give_acl(box, "-m", "d:u:12345:rw", "d")
    before = natively(box, "getfacl -cn d d/old")
    sandbox(box, is_running).shell("echo guest | tee d/old d/new")
    apply(box)
    assert natively(box, "getfacl -cn d d/old") == before
    assert "user:12345:rw-" in natively(box, "getfacl -cn d/new")


@stopped_and_running
@pytest.mark.parametrize("way", ["fork", "restore"])
def test_snapshot_remembers_what_had_been_read(box: Box, is_running: bool, way: str) -> None:
    plant(box, box.work, {"file": "one\n"})
    kept = sandbox(box, is_running)
    kept.shell("cp file ~/copy")
    kept.snapshot("read")
    natively(box, "echo host >>file")
    assert kept.shell("cat file") == "one\nhost\n"
    write = "(cat ~/copy; echo guest) >file"
    if way == "fork":
        shell(box, write, "--from", "k:read", "--keep", way)
    else:
        kept.restore("read")
        kept.shell(write)
    assert box.command("diff", way if way == "fork" else "k").stdout.endswith(f"{CONFLICT}\n")


@pytest.mark.parametrize("guest", ["echo guest >>file", "sed -i s/one/guest/ file", "rm file"])
@pytest.mark.parametrize(
    ("host", "conflicts"),
    [
        ("touch file", False),
        ("cp file new; mv new file", False),
        ("echo two >file", True),
        ("chmod 600 file", True),
    ],
)
def test_only_other_contents_are_a_conflict(box: Box, guest: str, host: str, conflicts: bool) -> None:
    natively(box, "echo one >file")
    sandbox(box, False).shell(guest)
    natively(box, host)
    assert [line.endswith(CONFLICT) for line in diff(box)] == [conflicts]
