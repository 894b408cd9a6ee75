"""What only Python can get wrong: a handler of the other kind, signals, and the ways of closing."""

import asyncio
import queue
import signal
import subprocess
import sys
from datetime import timedelta

import pytest

import tocsin
from tocsin.v1.fire_pb2 import FIRE_STATE_DONE
from tocsin.v1.fire_service_pb2 import ListFiresRequest
from tocsin.v1.fire_service_pb2_grpc import FireServiceStub

DUE = [tocsin.Claim("due", ttl=0)]


async def answer(_fire):
    return "ran"


def generate(_fire):
    yield


def fires_of(topic):
    with tocsin.connect(topic.sidecar.address) as channel:
        fires = FireServiceStub(channel).ListFires(ListFiresRequest(), timeout=30).fires
    return [fire for fire in fires if fire.topic == topic.name]


def only_fire(topic):
    [fire] = fires_of(topic)
    return fire


def test_the_blocking_client_refuses_an_async_handler(topic):
    with tocsin.Client(topic.sidecar.address) as client, pytest.raises(TypeError, match="AsyncClient"):
        client.subscribe(answer)


@pytest.mark.parametrize(("hidden", "message"), [(answer, "AsyncClient"), (generate, "generator")])
def test_work_that_has_not_run_is_a_failure(topic, hidden, message):
    started = queue.SimpleQueue()
    with tocsin.Client(topic.sidecar.address) as client:
        client.subscribe(lambda fire: started.put(fire) or hidden(fire), topics=[topic.name])
        client.arm(topic.name, DUE, topic=topic.name)
        started.get(timeout=30)
    fire = only_fire(topic)
    assert fire.state != FIRE_STATE_DONE
    assert message in fire.error


@pytest.mark.parametrize("handler", [lambda _: "ran", answer], ids=["blocking", "hidden-async"])
def test_the_async_client_runs_a_plain_function(topic, handler):
    started = queue.SimpleQueue()

    async def main():
        async with tocsin.AsyncClient(topic.sidecar.address) as client:
            client.subscribe(lambda fire: started.put(fire) or handler(fire), topics=[topic.name])
            await client.arm(topic.name, DUE, topic=topic.name)
            await asyncio.to_thread(started.get, timeout=30)

    asyncio.run(main())
    assert only_fire(topic).result.string_value == "ran"


def test_an_ack_that_is_refused_holds_up_none_of_its_batch(topic):
    names, errors = [f"c{index}" for index in range(7)], []

    async def main():
        # The handlers end together, so their acks share a call.
        started, together = [], asyncio.Event()

        async def handle(fire):
            started.append(fire)
            if len(started) == len(names):
                together.set()
            await together.wait()
            if fire.deadline.claim_id == "c4":
                raise tocsin.RetryLater(timedelta(days=20_000))

        async with tocsin.AsyncClient(topic.sidecar.address) as client:
            client.subscribe(handle, topics=[topic.name], concurrency=len(names), on_error=errors.append)
            await client.arm(topic.name, [tocsin.Claim(name, ttl=0) for name in names], topic=topic.name)
            await asyncio.wait_for(together.wait(), 30)

    asyncio.run(main())
    [unfinished] = [fire for fire in fires_of(topic) if fire.state != FIRE_STATE_DONE]
    assert unfinished.deadline.claim_id == "c4"
    assert "retryAfter" in unfinished.error
    assert [error.code.name for error in errors] == ["INVALID_ARGUMENT"]


def test_a_handler_may_close_its_client(topic):
    with tocsin.Client(topic.sidecar.address) as client:
        client.arm(topic.name, DUE, topic=topic.name)
        client.subscribe(lambda _: client.close(), topics=[topic.name]).wait()
    assert only_fire(topic).state == FIRE_STATE_DONE


def test_a_programs_own_signal_handler_is_left_alone(topic):
    heard = []

    def handle(_fire):
        heard.append(signal.getsignal(signal.SIGTERM))
        client.close()

    before = signal.signal(signal.SIGTERM, print)
    try:
        with tocsin.Client(topic.sidecar.address) as client:
            client.arm(topic.name, DUE, topic=topic.name)
            client.subscribe(handle, topics=[topic.name]).wait()
    finally:
        after = signal.signal(signal.SIGTERM, before)
    assert [*heard, after] == [print, print]


def test_the_end_of_the_program_drains(topic):
    program = """
import sys, threading, time, tocsin
started = threading.Event()
client = tocsin.Client(sys.argv[1])
client.arm(sys.argv[2], [tocsin.Claim("due", ttl=0)], topic=sys.argv[2])
client.subscribe(lambda _: started.set() or threading.main_thread().join() or time.sleep(0.2), topics=[sys.argv[2]])
started.wait()
"""
    subprocess.run([sys.executable, "-c", program, topic.sidecar.address, topic.name], check=True, timeout=60)
    assert only_fire(topic).state == FIRE_STATE_DONE
