"""--keep, ls and rm, and what runs leave in the state directory."""

import os
import pty
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

from cli.checks import output_of, own_lines, plant, shell
from overlay.steps import apply, commit_all, diff, error_of, keep, natively, tree_of
from support import Box


def names_listed(box: Box) -> list[str]:
    return [line.split()[0] for line in output_of(box.command("ls")).splitlines()[1:]]


def start_waiting(box: Box, script: str, *options: str) -> "subprocess.Popen[str]":
    """Returns once the script has run. The sandbox then stays until its stdin is closed."""
    process = box.popen(*options, "--", "sh", "-ec", f"{script}; echo ready; cat", stdin=subprocess.PIPE)
    assert process.stdout and process.stdout.readline() == "ready\n"
    return process


def on_a_terminal(box: Box, script: str) -> str:
    """What trapbox says on a stderr that is a terminal."""
    ours, theirs = pty.openpty()
    with open(ours, "rb", buffering=0) as screen, open(theirs, "wb", buffering=0) as terminal:
        assert box.run("--", "sh", "-ec", script, stderr=terminal).returncode == 0
        terminal.write(b"end")
        text = b""
        while not text.endswith(b"end"):
            text += screen.read(4096)
    return text.decode().removesuffix("end")


def test_removing_everything_leaves_the_repository_as_it_was(any_box: Box) -> None:
    plant(any_box, any_box.work, {"a": "1", "d/e/b": "2", "run.sh": "#!/bin/sh\n"})
    natively(any_box, "ln -s a link; ln a twin")
    commit_all(any_box)
    before = tree_of(any_box.work, exact=True)
    assert shell(any_box, "rm -rf ./* .git; ls -A") == ""
    assert tree_of(any_box.work, exact=True) == before


def test_changes_and_home_go_on_in_the_next_run_but_tmp_does_not(any_box: Box) -> None:
    plant(any_box, any_box.work, {"old": "1\n", "gone": "", "d/f": "moved\n"})
    keep(any_box, "echo 2 >>old; rm gone; mv d e; echo mine >~/note; touch /tmp/scratch")
    assert (
        keep(any_box, "ls; cat old e/f ~/note; ls -A /tmp | grep scratch || :")
        == "e\nold\n1\n2\nmoved\nmine\n"
    )
    assert shell(any_box, "ls") == "d\ngone\nold\n"


def test_policy_and_workspace_are_kept(box: Box) -> None:
    data = plant(box, box.folder("data"), {"file": "data\n"})
    plant(box, box.work, {"private": "", "public": ""})
    keep(box, ":", "--ro", f"{data}:/data", "--hide", "private")
    assert keep(box, f"cat /data/file; ls {box.work}", cwd=box.folder("elsewhere")) == "data\npublic\n"


def test_values_of_variables_are_never_stored(box: Box) -> None:
    output = keep(
        box, "echo $GIVEN $PASSED", "-e", "GIVEN=canary-1", "-e", "PASSED", env={"PASSED": "canary-2"}
    )
    assert output == "canary-1 canary-2\n"
    stored = b"".join(path.read_bytes() for path in box.state.rglob("*") if path.is_file())
    assert bytes(box.work) in stored
    assert b"canary-" not in stored


def test_one_line_counts_the_changes(box: Box) -> None:
    plant(box, box.work, {"a": "", "b": "", ".gitignore": "*.o\n"})
    script = ["--", "sh", "-c", "echo >a; rm b; touch c d x.o ~/not-counted"]
    counts = "trapbox: 5 changes (2 added, 1 modified, 1 deleted, 1 ignored by git)"
    assert box.run(*script).stderr == f"{counts}, dropped; --keep NAME keeps them\n"
    assert box.run("--keep", "k", *script).stderr == f"{counts}; see trapbox diff k\n"
    assert box.run("--quiet", *script).stderr == ""
    assert box.run("--", "sh", "-c", "touch new; rm new; cat a >>b").stderr == ""


def test_ls_and_rm(box: Box) -> None:
    assert output_of(box.command("ls")) == ""
    keep(box, "head -c 2M /dev/urandom >big")
    shell(box, ":", "--keep", "another")
    assert names_listed(box) == ["another", "k"]
    assert re.search(
        rf"^k +kept +20\d\dK( +-){{3}} +\S+ +{box.work}$", output_of(box.command("ls")), re.MULTILINE
    )
    output_of(box.command("rm", "k"))
    assert names_listed(box) == ["another"]
    assert "no sandbox is named k" in error_of(box.command("rm", "k", "another"))
    assert [path for path in box.state.rglob("*") if path.parent != box.state] == []


@pytest.mark.parametrize("name", ["", ".", "..", "../runs", "a/b", "x" * 65, "new\nline"])
def test_bad_names_are_refused(box: Box, name: str) -> None:
    for arguments in (["run", f"--keep={name}", "true"], ["diff", name], ["apply", name], ["rm", name]):
        assert error_of(box.command(*arguments))
    assert names_listed(box) == []


def test_run_that_never_starts_leaves_no_sandbox(box: Box) -> None:
    error_of(box.run("--keep", "k", "--ro", "/no/such/folder", "true"))
    assert names_listed(box) == []


def test_second_user_of_a_name_is_turned_away(box: Box) -> None:
    first = start_waiting(box, "echo first >file", "--keep", "k")
    for arguments in (["run", "--keep", "k", "touch", "second"], ["apply", "k"], ["rm", "k"]):
        assert "in use" in error_of(box.command(*arguments))
    assert "running" in output_of(box.command("ls"))
    assert diff(box) == ["A file"]
    first.communicate()
    assert keep(box, "cat *") == "first\n"


def test_racing_runs_on_one_name_each_finish_or_do_nothing(box: Box) -> None:
    runs = [box.popen("--keep", "k", "sh", "-c", f"mkdir {n}; echo {n} >>log") for n in range(8)]
    statuses = [run.wait() for run in runs]
    assert 0 in statuses and set(statuses) <= {0, 125}
    finished = [str(n) for n, status in enumerate(statuses) if status == 0]
    assert keep(box, "sort log; ls").split() == [*finished, *finished, "log"]


def test_later_run_cleans_up_after_a_killed_one_and_spares_a_live_one(box: Box) -> None:
    live = start_waiting(box, "echo live >/tmp/file")
    for options in ([], ["--keep", "k"]):
        killed = start_waiting(box, "echo killed >/tmp/file; echo kept >file", *options)
        killed.send_signal(signal.SIGKILL)
        killed.communicate()
    shell(box, ":")
    left = b"".join(path.read_bytes() for path in (box.state / "runs").rglob("*") if path.is_file())
    assert b"live" in left and b"killed" not in left
    assert keep(box, "cat file") == "kept\n"
    live.communicate()
    assert list((box.state / "runs").iterdir()) == []


def test_run_on_a_terminal_can_be_reviewed_afterwards(box: Box) -> None:
    plant(box, box.work, {"old": "1\n"})
    name = on_a_terminal(box, "echo 2 >>old").split("trapbox diff ")[1].strip()
    assert output_of(box.command("diff", name)) == f"M {box.work}/old\n"
    output_of(box.command("apply", name))
    assert (box.work / "old").read_text() == "1\n2\n"
    assert on_a_terminal(box, "cat old >/tmp/copy") == ""
    assert names_listed(box) == [name]


def test_five_newest_terminal_runs_stay_for_a_day(box: Box) -> None:
    names = [on_a_terminal(box, "touch file").split()[-1] for _ in range(7)]
    assert names_listed(box) == sorted(names[2:])
    shell(box, ":", "--keep", names[2])
    yesterday = time.time() - 25 * 3600
    for name in names[2:4]:
        os.utime(box.state / "sandboxes" / name / "manifest", (yesterday, yesterday))
    shell(box, ":")
    assert names_listed(box) == sorted([names[2], *names[4:]])


def test_state_directory_is_chosen_in_order(box: Box) -> None:
    xdg, tmp = box.folder("xdg"), box.folder("tmp")
    cases: list[tuple[dict[str, str | None], Path]] = [
        ({"XDG_STATE_HOME": str(xdg)}, xdg / "trapbox"),
        ({}, box.home / ".local/state/trapbox"),
        ({"HOME": None}, tmp / f"trapbox-{box.uid}"),
    ]
    for variables, expected in cases:
        keep(box, ":", env={"TRAPBOX_STATE": None, "TMPDIR": str(tmp), **variables})
        assert (expected / "sandboxes/k").is_dir()
        assert expected.stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("plant_command", ["ln -s {other} {path}", "mkdir -m 777 {path}", "touch {path}"])
def test_folder_planted_in_tmp_is_not_used(box: Box, plant_command: str) -> None:
    tmp, other = box.folder("tmp"), box.folder("other")
    natively(box, plant_command.format(other=other, path=tmp / f"trapbox-{box.uid}"))
    result = box.run("true", env={"TRAPBOX_STATE": None, "HOME": None, "TMPDIR": str(tmp)})
    assert "set TRAPBOX_STATE" in error_of(result)
    assert list(other.iterdir()) == []


def test_state_is_hidden_inside_a_mount_and_cannot_be_mounted(box: Box) -> None:
    inside = {"TRAPBOX_STATE": str(box.work / "state")}
    assert keep(box, "ls -A; mkdir state; touch state/planted", env=inside) == ""
    assert "left out" in own_lines(box.command("apply", "k", env=inside))
    assert sorted(os.listdir(box.work / "state")) == ["charters", "runs", "sandboxes"]
    assert "state" in error_of(box.run("--ro", f"{box.state}/sandboxes:/s", "true"))
    assert "state" in error_of(box.run("true", cwd=box.state / "sandboxes"))


def test_state_cannot_be_swapped_through_a_write_through_mount(box: Box) -> None:
    state = box.work / "cache/state"
    script = "mv cache moved || :; mkdir -p cache/state/sandboxes/planted || :"
    shell(box, script, "--rw", box.work, env={"TRAPBOX_STATE": str(state)})
    assert os.listdir(state / "sandboxes") == []
    shell(box, script, "--rw", box.work)
    assert os.listdir(state / "sandboxes") == ["planted"]


@pytest.mark.parametrize("file", ["manifest", "journal"])
def test_newer_or_damaged_state_is_refused_and_left_alone(box: Box, file: str) -> None:
    keep(box, "echo text >file")
    path = box.state / "sandboxes/k" / file
    good = path.read_bytes()
    start = good.index(b"\n") + 1
    damaged = good[: start + 4] + b"\xff" * 12 + good[start + 16 :] if file == "journal" else good[:-3]
    for contents, word in ((good[: start - 2] + b"9" + good[start - 1 :], "newer"), (damaged, "damaged")):
        path.write_bytes(contents)
        for arguments in (["run", "--keep", "k", "true"], ["diff", "k"], ["apply", "k"]):
            assert word in error_of(box.command(*arguments))
        assert path.read_bytes() == contents
    path.write_bytes(good)
    apply(box)
    assert (box.work / "file").read_text() == "text\n"
