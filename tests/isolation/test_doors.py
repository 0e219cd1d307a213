"""Each way into the kernel that the security page calls shut gives its refusal, and Linux does not."""

from pathlib import Path

import pytest

from cli.checks import output_of
from support import Box, Compiler

SHUT = {
    "user-namespace": "EPERM",
    "mount": "EPERM",
    "fs-context": "ENOSYS",
    "bpf": "EPERM",
    "perf": "EPERM",
    "io-uring": "ENOSYS",
    "sound": "ENOENT",
    "locked-mapping": "EPERM",
    "huge-mapping": "ENOMEM",
    "remap-and-keep": "EINVAL",
    "packet-socket": "EPERM",
    "crypto-socket": "EAFNOSUPPORT",
    "vsock": "EAFNOSUPPORT",
    "netfilter-netlink": "EPROTONOSUPPORT",
    "iptables-option": "ENOPROTOOPT",
    "traffic-control": "EOPNOTSUPP",
    "upper-layer-protocol": "ENOPROTOOPT",
    "route-advice": "ENOPROTOOPT",
    "urgent-data": "EOPNOTSUPP",
    "splice": "EINVAL",
    "vmsplice": "ENOSYS",
    "copy-file-range": "ENOSYS",
    "notification-pipe": "EINVAL",
    "requeue-pi": "ENOSYS",
    "wait-requeue-pi": "ENOSYS",
    "alarm-clock": "EINVAL",
}
SHUT_AT_STRICT = SHUT | {
    "sendfile": "EINVAL",
    "lock-pi": "ENOSYS",
    "cpu-timer": "ENOSYS",
    "cpu-sleep": "EINVAL",
    "cpu-itimer": "EINVAL",
    "sysv": "ENOSYS",
}
STRICT = ["--level", "strict"]
WAYS_TO_STRICT = {
    "plain": STRICT,
    "direct": [*STRICT, "--io", "direct"],
    "by-ptrace": [*STRICT, "--trap", "ptrace"],
    "nested": ["--", "trapbox", "run", *STRICT],
    "nested-direct": ["--", "trapbox", "run", *STRICT, "--io", "direct"],
    "nested-by-ptrace": ["--trap", "ptrace", "--", "trapbox", "run", *STRICT],
    "child-of-strict": [*STRICT, "--nesting", "on", "--", "trapbox", "run"],
}


@pytest.fixture(scope="module")
def doors(compile_c: Compiler) -> Path:
    return compile_c(Path(__file__).with_name("doors.c"))


def answers_in(output: str) -> dict[str, str]:
    return dict(line.split() for line in output.splitlines())


def knock(box: Box, doors: Path, options: list[str]) -> dict[str, str]:
    mount = ["--ro", str(doors.parent)]
    return answers_in(output_of(box.run(*mount, *options, *mount * ("--" in options), "--", doors)))


@pytest.mark.parametrize("door", SHUT_AT_STRICT)
def test_a_door_is_shut_that_linux_has_open(box: Box, doors: Path, door: str) -> None:
    refusal = SHUT_AT_STRICT[door]
    on_linux = answers_in(output_of(box.native(doors)))[door]
    assert knock(box, doors, [])[door] == SHUT.get(door, on_linux)
    if on_linux == refusal:
        pytest.skip("this host refuses it in the same way")


@pytest.mark.parametrize("options", WAYS_TO_STRICT.values(), ids=WAYS_TO_STRICT)
def test_strict_shuts_more(box: Box, doors: Path, options: list[str]) -> None:
    assert knock(box, doors, options) == SHUT_AT_STRICT
