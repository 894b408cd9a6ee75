import time

import grpc
import pytest

import tocsin
from harness import PEM, TLS, Worker, saved
from tocsin.v1.scheduler_service_pb2 import GetStatusRequest
from tocsin.v1.scheduler_service_pb2_grpc import SchedulerServiceStub


def test_a_token_in_plain_text(work, own_topic, tmp_path):
    own_topic.sidecar.start("--token-file", saved(tmp_path / "server", "s3cret"))
    bare, wrong, right = (work(own_topic, {"TOCSIN_TOKEN": token}) for token in ["", "wrong-s3cret", "s3cret\n"])
    bare.process.expect("needs a token")
    assert "s3cret" not in wrong.process.expect("is not accepted")
    right.wait("ready")


def test_trusts_only_its_authority(spawn, language, sidecar):
    sidecar.start(*TLS)
    for variables in [{}, {"TOCSIN_TLS_CA": str(PEM / "other-ca.crt")}]:
        worker = Worker(spawn, language, f"https://{sidecar.address}", variables)
        assert "certificate" in worker.wait("error")["message"].lower()


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"TOCSIN_TOKEN": "a s3cret"}, "TOCSIN_TOKEN: is not a token"),
        ({"TOCSIN_TOKEN_FILE": "s3cret"}, "TOCSIN_TOKEN_FILE: cannot be read"),
        ({"TOCSIN_TOKEN_FILE": "empty"}, "TOCSIN_TOKEN_FILE: holds no token"),
        ({"TOCSIN_TLS_CA": "empty"}, "TOCSIN_TLS_CA: holds no certificate"),
    ],
)
def test_explains_bad_credentials(sidecar, example, tmp_path, variables, message):
    saved(tmp_path / "empty", "\n")
    running = example(sidecar.address, **variables)
    assert message in running.last_words()
    assert "s3cret" not in "".join(running.lines)


def test_refuses_plain_text_when_given_an_authority(sidecar, example):
    assert "has no TLS" in example(f"http://{sidecar.address}", TOCSIN_TLS_CA=str(PEM / "ca.crt")).last_words()


def test_one_python_channel_follows_its_token_file(sidecar, tmp_path, monkeypatch):
    sidecar.start("--token-file", saved(tmp_path / "server", "new"), *TLS)
    token_file = saved(tmp_path / "client", "old")
    with tocsin.connect(sidecar.address, token_file=token_file, tls_ca_file=PEM / "ca.crt") as channel:
        get_status = SchedulerServiceStub(channel).GetStatus
        with pytest.raises(grpc.RpcError) as raised:
            get_status(GetStatusRequest(), timeout=60)
        assert raised.value.code() == grpc.StatusCode.UNAUTHENTICATED
        assert get_status(GetStatusRequest(), timeout=60, metadata=[("authorization", "Bearer new")]).manual_clock
        now = time.monotonic
        for seconds, text in [(2, "new"), (4, "")]:
            saved(tmp_path / "client", text)
            monkeypatch.setattr(time, "monotonic", lambda seconds=seconds: now() + seconds)
            assert get_status(GetStatusRequest(), timeout=60).manual_clock


def test_a_python_client_reads_its_tls_files_again(sidecar, tmp_path):
    sidecar.start(*TLS)
    ca_file = saved(tmp_path / "ca", (PEM / "other-ca.crt").read_text())
    with tocsin.Client(sidecar.address, tls_ca_file=ca_file) as client:
        for text in ["", (PEM / "ca.crt").read_text()]:
            with pytest.raises(tocsin.TocsinError, match=r"(?i)certificate"):
                client.cancel("source")
            saved(tmp_path / "ca", text)
        assert client.cancel("source").cancelled_count == 0
