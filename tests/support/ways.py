"""The ways to run a command in a sandbox, which must treat its streams and signals alike."""

import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager

from support.box import Box

WAYS = ("run", "exec", "nested-run", "nested-exec")
# For cases that went wrong only now and then.
ROUNDS = int(os.environ.get("TRAPBOX_TEST_ROUNDS", "1"))


@contextmanager
def launcher(box: Box, way: str, *options: str) -> Iterator[str]:
    """Gives the words, quoted for a shell, that go before a command. `options` are the inner sandbox's."""
    binary, flags = str(box.binary), [*box.host.run_options, *options]
    outer = [binary, "run", *box.host.run_options, "--rw", str(box.work), "--"]
    mount = ["--rw", str(box.work)]
    if way == "native":
        yield "env"
    elif way == "run":
        yield shlex.join([binary, "run", *mount, *flags, "--"])
    elif way == "nested-run":
        yield shlex.join([*outer, "trapbox", "run", *mount, *flags, "--"])
    else:
        words = [binary, "exec", "way", "--"]
        started = box.command("start", "way", *mount, *(flags if way == "exec" else box.host.run_options))
        assert started.returncode == 0, started.stderr
        try:
            if way == "nested-exec":
                started = box.native(*words, "trapbox", "start", "inner", *mount, *flags)
                assert started.returncode == 0, started.stderr
                words += ["trapbox", "exec", "inner", "--"]
            yield shlex.join(words)
        finally:
            box.command("stop", "way")
