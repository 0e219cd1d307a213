"""Times the Python package's calls, or a native subprocess in their place. Prints `JOB MICROSECONDS` lines.

usage: sdk_calls.py native|trapbox JOB...

The two transfers also print the peak memory of this process and of the supervisor, on stderr.
"""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from trapbox import Pool, Sandbox

REPEATS = 200
POOL_SIZE = 4
TRANSFERS, TRANSFER_MEGABYTES = 3, 1024
COMMANDS = {
    "exec-detached": ["/bin/true"],
    "exec": ["/bin/true"],
    "exec-shell": ["/bin/sh", "-c", "echo hello"],
}


def microseconds(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return (time.perf_counter() - began) * 1e6


def typical(action: Callable[[], object]) -> float:
    return statistics.median(microseconds(action) for _ in range(REPEATS))


@contextmanager
def sandbox_for(job: str, preload: list[str] | None = None) -> Iterator[Sandbox]:
    is_detached = job.endswith("-detached") or job == "reconnect"
    box = Sandbox(detach=is_detached, preload=preload, lifetime="10m", disk="4G")
    try:
        yield box
    finally:
        box.kill()


@contextmanager
def large_file() -> Iterator[tuple[Path, Path]]:
    """With the path for its copy."""
    with tempfile.TemporaryDirectory() as folder:
        with open(source := Path(folder, "source"), "wb") as file:
            file.writelines([os.urandom(1 << 20)] * TRANSFER_MEGABYTES)
        os.sync()
        yield source, Path(folder, "copy")


def typical_transfer(action: Callable[[], object], remove_copy: Callable[[], object]) -> float:
    samples = []
    for _round in range(TRANSFERS):
        samples.append(microseconds(action))
        remove_copy()
    return statistics.median(samples)


def natively(job: str) -> float:
    if job.endswith("-1g"):
        with large_file() as (source, copy):
            return typical_transfer(lambda: subprocess.run(["cp", source, copy], check=True), copy.unlink)
    command = COMMANDS.get(job, COMMANDS["exec"])
    return typical(lambda: subprocess.run(command, capture_output=True, check=True))


def run_command(job: str) -> float:
    def run() -> None:
        if not box.commands.run(COMMANDS[job]).ok:
            sys.exit(f"{job} failed")

    with sandbox_for(job) as box:
        return typical(run)


def run_code(job: str) -> float:
    def run() -> None:
        if box.run_code("6 * 7").text != "42":
            sys.exit("run_code failed")

    with sandbox_for(job, preload=[]) as box:
        return typical(run)


def reconnect(job: str) -> float:
    """With the first answer from the sandbox, and the leaving."""
    with sandbox_for(job) as box:
        return typical(lambda: Sandbox.connect(box.id).close())


def transfer(job: str) -> float:
    with large_file() as (source, copy), sandbox_for(job) as box:
        if job == "upload-1g":
            time_taken = typical_transfer(
                lambda: box.files.upload(source, "large"), lambda: box.files.remove("large")
            )
        else:
            box.files.upload(source, "large")
            os.sync()
            time_taken = typical_transfer(lambda: box.files.download("large", copy), copy.unlink)
        status = Path(f"/proc/{box.status().pid}/status").read_text()
    own, supervisor = (
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
        int(status.partition("VmHWM:")[2].split()[0]),
    )
    print(f"{job}: at most {own >> 10} MiB here, {supervisor >> 10} in the supervisor", file=sys.stderr)
    return time_taken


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
    "exec-detached": run_command,
    "run-code-detached": run_code,
    "reconnect": reconnect,
    "upload-1g": transfer,
    "download-1g": transfer,
    "pool-take": take_from_pool,
    "pool-first-code": take_from_pool,
    "run-code": run_code,
    "start-close": start_sandbox,
}

if __name__ == "__main__":
    for name in sys.argv[2:]:
        print(name, natively(name) if sys.argv[1] == "native" else JOBS[name](name))
