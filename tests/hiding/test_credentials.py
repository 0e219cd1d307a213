"""Tokens in git's own files are not readable, the settings work, and the host keeps its tokens."""

import pytest

from cli.checks import errno_of, plant, shell
from hiding.steps import EVERY_MOUNT, SEARCH, WRITABLE_MOUNT, on_host, repository
from overlay.steps import GIT, diff, keep, natively
from support import Box

URL = "https://example.com/r.git"
SETTINGS = """[remote "origin"]
\turl = https://x-access-token:canary@example.com/r.git
\tpushurl = "https://canary@example.com/r.git?private_token=canary&x=1" # https://a:canary@example.com
[remote "plain"]
\turl = https://example.com/r.git
[remote "ssh"]
\turl = ssh://git:canary@example.com/r.git
[http "https://example.com/"] extraHeader = AUTHORIZATION: basic \\
  canary
[http]
\tproxy = http://me:canary@proxy:3128
[url "https://oauth2:canary@example.com/"]
\tinsteadOf = short:
[credential]
\thelper = "!f() { echo password=canary; }; f"
[github]
\ttoken = canary
\toauth = canary
[http "https://other.example/"]
\tproxy = "me:canary@proxy:3128" # no scheme
\tcookie = id=canary
\textraHeader = X-Api-Key: canary
\textraHeader = X-Trace: 1
\textraHeader = X-Gate: canary0123456789
[core]
\tsshCommand = /usr/bin/sshpass -v -p canary ssh
[alias]
\tup = !GH_TOKEN=canary gh pr create
\tin = !tool login --password canary
[include]
\tpath = ../local.inc
"""


@pytest.fixture
def checkout(box: Box) -> None:
    add_tokens(box)


def add_tokens(box: Box) -> None:
    pull = "GIT_REFLOG_ACTION='pull https://me:canary@example.com/r.git'"
    repository(
        box, {"file": "1\n", ".gitignore": "*.inc\n"}, f"{pull} {GIT} commit -q --allow-empty -m second"
    )
    head = natively(box, "git rev-parse HEAD").strip()
    files = {
        ".git/config": (box.work / ".git/config").read_text() + SETTINGS,
        ".git/config.worktree": "[http]\nextraheader = canary\n",
        ".git/FETCH_HEAD": f"{head}\t\tbranch 'main' of https://canary@example.com/r\n",
        "local.inc": "[http]\nextraheader = canary\n[user]\nname = Ada\n",
    }
    plant(box, box.work, files)


def tokens(box: Box) -> list[str]:
    return natively(box, "git config --list | grep canary").splitlines()


def test_on_every_host(any_box: Box) -> None:
    add_tokens(any_box)
    assert shell(any_box, f"{SEARCH}; git remote get-url origin") == f"{URL}\n"


@EVERY_MOUNT
def test_settings_work_without_them(box: Box, checkout: None, mount: str) -> None:
    assert len(natively(box, "grep -rl canary .").split()) == 6
    script = f"""cat local.inc >/tmp/first; grep canary /tmp/first || :; {SEARCH}; git config user.name
        git remote get-url ssh; git ls-remote --get-url short:r.git; git reflog | wc -l; git status -s
        test $(stat -c %s .git/config) = $(cat .git/config | wc -c); git rev-parse -q FETCH_HEAD >/dev/null"""
    assert shell(box, script, mount, box.work) == f"Ada\nssh://git@example.com/r.git\n{URL}\n2\n"


@pytest.mark.parametrize("options", [["--level", "light"], ["--level", "strict"], ["--no-fast-path"]])
def test_at_other_levels(box: Box, checkout: None, options: list[str]) -> None:
    assert shell(box, f"{SEARCH}; git remote get-url origin", *options) == f"{URL}\n"


def test_of_a_submodule_and_a_worktree(box: Box) -> None:
    tree = box.folder("tree")
    add = f"git -c protocol.file.allow=always submodule add -q {box.work} inner; git worktree add -q {tree}"
    token = "config --worktree http.extraheader canary"
    repository(box, {"file": ""}, f"{add}; git config extensions.worktreeConfig true")
    natively(box, f"git -C inner {token}; git -C {tree} {token}")
    assert len(natively(box, "grep -rl canary .").split()) == 2
    assert shell(box, SEARCH) + shell(box, f"cd {box.work}; {SEARCH}", cwd=tree) == ""


@WRITABLE_MOUNT
def test_host_keeps_them_when_the_guest_changes_settings(box: Box, checkout: None, mount: str) -> None:
    before = tokens(box)
    script = f"""git config core.editor ed; git config -f local.inc user.email a@b
        git remote rename origin up; git remote rename up origin
        {GIT} commit -q --allow-empty -m third; git branch -m new; {SEARCH}"""
    assert on_host(box, mount, script) == ""
    assert tokens(box) == before
    assert (
        natively(box, "git config core.editor; git config user.email; git reflog new | wc -l")
        == "ed\na@b\n4\n"
    )
    assert keep(box, SEARCH) == ""
    assert diff(box, "--all") == []


@WRITABLE_MOUNT
def test_token_does_not_follow_a_url_to_another_server(box: Box, checkout: None, mount: str) -> None:
    on_host(box, mount, "sed -i s/example.com/other.test/ .git/config")
    assert not [line for line in tokens(box) if "other.test" in line]


def test_rewriting_them_as_they_were_is_no_change(box: Box, checkout: None) -> None:
    keep(box, "git config a.b c; git config --remove-section a; echo '# more' >>local.inc")
    assert [line.partition("\t")[0] for line in diff(box, "--all")] == ["M local.inc"]
    assert not any("canary" in line for line in diff(box, "--all", "--patch"))


@WRITABLE_MOUNT
@pytest.mark.parametrize(
    "attempt",
    [
        "mv .git/config loot; mv local.inc loot2; mv .git/FETCH_HEAD loot3",
        "ln .git/config loot; ln local.inc loot2; ln .git/logs/HEAD loot3",
        "rm local.inc; mv .git/logs loot; mv .git other; rm other/HEAD",
        "cat <>.git/config; cat <>.git/logs/HEAD; truncate -s -30 local.inc",
        "exec 3<.git/config; git config a.b c; cat <>/proc/self/fd/3; cat /proc/self/fd/3",
        "cp .git/config new; exec 3<>new; mv new .git/config; cat <&3",
        "sed -i /repositoryformat/d .git/config",
        "sed -i s/^.github./[other]x=\\\\\\\\/ .git/config",
    ],
    ids=["move", "link", "folder", "write", "reopen", "keep-open", "disguise", "context"],
)
def test_cannot_be_reached(box: Box, checkout: None, mount: str, attempt: str) -> None:
    assert "canary" not in on_host(box, mount, f"bash -c '{attempt}' || :; {SEARCH}")
    assert shell(box, SEARCH) == ""


def test_guests_own_token_stays_in_a_write_through_mount(box: Box, checkout: None) -> None:
    script = f"git remote add own https://mine@example.com/; git remote get-url own; {SEARCH}"
    assert shell(box, script, "--rw", box.work) == "https://mine@example.com/\n"
    assert errno_of(box, "open('.git/config', 'a')", "--rw", box.work) == "EACCES"


def test_harmless_settings_stay(box: Box) -> None:
    settings = {
        "my.tokenizer": "bpe",
        "my.tokenFile": "/run/token",
        "http.extraHeader": "X-Trace: 1",
        "http.cookieFile": "jar",
        "http.proxy": "proxy:3128",
        "credential.oauthScopes": "read",
        "core.sshCommand": "sshpass -f file ssh -p 22",
        "alias.token": "!TOKEN=$MINE tool",
        "remote.a.url": "git@example.com:r.git",
    }
    repository(box, {"file": ""}, "; ".join(f"git config {key} '{text}'" for key, text in settings.items()))
    assert shell(box, "cat .git/config") == natively(box, "cat .git/config")


@WRITABLE_MOUNT
def test_proxy_stays_and_its_password_follows_to_no_other(box: Box, mount: str) -> None:
    repository(box, {"file": ""}, "git config http.proxy me:canary@proxy:1")
    assert on_host(box, mount, "git config http.proxy; git config http.proxy other:1") == "proxy:1\n"
    assert natively(box, "git config http.proxy") == "other:1\n"


@WRITABLE_MOUNT
def test_yarns_settings_work_without_its_tokens(box: Box, mount: str) -> None:
    text = 'nodeLinker: pnp\nnpmAuthToken:%s\na: {npmAuthIdent:%s, b: 1}\nc:\n  npmAuthToken: "${MINE}"\n'
    plant(box, box.work, {".yarnrc.yml": text % (' "canary"', " me:canary")})
    assert on_host(box, mount, "cat .yarnrc.yml; sed -i s/pnp/pnpm/ .yarnrc.yml") == text % ("", "")
    assert natively(box, "grep -c 'canary\\|pnpm' .yarnrc.yml") == "3\n"


@EVERY_MOUNT
def test_copies_of_settings_lack_them_too(box: Box, checkout: None, mount: str) -> None:
    copies = ".git/config~ .git/#config# .git/config.1 .git/modules/a/config.bak config.orig .gitmodules~"
    swap = "(printf 'b0\\0'; cat .git/config) >.git/.config.swp"
    natively(box, f"mkdir -p .git/modules/a; tee {copies} <.git/config; {swap}")
    assert shell(box, f"cat {copies} >/dev/null; {SEARCH}", mount, box.work) == ""


def test_unhide_shows_them(box: Box, checkout: None) -> None:
    assert shell(box, "git config github.token", "--unhide", ".git/config") == "canary\n"


def test_other_files_of_those_names_are_left_as_they_are(box: Box) -> None:
    text = "[db]\npassword = public\nurl = https://a:public@example.com\n"
    repository(box, {"sample/gitconfig": text})
    plant(box, box.work, {"config": text, "logs/HEAD": text, "index": text})
    assert shell(box, "cat sample/gitconfig config logs/HEAD index") == text * 4


@EVERY_MOUNT
def test_draft_of_the_hosts_git_is_not_readable(box: Box, checkout: None, mount: str) -> None:
    natively(box, "cp .git/config .git/config.lock; cp .git/config .git/config.bak")
    assert shell(box, f"mv .git/config.lock .git/config || :; {SEARCH}", mount, box.work) == ""


@pytest.mark.parametrize("beside", ["plain", ".env"], ids=["renamed", "copied"])
def test_moved_repository_keeps_them(box: Box, beside: str) -> None:
    natively(box, f"git init -q old; cd old; git config http.extraheader canary; touch {beside}")
    assert on_host(box, "--cow", f"mv old new; {SEARCH}") + shell(box, SEARCH) == ""
    assert natively(box, "git -C new config http.extraheader") == "canary\n"
