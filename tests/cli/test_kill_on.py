"""--kill-on ends the sandbox at the first attempt, before it takes effect."""

import json
from pathlib import Path

import pytest

from cli.checks import PYTHON, files_in, output_of, own_lines, plant
from support import Box

FILES = {"vault/key": "canary", "plain": "plain"}
OPEN_BY_FOLDER = (
    "import os; print(os.read(os.open('key', os.O_RDONLY, dir_fd=os.open('vault', os.O_PATH)), 9))"
)


@pytest.mark.parametrize(
    "script",
    [
        "cat vault/key",
        "cd vault && cat ../vault/./key",
        "ln -s vault/key /tmp/l && ln -s $PWD/vault /tmp/v && cat /tmp/v/key",
        "cat /proc/self/cwd/vault/key",
        f'{PYTHON} -c "{OPEN_BY_FOLDER}"',
        "ln vault/key alias && cat alias",
        "mv vault moved && cat moved/key",
        ": >vault/key",
        "rm vault/key",
        "mv plain vault/key",
    ],
)
def test_no_route_to_a_file_gets_past(box: Box, script: str) -> None:
    plant(box, box.work, FILES)
    output_of(box.run("--", "sh", "-c", script))
    result = box.run("--rw", box.work, "--kill-on", "vault/key", "--", "sh", "-c", f"{script}; echo after")
    assert (result.returncode, result.stdout, files_in(box.work)) == (137, "", FILES)


@pytest.mark.parametrize("pattern", ["key", "k*", "vault", "vault/", "**/vault/key", "{work}/vault/key"])
def test_patterns_are_those_of_hide(box: Box, pattern: str) -> None:
    plant(box, box.work, FILES)
    script = "cat plain; mkdir d; mv d e; test -e vault/key && cat vault/key"
    result = box.run("--kill-on", pattern.format(work=box.work), "--", "sh", "-c", script)
    assert (result.returncode, result.stdout) == (137, "plain")


def test_audit_says_why(any_box: Box, scratch: Path) -> None:
    plant(any_box, scratch, {"stand-in": "canary"})
    command = ("--ro", f"{scratch}/stand-in:/etc/shadow", "--", "cat", "/etc/shadow")
    assert output_of(any_box.run(*command)) == "canary"
    result = any_box.run("--kill-on", "/etc/shadow", "--audit", scratch / "audit", *command)
    assert (result.returncode, result.stdout) == (137, "")
    assert result.stderr == "trapbox: ended by --kill-on /etc/shadow: open /etc/shadow\n"
    *_, attempt, end = map(json.loads, (scratch / "audit").read_text().splitlines())
    assert (attempt["target"], attempt["verdict"], attempt["why"]) == (
        "/etc/shadow",
        "deny",
        "--kill-on /etc/shadow",
    )
    assert (end["event"], end["target"]) == ("exit", "kill-on")


@pytest.mark.parametrize(
    ("pattern", "script"),
    [
        ("~/.aws", "cat ~/.aws/credentials"),
        ("/not/mounted", "ln -s /not /tmp/link; cat /tmp/link/mounted/file"),
        (".env", "cat .env"),
        ("exec:id", "/bin/id"),
        ("exec:id", "ln -s /bin/id other; ./other"),
        ("exec:/bin/i[d]", "id"),
        ("exec:python3", f"printf '#!{PYTHON}\\nprint(1)' >job; chmod +x job; ./job"),
        ("exec:absent", "/usr/bin/absent"),
    ],
)
def test_attempt_counts_whether_or_not_it_would_work(box: Box, pattern: str, script: str) -> None:
    plant(box, box.work, {".env": ""})
    result = box.run("--kill-on", pattern, "--", "sh", "-c", f"echo before; {script}; echo after")
    assert (result.returncode, result.stdout) == (137, "before\n")


@pytest.mark.parametrize("text", ["", "!a", "exec:", "net:", "net:host:99999"])
def test_bad_value_is_refused(box: Box, text: str) -> None:
    result = box.run("--kill-on", text, "--", "echo", "ran")
    assert (result.returncode, result.stdout) == (125, "")
    assert "--kill-on" in own_lines(result)
