"""The Python worker that the conformance suite drives. README.md in this folder gives its protocol."""

import asyncio
import contextlib
import json
import os
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from datetime import datetime, timedelta, timezone
from typing import Any

import tocsin

OPTIONS: dict[str, Any] = json.loads(sys.argv[1]) if len(sys.argv) > 1 else {}
POLL_SECONDS = 0.01

lock = threading.RLock()
released: set[str] = set()
postponed: set[str] = set()
counted: list[str] = []
first_start_ms = 0.0
closed = threading.Event()


def say(event: str, **fields: object) -> None:
    with lock:
        sys.stdout.write(json.dumps({"event": event, **fields}) + "\n")
        sys.stdout.flush()


def name_of(fire: tocsin.Fire) -> str:
    return fire.job.id if fire.job else fire.deadline.claim_id if fire.deadline else ""


def count(fire: tocsin.Fire) -> None:
    global first_start_ms
    with lock:
        first_start_ms = first_start_ms or time.time() * 1000
        counted.append(fire.idempotency_key)
        if len(counted) == OPTIONS.get("count"):
            say("counted", distinct=len(set(counted)), earliestMs=first_start_ms)
            counted.clear()
            first_start_ms = 0


def start(fire: tocsin.Fire, route: str) -> dict[str, Any]:
    """Announces the fire, and returns the order that its payload gives."""
    if OPTIONS.get("quiet"):
        count(fire)
        return {}
    say(
        "start",
        name=name_of(fire),
        attempt=fire.attempt,
        key=fire.idempotency_key,
        topic=fire.topic,
        payload=fire.payload,
        traceparent=fire.traceparent,
        dryRun=bool(fire.job and fire.job.dry_run),
        route=route,
    )
    order = fire.payload if isinstance(fire.payload, dict) else {}
    return order if fire.attempt < order.get("until", fire.attempt + 1) else {}


def obey(order: dict[str, Any], name: str) -> object:
    match order.get("do"):
        case "return":
            return order.get("value")
        case "throw":
            raise Exception(order["message"]) if order.get("message") else TimeoutError()
        case "panic":
            raise SystemExit(0)
        case "permanent":
            raise tocsin.PermanentError(order.get("message", ""), result=order.get("value"))
        case "later" if name not in postponed:
            postponed.add(name)
            raise tocsin.RetryLater(timedelta(milliseconds=order["ms"]))
        case "crash":
            os._exit(3)
        case "unkeepable":
            return object()
    return None


def blocking_handler(route: str) -> Callable[[tocsin.Fire], object]:
    def handle(fire: tocsin.Fire) -> object:
        order, name = start(fire, route), name_of(fire)
        while order.get("do") == "wait" and name not in released:
            if order.get("deaf"):
                time.sleep(POLL_SECONDS)
            elif fire.wait_cancelled(POLL_SECONDS):
                say("cancelled", name=name)
                fire.raise_if_cancelled()
        return obey(order, name)

    return handle


def async_handler(route: str) -> Callable[[tocsin.Fire], object]:
    async def handle(fire: tocsin.Fire) -> object:
        order, name = start(fire, route), name_of(fire)
        while order.get("do") == "wait" and name not in released:
            try:
                await asyncio.sleep(POLL_SECONDS)
            except asyncio.CancelledError:
                # asyncio.run waits for every task, so even a deaf one must end with the program.
                if closed.is_set():
                    raise
                if not order.get("deaf"):
                    say("cancelled", name=name)
                    raise
        return obey(order, name)

    return handle


def subscribe_arguments(handler: Callable[[str], Callable[[tocsin.Fire], object]]) -> dict[str, Any]:
    def routes(kind: str) -> dict[str, tocsin.Route]:
        consenting = OPTIONS.get("dryRunRoutes", [])
        return {name: tocsin.Route(handler(f"{kind}:{name}"), name in consenting) for name in OPTIONS.get(kind, [])}

    by_id, by_topic = routes("byId"), routes("byTopic")
    return {
        **({"by_id": by_id, "by_topic": by_topic} if by_id or by_topic else {"handler": handler("")}),
        "topics": OPTIONS.get("topics"),
        "concurrency": OPTIONS.get("concurrency", 10),
        "max_in_flight": OPTIONS.get("maxInFlight"),
        "ack_timeout": timedelta(milliseconds=OPTIONS.get("ackTimeoutMs", 30_000)),
        "close_timeout": timedelta(milliseconds=OPTIONS.get("closeTimeoutMs", 20_000)),
        "dry_runs": OPTIONS.get("dryRuns", False),
        "on_error": lambda error: say("error", message=str(error)),
    }


def span(milliseconds: int | None) -> timedelta | None:
    return None if milliseconds is None else timedelta(milliseconds=milliseconds)


def perform(command: dict[str, Any], client: Any, finish: Callable[[Any], Any]) -> dict[str, int]:
    if arm := command.get("arm"):
        since_epoch = span(arm.get("atMs"))
        claim = tocsin.Claim(
            arm["id"],
            expires_at=None if since_epoch is None else datetime.fromtimestamp(0, timezone.utc) + since_epoch,
            ttl=timedelta(seconds=arm["ttlSeconds"]) if "ttlSeconds" in arm else None,
            payload=arm.get("payload"),
        )
        call = client.arm(arm["source"], [claim], topic=arm.get("topic", ""), traceparent=arm.get("traceparent"))
        return {"armedCount": finish(call).armed_count}
    if cancel := command.get("cancel"):
        return {"cancelledCount": finish(client.cancel(cancel["source"], cancel.get("ids"))).cancelled_count}
    job = command["putJob"]
    call = client.put_job(
        job["id"],
        cron=job.get("cron"),
        every=span(job.get("everyMs")),
        payload=job.get("payload"),
        timeout=span(job.get("timeoutMs")),
        topic=job.get("topic", ""),
    )
    return {"revision": finish(call).revision}


def serve_input(client: Any, subscription: Any, finish: Callable[[Any], Any]) -> None:
    """`finish` turns what a method of either client returns into its result."""

    def announce() -> None:
        with contextlib.suppress(tocsin.TocsinError):
            finish(subscription.wait_ready())
            say("ready")

    def read() -> None:
        # A daemon thread that is blocked on sys.stdin would hold its lock while the interpreter shuts down.
        with open(0, encoding="utf-8", closefd=False) as lines:
            for command in map(json.loads, lines):
                if "release" in command:
                    released.add(command["release"])
                    continue
                try:
                    say("done", result=perform(command, client, finish))
                except (tocsin.TocsinError, TypeError, ValueError) as error:
                    say("failed", message=str(error))

    for work in (announce, read):
        threading.Thread(target=work, daemon=True).start()


def run_blocking() -> None:
    with tocsin.Client() as client:
        subscription = client.subscribe(**subscribe_arguments(blocking_handler))
        serve_input(client, subscription, lambda result: result)
        subscription.wait()


async def run_async() -> None:
    loop = asyncio.get_running_loop()

    def finish(call: Any) -> Any:
        future: Future[Any] = asyncio.run_coroutine_threadsafe(call, loop)
        return future.result()

    async with tocsin.AsyncClient() as client:
        subscription = client.subscribe(**subscribe_arguments(async_handler))
        serve_input(client, subscription, finish)
        await subscription.wait()
    closed.set()


if __name__ == "__main__":
    try:
        if OPTIONS.get("asyncio"):
            asyncio.run(run_async())
        else:
            run_blocking()
    except (tocsin.TocsinError, ValueError) as refusal:
        say("refused", message=str(refusal))
        sys.exit(1)
    say("closed")
