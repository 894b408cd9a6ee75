from collections.abc import Mapping

import grpc

from tocsin._address import grpc_target

_OPTIONS: dict[str, int | str] = {
    "grpc.keepalive_time_ms": 10_000,
    "grpc.keepalive_timeout_ms": 10_000,
    # This, not the keepalive timeout, is what grpcio waits for the answer to a ping.
    "grpc.http2.ping_timeout_ms": 10_000,
    # A subscriber may send nothing for days, and grpcio would stop pinging after two.
    "grpc.http2.max_pings_without_data": 0,
    # The stock backoff grows to two minutes, by which a restarted sidecar's fires would be late.
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 5_000,
    "grpc.dns_min_time_between_resolutions_ms": 1_000,
    # With the shared pool, a new channel would pick up the dead socket of an old one.
    "grpc.use_local_subchannel_pool": 1,
    "grpc.enable_http_proxy": 0,
}


def connect(address: str | None = None, *, options: Mapping[str, int | str] | None = None) -> grpc.Channel:
    """Returns a channel to a sidecar. It connects at the first call, and again whenever the connection is lost.

    `address` is HOST:PORT, http://HOST:PORT or unix:PATH; anything else raises ValueError.
    Default: TOCSIN_ADDRESS, else 127.0.0.1:7446. `options` are gRPC channel arguments, which override Tocsin's.
    """
    target = grpc_target(address)
    # grpcio would send a socket's path as the authority.
    authority = {"grpc.default_authority": "localhost"} if target.startswith("unix:") else {}
    return grpc.insecure_channel(target, list({**_OPTIONS, **authority, **(options or {})}.items()))
