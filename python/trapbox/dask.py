# mypy: enable-incomplete-feature=Unpack
"""Runs snippets on a Dask cluster, from a `Pool` on each worker. The workers need trapbox too.

    trapbox.dask.install(client, memory="256M")
    results = client.gather(trapbox.dask.map_code(client, snippets, timeout=10))

Dask pickles the results, but they are made on the worker from checked strings and bytes. No pickle comes
from a guest.
"""

from __future__ import annotations

import asyncio
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Any

from distributed import Client, Future, WorkerPlugin, get_worker

from ._settings import Seconds
from .errors import TrapboxError
from .pool import Pool
from .results import Execution

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._keywords import PoolKeywords

DEFAULT_NAME = "trapbox"


class PoolPlugin(WorkerPlugin):  # type: ignore[misc]
    """A worker plugin that owns a pool. SIZE is by default the worker's count of threads."""

    def __init__(
        self, size: int | None = None, *, name: str = DEFAULT_NAME, **options: Unpack[PoolKeywords]
    ) -> None:
        self.name = name
        self._size = size
        self._options = options

    async def setup(self, worker: Any) -> None:
        size = self._size or worker.state.nthreads
        self.pool = await asyncio.to_thread(Pool, size, **self._options)

    async def teardown(self, worker: Any) -> None:
        if hasattr(self, "pool"):
            await asyncio.to_thread(self.pool.close)


def install(
    client: Client, size: int | None = None, *, name: str = DEFAULT_NAME, **options: Unpack[PoolKeywords]
) -> None:
    """Give each worker, also those that join later, a `Pool(size, **options)`. It replaces one of NAME."""
    plugin = PoolPlugin(size, name=name, **options)
    register = getattr(client, "register_plugin", None) or client.register_worker_plugin
    register(plugin, name=name)


def worker_pool(name: str = DEFAULT_NAME) -> Pool:
    """This worker's pool, for a task that needs more than `run_code`."""
    plugin = get_worker().plugins.get(name)
    if not hasattr(plugin, "pool"):
        raise TrapboxError(f"this worker has no pool {name!r}: call trapbox.dask.install(client) first")
    pool: Pool = plugin.pool
    return pool


def run_code(
    code: str, *, language: str | None = None, timeout: Seconds | None = None, name: str = DEFAULT_NAME
) -> Execution:
    """A task that runs CODE in a sandbox of its own."""
    return worker_pool(name).run_code(code, language=language, timeout=timeout)


def map_code(
    client: Client,
    snippets: Iterable[str],
    *,
    language: str | None = None,
    timeout: Seconds | None = None,
    name: str = DEFAULT_NAME,
) -> list[Future]:
    """Submit a task for each snippet. Equal snippets are each run, since code need not be pure."""
    task = partial(run_code, language=language, timeout=timeout, name=name)
    return list(client.map(task, list(snippets), key="trapbox-run-code", pure=False))
