"""Every client extends and drains when a load balancer sends its calls to another replica than its stream."""

import json
import uuid

import pytest

from harness import HERE, Spawner, Topic, Worker, call
from test_conformance_outages import WAIT, assert_drains

pytestmark = pytest.mark.xdist_group("replicas")


class Replicas:
    """Stands in for a sidecar. The test's own calls go straight to a replica."""

    def __init__(self, process):
        self.process = process
        addresses = json.loads(process.expect("balancer"))
        self.balancer, self.address = addresses["balancer"], addresses["replica"]

    def call(self, method, **request):
        return call(self.address, method, **request)


@pytest.fixture(scope="module")
def replicas(tmp_path_factory):
    with Spawner(tmp_path_factory.mktemp("replicas")) as spawn:
        process = spawn(["node", HERE / "balanced-replicas.mjs"])
        yield Replicas(process)
        process.child.stdin.close()
        assert process.exit_code() == 0


@pytest.fixture
def topic(replicas):
    return Topic(replicas, f"topic-{uuid.uuid4().hex}")


@pytest.fixture
def work(language, spawn, replicas):
    return lambda topic, **settings: Worker(spawn, language, replicas.balancer, topics=[topic.name], **settings)


def test_extends_through_another_replica(work, topic, replicas):
    topic.arm(slow=WAIT)
    worker = work(topic, ackTimeoutMs=4500)
    worker.wait("start")
    replicas.process.cursor = len(replicas.process.lines)
    # Three come in each timeout.
    for _ in range(4):
        replicas.process.expect("/Extend")
    worker.release("slow")
    assert topic.finish("slow")["attempt"] == 1
    worker.close()
    assert (worker.starts(), worker.events("error", "cancelled")) == ([("slow", 1)], [])


def test_drains_through_another_replica(work, topic):
    assert_drains(work, topic)
