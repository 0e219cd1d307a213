"""The kinds of host that trapbox must work on."""

import os
from dataclasses import dataclass

NOBODY = 65534


@dataclass(frozen=True)
class Host:
    name: str
    uid: int | None = None  # None: whoever runs the tests
    container: bool = False
    disabled_features: str = ""
    trap: str = os.environ.get("TRAPBOX_TEST_TRAP", "")  # for --trap; ./dev test ptrace sets the variable

    @property
    def run_options(self) -> tuple[str, ...]:
        return ("--trap", self.trap) if self.trap else ()

    @property
    def available(self) -> bool:
        """Only root can become another user, or load a filter without no_new_privs as Docker does."""
        return os.geteuid() == 0 or (self.uid is None and not self.container)


PLAIN = Host("plain")
ORDINARY_USER = Host("user", uid=NOBODY)
CONTAINER_USER = Host("container-user", uid=NOBODY, container=True)
CONTAINER_ROOT = Host("container-root", uid=0, container=True)
FEATURES_OFF = Host("features-off", disabled_features="landlock,io_uring,sync_wake,openat2")
PTRACE = Host("ptrace", trap="ptrace")

HOSTS = (PLAIN, ORDINARY_USER, CONTAINER_USER, CONTAINER_ROOT, FEATURES_OFF)
