"""Calls of the Python package, against Python's own `subprocess.run`."""

import sys
from collections.abc import Sequence

from bench.measures.base import Measure, parse_figures
from bench.runners import BASELINE, Runner
from bench.stage import SOURCES, Failure


class SdkCalls(Measure):
    name = "sdk"
    title = "The Python package, against subprocess.run of the same command, of cp, or else of /bin/true"
    unit = "µs"
    jobs = (
        *("exec", "exec-shell", "run-code", "pool-take", "pool-first-code", "start-close"),
        *("exec-detached", "run-code-detached", "reconnect", "upload-1g", "download-1g"),
    )
    rounds = 6
    by_default = False

    def sample(self, runner: Runner, batch: Sequence[str]) -> dict[str, float]:
        if runner.name not in (BASELINE, "trapbox"):
            raise Failure("the package is measured only under the runner trapbox")
        variables = [f"PYTHONPATH={SOURCES.parent}/python", f"TRAPBOX={runner.versioned_program or ''}"]
        program = [sys.executable, "-P", f"{SOURCES}/sdk_calls.py", runner.name]
        return parse_figures(self.stage.run(["env", *variables, *program, *batch]), batch)
