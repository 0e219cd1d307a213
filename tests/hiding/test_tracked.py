"""A secret that git tracks never looks deleted, and what is not committed of it stays secret."""

import shlex

import pytest

from cli.checks import errno_of, files_in, own_lines, plant, shell
from hiding.steps import EVERY_MOUNT, SEARCH, WRITABLE_MOUNT, on_host, repository
from overlay.loss_steps import sandbox, stopped_and_running
from overlay.steps import GIT, apply, diff, keep, natively
from support import Box

FILES = {".npmrc": "public\n", "app/.env": "public\n", ".aws/task.json": "public\n", "file": "1\n"}
DIRTY = "echo canary | tee -a app/.env .aws/credentials .env.local >/dev/null"
COMMIT = f"echo 2 >file; git add -A; {GIT} commit -qam second; git show --name-status --format="
NAMES = shlex.split(
    """terraform.tfstate terraform.tfstate.backup prod.tfvars x.auto.tfvars.json gha-creds-1a.json
    .dev.vars config/master.key config/credentials/production.key id_ed25519_deploy id_rsa.old
    prod.env .dockercfg .streamlit/secrets.toml .m2/settings.xml .claude/.credentials.json
    .codex/auth.json .gemini/oauth_creds.json .local/share/opencode/auth.json
    .env~ '#.env#' ..env.swp .prod.env.swo .npmrc.swp .envrc .env-prod .npmrc.bak .netrc.~1~ .pypirc.old.2
    .aws.bak/credentials .m2/settings.xml.orig"""
)


def test_commit_leaves_them_alone(any_box: Box) -> None:
    repository(any_box, FILES, DIRTY)
    script = f"git diff-files; git status -s; cat {' '.join(FILES)} || :; ls .aws; {SEARCH}; {COMMIT}"
    assert shell(any_box, script) == "public\npublic\n1\ntask.json\nM\tfile\n"


@EVERY_MOUNT
def test_uncommitted_part_is_not_there(box: Box, mount: str) -> None:
    repository(box, FILES, DIRTY)
    assert "canary" in natively(box, SEARCH)
    script = f"git diff-files; git status -s; stat -c %s app/.env; cat app/.env || echo no; {SEARCH}"
    assert shell(box, script, mount, box.work) == "7\nno\n"
    assert shell(box, f"trapbox run -- sh -c '{script}'", mount, box.work) == "7\nno\n"


@WRITABLE_MOUNT
def test_host_keeps_its_uncommitted_part(box: Box, mount: str) -> None:
    repository(box, FILES, DIRTY)
    assert on_host(box, mount, f"{COMMIT}; git reset -q --hard; git clean -fdxq") == "M\tfile\n"
    assert natively(box, "git status -s") == " M app/.env\n?? .aws/credentials\n?? .env.local\n"


@WRITABLE_MOUNT
@pytest.mark.parametrize(
    "attempt",
    [
        "mv app/.env loot; ln app/.env hard; cat <>app/.env; echo x >>app/.env; truncate -s 9 app/.env",
        "mv .aws loot; mv app other",
        "exec 3<app/.env; cat /proc/self/fd/3; cat <>/proc/self/fd/3; ln -L /proc/self/fd/3 hard",
        "rm -r app .aws; mkdir app; echo x >app/.env",
        "git update-index --add --cacheinfo 100644,$(git rev-parse :file),.env.local",
    ],
    ids=["file", "folder", "descriptor", "remove", "index"],
)
def test_cannot_be_reached_or_harmed(box: Box, mount: str, attempt: str) -> None:
    repository(box, FILES, DIRTY)
    assert "canary" not in on_host(box, mount, f"bash -c '{attempt}' || :; {SEARCH}")
    assert "canary" not in shell(box, SEARCH)
    assert len(natively(box, "grep -rl canary .").split()) == 3


def test_guest_gets_one_guess_at_the_contents(box: Box) -> None:
    repository(box, FILES, "echo 42 >.env")
    guess = (
        "git update-index --add --cacheinfo 100644,$(echo {} | git hash-object --stdin),.env; cat .env || :"
    )
    assert shell(box, f"{guess.format(41)}; {guess.format(42)}", "--rw", box.work) == ""
    assert shell(box, "cat .env", "--rw", box.work) == "42\n"


@EVERY_MOUNT
def test_changed_one_fails_to_read_and_says_why(box: Box, mount: str) -> None:
    repository(box, {"build.env": "old\n"}, "echo canary >build.env")
    result = box.run(mount, box.work, "cat", "build.env")
    assert (result.returncode, result.stdout) == (1, "")
    assert "build.env (it differs from what git has)" in own_lines(result)
    natively(box, "git add build.env")
    assert shell(box, "cat build.env", mount, box.work) == "canary\n"


def test_next_run_says_why_it_lacks_what_the_guest_wrote(box: Box) -> None:
    repository(box, {"build.env": "old\n"})
    shell(box, "echo new | tee build.env out.env", "--rw", box.work)
    for script in ("cat build.env", "rm -f build.env", "cat out.env", "echo >out.env"):
        result = box.run("--rw", box.work, "sh", "-c", script)
        assert result.returncode and "only --unhide" in own_lines(result)
    assert shell(box, "cat build.env out.env", "--unhide", "*.env") == "new\nnew\n"


@WRITABLE_MOUNT
@pytest.mark.parametrize(
    "then",
    [
        "echo canary >.env; git add -N .env",
        "echo '.npmrc eol=crlf' >.git/info/attributes; rm .npmrc; git checkout .npmrc; echo canary >>.npmrc",
        "echo '.npmrc filter=f' >.git/info/attributes; git config filter.f.smudge 'sed s/public/canary-1/';"
        "git config filter.f.clean 'sed s/c.*/public/'; rm .npmrc; git checkout .npmrc",
        "git read-tree HEAD; echo canary >.npmrc",
        "touch -d @1000 .git/index; echo canary >.npmrc",
    ],
    ids=["intent-to-add", "eol", "filter", "no-stat-data", "racy"],
)
def test_git_finds_it_unchanged_whatever_its_entry(box: Box, mount: str, then: str) -> None:
    repository(box, FILES, f"mkdir -p .git/info; {then}")
    state = "git --no-optional-locks status -s; git ls-files -v; cat .npmrc"
    before = natively(box, state)
    assert on_host(box, mount, f"git status -s; git diff; {COMMIT}; git status -s") == "M\tfile\n"
    assert natively(box, state) == before


@pytest.mark.parametrize(
    ("options", "then"),
    [
        ("", ":"),
        ("--object-format=sha256", "git update-index --index-version 4"),
        ("", "git update-index --split-index"),
    ],
    ids=["plain", "sha256", "split"],
)
def test_entry_is_found(box: Box, options: str, then: str) -> None:
    """It is the last in an index too large to be read at once."""
    many = "seq -f '100644 '$(git rev-parse :file)'\t%0200g' 400 | git update-index --index-info"
    repository(box, {**FILES, "z.env": "last"}, f"{many}; {then}", options)
    assert shell(box, "cat z.env") == "last"


def test_in_a_worktree_and_in_a_part_of_a_repository(box: Box) -> None:
    tree = box.folder("tree")
    repository(box, FILES, f"git worktree add -q {tree}; cd {tree}; {DIRTY}")
    assert shell(box, "cat .npmrc; ls -A app; git status -s", cwd=tree) == "public\n.env\n"
    for mount in ("--workspace", "--ro"):
        assert shell(box, f"cat {box.work}/app/.env", "--no-workspace", mount, "app") == "public\n"


def test_repository_of_the_home_folder_shows_nothing(box: Box) -> None:
    plant(box, box.home, {"project/.env": "canary"})
    natively(box, "git init -q; git add .", cwd=box.home)
    assert shell(box, "ls -A", cwd=box.home / "project") == ""


def test_descriptor_does_not_follow_the_hosts_edit(box: Box) -> None:
    repository(box, FILES)
    guest = box.popen("--", "sh", "-c", "exec 3<.npmrc; echo; read x; cat - .npmrc <&3", stdin=-1)
    guest.stdout.readline()
    natively(box, "echo canary >>.npmrc")
    assert guest.communicate("\n")[0] == "public\n"


@WRITABLE_MOUNT
def test_unchanged_one_can_be_edited_moved_and_checked_out(box: Box, mount: str) -> None:
    repository(box, FILES)
    script = f"""echo edited >>.npmrc; sed -i s/public/own/ .npmrc; git mv app web; echo more >>web/.env
        rm -r .aws; git checkout -q .aws; cat .npmrc web/.env; {GIT} commit -qam second"""
    assert on_host(box, mount, script) == "own\nedited\npublic\nmore\n"
    assert natively(box, "git status -s; cat .npmrc web/.env") == "own\nedited\npublic\nmore\n"


@stopped_and_running
def test_guest_keeps_seeing_what_it_has_applied(box: Box, is_running: bool) -> None:
    repository(box, FILES)
    kept = sandbox(box, is_running)
    kept.shell("echo own >.npmrc; echo state >terraform.tfstate")
    assert diff(box) == ["M .npmrc", "A terraform.tfstate"]
    apply(box)
    assert kept.shell("cat .npmrc terraform.tfstate") == "own\nstate\n"
    natively(box, "echo canary | tee .npmrc terraform.tfstate")
    assert kept.shell("cat .npmrc || ls") == "app\nfile\n"


def test_replacement_of_a_changed_one_is_never_applied(box: Box) -> None:
    repository(box, FILES, DIRTY)
    keep(box, "echo own >app/.env")
    assert diff(box) == ["A app/.env\t[never applied: a hidden name]"]
    assert not any("canary" in line for line in diff(box, "--patch"))
    apply(box, "--overwrite")
    assert (box.work / "app/.env").read_text() == "public\ncanary\n"


@WRITABLE_MOUNT
def test_what_the_user_hides_is_not_deleted_either(box: Box, mount: str) -> None:
    repository(box, {**FILES, "private/notes": "", "plan": ""}, "git update-index --assume-unchanged plan")
    hide = ("--hide", "private", "--hide", "plan")
    assert on_host(box, mount, f"ls; git status -s; {COMMIT}", *hide) == "app\nfile\nM\tfile\n"
    assert natively(box, "git ls-files -v plan private") == "h plan\nH private/notes\n"


def test_default_names_are_hidden_unless_tracked(box: Box) -> None:
    plain = {"go.env": "", "id_rsa.pub": "", "main.tf": "", "x.tfvars.example": ""}
    plain |= dict.fromkeys([".env-example", ".env-3/pyvenv.cfg", "main.tf~", "go.env.bak", "~", ".bak"], "")
    plant(box, box.work, dict.fromkeys(NAMES, "canary") | plain)
    assert shell(box, "find . -type f -printf '%P\n' | sort").split() == sorted(plain)
    repository(box, {})
    assert shell(box, f"cat {shlex.join(NAMES)}") == "canary" * len(NAMES)


def test_write_through_mount_takes_new_state_but_no_login(box: Box) -> None:
    plant(box, box.work, {"old.tfstate": "canary", "config/plain": ""})
    script = "echo 1 >new.tfstate; echo 2 >>new.tfstate; cat new.tfstate; mv config conf"
    assert shell(box, script, "--rw", box.work) == "1\n2\n"
    for name in ("old.tfstate", ".npmrc"):
        assert errno_of(box, f"open('{name}', 'w')", "--rw", box.work) == "EACCES"
    assert files_in(box.work) == {"old.tfstate": "canary", "new.tfstate": "1\n2\n", "conf/plain": ""}


@WRITABLE_MOUNT
@pytest.mark.parametrize("name", ["settings.xml", "settings.xml~"])
def test_name_that_needs_its_folder_cannot_be_moved_out_of_it(box: Box, mount: str, name: str) -> None:
    plant(box, box.work, {f".m2/{name}": "canary", ".m2/plain": ""})
    assert on_host(box, mount, f"mv .m2 loot || :; {SEARCH}") + shell(box, SEARCH) == ""


@pytest.mark.parametrize("folder", [".streamlit", ".aws", "app"])
def test_move_that_would_leave_a_hidden_file_behind_does_not_start(box: Box, folder: str) -> None:
    repository(box, {**FILES, ".streamlit/config.toml": ""}, "touch .streamlit/secrets.toml .aws/config")
    before = files_in(plant(box, box.work, {"app/deep/key": ""}) / folder)
    result = box.run("--rw", box.work, "--hide", "app/deep/key", "mv", folder, "moved")
    assert f"{folder} (a hidden file is in it)" in own_lines(result)
    assert files_in(box.work / folder) == before and not (box.work / "moved").exists()


def test_most_rules_of_the_users_fit_beside_the_defaults(box: Box) -> None:
    keep(box, "touch new", *(f"--hide=name-{number}" for number in range(1024)))
    assert diff(box) == ["A new"]


def test_git_can_check_them_out_in_a_write_through_mount(box: Box) -> None:
    repository(box, FILES, f"git checkout -qb bare; git rm -qr .npmrc .aws; {GIT} commit -qm bare")
    script = (
        "git checkout -q main; git status -s; git clone -q . copy; cd copy; git status -s; cat .npmrc .aws/*"
    )
    assert shell(box, script, "--rw", box.work) == "public\npublic\n"


def test_no_login_gets_into_the_home_folder_by_way_of_git(box: Box) -> None:
    plant(box, box.home, {".ssh/id_rsa": "canary"})
    track = "git update-index --add --cacheinfo 100644,$(git hash-object -w /dev/null),.ssh/authorized_keys"
    script = (
        f"cd; git init -q; {track}; touch .git/index.lock; touch .ssh/authorized_keys .netrc || :; rm -r .git"
    )
    shell(box, script, "--rw", box.home)
    assert files_in(box.home) == {".ssh/id_rsa": "canary"}
