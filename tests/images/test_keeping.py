"""Kept and long-lived sandboxes on an image, with their snapshots and forks."""

from cli.checks import output_of, shell
from images.layers import file, folder, hard_link
from images.layouts import Layout
from images.steps import image, inside, refusal
from support import Box


def test_changes_owners_and_settings_are_kept(any_box: Box, layout: Layout) -> None:
    ref = layout.with_shell(file("a", "1\n", uid=5), file("gone"), Env=["A=b"], Cmd=["cat", "/a"]).ref
    changes = "echo 2 >>/a; rm /gone; chown ann /root; echo t >/tmp/t; echo h >~/h"
    inside(any_box, ref, changes, "--keep", "work")
    look = "stat -c %u /a /root; test ! -e /gone; cat /tmp/t ~/h; echo $A"
    assert shell(any_box, look, "--keep", "work") == "5\n1001\nt\nh\nb\n"
    assert output_of(any_box.run("--keep", "work")) == "1\n2\n"
    assert inside(any_box, ref, "cat /a /gone") == "1\n"


def test_it_stays_on_its_image_when_the_tag_moves(box: Box, layout: Layout, mock) -> None:
    layout.with_shell(file("which", "old"))
    inside(box, mock.ref, "true", "--keep", "work")
    new = layout.with_shell(file("which", "new"))
    image(box, "pull", mock.ref)
    for options in ((), ("--image", mock.ref), ("--pull", "always")):
        assert shell(box, "cat /which", "--keep", "work", *options) == "old"
    for other in (new.id, new.ref):
        assert "another" in refusal(box.run("--keep", "work", "--image", other, "--", "true"))
    refusal(box.run("--keep", "work", "--rootfs", box.work, "--", "true"))


def test_one_made_without_an_image_takes_none(box: Box, layout: Layout) -> None:
    shell(box, "true", "--keep", "work")
    assert "without an image" in refusal(box.run("--keep", "work", "--image", layout.add().ref, "--", "true"))


def test_hard_links_of_the_image_stay_one_file(box: Box, layout: Layout) -> None:
    ref = layout.with_shell(file("a", "1\n"), hard_link("sub/b", "a")).ref
    assert inside(box, ref, "echo 2 >>/a; cat /sub/b", "--keep", "work") == "1\n2\n"
    assert shell(box, "cat /sub/b; rm /a; stat -c %h /sub/b", "--keep", "work") == "1\n2\n1\n"


def test_a_moved_folder_keeps_its_owners(box: Box, layout: Layout) -> None:
    ref = layout.with_shell(folder("old", 0o2750, gid=6), file("old/a", uid=5, mode=0o4711)).ref
    look = "stat -c '%u:%g %a' /new /new/a"
    expected = "0:6 2750\n5:0 4711\n"
    assert inside(box, ref, f"mv /old /new; {look}", "--keep", "work") == expected
    assert shell(box, look, "--keep", "work") == expected


def test_start_exec_and_restore(any_box: Box, layout: Layout, start) -> None:
    made = layout.with_shell(User="ann", WorkingDir="/home/ann", Env=["A=b"], Entrypoint=["/missing"])
    start(any_box, "work", "--image", made.ref, "--no-workspace")

    def execute(script: str) -> str:
        return output_of(any_box.command("exec", "work", "--", "sh", "-ec", script))

    assert execute("echo 1 >n; echo $A $PWD $(id -Gn)") == "b /home/ann ann audio staff\n"
    output_of(any_box.command("snapshot", "work", "one"))
    execute("echo 2 >n")
    output_of(any_box.command("restore", "work", "one"))
    assert execute("cat n") == "1\n"


def test_forks_rest_on_the_same_image(box: Box, layout: Layout) -> None:
    old = layout.with_shell(file("which", "old\n"))
    inside(box, old.ref, "echo shared >/new", "--keep", "work")
    output_of(box.command("snapshot", "work", "ready"))
    new = layout.with_shell(file("which", "new\n"))
    image(box, "pull", new.ref)
    assert "another" in refusal(box.run("--from", "work:ready", "--image", new.id, "--", "true"))
    script = "echo $0 >>/new; cat /which /new"
    forks = {
        name: box.popen("--from", "work:ready", "--keep", name, "--", "sh", "-c", script, name)
        for name in "abc"
    }
    for name, fork in forks.items():
        assert fork.communicate()[0] == f"old\nshared\n{name}\n"
    output_of(box.command("rm", "work", "a", "b"))
    image(box, "prune", "--all")
    assert shell(box, "cat /which /new", "--keep", "c") == "old\nshared\nc\n"


def test_a_user_that_the_guest_has_added(box: Box, layout: Layout) -> None:
    add = "echo bob:x:7:8::/tmp:/bin/sh >>/etc/passwd; echo own:x:9:bob >>/etc/group"
    inside(box, layout.with_shell().ref, add, "--keep", "work")
    assert shell(box, "echo $(id -u) $(id -G) $HOME", "--keep", "work", "-u", "bob") == "7 8 9 44 50 /tmp\n"
