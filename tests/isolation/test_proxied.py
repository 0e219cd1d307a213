"""With --io proxied the guest holds no file of the host, and its changes still arrive."""

import os
import subprocess
from pathlib import Path

HOLD_FILES = """
import mmap, os, time
kept = [open("/etc/os-release"), open("new", "w"), open("/tmp/private", "w")]
mapped = mmap.mmap(os.open("mapped", os.O_RDWR), 0)
mapped[:1] = b"j"
print(os.getpid(), flush=True)
time.sleep(60)
"""


def host_files_of(pid):
    opened = [os.readlink(link) for link in Path(f"/proc/{pid}/fd").iterdir() if link.is_file()]
    mapped = [line.split(None, 5)[-1] for line in Path(f"/proc/{pid}/maps").read_text().splitlines()]
    return {path for path in opened + mapped if path.startswith("/") and not path.startswith("/memfd:")}


def start_holder(box, io):
    (box.work / "mapped").write_text("hello")
    box.own(box.work)
    with open("/etc/os-release") as stdin:
        trapbox = box.popen("--io", io, "--rw", ".", "--", "/usr/bin/python3", "-c", HOLD_FILES, stdin=stdin)
    return trapbox, int(trapbox.stdout.readline())


def test_direct_io_hands_over_host_files(box):
    assert str(box.work / "mapped") in host_files_of(start_holder(box, "direct")[1])


def test_proxied_io_hands_over_none_and_writes_mappings_back(any_box):
    trapbox, guest = start_holder(any_box, "proxied")
    assert host_files_of(guest) == set()
    trapbox.terminate()
    trapbox.wait()
    assert (any_box.work / "mapped").read_text() == "jello"


def test_real_programs_run_on_proxied_io(box):
    script = """
        echo 'int main(void) { return 42; }' >a.c; cc a.c; ./a.out; echo $?
        git init -q . && git add . && git -c user.name=a -c user.email=a@example.com commit -qm a && git fsck
        python3 -c 'import sqlite3
db = sqlite3.connect("db"); db.executescript("pragma journal_mode=wal; create table t as select 7")
print(*sqlite3.connect("db").execute("select * from t"))'
    """
    done = box.run("--io", "proxied", "--", "sh", "-c", script, stderr=subprocess.STDOUT)
    assert done.stdout.startswith("42\n(7,)\n"), done.stdout
