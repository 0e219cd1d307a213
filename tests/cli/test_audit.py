"""--audit and --report say what happened, in valid JSON, where the guest cannot reach them."""

import hashlib
import json
import os
import signal
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pytest

from cli.checks import PYTHON, files_in, own_lines, plant, shell
from support import Box


def events_in(audit: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in audit.read_text(encoding="ascii").splitlines()]


def summary(audit: Path, folder: Path) -> list[tuple[str, str, str]]:
    return [
        (event["event"], os.path.relpath(event["target"], folder), event["verdict"])
        for event in events_in(audit)
        if event["target"].startswith(f"{folder}/")
    ]


def report_of(box: Box, scratch: Path, *arguments: Any, **keywords: Any) -> Any:
    result = box.run("--report", scratch / "report", *arguments, **keywords)
    report = json.loads((scratch / "report").read_text())
    assert report["exit_code"] == result.returncode
    return report


def test_audit_lists_what_was_done_in_order(any_box: Box, scratch: Path) -> None:
    plant(any_box, any_box.work, {"in": "text", ".env": "", "fixed/f": "", "job": "#!/bin/sh\nexit 3\n"})
    (any_box.work / "link").symlink_to("in")
    script = "cat link >out; mv out new; chmod 600 new; cat .env; rm fixed/f; exec ./job"
    started = datetime.now(UTC)
    any_box.run("--audit", scratch / "audit", "--ro", "fixed", "--", "sh", "-c", script)
    assert summary(scratch / "audit", any_box.work) == [
        ("change", "out", "allow"),
        ("open", "in", "allow"),
        ("change", "out", "allow"),
        ("change", "new", "allow"),
        ("change", "new", "allow"),
        ("open", ".env", "deny"),
        ("change", "fixed/f", "deny"),
        ("exec", "job", "allow"),
        ("open", "job", "allow"),
    ]
    first, *_, last = events_in(scratch / "audit")
    assert (first["event"], first["target"]) == ("exec", os.path.realpath("/bin/sh"))
    assert (last["event"], last["target"], last["exit_code"], last["pid"]) == (
        "exit",
        "exited",
        3,
        first["pid"],
    )
    assert started <= datetime.fromisoformat(first["time"]) <= datetime.fromisoformat(last["time"])


def test_every_repeat_is_logged_though_names_are_cached(box: Box, scratch: Path) -> None:
    plant(box, box.work, {"plain": "", ".env": "", ".ssh/key": ""})
    paths = [f"{box.work}/{name}" for name in ("plain", ".env", ".ssh/key")] + ["/outside/f", f"{box.home}/f"]
    shell(box, f"ls -Rla; cat {' '.join(paths * 5)} missing || true", "--audit", scratch / "audit")
    targets = [event["target"] for event in events_in(scratch / "audit") if event.get("call") == "openat"]
    assert [targets.count(path) for path in [*paths, f"{box.work}/missing"]] == [5, 5, 5, 5, 5, 0]


def test_audit_is_appended_to(box: Box, scratch: Path) -> None:
    for status in 1, 2:
        box.run("--audit", scratch / "audit", "--", "sh", "-c", f"exit {status}")
    assert [event["exit_code"] for event in events_in(scratch / "audit") if event["event"] == "exit"] == [
        1,
        2,
    ]


def test_any_name_gives_valid_json(box: Box, scratch: Path) -> None:
    names = [b'quote"back\\slash', b"line\nbreak\x1b[2J", "sn\u2603w\u202e".encode(), b"\xff\xc0\xed\xa0\x80"]
    code = f"for name in {names!r}:\n try: open(b'/usr/' + name, 'w')\n except OSError: pass"
    report = report_of(box, scratch, "--audit", scratch / "audit", "--", PYTHON, "-Bc", code)
    for listed in events_in(scratch / "audit"), report["denials"]:
        found = {bytes.fromhex(item.get("target_hex", item["target"].encode().hex())) for item in listed}
        assert {b"/usr/" + name for name in names} <= found


def test_values_of_variables_are_not_logged(box: Box, scratch: Path) -> None:
    report_of(box, scratch, "--audit", scratch / "audit", "-e", "TOKEN=canary", "--", "env")
    assert "canary" not in "".join(files_in(scratch).values())


@pytest.mark.parametrize("option", ["--audit", "--report"])
@pytest.mark.parametrize("mount", ["--rw", "--cow"])
def test_guest_cannot_reach_the_file(box: Box, option: str, mount: str) -> None:
    plant(box, box.work, {"logs/l[o]g": ""})
    os.link(box.work / "logs/l[o]g", box.work / "alias")
    script = """
        exec 2>/dev/null; ls -A logs; test -e alias && echo seen
        echo forged >forged; cat forged >'logs/l[o]g'; cat forged >>alias; mv forged 'logs/l[o]g'
        rm -rf logs; mv logs moved; true
    """
    assert box.run(mount, box.work, option, "logs/l[o]g", "--", "sh", "-c", script).stdout == ""
    assert events_in(box.work / "logs/l[o]g")[-1]["exit_code"] == 0


@pytest.mark.parametrize("option", ["--audit", "--report"])
@pytest.mark.parametrize("path", ["link", "linked/precious"])
def test_link_left_in_the_workspace_is_not_followed(box: Box, scratch: Path, option: str, path: str) -> None:
    plant(box, scratch, {"precious": "kept"})
    (box.work / "link").symlink_to(scratch / "precious")
    (box.work / "linked").symlink_to(scratch)
    result = box.run(option, path, "--", "echo", "ran")
    assert (result.returncode, result.stdout, files_in(scratch)) == (125, "", {"precious": "kept"})
    assert "link" in own_lines(result)


@pytest.mark.parametrize("path", ["/dev/full", "missing/audit"])
def test_nothing_runs_without_the_audit(box: Box, path: str) -> None:
    result = box.run("--audit", path, "--", "echo", "ran")
    assert (result.returncode, result.stdout) == (125, "")
    assert path in own_lines(result)


def test_sandbox_ends_when_the_audits_reader_leaves(box: Box, scratch: Path) -> None:
    os.mkfifo(scratch / "audit")
    reader = os.open(scratch / "audit", os.O_RDONLY | os.O_NONBLOCK)
    process = box.popen(
        "--audit", scratch / "audit", "--", "sh", "-c", "echo on; while :; do sleep 0.01; done"
    )
    assert process.stdout and process.stdout.readline() == "on\n"
    os.close(reader)
    assert process.wait() == 125


def test_stalled_reader_of_the_audit_ends_the_sandbox(box: Box, scratch: Path) -> None:
    os.mkfifo(scratch / "audit")
    flood = (
        "for _ in range(9000):\n try: open('/outside' + '/long' * 700)\n except OSError: pass\nprint('done')"
    )
    with open(os.open(scratch / "audit", os.O_RDONLY | os.O_NONBLOCK), "rb"):
        result = box.run("--audit", scratch / "audit", "--", PYTHON, "-c", flood)
    assert (result.returncode, result.stdout) == (125, "")
    assert "behind" in own_lines(result)


def test_audit_on_stderr_keeps_the_commands_output(box: Box, scratch: Path) -> None:
    with (scratch / "log").open("w") as log:
        shell(box, "echo first >&2; env true; echo second >&2", "--audit", "/dev/stderr", stderr=log)
    lines = (scratch / "log").read_text().splitlines()
    assert [line for line in lines if not line.startswith("{")] == ["first", "second"]
    assert json.loads(lines[-1])["event"] == "exit"


def test_report_gives_the_figures(any_box: Box, scratch: Path) -> None:
    job = f"""#!{PYTHON}
import os, time
held = b"x" * (40 << 20)
while time.process_time() < 0.2: pass
print("12345", flush=True); os.write(2, b"678")
for _ in range(3): os.access(".env", os.R_OK)
"""
    plant(any_box, any_box.work, {"job": job, ".env": ""})
    report = report_of(any_box, scratch, "--", "./job")
    assert (report["reason"], report["signal"], report["output_bytes"]) == ("exited", None, 9)
    assert report["program_sha256"] == hashlib.sha256(job.encode()).hexdigest()
    assert 190 <= report["cpu_ms"] <= report["wall_ms"] + 20
    assert 40 << 20 <= report["peak_memory_bytes"] < 80 << 20
    assert report["supervisor_cpu_ms"] > 0
    assert [(item["target"], item["count"]) for item in report["denials"]] == [(f"{any_box.work}/.env", 3)]
    assert not set(report["mechanisms"]) & set(any_box.host.disabled_features.split(","))


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["sh", "-c", "exit 143"], (143, None, "exited")),
        (["sh", "-c", "kill $$"], (143, signal.SIGTERM, "signaled")),
        (["--timeout", "0.05", "sleep", "100"], (124, None, "timeout")),
        (["--max-output", "1K", "yes"], (137, None, "output")),
        (["--kill-on", "exec:true", "true"], (137, None, "kill-on")),
        (["--ro", "missing", "true"], (125, None, "error")),
        (["no-such-program"], (127, None, "error")),
    ],
    ids=lambda value: value[-1],
)
def test_report_gives_the_reason(box: Box, scratch: Path, arguments: list[str], expected: object) -> None:
    (scratch / "report").write_text("from an earlier run" * 1000)
    report = report_of(box, scratch, *arguments)
    assert (report["exit_code"], report["signal"], report["reason"]) == expected
