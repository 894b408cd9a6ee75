import asyncio
import functools
import inspect
from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Any, Literal

import grpc

from tocsin._channel import Endpoint
from tocsin._credentials import FilePath
from tocsin._errors import TocsinError
from tocsin._fire import Handler
from tocsin._link import Link, spawn
from tocsin._outcome import Reporter
from tocsin._pool import Pool
from tocsin._requests import (
    ArmResult,
    CancelResult,
    Claim,
    PutJobResult,
    arm_result,
    choice,
    claim_message,
    schedule_message,
)
from tocsin._router import Router, Routes, check_handler
from tocsin._runner import current_run
from tocsin._signals import draining_on_signals
from tocsin._values import Span, from_timestamp, to_duration, to_names, to_payload, to_timedelta, to_timestamp
from tocsin._worker import Worker
from tocsin.v1 import fire_pb2, job_pb2
from tocsin.v1.fire_service_pb2 import SubscribeRequest
from tocsin.v1.job_service_pb2 import JobAction, PutJobRequest
from tocsin.v1.schedule_pb2 import Schedule
from tocsin.v1.scheduler_service_pb2 import ArmRequest, Bundle, CancelRequest

_MAX_IN_FLIGHT = 10_000
_CATCH_UPS = {"once": job_pb2.CATCH_UP_ONCE, "all": job_pb2.CATCH_UP_ALL, "skip": job_pb2.CATCH_UP_SKIP}
_OVERLAPS = {
    "allow": job_pb2.OVERLAP_ALLOW,
    "wait": job_pb2.OVERLAP_WAIT,
    "skip": job_pb2.OVERLAP_SKIP,
    "replace": job_pb2.OVERLAP_REPLACE,
}
_MODES = {"live": fire_pb2.JOB_MODE_LIVE, "test": fire_pb2.JOB_MODE_TEST}


def close_seconds(timeout: Span | None) -> float | None:
    return None if timeout is None else to_timedelta(timeout, "timeout").total_seconds()


def in_handler() -> bool:
    """Closing waits for the handlers, so one of them must not wait for closing."""
    run = current_run.get()
    return run is not None and not run.is_over


class AsyncSubscription:
    """Runs a handler for each fire, through any outage, until it is closed."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker

    async def wait_ready(self) -> None:
        """Returns when the first stream is live. Raises TocsinError if the subscription ends before that."""
        if error := await asyncio.wrap_future(self._worker.ready):
            raise error

    async def wait(self) -> None:
        """Returns when the subscription has drained. Raises TocsinError if the server refused it for good.

        On the main thread, SIGTERM and Ctrl-C meanwhile drain it, unless the program handles them itself.
        """
        with draining_on_signals() as signalled:
            refusal = await asyncio.wrap_future(self._worker.closed)
            for worker in signalled:
                await asyncio.wrap_future(worker.closed)
        if refusal:
            raise refusal

    async def close(self, timeout: Span | None = None) -> None:
        """Hands back unstarted fires, and gives running handlers `timeout` (default: `close_timeout`) to finish."""
        self._worker.close(close_seconds(timeout))
        if not in_handler():
            await asyncio.wrap_future(self._worker.closed)

    async def __aenter__(self) -> "AsyncSubscription":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class AsyncClient:
    """The client for asyncio. Its arguments are those of `connect`. Use it on one event loop."""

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
        self._link = Link(Endpoint(address, token, token_file, tls_ca_file, tls_client_cert_file, tls_client_key_file))
        self._awaits_handlers = True
        self._workers: set[Worker] = set()
        self._calls: set[asyncio.Task[Any]] = set()
        self._closing: asyncio.Task[None] | None = None
        self._is_closed = False

    async def arm(
        self,
        source: str,
        claims: Iterable[Claim],
        *,
        topic: str = "",
        run_id: str = "",
        replace: bool = False,
        withdraw: bool = False,
        traceparent: str | None = None,
    ) -> ArmResult:
        """Sets the deadlines of a source's claims in one write. `replace` removes those that are not listed."""
        messages = [claim_message(claim, f"claims[{index}]") for index, claim in enumerate(claims)]
        bundle = Bundle(source=source, run_id=run_id, claims=messages, replace=replace, withdraw=withdraw)
        request = ArmRequest(bundles=[bundle], topic=topic, omit_armed=True)
        return arm_result(await self._call("Arm", request, traceparent))

    async def cancel(
        self, source: str, claim_ids: Iterable[str] | None = None, *, withdraw: bool = False
    ) -> CancelResult:
        """Removes pending deadlines: those listed, or with no list all of the source. An empty list removes none."""
        ids = None if claim_ids is None else to_names(claim_ids, "claim_ids")
        if ids == []:
            return CancelResult(0, 0)
        response = await self._call("Cancel", CancelRequest(source=source, claim_ids=ids, withdraw=withdraw))
        return CancelResult(response.cancelled_count, response.withdrawn_count)

    async def put_job(
        self,
        id: str,
        *,
        cron: str | None = None,
        every: Span | None = None,
        at: datetime | None = None,
        schedule: Schedule | None = None,
        timezone: str | None = None,
        description: str = "",
        topic: str = "",
        payload: Any = None,
        catch_up: Literal["once", "all", "skip"] | None = None,
        overlap: Literal["allow", "wait", "skip", "replace"] | None = None,
        jitter: Span | None = None,
        start_at: datetime | None = None,
        end_at: datetime | None = None,
        max_runs: int | None = None,
        max_attempts: int | None = None,
        mode: Literal["live", "test"] | None = None,
        delete_after_run: bool = False,
        timeout: Span | None = None,
        first_retry_delay: Span | None = None,
        longest_retry_delay: Span | None = None,
        late_after: Span | None = None,
        start_paused: bool = False,
        renamed_from: str = "",
        expected_revision: int | None = None,
        traceparent: str | None = None,
    ) -> PutJobResult:
        """Creates a job, or replaces its whole definition. Give one of `cron`, `every`, `at` and `schedule`."""
        job = job_pb2.Job(
            id=id,
            description=description,
            schedule=schedule_message(cron, every, at, schedule, timezone),
            topic=topic,
            payload=to_payload(payload),
            catch_up=choice(catch_up, "catch_up", _CATCH_UPS) or job_pb2.CATCH_UP_UNSPECIFIED,
            overlap=choice(overlap, "overlap", _OVERLAPS) or job_pb2.OVERLAP_UNSPECIFIED,
            jitter=to_duration(jitter, "jitter"),
            start_at=to_timestamp(start_at, "start_at"),
            end_at=to_timestamp(end_at, "end_at"),
            # The API reads 0 as no limit, which a caller who passes 0 does not mean.
            max_runs=0 if max_runs is None else _count(max_runs, "max_runs", 2**31 - 1),
            max_attempts=max_attempts,
            mode=choice(mode, "mode", _MODES) or fire_pb2.JOB_MODE_UNSPECIFIED,
            delete_after_run=delete_after_run,
            timeout=to_duration(timeout, "timeout"),
            first_retry_delay=to_duration(first_retry_delay, "first_retry_delay"),
            longest_retry_delay=to_duration(longest_retry_delay, "longest_retry_delay"),
            late_after=to_duration(late_after, "late_after"),
            start_paused=start_paused,
            renamed_from=renamed_from,
        )
        response = await self._call("PutJob", PutJobRequest(job=job, expected_revision=expected_revision), traceparent)
        return PutJobResult(
            action=JobAction.Name(response.action).removeprefix("JOB_ACTION_").lower(),
            revision=response.job.revision,
            summary=response.job.summary,
            next_fire_at=from_timestamp(response.job.next_fire_at) if response.job.HasField("next_fire_at") else None,
        )

    def subscribe(
        self,
        handler: Handler | None = None,
        *,
        by_id: Routes | None = None,
        by_topic: Routes | None = None,
        topics: Iterable[str] | None = None,
        concurrency: int = 10,
        max_in_flight: int | None = None,
        ack_timeout: Span = 30,
        close_timeout: Span = 20,
        dry_runs: bool = False,
        on_error: Callable[[TocsinError], object] | None = None,
    ) -> AsyncSubscription:
        """Calls `handler(fire)` for each fire, or routes jobs' fires to the handlers in `by_id` and `by_topic`.

        What a handler returns is kept as the fire's result. If it raises, the fire is tried again.
        """
        if self._closing:
            raise _closed()
        if (handler is not None) == bool(by_id or by_topic):
            raise TypeError("pass either a handler, or handlers in by_id and by_topic")
        if inspect.iscoroutinefunction(on_error):
            raise TypeError("on_error: pass a plain function, since it is not awaited")
        concurrency = _count(concurrency, "concurrency", _MAX_IN_FLIGHT)
        if max_in_flight is None:
            max_in_flight = min(10 * concurrency, _MAX_IN_FLIGHT)
        max_in_flight = _count(max_in_flight, "max_in_flight", _MAX_IN_FLIGHT)
        seconds = to_timedelta(close_timeout, "close_timeout").total_seconds()
        listed = None if topics is None else to_names(topics, "topics")
        link, reporter, awaits = self._link, Reporter(on_error), self._awaits_handlers

        router = Router(by_id or {}, by_topic or {}, reporter, awaits=awaits)
        if handler is not None:
            check_handler(handler, "handler", awaits=awaits)
        all_topics = list(dict.fromkeys(router.topics(listed)))
        request = SubscribeRequest(
            topics=all_topics,
            max_in_flight=max_in_flight,
            concurrency=min(concurrency, max_in_flight),
            ack_timeout=to_duration(ack_timeout, "ack_timeout"),
            dry_runs=dry_runs or router.takes_dry_runs,
            repeats=True,
        )
        handler_for = router.handler_for if handler is None else lambda _: handler
        pool = Pool(link, reporter, handler_for, concurrency=concurrency, max_in_flight=max_in_flight, awaits=awaits)
        when_first_live = functools.partial(router.report_jobs_elsewhere, link, all_topics)
        worker = Worker(link, pool, reporter, request, seconds, when_first_live)
        self._workers.add(worker)
        worker.closed.add_done_callback(lambda _: self._workers.discard(worker))
        return AsyncSubscription(worker)

    async def close(self, timeout: Span | None = None) -> None:
        """Drains every subscription, waits for the calls under way, and closes the connection."""
        seconds = close_seconds(timeout)
        for worker in self._workers:
            worker.close(seconds)
        self._closing = self._closing or spawn(self._close())
        if not in_handler():
            await asyncio.shield(self._closing)

    async def __aenter__(self) -> "AsyncClient":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _close(self) -> None:
        # Handlers may make calls until they have drained.
        for worker in list(self._workers):
            await asyncio.wrap_future(worker.closed)
        self._is_closed = True
        if self._calls:
            await asyncio.wait(self._calls)
        if dropping := self._link.drop():
            await dropping

    async def _call(self, method: str, request: object, traceparent: str | None = None) -> Any:
        if self._is_closed:
            raise _closed()
        call = spawn(self._link.call(method, request, traceparent))
        self._calls.add(call)
        call.add_done_callback(self._calls.discard)
        return await call


def _closed() -> TocsinError:
    return TocsinError("the client is closed", grpc.StatusCode.FAILED_PRECONDITION)


def _count(value: int, field: str, most: int) -> int:
    if not isinstance(value, int) or not 1 <= value <= most:
        raise ValueError(f"{field}: {value!r} is not valid; use a whole number from 1 to {most:,}")
    return value
