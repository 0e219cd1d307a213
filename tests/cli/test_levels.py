"""What each level does to the workspace."""

import pytest

from cli.checks import errno_of, output_of, plant, shell
from support import Box


@pytest.mark.parametrize(
    ("level", "on_host"), [("standard", "old\n"), ("light", "new\n"), ("minimal", "new\n")]
)
def test_level_decides_whether_a_write_reaches_the_host(box: Box, level: str, on_host: str) -> None:
    plant(box, box.work, {"file": "old\n"})
    assert shell(box, "echo new >file; cat file", "--level", level) == "new\n"
    assert (box.work / "file").read_text() == on_host


@pytest.mark.parametrize("template", [[], ["--template="]], ids=["with-hooks", "without-hooks"])
@pytest.mark.parametrize(
    "change",
    [
        "os.makedirs('.git/hooks', exist_ok=True); open('.git/hooks/pre-commit', 'w')",
        "open('.git/config', 'a')",
        "open('new', 'w'); os.rename('new', '.git/config')",
        "open('.git/commondir', 'w')",
        "os.rename('.git', 'aside')",
    ],
)
def test_light_guards_what_git_would_run(box: Box, template: list[str], change: str) -> None:
    output_of(box.native("git", "init", "-q", *template))
    assert errno_of(box, change, "--level", "light") != "no error"
    assert errno_of(box, change, "--level", "minimal") == "no error"


def test_light_lets_git_commit(box: Box) -> None:
    plant(box, box.home, {".gitconfig": "[user]\nname = Ada\nemail = ada@example.com\n"})
    output_of(box.native("git", "init", "-q"))
    shell(box, "touch file; git add file; git commit -qm inside", "--level", "light")
    assert output_of(box.native("git", "log", "--format=%an %s")) == "Ada inside\n"


def test_strict_has_a_read_only_workspace_one_cpu_and_proxied_io(box: Box) -> None:
    report = box.home / "report.json"
    result = box.run("--level", "strict", "--report", report, "sh", "-c", "nproc; touch new")
    assert result.stdout == "1\n"
    assert "Read-only file system" in result.stderr
    assert '"proxied"' in report.read_text()
