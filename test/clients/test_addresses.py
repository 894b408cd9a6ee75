import json
from pathlib import Path
from urllib.parse import unquote

import pytest

from harness import Worker
from tocsin._address import grpc_target, uses_tls

# The TypeScript and Go tests read these too.
CASES = json.loads((Path(__file__).parents[1] / "vectors/addresses.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("case", CASES["tcp"], ids=str)
def test_tcp(case):
    assert grpc_target(case["address"]) == f"dns:///{case['hostPort']}"
    assert uses_tls(case["address"], has_ca=False) == case["tls"]


@pytest.mark.parametrize("case", CASES["unix"], ids=str)
def test_unix(case):
    assert unquote(grpc_target(case["address"])) == f"unix://{Path(case['path']).absolute()}"


@pytest.mark.parametrize("address", CASES["invalid"])
def test_invalid(address):
    with pytest.raises(ValueError, match="use HOST:PORT"):
        grpc_target(address)


@pytest.mark.parametrize("address", CASES["withPassword"])
def test_password_is_not_repeated(address):
    with pytest.raises(ValueError, match=r"^(?!.*secret).*password"):
        grpc_target(address)


def test_a_worker_reaches_a_socket_file(spawn, language, sidecar):
    sidecar.address = "unix:a b#%41?.sock"
    sidecar.start()
    Worker(spawn, language, sidecar.address).wait("ready")
