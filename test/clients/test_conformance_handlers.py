"""What every client makes of its handler's outcomes, and when it starts and stops one."""

WAIT = {"do": "wait"}


def test_keeps_results(work, topic):
    values = {"object": {"a": [1, 2.5, None, "é"]}, "zero": 0, "false": False, "text": ""}
    topic.arm(nothing={}, **{name: {"do": "return", "value": value} for name, value in values.items()})
    worker = work(topic)
    fires = topic.reach("DONE", "nothing", *values)
    worker.close()
    assert {name: fire["result"] for name, fire in fires.items() if "result" in fire} == values
    assert worker.starts() == sorted((name, 1) for name in fires)
    for start in worker.events("start"):
        assert (start["key"], start["topic"]) == (fires[start["name"]]["idempotencyKey"], topic.name)
    assert worker.events("error") == []


def test_any_error_or_panic_fails_the_attempt(work, topic):
    orders = {
        "worded": {"do": "throw", "message": "the disk is full"},
        "empty": {"do": "throw", "message": ""},
        "long": {"do": "throw", "message": "é" * 20_000},
        "panic": {"do": "panic"},
    }
    topic.arm(**{name: order | {"until": 2} for name, order in orders.items()})
    worker = work(topic, concurrency=1)
    fires = topic.reach("DONE", *orders)
    worker.close()
    assert worker.starts() == sorted((name, attempt) for name in orders for attempt in [1, 2])
    errors = {name: fire["failedAttempts"][0]["error"] for name, fire in fires.items()}
    assert all(errors.values())
    assert "the disk is full" in errors["worded"]
    assert "éé" in errors["long"]


def test_a_permanent_error_fails_the_fire_at_once(work, topic):
    topic.arm(hook={"do": "permanent", "message": "no such hook", "value": {"status": 410}})
    work(topic)
    fire = topic.finish("hook", "FAILED")
    assert (fire["attempt"], fire["result"]) == (1, {"status": 410})
    assert "no such hook" in fire["error"]


def test_retry_later_uses_no_attempt(work, topic):
    topic.arm(soon={"do": "later", "ms": 50}, now={"do": "later", "ms": 0}, far={"do": "later", "ms": 3_600_000})
    worker = work(topic)
    topic.until(lambda fires: "retryAt" in fires.get("far", {}))
    fires = topic.reach("DONE", "soon", "now")
    worker.close()
    assert worker.starts() == [("far", 1), ("now", 1), ("now", 1), ("soon", 1), ("soon", 1)]
    assert [fire["handBacks"] for fire in fires.values()] == [1, 1, 1]


def test_a_result_that_cannot_be_kept_is_reported_and_its_fire_is_done(work, topic):
    topic.arm(odd={"do": "unkeepable"}, plain={"do": "return", "value": 1})
    worker = work(topic)
    fires = topic.reach("DONE", "odd", "plain")
    assert [(fires[name]["attempt"], fires[name].get("result")) for name in ["odd", "plain"]] == [(1, None), (1, 1)]
    assert "result" in worker.wait("error")["message"]


def test_runs_as_many_handlers_as_its_concurrency_and_no_more(work, topic):
    names = [f"n{number}" for number in range(6)]
    topic.arm(**dict.fromkeys(names, WAIT))
    worker = work(topic, concurrency=3, maxInFlight=5)
    first = worker.wait("start", count=3)["name"]
    # A round trip gives a fourth handler the time to start, if it is wrongly allowed to.
    worker.ask(cancel={"source": "nobody"})
    assert len(worker.starts()) == 3
    assert sum(fire["state"] == "FIRE_STATE_DELIVERED" for fire in topic.fires().values()) == 5
    worker.release(first)
    topic.finish(first)
    worker.wait("start", count=4)
    assert len(worker.starts()) == 4
    worker.release(*(name for name in names if name != first))
    topic.reach("DONE", *names)


def test_a_burst_runs_each_fire_once_under_its_own_name(work, topic):
    claims = [{"id": f"n{number}", "ttlSeconds": 1} for number in range(300)]
    worker = work(topic)
    topic.sidecar.call("SchedulerService/Arm", topic=topic.name, bundles=[{"source": topic.name, "claims": claims}])
    worker.wait("start", count=len(claims))
    worker.close()
    fires = topic.fires()
    assert {fire["state"] for fire in fires.values()} == {"FIRE_STATE_DONE"}
    started = sorted((start["name"], start["key"]) for start in worker.events("start"))
    assert started == sorted((name, fire["idempotencyKey"]) for name, fire in fires.items())


def test_running_and_queued_fires_outlast_the_ack_timeout(work, topic):
    topic.arm(a=WAIT, b=WAIT)
    worker = work(topic, concurrency=1, ackTimeoutMs=3000)
    topic.reach("DELIVERED", "a", "b")
    # The sidecar's own clock tells when two timeouts have passed.
    timer = {"source": topic.name, "claims": [{"id": "timer", "ttlSeconds": 6}]}
    topic.sidecar.call("SchedulerService/Arm", topic=topic.name, bundles=[timer])
    topic.until(lambda fires: "timer" in fires)
    worker.release("a", "b")
    fires = topic.reach("DONE", "a", "b", "timer")
    worker.close()
    assert [fire["attempt"] for fire in fires.values()] == [1, 1, 1]
    assert worker.starts() == [("a", 1), ("b", 1), ("timer", 1)]


def test_a_jobs_timeout_cancels_its_handler(work, topic):
    job = topic.run_job("slow", payload=WAIT, timeout="0.1s", maxAttempts=1)
    work(topic).wait("cancelled", name=job)
    assert topic.finish(job, "FAILED")["error"]


def test_a_handler_that_ignores_its_timeout_loses_its_fire(work, topic):
    job = topic.run_job("deaf", payload=WAIT | {"deaf": True}, timeout="0.1s", maxAttempts=1)
    worker = work(topic, ackTimeoutMs=600)
    worker.wait("start")
    assert topic.finish(job, "FAILED")["attempt"] == 1


def test_a_fire_that_is_sent_into_the_slot_of_a_lost_one_is_handed_back(work, topic):
    topic.arm(stuck=WAIT | {"deaf": True}, witness=WAIT)
    worker = work(topic, concurrency=2, ackTimeoutMs=3000)
    worker.wait("start", count=2)
    topic.sidecar.call("FireService/Ack", acks=[{"fireId": fire["id"]} for fire in topic.fires().values()])
    # One extension tells the worker of both.
    worker.wait("cancelled", name="witness")
    topic.arm(busy=WAIT)
    worker.wait("start", name="busy")
    once = topic.run_job("once", maxAttempts=1)
    topic.until(lambda fires: fires.get(once, {}).get("handBacks"))
    worker.release("stuck", "busy")
    assert topic.finish(once)["attempt"] == 1
    worker.close()
    assert worker.starts() == [("busy", 1), ("stuck", 1), (once, 1), ("witness", 1)]


def test_a_lost_fire_cancels_its_handler(work, topic):
    topic.arm(taken=WAIT)
    worker = work(topic, ackTimeoutMs=1500)
    worker.wait("start")
    topic.sidecar.call("FireService/Ack", acks=[{"fireId": topic.fires()["taken"]["id"], "result": "elsewhere"}])
    worker.wait("cancelled", name="taken")
    worker.close()
    assert topic.finish("taken")["result"] == "elsewhere"


def test_options_that_can_never_work_are_refused(work, topic):
    worker = work(topic, topics=[f"t{number}" for number in range(101)])
    assert "topics" in worker.wait("refused")["message"]
    assert worker.process.exit_code() == 1
