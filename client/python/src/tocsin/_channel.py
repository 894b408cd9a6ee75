from collections.abc import Mapping

import grpc

from tocsin._address import grpc_target, uses_tls
from tocsin._bearer import Bearer
from tocsin._credentials import FilePath, tls_credentials, token_source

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


def connect(
    address: str | None = None,
    *,
    token: str | None = None,
    token_file: FilePath | None = None,
    tls_ca_file: FilePath | None = None,
    options: Mapping[str, int | str] | None = None,
) -> grpc.Channel:
    """Returns a channel to a sidecar. It connects at the first call, and again whenever the connection is lost.

    `address` is HOST:PORT, http(s)://HOST[:PORT] or unix:PATH; anything else raises ValueError.
    Default: TOCSIN_ADDRESS, else 127.0.0.1:7446. `options` are gRPC channel arguments, which override Tocsin's.

    Each call carries `token`, or the first one in `token_file`, which may change. Default: TOCSIN_TOKEN_FILE, else
    TOCSIN_TOKEN. `tls_ca_file` turns TLS on and holds the PEM authorities to trust. Default: TOCSIN_TLS_CA.
    """
    target = grpc_target(address)
    # grpcio would send a socket's path as the authority.
    authority = {"grpc.default_authority": "localhost"} if target.startswith("unix:") else {}
    arguments = list({**_OPTIONS, **authority, **(options or {})}.items())
    current_token = token_source(token, token_file)
    credentials = tls_credentials(tls_ca_file)
    if uses_tls(address, has_ca=credentials is not None):
        channel = grpc.secure_channel(target, credentials or grpc.ssl_channel_credentials(), arguments)
    else:
        channel = grpc.insecure_channel(target, arguments)
    return grpc.intercept_channel(channel, Bearer(current_token)) if current_token else channel
