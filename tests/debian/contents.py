"""What can be told of each architecture's packages without running them. ./dev test packages runs this."""

import gzip
import json
import os
import platform
import subprocess
import sys
import tarfile
import zipfile
from dataclasses import dataclass
from pathlib import Path

import pytest

from support import CHECKOUT
from support.hardening import missing_protections, readelf

PACKAGES = Path(os.environ["TRAPBOX_PACKAGES"])


@dataclass(frozen=True)
class Target:
    machine: str
    debian: str
    node: str
    elf: str

    def package(self, pattern: str) -> Path:
        (found,) = (PACKAGES if self.machine == platform.machine() else PACKAGES / self.debian).glob(pattern)
        return found


X86_64, ARM = Target("x86_64", "amd64", "x64", "X86-64"), Target("aarch64", "arm64", "arm64", "AArch64")
TARGETS = [X86_64, ARM] if platform.machine() == X86_64.machine else [ARM]
on_each_target = pytest.mark.parametrize("target", TARGETS, ids=lambda target: target.debian)


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory: pytest.TempPathFactory) -> dict[Target, Path]:
    folders = {target: tmp_path_factory.mktemp(target.debian) for target in TARGETS}
    for target, folder in folders.items():
        subprocess.run(["dpkg-deb", "--extract", target.package("*.deb"), folder / "deb"], check=True)
        with zipfile.ZipFile(target.package("*.whl")) as wheel, tarfile.open(target.package("*.tgz")) as npm:
            wheel.extractall(folder / "wheel")
            npm.extractall(folder)
    return folders


@on_each_target
def test_the_binaries_are_hardened_and_for_that_machine(target: Target, unpacked: dict[Target, Path]) -> None:
    binaries = [target.package("trapbox"), *unpacked[target].glob("**/bin/trapbox")]
    assert len(binaries) == 5  # the wheel has two
    for binary in binaries:
        assert target.elf in readelf(binary, "--file-header"), binary
        assert ".symtab" not in readelf(binary, "--sections"), binary
        assert missing_protections(binary) == set(), binary


@on_each_target
def test_each_package_names_its_machine(target: Target, unpacked: dict[Target, Path]) -> None:
    deb = target.package(f"trapbox_*_{target.debian}.deb")
    assert (
        subprocess.check_output(["dpkg-deb", "-f", deb, "Architecture"], text=True).strip() == target.debian
    )
    assert target.package(f"*-manylinux2014_{target.machine}.musllinux_1_1_{target.machine}.whl")
    described = json.loads((unpacked[target] / "package/package.json").read_text())
    assert (described["cpu"], described["version"]) == ([target.node], deb.name.split("_")[1])


@on_each_target
def test_the_man_page_and_the_licences_are_there(target: Target, unpacked: dict[Target, Path]) -> None:
    share = unpacked[target] / "deb/usr/share"
    assert b"allow\\-net" in gzip.decompress((share / "man/man1/trapbox.1.gz").read_bytes())
    assert "--allow-net" in (share / "bash-completion/completions/trapbox").read_text()
    libraries = (CHECKOUT / "packaging/NOTICE").read_text().split("\n\n")[2].splitlines()
    assert len([each for each in (share / "doc/trapbox/licenses").iterdir() if each.read_text()]) == len(
        libraries
    )


@pytest.mark.skipif(len(TARGETS) == 1, reason="there are no packages for another machine")
@pytest.mark.parametrize(
    "command",
    [
        [sys.executable, "-c", "import trapbox; trapbox.Sandbox()"],
        ["node", "-e", "require('../package').Sandbox.create()"],
    ],
    ids=["python", "node"],
)
def test_a_package_for_another_machine_says_so(command: list[str], unpacked: dict[Target, Path]) -> None:
    variables = {"PATH": os.environ["PATH"], "NODE_PATH": str(CHECKOUT / "typescript/node_modules")}
    done = subprocess.run(
        command, cwd=unpacked[ARM] / "wheel", env=variables, capture_output=True, text=True, check=False
    )
    assert "StartError: this package's trapbox program is for aarch64 Linux, and" in done.stderr
