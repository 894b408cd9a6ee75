"""A client's connection to the server, on one event loop."""

import asyncio
import random
import re
import time
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

import grpc

from tocsin._channel import Endpoint
from tocsin._errors import TocsinError
from tocsin.v1.fire_service_pb2_grpc import FireServiceStub
from tocsin.v1.job_service_pb2_grpc import JobServiceStub
from tocsin.v1.scheduler_service_pb2_grpc import SchedulerServiceStub

T = TypeVar("T")

_CALL_SECONDS = 30
_BUSY_SECONDS = 300
_BUSY = "the server is busy"
_FITS_A_HEADER = re.compile(r"[ -~]{1,512}")

# An event loop holds its tasks only weakly.
_tasks: set[asyncio.Task[Any]] = set()


def spawn(work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    task = asyncio.create_task(work)
    _tasks.add(task)
    task.add_done_callback(_tasks.discard)
    return task


async def within(seconds: float, event: asyncio.Event) -> None:
    """Waits for the event, but no longer than the span."""
    waiting = spawn(event.wait())
    try:
        await asyncio.wait([waiting], timeout=max(seconds, 0))
    finally:
        waiting.cancel()


def backoff_seconds(failures: int) -> float:
    """Doubles with each failure. The jitter keeps clients that lost one server from returning in step."""
    return min(0.1 * 2.0 ** min(failures, 6), 5) * random.uniform(0.5, 1)


class _Connection:
    def __init__(self, endpoint: Endpoint) -> None:
        self.channel = endpoint.open_async()
        self.calls: set[asyncio.Task[Any]] = set()
        stubs = (FireServiceStub(self.channel), JobServiceStub(self.channel), SchedulerServiceStub(self.channel))
        self.methods: dict[str, Any] = {name: method for stub in stubs for name, method in vars(stub).items()}

    async def close(self) -> None:
        for call in self.calls:
            call.cancel()
        await self.channel.close(None)


class Link:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._connection: _Connection | None = None

    async def call(
        self, method: str, request: object, traceparent: str | None = None, timeout: float = _CALL_SECONDS
    ) -> Any:
        """Makes a unary call, and repeats it while the server is busy, since such a refusal changes nothing."""
        metadata = []
        # The server judges the value. What no header can carry is left out, so that tracing never fails a call.
        if traceparent and _FITS_A_HEADER.fullmatch(traceparent):
            metadata.append(("traceparent", traceparent))

        async def send(connection: _Connection) -> Any:
            return await connection.methods[method](request, timeout=timeout, metadata=self._signed(metadata))

        give_up_at, failures = time.monotonic() + _BUSY_SECONDS, 0
        while True:
            try:
                return await self._run(send)
            except TocsinError as error:
                is_busy = error.code == grpc.StatusCode.RESOURCE_EXHAUSTED and str(error).startswith(_BUSY)
                if not is_busy or time.monotonic() > give_up_at:
                    raise
            await asyncio.sleep(backoff_seconds(failures))
            failures += 1

    async def stream(self, method: str, request: object, on_message: Callable[[Any], None]) -> None:
        async def read(connection: _Connection) -> None:
            call = connection.methods[method](request, metadata=self._signed([]))
            try:
                async for message in call:
                    on_message(message)
            finally:
                call.cancel()

        await self._run(read)

    def drop(self) -> asyncio.Task[None] | None:
        """Closes the connection and fails its calls. The next call opens another."""
        connection, self._connection = self._connection, None
        return spawn(connection.close()) if connection else None

    def _signed(self, metadata: list[tuple[str, str]]) -> tuple[tuple[str, str], ...]:
        token = self._endpoint.token
        return (*metadata, ("authorization", f"Bearer {token()}")) if token else tuple(metadata)

    def _connect(self) -> _Connection:
        old = self._connection
        # A channel that could not connect fails calls untried until its own backoff ends, though the server be back.
        if old and not old.calls and old.channel.get_state() == grpc.ChannelConnectivity.TRANSIENT_FAILURE:
            self.drop()
        self._connection = self._connection or _Connection(self._endpoint)
        return self._connection

    async def _run(self, work: Callable[[_Connection], Coroutine[Any, Any, T]]) -> T:
        """The call has a task of its own, so that dropping the connection does not look like cancelling the caller."""
        connection = self._connect()
        call = spawn(work(connection))
        connection.calls.add(call)
        try:
            await asyncio.wait([call])
        finally:
            connection.calls.discard(call)
            call.cancel()
        if call.cancelled():
            raise TocsinError("the connection to Tocsin was dropped", grpc.StatusCode.UNAVAILABLE)
        try:
            return call.result()
        except grpc.aio.AioRpcError as error:
            raise TocsinError(error.details() or error.code().name, error.code()) from None
