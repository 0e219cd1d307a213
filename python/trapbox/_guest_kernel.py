"""The program behind `run_code`. It runs inside the sandbox, as `python3 -c`, on Python 3.8 or later.

Requests are JSON lines on stdin. A cell prints straight to stdout and stderr, so what its children and C
libraries print arrives too, and survives a crash. Replies travel in the same streams as packets: the
request's marker, a kind, four hex digits of length, and the payload. A packet fits one atomic pipe write.
The kinds are N (a new image), I (part of it), R (part of the outcome: the value's text and the error's name,
message and traceback, each a JSON string or null on a line) and E (the end of the cell, in both streams).

A cell can rewrite all of this, so the host trusts none of it: see _cells.py.
"""

from __future__ import annotations

import sys


class OwnImports:
    """Takes the working folder off the path, so that a user's token.py or json.py cannot break us."""

    def __enter__(self) -> None:
        self._path, sys.path = sys.path, [entry for entry in sys.path if entry]

    def __exit__(self, *_: object) -> None:
        sys.path = self._path


with OwnImports():
    import ast
    import builtins
    import importlib
    import io
    import json
    import linecache
    import os
    import signal
    import site
    import time
    from contextlib import suppress
    from importlib.machinery import ModuleSpec, PathFinder
    from types import CodeType, ModuleType, TracebackType

TYPE_CHECKING = False  # importing typing would slow every start
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

PAYLOAD_BYTES = 4000
MAX_TEXT = 1 << 20
MAX_MATH_THREADS = 8
CO_COROUTINE = 0x80
OWN_FILE = "<string>"


def shorten(text: str) -> str:
    return text if len(text) <= MAX_TEXT else text[: MAX_TEXT - 3] + "..."


class Replies:
    """Writes packets, on descriptors of its own in case a cell closes or redirects 1 and 2."""

    def __init__(self) -> None:
        self.marker = b""
        self._stdout, self._stderr = os.dup(1), os.dup(2)

    def send(self, kind: bytes, data: bytes) -> None:
        for start in range(0, len(data), PAYLOAD_BYTES):
            self._write(self._stdout, kind, data[start : start + PAYLOAD_BYTES])

    def send_image(self, png: bytes) -> None:
        self._write(self._stdout, b"N", b"")
        self.send(b"I", png)

    def finish(self, outcome: dict[str, Any]) -> None:
        flush_output()
        fields = (outcome.get("text"), *outcome.get("error", (None, None, None)))
        self.send(b"R", "\n".join(map(json.dumps, fields)).encode())
        self._write(self._stderr, b"E", b"")
        self._write(self._stdout, b"E", b"")

    def _write(self, descriptor: int, kind: bytes, payload: bytes) -> None:
        os.write(descriptor, b"%s%s%04x%s" % (self.marker, kind, len(payload), payload))


def flush_output() -> None:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        with suppress(Exception):
            stream.flush()
    if "ctypes" in sys.modules:
        with suppress(Exception):
            sys.modules["ctypes"].CDLL(None).fflush(None)


class Figures:
    """Sends matplotlib's figures. As an import hook, it makes both `show` functions do so too."""

    def __init__(self, replies: Replies) -> None:
        self._replies = replies

    def show(self, figure: Any) -> None:
        png = io.BytesIO()
        try:
            figure.savefig(png, format="png", bbox_inches="tight")
        finally:
            if pyplot := sys.modules.get("matplotlib.pyplot"):
                pyplot.close(figure)
        self._replies.send_image(png.getvalue())

    def show_open(self) -> None:
        pyplot = sys.modules.get("matplotlib.pyplot")
        if pyplot is None:
            return
        try:
            for number in pyplot.get_fignums():
                self.show(pyplot.figure(number))
        finally:
            pyplot.close("all")

    def show_value(self, value: object) -> None:
        """An open figure is left for the end of the cell, to keep its place among the others."""
        figure_type = getattr(sys.modules.get("matplotlib.figure"), "Figure", ())
        figure: Any = value
        if not isinstance(value, figure_type):
            if png := png_of(value):
                self._replies.send_image(png)
        elif not self._is_open(figure):
            self.show(figure)

    def _is_open(self, figure: Any) -> bool:
        helpers = sys.modules.get("matplotlib._pylab_helpers")
        managers = helpers.Gcf.get_all_fig_managers() if helpers else ()
        return any(manager.canvas.figure is figure for manager in managers)

    def find_spec(self, name: str, path: Any, target: object = None) -> ModuleSpec | None:
        spec = (
            PathFinder.find_spec(name, path) if name in ("matplotlib.pyplot", "matplotlib.figure") else None
        )
        if spec is None:
            return None
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_and_hook(module: Any) -> None:
            execute(module)
            if name == "matplotlib.figure":
                module.Figure.show = lambda figure, *_, **__: self.show(figure)
            else:
                module.show = lambda *_, **__: self.show_open()  # not a method: pyplot sets attributes on it

        loader.exec_module = execute_and_hook
        return spec


def png_of(value: Any) -> bytes | None:
    """By IPython's conventions: either method may add metadata, and give base64 in place of bytes."""

    def ask(method: str, **arguments: None) -> Any:
        answer = getattr(value, method)(**arguments) if hasattr(type(value), method) else None
        return answer[0] if isinstance(answer, tuple) and answer else answer

    png = ask("_repr_png_")
    if png is None:
        with suppress(Exception):  # those of widgets fail where there is no notebook
            png = ask("_repr_mimebundle_", include=None, exclude=None)["image/png"]
    if isinstance(png, str):
        with OwnImports(), suppress(ValueError):
            import binascii

            return binascii.a2b_base64(png)
    return png if isinstance(png, bytes) else None


class Packages:
    """Finds what has been installed since Python started, which it looks for only once.

    As the last import hook, it does so for a cell that installs a package itself.
    """

    def __init__(self) -> None:
        self._folders: list[str] = []
        if not sys.flags.no_site:
            self._folders = [site.getusersitepackages()] * bool(
                site.ENABLE_USER_SITE
            ) + site.getsitepackages()
        self._path_files = {
            folder: self._path_files_in(folder) for folder in self._folders if folder in sys.path
        }
        self._versions: dict[str, tuple[int, int]] = {}

    def _has_changed(self, folder: str) -> bool:
        """One that has only just changed may do so again within the same tick of the clock."""
        try:
            info = os.stat(folder)
        except OSError:
            return False
        before, self._versions[folder] = self._versions.get(folder), (info.st_ino, info.st_ctime_ns)
        if abs(time.time() - info.st_ctime) < 1:
            del self._versions[folder]
        return before != (info.st_ino, info.st_ctime_ns)

    def _path_files_in(self, folder: str) -> set[str]:
        with suppress(OSError):
            return {name for name in os.listdir(folder) if name.endswith(".pth") and not name.startswith(".")}
        return set()

    def refresh(self) -> bool:
        """Return whether there are new places to import from."""
        folders, before = self._folders, (len(sys.path), len(sys.meta_path))
        for index, folder in enumerate(folders):
            if not self._has_changed(folder):
                continue
            if folder not in self._path_files and folder not in sys.path:
                later = (sys.path.index(other) for other in folders[index + 1 :] if other in sys.path)
                sys.path.insert(min(later, default=len(sys.path)), folder)
            known = self._path_files.get(folder, set())
            self._path_files[folder] = self._path_files_in(folder)
            for name in sorted(self._path_files[folder] - known):
                site.addpackage(folder, name, {entry for entry in sys.path if isinstance(entry, str)})
        return before != (len(sys.path), len(sys.meta_path))

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if path is not None or not self.refresh():
            return None
        finders = [finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec")]
        return next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)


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
        """The server kills their descendants. But only we can reap these, which count against the pids."""
        children = self._list_children() - self._children
        if len(self._threads) > 1:  # only the server knows which of them an older thread has started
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


def compile_cell(source: str, filename: str) -> tuple[CodeType, CodeType | None]:
    """Compile the statements, and apart from them a last expression."""
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    tree = compile(source, filename, "exec", flags | ast.PyCF_ONLY_AST, dont_inherit=True)
    last = None
    if tree.body and isinstance(tree.body[-1], ast.Expr):
        last = compile(ast.Expression(tree.body.pop().value), filename, "eval", flags, dont_inherit=True)
    return compile(tree, filename, "exec", flags, dont_inherit=True), last


def format_traceback(error: BaseException) -> str:
    """Without this file's frames, and those of the event loop between them."""
    import traceback

    frames: TracebackType | None = error.__traceback__
    each = frames
    while each and not each.tb_frame.f_code.co_filename.startswith("<cell "):
        if each.tb_frame.f_globals is globals():
            frames = each.tb_next
        each = each.tb_next
    report = traceback.TracebackException(type(error), error, frames)
    if report.stack and (report.stack[-1].filename, report.stack[-1].name) == (OWN_FILE, "_interrupt"):
        report.stack.pop()
    return "".join(report.format())[-MAX_TEXT:]


def describe(error: BaseException) -> tuple[str, str, str]:
    """The name, message and traceback of an exception."""
    value, traceback = "<str() failed>", ""
    with suppress(Exception):
        value = str(error)
    with suppress(Exception), OwnImports():
        traceback = format_traceback(error)
    return type(error).__name__, shorten(value), traceback


class Kernel:
    def __init__(self) -> None:
        self._requests = os.fdopen(os.dup(0), "rb")
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        self._replies = Replies()
        self._figures = Figures(self._replies)
        sys.meta_path.insert(0, self._figures)
        self._packages = Packages()
        sys.meta_path.append(self._packages)
        # Cells get a __main__ of their own, in which pickle and multiprocessing find what they define.
        self._own_module = sys.modules["__main__"]
        self._main = sys.modules["__main__"] = ModuleType("__main__")
        self._pid = os.getpid()
        self._cells = -1
        self._running = self._was_interrupted = False
        self._loop: Any = None

    def serve(self) -> None:
        signal.signal(signal.SIGINT, self._interrupt)
        lineage, offspring = Lineage(), None
        for line in self._requests:
            request = json.loads(line)
            self._replies.marker = request["marker"].encode()
            self._was_interrupted = False
            if offspring:
                with suppress(Exception):
                    offspring.reap_killed()
            offspring = Offspring(self._loop, lineage)
            outcome = self._answer(request["code"])
            if self._was_interrupted:
                with suppress(Exception):
                    offspring.end(self._loop)
            self._replies.finish(outcome)

    def _interrupt(self, *_: object) -> None:
        if self._running:
            self._was_interrupted = True
            raise KeyboardInterrupt

    def _answer(self, source: str) -> dict[str, Any]:
        outcome: dict[str, Any] = {}

        def run() -> None:
            outcome["text"] = self._run(source)

        steps: list[Callable[[], None]] = [run, self._figures.show_open]
        for step in steps:
            try:
                try:
                    self._running = True
                    step()
                finally:
                    self._running = False
            except BaseException as error:
                outcome.setdefault("error", describe(error))
            if os.getpid() != self._pid:  # the cell forked, and its child came back
                flush_output()
                os._exit(int("error" in outcome))
            signal.signal(signal.SIGINT, self._interrupt)
        return outcome

    def _run(self, source: str) -> str | None:
        self._cells += 1  # the first, number 0, has the imports that the host asked for
        self._packages.refresh()
        importlib.invalidate_caches()  # the host may just have written a module
        value = self._evaluate(*compile_cell(source, f"<cell {self._cells}>"))
        if value is None:
            return None
        vars(self._main)["_"] = value
        self._figures.show_value(value)
        return shorten(repr(value))

    def _evaluate(self, statements: CodeType, last: CodeType | None) -> Any:
        parts, variables = [statements, last] if last else [statements], vars(self._main)
        if not any(code.co_flags & CO_COROUTINE for code in parts):
            eval(statements, variables)
            return eval(last, variables) if last else None

        async def evaluate_in_loop() -> (
            Any
        ):  # both parts, since the first may make tasks for the last to await
            value = None
            for code in parts:
                value = eval(code, variables)
                value = await value if code.co_flags & CO_COROUTINE else value
            return value

        with OwnImports():
            import asyncio

        self._loop = self._loop or asyncio.new_event_loop()
        task = self._loop.create_task(evaluate_in_loop())
        try:
            return self._loop.run_until_complete(task)
        finally:
            task.cancel()  # or an interrupted cell would go on during the next one


def main() -> None:
    os.environ.setdefault("MPLBACKEND", "Agg")
    # numpy would start a thread for each CPU, and on a large host pass the limit on pids.
    os.environ.setdefault("OMP_NUM_THREADS", str(min(len(os.sched_getaffinity(0)), MAX_MATH_THREADS)))
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", line_buffering=True)
    sys.argv = [""]
    vars(builtins).update(exit=sys.exit, quit=sys.exit)  # the usual ones also close stdin
    Kernel().serve()


if __name__ == "__main__":
    main()
