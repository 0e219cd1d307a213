"""The file requests, and diff and apply on a sandbox that is running."""

import errno
import os
import stat
from contextlib import suppress

import pytest

from cli.checks import files_in, output_of, plant
from control.client import Failure, serve
from support.waiting import wait_until


def errno_of(client, **request):
    with pytest.raises(Failure) as failure:
        client.call(**request)
    return errno.errorcode[failure.value.number]


@pytest.mark.parametrize("io", ["direct", "proxied"])
def test_the_guest_sees_each_request_at_once(box, io):
    plant(box, box.work, {"old": "host"})
    client = serve(box, io=io)
    look = "stat -c '%n %s %a' old new/* 2>&-; cat old"
    assert client.run(look).stdout == b"old 4 644\nhost"
    client.write("old", b" and more", append=True)
    client.write("new/file", b"12", parents=True, mode=0o600)
    assert client.output(look) == "old 13 644\nnew/file 2 600\nhost and more"
    client.call(rename={"path": b"new/file", "new_path": b"old"})
    client.call(make_link={"path": b"new/link", "target": b"../old"})
    client.call(set_attributes={"path": b"new/link", "set_mode": True, "mode": 0o750})
    assert client.output(look) == "old 2 750\nnew/link 6 777\n12"
    client.output("echo guest >old")
    assert client.read("new/link") == b"guest\n"
    client.call(remove={"path": b"new", "recursive": True})
    assert client.output("ls") == "old\n"
    assert files_in(box.work) == {"old": "host"}


def test_stat_and_list_describe_files(box):
    client = serve(box)
    client.output("mkdir d; seq 1000 | xargs touch; echo hi >f; ln -s f l")
    client.call(set_attributes={"path": b"f", "set_modified": True, "modified_ns": -1_500_000_000})
    entries = client.list(".")
    assert set(entries) == {b"d", b"f", b"l", *(b"%d" % number for number in range(1, 1001))}
    assert (entries[b"f"].size, entries[b"f"].uid, entries[b"f"].modified_ns) == (3, 1000, -1_500_000_000)
    assert stat.S_ISDIR(entries[b"d"].mode)
    assert client.call(stat={"path": b"l"}) == entries[b"f"]
    assert client.call(stat={"path": b"l", "no_follow": True}).link_target == b"f"
    assert client.list("d") == {}


def test_part_of_a_file_can_be_read(box):
    client = serve(box)
    client.write("f", b"0123456789")
    assert client.read("f", offset=2, length=3) == b"234"
    assert client.read("f", offset=8, length=2**64 - 1) == b"89"
    assert client.read("f", offset=2**64 - 1) == b""
    assert client.read("/proc/meminfo").startswith(b"MemTotal:")


def test_requests_have_the_guests_rights_and_errors(box):
    plant(box, box.work, {".env": "canary", "d/f": ""})
    client = serve(box)
    client.output("mkfifo fifo; ln -s loop loop; touch locked; chmod 0 locked; cp /bin/cat busy")
    client.read_until(client.launch("echo >line; exec ./busy line -", stdin=True))
    end = {"end": True}
    for request, expected in [
        ({"read_file": {"path": b".env"}}, "ENOENT"),
        ({"read_file": {"path": b"locked"}}, "EACCES"),
        ({"read_file": {"path": b"fifo"}}, "EINVAL"),
        ({"read_file": {"path": b"loop"}}, "ELOOP"),
        ({"read_file": {"path": b"d"}}, "EISDIR"),
        ({"read_file": {"path": b"d/f\0/x"}}, "EINVAL"),
        ({"read_file": {"path": b"x" * 5000}}, "ENAMETOOLONG"),
        ({"read_file": {"path": b"/proc/self/environ"}}, "ENOENT"),
        ({"write_file": {"path": b"/etc/new", "input": end}}, "EROFS"),
        ({"write_file": {"path": b"no/f", "input": end}}, "ENOENT"),
        ({"write_file": {"path": b"d/f/g/h", "input": end, "parents": True}}, "ENOTDIR"),
        ({"write_file": {"path": b"fifo", "input": end}}, "EINVAL"),
        ({"write_file": {"path": b"busy", "input": end}}, "ETXTBSY"),
        ({"list": {"path": b"d/f"}}, "ENOTDIR"),
        ({"make_folder": {"path": b"d"}}, "EEXIST"),
        ({"make_folder": {"path": b"d/f", "parents": True}}, "EEXIST"),
        ({"remove": {"path": b"d"}}, "ENOTEMPTY"),
        ({"remove": {"path": b"/tmp", "recursive": True}}, "EROFS"),
        ({"remove": {"path": b"/", "recursive": True}}, "EINVAL"),
        ({"rename": {"path": b"d", "new_path": b"/tmp/d"}}, "EXDEV"),
    ]:
        assert errno_of(client, **request) == expected, request
    client.call(make_folder={"path": b"d//e/", "parents": True})


def test_removing_a_tree_follows_no_link_and_minds_no_depth(box):
    kept = plant(box, box.folder("kept"), {"canary": "canary"})
    client = serve(box, rw=[kept])
    dig = f"import os\nfor _ in range(3000): os.mkdir('d'); os.chdir('d')\nos.symlink('{kept}', 'link')"
    client.output(["python3", "-ISc", dig])
    client.call(remove={"path": b"d", "recursive": True})
    assert client.list(".") == {}
    assert files_in(kept) == {"canary": "canary"}


def test_changes_are_applied_while_a_process_has_them_open(any_box):
    plant(any_box, any_box.work, {"edited": "old\n", "gone": ""})
    client = serve(any_box)
    writer = client.launch("rm gone; mkdir d; touch d/new; exec 3>edited; tee -a /dev/fd/3", stdin=True)
    client.send(writer, input={"data": b"one\n"})
    client.read_until(writer)
    wait_until(lambda: client.read("edited") == b"one\n")
    listed = [(change.status, os.path.basename(change.path)) for change in client.changes()]
    assert sorted(listed) == [("A", b"new"), ("D", b"gone"), ("M", b"edited")]
    assert b"-old\n+one\n" in client.finish(client.begin(diff={"patch": True})).stdout
    assert client.call(apply={"paths": [b"d"]}).count == 1
    assert client.call(apply={}).count == 2
    assert (files_in(any_box.work), client.changes()) == ({"edited": "one\n", "d/new": ""}, [])
    client.feed(writer, [b"two\n"])
    client.finish(writer)
    assert client.call(apply={}).count == 1
    assert files_in(any_box.work)["edited"] == "one\ntwo\n"
    assert (any_box.work / "d/new").stat().st_uid == any_box.uid


def test_root_gives_an_applied_file_the_owner_of_its_folder(box):
    if os.geteuid():
        pytest.skip("needs root")
    os.chown(box.work, 4321, 4321)
    client = serve(box)
    client.write("new", b"")
    client.call(apply={})
    assert (box.work / "new").stat().st_uid == 4321


def test_a_live_apply_refuses_conflicts_and_risks(box):
    plant(box, box.work, {"both": "old"})
    client = serve(box)
    client.output("echo guest >both; touch .envrc fine")
    (box.work / "both").write_text("the host's")
    marks = {
        os.path.basename(change.path): (change.conflict, bool(change.risk)) for change in client.changes()
    }
    assert marks == {b"both": (True, False), b".envrc": (False, True), b"fine": (False, False)}
    for request in ({}, {"overwrite": True}, {"allow_risky": [b".envrc"]}):
        with pytest.raises(Failure) as failure:
            client.call(apply=request)
        assert failure.value.kind == "REFUSED"
    assert files_in(box.work) == {"both": "the host's"}
    assert client.call(apply={"overwrite": True, "allow_risky": [b".envrc"]}).count == 3


def test_what_the_host_does_after_a_live_apply_is_not_undone(box):
    client = serve(box)
    client.output("mkdir d; echo guest >d/f")
    client.call(apply={})
    after = {"d/f": "edited on the host", "d/g": "made on the host"}
    plant(box, box.work, after)
    client.output("touch other")
    with suppress(Failure):
        client.call(apply={})
    assert after.items() <= files_in(box.work).items()


def test_the_verbs_diff_and_apply_work_on_a_started_sandbox(box, start):
    client = start(box, "s")
    client.output("mkdir d; echo 1 >d/a; echo 2 >d/b")
    assert output_of(box.command("diff", "s")) == f"A {box.work}/d/a\nA {box.work}/d/b\n"
    assert box.command("apply", "s", "d/a").stderr == "trapbox: applied 1 change\n"
    client.output("echo 3 >d/a")
    assert output_of(box.command("diff", "s")) == f"M {box.work}/d/a\nA {box.work}/d/b\n"
    output_of(box.command("stop", "s"))
    output_of(box.command("apply", "s"))
    assert files_in(box.work) == {"d/a": "3\n", "d/b": "2\n"}
