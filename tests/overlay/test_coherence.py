"""What a sandbox has not changed, or has applied, shows as the host has it now."""

import pytest

from cli.checks import PYTHON, files_in, plant, shell
from overlay.loss_steps import sandbox, stopped_and_running
from overlay.steps import apply, diff, natively
from overlay.test_snapshots_in_use import Resident
from support import Box

LOOK = """
    find . -type d -printf '%M %p\\n' -o -printf '%M %s %T@ %p %l\\n' | sort
    grep -R '' . | sort; cat new d/new 2>&1 || :
"""
HOST_CHANGES = [
    "echo longer >>file",
    "echo 2 >d/e/file",
    "chmod 600 file",
    "touch -d @1000 file",
    "echo new | tee new d/new",
    "echo replaced >draft; mv draft file",
    "ln -sf d/new link",
    "rm new",
    "mv d/e d/f",
    "mv d old; mkdir d; echo other >d/new",
    "rm -r old; echo file >old",
]


@stopped_and_running
def test_what_was_applied_can_be_removed_and_moved(box: Box, is_running: bool) -> None:
    plant(box, box.work, {"edited": ""})
    kept = sandbox(box, is_running)
    kept.shell("mkdir d e; echo 1 | tee x y edited d/f e/f; ln -s x link")
    apply(box)
    assert kept.shell("rm -r x edited link d; mv y z; mv e g; ls . g") == ".:\ng\nz\n\ng:\nf\n"
    assert set(diff(box)) == {"D x", "D edited", "D link", "D d/f", "D y", "A z", "D e/f", "A g/f"}
    apply(box)
    assert files_in(box.work) == {"z": "1\n", "g/f": "1\n"}


@stopped_and_running
@pytest.mark.parametrize(
    ("guest", "host"),
    [
        ("echo guest >>file", "echo host >>file"),
        ("echo guest >new", "rm new"),
        ("rm file", "echo host >file"),
        ("chmod 600 file", "chmod 755 file"),
        ("mkdir n; echo guest >n/a", "echo host | tee n/a n/b"),
        ("mv d e", "echo host | tee e/file e/new; mkdir d; echo other >d/other"),
    ],
)
def test_follows_the_host_after_apply(box: Box, is_running: bool, guest: str, host: str) -> None:
    plant(box, box.work, {"file": "1\n", "d/file": "1\n"})
    kept = sandbox(box, is_running)
    kept.shell(guest)
    apply(box)
    natively(box, host)
    assert kept.shell(LOOK) == natively(box, LOOK)
    assert diff(box) == []


@stopped_and_running
def test_only_the_applied_part_follows_the_host(box: Box, is_running: bool) -> None:
    kept = sandbox(box, is_running)
    kept.shell("mkdir d; echo guest | tee d/a d/b")
    apply(box, "d/a")
    natively(box, "echo host >d/a")
    assert kept.shell("cat d/a d/b") == "host\nguest\n"
    assert diff(box) == ["A d/b"]


@pytest.mark.parametrize("io", ["direct", "proxied"])
def test_file_with_a_writer_loses_no_write_and_follows_the_host_once_closed(box: Box, io: str) -> None:
    kept = sandbox(box, True, "--io", io)
    writer = Resident(kept)
    writer.do("log = open('log', 'ab', buffering=0); log.write(b'1')")
    apply(box)
    writer.do("log.write(b'2')")
    assert diff(box) == ["M log"]
    apply(box)
    assert files_in(box.work) == {"log": "12"}
    writer.do("log.close()")
    natively(box, "printf 3 >>log")
    assert kept.shell("cat log") == "123"
    assert diff(box) == []


@stopped_and_running
@pytest.mark.parametrize("script", [": >>file", "cat <>file"])
def test_file_opened_for_writing_but_not_altered_follows_the_host(
    box: Box, is_running: bool, script: str
) -> None:
    plant(box, box.work, {"file": "1\n"})
    kept = sandbox(box, is_running)
    kept.shell(script)
    natively(box, "echo 2 >>file")
    assert kept.shell("echo 3 >>file; cat file") == "1\n2\n3\n"
    assert diff(box) == ["M file"]


@pytest.mark.parametrize("mount", ["--cow", "--ro", "--rw"])
def test_command_sees_every_host_change_made_before_it(box: Box, mount: str) -> None:
    data = plant(box, box.folder("data"), {"file": "1\n", "d/e/file": "1\n"})
    natively(box, "ln -s file link", cwd=data)
    kept = sandbox(box, False, mount, data)
    kept.shell(":")
    kept.options = ()
    kept.start()
    for change in [":", *HOST_CHANGES]:
        natively(box, change, cwd=data)
        assert kept.shell(f"cd {data}; {LOOK}") == natively(box, LOOK, cwd=data), change


def test_make_rebuilds_what_the_host_has_just_edited(box: Box) -> None:
    plant(box, box.work, {"Makefile": "out: source\n\tcp -p source out\n"})
    kept = sandbox(box, True)
    for number in range(1, 4):
        natively(box, f"printf {number} >source; touch -d @{number}000 source")
        assert kept.shell("make -s; cat out") == str(number)


def test_python_imports_what_the_host_has_just_edited_or_added(box: Box) -> None:
    kept = sandbox(box, True)
    for text in ("1", "22", "333"):
        plant(box, box.work, {"edited.py": f"import added_{text}", f"added_{text}.py": f"print({text})"})
        assert kept.call(PYTHON, "-Sc", "import edited") == f"{text}\n"


@stopped_and_running
@pytest.mark.parametrize("guest", ["touch d/mine", "echo more >>d/file", "rm d/file"])
def test_time_of_a_folder_shows_what_the_host_adds(box: Box, is_running: bool, guest: str) -> None:
    plant(box, box.work, {"d/file": ""})
    natively(box, "touch -d @1000 d")
    kept = sandbox(box, is_running)
    before = kept.shell(f"{guest}; stat -c %y d")
    # The sleep outlasts a tick of the clock that stamps files.
    natively(box, "sleep 0.02; touch d/theirs")
    assert kept.shell("stat -c %y d") > before


WATCHER = """
import ctypes, os, sys
IN_MOVED_TO = 0x80
libc = ctypes.CDLL(None)
events = libc.inotify_init()
assert libc.inotify_add_watch(events, b"d", IN_MOVED_TO) > 0
while True:
    sizes = [os.path.exists(path) and os.stat(path).st_size for path in ("d/old", "d/new")]
    os.write(1, f"{sorted(os.listdir('d'))} {sizes}\\n".encode())
    os.read(events, 4096)
"""


@pytest.mark.parametrize("guest", [":", "touch d/mine; rm d/mine"], ids=["untouched", "changed"])
def test_watcher_sees_the_change_that_it_is_told_of(box: Box, guest: str) -> None:
    plant(box, box.work, {"d/old": "1", "second": "22", "third": "333"})
    kept = sandbox(box, True)
    kept.shell(guest)
    assert kept.client
    watcher = kept.client.launch([PYTHON, "-Sc", WATCHER])
    assert kept.client.read_until(watcher) == b"['old'] [1, False]\n"
    natively(box, "mv second d/old")
    assert kept.client.read_until(watcher) == b"['old'] [2, False]\n"
    natively(box, "mv third d/new")
    assert kept.client.read_until(watcher) == b"['new', 'old'] [2, 3]\n"


def test_running_child_follows_its_parent(box: Box) -> None:
    script = """
        echo 1 >f; trapbox start k
        trapbox exec k -- sh -c 'echo 2 >>f; echo new >x'; trapbox apply k
        echo 3 >>f; trapbox exec k -- sh -c 'cat f; rm x; ls'
        echo 4 >>f; trapbox exec k -- wc -c f
        trapbox diff k; trapbox stop k
    """
    assert shell(box, script) == f"1\n2\n3\nf\n8 f\nD {box.work}/x\n"


@stopped_and_running
def test_write_stays_in_the_other_name_of_a_removed_link(box: Box, is_running: bool) -> None:
    plant(box, box.work, {"a": "one\n", "d/other": ""})
    (box.work / "d/b").hardlink_to(box.work / "a")
    kept = sandbox(box, is_running)
    kept.shell("echo two >>a; rm a")
    assert kept.shell("cat d/b") == "one\ntwo\n"
    apply(box)
    assert files_in(box.work) == {"d/b": "one\ntwo\n", "d/other": ""}


@stopped_and_running
def test_folder_that_was_made_again_keeps_what_the_host_adds(box: Box, is_running: bool) -> None:
    plant(box, box.work, {"d/old": ""})
    kept = sandbox(box, is_running)
    kept.shell("rm -r d; mkdir d; echo guest >d/own")
    natively(box, "echo host >d/added")
    assert kept.shell("ls d") == "added\nown\n"
    apply(box)
    assert files_in(box.work) == {"d/added": "host\n", "d/own": "guest\n"}


def test_a_working_folder_does_not_keep_its_name_from_following_the_host(box: Box) -> None:
    plant(box, box.work, {"d/file": ""})
    guest = Resident(sandbox(box, True))
    guest.do("os.chdir('d'); os.stat('file')")
    natively(box, "mv d old; echo new >d")
    assert guest(f"os.path.isfile('file'), os.path.isfile('{box.work}/d')") == (True, True)


def test_a_folder_that_the_host_makes_too_stays_in_sight(box: Box) -> None:
    names = [f"top/file{number}" for number in range(20)]
    plant(box, box.work, dict.fromkeys(names, ""))
    guest = Resident(sandbox(box, True))
    guest.do("os.mkdir('top/both'); os.chdir('top/both'); open('own', 'w').close()")
    natively(box, "mkdir top/both")
    paths = ["own", *(f"{box.work}/{name}" for name in (*names, "top/both"))]
    assert guest(f"[path for path in {paths} if not os.path.exists(path)]") == []
