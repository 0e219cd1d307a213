"""A Python that PATH finds in the home folder is the same one inside, and the rest of the home is not."""

import shutil
from pathlib import Path

from cli.checks import PYTHON, SYSTEM_PATH, errno_of, output_of, plant, shell
from support import Box

IDENTIFY = ("python3", "-c", "import sys; print(sys.executable, sys.prefix)")


def make_venv(box: Box) -> tuple[Path, dict[str, str]]:
    """Return a venv that holds the module `installed`, and the environment that activates it."""
    venv = box.home / "environments/demo"
    output_of(box.native(PYTHON, "-m", "venv", "--without-pip", venv))
    plant(box, next(venv.glob("lib/python*/site-packages")), {"installed.py": "print('from the venv')\n"})
    return venv, {"PATH": f"{venv}/bin:{SYSTEM_PATH}", "VIRTUAL_ENV": str(venv)}


def make_pyenv(box: Box) -> tuple[Path, dict[str, str]]:
    """Return a version's prefix, and an environment whose PATH leads only to the shims, as pyenv's does."""
    root = box.home / ".pyenv"
    prefix = root / "versions/3.99.0"
    (prefix / "bin").mkdir(parents=True)
    (prefix / "lib").mkdir()
    shutil.copy(PYTHON, prefix / "bin/python3")
    library = Path(PYTHON).resolve().name
    (prefix / "lib" / library).symlink_to(f"/usr/lib/{library}")
    scripts = {
        "version": "3.99.0\n",
        "shims/python3": f'#!/usr/bin/env bash\nexec "{root}/libexec/pyenv" "${{0##*/}}" "$@"\n',
        "libexec/pyenv": f'#!/bin/bash\nexec "{root}/versions/$(<"{root}/version")/bin/$1" "${{@:2}}"\n',
    }
    plant(box, root, scripts)
    return prefix, {"PATH": f"{root}/shims:{SYSTEM_PATH}"}


def test_active_venv_is_the_same_inside(any_box: Box) -> None:
    venv, env = make_venv(any_box)
    expected = f"{venv}/bin/python3 {venv}\n"
    assert output_of(any_box.native(*IDENTIFY, env=env)) == expected
    assert output_of(any_box.run("--", *IDENTIFY, env=env)) == expected
    script = 'python3 -m installed; echo "$VIRTUAL_ENV"'
    assert shell(any_box, script, env=env) == f"from the venv\n{venv}\n"


def test_pyenv_shim_leads_to_the_same_python_inside(any_box: Box) -> None:
    prefix, env = make_pyenv(any_box)
    expected = f"{prefix}/bin/python3 {prefix}\n"
    assert output_of(any_box.native(*IDENTIFY, env=env)) == expected
    assert output_of(any_box.run("--", *IDENTIFY, env=env)) == expected


def test_writes_to_a_toolchain_stay_in_the_sandbox(box: Box) -> None:
    venv, env = make_venv(box)
    assert shell(box, f"echo new >{venv}/added; cat {venv}/added", env=env) == "new\n"
    assert not (venv / "added").exists()


def test_toolchain_does_not_bring_the_folder_around_it(box: Box) -> None:
    venv, env = make_venv(box)
    plant(box, venv.parent, {"canary": "secret"})
    assert shell(box, f"ls -A {venv.parent}", env=env) == "demo\n"


def test_toolchain_that_is_not_on_path_stays_out(box: Box) -> None:
    prefix, _ = make_pyenv(box)
    assert errno_of(box, f"os.stat('{prefix}')") == "ENOENT"


def test_venv_brings_the_python_that_it_links_to(box: Box) -> None:
    prefix, _ = make_pyenv(box)
    venv = plant(box, box.work / ".venv", {"pyvenv.cfg": f"home = {prefix}/bin\n", "bin/activate": ""})
    (venv / "bin/python3").symlink_to(prefix / "bin/python3")
    env = {"PATH": f"{venv}/bin:{SYSTEM_PATH}"}
    assert shell(box, "python3 -c 'import sys; print(sys.base_prefix)'", env=env) == f"{prefix}\n"


def test_folder_of_scripts_brings_only_uv_and_its_python(box: Box) -> None:
    python = "share/uv/python/cpython/bin/python3"
    scripts = {"bin/uv": "#!/bin/sh\necho uv\n", "bin/deploy": "canary", python: "#!/bin/sh\necho python\n"}
    local = plant(box, box.home / ".local", {**scripts, "share/keyrings/login": "canary"})
    (local / "bin/python3").symlink_to(f"../{python}")
    script = f"uv; python3; cd {local}; echo bin/* share/*"
    env = {"PATH": f"{local}/bin:{SYSTEM_PATH}"}
    assert shell(box, script, env=env) == "uv\npython\nbin/python3 bin/uv share/uv\n"


def test_cargo_brings_rustup_but_no_credentials(box: Box) -> None:
    plant(box, box.home, {".cargo/bin/cargo": "", ".cargo/credentials.toml": "", ".rustup/settings.toml": ""})
    env = {"PATH": f"{box.home}/.cargo/bin:{SYSTEM_PATH}"}
    assert shell(box, "cd; echo .cargo/* .rustup/*", env=env) == ".cargo/bin .rustup/settings.toml\n"


def test_venv_in_a_checkout_cannot_name_any_folder_as_its_python(box: Box) -> None:
    private = plant(box, box.folder("private"), {"bin/python3": "", "canary": "secret"})
    venv = plant(box, box.work / ".venv", {"pyvenv.cfg": f"home = {private}/bin\n", "bin/activate": ""})
    (venv / "bin/python").symlink_to(private / "bin/python3")
    (venv / "bin/uv").symlink_to(private / "canary")
    assert errno_of(box, f"os.stat('{private}')", env={"PATH": f"{venv}/bin:{SYSTEM_PATH}"}) == "ENOENT"
