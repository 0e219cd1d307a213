"""Finds and ends the threads, tasks and processes that an interrupted cell has started."""

from __future__ import annotations

import os
import signal
import sys
from contextlib import suppress

from .imports import OwnImports

TYPE_CHECKING = False  # importing typing would slow every start
if TYPE_CHECKING:
    from typing import Any


class Lineage:
    """Tells the threads that a cell starts from those that earlier cells' threads start meanwhile."""

    def __init__(self) -> None:
        self._elders: set[int] = set()
        self._heirs: Any = None

    def begin_cell(self, threads: set[int]) -> None:
        self._elders = threads
        if self._heirs is None and len(threads) > 1 and "threading" in sys.modules:
            self._watch(sys.modules["threading"])

    def _watch(self, threading: Any) -> None:
        with OwnImports():
            import weakref

        self._heirs = weakref.WeakValueDictionary()
        plain_start = threading.Thread.start

        def start(thread: Any) -> None:
            starter = threading.get_ident()
            if starter != threading.main_thread().ident and self.is_older(starter):
                self._heirs[id(thread)] = thread
            plain_start(thread)

        threading.Thread.start = start

    def is_older(self, ident: int) -> bool:
        if ident in self._elders:
            return True
        heirs = [each() for each in self._heirs.valuerefs()] if self._heirs else ()
        return any(heir and heir.ident == ident and heir.is_alive() for heir in heirs)


class Offspring:
    """What a cell has started in this process, to be ended if the cell is interrupted."""

    def __init__(self, loop: Any, lineage: Lineage) -> None:
        self._lineage = lineage
        self._threads = set(sys._current_frames())
        lineage.begin_cell(self._threads)
        self._unreaped: set[int] = set()
        self._children = self._list_children()
        self._tasks = self._list_tasks(loop)

    def _list_children(self) -> set[int]:
        found: set[int] = set()
        try:
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)  # fails at once if there are none
            threads = os.listdir("/proc/self/task")
        except OSError:
            return found
        for thread in threads:
            with suppress(OSError), open(f"/proc/self/task/{thread}/children", "rb") as children:
                found.update(map(int, children.read().split()))
        return found

    def _list_tasks(self, loop: Any) -> set[Any]:
        return set(sys.modules["asyncio"].all_tasks(loop)) if loop else set()

    def end(self, loop: Any) -> None:
        for task in self._list_tasks(loop) - self._tasks:
            task.cancel()
        self._end_threads()
        self._end_children()

    def _is_plumbing(self, frame: Any) -> bool:
        """A pool or a queue starts its threads at its first use, and may belong to an older cell."""
        packages = set()
        while frame:
            packages.add(str(frame.f_globals.get("__name__")).partition(".")[0])
            frame = frame.f_back
        packages -= {"threading", "queue", "selectors"}
        return bool(packages) and packages <= {"concurrent", "multiprocessing"}

    def _end_threads(self) -> None:
        for thread, frame in sys._current_frames().items():
            if not self._lineage.is_older(thread) and not self._is_plumbing(frame):
                with OwnImports():
                    import ctypes

                ctypes.pythonapi.PyThreadState_SetAsyncExc(
                    ctypes.c_ulong(thread), ctypes.py_object(SystemExit)
                )

    def _end_children(self) -> None:
        """The supervisor kills their descendants. Only we can reap these, which count against the pids."""
        children = self._list_children() - self._children
        if len(self._threads) > 1:  # only the supervisor knows which of them an older thread has started
            self._unreaped = children
            return
        for pid in children:
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        for pid in children:
            with suppress(OSError):
                os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
        self._reap(children)

    def reap_killed(self) -> None:
        killed = set()
        for pid in self._unreaped:
            with suppress(OSError):
                end = os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
                if end and end.si_code != os.CLD_EXITED and end.si_status == signal.SIGKILL:
                    killed.add(pid)
        self._reap(killed)

    def _reap(self, children: set[int]) -> None:
        if children:
            self._tell_owners(children)
        for pid in children:
            with suppress(OSError):
                os.waitpid(pid, os.WNOHANG)

    def _tell_owners(self, children: set[int]) -> None:
        """A Popen whose child somebody else has reaped reports success."""
        import gc

        modules = map(sys.modules.get, ("subprocess", "multiprocessing.popen_fork"))
        kinds = tuple(module.Popen for module in modules if module)
        for each in gc.get_objects() if kinds else ():
            if issubclass(type(each), kinds) and getattr(each, "pid", None) in children:
                each.poll()
