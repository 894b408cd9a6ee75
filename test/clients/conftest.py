"""Real processes for the tests of the Python and Go clients. `.ci/run clients` installs the clients and runs these."""

import json
import os
import queue
import socket
import subprocess
import sys
import threading
import urllib.request
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
# This only catches a hang: no test is timed.
PATIENCE_SECONDS = 60


class Process:
    def __init__(self, command, **options):
        self.child = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)
        self.lines = queue.Queue()
        threading.Thread(target=self.read, daemon=True).start()

    def read(self):
        with self.child.stdout as lines:
            for line in lines:
                print(line, end="")
                self.lines.put(line)
        self.lines.put(None)

    def expect(self, text):
        """Waits for the next line that holds the text."""
        watchdog = threading.Timer(PATIENCE_SECONDS, self.child.kill)
        watchdog.start()
        found = next((line for line in iter(self.lines.get, None) if text in line), None)
        watchdog.cancel()
        assert found, f"{self.child.args} never printed {text!r}"
        return found

    def kill(self):
        self.child.kill()
        self.child.wait()


class Sidecar:
    """Keeps its address and store across restarts. Its clock is manual, so nothing fires before the test says."""

    def __init__(self, spawn, store):
        self.spawn = spawn
        self.store = store
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.address = f"127.0.0.1:{probe.getsockname()[1]}"

    def start(self, *more_flags):
        flags = ["--listen", self.address, "--store", self.store, "--manual-clock", "2030-01-01T00:00:00Z"]
        self.process = self.spawn(["node", ROOT / "dist/cli/main.js", "serve", *flags, *more_flags])
        self.process.expect("listening")

    def call(self, method, **request):
        url = f"http://{self.address}/tocsin.v1.{method}"
        post = urllib.request.Request(url, json.dumps(request).encode(), {"content-type": "application/json"})
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(post, timeout=PATIENCE_SECONDS) as reply:
            return json.load(reply)


@pytest.fixture
def spawn(tmp_path):
    processes = []

    def start(command, **variables):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("TOCSIN_")}
        processes.append(Process(command, cwd=tmp_path, env=inherited | variables))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()


@pytest.fixture
def sidecar(spawn, tmp_path):
    return Sidecar(spawn, tmp_path / "store")


@pytest.fixture(params=["python", "go"])
def example(request, spawn):
    is_go = request.param == "go"
    command = [os.environ["GO_EXAMPLE"]] if is_go else [sys.executable, ROOT / "client/python/example.py"]
    return lambda address, *flags, **variables: spawn([*command, *flags], TOCSIN_ADDRESS=address, **variables)
