"""The processes that the clients' tests drive: a sidecar, and the workers that workers/README.md describes."""

import json
import os
import socket
import subprocess
import sys
import threading
import urllib.request
from pathlib import Path

import tocsin
from tocsin.v1.fire_service_pb2 import WatchRequest
from tocsin.v1.fire_service_pb2_grpc import FireServiceStub

ROOT = Path(__file__).parents[2]
PEM = ROOT / "test/support/certificates"
TLS = ["--tls-cert", PEM / "server.crt", "--tls-key", PEM / "server.key"]
# This only catches a hang: no test is timed.
PATIENCE_SECONDS = float(os.environ.get("PATIENCE_SECONDS", "60"))
PAST = "2020-01-01T00:00:00Z"

HERE = Path(__file__).parent
WORKERS = {
    "typescript": lambda: ["node", HERE / "workers/worker.mjs"],
    "python": lambda: [sys.executable, HERE / "workers/worker.py"],
    "asyncio": lambda: [sys.executable, HERE / "workers/worker.py"],
    "go": lambda: [os.environ["GO_WORKER"]],
}


def saved(path, text):
    """Replaces the file in one step, so that no reader sees half of it."""
    draft = path.with_suffix(".draft")
    draft.write_bytes(text.encode())
    return str(draft.replace(path))


def call(address, method, headers=None, **request):
    url = f"http://{address}/tocsin.v1.{method}"
    headers = {"content-type": "application/json"} | (headers or {})
    post = urllib.request.Request(url, json.dumps(request).encode(), headers)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(post, timeout=PATIENCE_SECONDS) as reply:
        return json.load(reply)


class Process:
    def __init__(self, command, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        self.child = subprocess.Popen(command, encoding="utf-8", **pipes, **options)
        self.lines = []
        self.cursor = 0
        self.has_ended = False
        self.changed = threading.Condition()
        self.reader = threading.Thread(target=self.read, daemon=True)
        self.reader.start()

    def read(self):
        with self.child.stdout as lines:
            for line in lines:
                print(f"[{self.child.pid}] {line[:500].rstrip()}")
                with self.changed:
                    self.lines.append(line)
                    self.changed.notify_all()
        with self.changed:
            self.has_ended = True
            self.changed.notify_all()

    def until(self, find, what, patience=PATIENCE_SECONDS):
        with self.changed:
            self.changed.wait_for(lambda: find() or self.has_ended, patience)
            found = find()
        assert found, f"{self.child.args} never printed {what}"
        return found

    def expect(self, text):
        """Waits for the next line that holds the text."""

        def ends():
            return [end for end, line in enumerate(self.lines, 1) if end > self.cursor and text in line]

        self.cursor = self.until(ends, repr(text))[0]
        return self.lines[self.cursor - 1]

    def exit_code(self):
        """Waits for the exit, and for the last of the output."""
        code = self.child.wait(PATIENCE_SECONDS)
        self.reader.join()
        return code

    def last_words(self):
        """The last line of a process that fails."""
        assert self.exit_code() == 1
        return self.lines[-1]

    def kill(self):
        self.child.kill()
        self.exit_code()
        self.child.stdin.close()


class Spawner:
    """Starts processes in a folder, and ends them all when its block is left."""

    def __init__(self, folder):
        self.folder = folder
        self.processes = []

    def __call__(self, command, **variables):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("TOCSIN_")}
        # Go's race detector would otherwise sleep for a second at each exit.
        environment = inherited | {"GORACE": "atexit_sleep_ms=0"} | variables
        self.processes.append(Process(command, cwd=self.folder, env=environment))
        return self.processes[-1]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.kill()
        for process in self.processes:
            output = "".join(process.lines)
            assert "DATA RACE" not in output, output


class Sidecar:
    """Keeps its address and store across restarts. On a manual clock, nothing fires before the test says."""

    def __init__(self, spawn, store, manual_clock=True):
        self.spawn = spawn
        self.flags = ["--store", store, *(["--manual-clock", "2030-01-01T00:00:00Z"] if manual_clock else [])]
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.address = f"127.0.0.1:{probe.getsockname()[1]}"

    def start(self, *more_flags):
        command = ["node", ROOT / "dist/cli/main.js", "serve", "--listen", self.address]
        self.process = self.spawn([*command, *self.flags, *more_flags])
        self.process.expect("listening")

    def call(self, method, headers=None, **request):
        return call(self.address, method, headers, **request)


class Topic:
    """One test's share of a sidecar. Its name is also the source of its deadlines."""

    def __init__(self, sidecar, name):
        self.sidecar = sidecar
        self.name = name

    def arm(self, **payloads):
        """Makes a fire now for each claim id."""
        claims = [{"id": claim, "expiresAt": PAST, "payload": payload} for claim, payload in payloads.items()]
        self.sidecar.call("SchedulerService/Arm", topic=self.name, bundles=[{"source": self.name, "claims": claims}])

    def put_job(self, suffix, **fields):
        """Stores a job that runs only by hand, and returns its id."""
        job = {"id": f"{self.name}-{suffix}", "topic": self.name, "schedule": {"at": {"time": "2999-01-01T00:00:00Z"}}}
        return self.sidecar.call("JobService/PutJob", job=job | fields)["job"]["id"]

    def run_job(self, suffix, **fields):
        job_id = self.put_job(suffix, **fields)
        self.sidecar.call("JobService/RunJob", id=job_id)
        return job_id

    def fires(self):
        """By the id of their claim or job."""
        fires = self.sidecar.call("FireService/ListFires", topic=self.name, pageSize=1000).get("fires", [])
        return {fire["job"]["id"] if "job" in fire else fire["deadline"]["claimId"]: fire for fire in fires}

    def until(self, holds):
        """Looks at the fires after each change to them, and returns them once the condition holds."""
        with tocsin.connect(self.sidecar.address) as channel:
            request = WatchRequest(topics=[self.name])
            changes = FireServiceStub(channel).Watch(request, timeout=PATIENCE_SECONDS, wait_for_ready=True)
            try:
                return next(fires for _ in changes if holds(fires := self.fires()))
            except Exception as error:
                raise AssertionError(f"the fires stayed at {self.fires()}") from error

    def reach(self, state, *names):
        state = f"FIRE_STATE_{state}"
        return self.until(lambda fires: all(fires.get(name, {}).get("state") == state for name in names))

    def finish(self, name, state="DONE"):
        return self.reach(state, name)[name]


class Worker:
    def __init__(self, spawn, language, address, variables=None, **settings):
        argument = json.dumps(settings | ({"asyncio": True} if language == "asyncio" else {}))
        self.process = spawn([*WORKERS[language](), argument], TOCSIN_ADDRESS=address, **(variables or {}))
        self.answer_count = 0

    def events(self, *kinds, **fields):
        """Those printed so far."""
        events = [json.loads(line) for line in self.process.lines if line.startswith("{")]
        return [event for event in events if event["event"] in kinds and fields.items() <= event.items()]

    def wait(self, *kinds, count=1, patience=PATIENCE_SECONDS, **fields):
        """Waits until there are that many such events, and returns the last of that many."""
        what = f"{count} of {kinds} with {fields}"
        return self.process.until(lambda: self.events(*kinds, **fields)[count - 1 :], what, patience)[0]

    def starts(self):
        return sorted((event["name"], event["attempt"]) for event in self.events("start"))

    def send(self, **command):
        print(json.dumps(command), file=self.process.child.stdin, flush=True)

    def release(self, *names):
        for name in names:
            self.send(release=name)

    def ask(self, **command):
        self.send(**command)
        self.answer_count += 1
        return self.wait("done", "failed", count=self.answer_count)

    def terminate(self):
        self.process.child.terminate()

    def assert_closed(self):
        self.wait("closed")
        assert self.process.exit_code() == 0

    def close(self):
        self.terminate()
        self.assert_closed()
