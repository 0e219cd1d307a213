"""Runs each cell that comes on stdin, as supervisor/cells/languages.h describes."""

from __future__ import annotations

import ast
import builtins
import importlib
import io
import linecache
import os
import signal
import sys
from contextlib import suppress
from types import CodeType, ModuleType

from .displays import Displays
from .imports import AfterImport, OwnImports, Packages
from .magics import Magics
from .offspring import Lineage, Offspring
from .replies import Replies, flush_output

TYPE_CHECKING = False  # importing typing would slow every start
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, BinaryIO


MAX_ERROR_TEXT = 64 << 10
MAX_MATH_THREADS = 8
CO_COROUTINE = 0x80
CO_FUTURE_ANNOTATIONS = 0x1000000


def hides_value(source: str, last: ast.stmt) -> bool:
    """As in a notebook, a semicolon after the last expression does."""
    line = source.encode().splitlines()[(last.end_lineno or 1) - 1]
    return line[last.end_col_offset :].lstrip().startswith(b";")


def compile_cell(source: str, filename: str, futures: int) -> tuple[CodeType, CodeType | None]:
    """Compile the statements, and apart from them a last expression."""
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT | futures
    tree = compile(source, filename, "exec", flags | ast.PyCF_ONLY_AST, dont_inherit=True)
    last = None
    if tree.body and isinstance(tree.body[-1], ast.Expr) and not hides_value(source, tree.body[-1]):
        last = compile(ast.Expression(tree.body.pop().value), filename, "eval", flags, dont_inherit=True)
    return compile(tree, filename, "exec", flags, dont_inherit=True), last


def dedent(source: str) -> str:
    """For a cell that is indented as a whole, as one in triple quotes often is."""
    first = next((line for line in source.splitlines() if line.strip()), "")
    if not first[:1].isspace():
        return source
    with OwnImports():
        import textwrap

    return textwrap.dedent(source)


def format_traceback(error: BaseException) -> str:
    """Without our own frames, and those of the event loop between them."""
    import traceback

    own = f"<{__package__}."
    frames = each = error.__traceback__
    while each and not each.tb_frame.f_code.co_filename.startswith("<cell "):
        if each.tb_frame.f_code.co_filename.startswith(own):
            frames = each.tb_next
        each = each.tb_next
    report = traceback.TracebackException(type(error), error, frames)
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(own)]
    return "".join(report.format())[-MAX_ERROR_TEXT:]


def describe(error: BaseException) -> tuple[str, str, str]:
    """The name, message and traceback of an exception."""
    value, traceback = "<str() failed>", ""
    with suppress(Exception):
        value = str(error)
    with suppress(Exception), OwnImports():
        traceback = format_traceback(error)
    return type(error).__name__ or "Exception", value, traceback


class Interpreter:
    def __init__(self) -> None:
        self._replies = Replies()
        self._displays = displays = Displays(self._replies)
        vars(builtins)["display"] = displays.display
        # Cells get a __main__ of their own, in which pickle and multiprocessing find what they define.
        self._own_module = sys.modules["__main__"]
        self._main = sys.modules["__main__"] = ModuleType("__main__")
        self._magics = Magics(self._main, displays)
        hooks: dict[str, Callable[[Any], object]] = {
            "matplotlib.pyplot": displays.hook_pyplot,
            "matplotlib.figure": displays.hook_figure,
            "IPython": self._magics.hook_ipython,
        }
        sys.meta_path.insert(0, AfterImport(hooks))
        self._packages = Packages()
        sys.meta_path.append(self._packages)
        self._cells, self._futures = -1, 0
        self._running = self._was_interrupted = False
        self._loop: Any = None

    def serve(self, requests: BinaryIO) -> None:
        signal.signal(signal.SIGINT, self._interrupt)
        lineage, offspring = Lineage(), None
        for line in requests:
            size, marker = line.split()
            code = requests.read(int(size))
            self._replies.begin(marker)
            self._was_interrupted = False
            if offspring:
                with suppress(Exception):
                    offspring.reap_killed()
            offspring = Offspring(self._loop, lineage)
            error = self._answer(code)
            if self._was_interrupted:
                with suppress(Exception):
                    offspring.end(self._loop)
            self._replies.finish(error)

    def _interrupt(self, *_: object) -> None:
        if self._running:
            self._was_interrupted = True
            raise KeyboardInterrupt

    def _answer(self, code: bytes) -> tuple[str, str, str] | None:
        first_error = None
        steps: list[Callable[[], None]] = [lambda: self._run(code), self._displays.show_figures]
        for step in steps:
            try:
                try:
                    self._running = True
                    step()
                finally:
                    self._running = False
            except BaseException as error:
                first_error = first_error or describe(error)
            if self._replies.is_forked:  # and the child has come back
                flush_output()
                os._exit(int(first_error is not None))
            signal.signal(signal.SIGINT, self._interrupt)
        return first_error

    def _run(self, code: bytes) -> None:
        self._cells += 1  # the first, number 0, has the imports that the client asked for
        self._packages.refresh()
        importlib.invalidate_caches()  # the client may just have written a module
        statements, last = self._compile(dedent(code.decode("utf-8-sig")), f"<cell {self._cells}>")
        self._futures |= statements.co_flags & CO_FUTURE_ANNOTATIONS
        value = self._evaluate(statements, last)
        if value is not None:
            vars(self._main)["_"] = value
            if not self._replies.is_forked:
                self._displays.show_value(value)

    def _compile(self, source: str, filename: str) -> tuple[CodeType, CodeType | None]:
        try:
            return compile_cell(source, filename, self._futures)
        except SyntaxError as caught:
            error = caught
        return compile_cell(self._magics.translate(source, error), filename, self._futures)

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


def serve(requests: BinaryIO) -> None:
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.environ.setdefault("MPLBACKEND", "Agg")
    # numpy would start a thread for each CPU, and on a large host pass the limit on pids.
    os.environ.setdefault("OMP_NUM_THREADS", str(min(len(os.sched_getaffinity(0)), MAX_MATH_THREADS)))
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", line_buffering=True)
    sys.argv = [""]
    vars(builtins).update(exit=sys.exit, quit=sys.exit)  # the usual ones also close stdin
    Interpreter().serve(requests)
