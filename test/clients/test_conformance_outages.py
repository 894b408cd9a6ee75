"""Every client loses nothing, and wastes no attempt, when it or its sidecar stops."""

import contextlib
import socket
import threading

import pytest

from harness import PATIENCE_SECONDS, Sidecar, Spawner, Topic, Worker

WAIT = {"do": "wait"}
NAMES = ["a", "b", "c", "d"]
LONGEST_SILENCE_SECONDS = 50


def test_outlives_a_sidecar_that_starts_late_and_restarts(work, own_topic):
    sidecar = own_topic.sidecar
    worker = work(own_topic)
    worker.wait("error")
    sidecar.start()
    own_topic.arm(before={})
    own_topic.finish("before")
    sidecar.process.child.terminate()
    assert sidecar.process.exit_code() == 0
    sidecar.start()
    own_topic.arm(after={})
    own_topic.finish("after")
    worker.close()
    assert worker.starts() == [("after", 1), ("before", 1)]


def test_pending_acks_and_running_handlers_outlive_a_killed_sidecar(work, own_topic):
    own_topic.sidecar.start()
    own_topic.arm(pending=WAIT, running=WAIT)
    worker = work(own_topic)
    worker.wait("start", count=2)
    own_topic.sidecar.process.kill()
    worker.wait("error")
    worker.release("pending")
    own_topic.sidecar.start()
    own_topic.finish("pending")
    own_topic.until(lambda fires: fires["running"]["attempt"] == 2)
    # Once this has started, the second delivery of the running fire has arrived too.
    own_topic.arm(marker={})
    worker.wait("start", name="marker")
    worker.release("running")
    own_topic.finish("running")
    worker.close()
    assert worker.starts() == [("marker", 1), ("pending", 1), ("running", 1)]


def test_the_fire_of_a_crashed_worker_is_run_by_the_next(work, topic):
    topic.arm(fatal={"do": "crash", "until": 2})
    assert work(topic).process.exit_code() == 3
    work(topic)
    assert topic.finish("fatal")["attempt"] == 2


def busy_worker(work, topic):
    """It runs one of the fires, whose name comes with it, and has the others queued."""
    topic.arm(**dict.fromkeys(NAMES, WAIT))
    worker = work(topic, concurrency=1, maxInFlight=10)
    topic.reach("DELIVERED", *NAMES)
    return worker, worker.wait("start")["name"]


def assert_each_runs_once(work, topic, first):
    second = work(topic)
    second.release(*NAMES)
    topic.reach("DONE", *NAMES)
    second.close()
    assert sorted(first.starts() + second.starts()) == [(name, 1) for name in NAMES]


def assert_drains(work, topic):
    worker, running = busy_worker(work, topic)
    worker.terminate()
    fires = topic.reach("WAITING", *(name for name in NAMES if name != running))
    assert fires[running]["state"] == "FIRE_STATE_DELIVERED"
    worker.release(running)
    worker.assert_closed()
    assert (worker.starts(), worker.events("error")) == ([(running, 1)], [])
    assert_each_runs_once(work, topic, worker)


def test_draining_finishes_what_runs_and_hands_back_the_rest(work, topic):
    assert_drains(work, topic)


def test_sigterm_to_worker_and_sidecar_at_once(work, own_topic):
    sidecar = own_topic.sidecar
    sidecar.start()
    worker, _ = busy_worker(work, own_topic)
    sidecar.process.child.terminate()
    worker.terminate()
    sidecar.process.expect("stopping")
    worker.release(*NAMES)
    worker.assert_closed()
    assert sidecar.process.exit_code() == 0
    sidecar.start()
    assert_each_runs_once(work, own_topic, worker)


def test_handlers_that_outlast_the_close_timeout_do_not_hold_the_process(work, topic):
    topic.arm(hearing=WAIT | {"until": 2}, deaf=WAIT | {"deaf": True, "until": 2})
    worker = work(topic, closeTimeoutMs=100)
    worker.wait("start", count=2)
    worker.close()
    assert "FIRE_STATE_DONE" not in {fire["state"] for fire in topic.fires().values()}
    work(topic)
    assert [fire["attempt"] for fire in topic.reach("DONE", "hearing", "deaf").values()] == [2, 2]


def test_closes_with_no_sidecar(work, own_topic):
    worker = work(own_topic)
    worker.wait("error")
    worker.close()


class Proxy:
    """Forwards connections on loopback, and can leave the callers of those that are open hearing nothing."""

    def __init__(self, address):
        host, port = address.split(":")
        self.target = (host, int(port))
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"
        self.pairs = []
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with contextlib.suppress(OSError):
            while True:
                pair = (self.listener.accept()[0], socket.create_connection(self.target))
                self.pairs.append(pair)
                for ends in [pair, pair[::-1]]:
                    threading.Thread(target=self.forward, args=ends, daemon=True).start()

    @staticmethod
    def forward(source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)

    def freeze(self):
        for _, to_sidecar in list(self.pairs):
            to_sidecar.shutdown(socket.SHUT_RDWR)

    def close(self):
        for end in [self.listener, *(end for pair in self.pairs for end in pair)]:
            end.close()


@pytest.fixture(scope="module")
def frozen(request, tmp_path_factory):
    """The topic and worker of each selected language, all frozen together so that they share the long wait."""
    languages = [item.callspec.params["language"] for item in request.session.items if "frozen" in item.fixturenames]
    folder = tmp_path_factory.mktemp("frozen")
    with Spawner(folder) as spawn:
        sidecar = Sidecar(spawn, folder / "store", manual_clock=False)
        sidecar.start()
        with contextlib.closing(Proxy(sidecar.address)) as proxy:
            workers = {name: Worker(spawn, name, proxy.address, topics=[name]) for name in languages}
            for worker in workers.values():
                worker.wait("ready")
            proxy.freeze()
            for name in languages:
                Topic(sidecar, name).arm(thawed={})
            yield {name: (Topic(sidecar, name), worker) for name, worker in workers.items()}


@pytest.mark.xdist_group("frozen")
def test_leaves_a_frozen_stream(frozen, language):
    topic, worker = frozen[language]
    worker.wait("start", name="thawed", patience=LONGEST_SILENCE_SECONDS + PATIENCE_SECONDS)
    topic.finish("thawed")
    worker.close()
    assert worker.events("error")
