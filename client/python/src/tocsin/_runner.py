"""Calls handlers: an `async def` in a task, and any other in a thread, where it cannot hold up the event loop."""

import asyncio
import contextlib
import contextvars
import inspect
import queue
import threading
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any

import grpc

from tocsin._errors import TocsinError
from tocsin._fire import Fire, Handler
from tocsin._link import spawn
from tocsin._outcome import Outcome, raised, returned

NEEDS_ASYNC_CLIENT = "the handler is async: subscribe with tocsin.AsyncClient, or pass a plain function"

current_run: contextvars.ContextVar["Run | None"] = contextvars.ContextVar("tocsin_run", default=None)


class Run:
    """One call of a handler."""

    __slots__ = ("fire", "handler", "is_over", "reason", "task", "timed_out", "timer")

    def __init__(self, handler: Handler, fire: Fire) -> None:
        self.handler = handler
        self.fire = fire
        self.task: asyncio.Task[Outcome] | None = None
        self.timer: asyncio.TimerHandle | None = None
        self.reason: TocsinError | None = None
        self.timed_out = False
        self.is_over = False

    def cancel(self, reason: TocsinError) -> None:
        if self.reason:
            return
        self.reason = self.fire._cancelled.reason = reason
        self.fire._cancelled.set()
        if self.task:
            self.task.cancel()

    def time_out(self, seconds: float) -> None:
        self.timed_out = True
        self.cancel(TocsinError(f"the job's timeout of {seconds:g}s passed", grpc.StatusCode.DEADLINE_EXCEEDED))


class Runner:
    def __init__(self, on_done: Callable[[Run, Outcome], None], *, awaits: bool) -> None:
        self._on_done = on_done
        self._awaits = awaits
        self._loop = asyncio.get_running_loop()
        self._context = contextvars.copy_context()
        self._is_async: dict[int, bool] = {}
        self._waiting: queue.SimpleQueue[Run | None] = queue.SimpleQueue()
        self._finished: deque[tuple[Run, Outcome | Awaitable[object]]] = deque()
        self._is_waking = False
        self._threads = 0
        self._busy_threads = 0

    def start(self, handler: Handler, fire: Fire) -> Run:
        """`on_done` is called exactly once for the run, and never from within this call."""
        run = Run(handler, fire)
        if fire.job and fire.job.timeout:
            seconds = fire.job.timeout.total_seconds()
            run.timer = self._loop.call_later(seconds, run.time_out, seconds)
        is_async = self._is_async.get(id(handler))
        if is_async is None:
            is_async = self._is_async[id(handler)] = inspect.iscoroutinefunction(handler)
        if is_async:
            self._start_task(run, lambda: handler(fire))
            return run
        if self._busy_threads == self._threads:
            # A daemon, so that a handler that outlasts closing does not keep the process alive.
            thread = threading.Thread(target=self._work, name="tocsin-handler", daemon=True)
            try:
                thread.start()
            except RuntimeError as error:
                self._loop.call_soon(self._finish, run, raised(error))
                return run
            self._threads += 1
        self._busy_threads += 1
        self._waiting.put(run)
        return run

    def stop(self) -> None:
        for _ in range(self._threads):
            self._waiting.put(None)

    def _start_task(self, run: Run, call: Callable[[], Any]) -> None:
        async def attempt() -> Outcome:
            current_run.set(run)
            try:
                value = await call()
                while inspect.iscoroutine(value):
                    value = await value
                return _outcome_of(value)
            except asyncio.CancelledError as error:
                return raised(run.reason or error)
            except BaseException as error:
                return raised(error)

        def done(task: asyncio.Task[Outcome]) -> None:
            # A task that is cancelled before its first step never enters its coroutine.
            self._finish(run, raised(run.reason or asyncio.CancelledError()) if task.cancelled() else task.result())

        run.task = self._context.run(spawn, attempt())
        run.task.add_done_callback(done)
        if run.reason:
            run.task.cancel()

    def _work(self) -> None:
        while run := self._waiting.get():
            self._finished.append((run, self._context.copy().run(self._call, run)))
            # Waking the loop is a system call, so one serves all the runs that finish before it looks.
            if not self._is_waking:
                self._is_waking = True
                # The loop may have closed while a handler overstayed.
                with contextlib.suppress(RuntimeError):
                    self._loop.call_soon_threadsafe(self._collect)

    def _call(self, run: Run) -> Outcome | Awaitable[object]:
        current_run.set(run)
        try:
            value = run.handler(run.fire)
            if value is None or not inspect.isawaitable(value):
                return _outcome_of(value)
            # A lambda or a decorator can hide an `async def`, whose work has not begun.
            if self._awaits:
                return value
            if inspect.iscoroutine(value):
                value.close()
            raise TypeError(NEEDS_ASYNC_CLIENT)
        except BaseException as error:
            return raised(error)

    def _collect(self) -> None:
        self._is_waking = False
        for _ in range(len(self._finished)):
            run, outcome = self._finished.popleft()
            self._busy_threads -= 1
            if isinstance(outcome, Outcome):
                self._finish(run, outcome)
            else:
                self._await(run, outcome)

    def _await(self, run: Run, work: Awaitable[object]) -> None:
        self._start_task(run, lambda: work)

    def _finish(self, run: Run, outcome: Outcome) -> None:
        run.is_over = True
        if run.timer:
            run.timer.cancel()
        self._on_done(run, outcome)


def _outcome_of(value: object) -> Outcome:
    if value is not None and (inspect.isgenerator(value) or inspect.isasyncgen(value)):
        raise TypeError("the handler returned a generator, whose code has not run: use return in place of yield")
    return returned(value)
