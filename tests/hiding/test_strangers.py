"""What is shown of the host beside the workspace, and what hints offer."""

import json
import os
import shutil
from pathlib import Path

import pytest

from cli.checks import PYTHON, SYSTEM_PATH, hinted_flags, output_of, own_lines, plant, shell
from overlay.steps import keep
from sdk.helpers import sdk_environment
from support import Box

SESSION = """
import sys, trapbox
with trapbox.Sandbox() as box:
    print(box.commands.run(sys.argv[1]).stdout, end="")
"""
OVERLAYS = """for folder in opt etc usr; do
    mount -t overlay -o "lowerdir=$HOME/$folder:/$folder" overlay /$folder; done; exec "$@" """


def test_only_a_venvs_own_parts(box: Box) -> None:
    app = box.home / "app"
    output_of(box.native(PYTHON, "-m", "venv", "--without-pip", app))
    plant(box, app, dict.fromkeys(["uploads/scan", "settings.py", "lib/own.py", "etc/app.ini"], "canary"))
    plant(box, next(app.glob("lib/python*/site-packages")), {"installed.py": "print('installed')"})
    env = {"PATH": f"{app}/bin:{SYSTEM_PATH}"}
    script = f"python3 -m installed; grep -Rs canary {app} || :; cat {app}/uploads/scan || :"
    assert "canary" in output_of(box.native("sh", "-c", script, env=env))
    assert shell(box, script, env=env) == "installed\n"
    assert hinted_flags(box.run("cat", app / "settings.py", env=env)) == [["--ro", f"{app}/settings.py"]]


def test_stranger_gets_only_programs_and_libraries(box: Box) -> None:
    if box.native("unshare", "--mount", "true").returncode:
        pytest.skip("no mount namespace can be made here")
    private = ["opt/app/app.ini", "opt/tool/data", "etc/app.ini", "etc/machine-id", "usr/src/app/app.ini"]
    tool = {"opt/tool/bin/tool": "#!/bin/sh\ncat /opt/tool/lib/text", "opt/tool/lib/text": "tool\n"}
    linked = {"opt/other/bin/other": "#!/bin/sh\necho other", "usr/local/bin/.keep": ""}
    identity = {".gitconfig": "[user]\nname = canary\nemail = canary@example.com\n"}
    plant(box, box.home, dict.fromkeys(private, "canary\n") | tool | linked | identity)
    (box.home / "usr/local/bin/other").symlink_to("/opt/other/bin/other")
    script = f"tool; other; cd /; cat {' '.join(private)} ~/.gitconfig | grep -c canary"
    env = sdk_environment(box) | {"PATH": f"/opt/tool/bin:{SYSTEM_PATH}"}

    def seen(*command: str | Path) -> str:
        return output_of(
            box.native("unshare", "--mount", "sh", "-ec", OVERLAYS, "sh", *command, script, env=env)
        )

    assert seen("sh", "-c") == "tool\nother\n7\n"
    assert seen(PYTHON, "-c", SESSION) == "tool\nother\n0\n"


def test_programs_work_for_a_stranger(any_box: Box) -> None:
    check = "import ssl, mimetypes, socket, getpass; print(socket.getservbyname('http'), getpass.getuser())"
    script = f"{PYTHON} -c \"{check}\"; awk 'BEGIN {{print 1}}'; ls /etc/ssl/certs | wc -l; perl -e 'print 2'"
    assert shell(any_box, script, "--no-workspace") == shell(any_box, script)


def test_hint_offers_no_secret(box: Box) -> None:
    names = [".aws/config", ".bash_history", "db/password.txt", "tls/server.key", "app/.env", "private/notes"]
    plant(box, box.home, dict.fromkeys(names, "canary"))
    plant(box, box.work, {".env": "canary", ".ssh/id_rsa": "canary"})
    (box.home / "private/notes").chmod(0o600)
    (box.home / "plain").symlink_to(".aws/config")
    report = box.folder("out") / "report"
    targets = [*(box.home / name for name in names), box.home / "plain", ".env", ".ssh/id_rsa"]
    result = box.run("--report", report, "cat", *targets)
    assert "looks like a secret" in own_lines(result)
    denials = json.loads(report.read_text())["denials"]
    assert (len(denials), [denial for denial in denials if denial.get("allow_with")]) == (len(targets), [])


def test_look_at_an_account_gets_no_hint(box: Box) -> None:
    assert own_lines(box.run("perl", "-e", "getpwuid(0); exit 1")) == ""


@pytest.fixture
def image(box: Box) -> Path:
    root = plant(box, box.folder("image"), {"root/.profile": "image\n", "bin/.keep": ""})
    shutil.copy("/bin/busybox", root / "bin/busybox")
    os.symlink("busybox", root / "bin/sh")
    return root


def test_virtual_root_has_the_images_home(box: Box, image: Path) -> None:
    env = {
        "HOME": "/root",
        "GIT_CONFIG_GLOBAL": str(plant(box, box.home, {"git": "[user]\nname = Ada"}) / "git"),
    }
    script = "cd; busybox cat .profile; busybox grep -c Ada .gitconfig; echo own >>.profile"
    assert keep(box, script, "--rootfs", image, "--user", "0", env=env) == "image\n1\n"
    assert keep(box, script, env=env) == "image\nown\n1\n"
    assert (image / "root/.profile").read_text() == "image\n"


def test_private_home_with_files_stays(box: Box, image: Path) -> None:
    env = {"HOME": "/root", "GIT_CONFIG_GLOBAL": "/dev/null"}
    keep(box, "echo own >~/.profile", "--rootfs", image, env=env)
    assert keep(box, "busybox cat ~/.profile", "--user", "0", env=env) == "own\n"
