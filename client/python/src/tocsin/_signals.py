"""While the main thread waits for a subscription, SIGTERM and Ctrl-C drain every subscription of the process."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import Any

from tocsin._worker import Worker, open_workers

_replaced: dict[signal.Signals, Any] = {}
# For each wait under way, the workers that a signal has closed.
_waits: dict[object, list[Worker]] = {}


@contextlib.contextmanager
def draining_on_signals() -> Iterator[list[Worker]]:
    """Gives a list, which a signal fills with the workers that it closes."""
    signalled: list[Worker] = []
    if threading.current_thread() is not threading.main_thread():
        yield signalled
        return
    key = object()
    _waits[key] = signalled
    for number in (signal.SIGTERM, signal.SIGINT):
        if _is_default(signal.getsignal(number)):
            _replaced[number] = signal.signal(number, _drain)
    try:
        yield signalled
    finally:
        del _waits[key]
        if not _waits:
            _restore()


def _is_default(handler: Any) -> bool:
    # From Python 3.11, asyncio.run has a handler of its own for Ctrl-C, which is not the program's.
    is_asyncios = getattr(getattr(handler, "func", None), "__module__", "") == "asyncio.runners"
    return is_asyncios or handler in (signal.SIG_DFL, signal.default_int_handler)


def _drain(_number: int, _frame: object) -> None:
    # A second signal then stops the program as it usually would.
    _restore()
    workers = [worker for worker in list(open_workers) if not worker.loop.is_closed()]
    for signalled in _waits.values():
        signalled.extend(workers)
    for worker in workers:
        worker.loop.call_soon_threadsafe(worker.close)


def _restore() -> None:
    while _replaced:
        number, handler = _replaced.popitem()
        if signal.getsignal(number) is _drain:
            signal.signal(number, handler)
