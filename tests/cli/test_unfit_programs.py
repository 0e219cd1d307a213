"""A program that cannot be loaded fails its exec, and trapbox says why."""

import struct
from pathlib import Path

import pytest

from cli.checks import output_of, own_lines, shell
from support import Box
from support.arch import LOADER, MACHINE

ET_EXEC, PT_LOAD = 2, 1
TYPE_AT, MACHINE_AT, ENTRY_AT, HEADERS_AT, HEADER_SIZE_AT = 16, 18, 24, 32, 54
MACHINES = {"x86_64": (62, "x86-64"), "aarch64": (183, "64-bit Arm")}
OTHERS = [(3, "32-bit x86"), (40, "32-bit Arm"), (243, "another CPU")]
OTHERS += [machine for name, machine in MACHINES.items() if name != MACHINE]


def install(box: Box, contents: bytes) -> None:
    (box.work / "program").write_bytes(contents)
    (box.work / "program").chmod(0o755)
    box.own(box.work)


def built_for(machine: int) -> bytes:
    contents = bytearray(Path("/bin/true").read_bytes())
    struct.pack_into("<H", contents, MACHINE_AT, machine)
    return contents


def linker_fixed_at(address: int) -> bytes:
    """The dynamic linker runs wherever it is put."""
    contents = bytearray(Path(LOADER).read_bytes())
    (headers,) = struct.unpack_from("<Q", contents, HEADERS_AT)
    size, count = struct.unpack_from("<HH", contents, HEADER_SIZE_AT)
    starts = range(headers, headers + size * count, size)
    for at in (
        ENTRY_AT,
        *(start + 16 for start in starts if contents[start : start + 4] == struct.pack("<I", PT_LOAD)),
    ):
        struct.pack_into("<Q", contents, at, address + struct.unpack_from("<Q", contents, at)[0])
    struct.pack_into("<H", contents, TYPE_AT, ET_EXEC)
    return contents


@pytest.mark.parametrize(("machine", "name"), OTHERS)
def test_a_command_of_another_architecture_is_not_given_to_the_shell(
    box: Box, machine: int, name: str
) -> None:
    install(box, built_for(machine))
    result = box.run("--", "./program")
    assert (result.returncode, result.stdout) == (126, "")
    assert f"built for {name}, and only programs for {MACHINES[MACHINE][1]} run here" in own_lines(result)
    assert all(line.startswith("trapbox: ") for line in result.stderr.splitlines())


@pytest.mark.parametrize("level", ["standard", "strict"])
def test_only_a_file_that_is_not_elf_is_taken_for_a_script(box: Box, level: str) -> None:
    for contents, expected in [(b"echo ran\n", (0, "ran\n")), (b"\x7fELF\necho ran\n", (126, ""))]:
        install(box, contents)
        result = box.run("--level", level, "--ro", box.work, "--", box.work / "program")
        assert (result.returncode, result.stdout) == expected


def test_a_script_that_meets_another_architecture_gets_a_hint(box: Box) -> None:
    install(box, built_for(40))
    result = box.run("--", "bash", "-c", "./program; exit")
    assert result.returncode == 126
    assert f"denied running {box.work}/program (it is built for 32-bit Arm" in own_lines(result)


def test_a_program_at_the_fast_paths_addresses_runs_without_it(box: Box) -> None:
    table = next(line for line in shell(box, "cat /proc/self/maps").splitlines() if "/memfd:trapbox" in line)
    install(box, linker_fixed_at(int(table.partition("-")[0], 16)))
    expected = output_of(box.native("./program", "--version"))
    result = box.run("--", "./program", "--version")
    assert (result.returncode, result.stdout) == (126, "")
    assert "--no-fast-path" in own_lines(result)
    assert output_of(box.run("--no-fast-path", "--", "./program", "--version")) == expected
