"""Fixtures for the tests of the clients. `.ci/run clients` installs the clients and runs these."""

import os
import sys
import uuid

import pytest

from harness import ROOT, WORKERS, Sidecar, Spawner, Topic, Worker


def pytest_configure(config):
    config.addinivalue_line("markers", "xdist_group: tests that must share one process")


@pytest.fixture
def spawn(tmp_path):
    with Spawner(tmp_path) as spawner:
        yield spawner


@pytest.fixture
def sidecar(spawn, tmp_path):
    return Sidecar(spawn, tmp_path / "store")


@pytest.fixture(scope="session")
def shared_sidecar(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shared")
    with Spawner(folder) as spawner:
        shared = Sidecar(spawner, folder / "store", manual_clock=False)
        shared.start()
        yield shared


@pytest.fixture
def topic(shared_sidecar):
    return Topic(shared_sidecar, f"topic-{uuid.uuid4().hex}")


@pytest.fixture
def own_topic(spawn, tmp_path):
    """On a sidecar that the test starts, and may stop."""
    return Topic(Sidecar(spawn, tmp_path / "store", manual_clock=False), "own")


@pytest.fixture(params=WORKERS)
def language(request):
    return request.param


@pytest.fixture
def work(language, spawn):
    def start(topic, variables=None, **settings):
        return Worker(spawn, language, topic.sidecar.address, variables, **{"topics": [topic.name]} | settings)

    return start


@pytest.fixture(params=["python", "go"])
def example(request, spawn):
    is_go = request.param == "go"
    command = [os.environ["GO_EXAMPLE"]] if is_go else [sys.executable, "-u", ROOT / "client/python/example.py"]
    return lambda address, **variables: spawn(command, TOCSIN_ADDRESS=address, **variables)
