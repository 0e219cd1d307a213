"""What the guest sees when no option is given."""

import os
import uuid
from contextlib import suppress
from pathlib import Path

import pytest

from cli.checks import SYSTEM_PATH, errno_of, output_of, plant, shell
from support import Box


def test_user_is_sandbox(any_box: Box) -> None:
    assert shell(any_box, "id -u; id -g; id -un; id -gn") == "1000\n1000\nsandbox\nsandbox\n"


def test_environment_is_clean(box: Box) -> None:
    outside = {"TERM": "vt100", "TZ": "Asia/Tokyo", "USER": "someone", "API_TOKEN": "canary"}
    lines = output_of(box.run("--", "env", env=outside)).splitlines()
    assert dict(line.split("=", 1) for line in lines) == {
        "PATH": SYSTEM_PATH,
        "HOME": str(box.home),
        "USER": "sandbox",
        "TERM": "vt100",
        "LANG": "C.UTF-8",
        "TZ": "Asia/Tokyo",
    }


@pytest.mark.parametrize("folder", ["/tmp", "/var/tmp", "/run", "/dev/shm"])
def test_temporary_folder_starts_empty_and_stays_private(box: Box, folder: str) -> None:
    name = f"trapbox-test-{uuid.uuid4()}"
    script = f"cd {folder}; ls -A; echo written >{name}; cat {name}"
    # The test's own home and workspace are under /tmp, where the folders that lead to them would show.
    for _ in range(2):
        assert shell(box, script, "--no-workspace", env={"HOME": "/home/someone"}) == "written\n"
    assert not Path(folder, name).exists()


def test_home_is_empty_and_private_at_its_usual_path(any_box: Box) -> None:
    plant(any_box, any_box.home, {"diary": "canary"})
    script = "cd; pwd; ls -A -I .gitconfig; echo written >note; cat note"
    assert shell(any_box, script) == f"{any_box.home}\nwritten\n"
    assert os.listdir(any_box.home) == ["diary"]


def test_git_keeps_only_the_users_name_and_email(box: Box) -> None:
    config = "[user]\n\tname = Ada Lovelace\n\temail = ada@example.com\n[github]\n\ttoken = canary\n"
    plant(box, box.home, {".gitconfig": config})
    settings = shell(box, "git config --list")
    assert {"user.name=Ada Lovelace", "user.email=ada@example.com"} <= set(settings.splitlines())
    assert "canary" not in settings


def test_passwd_and_group_describe_the_guest(box: Box) -> None:
    user, root, group = shell(box, "getent passwd sandbox root; getent group sandbox").splitlines()
    name, _, uid, gid, _, home, _ = user.split(":")
    assert (name, uid, gid, home) == ("sandbox", "1000", "1000", str(box.home))
    assert root.startswith("root:x:0:0:")
    assert group.startswith("sandbox:x:1000:")


def test_hosts_names_the_loopback(box: Box) -> None:
    entries = [line.split() for line in shell(box, "cat /etc/hosts").splitlines()]
    assert any(entry[:1] == ["127.0.0.1"] and "localhost" in entry for entry in entries)


def test_resolv_conf_names_one_server(box: Box) -> None:
    assert shell(box, "grep -c '^nameserver ' /etc/resolv.conf") == "1\n"


@pytest.mark.parametrize("folder", ["/usr", "/usr/bin", "/bin", "/lib", "/etc"])
def test_nothing_can_be_created_in_a_system_folder(box: Box, folder: str) -> None:
    path = f"{folder}/trapbox-test-{uuid.uuid4()}"
    try:
        assert errno_of(box, f"os.mkdir('{path}')") == "EROFS"
    finally:
        with suppress(OSError):
            os.rmdir(path)


def test_system_file_cannot_be_opened_for_writing(any_box: Box) -> None:
    assert errno_of(any_box, "os.open('/usr/include/stdio.h', os.O_WRONLY)") == "EROFS"


def test_other_folders_of_the_host_do_not_exist(any_box: Box) -> None:
    elsewhere = plant(any_box, any_box.folder("elsewhere"), {"canary": "secret"})
    assert errno_of(any_box, f"os.stat('{elsewhere}')") == "ENOENT"


def test_standard_devices_work(box: Box) -> None:
    script = "echo lost >/dev/null; head -c 2 /dev/zero | od -An -tx1; head -c 16 /dev/urandom | wc -c"
    assert shell(box, script) == " 00 00\n16\n"
    assert errno_of(box, "os.write(os.open('/dev/full', os.O_WRONLY), b'x')") == "ENOSPC"


def test_git_identity_is_read_as_git_reads_it(box: Box) -> None:
    config = '[User]name = "Ada \\"L\\"" Love\\\nlace ; note\n[includeIf "gitdir:work/"]\npath = more\n'
    plant(box, box.home, {".gitconfig": config, "more": "[user]\r\n\temail=ada@work.example\r\n"})
    output_of(box.native("git", "init", "-q"))
    script = "git config user.name; git config user.email"
    assert output_of(box.native("sh", "-c", script)) == 'Ada "L" Lovelace\nada@work.example\n'
    assert shell(box, script) == 'Ada "L" Lovelace\nada@work.example\n'


def test_secrets_in_system_folders_are_hidden(box: Box) -> None:
    if box.native("unshare", "--mount", "true").returncode:
        pytest.skip("no mount namespace can be made here")
    plant(box, box.home, {"app/.env": "canary", "app/.env.example": "", "app/main.py": ""})
    look = "ls -A /opt/app; cat /opt/app/.env 2>&-; true"

    def seen(*prefix: str | Path) -> list[str]:
        script = 'mount --bind "$HOME" /opt && exec "$@"'
        return output_of(
            box.native("unshare", "--mount", "sh", "-c", script, "sh", *prefix, "sh", "-c", look)
        ).split()

    assert (
        seen() == seen(box.binary, "run", "--unhide", ".env") == [".env", ".env.example", "main.py", "canary"]
    )
    assert seen(box.binary, "run") == [".env.example", "main.py"]
