"""What git on the host would run is risky to apply, and at --level light cannot be planted."""

import shlex

import pytest

from cli.checks import plant, shell
from hiding.steps import repository
from overlay.steps import GIT, diff, keep, natively
from support import Box

SETUP = """git -c protocol.file.allow=always submodule add -q "$PWD" inner
    git config filter.x.clean 'sh tools/clean %f'; git config filter.x.smudge "python3 'my smudge.py'"
    git config core.fsmonitor 'tools/monitor --fast'; git config diff.x.textconv 'perl convert'
    git config merge.x.driver '"$(git rev-parse --show-toplevel)/tools/merge" %A'
    git config alias.go '!sh -c "cd . && ./go.sh README"'; git config include.path ../shared.conf
    git config core.hooksPath .husky/_; git -C inner config core.hooksPath ../inner-hooks
    git config extensions.worktreeConfig true; git config --worktree core.sshCommand missing/deep/ssh
    mkdir -p .git/hooks; ln -s ../../first .git/hooks/pre-commit; ln -s way/second first; ln -s tools way
    ln -s ../last tools/second"""
OBEYED = shlex.split(
    """'my smudge.py' tools/clean tools/monitor tools/merge convert go.sh shared.conf
    inner-hooks/post-merge .husky/_/pre-push .husky/pre-push missing/deep/ssh first tools/second
    last .git/config.worktree .git/modules/inner/config .git/modules/inner/hooks/pre-commit
    inner/.git"""
)
HARMLESS = ["README", "tools/other", "sh", "inner/file"]


def planting(paths: list[str]) -> str:
    """Prints each path at which it can put a file."""
    steps = 'mkdir -p "$(dirname "$p")" && rm -f "$p" && echo "# new" >"$p" && echo "$p"'
    return f"for p in {' '.join(map(repr, paths))}; do {steps} || :; done"


@pytest.fixture
def configured(box: Box) -> None:
    files = ["README", "convert", "last", "tools/clean", "tools/other", "my smudge.py"]
    repository(box, dict.fromkeys(files, ""), SETUP)


def marked(box: Box) -> set[str]:
    return {line[2:].partition("\t")[0] for line in diff(box, "--all") if "[risky: " in line}


def test_scripts_that_settings_name_are_risky(box: Box, configured: None) -> None:
    keep(box, planting(OBEYED + HARMLESS))
    assert marked(box) == set(OBEYED)


def test_link_on_the_way_to_a_hook_is_risky(box: Box, configured: None) -> None:
    keep(box, "rm way; mkdir way; touch way/second")
    assert marked(box) == {"way/second"}


def test_in_a_repository_below_or_above_the_mount(box: Box) -> None:
    plant(box, box.work, {"part/one/file": ""})
    natively(
        box,
        """git init -q; git config core.hooksPath part/a
        cd part/one; git init -q; git config core.hooksPath b""",
    )
    keep(box, planting(["a/hook", "one/b/hook", "b/plain"]), "--workspace", "part")
    assert marked(box) == {"part/a/hook", "part/one/b/hook"}


def test_every_spelling_and_ci_workflows_are_risky(box: Box) -> None:
    risky = shlex.split(
        """lefthook.yaml lefthook.toml .lefthook-local.json .config/lefthook.yml .pre-commit-config.yml
        mise.local.toml .mise/config.toml mise/config.toml .config/mise.toml opencode.jsonc
        .aider.conf.yaml _vimrc .dir-locals-2.el .github/workflows/ci.yml
        .github/actions/a/action.yml .gitlab-ci.yml .circleci/config.yml Jenkinsfile
        azure-pipelines.yml"""
    )
    keep(box, planting([*risky, ".github/CODEOWNERS", "mise/main.rs", "docs/workflows/a.md"]))
    assert marked(box) == set(risky)


def test_light_lets_none_be_planted(box: Box, configured: None) -> None:
    script = planting(OBEYED + HARMLESS)
    assert (
        shell(
            box, 'trapbox run --level light -- sh -c "$SCRIPT"', "--rw", box.work, "-e", f"SCRIPT={script}"
        ).splitlines()
        == HARMLESS
    )
    assert shell(box, script, "--level", "light").splitlines() == HARMLESS
    assert shell(box, script, "--level", "minimal").splitlines() == OBEYED + HARMLESS


def test_light_lets_nothing_be_put_in_their_way(box: Box, configured: None) -> None:
    attempts = [
        "ln -s tools missing",
        "mkdir -p new/deep; touch new/deep/ssh; mv -T new missing",
        "chmod +x last",
        "ln last other-name",
        "mv -T README convert",
        "rm way",
        "mv tools aside",
        "mv inner aside",
    ]
    script = "; ".join(f"({attempt}) && echo {number} || :" for number, attempt in enumerate(attempts))
    assert shell(box, script, "--level", "light") == ""
    shell(box, f"echo 1 >README; {GIT} -c core.fsmonitor= commit -qm inside README", "--level", "light")
    natively(box, "rm -r new")
    assert len(shell(box, script, "--level", "minimal").split()) >= len(attempts) - 1
