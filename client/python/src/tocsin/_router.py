"""Chooses the handler of each fire."""

import inspect
import random
from collections.abc import Mapping
from dataclasses import dataclass

import grpc

from tocsin._errors import RetryLater, TocsinError
from tocsin._fire import Fire, Handler
from tocsin._link import Link
from tocsin._outcome import Reporter
from tocsin._runner import NEEDS_ASYNC_CLIENT
from tocsin.v1.job_service_pb2 import GetJobRequest

_MAX_REPORTS = 1000


@dataclass(frozen=True)
class Route:
    """A job's handler. With `dry_runs`, it checks `fire.job.dry_run` and may be given dry runs."""

    handler: Handler
    dry_runs: bool = False


Routes = Mapping[str, Handler | Route]


def check_handler(handler: object, field: str, *, awaits: bool) -> None:
    if not callable(handler):
        raise TypeError(f"{field}: pass a function that takes the fire")
    if not awaits and inspect.iscoroutinefunction(handler):
        raise TypeError(NEEDS_ASYNC_CLIENT)


class Router:
    def __init__(self, by_id: Routes, by_topic: Routes, reporter: Reporter, *, awaits: bool) -> None:
        self._by_id = _table(by_id, "by_id", awaits)
        self._by_topic = _table(by_topic, "by_topic", awaits)
        self._reporter = reporter
        self._reported: set[str] = set()
        self.takes_dry_runs = any(route.dry_runs for route in (*self._by_id.values(), *self._by_topic.values()))

    def topics(self, listed: list[str] | None) -> list[str]:
        """An empty list means all."""
        if listed is None:
            listed = ["jobs"] if self._by_id else []
        elif not listed:
            return []
        return [*listed, *self._by_topic]

    def handler_for(self, fire: Fire) -> Handler:
        job = fire.job
        route = (self._by_id.get(job.id) or self._by_topic.get(fire.topic)) if job else None
        if job and route and (route.dry_runs or not job.dry_run):
            return route.handler
        # Whoever asked for a dry run is told that it went unanswered.
        if not (job and job.dry_run):
            self._report_unhandled(f'job "{job.id}"' if job else "deadlines", fire.topic)
        return _hand_back

    async def report_jobs_elsewhere(self, link: Link, topics: list[str]) -> None:
        """Such a job's handler would otherwise never run, with nothing to say why."""
        for job_id in self._by_id if topics else ():
            try:
                topic = (await link.call("GetJob", GetJobRequest(id=job_id))).job.topic
            except TocsinError:
                # A job may well be put after its worker starts.
                continue
            if topic not in topics:
                message = (
                    f'job "{job_id}" is on topic "{topic}", so its handler will not run; '
                    "add that to the subscription's topics"
                )
                self._reporter.report(TocsinError(message, grpc.StatusCode.FAILED_PRECONDITION), always=True)

    def _report_unhandled(self, subject: str, topic: str) -> None:
        message = (
            f'this process has no handler for {subject} on topic "{topic}", so it hands those fires back; '
            "add one, or give them a topic of their own"
        )
        if message not in self._reported and len(self._reported) < _MAX_REPORTS:
            self._reported.add(message)
            self._reporter.report(TocsinError(message, grpc.StatusCode.UNIMPLEMENTED), always=True)


def _table(routes: Routes, field: str, awaits: bool) -> dict[str, Route]:
    table = {name: entry if isinstance(entry, Route) else Route(entry) for name, entry in routes.items()}
    for name, route in table.items():
        check_handler(route.handler, f"{field}[{name!r}]", awaits=awaits)
    return table


async def _hand_back(fire: Fire) -> None:
    # Random, or two workers that were each sent the other's fire could be sent them the same way for ever.
    raise RetryLater(min(0.25 * (fire.hand_backs + 1), 30) * random.uniform(0.5, 1))
