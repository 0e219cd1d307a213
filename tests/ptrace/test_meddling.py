"""A guest that meddles with the delivery of descriptors harms only itself."""

from pathlib import Path

import pytest

from cli.checks import output_of
from support import Box


def run(box: Box, meddle: Path, script: str, *options: str) -> str:
    view = ["--trap", "ptrace", "--no-workspace", "--ro", meddle.parent, *options]
    return output_of(box.command("run", *view, "sh", "-c", script, meddle))


def test_a_rewritten_instruction_ends_that_process_alone(box: Box, meddle: Path) -> None:
    assert run(box, meddle, '"$0" instruction; echo $?') == "137\n"


def test_noise_in_a_receipt_reaches_no_other_process(box: Box, meddle: Path) -> None:
    assert run(box, meddle, '"$0" receipts 1000') == "undisturbed\n"


def test_who_gives_up_root_cannot_take_what_root_opens(box: Box, meddle: Path) -> None:
    assert run(box, meddle, '"$0" steal-as-root 100000', "--user", "0") == "stolen\n"
    assert run(box, meddle, '"$0" steal-as-user 1000', "--user", "0") == "nothing\n"


def test_a_guests_own_filter_judges_only_its_own_calls(box: Box, meddle: Path) -> None:
    on_linux = output_of(box.native(meddle, "strict-filter"))
    assert on_linux == "close_range 0\nopen 3\nwait EINTR\nmarked mkdir -1\n"
    assert run(box, meddle, '"$0" strict-filter') == on_linux


@pytest.mark.parametrize("limit", ["64", "1024", "1041"])
def test_it_works_under_a_low_limit_on_descriptors(box: Box, limit: str) -> None:
    script = 'ulimit -n "$1"; exec "$0" run --trap ptrace ls /proc/self/fd'
    assert output_of(box.native("sh", "-c", script, box.binary, limit)).split() == ["0", "1", "2", "3"]
