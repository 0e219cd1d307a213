"""The protobuf encoding of proto/control.proto, so that the package needs no protobuf runtime.

`MESSAGES` lists the fields that this client uses, as `NUMBER NAME TYPE`; `[]` marks a repeated one. A test
holds it to the .proto. Messages are encoded from dicts, and decoded to namespaces with proto3's defaults.
"""

from __future__ import annotations

from collections.abc import Mapping
from types import SimpleNamespace as Message
from typing import Any, NamedTuple

__all__ = ["FIELDS", "Message", "decode", "encode"]

MESSAGES = {
    "Request": "1 id uint64, 2 hello Hello, 3 status Empty, 4 stop Empty, 6 exec Exec, 7 update Update,"
    "8 pause Empty, 9 resume Empty, 10 input Input, 11 credit Credit, 12 signal Signal,"
    "13 resize TerminalSize, 14 cancel Empty, 15 progress Empty, 18 leave Empty,"
    "60 list_sandboxes ListSandboxes, 61 list_commands Empty, 62 attach Attach, 63 kill Kill,"
    "64 watch_folder WatchFolder, 65 copy Copy,"
    "20 read_file ReadFile, 21 write_file WriteFile, 22 list Path, 23 stat Path, 24 make_folder MakeFolder,"
    "25 remove Remove, 26 rename Rename, 30 diff Diff, 31 apply Apply, 32 revert Revert, 40 snapshot Tag,"
    "41 restore Tag, 42 list_snapshots Empty, 43 remove_snapshot Tag,"
    "50 run_code RunCode, 51 open_context Context, 52 reset_context ContextName,"
    "53 remove_context ContextName, 54 list_contexts Empty",
    "Response": "1 id uint64, 2 last bool, 3 error Error, 5 welcome Welcome, 6 status Status, 8 ended Ended,"
    "10 started Started, 11 output Output, 12 credit Credit, 13 exit Exit, 14 progress Exit,"
    "20 file FileInfo, 21 listing Listing, 30 changes Changes, 31 applied Applied, 40 snapshot Snapshot,"
    "41 snapshots Snapshots, 9 updated Updated,"
    "60 sandbox SandboxInfo, 61 command CommandInfo, 63 killed Killed, 64 file_event FileEvent,"
    "65 copied Copied,"
    "50 display Display, 51 executed Executed, 52 context Context, 53 contexts Contexts",
    "Empty": "",
    "Error": "1 kind enum, 2 number int32, 3 message string",
    "Hello": "1 version uint32, 2 policy string, 3 policy_file bytes, 4 defaults string, 5 owner_pid uint32,"
    "6 is_copy bool, 8 detach bool, 9 connect string",
    "Welcome": "3 input_window uint32, 4 workdir bytes, 5 workspace bytes, 7 name string, 8 notices string[],"
    "9 max_output uint64, 11 image bytes, 12 published PublishedPort[], 13 metadata string[],"
    "16 run string",
    "ListSandboxes": "1 metadata string[]",
    "SandboxInfo": "1 id string, 2 metadata string[], 3 status Status",
    "PublishedPort": "1 address string, 2 host_port uint32, 3 guest_port uint32",
    "Update": "1 policy string, 2 secret_values SecretValue[]",
    "SecretValue": "1 name string, 2 value bytes",
    "Updated": "1 published PublishedPort[], 2 max_output uint64",
    "Status": "1 pid uint32, 2 uptime_ms uint64, 3 commands uint32, 4 processes uint32, 5 cpu_ms uint64,"
    "6 memory_bytes uint64, 7 disk_bytes uint64, 8 memory_limit uint64, 9 paused bool",
    "Ended": "1 reason string",
    "Exec": "1 arguments bytes[], 2 environment bytes[], 3 workdir bytes, 4 timeout_ms uint64, 5 stdin bool,"
    "6 terminal TerminalSize, 7 window uint32, 8 max_output uint64, 9 cpu_time_ms uint64,"
    "10 memory_bytes uint64, 11 user string, 12 background bool, 13 leaves_nothing bool",
    "TerminalSize": "1 rows uint32, 2 columns uint32",
    "Started": "1 pid uint32, 2 command uint64, 3 dropped_bytes uint64, 4 takes_input bool",
    "Attach": "1 command uint64, 2 window uint32",
    "CommandInfo": "1 command uint64, 2 pid uint32, 3 arguments bytes[], 4 running bool, 5 background bool,"
    "6 processes uint32",
    "Kill": "1 command uint64, 2 running bool",
    "Killed": "1 processes uint32",
    "Input": "1 data bytes, 2 end bool",
    "Output": "1 stream enum, 2 data bytes",
    "Credit": "1 bytes uint32",
    "Signal": "1 number uint32, 2 target enum, 3 leaves_nothing bool",
    "Exit": "1 exit_code int32, 2 signal int32, 3 reason string, 4 message string, 5 usage Usage,"
    "6 denials Denial[], 7 hints string, 21 drops_output bool",
    "Usage": "1 wall_ms uint64, 2 cpu_ms uint64, 3 peak_memory_bytes uint64, 4 output_bytes uint64",
    "Denial": "1 event string, 2 target bytes, 3 count uint64, 4 why string, 5 allow_with string",
    "Path": "1 path bytes, 2 no_follow bool",
    "FileInfo": "1 name bytes, 2 mode uint32, 3 size uint64, 4 modified_ns int64, 7 link_target bytes",
    "Listing": "1 entries FileInfo[]",
    "ReadFile": "1 path bytes, 2 window uint32",
    "WriteFile": "1 path bytes, 2 mode uint32, 3 append bool, 4 parents bool, 5 input Input",
    "MakeFolder": "1 path bytes, 3 parents bool",
    "Remove": "1 path bytes, 2 recursive bool",
    "Rename": "1 path bytes, 2 new_path bytes",
    "WatchFolder": "1 path bytes, 2 recursive bool",
    "FileEvent": "1 kind string, 2 path bytes, 3 is_folder bool",
    "Copy": "1 path bytes, 2 host_path bytes, 3 to_host bool, 4 allow_risky bytes[], 5 max_bytes uint64,"
    "6 mode uint32",
    "Copied": "1 message string",
    "Diff": "1 all bool, 2 patch bool, 3 paths bytes[], 4 since string, 5 stat bool",
    "Change": "1 status string, 2 path bytes, 3 type string, 4 group string, 5 risk string,"
    "6 new_executable bool, 7 conflict bool, 8 never_applied string, 9 lines_added uint64,"
    "10 lines_removed uint64, 11 binary bool",
    "Changes": "1 changes Change[], 2 not_listed NotListed",
    "NotListed": "1 git uint64, 2 ignored uint64, 3 rootfs uint64, 4 message string",
    "Apply": "1 paths bytes[], 2 all bool, 3 overwrite bool, 4 allow_risky bytes[], 5 exclude bytes[]",
    "Applied": "1 count uint64, 3 not_listed NotListed",
    "Revert": "1 paths bytes[]",
    "Context": "1 name string, 2 language string, 3 program bytes, 4 workdir bytes, 5 environment bytes[],"
    "6 preload string[], 7 starts_now bool",
    "ContextName": "1 name string",
    "Contexts": "1 contexts Context[]",
    "RunCode": "1 code bytes, 2 more_bytes uint64, 3 context string, 4 language string, 5 timeout_ms uint64,"
    "6 window uint32",
    "Display": "1 begins bool, 2 ends bool, 3 is_value bool, 4 type string, 5 data bytes",
    "Executed": "1 reason string, 2 error CodeError, 3 state_lost bool, 4 truncated bool, 5 usage Usage,"
    "6 denials Denial[], 7 hints string",
    "CodeError": "1 name bytes, 2 value bytes, 3 traceback bytes",
    "Tag": "1 tag string",
    "Snapshot": "1 tag string, 2 source string",
    "Snapshots": "1 snapshots Snapshot[]",
}
ENUMS = {
    "Error.Kind": {"FAILED": 0, "BAD_POLICY": 4, "REFUSED": 5, "ENDED": 6, "NO_INTERPRETER": 20},
    "Output.Stream": {"STDOUT": 0, "STDERR": 1},
    "Signal.Target": {"PROCESS": 0, "GROUP": 1, "TREE": 2, "RECENT": 3},
}

_VARINT, _FIXED64, _SIZED, _FIXED32 = 0, 1, 2, 5
_NUMBERS: dict[str, object] = {"bool": False, "enum": 0, "int32": 0, "int64": 0, "uint32": 0, "uint64": 0}
_SCALARS: dict[str, object] = {**_NUMBERS, "bytes": b"", "string": ""}
_UINT64 = 1 << 64


class Field(NamedTuple):
    number: int
    name: str
    type: str
    repeated: bool

    @property
    def key(self) -> int:
        return self.number << 3 | (_VARINT if self.type in _NUMBERS else _SIZED)


def _parse_fields(text: str) -> dict[str, Field]:
    rows = (row.split() for row in text.split(",") if row)
    return {name: Field(int(n), name, kind.rstrip("[]"), kind.endswith("[]")) for n, name, kind in rows}


FIELDS = {message: _parse_fields(text) for message, text in MESSAGES.items()}
_BY_KEY = {message: {field.key: field for field in fields.values()} for message, fields in FIELDS.items()}
_DEFAULTS = {
    message: {field.name: () if field.repeated else _SCALARS.get(field.type) for field in fields.values()}
    for message, fields in FIELDS.items()
}


def encode(message: str, values: Mapping[str, Any]) -> bytearray:
    """None leaves a field out."""
    data = bytearray()
    for name, value in values.items():
        if value is None:
            continue
        field = FIELDS[message][name]
        for item in value if field.repeated else (value,):
            _put_varint(data, field.key)
            if field.type in _NUMBERS:
                _put_varint(data, item % _UINT64)
                continue
            if field.type != "bytes":
                item = item.encode() if field.type == "string" else encode(field.type, item)
            _put_varint(data, len(item))
            data += item
    return data


def decode(message: str, data: memoryview) -> Message:
    """Raise ValueError if the data is not such a message. None holds itself, so the depth is bounded."""
    values = dict(_DEFAULTS[message])
    position = 0
    while position < len(data):
        key, position = _get_varint(data, position)
        raw, position = _get_raw(key & 7, data, position)
        field = _BY_KEY[message].get(key)
        if field is None:
            continue
        value = _convert(field.type, raw)
        if not field.repeated:
            values[field.name] = value
        elif isinstance(items := values[field.name], list):
            items.append(value)
        else:
            values[field.name] = [value]
    return Message(**values)


def _convert(kind: str, raw: Any) -> Any:
    if kind == "bool":
        return bool(raw)
    if kind in _NUMBERS:
        return raw - _UINT64 if raw >= _UINT64 // 2 and not kind.startswith("u") else raw
    if kind == "bytes":
        return bytes(raw)
    return str(raw, "utf-8", "replace") if kind == "string" else decode(kind, raw)


def _put_varint(data: bytearray, number: int) -> None:
    while number > 0x7F:
        data.append(number & 0x7F | 0x80)
        number >>= 7
    data.append(number)


def _get_varint(data: memoryview, position: int) -> tuple[int, int]:
    if position < len(data) and data[position] < 0x80:
        return data[position], position + 1
    number = 0
    for index, byte in enumerate(data[position : position + 10]):
        number |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return number % _UINT64, position + index + 1
    raise ValueError("a number is cut short or too long")


def _get_raw(wire_type: int, data: memoryview, position: int) -> tuple[int | memoryview, int]:
    if wire_type == _VARINT:
        return _get_varint(data, position)
    if wire_type == _SIZED:
        size, position = _get_varint(data, position)
    elif wire_type in (_FIXED32, _FIXED64):
        size = 4 if wire_type == _FIXED32 else 8
    else:
        raise ValueError(f"unknown wire type {wire_type}")
    if position + size > len(data):
        raise ValueError("a field is cut short")
    return data[position : position + size], position + size
