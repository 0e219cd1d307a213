"""The simulated hosts really are restricted; otherwise passing on them would prove nothing."""

import errno
import json

import pytest

from support import Box
from support.calls import number_of
from support.hosts import CONTAINER_ROOT, CONTAINER_USER

# Arguments that are invalid, so that a call which does get through changes nothing.
PROBE = """
import ctypes, json, sys
libc = ctypes.CDLL(None, use_errno=True)
def error_of(number):
    libc.syscall(number, ctypes.c_long(-1), 0, 0, 0, 0)
    return ctypes.get_errno()
print(json.dumps({name: error_of(number) for name, number in json.load(sys.stdin).items()}))
"""
CALLS = {
    "pidfd_getfd": (438, errno.EPERM),
    "kcmp": (number_of("kcmp"), errno.EPERM),
    "unshare": (number_of("unshare"), errno.EPERM),
    "io_uring_setup": (425, errno.EPERM),
    "clone with namespace flags": (number_of("clone"), errno.EPERM),
    "mount": (number_of("mount"), errno.EPERM),
    "keyctl": (number_of("keyctl"), errno.EPERM),
    "made-up number": (1000, errno.EPERM),
    "clone3": (435, errno.ENOSYS),
    "pidfd_open": (434, errno.EINVAL),
    "openat2": (437, errno.EINVAL),
}


@pytest.mark.parametrize("host", [CONTAINER_USER, CONTAINER_ROOT], ids=lambda host: host.name)
def test_container_refuses_what_docker_refuses(make_box, host):
    numbers = {name: number for name, (number, _) in CALLS.items()}
    done = make_box(host).native("/usr/bin/python3", "-c", PROBE, input=json.dumps(numbers))
    assert json.loads(done.stdout) == {name: error for name, (_, error) in CALLS.items()}


def test_commands_run_as_the_host_user_and_can_write_their_folders(any_box: Box, scratch):
    done = any_box.native("sh", "-c", 'touch a ~/a "$TRAPBOX_STATE/a" "$0/a" && id -u', scratch)
    assert (done.stdout, done.stderr) == (f"{any_box.uid}\n", "")


def test_a_command_that_hangs_fails_the_test(box: Box):
    with pytest.raises(AssertionError, match="still running"):
        box.native("sleep", "30", timeout=0.1)


def test_a_background_command_is_killed_at_its_timeout(box: Box):
    assert box.popen_native("sleep", "30", timeout=0.1).wait() == -9
