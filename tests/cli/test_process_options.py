"""-w, -e, --user, and the command's own arguments."""

import pytest

from cli.checks import output_of, shell
from support import Box


def test_working_folder_is_a_guest_path(box: Box) -> None:
    assert shell(box, "pwd -P", "--tmp", "/only/inside", "-w", "/only/inside") == "/only/inside\n"


@pytest.mark.parametrize("value", ["plain", "", "a=b c", "two\nlines"])
def test_variable_is_set(box: Box, value: str) -> None:
    assert shell(box, "printenv NAME", "-e", f"NAME={value}") == f"{value}\n"


def test_variable_without_a_value_comes_from_outside(box: Box) -> None:
    assert shell(box, "printenv NAME", "-e", "NAME", env={"NAME": "outside"}) == "outside\n"


def test_variable_that_is_unset_outside_stays_unset(box: Box) -> None:
    assert shell(box, 'echo "${NAME-unset}"', "-e", "NAME") == "unset\n"


def test_last_value_replaces_earlier_ones_and_the_default(box: Box) -> None:
    lines = output_of(box.run("-e", "LANG=first", "-e", "LANG=last", "--", "env")).splitlines()
    assert [line for line in lines if line.startswith("LANG=")] == ["LANG=last"]


def test_user_and_group_own_what_they_create(any_box: Box) -> None:
    script = "id -u; id -g; touch /tmp/file; stat -c %u:%g /tmp/file"
    assert shell(any_box, script, "--user", "1234:5678") == "1234\n5678\n1234:5678\n"


def test_user_zero_is_root(any_box: Box) -> None:
    assert shell(any_box, "id -u; id -g; id -un", "--user", "0") == "0\n0\nroot\n"


def test_arguments_arrive_unchanged(box: Box) -> None:
    arguments = ["", "two words", "--ro", "--", "*", "\udcff"]
    assert output_of(box.run("--", "printf", "[%s]", *arguments)) == "[][two words][--ro][--][*][\udcff]"


def test_options_end_at_the_command(box: Box) -> None:
    assert output_of(box.run("printf", "%s ", "-e", "--help")) == "-e --help "
