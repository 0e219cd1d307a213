"""Times the Python package's calls, or a native subprocess in their place. Prints `JOB MICROSECONDS` lines.

usage: sdk_calls.py native|trapbox JOB...
"""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable

from trapbox import Pool, Sandbox

REPEATS = 200
POOL_SIZE = 4
COMMANDS = {"exec": ["/bin/true"], "exec-shell": ["/bin/sh", "-c", "echo hello"]}


def microseconds(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return (time.perf_counter() - began) * 1e6


def typical(action: Callable[[], object]) -> float:
    return statistics.median(microseconds(action) for _ in range(REPEATS))


def natively(job: str) -> float:
    command = COMMANDS.get(job, COMMANDS["exec"])
    return typical(lambda: subprocess.run(command, capture_output=True, check=True))


def run_command(job: str) -> float:
    def run() -> None:
        if not box.commands.run(COMMANDS[job]).ok:
            sys.exit(f"{job} failed")

    with Sandbox() as box:
        return typical(run)


def run_code(_: str) -> float:
    def run() -> None:
        if box.run_code("6 * 7").text != "42":
            sys.exit("run_code failed")

    with Sandbox(preload=[]) as box:
        return typical(run)


def take_from_pool(job: str) -> float:
    """pool-first-code also counts a first `run_code`, during which the pool is starting the next sandbox."""

    def take() -> None:
        taken.append(pool.take())
        if job == "pool-first-code" and taken[-1].run_code("6 * 7").text != "42":
            sys.exit("run_code failed")

    samples = []
    taken: list[Sandbox] = []
    with Pool(POOL_SIZE) as pool:
        for _round in range(REPEATS // 10):
            while pool.warm < POOL_SIZE:
                time.sleep(0.005)
            samples.append(microseconds(take))
            taken.pop().close()
    return statistics.median(samples)


def start_sandbox(_: str) -> float:
    return statistics.median(microseconds(lambda: Sandbox().close()) for _round in range(REPEATS // 10))


JOBS = {
    "exec": run_command,
    "exec-shell": run_command,
    "pool-take": take_from_pool,
    "pool-first-code": take_from_pool,
    "run-code": run_code,
    "start-close": start_sandbox,
}

if __name__ == "__main__":
    for name in sys.argv[2:]:
        print(name, natively(name) if sys.argv[1] == "native" else JOBS[name](name))
