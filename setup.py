"""Builds the wheel: the package in python/, and all that `cmake --install` installs.

TRAPBOX_BUILD names a CMake build folder to use, and keep, which may be a cross build. Otherwise a
temporary one is made.
"""

import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py

try:
    from setuptools.command.bdist_wheel import bdist_wheel
except ImportError:
    from wheel.bdist_wheel import bdist_wheel

ROOT = Path(__file__).resolve().parent
MACHINES = ("x86_64", "aarch64")
BUILD_FOLDER = "build-wheel"  # not build/, which is CMake's
HOW_TO_GET_TOOLS = "building trapbox takes cmake, gcc and the libraries that docs/reference/install.md lists"


def version() -> str:
    return str(re.findall(r"project\(trapbox VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text("utf-8"))[0])


def machine() -> str:
    """The one that the binary is for."""
    folder = os.environ.get("TRAPBOX_BUILD")
    if folder and (named := Path(folder, "machine")).exists():
        return named.read_text("utf-8")
    return platform.machine()


def install_with_cmake(prefix: Path) -> None:
    if sys.platform != "linux" or machine() not in MACHINES:
        sys.exit("trapbox runs only on Linux, for x86-64 or 64-bit Arm")
    with tempfile.TemporaryDirectory() as temporary:
        folder = os.environ.get("TRAPBOX_BUILD") or temporary
        jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or str(len(os.sched_getaffinity(0)))
        for arguments in (
            ["-S", str(ROOT), "-B", folder],
            ["--build", folder, "--target", "trapbox", "--parallel", jobs],
            ["--install", folder, "--strip", "--prefix", str(prefix)],
        ):
            if not shutil.which("cmake") or subprocess.run(["cmake", *arguments], check=False).returncode:
                sys.exit(HOW_TO_GET_TOOLS)


class BuildWithBinary(build_py):  # type: ignore[misc]
    """The package has one copy of the binary, to find wherever it is installed. The one in bin/ is for
    people, and starts without Python."""

    def run(self) -> None:
        super().run()
        prefix = Path(BUILD_FOLDER, "prefix").absolute()
        shutil.rmtree(prefix, ignore_errors=True)
        install_with_cmake(prefix)
        packages = ROOT / "python" if getattr(self, "editable_mode", False) else Path(self.build_lib)
        (packages / "trapbox/bin").mkdir(parents=True, exist_ok=True)
        shutil.copy(prefix / "bin/trapbox", packages / "trapbox/bin/trapbox")
        files = sorted(path for path in prefix.rglob("*") if path.is_file())
        self.distribution.data_files = [
            (str(path.parent.relative_to(prefix)), [os.path.relpath(path)]) for path in files
        ]


class WheelForLinux(bdist_wheel):  # type: ignore[misc]
    def get_tag(self) -> tuple[str, str, str]:
        # The binary is static, so it asks nothing of the system's libc.
        return "py3", "none", f"manylinux2014_{machine()}.musllinux_1_1_{machine()}"


setup(
    version=version(),
    cmdclass={"build_py": BuildWithBinary, "bdist_wheel": WheelForLinux},
    options={"build": {"build_base": BUILD_FOLDER}},
)
