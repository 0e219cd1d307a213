"""The man page and the completions, which packaging/manual.py makes from the help."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from cli.checks import output_of, plant, shell
from support import Box

GENERATOR = Path(__file__).resolve().parents[2] / "packaging/manual.py"
ASK_BASH = """
    . "$1"; COMP_LINE=$2 COMP_POINT=${#2}
    _trapbox trapbox; printf '%s\n' "${COMPREPLY[@]}"
"""
# zsh completes only on a terminal. This types the line and a tab, then shows what the line has become.
ASK_ZSH = r"""
    zmodload zsh/zpty; zpty shell zsh -f -i
    zpty -w shell "fpath=($1 \$fpath); autoload compinit; compinit -u -D; bindkey -e
        show() { print -r -- \"<<\$BUFFER\"'>''>'; exit }; zle -N show; bindkey '^T' show; echo is''ready"
    zpty -r shell text '*isready*'
    zpty -w -n shell "$2"$'\t\x14'
    zpty -r shell text '*>>*'; print -r -- ${${text##*<<}%%>>*}
"""


@pytest.fixture(scope="module")
def manual(trapbox_binary: Path, public_folder: Path) -> Path:
    folder = public_folder / "manual"
    folder.mkdir()
    subprocess.run([sys.executable, GENERATOR, folder, trapbox_binary], check=True)
    return folder


@pytest.fixture
def on_path(box: Box) -> dict[str, str]:
    plant(box, box.work, {"policy.yaml": "", "folder/file": ""})
    shell(box, ":", "--keep", "kept")
    output_of(box.command("snapshot", "kept", "tagged"))
    return {"PATH": f"{box.binary.parent}:/usr/bin:/bin", "TERM": "dumb"}


def test_man_page_has_every_command_and_option(box: Box, manual: Path) -> None:
    page = box.native("groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=300n", manual / "trapbox.1")
    assert page.stderr == ""
    for verb in re.findall(r"^  ([a-z]+) ", output_of(box.command("--help")), re.MULTILINE):
        assert f"trapbox {verb}" in output_of(page)
        for line in output_of(box.command(verb, "--help")).splitlines():
            if re.match(r" +-", line):
                assert " ".join(line.split()) in " ".join(page.stdout.split())


ONE_ANSWER = {
    "trapbox doc": "doctor",
    "trapbox run --allow-n": "--allow-net",
    "trapbox run --level str": "strict",
    "trapbox run --quiet --io=p": "proxied",
    "trapbox run --policy pol": "policy.yaml",
    "trapbox run --keep k": "kept",
    "trapbox run --from kept:t": "tagged",
    "trapbox run --memory 1G -- sha256s": "sha256sum",
    "trapbox diff kept --pat": "--patch",
    "trapbox apply k": "kept",
    "trapbox apply kept pol": "policy.yaml",
    "trapbox restore kept t": "tagged",
    "trapbox policy sch": "schema",
    "trapbox policy check --within pol": "policy.yaml",
    "trapbox diff kept --exit": "--exit-code",
    "trapbox diff kept --since t": "tagged",
    "trapbox diff kept --stat pol": "policy.yaml",
    "trapbox apply kept --exc": "--exclude",
    "trapbox revert k": "kept",
    "trapbox revert kept pol": "policy.yaml",
    "trapbox rm --for": "--force",
}


def test_bash_completes(box: Box, manual: Path, on_path: dict[str, str]) -> None:
    def offered(line: str) -> set[str]:
        asked = box.native("bash", "-uc", ASK_BASH, "ask", manual / "trapbox.bash", line, env=on_path)
        assert asked.stderr == ""
        return set(output_of(asked).split())

    assert {line: offered(line) for line in ONE_ANSWER} == {line: {word} for line, word in ONE_ANSWER.items()}
    assert offered("trapbox run --level ") == {"strict", "standard", "light", "minimal"}
    assert offered("trapbox run --rootfs ") == {"folder"}
    assert offered("trapbox run ls --allow") == offered("trapbox run --memory ") == set()


@pytest.mark.parametrize("line", list(ONE_ANSWER)[:: 1 if os.environ.get("TRAPBOX_PACKAGES") else 3])
def test_zsh_completes(box: Box, manual: Path, on_path: dict[str, str], line: str) -> None:
    completed = output_of(box.native("zsh", "-fc", ASK_ZSH, "ask", manual, line, env=on_path))
    assert re.split("[ =:]", completed.strip().rstrip("="))[-1] == ONE_ANSWER[line]
