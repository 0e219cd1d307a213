"""With and without Landlock, as root and not, in both I/O modes.

TRAPBOX_EVERY_SETTING=1 runs every combination of the settings, and not just every pair.
"""

import itertools
import os
from dataclasses import replace

import pytest

from support.hosts import CONTAINER_USER, FEATURES_OFF, ORDINARY_USER, PLAIN, PTRACE, Host

USER_FEATURES_OFF = Host("user-features-off", ORDINARY_USER.uid, False, FEATURES_OFF.disabled_features)
SETTINGS = {
    "plain": (PLAIN, []),
    "features-off": (FEATURES_OFF, []),
    "proxied-virtual-root": (FEATURES_OFF, ["--io", "proxied", "--user", "0"]),
    "user-features-off": (USER_FEATURES_OFF, []),
    "ptrace-features-off": (replace(FEATURES_OFF, trap=PTRACE.trap), []),
    "proxied-container-user": (CONTAINER_USER, ["--io", "proxied"]),
}
if os.environ.get("TRAPBOX_EVERY_SETTING"):
    SETTINGS |= {
        f"{user}-{wall}-{io}": (Host(user, uid, False, disabled), ["--io", io])
        for (user, uid), (wall, disabled), io in itertools.product(
            [("self", None), ("user", ORDINARY_USER.uid)],
            [("landlock", ""), ("bare", "landlock")],
            ["direct", "proxied"],
        )
    }
on_every_setting = pytest.mark.parametrize(("host", "options"), SETTINGS.values(), ids=SETTINGS)
