"""The host's side of `run_code`: starts the kernel, gives it cells, and stops those that go too far."""

from __future__ import annotations

import functools
import json
import os
import signal
import threading
import time
from contextlib import suppress
from dataclasses import replace

from ._cells import BadReply, Reply, Splitter, is_shortened
from ._connection import OUTPUT_WINDOW, Call
from ._session import Session
from ._streams import Capture, OutputCallback, denials_of, usage_of
from ._waiting import Turns, blocking_thread, deadline_after, on_thread
from ._wire import Message
from .commands import NO_OUTPUT_LIMIT, SILENCE_SECONDS, TARGETS
from .errors import StartError, TrapboxError
from .results import Execution, ExecutionError, Usage

START_SECONDS = 120.0
Request = dict[str, object]
INTERRUPT: Request = {
    "signal": {"number": signal.SIGINT, "target": TARGETS["PROCESS"], "leaves_nothing": True}
}
# The server counts from the last report, so this spares what earlier cells left running.
KILL_CHILDREN: Request = {"signal": {"number": signal.SIGKILL, "target": TARGETS["RECENT"]}}
# How a cell is stopped: the requests of each step, and the seconds that they get to work. Python ignores an
# interrupt while it is in os.system, so it gets more of them once the cell's children have gone.
ESCALATION: tuple[tuple[tuple[Request, ...], float], ...] = (
    ((INTERRUPT,), 1.0),
    *[((KILL_CHILDREN, INTERRUPT), 0.25)] * 8,
    (({"cancel": {}},), SILENCE_SECONDS),
)
# Output that was on its way when the limit was passed is read and dropped, but only so much of it.
OUTPUT_SLACK = 64 << 20
_ERROR_NAMES = {"timeout": "TimeoutError", "memory": "MemoryError", "crashed": "InterpreterCrashed"}


@functools.cache
def kernel_source() -> bytes:
    import pkgutil  # which reads from a zip file too

    return pkgutil.get_data(__package__, "_guest_kernel.py") or b""


class Kernel:
    """One run of the guest's Python."""

    def __init__(self, call: Call) -> None:
        self.call = call
        self.used = Usage()  # by the end of the last cell


class Cell:
    """One piece of code, from its request to its result."""

    def __init__(
        self, kernel: Kernel, seconds: float | None, max_output: int | None, output: list[Capture]
    ) -> None:
        self.exit: Message | None = None
        self.stopped_by: str | None = None
        self._kernel = kernel
        self._call = kernel.call
        self._seconds = seconds
        self._began = time.monotonic()
        self._deadline = deadline_after(seconds)
        self._steps_taken = 0
        self._max_output = max_output
        self._printed = 0
        self._output = output
        self._marker = b"\x1e" + os.urandom(12).hex().encode()
        self._reply = Reply()
        self._splitters = [Splitter(self._marker, self._reply) for _ in output]
        self._fault = ""
        self._sent = False

    async def run(self, code: str) -> Execution:
        request = json.dumps({"marker": self._marker.decode(), "code": code}).encode() + b"\n"
        if not await self._call.write(request, self._deadline) and not self._call.ended:
            self._kill("timeout")
        self._sent = True
        return await self._finish()

    async def wind_up(self) -> None:
        """Stop a cell whose caller has left, so that the kernel can go on to the next."""
        for capture in self._output:
            capture.callback = None
        if not self._sent:
            self._kill("cancelled")
        elif not self.stopped_by:
            self._escalate("cancelled")
        await self._finish()

    async def _finish(self) -> Execution:
        while not self.exit and not self._answered():
            await self._step()
        outcome: tuple[str | None, ExecutionError | None] = (None, None)
        if not self.exit:
            try:
                outcome = self._reply.outcome()
            except BadReply as fault:
                self._reject(fault)
        report = self.exit or await self._report()
        for capture in self._output:
            await capture.add(b"", final=True)
        return self._result(*outcome, report)

    def _answered(self) -> bool:
        return not self._killed and all(splitter.ended for splitter in self._splitters)

    @property
    def _killed(self) -> bool:
        return self._steps_taken == len(ESCALATION)

    async def _report(self) -> Message:
        if self.stopped_by:
            self._call.tell(**KILL_CHILDREN)
        self._call.tell(progress={})
        self._deadline = deadline_after(SILENCE_SECONDS)
        while not self.exit:
            if (response := await self._step()) and response.progress and not self._killed:
                progress: Message = response.progress
                return progress
        return self.exit

    async def _step(self) -> Message | None:
        # Checked first, since a cell that prints without pause never lets the wait below time out.
        if self._deadline is not None and time.monotonic() >= self._deadline and not self._killed:
            self._escalate("timeout")
        response = await self._call.next(self._deadline)
        if response is None and self._killed:
            self._call.connection.abandon("the server stopped answering", patience=0)
            raise self._call.connection.ended()
        if response and response.output:
            await self._take(bool(response.output.stream), response.output.data)
        elif response and response.last:
            self.exit = response.exit
        return response

    async def _take(self, stream: int, data: bytes) -> None:
        if self._fault:
            return
        try:
            printed = self._splitters[stream].feed(data)
        except BadReply as fault:
            self._reject(fault)
            return
        room = len(printed) if self._max_output is None else max(self._max_output - self._printed, 0)
        self._printed += len(printed)
        await self._output[stream].add(printed[:room])
        if len(printed) > room:
            self._output[stream].truncated = True
            if self._printed - (self._max_output or 0) > OUTPUT_SLACK:
                self._kill("output")
            elif not self.stopped_by:
                self._escalate("output")

    def _escalate(self, reason: str) -> None:
        self.stopped_by = self.stopped_by or reason
        requests, seconds = ESCALATION[self._steps_taken]
        self._steps_taken += 1
        for request in requests:
            self._call.tell(**request)
        self._deadline = deadline_after(seconds)

    def _kill(self, reason: str) -> None:
        if not self._killed:
            self._steps_taken = len(ESCALATION) - 1
            self._escalate(reason)

    def _reject(self, fault: BadReply) -> None:
        self._fault = f"Python was ended because {fault}"
        self._kill("crashed")

    def _reason(self) -> str:
        if self.exit and self.exit.reason not in ("exited", "signaled", "cancelled"):
            return str(self.exit.reason)
        return self.stopped_by or ("crashed" if self.exit else "finished")

    def _explain(self, reason: str) -> str:
        if reason == self.stopped_by == "timeout":
            return f"the code ran for more than {self._seconds:g} s"
        if reason == self.stopped_by == "output":
            return f"the code printed more than {self._max_output} bytes"
        if self._fault or not self.exit:
            return self._fault
        how = (
            f"was ended by signal {self.exit.signal}"
            if self.exit.signal
            else f"exited with {self.exit.exit_code}"
        )
        return str(self.exit.message or (f"Python {how}" if reason == "crashed" else f"ended by {reason}"))

    def _result(self, text: str | None, error: ExecutionError | None, report: Message) -> Execution:
        reason = self._reason()
        if reason != "finished":
            name = _ERROR_NAMES.get(reason, "LimitExceeded")
            error = ExecutionError(name, self._explain(reason), error.traceback if error else "")
        before, self._kernel.used = self._kernel.used, usage_of(report)
        stdout, stderr = self._output
        return Execution(
            text=text,
            stdout=stdout.data.decode(errors="replace"),
            stderr=stderr.data.decode(errors="replace"),
            error=error,
            images=self._reply.images(),
            reason=reason,
            state_lost=self.exit is not None,
            truncated=stdout.truncated
            or stderr.truncated
            or self._reply.images_dropped
            or is_shortened(text),
            denials=denials_of(report),
            hints=report.hints,
            usage=Usage(
                wall_ms=round((time.monotonic() - self._began) * 1000),
                cpu_ms=max(self._kernel.used.cpu_ms - before.cpu_ms, 0),
                peak_memory_bytes=self._kernel.used.peak_memory_bytes,
                output_bytes=self._printed,
            ),
        )


class Interpreter:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._kernel: Kernel | None = None
        self._turn = Turns()
        self._loss_untold = False
        self._blocked_thread: int | None = None

    async def start(self) -> None:
        async with self._turn:
            await self._ready_kernel()

    async def reset(self) -> None:
        self._session.connection.check_owner()
        self._refuse_reentry()
        async with self._turn:
            kernel, self._kernel, self._loss_untold = self._kernel, None, False
            if kernel and not kernel.call.ended:
                with kernel.call as call:
                    call.tell(cancel={})
                    await call.last()

    async def run(
        self,
        code: str,
        seconds: float | None,
        on_stdout: OutputCallback | None,
        on_stderr: OutputCallback | None,
    ) -> Execution:
        self._session.connection.check_owner()
        output = [Capture(on_stdout), Capture(on_stderr)]
        self._refuse_reentry()
        await self._turn.take()
        self._blocked_thread = blocking_thread()
        cell = None
        try:
            kernel = await self._ready_kernel()
            cell = Cell(kernel, seconds, self._session.welcome.max_output or None, output)
            result = await cell.run(code)
        except BaseException:  # cancelled, Ctrl-C, or a callback that failed
            self._blocked_thread = None
            on_thread(self._wind_up(cell))
            raise
        self._blocked_thread = None
        if cell.exit:
            self._kernel = None
        untold, self._loss_untold = self._loss_untold, False
        self._turn.give_back()
        return replace(result, state_lost=True) if untold else result

    def _refuse_reentry(self) -> None:
        if self._blocked_thread == threading.get_ident():
            raise TrapboxError("a callback of run_code cannot use the same Python, which is busy")

    async def _wind_up(self, cell: Cell | None) -> None:
        try:
            if cell and self._session.connection.alive:
                with suppress(TrapboxError):
                    await cell.wind_up()
        finally:
            self._turn.give_back()

    async def _ready_kernel(self) -> Kernel:
        if self._kernel and self._kernel.call.ended:
            self._kernel, self._loss_untold = None, True
        if not self._kernel:
            self._kernel = await self._new_kernel()
        return self._kernel

    async def _new_kernel(self) -> Kernel:
        settings = self._session.settings
        arguments = [os.fsencode(settings.python), b"-c", kernel_source()]
        request = {
            "arguments": arguments,
            "stdin": True,
            "window": OUTPUT_WINDOW,
            "max_output": NO_OUTPUT_LIMIT,
        }
        kernel = Kernel(await self._session.connection.open(exec=request))
        try:
            imports = "".join(f"import {module}\n" for module in settings.preload or ())
            cell = Cell(kernel, START_SECONDS, None, [Capture(None), Capture(None)])
            first = await cell.run(imports)
            if first.error:
                details = f"{first.error}\n{first.stderr[-2000:]}".strip()
                raise StartError(f"cannot start {settings.python} in the sandbox: {details!r}")
        except BaseException:
            kernel.call.give_up()
            raise
        return kernel
