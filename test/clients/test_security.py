import time
from pathlib import Path

import grpc
import pytest

import tocsin
from tocsin.v1.scheduler_service_pb2 import GetStatusRequest
from tocsin.v1.scheduler_service_pb2_grpc import SchedulerServiceStub

PEM = Path(__file__).parents[1] / "support/certificates"
TLS = ["--tls-cert", PEM / "server.crt", "--tls-key", PEM / "server.key"]


def saved(path, text):
    draft = path.with_suffix(".draft")
    draft.write_bytes(text.encode())
    return str(draft.replace(path))


def test_a_token_in_plain_text(sidecar, example, tmp_path):
    sidecar.start("--token-file", saved(tmp_path / "server", "s3cret"))
    example(sidecar.address).expect("needs a token")
    assert "s3cret" not in example(sidecar.address, TOCSIN_TOKEN="wrong-s3cret").expect("is not accepted")
    example(sidecar.address, TOCSIN_TOKEN="s3cret\n").expect("subscribed")


def test_a_subscriber_outlives_a_rotation_over_tls(sidecar, example, tmp_path):
    sidecar.start("--token-file", saved(tmp_path / "server", "old"), *TLS)
    token_file = saved(tmp_path / "client", "\ufeff# ours\r\n\r\nold \r\nother\r\n")
    ca = saved(tmp_path / "ca", "\ufeff" + (PEM / "ca.crt").read_text().replace("\n", "\r\n"))
    running = example(f"https://{sidecar.address}", TOCSIN_TOKEN_FILE=token_file, TOCSIN_TOKEN="no", TOCSIN_TLS_CA=ca)
    running.expect("subscribed")
    saved(tmp_path / "server", "new")
    running.expect("revoked")
    saved(tmp_path / "client", "new")
    running.expect("subscribed")


def test_trusts_only_its_authority(sidecar, example):
    sidecar.start(*TLS)
    example(sidecar.address, TOCSIN_TLS_CA=str(PEM / "ca.crt")).expect("subscribed")
    for variables in [{}, {"TOCSIN_TLS_CA": str(PEM / "other-ca.crt")}]:
        assert "certificate" in example(f"https://{sidecar.address}", **variables).expect("reconnecting").lower()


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
    assert "s3cret" not in running.expect(message)
    assert running.child.wait() == 1


def test_refuses_plain_text_when_given_an_authority(sidecar, example):
    example(f"http://{sidecar.address}", TOCSIN_TLS_CA=str(PEM / "ca.crt")).expect("has no TLS")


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
