"""Sockets within one sandbox, and from it to a server on the host. sockets.c times both from inside."""

from collections.abc import Sequence

from bench.measures.base import Measure
from bench.runners import Runner
from bench.stage import Stage, finish

MILLISECONDS_PER_JOB = "100"


class SocketMeasure(Measure):
    unit = "µs"
    rounds = 9

    def __init__(self, stage: Stage) -> None:
        super().__init__(stage)
        self._program = stage.compile("sockets")

    def batches(self, jobs: Sequence[str]) -> list[Sequence[str]]:
        return [[job] for job in jobs]


class Loopback(SocketMeasure):
    name = "loopback"
    title = "Within the sandbox (request: 1 KiB each way over TCP; datagram: sendto and recvfrom)"
    jobs = ("request", "connect+accept", "datagram")
    pinned = True

    def sample(self, runner: Runner, batch: Sequence[str]) -> dict[str, float]:
        return {
            job: float(self.stage.run(runner.wrap(self._program, MILLISECONDS_PER_JOB, job))) for job in batch
        }


class Relayed(SocketMeasure):
    name = "relayed"
    title = "To a server on the host (download and upload: 1 MiB)"
    jobs = ("download", "upload", "relayed-request")

    def sample(self, runner: Runner, batch: Sequence[str]) -> dict[str, float]:
        [job] = batch
        with self.stage.start([self._program, "serve"]) as server:
            assert server.stdout
            port = server.stdout.readline().strip()
            client = runner.wrap_networked(self._program, MILLISECONDS_PER_JOB, job, runner.host_name, port)
            cost = float(self.stage.run(client))
            finish(server)
        return {job: cost}
