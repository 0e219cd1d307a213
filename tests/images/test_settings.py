"""An image's Env, WorkingDir, User, Entrypoint and Cmd apply as in Docker, and flags override them."""

import pytest

from cli.checks import output_of, plant, shell
from images.layers import busybox, file, folder, layer, symlink, whiteout
from images.layouts import Layout
from images.steps import inside, refusal
from support import Box

BOTH = {"Entrypoint": ["echo", "entry"], "Cmd": ["default"]}
WHO = "echo $(id -u) $(id -g) $(id -G | sed 's/ /\\n/g' | sort -nu) $HOME"


@pytest.mark.parametrize(
    ("settings", "arguments", "expected"),
    [
        ({"Cmd": ["echo", "default"]}, [], "default"),
        ({"Cmd": ["echo", "default"], "Entrypoint": None}, ["--", "echo", "given"], "given"),
        ({"Cmd": ["echo", "default"], "Entrypoint": [""]}, [], "default"),
        (BOTH, [], "entry default"),
        (BOTH, ["--", "given"], "entry given"),
        (BOTH, ["--entrypoint", "echo"], ""),
        (BOTH, ["--entrypoint", "echo", "--", "given"], "given"),
        (BOTH, ["--entrypoint", "", "--", "echo", "given"], "given"),
    ],
)
def test_command(box: Box, layout: Layout, settings: dict, arguments: list[str], expected: str) -> None:
    assert output_of(box.run("--image", layout.with_shell(**settings).ref, *arguments)) == f"{expected}\n"


def test_no_command_and_a_missing_one(box: Box, layout: Layout) -> None:
    assert "the image has none" in refusal(box.run("--image", layout.with_shell().ref))
    assert "no command" in refusal(box.run("--image", layout.with_shell(**BOTH).ref, "--entrypoint", ""))
    assert box.run("--image", layout.with_shell(Cmd=["python3"]).ref).returncode == 127


def test_variables(box: Box, layout: Layout) -> None:
    program = file("opt/bin/own", '#!/bin/sh\necho "$A|$B|$C|$LANG|$PRIVATE"', mode=0o755)
    made = layout.with_shell(program, Env=["PATH=/opt/bin:/bin", "A=1", "A=x=y z", "B=2", "C=", "odd"])
    result = box.run("--image", made.ref, "-e", "B=given", "--", "own", env={"PRIVATE": "canary"})
    assert output_of(result) == "x=y z|given|||\n"


def test_first_folder(box: Box, layout: Layout) -> None:
    assert inside(box, layout.with_shell().ref, "pwd") == "/\n"
    ref = layout.with_shell(folder("app"), WorkingDir="/app").ref
    assert (inside(box, ref, "pwd"), inside(box, ref, "pwd", "-w", "/etc")) == ("/app\n", "/etc\n")
    assert inside(box, layout.with_shell(WorkingDir="/not/there").ref, "pwd") == "/not/there\n"


def test_with_a_workspace_the_command_starts_there(box: Box, layout: Layout) -> None:
    plant(box, box.work, {"job": "mine\n"})
    options = ("--image", layout.with_shell(WorkingDir="/etc").ref, "--workspace", box.work)
    assert shell(box, "pwd; cat job; echo changed >job", *options) == f"{box.work}\nmine\n"
    assert (box.work / "job").read_text() == "mine\n"


@pytest.mark.parametrize(
    ("of_image", "given", "expected"),
    [
        ("", None, "0 0 0 /root"),
        ("ann", None, "1001 1002 29 50 1002 /home/ann"),
        ("1001", None, "1001 1002 29 50 1002 /home/ann"),
        ("ann:video", None, "1001 44 44 /home/ann"),
        ("ann", "root", "0 0 0 /root"),
        ("", "ann", "1001 1002 29 50 1002 /home/ann"),
        ("", "1001", "1001 1002 29 50 1002 /home/ann"),
        ("", "ann:7", "1001 7 7 /home/ann"),
        ("nobody-here", "0:staff", "0 50 50 /root"),
    ],
)
def test_user(box: Box, layout: Layout, of_image: str, given: str | None, expected: str) -> None:
    options = ("--user", given) if given else ()
    assert inside(box, layout.with_shell(User=of_image).ref, WHO, *options) == f"{expected}\n"


def test_unknown_names(box: Box, layout: Layout) -> None:
    run = ("--image", layout.with_shell(User="bob", Cmd=["true"]).ref)
    assert "no user bob" in refusal(box.run(*run))
    assert "no group wheel" in refusal(box.run(*run, "--user", "ann:wheel"))


def test_an_image_with_no_accounts(box: Box, layout: Layout) -> None:
    ref = layout.with_shell(*map(whiteout, ("etc", "root", "tmp"))).ref
    assert inside(box, ref, "id -u; touch /tmp/file; grep -c localhost /etc/hosts") == "0\n2\n"
    assert inside(box, ref, "id -u; touch /tmp/file ~/file", "--user", "5") == "5\n"


def test_accounts_are_the_top_layers_even_behind_a_link(box: Box, layout: Layout) -> None:
    top = layer(file("accounts", "eve:x:9:9::/tmp:/bin/sh\n"), symlink("etc/passwd", "/accounts"))
    assert inside(box, layout.add(busybox(), top, User="eve").ref, WHO) == "9 9 9 /tmp\n"


def test_recorded_owners_decide_what_a_user_may_do(any_box: Box, layout: Layout) -> None:
    made = layout.with_shell(
        file("private", "private\n", mode=0o600),
        file("staffs", "staffs\n", mode=0o640, gid=50),
        file("sealed", "sealed\n", mode=0),
        file("root/notes", "notes\n"),
    )
    script = "cat /private /staffs /sealed /root/notes 2>&- || :; touch /home/ann/a /etc/a 2>&- || echo no"
    assert inside(any_box, made.ref, script, "--user", "ann") == "staffs\nno\n"
    assert inside(any_box, made.ref, script) == "private\nstaffs\nsealed\nnotes\n"


def test_home_and_temporary_folders_are_the_images_own(box: Box, layout: Layout) -> None:
    plant(box, box.home, {"canary": ""})
    paths = ("root/.profile", "root/.ssh/id_rsa", "root/.netrc", "tmp/a", "run/b", "var/tmp/c", "etc/shadow")
    ref = layout.with_shell(*(file(path, f"{path}\n") for path in paths)).ref
    assert inside(box, ref, f"cat {' '.join(paths)}; test ! -e {box.home}").split() == list(paths)


def test_what_trapbox_supplies_replaces_the_images(box: Box, layout: Layout) -> None:
    made = layout.with_shell(
        symlink("etc/resolv.conf", "../run/missing"), file("etc/hosts", "stale"), file("dev/null", "stale")
    )
    script = "cat /dev/null; grep -q localhost /etc/hosts; test -f /etc/resolv.conf -a -d /proc/self/fd"
    assert inside(box, made.ref, script) == ""


def test_a_policy_file_names_a_layout_beside_it(box: Box) -> None:
    project = plant(
        box, box.folder("project"), {"policy.yaml": "image: oci:env\nuser: ann\nentrypoint: id\n"}
    )
    Layout(project / "env").with_shell()
    assert output_of(box.run("--policy", project / "policy.yaml", "--", "-un")) == "ann\n"


def test_the_callers_umask_does_not_apply(box: Box, layout: Layout) -> None:
    assert inside(box, layout.with_shell().ref, "umask", umask=0o077) == "0022\n"
