"""Waiting for something that another process will bring about."""

import os
import time
from collections.abc import Callable

# How many times longer to wait, as on an emulated machine.
SLOWNESS = int(os.environ.get("TRAPBOX_TEST_SLOWNESS", "1"))


def wait_until(condition: Callable[[], object], seconds: float = 60) -> object:
    """Gives the condition's first true result."""
    seconds *= SLOWNESS
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still not so after {seconds} s"
        time.sleep(0.01)
    return result
