"""The worker behind a subscription. All of it runs on one event loop.

A fire arrives on the Subscribe stream, waits in the `Pool` for a slot, and is given to its handler by the `Runner`. The
`Acker` sends the outcome. Meanwhile the worker extends every fire that it holds, and cancels the handlers of those that
the server has taken back. A stream is live from its first message, and carries one at least every 15 s. Whenever it
ends, fails or falls silent, the next is opened after a wait that doubles with each failure in a row.
"""

import asyncio
import time
import uuid
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any

import grpc

from tocsin._errors import TocsinError
from tocsin._fire import fires_in
from tocsin._link import Link, backoff_seconds, spawn, within
from tocsin._outcome import Reporter, describe
from tocsin._pool import Pool
from tocsin.v1.fire_service_pb2 import DrainRequest, ExtendRequest, HeldFire, SubscribeRequest, SubscribeResponse

_SILENCE_SECONDS = 40
# Silence is counted in checks, not read off a clock, so a blocked event loop is not taken for a dead server.
_CHECKS_PER_SILENCE = 4
# Leaves room for one extension to fail.
_EXTENSIONS_PER_TIMEOUT = 3
# A call that hangs, as on a frozen replica, is given up in time for the next, but no sooner than this.
_LEAST_EXTEND_WAIT_SECONDS = 2.0
_MAX_EXTENSIONS = 10_000
# How long closing waits for a stream that is being opened, since the server may have assigned it fires already.
_OPENING_SECONDS = 1
# How long closing waits for the server: to drain the stream, and then to take the last acks.
_LAST_ACKS_SECONDS = 5

open_workers: set["Worker"] = set()


class Worker:
    def __init__(
        self,
        link: Link,
        pool: Pool,
        reporter: Reporter,
        request: SubscribeRequest,
        close_seconds: float,
        when_first_live: Callable[[], Coroutine[Any, Any, None]],
    ) -> None:
        self.loop = asyncio.get_running_loop()
        # Any thread may wait for these. Each ends with what its waiters should raise, if anything.
        self.ready: Future[TocsinError | None] = Future()
        self.closed: Future[TocsinError | None] = Future()
        # A running future cannot be cancelled by one of its waiters.
        self.ready.set_running_or_notify_cancel()
        self.closed.set_running_or_notify_cancel()
        self._link = link
        self._pool = pool
        self._reporter = reporter
        self._request = request
        self._close_seconds = close_seconds
        self._when_first_live = when_first_live
        self._first_live: asyncio.Task[None] | None = None
        self._extending: asyncio.Task[None] | None = None
        self._not_opening = asyncio.Event()
        self._is_live = False
        self._is_closing = False
        self._quiet_checks = 0
        self._refusal: TocsinError | None = None
        self._streaming = spawn(self._keep_streaming())
        open_workers.add(self)

    def close(self, seconds: float | None = None) -> None:
        """Begins to drain. Only the first call counts."""
        if not self._is_closing:
            self._is_closing = True
            spawn(self._drain(self._pool.finish_handlers(), self._close_seconds if seconds is None else seconds))

    async def _keep_streaming(self) -> None:
        failures = 0
        try:
            while not self._is_closing:
                started_at = time.monotonic()
                error, was_live = await self._read_stream()
                if self._is_closing:
                    return
                self._pool.stream_ended()
                self._reporter.report(error)
                is_invalid = error.code == grpc.StatusCode.INVALID_ARGUMENT and not was_live
                if is_invalid or error.code == grpc.StatusCode.FAILED_PRECONDITION:
                    self._refusal = error
                    return self.close()
                # Only a stream that lasted resets the wait, so a server that ends each at once is not hammered.
                if was_live and time.monotonic() - started_at > 1:
                    failures = 0
                await asyncio.sleep(backoff_seconds(failures))
                failures += 1
        finally:
            self._not_opening.set()
            # The loop is ending with the subscription open, and must not be given new tasks.
            if not self._is_closing:
                self._is_closing = True
                self._end()

    async def _read_stream(self) -> tuple[TocsinError, bool]:
        """Reads one stream to its end. Returns why it ended, and whether it had been live."""
        self._not_opening.clear()
        self._quiet_checks = 0
        self._request.subscription_id = str(uuid.uuid4())
        reading = spawn(self._link.stream("Subscribe", self._request, self._receive))
        try:
            while not reading.done():
                if self._quiet_checks > _CHECKS_PER_SILENCE:
                    self._link.drop()
                    message = f"Tocsin has been silent for {_SILENCE_SECONDS} s"
                    return TocsinError(message, grpc.StatusCode.UNAVAILABLE), self._is_live
                await asyncio.wait([reading], timeout=_SILENCE_SECONDS / _CHECKS_PER_SILENCE)
                self._quiet_checks += 1
            error = reading.exception() or TocsinError("Tocsin ended the stream", grpc.StatusCode.UNAVAILABLE)
            return error if isinstance(error, TocsinError) else TocsinError(describe(error)), self._is_live
        finally:
            reading.cancel()
            self._is_live = False
            self._not_opening.set()
            if self._extending:
                self._extending.cancel()

    def _receive(self, response: SubscribeResponse) -> None:
        self._quiet_checks = 0
        if not self._is_live:
            self._is_live = True
            self._not_opening.set()
            self._extending = spawn(self._keep_extending())
            self._reporter.connected()
            self._pool.acker.retry_now()
            if not self.ready.done():
                self.ready.set_result(None)
                self._first_live = spawn(self._when_first_live())
        self._pool.receive(fires_in(response))

    async def _keep_extending(self) -> None:
        interval = self._request.ack_timeout.ToTimedelta().total_seconds() / _EXTENSIONS_PER_TIMEOUT
        timeout = max(interval / 2, _LEAST_EXTEND_WAIT_SECONDS)
        started_at = time.monotonic()
        while self._is_live:
            await asyncio.sleep(started_at + interval - time.monotonic())
            started_at = time.monotonic()
            fires = self._pool.extensible()
            try:
                for start in range(0, len(fires), _MAX_EXTENSIONS):
                    batch = fires[start : start + _MAX_EXTENSIONS]
                    request = ExtendRequest(fires=[HeldFire(fire_id=fire.id, attempt=fire.attempt) for fire in batch])
                    lost = set((await self._link.call("Extend", request, timeout=timeout)).lost_fire_ids)
                    for fire in batch:
                        if fire.id in lost:
                            self._pool.lose(fire)
            except TocsinError as error:
                self._reporter.report(error)

    async def _drain(self, handlers_done: asyncio.Event, seconds: float) -> None:
        """The stream stays open to the last, since the server takes back the fires of one that closes."""
        pool = self._pool
        handlers_ended = spawn(self._end_handlers(handlers_done, seconds))
        try:
            assigned = await self._drain_stream()
            # Hand back only if the server has agreed to send no more. Otherwise it would replace each fire.
            if assigned is not None:
                pool.hand_back()
                await within(_LAST_ACKS_SECONDS, pool.expect(assigned))
            await handlers_ended
            give_up_at = time.monotonic() + _LAST_ACKS_SECONDS
            await within(give_up_at - time.monotonic(), pool.acker.idle)
            self._streaming.cancel()
            await asyncio.wait([self._streaming])
            pool.hand_back()
            await within(give_up_at - time.monotonic(), pool.acker.idle)
        finally:
            self._end()

    async def _end_handlers(self, handlers_done: asyncio.Event, seconds: float) -> None:
        await within(seconds, handlers_done)
        self._pool.cancel_handlers()
        # A handler that heeds its cancellation needs a moment to stop, and its outcome is worth sending.
        await within(0.1, handlers_done)

    async def _drain_stream(self) -> list[HeldFire] | None:
        """Asks the server to send nothing more. Returns the fires that it has assigned, or None if it did not agree."""
        await within(_OPENING_SECONDS, self._not_opening)
        if not self._is_live:
            self._streaming.cancel()
            return None
        request = DrainRequest(subscription_id=self._request.subscription_id)
        try:
            return list((await asyncio.wait_for(self._link.call("Drain", request), _LAST_ACKS_SECONDS)).fires)
        except (TocsinError, asyncio.TimeoutError):
            return None

    def _end(self) -> None:
        open_workers.discard(self)
        self._pool.stop()
        if self._first_live:
            self._first_live.cancel()
        if not self.ready.done():
            early = TocsinError("the subscription was closed before it was live", grpc.StatusCode.CANCELLED)
            self.ready.set_result(self._refusal or early)
        self.closed.set_result(self._refusal)
