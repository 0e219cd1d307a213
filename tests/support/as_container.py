#!/usr/bin/python3
"""Run a command under the restrictions of a stock Docker container, where no Docker engine runs.

Start it as root. COMMAND runs as uid 65534 with no capabilities or, with --root, as uid 0 with Docker's
default ones. Files and network stay the host's.

By default a seccomp filter refuses the calls that Docker refuses and a sandbox might want, and every call
number that has no name. Given Docker's own profile (seccomp/default.json of moby/profiles), it loads that.
"""

import argparse
import ctypes
import errno
import json
import os
import signal
from collections.abc import Iterator, Sequence

NOBODY = 65534
# As profiles name it. This program runs by itself, so it cannot ask support.arch.
ARCH = {"x86_64": "amd64", "aarch64": "arm64"}[os.uname().machine]
PR_CAPBSET_DROP = 24
DOCKER_CAPABILITIES = {
    "CAP_CHOWN": 0,
    "CAP_DAC_OVERRIDE": 1,
    "CAP_FOWNER": 3,
    "CAP_FSETID": 4,
    "CAP_KILL": 5,
    "CAP_SETGID": 6,
    "CAP_SETUID": 7,
    "CAP_SETPCAP": 8,
    "CAP_NET_BIND_SERVICE": 10,
    "CAP_NET_RAW": 13,
    "CAP_SYS_CHROOT": 18,
    "CAP_MKNOD": 27,
    "CAP_AUDIT_WRITE": 29,
    "CAP_SETFCAP": 31,
}

REFUSED_CALLS = {
    *("pidfd_getfd", "kcmp", "process_madvise", "userfaultfd", "bpf", "perf_event_open"),
    *("io_uring_setup", "io_uring_enter", "io_uring_register"),
    *("unshare", "setns", "sethostname", "setdomainname"),
    *("mount", "umount2", "pivot_root", "mount_setattr", "move_mount", "open_tree"),
    *("fsopen", "fsconfig", "fsmount", "fspick", "open_by_handle_at", "fanotify_init"),
    *("add_key", "request_key", "keyctl"),
}
CLONE_NAMESPACE_FLAGS = 0x7E020000
CALL_NUMBER_LIMIT = 512
# Calls that Docker allows and an older libseccomp cannot name. No machine has another call at these numbers.
NEWER_CALLS = {
    "uretprobe": 335,
    "cachestat": 451,
    "fchmodat2": 452,
    "map_shadow_stack": 453,
    "futex_wake": 454,
    "futex_wait": 455,
    "futex_requeue": 456,
    "statmount": 457,
    "listmount": 458,
    "mseal": 462,
    "setxattrat": 463,
    "getxattrat": 464,
    "listxattrat": 465,
    "removexattrat": 466,
}

# From <seccomp.h>.
ALLOW, ERRNO = 0x7FFF0000, 0x00050000
ATTR_BADARCH, ATTR_NNP, ATTR_OPTIMIZE = 2, 3, 8
OPERATORS = {
    f"SCMP_CMP_{name}": code for code, name in enumerate(("NE", "LT", "LE", "EQ", "GE", "GT", "MASKED_EQ"), 1)
}

libseccomp = ctypes.CDLL("libseccomp.so.2")
libseccomp.seccomp_init.restype = ctypes.c_void_p
libseccomp.seccomp_syscall_resolve_num_arch.restype = ctypes.c_char_p


class Comparison(ctypes.Structure):
    _fields_ = (("arg", ctypes.c_uint), ("op", ctypes.c_int), ("a", ctypes.c_uint64), ("b", ctypes.c_uint64))


Rule = tuple[str, int, Sequence[Comparison]]  # call, action, conditions


def built_in_rules() -> Iterator[Rule]:
    names = (libseccomp.seccomp_syscall_resolve_num_arch(0, number) for number in range(CALL_NUMBER_LIMIT))
    known = {name.decode() for name in names if name} | set(NEWER_CALLS)
    for name in sorted(known - REFUSED_CALLS - {"clone", "clone3"}):
        yield name, ALLOW, ()
    yield "clone", ALLOW, [Comparison(0, OPERATORS["SCMP_CMP_MASKED_EQ"], CLONE_NAMESPACE_FLAGS, 0)]
    yield "clone3", ERRNO | errno.ENOSYS, ()


def applies_here(entry: dict) -> bool:
    only, never = entry.get("includes", {}), entry.get("excludes", {})
    return (
        ARCH in only.get("arches", [ARCH])
        and ARCH not in never.get("arches", [])
        and DOCKER_CAPABILITIES.keys() >= set(only.get("caps", []))
        and DOCKER_CAPABILITIES.keys().isdisjoint(never.get("caps", []))
    )


def profile_rules(path: str) -> Iterator[Rule]:
    with open(path, encoding="utf-8") as profile:
        entries = json.load(profile)["syscalls"]
    for entry in filter(applies_here, entries):
        action = ALLOW if entry["action"] == "SCMP_ACT_ALLOW" else ERRNO | entry["errnoRet"]
        conditions = [
            Comparison(arg["index"], OPERATORS[arg["op"]], arg["value"], arg.get("valueTwo", 0))
            for arg in entry.get("args") or []
        ]
        for name in entry["names"]:
            yield name, action, conditions


def add_rule(context: ctypes.c_void_p, name: str, action: int, conditions: Sequence[Comparison]) -> bool:
    number = NEWER_CALLS.get(name) or libseccomp.seccomp_syscall_resolve_name(name.encode())
    if number < 0:
        return False
    array = (Comparison * len(conditions))(*conditions)
    return libseccomp.seccomp_rule_add_array(context, ctypes.c_uint32(action), number, len(array), array) == 0


def load_filter(rules: Iterator[Rule], missing_calls: Sequence[str]) -> None:
    context = ctypes.c_void_p(libseccomp.seccomp_init(ERRNO | errno.EPERM))
    libseccomp.seccomp_attr_set(context, ATTR_BADARCH, ALLOW)  # Docker lets the 32-bit ABIs in
    libseccomp.seccomp_attr_set(context, ATTR_NNP, 0)
    libseccomp.seccomp_attr_set(context, ATTR_OPTIMIZE, 2)
    for name in missing_calls:
        if not add_rule(context, name, ERRNO | errno.ENOSYS, ()):
            raise SystemExit(f"as_container: unknown system call {name}")
    for name, action, conditions in rules:
        if name not in missing_calls:
            add_rule(context, name, action, conditions)  # A profile also names other architectures' calls.
    if libseccomp.seccomp_load(context) != 0:
        raise SystemExit("as_container: cannot load the filter; start it as root")


def drop_privileges(stay_root: bool) -> None:
    libc = ctypes.CDLL(None)
    for capability in set(range(64)) - set(DOCKER_CAPABILITIES.values()):
        libc.prctl(PR_CAPBSET_DROP, ctypes.c_ulong(capability), 0, 0, 0)
    if stay_root:
        return
    os.setgroups([])
    os.setgid(NOBODY)
    os.setuid(NOBODY)
    if not os.access(os.environ.get("HOME", "/"), os.X_OK):
        os.environ.update(HOME="/nonexistent", USER="nobody", PATH="/usr/local/bin:/usr/bin:/bin")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--root", action="store_true", help="stay uid 0")
    parser.add_argument(
        "--profile",
        metavar="FILE",
        default=os.environ.get("TRAPBOX_DOCKER_PROFILE"),
        help="Docker's seccomp profile (default: $TRAPBOX_DOCKER_PROFILE)",
    )
    parser.add_argument(
        "--without",
        metavar="SYSCALL,...",
        type=lambda text: text.split(","),
        default=[],
        help="make these calls fail with ENOSYS, as on an older kernel",
    )
    parser.add_argument("command", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    if not options.command:
        parser.error("no command")
    return options


def main() -> None:
    options = parse_options()
    load_filter(profile_rules(options.profile) if options.profile else built_in_rules(), options.without)
    drop_privileges(stay_root=options.root)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execvp(options.command[0], options.command)


if __name__ == "__main__":
    main()
