"""snapshot, restore and --from: what they cover, what they cost, and what they refuse."""

import errno
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import pytest

from cli.checks import output_of, plant, shell
from control.client import Failure, serve
from overlay.snapshot_steps import Kept
from overlay.steps import apply, diff, error_of, tree_of
from support import Box

LOOK = 'grep -r . . ~ | sed "s|$HOME|~|" | sort'


@pytest.fixture(params=["stopped", "running"])
def kept(request: pytest.FixtureRequest, box: Box) -> Iterator[Kept]:
    plant(box, box.work, {"edited": "host\n", "removed": "host\n", "folder/moved": "host\n"})
    sandbox = Kept(box)
    if request.param == "running":
        sandbox.start()
    else:
        sandbox.shell(":")
    yield sandbox
    sandbox.stop()


def test_restore_goes_back_and_forth(kept: Kept) -> None:
    host = tree_of(kept.box.work, exact=True)
    seen = {}
    for tag, script in {
        "clean": ":",
        "first": "echo 1 >>edited; echo 1 >new; echo 1 >~/note",
        "second": "echo 2 >>edited; echo 2 >new; rm removed ~/note; mv folder other",
    }.items():
        kept.shell(script)
        seen[tag] = kept.shell(LOOK), diff(kept.box)
        kept.snapshot(tag)
    assert len({look for look, _ in seen.values()}) == 3
    assert kept.tags() == ["clean", "first", "second"]
    for tag in ("first", "clean", "second", "second", "clean", "first"):
        kept.shell("echo unsaved >>edited; rm -rf folder other; mkdir -p ~/a/b; echo unsaved >~/a/b/c")
        kept.restore(tag)
        assert (kept.shell(LOOK), diff(kept.box)) == seen[tag]
    assert tree_of(kept.box.work, exact=True) == host


def test_restore_brings_back_attributes_and_links(kept: Kept) -> None:
    look = "stat -c '%n %i %a %h %s %y' a b link pipe d; readlink link; getfattr -d a d"
    kept.shell(
        "echo text >a; ln a b; ln -s a link; mkfifo pipe; mkdir d; chmod 640 a; touch -d 2001-02-03 a;"
        "setfattr -n user.x -v 1 a d"
    )
    before = kept.shell(look)
    kept.snapshot("tag")
    for script in (
        "chmod 600 a; touch a; setfattr -n user.x -v 2 a; setfattr -n user.y -v 3 d; rm b",
        "truncate -s 1 b; ln -sf b link",
        "rm -r a b link pipe d",
    ):
        kept.shell(script)
        kept.restore("tag")
        assert kept.shell(look) == before


def test_apply_after_a_restore_takes_what_the_snapshot_had(kept: Kept) -> None:
    kept.shell("echo good >edited")
    kept.snapshot("good")
    kept.shell("echo bad >edited; rm removed")
    kept.restore("good")
    kept.stop()
    apply(kept.box)
    assert (kept.box.work / "edited").read_text() == "good\n"
    assert (kept.box.work / "removed").exists()


def test_snapshot_keeps_its_own_files_after_an_apply(box: Box) -> None:
    kept = Kept(box)
    kept.shell("echo old >file")
    kept.snapshot("old")
    kept.shell("echo new >file")
    apply(box)
    with kept.running():
        kept.restore("old")
        assert kept.shell("cat file") == "old\n"
    assert (box.work / "file").read_text() == "new\n"


def test_write_through_mounts_are_left_as_they_are(box: Box) -> None:
    shared = box.folder("shared")
    with Kept(box, "k", "--rw", f"{shared}:/shared").running() as kept:
        kept.snapshot("tag")
        kept.shell("echo stays >/shared/file; touch goes")
        kept.restore("tag")
        assert kept.shell("cat /shared/file; ls") == "stays\n"


def test_snapshot_copies_nothing_and_removal_frees_what_only_it_had(kept: Kept) -> None:
    for number in "123":
        kept.shell(f"printf {number} >changing; test -e same || printf same >same")
        kept.snapshot(number)
    kept.shell("printf 4 >changing")
    assert kept.bodies() == [b"1", b"2", b"3", b"4", b"same"]
    kept.remove_snapshot("2")
    assert kept.bodies() == [b"1", b"3", b"4", b"same"]
    kept.restore("1")
    assert kept.bodies() == [b"1", b"3", b"same"]
    kept.remove_snapshot("3")
    kept.remove_snapshot("1")
    assert (kept.bodies(), kept.segments(), kept.tags()) == ([b"1", b"same"], ["0"], [])
    kept.shell("printf 5 >>changing; rm same")
    assert kept.bodies() == [b"15"]


def test_what_a_snapshot_writes_does_not_grow_with_what_earlier_ones_hold(kept: Kept) -> None:
    kept.shell("mkdir many; cd many; seq 2000 | xargs touch")
    kept.snapshot("many")
    kept.shell("for n in $(seq 10); do echo changed >many/$n; done")
    kept.snapshot("few")
    first, second = ((kept.folder / "history" / name).stat() for name in kept.segments())
    assert second.st_size < first.st_size / 50
    assert second.st_blocks * 512 <= 16384
    assert len(kept.bodies()) == 2010


def test_fork_is_whole_and_apart_when_its_origin_has_gone(kept: Kept) -> None:
    kept.shell("echo 1 >>edited; echo 1 >~/note; echo 1 >shared")
    kept.snapshot("early")
    kept.shell("rm removed")
    kept.snapshot("tag")
    look = kept.shell(LOOK)
    with Kept(kept.box, "fork").running("--from", "k:tag") as fork:
        kept.shell("echo origin >>edited")
        assert fork.shell(LOOK) == look
        fork.shell("echo fork >>shared")
        assert kept.shell("cat shared") == kept.shell_in_snapshot("tag", "cat shared") == "1\n"
        kept.stop()
        output_of(kept.box.command("rm", "k"))
        fork.shell("echo 1 >shared")
        assert fork.shell(LOOK) == look
    assert (fork.shell(LOOK), fork.tags()) == (look, [])
    assert "removed" in output_of(kept.box.command("diff", "fork"))


def test_fork_leaves_the_times_of_its_origin_alone(kept: Kept) -> None:
    kept.shell("echo text >file")
    kept.snapshot("tag")
    before = kept.shell("stat -c '%i %y %z' file")
    assert kept.shell_in_snapshot("tag", "stat -c '%i %y %z' file") == before
    assert kept.shell("stat -c '%i %y %z' file") == before


def test_fork_has_the_policy_of_its_origin_and_flags_add_to_it(box: Box) -> None:
    plant(box, box.work, {"first": "", "second": "", "third": ""})
    kept = Kept(box, "k", "--hide", "first")
    kept.shell(":")
    kept.snapshot("tag")
    elsewhere = box.folder("elsewhere")
    assert (
        shell(box, "ls", "--from", "k:tag", "--keep", "fork", "--hide", "second", cwd=elsewhere) == "third\n"
    )
    assert Kept(box, "fork").shell("ls") == "third\n"


def test_tmp_is_in_snapshots_but_does_not_outlast_a_stop(any_box: Box) -> None:
    look = "cat /tmp/a/file /var/tmp/file 2>/dev/null || echo none"
    with Kept(any_box).running() as kept:
        kept.shell("mkdir /tmp/a; echo 1 >/tmp/a/file; echo 2 >/var/tmp/file")
        kept.snapshot("tag")
        kept.shell("rm -r /tmp/a; echo 3 >/var/tmp/file")
        kept.restore("tag")
        assert kept.shell(look) == kept.shell_in_snapshot("tag", look) == "1\n2\n"
    assert kept.shell(look) == "none\n"
    kept.restore("tag")
    assert kept.shell(look) == "1\n2\n"
    with kept.running():
        assert kept.shell(look) == "none\n"
        kept.restore("tag")
        assert kept.shell(look) == "1\n2\n"
    kept.remove_snapshot("tag")
    assert kept.bodies() == []


def test_sandbox_with_no_name_takes_snapshots_and_forks(any_box: Box) -> None:
    origin = serve(any_box, no_workspace=True)
    origin.output("echo 1 | tee /tmp/file file ~/file")
    first, second = origin.call(snapshot={}), origin.call(snapshot={})
    assert list(origin.call(list_snapshots={}).snapshots) == [first, second]
    for request, number in (
        ({"snapshot": {"tag": first.tag}}, errno.EEXIST),
        ({"restore": {"tag": "no"}}, errno.ENOENT),
        ({"restore": {}}, errno.EINVAL),
    ):
        with pytest.raises(Failure) as failure:
            origin.call(**request)
        assert failure.value.number == number
    origin.output("rm /tmp/file file; echo 2 >>~/file")
    fork = serve(any_box, no_workspace=True, **{"from": first.source})
    origin.call(restore={"tag": second.tag})
    assert origin.output("cat /tmp/file file ~/file") == "1\n1\n1\n"
    origin.process.communicate()
    assert fork.output("cat /tmp/file file ~/file") == "1\n1\n1\n"
    fork.process.communicate()
    assert "has ended" in error_of(any_box.run("--from", first.source, "true"))
    assert os.listdir(any_box.state / "runs") == os.listdir(any_box.state / "sandboxes") == []


def test_long_chain_of_snapshots_is_cut_and_each_stays_whole(box: Box) -> None:
    client = serve(box)
    client.output("echo first >first; mkdir d; setfattr -n user.a -v 1 d")
    for number in range(300):
        client.write("file", str(number).encode())
        client.call(snapshot={"tag": str(number)})
    for number in (0, 299, 150, 280, 1):
        client.call(restore={"tag": str(number)})
        assert client.output("cat first file; getfattr --only-values -n user.a d") == f"first\n{number}1"
    client.call(restore={"tag": "299"})
    for number in reversed(range(299)):
        client.call(remove_snapshot={"tag": str(number)})
    (run,) = (box.state / "runs").iterdir()
    assert len(os.listdir(run / "history")) < 100
    assert sorted(path.read_text() for path in (run / "files").iterdir() if path.stat().st_size < 9) == [
        "299",
        "first\n",
    ]


def test_mistakes_are_named_and_change_nothing(kept: Kept) -> None:
    kept.shell("echo saved >file")
    kept.snapshot("tag")
    kept.shell("echo unsaved >file")
    for arguments, words in (
        (["snapshot", "k", "tag"], "has a snapshot tag already"),
        (["snapshot", "k", "../tag"], "cannot name a snapshot"),
        (["snapshot", "k", ""], "cannot name a snapshot"),
        (["snapshot", "k"], "usage"),
        (["snapshot", "none", "tag"], "no sandbox is named none"),
        (["snapshots", "none"], "no sandbox is named none"),
        (["restore", "k", "other"], "has no snapshot other"),
        (["rm", "k:other"], "has no snapshot other"),
        (["rm", "k:"], "cannot name a snapshot"),
        (["run", "--from", "k", "true"], "expected NAME:TAG"),
        (["run", "--from", "../k:tag", "true"], "expected NAME:TAG"),
        (["run", "--from", "none:tag", "true"], "no sandbox is named none"),
        (["start", "new", "--from", "k:other"], "has no snapshot other"),
        (["start", "new", "--from", "k:tag", "--ro", "/no/such/folder"], "No such file"),
        (["run", "--keep", "k", "--from", "k:tag", "true"], "exists already"),
    ):
        assert words in error_of(kept.box.command(*arguments)), arguments
    assert (kept.shell("cat file"), kept.tags()) == ("unsaved\n", ["tag"])
    assert os.listdir(kept.box.state / "sandboxes") == ["k"]


@pytest.mark.parametrize("damage", ["flipped", "cut", "missing"])
def test_damaged_snapshot_is_refused_and_harms_no_other(kept: Kept, damage: str) -> None:
    for tag in ("good", "bad"):
        kept.shell(f"echo {tag} >file")
        kept.snapshot(tag)
    kept.restore("good")
    kept.shell("echo unsaved >file")
    segment = kept.folder / "history" / os.readlink(kept.folder / "snapshots/bad")
    whole = segment.read_bytes()
    segment.unlink()
    if damage != "missing":
        segment.write_bytes(whole[:-1] + (b"" if damage == "cut" else bytes([whole[-1] ^ 0x40])))
    for arguments in (["restore", "k", "bad"], ["run", "--from", "k:bad", "true"]):
        assert str(segment) in error_of(kept.box.command(*arguments))
    assert kept.shell("cat file") == "unsaved\n"
    assert b"bad\n" in kept.bodies()
    kept.remove_snapshot("bad")
    assert kept.bodies() == [b"good\n", b"unsaved\n"]


@pytest.mark.parametrize("runs_first", [False, True])
def test_sandbox_kept_before_there_were_snapshots_opens_and_takes_them(box: Box, runs_first: bool) -> None:
    """The folder is what an earlier trapbox left, byte for byte. Never make it again."""
    shutil.copytree(Path(__file__).with_name("kept-in-format-1"), box.state / "sandboxes/k")
    (box.state / "sandboxes").chmod(0o700)
    look = """
        cat ~/note link/e/file /project/BSD; stat -c %h twin; getfattr --only-values -n user.a twin; echo
        ls; test -e /project/GPL-3; test ! -e /project/GPL-2
    """
    expected = "note\none\nmine\n2\nvalue\nd\nlink\ntwin\n"
    home = {"HOME": "/home/old"}
    if runs_first:
        assert shell(box, look, "--keep", "k", env=home) == expected
    output_of(box.command("snapshot", "k", "old"))
    assert shell(box, look, "--from", "k:old", env=home) == expected
    assert shell(box, f"{look} rm -r ./*; echo other >~/note", "--keep", "k", env=home) == expected
    output_of(box.command("restore", "k", "old"))
    assert shell(box, look, "--keep", "k", env=home) == expected
    # On any other machine than the one that made the folder, a mark says that the host's files have changed.
    changes = [line.partition("\t")[0] for line in diff(box)]
    assert [line[0] + line.rpartition("/")[2] for line in changes] == ["MBSD", "DGPL-2"]
