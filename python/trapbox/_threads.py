"""Daemon threads that are used again, so that a busy pool does not start and end one for every sandbox.

That saves time, and avoids a deadlock in early releases of CPython 3.11, such as Debian 12's, between a
thread that starts or ends and a profiler's `sys._current_frames()`. Dask's workers run such a profiler.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue

IDLE_SECONDS = 30.0

_idle: list[SimpleQueue[Callable[[], object]]] = []  # each change is one atomic operation, so it has no lock
os.register_at_fork(after_in_child=_idle.clear)


def run_on_thread(job: Callable[[], object]) -> None:
    try:
        _idle.pop().put(job)
    except IndexError:
        inbox: SimpleQueue[Callable[[], object]] = SimpleQueue()
        inbox.put(job)
        threading.Thread(target=_work, args=[inbox], name="trapbox", daemon=True).start()


def _work(inbox: SimpleQueue[Callable[[], object]]) -> None:
    while True:
        try:
            job = inbox.get(timeout=IDLE_SECONDS)
        except Empty:
            with suppress(ValueError):  # someone has just taken this thread
                _idle.remove(inbox)
                return
            continue
        job()
        del job  # it may hold a sandbox alive
        _idle.append(inbox)
