"""Requests for a child as a hostile guest would write them, with none of the inner trapbox's checks."""

import os
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from google.protobuf import descriptor_pb2, descriptor_pool, reflection

CHECKOUT = Path(__file__).resolve().parents[2]
PRIVATE, READ_ONLY, COPY_ON_WRITE, WRITE_THROUGH, LINK, PROC, SYS, DEV = range(8)
SYSTEM, IMAGE, HOME, TOOLCHAIN, WORKSPACE, OPTION = range(6)


@cache
def _class_of(descriptor):
    for field in descriptor.fields:
        if field.message_type:
            _class_of(field.message_type)
    return reflection.GeneratedProtocolMessageType(descriptor.name, (), {"DESCRIPTOR": descriptor})


def _load(name):
    with tempfile.NamedTemporaryFile() as out:
        source = CHECKOUT / "proto/nesting.proto"
        subprocess.run(["protoc-c", "-I", CHECKOUT, "--include_imports", "-o", out.name, source], check=True)
        pool = descriptor_pool.DescriptorPool()
        for file in descriptor_pb2.FileDescriptorSet.FromString(out.read()).file:
            pool.Add(file)
    return _class_of(pool.FindMessageTypeByName(f"trapbox.{name}"))


ChildRequest = _load("ChildRequest")


def entry(kind, guest, host=None, origin=OPTION, mode=0o755):
    return {"kind": kind, "origin": origin, "guest": guest, "host": host, "mode": mode}


def system_entries():
    entries = [
        entry(PRIVATE, "/", origin=SYSTEM),
        entry(PRIVATE, "/tmp", origin=SYSTEM, mode=0o1777),
        entry(PROC, "/proc", origin=SYSTEM),
        entry(DEV, "/dev", origin=SYSTEM),
        entry(READ_ONLY, "/tools", "/tools"),
    ]
    for folder in filter(os.path.exists, ["/usr", "/etc", "/bin", "/lib", "/lib64"]):
        kind, host = (LINK, os.readlink(folder)) if os.path.islink(folder) else (READ_ONLY, folder)
        entries.append(entry(kind, folder, host, SYSTEM))
    return entries


def request(*mounts, **fields):
    """In hexadecimal, for guest/forger.py. It names no limit and no rule, so none is refused as too much."""
    flags = [field.name for field in ChildRequest.DESCRIPTOR.fields if field.type == field.TYPE_BOOL]
    defaults = dict.fromkeys(flags, False) | {
        "policy": {"quiet": True},
        "named_limits": 0,
        "entries": [*system_entries(), *mounts],
        "state_directory": "/nowhere",
        "user": {"uid": 1000, "gid": 1000},
        "home": "/tmp",
        "first_folder": "/",
        "umask": 0o022,
        "search_path": "/usr/bin:/bin",
        "command_name": "command",
    }
    return ChildRequest(**(defaults | fields)).SerializeToString().hex()
