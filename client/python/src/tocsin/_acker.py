"""Acks go to the server in batches, two calls at a time.

The first after a quiet spell goes at once. Those that follow wait a few milliseconds for company, unless so many wait
that the server would run out of room to send fires. A call that fails is repeated until it succeeds, which is safe
since Ack is idempotent. A batch that the server refuses is halved until the ack at fault is found.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import grpc

from tocsin._errors import TocsinError
from tocsin._fire import Fire
from tocsin._link import Link, backoff_seconds, spawn, within
from tocsin._outcome import SUCCESS, Outcome, Reporter, raised
from tocsin._runner import Run
from tocsin.v1.fire_service_pb2 import AckRequest

_MAX_CALLS = 2
_MAX_BATCH_ACKS = 2_000
_MAX_BATCH_BYTES = 512 * 1024
_PACE_SECONDS = 0.005


@dataclass(slots=True, eq=False)
class Held:
    """A fire, from its arrival until the server has recorded its ack."""

    fire: Fire
    """Its latest delivery."""
    stage: Literal["queued", "running", "acking", "dropped"] = "queued"
    run: Run | None = None
    outcome: Outcome = SUCCESS
    redelivered: bool = False
    """It was delivered again, too late for the run or ack under way to answer for that delivery."""


class Acker:
    def __init__(self, link: Link, reporter: Reporter, max_in_flight: int, on_acked: Callable[[Held], None]) -> None:
        self.idle = asyncio.Event()
        self.idle.set()
        self._link = link
        self._reporter = reporter
        self._on_acked = on_acked
        self._loop = asyncio.get_running_loop()
        self._urgent_count = min(max_in_flight / 4, _MAX_BATCH_ACKS)
        self._unsent: deque[Held] = deque()
        self._calls: set[asyncio.Task[None]] = set()
        self._retry = asyncio.Event()
        self._is_scheduled = False
        self._is_pacing = False
        self._is_stopped = False

    def add(self, held: Held) -> None:
        self._unsent.append(held)
        self.idle.clear()
        if not self._is_scheduled:
            self._is_scheduled = True
            self._loop.call_soon(self._flush)

    def retry_now(self) -> None:
        """Cuts short the wait before the next try."""
        self._retry.set()
        self._retry = asyncio.Event()

    def stop(self) -> None:
        """Gives up on what is unsent. The server will offer those fires again."""
        self._is_stopped = True
        for call in self._calls:
            call.cancel()

    def _flush(self) -> None:
        self._is_scheduled = False
        while not self._is_stopped and len(self._calls) < _MAX_CALLS:
            if len(self._unsent) < (self._urgent_count if self._is_pacing else 1):
                break
            if not self._is_pacing:
                self._is_pacing = True
                self._loop.call_later(_PACE_SECONDS, self._end_pace)
            batch: list[Held] = []
            size = 0
            while self._unsent and len(batch) < _MAX_BATCH_ACKS and size < _MAX_BATCH_BYTES:
                batch.append(self._unsent.popleft())
                size += batch[-1].outcome.size
            call = spawn(self._send(batch))
            self._calls.add(call)
            call.add_done_callback(self._sent)

    def _end_pace(self) -> None:
        self._is_pacing = False
        self._flush()

    def _sent(self, call: asyncio.Task[None]) -> None:
        self._calls.discard(call)
        self._flush()
        if not self._unsent and not self._calls:
            self.idle.set()

    async def _send(self, batch: list[Held]) -> None:
        failures = 0
        while True:
            try:
                await self._link.call("Ack", _request(batch))
                break
            except TocsinError as error:
                if error.code == grpc.StatusCode.INVALID_ARGUMENT:
                    return await self._resend_refused(batch, error)
                self._reporter.report(error)
            await within(backoff_seconds(failures), self._retry)
            failures += 1
        for held in batch:
            self._on_acked(held)

    async def _resend_refused(self, batch: list[Held], error: TocsinError) -> None:
        """Halves a refused batch down to the ack at fault, and sends that without the part that was refused."""
        held = batch[0]
        fields = held.outcome.fields
        if len(batch) > 1:
            await self._send(batch[: len(batch) // 2])
            await self._send(batch[len(batch) // 2 :])
        elif "result" in fields:
            self._reporter.result_not_kept(held.fire, error)
            held.outcome = Outcome(held.outcome.succeeded, {name: fields[name] for name in fields.keys() - {"result"}})
            await self._send(batch)
        elif "retry_after" in fields:
            # The delay is out of range, which fails the attempt as any other mistake of a handler does.
            self._reporter.report(error)
            held.outcome = raised(error)
            await self._send(batch)
        else:
            self._reporter.report(error)
            self._on_acked(held)


def _request(batch: list[Held]) -> AckRequest:
    """It is made anew for each try, so that each ack answers the latest delivery."""
    request = AckRequest()
    add = request.acks.add
    for held in batch:
        held.redelivered = False
        fire, fields = held.fire, held.outcome.fields
        ack = add(fire_id=fire.id, attempt=fire.attempt, **fields)
        if "retry_after" in fields:
            ack.hand_backs = fire.hand_backs
    return request
