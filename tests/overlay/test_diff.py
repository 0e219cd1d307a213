"""What diff lists, as lines, as JSON and as a patch."""

import json
import os
import pty
import random
import shutil
from pathlib import Path

import pytest

from cli.checks import PYTHON, output_of, own_lines, plant
from overlay.steps import GIT, Tree, apply, commit_all, diff, error_of, keep, natively, tree_of
from support import Box

ODD_NAMES = [
    "a space",
    "new\nline",
    "tab\t[risky: no]",
    "\x1b[2J",
    'quote"\\',
    "caf\u00e9",
    "\udcff\udcfe",
    "-",
]


def test_lists_exactly_what_changed(any_box: Box) -> None:
    names = [
        "edited",
        "same-size",
        "mode",
        "gone",
        "rewritten",
        "touched",
        "to-link",
        "d/e/f",
        "old/f",
        "kept/f",
    ]
    plant(any_box, any_box.work, dict.fromkeys(names, "1\n"))
    keep(
        any_box,
        """echo 2 >>edited; echo 2 >same-size; chmod 600 mode; rm gone; ln -sf mode to-link
        rm rewritten; echo 1 >rewritten; touch touched; touch passing kept/passing; rm passing kept/passing
        rm -r d; mv old new; mkdir -p empty full/sub; touch full/sub/f""",
    )
    assert diff(any_box, "--all") == [
        "D d/e/f",
        "M edited",
        "A empty",
        "A full/sub/f",
        "D gone",
        "M mode",
        "A new/f",
        "D old/f",
        "M same-size",
        "M to-link",
    ]


def test_git_and_what_the_host_ignores_are_only_counted(box: Box) -> None:
    ignores = {".gitignore": "*.o\n!keep.o\n/build/\n", "sub/.gitignore": "local\n"}
    plant(box, box.work, {**ignores, "forced.o": ""})
    natively(box, "git init -q; git add -f .")
    keep(
        box,
        "mkdir build sub/build; touch a.o keep.o local build/x sub/build/x sub/local .git/x; echo >forced.o",
    )
    assert diff(box) == ["M forced.o", "A keep.o", "A local", "A sub/build/x"]
    assert "1 in .git, 3 ignored by git" in own_lines(box.command("diff", "k"))
    assert set(diff(box, "--all")) - set(diff(box)) == {"A .git/x", "A a.o", "A build/x", "A sub/local"}


def test_ignores_what_git_ignores(box: Box) -> None:
    choices = random.Random(1)
    pieces = ["a", "b", "c", "*", "**", "[ab]", "?", "a*", "\\a", "[!a]"]

    def pattern() -> str:
        middle = "/".join(choices.choices(pieces, k=choices.randint(1, 3)))
        return choices.choice(["", "", "!", "/", "!/"]) + middle + choices.choice(["", "", "/", " "])

    for top in range(60):
        rules = {name: "\n".join(pattern() for _ in range(3)) for name in (".gitignore", "a/.gitignore")}
        plant(box, box.work, {f"{top}/{name}": text for name, text in rules.items()})
    natively(box, "git init -q; git add -f .")
    script = """for top in *; do set -- "$@" $top/a/a $top/a/b $top/b/a $top/b/b; done; mkdir -p "$@"
        for folder; do : >$folder/a >$folder/c >$folder/../c >$folder/../../c; done"""
    keep(box, script)
    changes = json.loads(output_of(box.command("diff", "k", "--json")))["changes"]
    listed = sorted(os.path.relpath(c["path"], box.work) for c in changes if c["type"] == "file")
    assert listed == sorted(natively(box, f"{script}; git ls-files --others --exclude-standard").split())
    assert 200 < len(listed) < 600


def test_guest_cannot_hide_a_change_with_its_own_gitignore(box: Box) -> None:
    keep(box, "echo '*' >.gitignore; touch planted")
    assert diff(box) == ["A .gitignore", "A planted"]


def test_other_names_of_a_changed_file_are_listed(box: Box) -> None:
    natively(box, "mkdir -p far/away; echo 1 >a; ln a far/away/b")
    keep(box, "echo 2 >>a")
    assert diff(box) == ["M a", "M far/away/b"]


def test_new_executables_and_risks_are_marked(box: Box) -> None:
    plant(box, box.work, {"was": "#!/bin/sh\n", "now": ""})
    keep(box, "echo >>was; chmod +x now; cp was new; touch .envrc")
    assert diff(box) == [
        "A .envrc\t[risky: run on entering the folder]",
        "A new\t[new executable]",
        "M now\t[new executable]",
        "M was",
    ]


def test_odd_names_are_escaped_and_survive_apply(any_box: Box) -> None:
    script = "import sys\nfor name in sys.argv[1:]: open(name, 'w').write('text')"
    output_of(any_box.run("--keep", "k", "--", PYTHON, "-c", script, *ODD_NAMES))
    assert diff(any_box) == [
        r"A \x1b[2J",
        "A -",
        "A a space",
        "A caf\u00e9",
        r"A new\nline",
        r'A quote"\\',
        r"A tab\t[risky: no]",
        r"A \xff\xfe",
    ]
    changes = json.loads(output_of(any_box.command("diff", "k", "--json")))["changes"]
    paths = {os.fsdecode(bytes.fromhex(c["path_hex"])) if "path_hex" in c else c["path"] for c in changes}
    assert paths == {f"{any_box.work}/{name}" for name in ODD_NAMES}
    apply(any_box)
    assert {path.name: path.read_text() for path in any_box.work.iterdir()} == dict.fromkeys(
        ODD_NAMES, "text"
    )


def test_json(box: Box) -> None:
    plant(box, box.work, {".gitignore": "*.o\n"})
    keep(box, "ln -s /etc/passwd link; touch a.o")
    assert json.loads(output_of(box.command("diff", "--json", "k"))) == {
        "version": 1,
        "changes": [
            {
                "status": "A",
                "path": f"{box.work}/link",
                "type": "symlink",
                "group": "project",
                "risk": "a link that points out of the mount",
                "new_executable": False,
                "conflict": False,
                "never_applied": None,
            }
        ],
        "not_listed": {"git": 0, "ignored": 1, "rootfs": 0},
    }


def random_text(choices: random.Random, lines: list[str]) -> str:
    lines = [line for line in lines if choices.random() < 0.9]
    for _ in range(choices.randrange(6)):
        lines.insert(choices.randint(0, len(lines)), choices.choice(["", "x", "-- y", "\r", "\\ z"]))
    return "\n".join(lines) + choices.choice(["", "\n"])


def test_git_apply_accepts_the_patch(box: Box) -> None:
    choices = random.Random(1)
    lines = [str(choices.randrange(12)) for _ in range(60)]
    names = [*ODD_NAMES, *(f"d/{number}" for number in range(40))]
    after = plant(box, box.folder("after"), {name: random_text(choices, lines) for name in names[2:]})
    plant(box, box.work, {name: random_text(choices, lines) for name in names[:-2]})
    plant(box, box.work, {"mode": "", "empty-gone": "", "to-link": "x\n", "to-folder": "x\n", "both": "x\n"})
    natively(box, "ln -s mode link")
    commit_all(box)
    expected = box.work.with_name("expected")
    shutil.copytree(box.work, expected, symlinks=True)
    script = f"""rm -r a\\ space new?line empty-gone to-folder; cp -r {after}/. .
        chmod +x mode both; echo y >>both
        ln -sf mode to-link; ln -sf both link; mkdir to-folder; touch to-folder/f 'empty new'"""
    script += "; printf 'a\\0b' >binary"
    natively(box, script, cwd=expected)
    keep(box, script + "; mkdir empty-folder", "--ro", after)

    patch = output_of(box.command("diff", "k", "--patch"))
    assert "# A empty-folder: not in this patch: git does not record it\n" in patch
    output_of(box.native("git", "apply", input=patch))
    assert tree_of(box.work) == tree_of(expected)


def random_contents(choices: random.Random) -> bytes:
    """Few enough kinds that two trees often share a file. The sizes straddle lines and chunks."""
    size = choices.choice([choices.randrange(120), 53_248 - choices.randrange(40), 65_536, 200_000])
    text = random_text(choices, list("abcdefgh")).encode()
    return choices.choice([b"", b"\0", text, text, b"x\n" * 5000 + b"\0", b"\0" + choices.randbytes(size)])


def plant_random_tree(choices: random.Random, folder: Path, depth: int = 3) -> None:
    """No folder is empty, since git knows of none that is."""
    for name in choices.sample(["a", "b", "c d", "\udcff\n"], choices.randint(2, 4)):
        path, kind = folder / name, choices.choice(["file", "file", "link", "folder", "folder"])
        if kind == "link":
            # These dangle: git looks through a link that a folder replaces, and may balk at what is there.
            path.symlink_to(choices.choice(["nowhere", "no\nwhere", "../nowhere"]))
        elif kind == "folder" and depth:
            path.mkdir()
            path.chmod(0o755)
            plant_random_tree(choices, path, depth - 1)
        else:
            path.write_bytes(random_contents(choices))
            path.chmod(choices.choice([0o644, 0o755]))


def without_git(top: Path) -> Tree:
    """Also without the top, whose count of links includes .git."""
    return {name: entry for name, entry in tree_of(top).items() if name.split("/")[0] not in (".", ".git")}


@pytest.mark.parametrize("object_format", ["sha1", "sha256"])
@pytest.mark.parametrize("seed", range(3))
def test_git_applies_and_reverses_the_patch_of_random_trees(box: Box, seed: int, object_format: str) -> None:
    choices = random.Random(f"{seed} {object_format}")
    after = box.folder("after")
    for top in (box.work, after):
        for number in range(12):
            (top / str(number)).mkdir()
            (top / str(number)).chmod(0o755)
            plant_random_tree(choices, top / str(number))
    natively(box, f"git init -q --object-format={object_format}")
    before = without_git(box.work)
    keep(box, f"rm -r ./*; cp -a {after}/. .", "--ro", after)

    patch = output_of(box.command("diff", "k", "--patch"))
    output_of(box.native("git", "apply", input=patch))
    assert without_git(box.work) == without_git(after)
    output_of(box.native("git", "apply", "-R", input=patch))
    assert without_git(box.work) == before


def test_patch_of_everything_after_a_commit_is_accepted(box: Box) -> None:
    plant(box, box.work, {"file": "1\n", ".gitignore": "*.o\n"})
    commit_all(box)
    keep(box, f"echo 2 >file; printf '\\0' >a.o; {GIT} commit -qam second")
    patch = output_of(box.command("diff", "k", "--all", "--patch"))
    assert "# M .git/index: not in this patch: git refuses this path\n" in patch
    output_of(box.native("git", "apply", input=patch))
    assert natively(box, "cat file a.o; git rev-list --count HEAD") == "2\n\x001\n"


GIT_LIKE_NAMES = [
    *(
        ".git",
        ".GiT",
        ".git .",
        ".git:x",
        ".git\\x",
        "x\\.git",
        "\\.git",
        ".g\u200cit",
        "\ufeff.git",
        "GIT~1",
    ),
    *("git~2", ".gitx", ".git x", "git", "...", ".gitmodules", ".GITMODULES. ", ".gitmodules:x"),
    *(".gitmodulesx", ".gitmod\u200dules", "x\\.gitmodules", "gitmod~4", "gitmod~5", "GI7EBA~9", "gi7~1234"),
    *("gi7~0234", "gi7~123", "gi7~12345", "~1234567", "gi8~1234"),
]


def test_patch_leaves_out_exactly_the_paths_that_git_refuses(box: Box) -> None:
    forms = {"file/{}": "100644", "link/{}": "120000", "above/{}/link": "120000"}
    modes = {form.format(name): mode for name in GIT_LIKE_NAMES for form, mode in forms.items()}
    script = """for path; do mkdir -p "${path%/*}"
        case $path in file/*) echo >"$path" ;; *) ln -s x "$path" ;; esac; done"""
    natively(box, "git init -q; git config core.protectHFS true")
    output_of(box.run("--keep", "k", "--", "sh", "-ec", script, "sh", *modes))
    output_of(box.native("git", "apply", input=output_of(box.command("diff", "k", "--all", "--patch"))))

    entries = "".join(f"{mode} {'1' * 40}\t{path}\0" for path, mode in modes.items())
    output_of(box.native("git", "update-index", "-z", "--index-info", input=entries))
    accepted = set(natively(box, "git ls-files -z").split("\0")[:-1])
    assert {path for path in modes if os.path.lexists(box.work / path)} == accepted
    assert 20 < len(accepted) < len(modes) - 20


def test_large_files_are_patched_in_little_memory(box: Box) -> None:
    if box.has_asan:
        pytest.skip("ASan's shadow memory counts as data")
    script = "seq 2500000 >text; truncate -s 100M holes"
    keep(box, script)
    patch = natively(box, f"ulimit -d 32768; {box.binary} diff k --patch")
    assert patch.count("GIT binary patch") == 2
    output_of(box.native("git", "apply", input=patch))
    assert diff(box) == []


def test_file_too_large_for_git_is_an_error_at_once(box: Box) -> None:
    keep(box, "truncate -s 10G holes")
    result = box.command("diff", "k", "--patch", timeout=10)
    assert "holes in a patch: File too large" in error_of(result)
    assert result.stdout == ""


def test_patch_is_what_git_would_print(box: Box) -> None:
    natively(box, "seq 40 >file")
    commit_all(box)
    edit = "sed -i '2d; 9s/$/x/; 30a new' file"
    keep(box, edit)
    patch = output_of(box.command("diff", "k", "--patch"))
    assert patch == natively(box, f"{edit}; {GIT} diff | grep -v ^index")


def test_patch_cannot_drive_a_terminal(box: Box) -> None:
    keep(box, r"printf 'a\tb\\\033[2J\r\n' >file")
    ours, theirs = pty.openpty()
    with open(ours, "rb", buffering=0) as screen, open(theirs, "wb") as terminal:
        assert box.command("diff", "k", "--patch", stdout=terminal).returncode == 0
        text = b""
        while b"\n+a" not in text or not text.endswith(b"\n"):
            text += screen.read(4096)
    assert text.endswith(b"+a\tb\\\\x1b[2J\\x0d\r\n")


def test_path_too_long_for_the_host_is_marked_and_left_out(box: Box) -> None:
    script = "import os\nfor _ in range(3000): os.mkdir('d'); os.chdir('d')"
    output_of(box.run("--keep", "k", "--", PYTHON, "-c", script))
    (line,) = diff(box)
    assert line.endswith("\t[never applied: its path is too long]")


def test_mistakes_on_the_command_line(box: Box) -> None:
    assert "usage: trapbox diff NAME" in error_of(box.command("diff"))
    assert "no sandbox is named k" in error_of(box.command("diff", "k"))
    assert "unknown option --ro" in error_of(box.command("diff", "k", "--ro"))
    assert "unknown option --policy" in error_of(box.command("diff", "k", "--policy", "file"))
    assert "together" in error_of(box.command("diff", "k", "--patch", "--json"))
    assert "--allow-risky PATH" in output_of(box.command("apply", "--help"))
