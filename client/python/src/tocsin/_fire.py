"""What a handler is given."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Literal

from tocsin._errors import TocsinError
from tocsin._values import Span, from_timestamp, from_value, to_timedelta
from tocsin.v1 import fire_pb2
from tocsin.v1.fire_service_pb2 import SubscribeResponse

Cause = Literal["schedule", "manual", "batch", "simulation", "backfill"]

_CAUSES: dict[int, Cause] = {
    fire_pb2.FIRE_CAUSE_MANUAL: "manual",
    fire_pb2.FIRE_CAUSE_BATCH: "batch",
    fire_pb2.FIRE_CAUSE_SIMULATION: "simulation",
    fire_pb2.FIRE_CAUSE_BACKFILL: "backfill",
}


class Cancellation(threading.Event):
    reason: TocsinError | None = None


@dataclass(frozen=True, slots=True)
class Deadline:
    """The claim that expired."""

    source: str
    claim_id: str
    run_id: str = ""
    from_manifest: bool = False
    payload: Any = None


@dataclass(frozen=True, slots=True)
class JobFire:
    """The job behind a fire, as it stood when the fire was made."""

    id: str
    revision: int = 1
    payload: Any = None
    missed_count: int = 0
    """The earlier occurrences that this fire stands for too."""
    cause: Cause = "schedule"
    mode: Literal["live", "test"] = "live"
    dry_run: bool = False
    """Report what the run would do, and do nothing. Only ever true for a handler that consented."""
    batch_id: str = ""
    timeout: timedelta | None = None


@dataclass(frozen=True, slots=True)
class Fire:
    """One delivery of something that came due. Either `deadline` or `job` is set."""

    id: str
    idempotency_key: str
    """Names the occurrence, also after a restore or a failover. Deduplicate by it."""
    topic: str
    scheduled_at: datetime
    fired_at: datetime
    attempt: int = 1
    hand_backs: int = 0
    error: str = ""
    """Why the last attempt failed."""
    traceparent: str = ""
    deadline: Deadline | None = None
    job: JobFire | None = None
    _cancelled: Cancellation = field(default_factory=Cancellation, init=False, repr=False, compare=False)

    @property
    def payload(self) -> Any:
        """The payload of its deadline or its job."""
        timer = self.deadline or self.job
        return timer.payload if timer else None

    @property
    def cancelled(self) -> bool:
        """The handler should stop: the server took the fire back, its job's timeout passed, or closing timed out."""
        return self._cancelled.is_set()

    def raise_if_cancelled(self) -> None:
        """Raises a TocsinError that says why. A handler that stops early must raise, since returning means done."""
        if self._cancelled.reason:
            raise self._cancelled.reason

    def wait_cancelled(self, timeout: Span | None = None) -> bool:
        """Blocks this thread until the fire is cancelled or the timeout passes, and returns `cancelled`."""
        return self._cancelled.wait(None if timeout is None else to_timedelta(timeout, "timeout").total_seconds())


Handler = Callable[[Fire], object]


def fires_in(response: SubscribeResponse) -> list[Fire]:
    """All of a message's fires in their order, the repeated ones written out."""
    repeats: dict[int, list[tuple[str, str, str]]] = {}
    for group in response.repeats:
        repeats.setdefault(group.after, []).extend(zip(group.ids, group.idempotency_keys, group.names, strict=True))
    fires = []
    for position, message in enumerate(response.fires):
        is_job = message.HasField("job")
        first = (message.id, message.idempotency_key, message.job.id if is_job else message.deadline.claim_id)
        shared = (
            message.topic,
            from_timestamp(message.scheduled_at),
            from_timestamp(message.fired_at),
            message.attempt,
            message.hand_backs,
            message.error,
            message.traceparent,
        )
        for fire_id, key, name in (first, *repeats.get(position, ())):
            if is_job:
                fires.append(Fire(fire_id, key, *shared, job=_job(message.job, name)))
            else:
                fires.append(Fire(fire_id, key, *shared, deadline=_deadline(message.deadline, name)))
    return fires


def _deadline(message: fire_pb2.Deadline, claim_id: str) -> Deadline:
    payload = from_value(message.payload) if message.HasField("payload") else None
    return Deadline(message.source, claim_id, message.run_id, message.from_manifest, payload)


def _job(message: fire_pb2.JobFire, job_id: str) -> JobFire:
    return JobFire(
        id=job_id,
        revision=message.revision,
        payload=from_value(message.payload) if message.HasField("payload") else None,
        missed_count=message.missed_count,
        cause=_CAUSES.get(message.cause, "schedule"),
        mode="live" if message.mode == fire_pb2.JOB_MODE_LIVE else "test",
        dry_run=message.dry_run,
        batch_id=message.batch_id,
        timeout=message.timeout.ToTimedelta() if message.HasField("timeout") else None,
    )
