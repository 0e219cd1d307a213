"""policy check --within. tests/unit/test_policy_within.c holds it to the code that enforces policies."""

from pathlib import Path

import pytest

from cli.checks import plant
from support import Box
from support.box import Result


def check(box: Box, policy: str, ceiling: str) -> Result:
    plant(box, box.work, {"tool.yaml": policy or "{}", "ceiling.yaml": ceiling or "{}"})
    return box.command("policy", "check", "tool.yaml", "--within", "ceiling.yaml")


@pytest.mark.parametrize(
    ("narrow", "wide", "objection"),
    [
        ("ro: /data/raw", "ro: /data", "/data is readable, but in the ceiling out of sight"),
        ("ro: /data", "cow: /data", "/data is copy-on-write"),
        ("cow: /data", "rw: /data:/elsewhere", "/data is writable"),
        ("{rw: /data, ro: /data/raw}", "rw: /data", "/data/raw is writable"),
        ("", "ro: /etc", "/etc is readable, but in the ceiling a system folder"),
        ("ro: /data", "ro: [/data, /data/.env]", "/data/.env is readable"),
        ("no-workspace: true", "", "work is copy-on-write"),
        ("", "level: light", "allow-net public"),
        ("level: light", "level: minimal", "memory unlimited"),
        ("level: strict", "", "io proxied is missing"),
        ("level: strict", "io: proxied", "level strict is missing"),
        ("nesting: off", "", "nesting on is not in the ceiling"),
        ("hide: '*.pem'", "", "hide *.pem is missing"),
        ("", "unhide: .env", "unhide .env"),
        ("allow-net: a.example.org:443", "allow-net: '*.example.org'", "allow-net *.example.org"),
        ("allow-net: public", "allow-net: [public, 10.0.0.1]", "allow-net 10.0.0.1"),
        ("{allow-net: public, deny-net: a.test}", "allow-net: public", "deny-net a.test is missing"),
        ("", "add-host: a.test:127.0.0.1", "add-host a.test"),
        ("", "publish: 8080:80", "publish 8080:80"),
        ("", "allow-socket: /run/example.sock", "allow-socket"),
        ("memory: 512M", "memory: 1G", "memory 1G is above the ceiling's 512M"),
        ("memory: 16M", "", "memory"),
        ("", "memory: 1000T", "memory 1000T"),
        ("timeout: 1h", "", "timeout unlimited"),
        ("env: A=1", "env: A", "env A"),
        ("user: 5", "user: 0", "user 0"),
        ("allow-exec: sh", "allow-exec: [sh, curl]", "allow-exec curl"),
        ("allow-exec: sh", "", "any program may run"),
        ("kill-on: /etc/shadow", "", "kill-on /etc/shadow is missing"),
        ("", "ask: ./confirm", "ask ./confirm"),
        ("", "report: /data/report.json", "report /data/report.json"),
    ],
)
def test_narrow_is_within_wide_and_not_the_reverse(box: Box, narrow: str, wide: str, objection: str) -> None:
    inside, outside = check(box, narrow, wide), check(box, wide, narrow)
    assert (inside.returncode, inside.stdout) == (0, "tool.yaml: within the ceiling\n"), inside.stderr
    assert outside.returncode == 1
    assert objection in outside.stdout


def test_link_counts_as_what_it_leads_to(box: Box) -> None:
    outside = box.folder("outside")
    (box.work / "link").symlink_to(outside)
    assert f"{outside} is readable" in check(box, "ro: link", "").stdout


def test_pinned_name_cannot_slip_past_a_denied_range(box: Box) -> None:
    pinned = "allow-net: a.test\nadd-host: a.test:10.0.0.1\n"
    ceiling = pinned + "deny-net: 10.0.0.0/8"
    assert check(box, "allow-net: a.test", ceiling).returncode == 0
    assert "deny-net 10.0.0.0/8 is missing" in check(box, pinned, ceiling).stdout


def test_cover_counts_where_it_lands(box: Box) -> None:
    assert (
        f"{Path('/lib').resolve()}/covered is a system folder" in check(box, "", "tmp: /lib/covered").stdout
    )


def test_pattern_that_counts_from_another_mount_is_not_the_same(box: Box) -> None:
    result = check(box, "{ro: /data/raw, hide: raw/keys}", "{ro: /data, hide: raw/keys}")
    assert (result.returncode, "matches less in /data/raw" in result.stdout) == (1, True)


@pytest.mark.parametrize(("policy", "ceiling"), [("nonsense: 1", ""), ("", "nonsense: 1")])
def test_invalid_file_is_an_error_and_no_verdict(box: Box, policy: str, ceiling: str) -> None:
    result = check(box, policy, ceiling)
    assert (result.returncode, result.stdout) == (125, "")
