"""Container images. One is made of the host's system folders, so that the jobs do the same work in it."""

import os
import platform
import shutil
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from bench.measures.base import Measure
from bench.measures.jobs import Jobs, WallTime
from bench.runners import BASELINE, Runner
from bench.stage import Failure, Stage

SHRINK = int(os.environ.get("TRAPBOX_BENCH_SHRINK", "1"))
MANY_FILES, SANDBOXES, LARGE_MIB = 100_000 // SHRINK, 100, 64
LOADER_FOLDERS = "lib64 usr/lib64" if os.path.exists("/lib64") else ""
# What find takes for each layer. The jobs need none of the largest programs and libraries.
SYSTEM_LAYERS = (
    f"bin lib etc/ld.so.cache etc/passwd etc/alternatives usr/bin {LOADER_FOLDERS} -size -8M",
    f"usr/lib/{platform.machine()}-linux-gnu -maxdepth 1 -size -8M",
    "usr/lib/gcc usr/include usr/lib/git-core usr/share/git-core",
    "usr/lib/python3.11 usr/share/doc",
)
ADD_LAYER = 'umoci raw add-layer --image "$0:latest" /dev/stdin'
MAKE_MANY = f"""
mkdir -p many/bin; cp /bin/busybox many/bin/true; cp /bin/busybox many/bin/sh; cp /bin/busybox many/bin/cat
head -c {LARGE_MIB}M /dev/urandom >many/large
python3 -Sc 'import os
for n in range({MANY_FILES}):
    os.makedirs(f"many/{{n // 100}}", exist_ok=True)
    open(f"many/{{n // 100}}/{{n}}", "w").write(f"{{n:999}}")'
tar -C many -c . | {ADD_LAYER}; rm -r many
"""


def layout(stage: Stage, name: str) -> str:
    """Makes `system` or `many` when it is first needed."""
    path = stage.root / f"image-{name}"
    layers = [f"cd /; find {each} | tar -c --no-recursion -T - | {ADD_LAYER}" for each in SYSTEM_LAYERS]
    start = 'umoci init --layout "$0"; umoci new --image "$0:latest"'
    if not path.exists():
        stage.run(
            ["sh", "-ec", "\n".join([start, *(layers if name == "system" else [MAKE_MANY])]), str(path)]
        )
    return f"oci:{path}:latest"


def trapbox_of(runner: Runner) -> str:
    if runner.name not in (BASELINE, "trapbox"):
        raise Failure("this is measured only under the runner trapbox")
    return runner.versioned_program or ""


class Import(Measure):
    name = "import"
    title = "A first import of an OCI layout, against skopeo copy and umoci unpack"
    unit = "s"
    jobs = ("system", "many")
    rounds = 3
    by_default = False

    def batches(self, jobs: Sequence[str]) -> list[Sequence[str]]:
        return [[job] for job in jobs]

    def sample(self, runner: Runner, batch: Sequence[str]) -> dict[str, float]:
        source, target = layout(self.stage, batch[0]), self.stage.root / "imported"
        peers = 'cd "$1"; skopeo copy -q "$0" oci:copy:latest; umoci unpack --rootless --image copy bundle'
        trapbox = trapbox_of(runner)
        own = ["env", f"TRAPBOX_STATE={target}", trapbox, "image", "pull", source]
        target.mkdir()
        os.sync()
        began = time.perf_counter()
        self.stage.run(own if trapbox else ["sh", "-ec", peers, source, str(target)])
        taken = time.perf_counter() - began
        shutil.rmtree(target)
        return {batch[0]: taken}


class InImage(WallTime):
    """The baseline is trapbox without the image."""

    name = "in-image"
    title = (
        "Start-up in an image of 100,000 files, and everyday jobs in one, against trapbox without an image"
    )
    jobs = ("true", *Jobs.jobs)
    rounds = 10
    by_default = False

    def command(self, job: str) -> list[str]:
        return [job] if job == "true" else Jobs(self.stage).command(job)

    def sample(self, runner: Runner, batch: Sequence[str]) -> dict[str, float]:
        image = layout(self.stage, "many" if batch[0] == "true" else "system")
        options = ["--image", image, "--user", "1000", "--env", "LANG"] if trapbox_of(runner) else []
        inside = Runner(runner.name, [self.stage.trapbox, "run", "--quiet", *options, "--"])
        self.stage.run(inside.wrap("true"))
        return super().sample(inside, batch)


def kibibytes(path: str, label: str) -> int:
    return sum(int(line.split()[1]) for line in Path(path).read_text().splitlines() if line.startswith(label))


class SharedImage(Measure):
    """The baseline is a shell that reads one of the host's files of the same size."""

    name = "shared-image"
    title = f"What each of {SANDBOXES} sandboxes on one image adds, once it has read {LARGE_MIB} MiB there"
    unit = "KiB"
    quantity = "space"
    jobs = ("disk", "page-cache")
    rounds = 1
    by_default = False
    plot = "values"

    def sample(self, runner: Runner, batch: Sequence[str]) -> dict[str, float]:
        trapbox, large = trapbox_of(runner), self.stage.workspace / "large"
        large.write_bytes(os.urandom(LARGE_MIB << 20))
        prefix = (
            [trapbox, "run", "--no-workspace", "--image", layout(self.stage, "many"), "--"] if trapbox else []
        )
        script = [*prefix, "sh", "-c", "cat large >/dev/null; echo read; cat"]
        self.stage.run(script)
        before = self.usage()
        with ExitStack() as running:
            for _ in range(SANDBOXES):
                process = running.enter_context(self.stage.start(script))
                if not process.stdout or process.stdout.readline() != "read\n":
                    raise Failure("it did not read the file")
            after = self.usage()
        return {job: max((after[job] - before[job]) / SANDBOXES, 1) for job in batch}

    def usage(self) -> dict[str, int]:
        disk = self.stage.run(["du", "-sk", str(self.stage.home)]).split()[0]
        return {"disk": int(disk), "page-cache": kibibytes("/proc/meminfo", "Cached:")}
