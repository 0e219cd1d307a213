"""A real run's supervisor is confined. tests/unit/test_confinement.c tries what it can still do."""

import json
from pathlib import Path

import pytest

FILE_CAPABILITIES = 0b1110  # CAP_DAC_OVERRIDE, CAP_DAC_READ_SEARCH and CAP_FOWNER


def status_of(pid):
    return dict(line.split(":\t", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())


def test_it_has_a_filter_and_only_file_capabilities(any_box):
    script = ["sh", "-c", "echo ready; exec cat"]
    native = any_box.popen_native(*script, stdin=-1)
    trapbox = any_box.popen("--", *script, stdin=-1)
    assert native.stdout.readline() == trapbox.stdout.readline() == "ready\n"
    before, after = status_of(native.pid), status_of(trapbox.pid)
    assert int(after["Seccomp_filters"]) == int(before["Seccomp_filters"]) + 1
    assert after["NoNewPrivs"] == "1"
    assert int(after["CapPrm"], 16) & ~FILE_CAPABILITIES == 0


def test_it_cannot_open_a_file_that_has_left_the_mounts(box, scratch):
    if not json.loads(box.command("doctor", "--json").stdout)["features"]["landlock"]["used"]:
        pytest.skip("no Landlock here")

    def read_after_the_move(disabled):
        file = box.work / "file"
        file.write_text("canary")
        script = "exec 3<file; echo ready; read go; cat /dev/fd/3"
        trapbox = box.popen(
            "--rw", box.work, "--", "sh", "-c", script, stdin=-1, env={"TRAPBOX_DISABLE": disabled}
        )
        assert trapbox.stdout.readline() == "ready\n"
        file.rename(scratch / "file")
        return trapbox.communicate("\n")

    assert read_after_the_move("landlock")[0] == "canary"
    output, errors = read_after_the_move("")
    assert output == ""
    assert "Permission denied" in errors
