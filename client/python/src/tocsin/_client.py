"""The blocking client: an `AsyncClient` on an event loop in a background thread."""

import asyncio
import atexit
import functools
import os
import threading
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, ParamSpec, TypeVar

from tocsin._async_client import AsyncClient, AsyncSubscription, close_seconds, in_handler
from tocsin._credentials import FilePath
from tocsin._signals import draining_on_signals
from tocsin._values import Span
from tocsin._worker import Worker, open_workers

P = ParamSpec("P")
T = TypeVar("T")

_starting = threading.Lock()


@functools.cache
def _start_loop(_process_id: int) -> tuple[asyncio.AbstractEventLoop, threading.Thread]:
    """One loop serves all of a process's clients. A forked child has no threads, and so needs its own."""
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, name="tocsin", daemon=True)
    thread.start()
    return loop, thread


def _background() -> tuple[asyncio.AbstractEventLoop, threading.Thread]:
    with _starting:
        return _start_loop(os.getpid())


def _on_loop() -> bool:
    return threading.current_thread() is _background()[1]


def _run(work: Coroutine[Any, Any, T]) -> T:
    if _on_loop():
        work.close()
        raise RuntimeError("on_error runs on the client's own thread, and cannot wait for the client")
    return asyncio.run_coroutine_threadsafe(work, _background()[0]).result()


class Subscription:
    """Runs a handler for each fire, through any outage, until it is closed."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker

    def wait_ready(self) -> None:
        """Returns when the first stream is live. Raises TocsinError if the subscription ends before that."""
        if error := self._worker.ready.result():
            raise error

    def wait(self) -> None:
        """Returns when the subscription has drained. Raises TocsinError if the server refused it for good.

        On the main thread, SIGTERM and Ctrl-C meanwhile drain it, unless the program handles them itself.
        """
        with draining_on_signals() as signalled:
            refusal = self._worker.closed.result()
            for worker in signalled:
                worker.closed.result()
        if refusal:
            raise refusal

    def close(self, timeout: Span | None = None) -> None:
        """Hands back unstarted fires, and gives running handlers `timeout` (default: `close_timeout`) to finish."""
        self._worker.loop.call_soon_threadsafe(self._worker.close, close_seconds(timeout))
        if not in_handler() and not _on_loop():
            self._worker.closed.result()

    def __enter__(self) -> "Subscription":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _blocking(
    method: Callable[Concatenate[AsyncClient, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate["Client", P], T]:
    @functools.wraps(method)
    def call(client: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return _run(method(client._client, *args, **kwargs))

    return call


def _subscribing(
    method: Callable[Concatenate[AsyncClient, P], AsyncSubscription],
) -> Callable[Concatenate["Client", P], Subscription]:
    @functools.wraps(method)
    async def subscribe(client: AsyncClient, /, *args: P.args, **kwargs: P.kwargs) -> Subscription:
        return Subscription(method(client, *args, **kwargs)._worker)

    return _blocking(subscribe)


class Client:
    """The client for threads, any of which may use it. Its arguments are those of `connect`."""

    def __init__(
        self,
        address: str | None = None,
        *,
        token: str | None = None,
        token_file: FilePath | None = None,
        tls_ca_file: FilePath | None = None,
        tls_client_cert_file: FilePath | None = None,
        tls_client_key_file: FilePath | None = None,
    ) -> None:
        self._client = AsyncClient(
            address,
            token=token,
            token_file=token_file,
            tls_ca_file=tls_ca_file,
            tls_client_cert_file=tls_client_cert_file,
            tls_client_key_file=tls_client_key_file,
        )
        self._client._awaits_handlers = False

    arm = _blocking(AsyncClient.arm)
    cancel = _blocking(AsyncClient.cancel)
    put_job = _blocking(AsyncClient.put_job)
    subscribe = _subscribing(AsyncClient.subscribe)

    def close(self, timeout: Span | None = None) -> None:
        """Drains every subscription, waits for the calls under way, and closes the connection."""
        closing = asyncio.run_coroutine_threadsafe(self._client.close(close_seconds(timeout)), _background()[0])
        if not in_handler() and not _on_loop():
            closing.result()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


@atexit.register
def _drain_at_exit() -> None:
    """Handlers run in daemon threads, which the interpreter would otherwise stop in mid-work."""
    workers = [worker for worker in list(open_workers) if worker.loop.is_running()]
    for worker in workers:
        worker.loop.call_soon_threadsafe(worker.close)
    for worker in workers:
        worker.closed.result()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=open_workers.clear)
