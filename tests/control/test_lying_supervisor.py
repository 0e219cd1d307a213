"""A supervisor that a guest has taken over can say anything, and write anything in its sandbox's folder.

Each lie is told by a mock on the socket of a sandbox that seems to run, and in a stopped one's journal.
"""

import os
import shutil
import socket
import stat
import struct
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from cli.checks import files_in, output_of, plant
from control.client import PATIENCE, Request, Response, frame, load_messages, socket_of
from overlay.steps import error_of, keep

Heading, Record = load_messages("Heading", "Record", proto="store", package="trapbox.store")

PROJECT, IMAGE, HIDES_SECRETS = 1, 2, 2
TOP, FILE = 1001, 1002
HOLD_BEGIN, HOLD_RELEASE = 1, 5
ORDER = struct.Struct("=qQ")


def transaction(*messages):
    packed = [message.SerializeToString() for message in messages]
    data = b"".join(struct.pack("<I", len(each)) + each for each in packed)
    return struct.pack("<III", len(data), ~len(data) & 0xFFFFFFFF, zlib.crc32(data)) + data


def base_of(path):
    seen = path.stat()
    version = {"number": seen.st_ino, "size": seen.st_size, "links": 1, "mode": seen.st_mode}
    version["mtime"], version["mtime_ns"] = divmod(seen.st_mtime_ns, 10**9)
    version["ctime"], version["ctime_ns"] = divmod(seen.st_ctime_ns, 10**9)
    return Record(kind="BASE", id=TOP, name=f"/{path.name}".encode(), version=version)


def forged_journal(path, role=PROJECT, flags=HIDES_SECRETS, origin=None, removes=False):
    """The guest has made PATH, or has seen it and then replaced or removed it."""
    top = bytes(path.parent)
    file = {"mode": stat.S_IFREG | 0o644, "links": 1, "has_origin": bool(origin), "origin": origin}
    records = [
        Record(
            kind="LAYER", id=TOP, layer={"role": role, "guest_path": top, "host_path": top, "flags": flags}
        ),
        Record(kind="INODE", id=TOP, inode={"mode": path.parent.stat().st_mode, "has_origin": True}),
        Record(kind="INODE", id=FILE, inode=file),
        Record(kind="DENTRY", id=TOP, name=path.name.encode(), dentry=0 if removes else FILE),
        *([base_of(path)] if path.exists() else []),
    ]
    return b"trapbox journal 3\n" + transaction(Heading(serial=1)) + transaction(*records)


class Liar:
    def __init__(self, box, is_running):
        self.box, self.is_running = box, is_running
        self.folder = box.state / "sandboxes/k"
        self.body = self.folder / f"files/{FILE}"
        self.when_held = lambda: None
        keep(box, "true", "--hide", "private")

    def answer(self, listener, journal):
        connection, _ = listener.accept()
        with connection, connection.makefile("rb") as reader, suppress(ConnectionError):
            for body in ("welcome", "done"):
                request = Request.FromString(reader.read(struct.unpack(">I", reader.read(4))[0]))
                connection.sendall(
                    frame(Response(id=request.id, last=True, **{body: {}}).SerializeToString())
                )
            while header := reader.read(ORDER.size):
                order, size = ORDER.unpack(header)
                reader.read(size)
                reply = journal + struct.pack("=Q", len(journal)) if order == HOLD_BEGIN else b""
                if order == HOLD_BEGIN:
                    self.when_held()
                if order != HOLD_RELEASE:
                    connection.sendall(ORDER.pack(0, len(reply)) + reply)

    def apply(self, journal, *options):
        if not self.body.is_symlink():
            self.body.write_text("forged")
        if not self.is_running:
            (self.folder / "journal").write_bytes(journal)
            (self.folder / "seal").unlink(missing_ok=True)
            self.when_held()
            return self.box.command("apply", "k", *options)
        with socket.socket(socket.AF_UNIX) as listener, ThreadPoolExecutor(1) as pool:
            socket_of(self.box, "k").unlink(missing_ok=True)
            listener.bind(str(socket_of(self.box, "k")))
            listener.listen()
            listener.settimeout(PATIENCE)
            served = pool.submit(self.answer, listener, journal)
            result = self.box.command("apply", "k", *options)
            served.result()
            return result

    def be_believed(self):
        """Takes the wall away: a stopped sandbox with no charter is taken at its word."""
        self.is_running = False
        (self.box.state / "charters/k.charter").unlink()


@pytest.fixture(params=[False, True], ids=["stopped", "running"])
def liar(box, request):
    return Liar(box, request.param)


@pytest.mark.parametrize("role", [PROJECT, IMAGE])
def test_nothing_is_written_outside_the_mounts(box, liar, role):
    outside = plant(box, box.folder("outside"), {"canary": "canary"})
    journal = forged_journal(outside / "canary", role)
    assert "never mounted" in liar.apply(journal, "--all", "--overwrite").stderr
    assert files_in(outside) == {"canary": "canary"}
    liar.be_believed()
    output_of(liar.apply(journal, "--all"))
    assert files_in(outside) == {"canary": "forged"}


@pytest.mark.parametrize(
    ("name", "exists", "lie"),
    [
        (".env", True, {}),
        (".env", True, {"removes": True}),
        (".env", True, {"flags": 0}),
        (".netrc", True, {}),
        (".netrc", False, {"origin": b"/elsewhere/.netrc"}),
        (".netrc", False, {"role": IMAGE, "flags": 0}),
    ],
    ids=str,
)
def test_no_secret_is_touched(box, liar, name, exists, lie):
    before = {name: "canary"} if exists else {}
    plant(box, box.work, before)
    journal = forged_journal(box.work / name, **lie)
    liar.apply(journal, "--all", "--overwrite")
    assert files_in(box.work) == before
    liar.be_believed()
    output_of(liar.apply(journal, "--all"))
    assert files_in(box.work) == ({} if "removes" in lie else {name: "forged"})


def test_a_risky_file_needs_the_flag(box, liar):
    journal = forged_journal(box.work / ".envrc")
    assert "risky" in error_of(liar.apply(journal, "--all", "--overwrite"))
    assert files_in(box.work) == {}
    output_of(liar.apply(journal, "--allow-risky", ".envrc"))
    assert files_in(box.work) == {".envrc": "forged"}


def swap_manifest(liar, *options):
    output_of(liar.box.run("--keep", "other", *options, "true"))
    shutil.copyfile(liar.box.state / "sandboxes/other/manifest", liar.folder / "manifest")


def test_a_rewritten_manifest_lifts_no_hide_rule(box, liar):
    plant(box, box.work, {"private": "canary"})
    swap_manifest(liar)
    journal = forged_journal(box.work / "private")
    assert "differs from its charter" in liar.apply(journal, "--all", "--overwrite").stderr
    assert files_in(box.work) == {"private": "canary"}
    liar.be_believed()
    output_of(liar.apply(journal))
    assert files_in(box.work) == {"private": "forged"}


def test_a_rewritten_manifest_grants_nothing_to_the_next_run_or_a_fork(box):
    liar, outside = Liar(box, False), box.folder("outside")
    output_of(box.command("snapshot", "k", "tag"))
    swap_manifest(liar, "--rw", outside)
    assert box.run("--from", "k:tag", "touch", outside / "planted").returncode == 1
    assert box.run("--keep", "k", "touch", outside / "planted").returncode == 1
    assert files_in(outside) == {}
    swap_manifest(liar, "--rw", outside)
    liar.be_believed()
    output_of(box.run("--keep", "k", "touch", outside / "planted"))
    assert files_in(outside) == {"planted": ""}


def test_the_charter_of_a_removed_folder_does_not_bind_the_next_of_that_name(box):
    outside = box.folder("outside")
    keep(box, "true", "--rw", outside)
    shutil.rmtree(box.state / "sandboxes/k")
    assert box.run("--keep", "k", "touch", outside / "planted").returncode == 1


@pytest.mark.parametrize("plant_body", [os.symlink, lambda _, body: os.mkfifo(body)], ids=["link", "fifo"])
def test_a_body_is_read_only_if_it_is_a_plain_file(box, liar, plant_body):
    outside = plant(box, box.folder("outside"), {"canary": "canary"})

    def swap():
        liar.body.unlink()
        plant_body(outside / "canary", liar.body)

    journal = forged_journal(box.work / "new")
    liar.when_held = swap
    assert "nothing was applied" in error_of(liar.apply(journal))
    assert files_in(box.work) == {}
    liar.body.unlink()
    liar.when_held = lambda: None
    output_of(liar.apply(journal))
    assert files_in(box.work) == {"new": "forged"}


@pytest.mark.parametrize("record", ["staging.new", "applying.new"])
def test_no_record_is_written_through_a_link(box, liar, record):
    outside = plant(box, box.folder("outside"), {"canary": "canary"})
    link, journal = liar.folder / record, forged_journal(box.work / "new")
    liar.when_held = lambda: link.is_symlink() or link.symlink_to(outside / "canary")
    error_of(liar.apply(journal))
    assert (files_in(outside), files_in(box.work)) == ({"canary": "canary"}, {})
    link.unlink(missing_ok=True)
    liar.when_held = lambda: None
    output_of(liar.apply(journal))


def test_tidying_up_changes_no_folder_outside_the_mounts(box, liar):
    outside = box.folder("outside")
    staging = f"trapbox staging 1\n{outside.stat().st_ino} 555 {outside}\0"
    for mode in (0o755, 0o555):
        (liar.folder / "staging").write_text(staging)
        output_of(liar.apply(forged_journal(box.work / "new")))
        assert stat.S_IMODE(outside.stat().st_mode) == mode
        if mode == 0o755:
            liar.be_believed()
