"""What a program opens and looks at with no trap is what it would have got by asking."""

import json
import re
import subprocess
import time
from pathlib import Path

import pytest

from support import CHECKOUT, Box
from support.waiting import SLOWNESS

FOLDERS, FILES = 60, 12
PROGRAMS = Path(__file__).parent / "programs"
in_each_mount = pytest.mark.parametrize("mount", ["--cow", "--rw"])


@pytest.fixture(scope="module")
def walker(compile_c) -> Path:
    return compile_c(PROGRAMS / "walk_tree.c")


@pytest.fixture
def tree(box: Box) -> Path:
    for number in range(FOLDERS):
        folder = box.work / f"top-{number // 6}" / f"sub-{number}"
        folder.mkdir(parents=True)
        for file in range(FILES):
            (folder / f"file-{file}").write_text(f"old-{number}-{file}")
    return box.work


def walk(box: Box, walker: Path, mode: str, *options):
    done = box.run("--quiet", "--ro", walker.parent, *options, "--", walker, mode)
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture(scope="module", params=["glibc", "static", "musl", "static-musl"])
def any_walker(request, public_folder) -> Path:
    program = public_folder / request.param / "walk"
    program.parent.mkdir(exist_ok=True)
    command = ["musl-gcc" if "musl" in request.param else "gcc", "-O2", "-DSYS_openat2=437", "-w"]
    static = ["-static"] if "static" in request.param else []
    subprocess.run([*command, *static, f"-I{CHECKOUT}", "-o", program, PROGRAMS / "walk_tree.c"], check=True)
    return program


@in_each_mount
@pytest.mark.parametrize("mode", ["plain", "storm"])
def test_a_walk_finds_what_it_does_natively(box: Box, tree: Path, any_walker: Path, mode: str, mount) -> None:
    native = box.native(any_walker, "plain").stdout
    assert len(native.splitlines()) > FOLDERS * FILES
    assert walk(box, any_walker, mode, mount, ".").stdout == native


@in_each_mount
def test_most_of_a_walk_does_not_trap(box: Box, tree: Path, any_walker: Path, mount) -> None:
    assert int(walk(box, any_walker, "plain", mount, ".", "--no-fast-path").stderr) > FOLDERS * FILES
    assert int(walk(box, any_walker, "plain", mount, ".").stderr) < FOLDERS * FILES / 2


def test_go_is_served(box: Box, tree: Path, scratch: Path) -> None:
    program = scratch / "walk"
    build = ["/usr/bin/go", "build", "-o", program, PROGRAMS / "walk_tree.go"]
    subprocess.run(build, check=True, env={"GOCACHE": scratch / "cache"})
    assert walk(box, program, "plain").stdout == box.native(program).stdout
    table = walk(box, program, "plain", "--stats").stderr
    cached, trapped = re.search(r"openat +\d+ +(\d+) +(\d+)", table).groups()
    assert int(cached) > 2 * int(trapped)
    assert "did not serve" not in table


@pytest.mark.parametrize(
    ("options", "reason"), [(["--no-fast-path"], "is off"), (["--io", "proxied"], "I/O is proxied")]
)
def test_stats_says_why_a_program_is_not_served(box: Box, options, reason) -> None:
    assert re.search(
        f"did not serve /usr/bin/true: .*{reason}", box.run("--stats", *options, "/bin/true").stderr
    )


@in_each_mount
def test_signals_keep_their_order_and_leave_no_descriptor(box: Box, compile_c, mount) -> None:
    program = compile_c(PROGRAMS / "queued_signals.c")
    (box.work / "f").touch()
    assert walk(box, program, "plain", mount, ".").stdout == "0 misplaced, 0 wrong\n"


def after_change(box: Box, walker: Path, command: str) -> list[str]:
    before, after = walk(box, walker, command).stdout.split("changed\n")
    assert "old-" in before
    return after.splitlines()


def test_files_that_change_during_a_walk_are_seen_changed(box: Box, tree: Path, walker: Path) -> None:
    lines = after_change(box, walker, "for f in */*/*; do printf new >$f; done")
    assert {line.split()[1] for line in lines if line.startswith("file-")} == {"new"}


@pytest.mark.parametrize(
    ("command", "error"), [("rm */*/*", "No such file or directory"), ("chmod 0 */*/*", "Permission denied")]
)
def test_files_that_go_out_of_reach_cannot_be_opened(box: Box, tree, walker, command, error) -> None:
    lines = after_change(box, walker, command)
    assert {line for line in lines if not line.startswith("entered")} == {f"failed {error}"}


def test_a_new_file_is_listed_in_each_later_folder(box: Box, tree: Path, walker: Path) -> None:
    lines = after_change(box, walker, "for d in */*; do printf new >$d/added; done")
    assert lines.count("added new") == sum(line.startswith("entered sub-") for line in lines) > 0


def test_nothing_hidden_is_approved(box: Box, tree: Path, walker: Path) -> None:
    for folder in tree.glob("*/*"):
        (folder / "secret").write_text("canary")
    assert "pilfered canary" in walk(box, walker, "pilfer").stdout
    output = walk(box, walker, "pilfer", "--hide", "secret").stdout
    assert "pilfered old-" in output
    assert "canary" not in output
    assert len(re.findall(r"^file-", output, re.MULTILINE)) == FOLDERS * FILES


def audited_walk(box: Box, walker: Path, mode: str, audit: Path):
    """The result, and the contents of the files that the audit names, in its order."""
    done = walk(box, walker, mode, "--audit", audit)
    targets = [json.loads(line)["target"] for line in audit.read_text().splitlines()]
    return done, [Path(target).read_text() for target in targets if "/file-" in target]


def test_the_audit_has_each_open_of_a_walk_once_and_in_order(box: Box, tree, walker, scratch) -> None:
    done, audited = audited_walk(box, walker, "plain", scratch / "audit")
    assert audited == re.findall(r"old-\S+", done.stdout)
    assert len(audited) == FOLDERS * FILES


def test_signals_keep_no_open_from_the_audit(box: Box, tree, walker, scratch) -> None:
    done, audited = audited_walk(box, walker, "storm", scratch / "audit")
    assert list(dict.fromkeys(audited)) == re.findall(r"old-\S+", done.stdout)


def test_nothing_is_approved_under_the_audit(box: Box, tree, walker, scratch) -> None:
    assert "pilfered" not in audited_walk(box, walker, "pilfer", scratch / "audit")[0].stdout


# It evaluates each line of its input. By then it has looked at all of the tree, but opened nothing.
AFTER_A_WALK = """
import os, sys
def look():
    return [os.lstat(f"{top}/{name}") for top, _, names in os.walk(".") for name in names]
look()
for line in sys.stdin:
    try: print(eval(line), flush=True)
    except OSError as error: print(error.strerror, flush=True)
"""
LAST = "top-9/sub-59"


def after_a_walk(box: Box, *options):
    guest = box.popen(
        "--quiet", *options, "--", "/usr/bin/python3", "-ISc", AFTER_A_WALK, stdin=subprocess.PIPE
    )

    def ask(code):
        print(code, file=guest.stdin, flush=True)
        return guest.stdout.readline().strip()

    assert ask("len(look())") == str(FOLDERS * FILES)
    return guest, ask


def test_a_write_through_mount_shows_each_change_at_once(box: Box, tree: Path) -> None:
    time.sleep(0.05)  # A listing is cached only once its folder has been still.
    _, ask = after_a_walk(box, "--rw", ".")
    folder = tree / LAST
    assert ask(f"os.stat('{LAST}/new')") == "No such file or directory"
    (folder / "new").write_text("new")
    assert ask(f"os.stat('{LAST}/new').st_size, len(os.listdir('{LAST}'))") == f"(3, {FILES + 1})"
    (folder / "file-0").write_text("longer than it was")
    assert ask(f"os.stat('{LAST}/file-0').st_size") == "18"
    (folder / "new").replace(folder / "file-1")
    assert ask(f"open('{LAST}/file-1').read()") == "new"
    (folder / "file-2").chmod(0o600)
    assert ask(f"oct(os.stat('{LAST}/file-2').st_mode)") == "0o100600"
    folder.rename(tree / "moved")
    folder.symlink_to(box.home)
    (box.home / "file-3").write_text("canary")
    assert ask(f"open('{LAST}/file-3').read()") == "No such file or directory"


def test_a_name_that_is_made_in_a_filled_folder_is_found(box: Box, tree: Path) -> None:
    _, ask = after_a_walk(box)
    assert ask(f"os.path.exists('{LAST}/new'), open('{LAST}/new', 'x').close()") == "(False, None)"
    assert ask(f"os.path.exists('{LAST}/new'), os.path.exists('{LAST}/other')") == "(True, False)"


@pytest.mark.parametrize("others", [0, FOLDERS * FILES])
@pytest.mark.parametrize("pause", [0, 1.1])
def test_a_reader_is_known_as_if_it_had_trapped(box: Box, tree: Path, others: int, pause: float) -> None:
    _, ask = after_a_walk(box)
    everything = "[f'{top}/{name}' for top, _, names in os.walk('.') for name in names]"
    ask(f"len([open(path).close() for path in {everything}[:{others}]])")
    ask(f"(a := open('{LAST}/file-0'), b := open('{LAST}/file-1')) and 0")
    ask("(inode := os.fstat(b.fileno()).st_ino) and 0")
    time.sleep(pause)
    assert ask(f"open('{LAST}/file-0', 'w').write('new'), a.read()") == "(3, 'new')"
    ask(f"os.rename('{LAST}', 'moved')")
    assert ask("os.readlink(f'/proc/self/fd/{b.fileno()}')") == f"{tree}/moved/file-1"
    assert ask("os.fstat(b.fileno()).st_ino == inode") == "True"


@pytest.mark.parametrize(("read", "status"), [("file-0", 1), ("file-1", 0)])
def test_only_what_was_read_can_conflict(box: Box, tree: Path, read: str, status: int) -> None:
    guest, ask = after_a_walk(box, "--keep", "k")
    ask(f"open('{LAST}/{read}').read()")
    guest.communicate()
    (tree / LAST / "file-0").write_text("the host's")
    box.run("--keep", "k", "--", "sh", "-c", f"echo mine >{LAST}/file-0")
    assert min(box.command("apply", "k").returncode, 1) == status


REPEAT = "for i in 1 2 3 4 5 6 7 8 9 10; do cat a b; done"


def test_a_program_that_is_run_again_sees_changes(box: Box) -> None:
    (box.work / "a").write_text("a")
    (box.work / "b").write_text("b")
    script = f"{REPEAT}; cat b a; {REPEAT}; printf c >b; cat a b; rm a; cat a b 2>/dev/null"
    assert box.run("--quiet", "sh", "-c", script).stdout == "ab" * 10 + "ba" + "ab" * 10 + "ac" + "c"


OPEN_WHILE_EMPTIED = """
import os, time
os.makedirs("/tmp/0/below")
child = os.fork()
os.sched_setaffinity(0, [(min if child else max)(os.sched_getaffinity(0))])
if not child:
    for number in range(120):
        for entry in os.scandir("many"):
            entry.stat()
        time.sleep(0.005)
        os.stat(f"/tmp/{number}/below")
        os.rename(f"/tmp/{number}", f"/tmp/{number + 1}")
    os._exit(0)
while not os.waitpid(child, os.WNOHANG)[0]:
    folder = os.open("folder", os.O_RDONLY)
    os.stat("file", dir_fd=folder)
    os.close(folder)
print(os.listdir("/tmp"))
"""


def test_what_is_opened_while_the_cache_is_being_emptied_stays_what_it_was(box: Box) -> None:
    """Renaming a folder empties it, which takes longer the more it holds."""
    for path in ["folder/file", *(f"many/{number}" for number in range(3000))]:
        (box.work / path).parent.mkdir(exist_ok=True)
        (box.work / path).touch()
    result = box.run("--quiet", "--", "/usr/bin/python3", "-ISc", OPEN_WHILE_EMPTIED)
    assert ("'120'" in result.stdout, result.stderr) == (True, "")


KEEP_LOCK = f"""
import fcntl, os, signal
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, {0.0002 * SLOWNESS}, {0.0002 * SLOWNESS})
def is_free(fd):
    if not os.fork():
        try:
            fcntl.lockf(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            os._exit(0)
        finally:
            os._exit(1)
    return os.wait()[1] == 0
fd = os.open("data", os.O_RDWR | os.O_CREAT)
answers = set()
for _ in range(20):
    fcntl.lockf(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    readers = [os.open("data", os.O_RDONLY) for _ in range(500)]
    held = not is_free(fd)
    for reader in readers:
        os.close(reader)
    answers.add((held, is_free(fd)))
print(answers)
"""


@pytest.mark.parametrize("mount", ["--cow", "--rw"])
def test_opening_a_file_again_keeps_its_record_locks(box: Box, mount: str) -> None:
    result = box.run("--quiet", mount, ".", "--", "/usr/bin/python3", "-ISc", KEEP_LOCK)
    assert result.stdout == "{(True, True)}\n"


MOVED_BY_HOST = """
import os
for _ in range(30):
    os.close(os.open("other", os.O_RDONLY)), os.stat("here"), os.stat("open")
os.chdir("here")
for _ in range(30):
    os.path.exists("new"), os.stat("../open")
folder = os.open("../open", os.O_RDONLY)
os.write(1, b"ready\\n"), os.read(0, 1)
print(os.path.exists("new"), os.listdir(folder))
"""


def test_folders_that_are_in_use_follow_a_move_by_the_host(box: Box) -> None:
    for name in ("other", "here", "open"):
        (box.work / name).mkdir()
    (box.work / "open/file").touch()
    run = box.popen("--quiet", "--rw", ".", "--", "/usr/bin/python3", "-ISc", MOVED_BY_HOST, stdin=-1)
    assert run.stdout.readline() == "ready\n"
    (box.work / "open").rename(box.work / "open-2")
    (box.work / "here").rename(box.work / "here-2").joinpath("new").touch()
    assert run.communicate("\n")[0] == "True ['file']\n"
