"""Tries patches on the repository of one container image, each in its own fork, side by side.

    python3 examples/evaluate.py IMAGE 'TEST COMMAND' PATCH...

It prints a line of JSON for each patch: the verdict, the end of the output, and all that has changed in the
repository since the snapshot.
"""

from __future__ import annotations

import argparse
import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from trapbox import Sandbox, TrapboxError

SNAPSHOT = "ready"
KEPT_CHARACTERS = 2000
NOT_FOUND = 127  # the image has no `patch`


def attempt(base: Sandbox, options: argparse.Namespace, patch: Path) -> dict[str, str]:
    try:
        with base.fork(SNAPSHOT) as box:
            result = box.commands.run("patch -p1", stdin=patch.read_bytes())
            verdict = "error" if result.exit_code == NOT_FOUND else "does not apply"
            if result.exit_code == 0:
                result = box.commands.run(options.test)
                verdict = "fails" if result.reason == "exited" else result.reason
                verdict = "passes" if result.exit_code == 0 else verdict
            output = (result.stdout + result.stderr)[-KEPT_CHARACTERS:]
            diff: str = box.patch(options.repository, since=SNAPSHOT)
    except (TrapboxError, OSError) as error:
        verdict, output, diff = "error", str(error), ""
    return {"patch": str(patch), "verdict": verdict, "output": output, "diff": diff}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("image")
    parser.add_argument("test", help="a shell command that exits with 0 if the tests pass")
    parser.add_argument("patches", nargs="+", type=Path)
    parser.add_argument("--repository", default="/testbed", help="its path in the image (/testbed)")
    parser.add_argument("--setup", default=":", help="a shell command to run once, before the snapshot")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="attempts at a time")
    options = parser.parse_args()
    with Sandbox(image=options.image, workdir=options.repository, memory="2G", timeout=1800) as base:
        if (setup := base.commands.run(options.setup)).exit_code != 0:
            print(f"the setup has failed: {setup.stderr[-KEPT_CHARACTERS:]!r}", file=sys.stderr)
            return 1
        base.snapshot(SNAPSHOT)
        with ThreadPoolExecutor(options.jobs) as pool:
            for record in pool.map(lambda patch: attempt(base, options, patch), options.patches):
                print(json.dumps(record), flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
