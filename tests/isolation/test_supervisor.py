"""A real run's supervisor is confined. tests/unit/test_confinement.c tries what it can still do."""

import json
import subprocess
from pathlib import Path

import pytest

from support.hardening import COMPILER_OPTIONS, missing_protections, protections_of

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


def test_the_binary_is_hardened(box):
    symbols = box.native("readelf", "--wide", "--symbols", box.binary).stdout
    spared = set()
    if "__asan_init" in symbols:
        spared = {"static", "fortify", *COMPILER_OPTIONS}
    elif "__gcov_init" in symbols:
        spared = {"fortify"}
    assert missing_protections(box.binary) <= spared
    # A static libc has these symbols either way, so look for calls from a function of ours.
    code = box.native("objdump", "--disassemble=short_printf", box.binary).stdout
    assert "__stack_chk_fail" in code
    assert "__vsnprintf_chk" in code or "fortify" in spared


def test_each_missing_protection_is_noticed(scratch):
    options = "-no-pie -frecord-gcc-switches -fno-stack-protector -Wl,-z,norelro,-z,lazy,-z,execstack"
    command = ["gcc", *options.split(), "-xc", "-", "-o", scratch / "plain"]
    subprocess.run(command, input=b"int main(void) { return 0; }", check=True)
    assert missing_protections(scratch / "plain") == set(protections_of(scratch / "plain"))


USE_A_QUEUE = """
import ctypes, os
libc, message = ctypes.CDLL(None), ctypes.create_string_buffer(8192)
libc.mq_send(libc.mq_open(b"/q", os.O_CREAT | os.O_WRONLY, 0o600, None), b"hello", 5, 0)
libc.mq_receive(libc.mq_open(b"/q", os.O_RDONLY | os.O_NONBLOCK), message, 8192, None)
print(message.value.decode())
"""


@pytest.mark.parametrize("kind", ["mqueue", "tmpfs"])
def test_queues_work_whether_or_not_their_file_system_is_mounted(box, kind):
    unshare = ["unshare", "--mount", "--ipc"]
    if box.native(*unshare, "true").returncode:
        pytest.skip("cannot make namespaces here")
    script = (
        "mkdir dev && mount --rbind /dev dev && mount -t tmpfs none /dev && ln -s $PWD/dev/*[!e] /dev && "
        f'mkdir /dev/mqueue && mount -t {kind} none /dev/mqueue && exec "$@"'
    )
    command = [box.binary, "run", "--no-workspace", "--", "/usr/bin/python3", "-c", USE_A_QUEUE]
    result = box.native(*unshare, "sh", "-c", script, "sh", *command)
    assert (result.stdout, result.stderr) == ("hello\n", "")
