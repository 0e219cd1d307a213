"""Part of a diff, its counts and its status, apply --exclude, and revert: by command and by protocol."""

import errno
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from cli.checks import files_in, output_of, plant
from control.client import Client, Failure, serve
from overlay.steps import apply, commit_all, diff, error_of, keep, natively, tree_of
from support import Box

HOST_FILES = {"edited": "1\n2\n3\n", "gone": "1\n", "src/a": "a\n", "src/deep/b": "b\n", "src2/c": "c\n"}
EDITS = "sed -i 's/2/two\\nmore/' edited; rm gone; echo >>src/a; echo >>src/deep/b; echo >>src2/c; echo >new"
ALL_EDITS = ["M edited", "D gone", "A new", "M src/a", "M src/deep/b", "M src2/c"]


@dataclass
class Guest:
    box: Box
    is_running: bool

    def shell(self, script: str) -> str:
        if self.is_running:
            return output_of(self.box.command("exec", "k", "sh", "-ec", script))
        return keep(self.box, script)


@pytest.fixture(params=["stopped", "running"])
def guest(request: pytest.FixtureRequest, box: Box) -> Iterator[Guest]:
    """The sandbox k, over HOST_FILES and with no change yet."""
    plant(box, box.work, HOST_FILES)
    if request.param == "stopped":
        keep(box, ":")
        yield Guest(box, is_running=False)
        return
    output_of(box.command("start", "k"))
    yield Guest(box, is_running=True)
    output_of(box.command("stop", "k"))


def changes_in_json(box: Box, *options: str) -> dict[str, Any]:
    changes = json.loads(output_of(box.command("diff", "k", "--json", *options)))["changes"]
    return {os.path.relpath(change["path"], box.work): change for change in changes}


def counts_in_json(box: Box, *options: str) -> dict[str, tuple[int, int, bool]]:
    changes = changes_in_json(box, "--stat", *options)
    return {name: (c["lines_added"], c["lines_removed"], c["binary"]) for name, c in changes.items()}


def files_in_patch(patch: str) -> list[str]:
    return [line.rpartition(" b/")[2] for line in patch.splitlines() if line.startswith("diff --git ")]


def snapshot(box: Box, tag: str) -> None:
    output_of(box.command("snapshot", "k", tag))


def revert(box: Box, *paths: str | Path, **keywords: Any) -> None:
    before = tree_of(box.work, exact=True)
    output_of(box.command("revert", "k", *paths, **keywords))
    assert tree_of(box.work, exact=True) == before


def test_diff_of_paths(box: Box, guest: Guest) -> None:
    guest.shell(EDITS)
    assert diff(box, "src") == diff(box, "src/") == diff(box, "src", "src/a") == ["M src/a", "M src/deep/b"]
    assert diff(box, "new", f"{box.work}/gone") == ["D gone", "A new"]
    assert diff(box, ".") == ALL_EDITS
    assert list(changes_in_json(box, "src/deep")) == ["src/deep/b"]
    assert files_in_patch(output_of(box.command("diff", "k", "--patch", "src/deep"))) == ["src/deep/b"]


def test_paths_of_diff_start_at_the_current_folder(box: Box, guest: Guest) -> None:
    guest.shell(EDITS)
    listed = output_of(box.command("diff", "k", "a", "../new", cwd=box.work / "src"))
    assert listed == f"A {box.work}/new\nM {box.work}/src/a\n"


def test_path_with_no_change_lists_nothing(box: Box, guest: Guest) -> None:
    guest.shell("echo >new")
    for form in ("--all", "--patch", "--stat"):
        assert diff(box, "src", "ne", "missing", form) == []
    assert changes_in_json(box, "src") == {}


def test_diff_of_one_file_in_a_removed_folder(box: Box, guest: Guest) -> None:
    guest.shell("rm -r src")
    assert diff(box, "src/deep/b") == ["D src/deep/b"]


def test_exit_code_says_whether_anything_is_listed(box: Box, guest: Guest) -> None:
    def status(*options: str) -> int:
        return box.command("diff", "k", "--exit-code", *options).returncode

    assert status() == 0
    guest.shell("mkdir .git; touch .git/x")
    assert (status(), status("--all")) == (0, 1)
    guest.shell("echo >new")
    assert [status(form) for form in ("new", "--patch", "--json", "--stat", "src")] == [1, 1, 1, 1, 0]
    assert box.command("diff", "k", "--exit-code").stdout == f"A {box.work}/new\n"
    assert box.command("diff", "missing", "--exit-code").returncode == 125


def test_stat_is_a_table(box: Box, guest: Guest) -> None:
    guest.shell(f"{EDITS}; printf '\\0' >binary")
    *rows, total = diff(box, "--stat", "binary", "edited", "gone")
    cells = [(os.path.basename(name.strip()), rest.split()) for name, rest in (r.split("|") for r in rows)]
    assert cells == [("binary", ["Bin"]), ("edited", ["3", "++-"]), ("gone", ["1", "-"])]
    assert total == " 3 files changed, 2 insertions(+), 2 deletions(-)"


def test_stat_counts_as_git_does(box: Box, guest: Guest) -> None:
    script = f"{EDITS}; printf '\\0' >binary; printf x >unended; : >empty; ln -sf edited src/a"
    guest.shell(script)
    assert not {"lines_added", "lines_removed", "binary"} & set(changes_in_json(box)["edited"])
    counts = counts_in_json(box)
    commit_all(box)
    numstat = natively(box, f"{script}; git add -A; git diff --cached --numstat --no-renames")
    assert counts == {
        name: (0, 0, True) if added == "-" else (int(added), int(removed), False)
        for added, removed, name in map(str.split, numstat.splitlines())
    }


def test_stat_of_a_huge_sparse_file_is_quick(box: Box) -> None:
    keep(box, "truncate -s 10G holes")
    assert "| Bin" in output_of(box.command("diff", "k", "--stat", timeout=10))


def test_since_compares_with_the_snapshot(box: Box, guest: Guest) -> None:
    guest.shell("echo early >early; echo 1 >passing; echo 4 >>edited; rm gone; echo other >src/a")
    snapshot(box, "t")
    assert diff(box, "--since", "t", "--exit-code") == []
    guest.shell("echo late >late; rm passing; echo 5 >>edited; echo 1 >gone; echo a >src/a; rm -r src2")
    expected = ["M edited", "A gone", "A late", "D passing", "M src/a", "D src2/c"]
    assert diff(box, "--since", "t") == expected
    assert diff(box) == ["A early", "M edited", "A late", "D src2/c"]
    assert diff(box, "--since", "t", "early", "src") == ["M src/a"]
    assert [f"{c['status']} {name}" for name, c in changes_in_json(box, "--since", "t").items()] == expected
    assert counts_in_json(box, "--since", "t", "edited") == {"edited": (1, 0, False)}
    assert diff(box, "--since", "t", "--stat")[-1] == " 6 files changed, 4 insertions(+), 3 deletions(-)"
    assert box.command("diff", "k", "--since", "t", "--exit-code").returncode == 1


def test_patch_since_a_snapshot_follows_on_the_patch_up_to_it(box: Box, guest: Guest) -> None:
    copy = plant(box, box.folder("copy"), HOST_FILES)
    guest.shell(f"{EDITS}; printf '\\0one' >binary; mv src lib")
    first = output_of(box.command("diff", "k", "--patch"))
    snapshot(box, "t")
    guest.shell("printf '\\0two' >binary; echo again >>edited; mv lib/deep deep; rm new; chmod +x src2/c")
    second = output_of(box.command("diff", "k", "--patch", "--since", "t"))
    for patch in (first, second):
        output_of(box.native("git", "apply", input=patch, cwd=copy))
    apply(box)
    assert tree_of(copy) == tree_of(box.work)


def test_since_an_unknown_tag_is_an_error(box: Box, guest: Guest) -> None:
    assert "missing" in error_of(box.command("diff", "k", "--since", "missing", "--exit-code"))


@pytest.mark.parametrize(
    ("globs", "left"),
    [
        (["new"], ["A new"]),
        (["src"], ["M src/a", "M src/deep/b"]),
        (["deep/"], ["M src/deep/b"]),
        (["/b", "new/"], []),
        (["src*/?"], ["M src/a", "M src2/c"]),
        (["**/b", "g*"], ["D gone", "M src/deep/b"]),
        (["*"], ALL_EDITS),
    ],
)
def test_excluded_changes_stay_in_the_sandbox(
    box: Box, guest: Guest, globs: list[str], left: list[str]
) -> None:
    guest.shell(EDITS)
    apply(box, *(f"--exclude={glob}" for glob in globs))
    assert diff(box) == left
    on_host = files_in(box.work)
    untouched = [line for line in ALL_EDITS if on_host.get(line[2:]) == HOST_FILES.get(line[2:])]
    assert untouched == left
    apply(box)
    assert diff(box) == []


def test_globs_count_from_the_top_of_the_mount(box: Box, guest: Guest) -> None:
    guest.shell(EDITS)
    output_of(
        box.command("apply", "k", ".", "--exclude", "/src/a", "--exclude", "/deep", cwd=box.work / "src")
    )
    assert diff(box, "src") == ["M src/a"]
    assert diff(box, "new") == ["A new"]


def test_excluded_file_keeps_its_removed_folder_on_the_host(box: Box, guest: Guest) -> None:
    guest.shell("rm -r src")
    apply(box, "--exclude", "b")
    assert files_in(box.work / "src") == {"deep/b": "b\n"}
    assert diff(box) == ["D src/deep/b"]
    guest.shell("test ! -e src")


def test_excluded_risk_or_conflict_does_not_stop_the_rest(box: Box, guest: Guest) -> None:
    guest.shell("touch .envrc new; echo guest >edited")
    (box.work / "edited").write_text("the host's\n")
    apply(box, "--exclude", ".envrc", "--exclude", "edited")
    assert files_in(box.work) == {**HOST_FILES, "edited": "the host's\n", "new": ""}


def test_revert_shows_the_hosts_files_again(box: Box, guest: Guest) -> None:
    guest.shell(EDITS)
    revert(box, "edited", box.work / "gone", "new")
    assert guest.shell("cat edited gone; ls") == "1\n2\n3\n1\nedited\ngone\nsrc\nsrc2\n"
    assert diff(box) == ["M src/a", "M src/deep/b", "M src2/c"]
    revert(box, "deep", cwd=box.work / "src")
    assert diff(box) == ["M src/a", "M src2/c"]
    revert(box, ".")
    assert diff(box, "--all") == []


@pytest.mark.parametrize(
    "script",
    [
        "rm -r src",
        "rm -r src; echo >src",
        "rm -r src; ln -s src2 src",
        "rm -r src; mkdir src; echo >src/other",
        "chmod 700 src; chmod +x src/a; mkdir -p src/x/y; rm src/deep/b; mkdir src/deep/b",
    ],
)
def test_revert_of_a_folder(box: Box, guest: Guest, script: str) -> None:
    listing = "find . -printf '%p %M\\n' | sort; cat src/a src/deep/b"
    guest.shell(script)
    revert(box, "src")
    assert diff(box, "--all") == []
    assert guest.shell(listing) == natively(box, listing)


def test_revert_of_one_file_in_a_removed_folder(box: Box, guest: Guest) -> None:
    guest.shell("rm -r src")
    revert(box, "src/deep/b")
    assert guest.shell("find src; cat src/deep/b") == "src\nsrc/deep\nsrc/deep/b\nb\n"
    assert diff(box) == ["D src/a"]


def test_revert_of_one_half_of_a_move_loses_no_file(box: Box, guest: Guest) -> None:
    guest.shell("mv src lib; mv src2 lib2")
    revert(box, "src", "lib2")
    assert diff(box) == ["A lib/a", "A lib/deep/b"]
    assert guest.shell("cp src/a lib/a; echo more >>lib/a; cat src/a lib/a src2/c") == "a\na\nmore\nc\n"


def test_reverted_file_follows_the_host_and_can_change_again(box: Box, guest: Guest) -> None:
    guest.shell("echo guest >edited")
    (box.work / "edited").write_text("host\n")
    revert(box, "edited")
    (box.work / "edited").write_text("host again\n")
    assert guest.shell("echo guest >>edited; cat edited") == "host again\nguest\n"
    assert diff(box) == ["M edited"]


def test_revert_leaves_snapshots_whole(box: Box, guest: Guest) -> None:
    guest.shell(EDITS)
    snapshot(box, "t")
    revert(box, ".")
    output_of(box.command("restore", "k", "t"))
    assert diff(box) == ALL_EDITS
    assert guest.shell("cat edited") == "1\ntwo\nmore\n3\n"


def test_revert_of_an_unchanged_file_does_nothing(box: Box, guest: Guest) -> None:
    guest.shell("echo >new")
    revert(box, "edited")
    assert diff(box) == ["A new"]


def test_revert_refuses_a_wrong_path_and_drops_nothing(box: Box, guest: Guest) -> None:
    outside = plant(box, box.folder("outside"), {"canary": "canary"})
    guest.shell("echo >new")
    for wrong in ("missing", "src/missing", f"{outside}/canary", "../outside/canary"):
        assert os.path.basename(wrong) in error_of(box.command("revert", "k", "new", wrong))
    error_of(box.command("revert", "k", ""))
    assert diff(box) == ["A new"]
    assert files_in(outside) == {"canary": "canary"}


def test_rm_takes_force(box: Box) -> None:
    keep(box, "echo >new")
    output_of(box.command("rm", "--force", "k"))
    assert "no sandbox is named k" in error_of(box.command("diff", "k"))


def test_mistakes_on_the_command_line(box: Box) -> None:
    assert "no sandbox is named k" in error_of(box.command("revert", "k", "."))
    keep(box, "echo >new")
    assert "usage: trapbox revert NAME PATH..." in error_of(box.command("revert", "k"))
    assert "together" in error_of(box.command("diff", "k", "--stat", "--patch"))
    assert "--since" in error_of(box.command("diff", "k", "--since"))
    assert "--exclude" in error_of(box.command("apply", "k", "--exclude"))
    assert diff(box) == ["A new"]


@pytest.fixture
def client(box: Box) -> Client:
    """A server over HOST_FILES, with EDITS made. Its commands start below the workspace."""
    plant(box, box.work, HOST_FILES)
    client: Client = serve(box, workdir=box.work / "src")
    client.output(f"cd ..; {EDITS}")
    return client


def listed(client: Client, **fields: object) -> list[str]:
    changes = client.changes(**fields)
    return [f"{c.status} {os.path.relpath(c.path, client.welcome.workspace).decode()}" for c in changes]


def failure_of(client: Client, **body: object) -> Failure:
    with pytest.raises(Failure) as raised:
        client.call(**body)
    assert raised.value.kind != "UNSUPPORTED"
    return raised.value


def test_protocol_diff_of_paths(box: Box, client: Client) -> None:
    assert listed(client, paths=[b"src/deep", bytes(box.work / "new")]) == ["A new", "M src/deep/b"]
    assert listed(client, paths=[b"missing"]) == []
    patch = client.finish(client.begin(diff={"patch": True, "paths": [b"gone"]})).stdout
    assert files_in_patch(patch.decode()) == ["gone"]


def test_protocol_diff_with_stat(client: Client) -> None:
    def counts(stat: bool) -> list[tuple[int, int, bool]]:
        changes = client.changes(paths=[b"binary", b"edited"], stat=stat)
        return [(change.lines_added, change.lines_removed, change.binary) for change in changes]

    client.write("../binary", b"\0")
    assert counts(stat=True) == [(0, 0, True), (2, 1, False)]
    assert counts(stat=False) == [(0, 0, False)] * 2


def test_protocol_diff_since(client: Client) -> None:
    client.call(snapshot={"tag": "t"})
    client.output("echo late >>../new")
    assert listed(client, since="t") == ["M new"]
    assert client.finish(client.begin(diff={"patch": True, "since": "t"})).stdout.endswith(b"\n \n+late\n")


def test_protocol_apply_with_exclude(client: Client) -> None:
    assert client.call(apply={"exclude": [b"/src", b"g*"]}).count == 3
    assert listed(client) == ["D gone", "M src/a", "M src/deep/b"]


def test_protocol_revert(box: Box, client: Client) -> None:
    (answer,) = client.responses(client.begin(revert={"paths": [b"src", bytes(box.work / "gone")]}))
    assert answer.WhichOneof("body") == "done"
    assert client.output("cat a ../gone") == "a\n1\n"
    assert listed(client) == ["M edited", "A new", "M src2/c"]
    assert files_in(box.work) == HOST_FILES


def test_protocol_mistakes_change_nothing(box: Box, client: Client) -> None:
    assert failure_of(client, diff={"since": "missing"}).number == errno.ENOENT
    assert failure_of(client, diff={"stat": True, "patch": True}).number == errno.EINVAL
    failure_of(client, diff={"paths": [b"new\0"]})
    failure_of(client, apply={"exclude": [b"new\0"]})
    for paths in ([], [b""], [b"new\0"], [b"new", b"missing"], [bytes(box.folder("outside"))]):
        failure_of(client, revert={"paths": paths})
    assert listed(client) == ALL_EDITS
    assert files_in(box.work) == HOST_FILES


@pytest.mark.parametrize("spelling", ["{top}/d/out", "./out", "../d/out", "./o*"])
def test_exclude_takes_a_path(box: Box, spelling: str) -> None:
    (box.work / "d").mkdir()
    keep(box, "touch d/in d/out")
    output_of(box.command("apply", "k", "--exclude", spelling.format(top=box.work), cwd=box.work / "d"))
    assert diff(box) == ["A d/out"]
