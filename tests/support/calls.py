"""The numbers of system calls on this machine."""

import ctypes


def number_of(call: str) -> int:
    number: int = ctypes.CDLL("libseccomp.so.2").seccomp_syscall_resolve_name(call.encode())
    assert number >= 0, f"this machine has no {call}"
    return number
