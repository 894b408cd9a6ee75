import importlib
from pathlib import Path

import grpc
import pytest

import tocsin
from tocsin._address import grpc_target
from tocsin.v1.scheduler_service_pb2 import GetStatusRequest
from tocsin.v1.scheduler_service_pb2_grpc import SchedulerServiceStub


@pytest.mark.parametrize(
    ("address", "variable", "target"),
    [
        (None, "", "dns:///127.0.0.1:7446"),
        (None, "localhost:1\r\n", "dns:///localhost:1"),
        ("[::1]:2", "localhost:1", "dns:///[::1]:2"),
        ("HTTP://localhost:3/", "", "dns:///localhost:3"),
        ("unix:///run/a b#.sock", "", "unix:///run/a%20b%23.sock"),
    ],
)
def test_target(monkeypatch, address, variable, target):
    monkeypatch.setenv("TOCSIN_ADDRESS", variable)
    assert grpc_target(address) == target


def test_every_proto_is_installed_with_types():
    protos = list((Path(__file__).parents[2] / "proto/tocsin/v1").glob("*.proto"))
    assert protos
    assert Path(tocsin.__file__).with_name("py.typed").exists()
    for proto in protos:
        for suffix in ["pb2", "pb2_grpc"]:
            module = importlib.import_module(f"tocsin.v1.{proto.stem}_{suffix}")
            assert Path(module.__file__).with_suffix(".pyi").exists()


def test_one_channel_outlives_a_restart(sidecar):
    with tocsin.connect(sidecar.address) as channel:
        get_status = SchedulerServiceStub(channel).GetStatus
        for _ in range(2):
            sidecar.start()
            assert get_status(GetStatusRequest(), wait_for_ready=True, timeout=60).manual_clock
            sidecar.process.kill()
            with pytest.raises(grpc.RpcError) as raised:
                get_status(GetStatusRequest(), timeout=60)
            assert raised.value.code() == grpc.StatusCode.UNAVAILABLE
