"""--rootfs and --user 0: a package installs into an image, which stays as it was."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from cli.checks import output_of, plant, shell
from support import Box

PROGRAMS = ["/usr/bin/dpkg", "/usr/bin/dpkg-deb", "/usr/bin/dpkg-split", "/usr/bin/dpkg-query", "/bin/tar"]
TOOLS = [
    "sh",
    "rm",
    "diff",
    "cat",
    "ls",
    "stat",
    "chown",
    "id",
    "su",
    "mknod",
    "ldconfig",
    "start-stop-daemon",
]
IMAGE_FILES = {
    "etc/passwd": "root:x:0:0::/root:/bin/sh\nservice:x:77:88::/:/bin/sh\n",
    "etc/group": "root:x:0:\nservice:x:88:\n",
    "etc/image-name": "small\n",
    "var/lib/dpkg/status": "",
    "var/lib/dpkg/info/format": "1\n",
}
CONTROL = (
    "Package: greeter\nVersion: {}\nArchitecture: all\nMaintainer: N <n@example.org>\nDescription: Greets\n"
)

pytestmark = pytest.mark.skipif(
    not Path("/usr/bin/dpkg").exists(), reason="the image borrows the host's dpkg"
)


@pytest.fixture
def image(any_box: Box) -> Path:
    """Busybox and the host's dpkg, unpacked by the user who runs trapbox."""
    root = any_box.folder("image")
    libraries = re.findall(r"(/\S+) \(0x", subprocess.check_output(["ldd", *PROGRAMS], text=True))
    for file in {"/bin/busybox", *PROGRAMS, *libraries}:
        copy = root / file.lstrip("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, copy)
    for tool in TOOLS:
        (root / "bin" / tool).symlink_to("/bin/busybox")
    (root / "var/lib/dpkg/updates").mkdir(parents=True)
    return plant(any_box, root, IMAGE_FILES)


def make_package(box: Box, version: int) -> str:
    files = {
        "DEBIAN/control": CONTROL.format(version),
        "DEBIAN/postinst": "#!/bin/sh\nchown service:service /srv/greeter/state\n",
        "usr/bin/greet": f"#!/bin/sh\necho hello {version}\n",
        "srv/greeter/state": "",
    }
    tree = plant(box, box.folder(f"package-{version}"), files)
    (tree / "usr/bin/greet").chmod(0o4755)
    name = f"greeter-{version}.deb"
    output_of(box.native("dpkg-deb", "--root-owner-group", "--build", tree, name))
    return name


def fingerprint(root: Path) -> dict[Path, tuple[int, int, int]]:
    return {
        path: (st.st_mode, st.st_uid, st.st_ctime_ns) for path in root.rglob("*") for st in [path.lstat()]
    }


def test_package_is_installed_upgraded_and_purged(any_box: Box, image: Path) -> None:
    before = fingerprint(image)
    first, second = make_package(any_box, 1), make_package(any_box, 2)
    look = "greet; stat -c '%U:%G %a' /usr/bin/greet /srv/greeter/state"
    options = ("--rootfs", image, "--user", "0", "--keep", "system")
    assert shell(any_box, f"dpkg -i {first} >&2; {look}", *options) == (
        "hello 1\nroot:root 4755\nservice:service 644\n"
    )
    assert shell(any_box, f"greet; dpkg -i {second} >&2; {look}", "--keep", "system") == (
        "hello 1\nhello 2\nroot:root 4755\nservice:service 644\n"
    )
    assert (
        shell(any_box, "dpkg --purge greeter >&2; ls /srv/greeter || echo gone", "--keep", "system")
        == "gone\n"
    )
    assert fingerprint(image) == before


def test_image_takes_the_place_of_the_host(any_box: Box, image: Path) -> None:
    script = """
        cat /etc/image-name; ls /usr/bin/env /etc/os-release || echo no host
        id -un; stat -c %U /bin/busybox; rm -f /etc/image-name || echo not writable
    """
    expected = "small\nno host\nsandbox\nroot\nnot writable\n"
    assert shell(any_box, script, "--rootfs", image) == expected


def test_program_that_the_image_lacks_gets_no_hint_to_mount_the_hosts(any_box: Box, image: Path) -> None:
    result = any_box.run("--rootfs", image, "--", "env")
    assert (result.returncode, result.stderr) == (127, "trapbox: env: command not found\n")


def test_virtual_root_can_step_down_and_opens_no_device(any_box: Box, image: Path) -> None:
    script = """
        su service -c 'id -u; rm /etc/image-name || echo refused'
        mknod /null c 1 3; cat /null || echo inert
    """
    assert shell(any_box, script, "--rootfs", image, "--user", "0") == "77\nrefused\ninert\n"


@pytest.mark.skipif(not Path("/var/lib/dpkg/status").exists(), reason="the host has no dpkg")
def test_only_a_virtual_root_changes_the_hosts_package_database(any_box: Box) -> None:
    script = "echo dpkg hold | dpkg --set-selections; mkdir /var/lib/apt/lists/partial"
    shell(any_box, script, "--user", "0", "--keep", "held")
    look = "dpkg --get-selections dpkg; ls /var/lib/apt/lists"
    as_user = "dpkg --get-selections dpkg; test -w /var/lib/dpkg || echo read-only"
    seen = shell(any_box, as_user, "--keep", "held", "--user", "1000")
    assert seen.split() == ["dpkg", "hold", "read-only"]
    assert shell(any_box, look, "--keep", "held", "--user", "0").split() == ["dpkg", "hold", "partial"]
    assert output_of(any_box.native("dpkg", "--get-selections", "dpkg")).split() == ["dpkg", "install"]
