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
    """Sends matplotlib's figures. As an import hook, it makes `pyplot.show()` do so too."""

    def __init__(self, replies: Replies) -> None:
        self._replies = replies

    def show(self, *_: object, **__: object) -> None:
        pyplot = sys.modules.get("matplotlib.pyplot")
        if pyplot is None:
            return
        try:
            for number in pyplot.get_fignums():
                png = io.BytesIO()
                pyplot.figure(number).savefig(png, format="png", bbox_inches="tight")
                self._replies.send_image(png.getvalue())
        finally:
            pyplot.close("all")

    def find_spec(self, name: str, path: Any, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == "matplotlib.pyplot" else None
        if spec is None:
            return None
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_and_hook(pyplot: Any) -> None:
            execute(pyplot)
            pyplot.show = lambda *_, **__: self.show()  # not a method: pyplot sets attributes on it

        loader.exec_module = execute_and_hook
        return spec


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
    """Without this file's frames."""
    import traceback

    frames: TracebackType | None = error.__traceback__
    while frames and frames.tb_frame.f_globals is globals():
        frames = frames.tb_next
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
        # Cells get a __main__ of their own, in which pickle and multiprocessing find what they define.
        self._own_module = sys.modules["__main__"]
        self._main = sys.modules["__main__"] = ModuleType("__main__")
        self._pid = os.getpid()
        self._cells = -1
        self._running = False
        self._loop: Any = None

    def serve(self) -> None:
        signal.signal(signal.SIGINT, self._interrupt)
        for line in self._requests:
            request = json.loads(line)
            self._replies.marker = request["marker"].encode()
            self._replies.finish(self._answer(request["code"]))

    def _interrupt(self, *_: object) -> None:
        if self._running:
            raise KeyboardInterrupt

    def _answer(self, source: str) -> dict[str, Any]:
        outcome: dict[str, Any] = {}

        def run() -> None:
            outcome["text"] = self._run(source)

        steps: list[Callable[[], None]] = [run, self._figures.show]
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
        importlib.invalidate_caches()  # the host may just have written a module
        statements, last = compile_cell(source, f"<cell {self._cells}>")
        self._evaluate(statements)
        value = self._evaluate(last) if last else None
        if value is None:
            return None
        vars(self._main)["_"] = value
        if hasattr(type(value), "_repr_png_") and isinstance(png := value._repr_png_(), bytes):
            self._replies.send_image(png)
        return shorten(repr(value))

    def _evaluate(self, code: CodeType) -> Any:
        value = eval(code, vars(self._main))
        if not code.co_flags & CO_COROUTINE:
            return value
        with OwnImports():
            import asyncio

        self._loop = self._loop or asyncio.new_event_loop()
        task = self._loop.create_task(value)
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
