"""The fires that a worker holds.

Each is queued, then runs in one of `concurrency` slots, then waits for its ack to be recorded, and only then is
forgotten. A fire that is delivered again at any of these stages joins the entry that is here, so it never runs twice at
once, and does not run again once it has succeeded.

A handler keeps its slot until it returns, even if the server has taken its fire back. Such a run is an orphan, and the
server takes its slot for a free one. It sends a fire on its last attempt only into a free slot, since a crash would
fail it in the queue. The worker cannot tell which fires those are, so it hands back any sent into an orphan's slot.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable

import grpc

from tocsin._acker import Acker, Held
from tocsin._errors import TocsinError
from tocsin._fire import Fire, Handler
from tocsin._link import Link, backoff_seconds
from tocsin._outcome import UNSTARTED, Outcome, Reporter, handed_back
from tocsin._runner import Run, Runner
from tocsin.v1.fire_service_pb2 import HeldFire


class Pool:
    def __init__(
        self,
        link: Link,
        reporter: Reporter,
        handler_for: Callable[[Fire], Handler],
        *,
        concurrency: int,
        max_in_flight: int,
        awaits: bool,
    ) -> None:
        self.acker = Acker(link, reporter, max_in_flight, self._acked)
        self._runner = Runner(self._finished, awaits=awaits)
        self._reporter = reporter
        self._handler_for = handler_for
        self._concurrency = concurrency
        self._held: dict[str, Held] = {}
        # By topic, in the order of their turns. A dropped fire stays until its turn, and is then passed over.
        self._queues: dict[str, deque[Held]] = {}
        self._orphans: set[Held] = set()
        self._queued = 0
        self._running = 0
        self._is_closing = False
        self._is_handing_back = False
        self._handlers_done = asyncio.Event()
        # Once closing: the deliveries that have been here since, and those that are still on their way.
        self._seen: set[tuple[str, int]] = set()
        self._expected: set[tuple[str, int]] = set()
        self._arrived = asyncio.Event()

    def extensible(self) -> list[Fire]:
        """A handler that ignores its timeout is left out, so that the server takes its fire back."""
        return [held.fire for held in self._held.values() if not (held.run and held.run.timed_out)]

    def receive(self, fires: list[Fire]) -> None:
        declined = 0
        for fire in fires:
            if held := self._held.get(fire.id):
                held.fire = fire
                held.redelivered = held.stage == "acking" or bool(held.run and held.run.reason)
                self._orphans.discard(held)
            elif self._orphans and self._was_sent_into_orphan_slot(fire, declined):
                declined += 1
                # With no delay the server would send it straight back.
                self._acknowledge(self._hold(fire), handed_back(backoff_seconds(fire.hand_backs)))
            else:
                self._enqueue(fire)
        if self._is_closing:
            self._note_arrivals(fires)
        self._start_handlers()

    def lose(self, delivery: Fire) -> None:
        """The server has taken this delivery back."""
        held = self._held.get(delivery.id)
        if not held or held.fire is not delivery:
            return
        self._disown(held)
        if held.run:
            held.run.cancel(TocsinError(f"the server took fire {delivery.id} back", grpc.StatusCode.ABORTED))

    def stream_ended(self) -> None:
        """The server offers the stream's fires to others. Running handlers may yet get theirs back."""
        self._queues.clear()
        for held in list(self._held.values()):
            self._disown(held)

    def finish_handlers(self) -> asyncio.Event:
        """Starts no more handlers. The event is set when none is running."""
        self._is_closing = True
        self._note_arrivals(held.fire for held in self._held.values())
        if not self._running:
            self._handlers_done.set()
        return self._handlers_done

    def cancel_handlers(self) -> None:
        for held in self._held.values():
            if held.run:
                held.run.cancel(TocsinError("the subscription was closed", grpc.StatusCode.CANCELLED))

    def expect(self, assigned: Iterable[HeldFire]) -> asyncio.Event:
        """After `finish_handlers`: the event is set when all of these deliveries have been here."""
        self._expected = {(fire.fire_id, fire.attempt) for fire in assigned} - self._seen
        self._arrived.clear()
        self._note_arrivals(())
        return self._arrived

    def hand_back(self) -> None:
        """Hands back the fires that have not started, and each that arrives afterwards."""
        self._is_handing_back = True
        while self._queued:
            self._acknowledge(self._dequeue(), UNSTARTED)

    def stop(self) -> None:
        self._is_closing = True
        self.cancel_handlers()
        self.acker.stop()
        self._runner.stop()

    def _note_arrivals(self, fires: Iterable[Fire]) -> None:
        deliveries = {(fire.id, fire.attempt) for fire in fires}
        self._seen |= deliveries
        self._expected -= deliveries
        if not self._expected:
            self._arrived.set()

    def _was_sent_into_orphan_slot(self, fire: Fire, declined: int) -> bool:
        """The server's count leaves out the orphans, and includes the fires just declined."""
        ahead = self._running + self._queued
        if ahead < self._concurrency or ahead - len(self._orphans) + declined >= self._concurrency:
            return False
        # A dry run has no attempt to lose, and is not offered again. A closing worker hands back with no delay.
        return not self._is_closing and not (fire.job and fire.job.dry_run)

    def _disown(self, held: Held) -> None:
        held.redelivered = False
        if held.stage == "running":
            self._orphans.add(held)
        elif held.stage == "queued":
            held.stage = "dropped"
            self._queued -= 1
            del self._held[held.fire.id]

    def _hold(self, fire: Fire) -> Held:
        held = self._held[fire.id] = Held(fire)
        return held

    def _enqueue(self, fire: Fire) -> None:
        held = self._hold(fire)
        if self._is_handing_back:
            self._acknowledge(held, UNSTARTED)
            return
        if fire.topic not in self._queues:
            self._queues[fire.topic] = deque()
        self._queues[fire.topic].append(held)
        self._queued += 1

    def _dequeue(self) -> Held:
        """Only while a fire is queued."""
        while True:
            topic = next(iter(self._queues))
            queue = self._queues.pop(topic)
            held = queue.popleft()
            if queue:
                self._queues[topic] = queue
            if held.stage == "queued":
                self._queued -= 1
                return held

    def _start_handlers(self) -> None:
        while self._queued and self._running < self._concurrency and not self._is_closing:
            held = self._dequeue()
            held.stage = "running"
            self._running += 1
            held.run = self._runner.start(self._handler_for(held.fire), held.fire)

    def _finished(self, run: Run, outcome: Outcome) -> None:
        held = self._held[run.fire.id]
        held.run = None
        self._running -= 1
        self._orphans.discard(held)
        if outcome.result_lost:
            self._reporter.result_not_kept(held.fire, outcome.result_lost)
        # A run that was told to stop does not speak for a delivery that came afterwards.
        if held.redelivered and not outcome.succeeded:
            self._enqueue(held.fire)
        else:
            self._acknowledge(held, outcome)
        self._start_handlers()
        if self._is_closing and not self._running:
            self._handlers_done.set()

    def _acknowledge(self, held: Held, outcome: Outcome) -> None:
        held.stage = "acking"
        held.outcome = outcome
        self.acker.add(held)

    def _acked(self, held: Held) -> None:
        if held.redelivered and not held.outcome.succeeded:
            self._enqueue(held.fire)
            self._start_handlers()
        else:
            del self._held[held.fire.id]
