"""--ro, --rw, --cow and --tmp."""

from pathlib import Path

import pytest

from cli.checks import errno_of, files_in, plant, shell
from support import Box

FILES = {"file": "old\n", "inner/file": "inner\n"}
CHANGE = "cd /data; echo new >>file; mv inner renamed; echo added >added; cat file renamed/file added"
KINDS = ["--ro", "--rw", "--cow"]


def make_data(box: Box) -> Path:
    return plant(box, box.folder("data"), FILES)


@pytest.mark.parametrize("kind", KINDS)
def test_folder_appears_at_its_own_path(box: Box, kind: str) -> None:
    data = make_data(box)
    assert shell(box, f"cat {data}/file {data}/inner/file", kind, data) == "old\ninner\n"


@pytest.mark.parametrize("kind", KINDS)
def test_folder_appears_only_at_the_guest_path(box: Box, kind: str) -> None:
    data = make_data(box)
    script = f"ls /new /new/place; test ! -e {data}"
    assert shell(box, script, kind, f"{data}:/new/place") == "/new:\nplace\n\n/new/place:\nfile\ninner\n"


def test_relative_host_path_starts_at_the_current_folder(box: Box) -> None:
    make_data(box)
    assert shell(box, "cat /data/file", "--ro", "../data:/data") == "old\n"


@pytest.mark.parametrize(
    "change",
    [
        "open('/data/file', 'a')",
        "open('/data/added', 'w')",
        "os.truncate('/data/file', 0)",
        "os.unlink('/data/file')",
        "os.rename('/data/file', '/data/renamed')",
        "os.mkdir('/data/folder')",
        "os.symlink('file', '/data/link')",
        "os.chmod('/data/file', 0o600)",
        "os.utime('/data/file')",
    ],
)
def test_read_only_mount_refuses_changes(box: Box, change: str) -> None:
    data = make_data(box)
    assert errno_of(box, change, "--ro", f"{data}:/data") == "EROFS"
    assert files_in(data) == FILES


def test_write_through_mount_changes_the_host(any_box: Box) -> None:
    data = make_data(any_box)
    assert shell(any_box, CHANGE, "--rw", f"{data}:/data") == "old\nnew\ninner\nadded\n"
    assert files_in(data) == {"file": "old\nnew\n", "renamed/file": "inner\n", "added": "added\n"}
    assert (data / "added").stat().st_uid == any_box.uid


def test_copy_on_write_mount_leaves_the_host_alone(any_box: Box) -> None:
    data = make_data(any_box)
    assert shell(any_box, CHANGE, "--cow", f"{data}:/data") == "old\nnew\ninner\nadded\n"
    assert files_in(data) == FILES


def test_tmp_is_empty_and_writable(box: Box) -> None:
    script = "cd /new/place; ls -A; echo written >file; cat file"
    assert shell(box, script, "--tmp", "/new/place") == "written\n"


@pytest.mark.parametrize("kind", KINDS)
def test_single_file_comes_without_its_neighbours(box: Box, kind: str) -> None:
    data = make_data(box)
    assert shell(box, f"ls -A {data}; cat {data}/file", kind, data / "file") == "file\nold\n"


def test_read_only_file_refuses_writes(box: Box) -> None:
    data = make_data(box)
    assert errno_of(box, "open('/setting', 'a')", "--ro", f"{data}/file:/setting") == "EROFS"


@pytest.mark.parametrize(("kind", "on_host"), [("--rw", "old\nnew\n"), ("--cow", "old\n")])
def test_single_file_can_be_written(box: Box, kind: str, on_host: str) -> None:
    data = make_data(box)
    assert shell(box, "echo new >>/setting; cat /setting", kind, f"{data}/file:/setting") == "old\nnew\n"
    assert (data / "file").read_text() == on_host


@pytest.mark.parametrize("deepest_first", [False, True])
def test_deepest_mount_wins_in_either_order(box: Box, deepest_first: bool) -> None:
    data = make_data(box)
    outer, inner = ["--ro", str(data)], ["--rw", f"{data}/inner"]
    options = inner + outer if deepest_first else outer + inner
    assert errno_of(box, f"open('{data}/file', 'w')", *options) == "EROFS"
    shell(box, f"echo changed >{data}/inner/file", *options)
    assert files_in(data) == {"file": "old\n", "inner/file": "changed\n"}


def test_read_only_mount_protects_part_of_a_writable_one(box: Box) -> None:
    data = make_data(box)
    assert errno_of(box, f"open('{data}/inner/file', 'w')", "--rw", data, "--ro", data / "inner") == "EROFS"


def test_tmp_covers_part_of_a_mount(box: Box) -> None:
    data = make_data(box)
    script = "cd /data/inner; touch added; ls; cat ../file"
    assert shell(box, script, "--rw", f"{data}:/data", "--tmp", "/data/inner") == "added\nold\n"
    assert files_in(data) == FILES


def test_mount_of_the_workspace_replaces_the_default(box: Box) -> None:
    shell(box, "echo written >file", "--rw", ".")
    assert files_in(box.work) == {"file": "written\n"}


def test_write_shows_at_once_through_a_second_mount(box: Box) -> None:
    data = make_data(box)
    script = "test ! -e /second/added; echo new >/data/added; cat /second/added"
    assert shell(box, script, "--rw", f"{data}:/data", "--ro", f"{data}:/second") == "new\n"


def test_link_in_the_workspace_can_be_mounted_by_its_name(box: Box) -> None:
    (box.work / "link").symlink_to(make_data(box))
    assert shell(box, "cat link/file", "--ro", "link") == "old\n"


def test_link_cannot_smuggle_in_a_folder_of_secrets(box: Box) -> None:
    plant(box, box.home, {".ssh/config": "canary"})
    (box.work / "data").symlink_to(box.home / ".ssh")
    result = box.run("--ro", "data", "cat", "data/config")
    assert (result.returncode, result.stdout) == (125, "")
    assert shell(box, "cat data/config", "--ro", box.home / ".ssh") == "canary"


def test_link_in_a_checkout_cannot_aim_a_write_through_mount(box: Box) -> None:
    data = make_data(box)
    (box.work / "dist").symlink_to(data)
    assert box.run("--rw", "dist", "rm", "dist/file").returncode == 125
    assert files_in(data) == FILES
    shell(box, "rm dist/file", "--rw", data)
    assert not (data / "file").exists()


def test_name_with_a_colon_can_be_mounted(box: Box) -> None:
    data = plant(box, box.folder("12:30"), FILES)
    assert shell(box, f"cat {data}/file /data/file", "--ro", data, "--ro", f"{data}:/data") == "old\nold\n"


def test_state_and_the_hosts_proc_cannot_be_mounted(box: Box) -> None:
    for host in (box.state, "/proc"):
        result = box.run("--ro", f"{host}:/data", "echo", "ran")
        assert (result.returncode, result.stdout) == (125, "")
