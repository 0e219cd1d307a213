"""trapbox learn writes a short policy under which the command works, and little else does."""

import json
from typing import Any

import pytest

from cli.checks import PYTHON, files_in, output_of, own_lines, plant
from support import Box


def learn(box: Box, script: str, *options: Any) -> Any:
    """The learned policy, after checking that the script does under it what it did before."""
    command = ("--", "sh", "-ec", script)
    first_output = output_of(box.command("learn", *options, "-o", "policy.yaml", *command))
    assert len((box.work / "policy.yaml").read_text().splitlines()) < 30
    assert output_of(box.run("--policy", "policy.yaml", *command)) == first_output
    return json.loads(output_of(box.command("policy", "show", "--json", "--policy", "policy.yaml")))


def test_build_gets_its_folders_and_no_others(any_box: Box) -> None:
    data = plant(
        any_box, any_box.folder("data"), {f"part-{i}/file-{j}": "x" for i in range(30) for j in range(5)}
    )
    output = any_box.folder("output")
    canary = plant(any_box, any_box.folder("private"), {"canary": "canary"}) / "canary"
    plant(any_box, any_box.home, {"canary": "canary", "settings": "fast", ".gitconfig": "", ".cache/x": ""})
    script = f"""
        cat {data}/*/* ~/settings >{output}/joined; wc -c <{output}/joined
        git init -q; {PYTHON} -c 'import tempfile; tempfile.mkdtemp()'; echo >~/made; cat ~/made
    """
    policy = learn(any_box, script)
    assert (policy["ro"], policy["cow"]) == ([str(data), str(any_box.home / "settings")], [str(output)])
    assert files_in(output) == {}
    assert any_box.run("--policy", "policy.yaml", "--", "cat", canary, any_box.home / "canary").stdout == ""


def test_links_programs_and_mere_looks_count(box: Box) -> None:
    real = plant(box, box.folder("real"), {"file": "text"})
    links, tools, marks = box.folder("links"), box.folder("tools"), box.folder("marks")
    (links / "current").symlink_to(real)
    plant(box, tools, {"tool": "#!/bin/sh\necho tool\n"})
    plant(box, marks, {"done": ""})
    policy = learn(
        box, f"cat {links}/current/file; {tools}/tool; test -f {marks}/done; cd {box.folder('empty')}"
    )
    assert str(box.work.parent) not in policy["ro"]


def test_given_options_are_kept_but_no_secret_is(box: Box) -> None:
    data = plant(box, box.folder("data"), {"file": "", ".env": "canary"})
    policy = learn(box, f"cat {data}/file; ! cat {data}/.env", "--memory", "1G", "-e", "TOKEN=canary")
    assert (policy["memory"], policy["ro"]) == ("1G", [str(data)])
    assert "canary" not in (box.work / "policy.yaml").read_text()


def test_failed_command_is_reported(box: Box) -> None:
    result = box.command("learn", "-o", "policy.yaml", "--", "sh", "-c", "exit 3")
    assert result.returncode == 3
    assert "failed" in own_lines(result)


@pytest.mark.parametrize("options", [[], ["-o", "missing/policy.yaml"], ["-o", "policy.yaml", "--keep", "a"]])
def test_nothing_runs_after_a_bad_option(box: Box, options: list[str]) -> None:
    result = box.command("learn", *options, "--", "echo", "ran")
    assert (result.returncode, result.stdout) == (125, "")
