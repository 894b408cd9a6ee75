"""What every client sends and routes: deadlines, jobs, dry runs, trace context and credentials."""

import json
from urllib.error import HTTPError

import pytest

from harness import PEM, TLS, Topic, saved

TRACE = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
PAST_MS = 1_600_000_000_123


def arm(worker, topic, **claim):
    return worker.ask(arm={"source": topic.name, "topic": topic.name} | claim)


def test_arms_and_cancels(work, topic):
    worker = work(topic)
    worker.wait("ready")
    assert arm(worker, topic, id="due", atMs=PAST_MS, traceparent=TRACE)["result"] == {"armedCount": 1}
    assert worker.wait("start", name="due")["traceparent"] == TRACE
    assert topic.finish("due")["scheduledAt"] == "2020-09-13T12:26:40.123Z"
    for name in "abc":
        assert arm(worker, topic, id=name, ttlSeconds=3600)["result"] == {"armedCount": 1}
    for ids, count in [({"ids": []}, 0), ({"ids": ["a"]}, 1), ({}, 2)]:
        assert worker.ask(cancel={"source": topic.name} | ids)["result"] == {"cancelledCount": count}


def test_whole_numbers_stay_whole_or_are_refused(work, topic):
    worker = work(topic)
    worker.wait("ready")
    payload = {"list": [42, -7, 0, 2.5, True, None, "42"], "most": 2**53 - 1}
    arm(worker, topic, id="fits", atMs=PAST_MS, payload=payload)
    # As text, since 42.0 equals 42.
    assert json.dumps(worker.wait("start")["payload"], sort_keys=True) == json.dumps(payload, sort_keys=True)
    for number in [2**53 + 3, -(2**62)]:
        payload = {"order": [number]}
        assert "order" in arm(worker, topic, id="large", atMs=PAST_MS, payload=payload)["message"]
        assert "order" in worker.ask(putJob={"id": topic.name, "cron": "0 0 1 1 *", "payload": payload})["message"]
    assert list(topic.fires()) == ["fits"]


def test_puts_jobs(work, topic):
    worker = work(topic)
    worker.wait("ready")
    job = {"id": topic.name, "topic": topic.name, "payload": {"to": "ops"}, "timeoutMs": 1500}
    for revision, (given, schedule) in enumerate(
        [
            ({"cron": "0 9 1 1 *"}, ("cron", "expression", "0 9 1 1 *")),
            ({"everyMs": 3_600_000}, ("every", "interval", "3600s")),
        ],
        1,
    ):
        assert worker.ask(putJob=job | given)["result"] == {"revision": revision}
        stored = topic.sidecar.call("JobService/GetJob", id=topic.name)["job"]
        kind, field, value = schedule
        assert stored["schedule"][kind][field] == value
        assert (stored["topic"], stored["payload"], stored["timeout"]) == (topic.name, {"to": "ops"}, "1.500s")
    assert worker.ask(putJob=job | {"cron": "61 * * * *"})["event"] == "failed"


def test_routes_by_id_before_topic_and_hands_back_the_rest(work, topic):
    other = Topic(topic.sidecar, f"{topic.name}-other")
    named, unnamed = other.put_job("named"), other.run_job("unnamed")
    topic.sidecar.call("JobService/RunJob", {"traceparent": TRACE}, id=named)
    stray = topic.run_job("stray")
    worker = work(topic, byId=[named], byTopic=[other.name])
    other.reach("DONE", named, unnamed)
    topic.until(lambda fires: fires[stray].get("handBacks"))
    assert stray in worker.wait("error")["message"]
    worker.close()
    routes = {start["name"]: (start["route"], start["traceparent"]) for start in worker.events("start")}
    assert routes == {named: (f"byId:{named}", TRACE), unnamed: (f"byTopic:{other.name}", "")}
    assert work(topic).wait("start", name=stray)["attempt"] == 1


def assert_no_dry_run(topic, job):
    with pytest.raises(HTTPError) as raised:
        topic.sidecar.call("JobService/SimulateJob", id=job)
    assert json.load(raised.value)["code"] == "failed_precondition"


def test_dry_runs_need_consent(work, topic):
    job = topic.put_job("report", payload={"do": "return", "value": "would send"})
    unwilling = work(topic)
    unwilling.wait("ready")
    assert_no_dry_run(topic, job)
    willing = work(topic, dryRuns=True)
    willing.wait("ready")
    assert topic.sidecar.call("JobService/SimulateJob", id=job)["fire"]["result"] == "would send"
    assert willing.wait("start")["dryRun"] is True
    assert unwilling.starts() == []


def test_each_route_consents_to_dry_runs_for_itself(work, topic):
    willing, unwilling = topic.put_job("willing"), topic.put_job("unwilling")
    worker = work(topic, byId=[willing, unwilling], dryRunRoutes=[willing])
    worker.wait("ready")
    assert_no_dry_run(topic, unwilling)
    topic.sidecar.call("JobService/SimulateJob", id=willing)
    worker.close()
    assert [(start["name"], start["dryRun"]) for start in worker.events("start")] == [(willing, True)]


def test_follows_a_rotating_token(work, own_topic, tmp_path):
    own_topic.sidecar.start("--token-file", saved(tmp_path / "server", "old"), *TLS)
    token_file = saved(tmp_path / "client", "\ufeff# ours\r\n\r\nold \r\nother\r\n")
    ca = saved(tmp_path / "ca", "\ufeff" + (PEM / "ca.crt").read_text().replace("\n", "\r\n"))
    worker = work(own_topic, {"TOCSIN_TOKEN_FILE": token_file, "TOCSIN_TOKEN": "no", "TOCSIN_TLS_CA": ca})
    worker.wait("ready")
    arm(worker, own_topic, id="later", ttlSeconds=1, payload={"do": "wait"})
    worker.wait("start")
    saved(tmp_path / "server", "new")
    worker.process.expect("revoked")
    saved(tmp_path / "client", "new")
    worker.release("later")
    # The file is read again within a second, and each refused call is a round trip.
    while arm(worker, own_topic, id="after", atMs=PAST_MS)["event"] == "failed":
        assert worker.answer_count < 20_000
    worker.wait("start", name="after")
    worker.close()


def test_shows_a_client_certificate(work, own_topic):
    own_topic.sidecar.start(*TLS, "--tls-client-ca", PEM / "ca.crt")
    trust = {"TOCSIN_TLS_CA": str(PEM / "ca.crt")}
    identity = {"TOCSIN_TLS_CLIENT_CERT": str(PEM / "client.crt"), "TOCSIN_TLS_CLIENT_KEY": str(PEM / "client.key")}
    nameless, known = work(own_topic, trust), work(own_topic, trust | identity)
    known.wait("ready")
    arm(known, own_topic, id="mutual", atMs=PAST_MS)
    known.wait("start", name="mutual")
    nameless.wait("error")
    assert nameless.events("ready") == []
