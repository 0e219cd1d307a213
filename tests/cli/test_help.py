"""--help and --version."""

import re

from cli.checks import output_of
from support import Box


def test_help_names_the_commands(box: Box) -> None:
    assert {"run", "doctor"} <= set(output_of(box.command("--help")).split())


def test_help_of_run_names_its_options(box: Box) -> None:
    named = set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", output_of(box.command("run", "--help"))))
    assert {"--ro", "--rw", "--cow", "--tmp", "--no-workspace", "-w", "-e", "--user", "--quiet"} <= named


def test_version(box: Box) -> None:
    assert re.match(r"trapbox \d+\.\d+\.\d+", output_of(box.command("--version")))
