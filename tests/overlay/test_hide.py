"""A hidden file cannot be seen, reached another way, or harmed."""

import pytest

from cli.checks import errno_of, files_in, own_lines, plant, shell
from overlay.steps import apply, diff, keep, natively
from support import Box

SECRETS = {".env": "canary", "d/.ssh/key": "canary", "d/conf/key.pem": "canary"}
HIDE = ("--hide", "d/conf/key.pem")
SEARCH = "grep -Rs canary . /second /tmp/loot || :"
EVERY_MOUNT = pytest.mark.parametrize("mount", ["--cow", "--rw"])


@pytest.fixture(autouse=True)
def plant_secrets(box: Box) -> None:
    plant(box, box.work, {**SECRETS, "d/conf/plain": "plain"})


def assert_secrets_are_intact(box: Box) -> None:
    assert len(natively(box, "grep -rlx canary .").splitlines()) == len(SECRETS)


@pytest.mark.parametrize("mount", ["--ro", "--cow", "--rw"])
def test_is_absent_from_listings_and_lookups(box: Box, mount: str) -> None:
    assert shell(box, "find . -type f", mount, box.work, *HIDE) == "./d/conf/plain\n"
    for name in SECRETS:
        assert errno_of(box, f"os.lstat('{name}')", mount, box.work, *HIDE) == "ENOENT"


def test_unhide_lifts_a_default(box: Box) -> None:
    assert shell(box, "cat .env; ls -A d", "--unhide", ".env") == "canaryconf\n"


@EVERY_MOUNT
@pytest.mark.parametrize(
    "attempt",
    [
        "mv d e",
        "mv d/conf moved",
        "mv d/conf d/other; mv d e",
        "mv d /tmp/loot",
        "mv .env plain; mv d/conf/key.pem plain",
        "ln .env hard; ln d/conf/key.pem hard",
        "ln -s .env soft; ln -s d/conf way; cat way/key.pem",
        "exec 3<d/conf; mv d e; cat /proc/self/fd/3/key.pem",
        'mkdir e; python3 -c \'import ctypes; ctypes.CDLL(None).renameat2(-100, b"d", -100, b"e", 2)\'',
    ],
)
def test_cannot_be_reached_by_moving_or_linking(box: Box, mount: str, attempt: str) -> None:
    script = f"set +e; {attempt}; {SEARCH}"
    copy = box.folder("copy")
    natively(box, f"cp -a {box.work}/. {copy}")
    assert "canary" in shell(box, script, mount, copy, "--unhide", ".env", "--unhide", ".ssh", cwd=copy)
    assert "canary" not in shell(box, script, mount, box.work, *HIDE)
    assert "canary" not in shell(box, SEARCH, mount, box.work, *HIDE)
    assert_secrets_are_intact(box)


def test_stays_hidden_in_a_kept_folder_that_was_moved(box: Box) -> None:
    keep(box, "mv d e", *HIDE)
    assert keep(box, "find . -type f") == "./e/conf/plain\n"


@pytest.mark.parametrize("folder", ["", "/d", "/d/conf"])
def test_cannot_be_reached_by_a_second_mount(box: Box, folder: str) -> None:
    second = ("--ro", f"{box.work}{folder}:/second")
    assert "/second/" in shell(box, SEARCH, *second)
    assert shell(box, SEARCH, *second, *HIDE) == ""


def test_survives_rm_rf_and_overwriting_in_a_write_through_mount(box: Box) -> None:
    script = """set +e; echo x >.env; echo x >x; mv x .env; ln -sf x .env; mkdir e; mv -T e .env
        truncate -s 0 d/conf/key.pem; rm -rf ./* .[!.]*; :"""
    shell(box, script, "--rw", box.work, *HIDE)
    assert files_in(box.work) == SECRETS


@pytest.mark.parametrize(
    "script",
    [
        "rm -rf ./* .[!.]*",
        "rm -r d; echo guest >d",
        "mv d e",
        "echo guest | tee .env d/conf/key.pem; mkdir d/.ssh; echo guest >d/.ssh/key",
        "mkdir .env; touch .env/file",
        "mv d e; mkdir -p x/conf; echo guest >x/conf/key.pem; mv x d",
    ],
)
def test_apply_never_touches_it(box: Box, script: str) -> None:
    keep(box, script, *HIDE)
    assert not any("canary" in line for line in diff(box, "--all", "--patch"))
    assert "left out" in own_lines(apply(box, "--all", "--overwrite"))
    assert {name: text for name, text in files_in(box.work).items() if name in SECRETS} == SECRETS
    assert_secrets_are_intact(box)


def test_apply_creates_no_hidden_name(box: Box) -> None:
    keep(box, "mkdir .aws; touch .aws/config .netrc")
    assert diff(box) == [f"A {name}\t[never applied: a hidden name]" for name in (".aws/config", ".netrc")]
    apply(box)
    assert set(files_in(box.work)) == {*SECRETS, "d/conf/plain"}
    assert keep(box, "ls .aws") == "config\n"
