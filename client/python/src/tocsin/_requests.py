"""The arguments and results of arming, cancelling and putting jobs."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from datetime import datetime, timedelta
from typing import Any, TypeVar

from tocsin._values import Span, to_duration, to_payload, to_timedelta, to_timestamp
from tocsin.v1 import scheduler_service_pb2
from tocsin.v1.schedule_pb2 import AtSchedule, CronSchedule, EverySchedule, Schedule

T = TypeVar("T")


@dataclass(frozen=True)
class Claim:
    """Something that can expire. With neither `expires_at` nor `ttl`, the deadline that it had is removed."""

    id: str
    _: KW_ONLY
    expires_at: datetime | None = None
    """Wins over `ttl`."""
    ttl: Span | None = None
    """Rounded up to whole seconds."""
    ttl_from: datetime | None = None
    """Default: the time of arming."""
    payload: Any = None


@dataclass(frozen=True)
class SkippedClaim:
    claim_id: str
    reason: str
    """Either "no_deadline" or "invalid"."""
    message: str


@dataclass(frozen=True)
class ArmResult:
    armed_count: int
    unchanged_count: int
    moved_count: int
    removed_count: int
    withdrawn_count: int
    skipped_count: int
    skipped: list[SkippedClaim]


@dataclass(frozen=True)
class CancelResult:
    cancelled_count: int
    withdrawn_count: int


@dataclass(frozen=True)
class PutJobResult:
    action: str
    """One of "created", "updated", "unchanged", "renamed" and "already_ran"."""
    revision: int
    summary: str
    """The schedule in English."""
    next_fire_at: datetime | None


def claim_message(claim: Claim, field: str) -> scheduler_service_pb2.Claim:
    if not isinstance(claim, Claim):
        raise TypeError(f"{field}: pass a tocsin.Claim, not {type(claim).__name__}")
    ttl = None if claim.ttl is None else to_timedelta(claim.ttl, f"{field}.ttl")
    return scheduler_service_pb2.Claim(
        id=claim.id,
        expires_at=to_timestamp(claim.expires_at, f"{field}.expires_at"),
        ttl_seconds=None if ttl is None else -(-ttl // timedelta(seconds=1)),
        ttl_from=to_timestamp(claim.ttl_from, f"{field}.ttl_from"),
        payload=to_payload(claim.payload, f"{field}.payload"),
    )


def arm_result(response: scheduler_service_pb2.ArmResponse) -> ArmResult:
    no_deadline = scheduler_service_pb2.CLAIM_SKIP_REASON_NO_DEADLINE
    return ArmResult(
        armed_count=response.armed_count,
        unchanged_count=response.unchanged_count,
        moved_count=response.moved_count,
        removed_count=response.removed_count,
        withdrawn_count=response.withdrawn_count,
        skipped_count=response.skipped_count,
        skipped=[
            SkippedClaim(claim.claim_id, "no_deadline" if claim.reason == no_deadline else "invalid", claim.message)
            for claim in response.skipped
        ],
    )


def schedule_message(
    cron: str | None, every: Span | None, at: datetime | None, schedule: Schedule | None, timezone: str | None
) -> Schedule:
    if sum(kind is not None for kind in (cron, every, at, schedule)) != 1:
        raise ValueError("give exactly one of cron, every, at and schedule")
    message = Schedule(
        cron=None if cron is None else CronSchedule(expression=cron),
        every=None if every is None else EverySchedule(interval=to_duration(every, "every")),
        at=None if at is None else AtSchedule(time=to_timestamp(at, "at")),
    )
    if schedule is not None:
        message.CopyFrom(schedule)
    if timezone is not None:
        message.timezone = timezone
    return message


def choice(name: str | None, field: str, choices: Mapping[str, T]) -> T | None:
    if name is not None and name not in choices:
        raise ValueError(f"{field}: {name!r} is not valid; use one of {', '.join(choices)}")
    return None if name is None else choices[name]
