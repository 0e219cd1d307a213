"""Each of the files for Arm works there. ./dev test packages runs this in the emulated machine."""

from cli.checks import output_of
from debian.jobs import MAIN_JOB, MAIN_JOB_PRINTS, PYTHON_JOB
from support import CHECKOUT, Box

PACKAGES = CHECKOUT / "packages"
NODE_JOB = """
    node -e 'require("trapbox").Sandbox.create().then(async (box) => {
        console.log((await box.commands.run("uname -m")).stdout.trim()); await box.close(); })'
"""
INSTALL_WHEEL = "python3 -m venv --without-pip venv; pip --python venv/bin/python install -q --no-index"


def shell(box: Box, script: str) -> str:
    path = {"PATH": "/usr/sbin:/usr/bin"}
    return output_of(box.native("bash", "-ec", script, env=path, timeout=300))


def test_lone_binary(box: Box) -> None:
    assert shell(box, f"PATH={PACKAGES}/arm64:$PATH; {MAIN_JOB}") == MAIN_JOB_PRINTS


def test_deb(box: Box) -> None:
    """Under a root of its own, where the other tests do not find it."""
    install = f"mkdir -p root/var/lib/dpkg; dpkg --root root --log /dev/null -i {PACKAGES}/arm64/*.deb >&2"
    assert shell(box, f"{install}; PATH=$PWD/root/usr/bin:$PATH; {MAIN_JOB}") == MAIN_JOB_PRINTS


def test_wheel(box: Box) -> None:
    install = f"{INSTALL_WHEEL} {PACKAGES}/arm64/*.whl; . venv/bin/activate"
    assert shell(box, f"{install}; {MAIN_JOB} {PYTHON_JOB}") == MAIN_JOB_PRINTS + "42 42\n"


def test_npm_package(box: Box) -> None:
    """The machine has no network, so the package's dependencies were installed outside."""
    install = f"npm install --offline --no-audit --no-fund {PACKAGES}/arm64/*.tgz >&2"
    script = f"cp -r {PACKAGES}/node_modules .; echo {{}} >package.json; {install}; {NODE_JOB}"
    assert shell(box, script) == "aarch64\n"
