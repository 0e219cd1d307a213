"""trapbox's other commands, its records and the Python package, inside a guest."""

import json

import pytest

from cli.checks import PYTHON, files_in, output_of, own_lines, plant, shell
from control.client import serve as serve_sandbox
from sdk.helpers import sdk_environment
from support import PLAIN, Box, Host
from support.hosts import CONTAINER_USER, PTRACE

SDK_SESSION = """
import os
from trapbox import Sandbox
os.environ["KEY"] = "canary"
with Sandbox(workspace=".") as box:
    print(box.commands.run("echo key $KEY; cat given").stdout.split())
    box.run_code("x = 21")
    print(box.commands.run("sleep 30", timeout=0.1).reason, box.run_code("x * 2").text)
    box.files.write("a", "one")
    writer = box.commands.run("exec 3>>a; echo; read x; printf two >&3", background=True, stdin=True)
    while not writer.stdout: box.status()
    tag = box.snapshot()
    writer.close_stdin(); writer.wait()
    with box.fork(tag) as fork:
        fork.files.write("a", "!", append=True)
        print(fork.files.read("a"), box.files.read("a"))
    box.restore(tag)
    print([(change.status, os.path.basename(change.path)) for change in box.diff()], os.path.exists("a"))
    print(box.apply(), open("a").read())
    large = os.urandom(3 << 20)
    box.files.write("/tmp/large", large)
    print(box.files.read_bytes("/tmp/large") == large, os.path.exists("/tmp/large"))
"""


def events_in(text: str) -> list[dict]:
    return [json.loads(line) for line in text.splitlines()]


def test_kept_changes_are_reviewed_and_applied_to_the_parents_view(box: Box) -> None:
    files = {"changed": "old\n", "removed": "old\n", "folder/file": "old\n"}
    plant(box, box.work, files)
    script = """
        trapbox run --keep k -- sh -c 'echo new >changed; rm removed; mv folder moved'
        trapbox run --keep k -- sh -c 'cat changed moved/file >added'
        cat changed; trapbox diff k | sed "s,$PWD/,,"; trapbox apply k; grep -r . | sort
        trapbox diff k; trapbox rm k; trapbox ls
    """
    assert shell(box, script).splitlines() == [
        "old",
        *["A added", "M changed", "D folder/file", "A moved/file", "D removed"],
        *["added:new", "added:old", "changed:new", "moved/file:old"],
    ]
    assert files_in(box.work) == files


def test_a_kept_child_lasts_as_long_as_its_kept_parent(box: Box) -> None:
    shell(box, "trapbox run --keep inner -- sh -c 'echo kept >file'", "--keep", "outer")
    assert shell(box, "trapbox run --keep inner -- cat file; ls", "--keep", "outer") == "kept\n"


def test_writing_through_reaches_the_parent_and_goes_on_only_if_the_parent_does(box: Box) -> None:
    script = "trapbox run --rw . -- sh -c 'echo new >file'; cat file"
    assert (shell(box, script), files_in(box.work)) == ("new\n", {})
    assert (shell(box, script, "--rw", "."), files_in(box.work)) == ("new\n", {"file": "new\n"})


def test_a_long_lived_child_is_applied_twice_while_it_runs(box: Box) -> None:
    plant(box, box.work, {"file": "old\n", "folder/inner": "moved\n"})
    script = """
        trapbox start s
        trapbox exec s -- sh -c 'echo one >file; mv folder other'; trapbox apply s; cat file
        trapbox exec s -- sh -c 'echo two >file; cat other/inner'; trapbox apply s; cat file other/inner
        trapbox snapshot s tag; trapbox exec s -- rm file; trapbox restore s tag; trapbox rm s:tag
        trapbox cp s:file /tmp/copy; cat /tmp/copy
        trapbox exec s -- sh -c 'echo three >file'; echo mine >file; trapbox apply s || echo refused
        trapbox stop s; trapbox start s; trapbox exec s -- cat file
    """
    assert shell(box, script).split() == ["one", "moved", "two", "moved", "two", "refused", "three"]


@pytest.mark.parametrize("host", [PLAIN, CONTAINER_USER, PTRACE], ids=lambda host: host.name)
def test_the_python_package_works_in_a_guest(make_box, host: Host) -> None:
    box = make_box(host)
    plant(box, box.work, {"given": "text"})
    library = sdk_environment(box)["PYTHONPATH"]
    # Less than the package's own default, which has to give way.
    options = ["--memory=384M", "--ro", library, "-e", f"PYTHONPATH={library}"]
    assert output_of(box.run(*options, "--", PYTHON, "-c", SDK_SESSION)).splitlines() == [
        "['key', 'text']",
        "timeout 42",
        "one! onetwo",
        "[('A', 'a')] False",
        "1 one",
        "True False",
    ]
    assert files_in(box.work) == {"given": "text"}


def test_both_audits_show_what_the_child_does(box: Box) -> None:
    plant(box, box.work, {"data/file": "", "data/private": ""})
    inner = "--no-workspace --ro data:/data --hide private --audit /tmp/audit"
    script = f"trapbox run {inner} -- cat /data/file /data/private || cat /tmp/audit"
    audit = box.state.parent / "audit"
    own = events_in(shell(box, script, "--audit", audit))
    lifted = [event for event in events_in(audit.read_text()) if event.get("sandbox") == 1]
    for events, data in (own, "/data"), (lifted, f"{box.work}/data"):
        seen = {(event["event"], event["target"], event["verdict"]) for event in events}
        assert seen >= {
            ("exec", "/usr/bin/cat", "allow"),
            ("open", f"{data}/file", "allow"),
            ("open", f"{data}/private", "deny"),
            ("exit", "exited", "allow"),
        }
    assert not any("sandbox" in event for event in own)


def test_hints_name_the_inner_flag_and_only_if_the_parent_could_grant_it(box: Box) -> None:
    plant(box, box.work, {"data/file": "", ".env": "canary"})
    outside = plant(box, box.folder("outside"), {"file": "canary"})
    cat = f"cat {box.work}/data/file {box.work}/.env {outside}/file"
    script = f"trapbox run --no-workspace -- {cat}; trapbox start s --no-workspace; trapbox exec s -- {cat}"
    hints = own_lines(box.run("--quiet", "--", "sh", "-c", script)).splitlines()
    assert [hint.rpartition("; ")[2] for hint in hints] == [f"to allow it, add --ro {box.work}/data"] * 2


def test_ask_is_answered_in_the_parent(box: Box) -> None:
    script = "trapbox run --allow-exec sh --ask 'grep -q /id' -- sh -c 'id -u; uname || echo denied'"
    assert shell(box, script) == "1000\ndenied\n"


def test_the_fast_path_serves_a_child(box: Box) -> None:
    def counts(*prefix: str) -> dict:
        report = box.state.parent / "report"
        stats = "import os\nfor _ in range(3000): os.stat('/usr/include/stdio.h')"
        output_of(box.run("--stats", "--report", report, "--", *prefix, PYTHON, "-IS", "-c", stats))
        return json.loads(report.read_text())["stats"]["total"]

    assert counts("trapbox", "run", "--")["cached"] > 2500
    assert counts("trapbox", "run", "--no-fast-path", "--")["cached"] < 1000


def test_a_command_of_a_long_lived_parent_answers_for_its_long_lived_child(box: Box) -> None:
    hog = f"{PYTHON} -IS -c 'import time; held = b\"x\" * (60 << 20); print(flush=True); time.sleep(30)'"
    inner = f"trapbox start inner --memory=128M; trapbox exec inner -- {hog} & trapbox exec inner -- {hog}"
    client = serve_sandbox(box, memory="128M")
    bystander = client.launch([PYTHON, "-IS", "-c", "held = b'x' * (20 << 20); input(\"\\n\")"], stdin=True)
    client.read_until(bystander)
    assert client.run(["sh", "-c", inner]).outcome == (137, "memory")
    client.feed(bystander, [b"\n"])
    assert client.finish(bystander).outcome == (0, "exited")
