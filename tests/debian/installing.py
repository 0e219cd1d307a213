"""Each way to get trapbox works in a fresh Debian root. ./dev test packages prepares it and runs this.

TRAPBOX_INNER_TESTS gives arguments to the `./dev test` in there, which otherwise runs every test.
"""

import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest

from debian.fresh_root import FreshRoot
from debian.jobs import MAIN_JOB, MAIN_JOB_PRINTS, PYTHON_JOB
from manual.pages import examples_in
from support import CHECKOUT
from support.folders import temporary_folder

ARCHIVE = Path(os.environ["TRAPBOX_FRESH_ROOT"])
PACKAGES = Path(os.environ["TRAPBOX_PACKAGES"])
APT_INSTALL = "sudo apt-get -qq update >&2; sudo apt-get -qq install --no-install-recommends >&2"
PIP_INSTALL = "python3 -m venv venv; . venv/bin/activate; pip install -q --no-index >&2"


@pytest.fixture
def root() -> Iterator[FreshRoot]:
    with temporary_folder("trapbox-root-", 0o755) as folder:
        yield FreshRoot(ARCHIVE, folder)


def package(pattern: str) -> Path:
    (found,) = PACKAGES.glob(pattern)
    return found


def readme_command(verb: str) -> str:
    return re.findall(rf"^\./dev {verb}[^#\n]*", (CHECKOUT / "README.md").read_text(), re.MULTILINE)[0]


def test_deb(root: FreshRoot) -> None:
    root.shell(f"sudo apt install {root.bring(package('*.deb'))}")
    assert root.shell(MAIN_JOB) == MAIN_JOB_PRINTS
    assert "allow\\-net" in root.shell("zcat /usr/share/man/man1/trapbox.1.gz")
    root.shell("cd /usr/share; ls bash-completion/completions/trapbox zsh/vendor-completions/_trapbox")
    assert (
        root.shell("sudo dpkg --verify trapbox; sudo dpkg --purge trapbox >&2; find /usr -name '*trapbox*'")
        == ""
    )


def test_lone_binary(root: FreshRoot) -> None:
    binary = root.bring(package("trapbox"))
    assert root.shell(f"PATH=$PATH:{os.path.dirname(binary)}; {MAIN_JOB}") == MAIN_JOB_PRINTS


def test_wheel(root: FreshRoot) -> None:
    root.shell(f"{APT_INSTALL} python3-venv")
    install = f"{PIP_INSTALL} {root.bring(package('*.whl'))}"
    assert root.shell(f"{install}; {MAIN_JOB} {PYTHON_JOB}") == MAIN_JOB_PRINTS + "42 42\n"


class TestFromACheckout:
    """These share one root, in this order: ./dev has to install what it needs by itself."""

    @pytest.fixture(scope="class")
    def root(self, tmp_path_factory: pytest.TempPathFactory) -> Iterator[FreshRoot]:
        """What has been committed is what is tested."""
        bundle = tmp_path_factory.mktemp("checkout") / "bundle"
        subprocess.run(["git", "-C", CHECKOUT, "bundle", "create", "-q", bundle, "HEAD"], check=True)
        with temporary_folder("trapbox-root-", 0o755) as folder:
            root = FreshRoot(ARCHIVE, folder)
            root.shell(f"{APT_INSTALL} git; git clone -q {root.bring(bundle)} trapbox")
            yield root

    def test_readme_runs_a_command(self, root: FreshRoot) -> None:
        assert root.shell(f"cd trapbox; {readme_command('run')}") == "42\n"

    def test_readme_runs_the_tests(self, root: FreshRoot) -> None:
        chosen = os.environ.get("TRAPBOX_INNER_TESTS", "")
        print(root.shell(f"cd trapbox; {readme_command('test')} {chosen}", timeout=3600)[-3000:])

    def test_pip_installs_from_git(self, root: FreshRoot) -> None:
        root.shell(f"{APT_INSTALL} python3-venv python3-setuptools-whl python3-wheel-whl")
        install = f"{PIP_INSTALL} --find-links /usr/share/python-wheels git+file://$HOME/trapbox"
        assert root.shell(f"{install}; {MAIN_JOB} {PYTHON_JOB}") == MAIN_JOB_PRINTS + "42 42\n"

    def test_cmake_installs_as_the_manual_says(self, root: FreshRoot) -> None:
        examples = examples_in("sh", "reference/install.md")
        (steps,) = (each.text for each in examples if "cmake --install" in each.text)
        root.shell(f"cd trapbox; {steps}")
        assert root.shell(f"command -v trapbox; {MAIN_JOB}") == "/usr/local/bin/trapbox\n" + MAIN_JOB_PRINTS
        completion = "/usr/local/share/bash-completion/completions/trapbox"
        assert "_trapbox" in root.shell(f". {completion}; complete -p trapbox")
