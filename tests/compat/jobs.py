"""Everyday jobs work in the sandbox, on a plain host and in a container. ./dev test jobs runs this."""

import os
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

import pytest

from cli.checks import SYSTEM_PATH, output_of, path_with, shell
from support import PLAIN, Box, Host
from support.hosts import CONTAINER_USER

TOOLS = Path(os.environ["TRAPBOX_COMPAT_TOOLS"])
CHECKOUT = Path(__file__).resolve().parents[2]
PROJECTS = Path(__file__).with_name("projects")
TIMEOUT = 1200


@pytest.fixture(params=(PLAIN, CONTAINER_USER), ids=lambda host: host.name)
def box(request: pytest.FixtureRequest, make_box: Callable[[Host], Box]) -> Box:
    return make_box(request.param)


@pytest.fixture(scope="session")
def current_tools(public_folder: Path) -> Path:
    """conda-forge's Python, Node and Go, where an ordinary user can reach them."""
    copy = public_folder / "current"
    same_disk = public_folder.stat().st_dev == TOOLS.stat().st_dev
    subprocess.run(["cp", "-al" if same_disk else "-a", TOOLS / "current", copy], check=True)
    return copy


@pytest.fixture(params=("debian", "current"))
def toolchain(request: pytest.FixtureRequest) -> dict[str, str]:
    """An environment with the distribution's Python, Node and Go, or with the current ones."""
    if request.param == "debian":
        return {"PATH": f"/usr/bin:{path_with('node')['PATH']}"}
    return {"PATH": f"{request.getfixturevalue('current_tools')}/bin:{SYSTEM_PATH}"}


@pytest.fixture
def debian_13(box: Box) -> Path:
    root = box.folder("root")
    with (TOOLS / "debian-13.tar").open("rb") as archive:
        output_of(box.native("tar", "-x", "-C", root, stdin=archive, timeout=TIMEOUT))
    return root


def job(box: Box, project: str, *options: str | Path, env: dict[str, str] | None = None) -> str:
    """Run the `job` script of one of the projects, in a copy of that project."""
    shutil.copytree(PROJECTS / project, box.work, dirs_exist_ok=True)
    box.own(box.work)
    return output_of(box.run(*options, "--", "./job", env=env, timeout=TIMEOUT))


def version_of(box: Box, toolchain: dict[str, str], *command: str) -> str:
    """What the toolchain says outside the sandbox, to show that the same one ran inside."""
    return output_of(box.native("env", *command, env=toolchain))


def test_venv_and_pip_install(box: Box, toolchain: dict[str, str]) -> None:
    version = version_of(box, toolchain, "python3", "--version")
    assert job(box, "pip", env=toolchain) == f"{version}[0, 1, 4, 9] over http\nuninstalled\n"


def test_npm_install_and_test(box: Box, toolchain: dict[str, str]) -> None:
    version = version_of(box, toolchain, "node", "--version")
    assert job(box, "npm", env=toolchain) == f"{version}installed\nHELLO\n# pass 3\n# fail 0\n"


def test_go_build(box: Box, toolchain: dict[str, str]) -> None:
    version = version_of(box, toolchain, "go", "env", "GOVERSION")
    assert job(box, "go", env=toolchain) == f"{version}from a child, over TCP\n"


def test_cmake_and_parallel_make(box: Box) -> None:
    assert job(box, "cmake") == "42\n100% tests passed, 0 tests failed out of 1\n"


def test_cargo(box: Box) -> None:
    assert job(box, "cargo") == "built 55\n1 passed\n"


def test_javac(box: Box) -> None:
    assert job(box, "java", env=path_with("javac")) == "ENTRY_CREATE note\nfrom a child, over TCP\n"


def test_numpy_pandas_and_matplotlib(box: Box) -> None:
    assert job(box, "science") == "[2.0, 3.0]\n{'even': 20, 'odd': 25}\n(100, 200, 4) True\n"


def test_sqlite_in_wal_mode(box: Box) -> None:
    assert job(box, "sqlite") == "wal\n800\nok\n"


def test_tar_and_rsync(box: Box) -> None:
    assert job(box, "archives") == "tar\nrsync\nrsync daemon\n"


def test_chromium_takes_a_screenshot(box: Box) -> None:
    assert job(box, "chromium") == "(0, 128, 255)\n"


def test_apt_installs_from_a_local_repository(box: Box) -> None:
    assert job(box, "apt", "--user", "0") == "hello from a dependency\nconfigured\npurged\n"
    assert not Path("/usr/bin/trapbox-greeter").exists()


def test_apt_in_debian_13(box: Box, debian_13: Path) -> None:
    output = job(box, "apt", "--user", "0", "--rootfs", debian_13)
    assert output == "hello from a dependency\nconfigured\npurged\n"


def test_shell_and_gcc_in_debian_13(box: Box, debian_13: Path) -> None:
    assert job(box, "gcc", "--rootfs", debian_13) == "13\n42\n42\n640 moved/file\nmoved/file\n"


def test_trapbox_builds_itself(box: Box) -> None:
    left_out = shutil.ignore_patterns("build", "build-*", ".*")
    shutil.copytree(CHECKOUT, box.work, ignore=left_out, dirs_exist_ok=True)
    box.own(box.work)
    script = "(cmake -S . -B build && make -C build -j2 trapbox) >&2; build/trapbox --version"
    assert shell(box, script, timeout=TIMEOUT) == output_of(box.command("--version"))
