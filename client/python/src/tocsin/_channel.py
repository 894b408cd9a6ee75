import contextlib
from collections.abc import Mapping

import grpc

from tocsin._address import grpc_target, uses_tls
from tocsin._bearer import Bearer
from tocsin._credentials import FilePath, tls_source, token_source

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


class Endpoint:
    """Where a sidecar is and how to be let in, checked once for any number of channels."""

    def __init__(
        self,
        address: str | None,
        token: str | None,
        token_file: FilePath | None,
        ca_file: FilePath | None,
        cert_file: FilePath | None,
        key_file: FilePath | None,
    ) -> None:
        self._target = grpc_target(address)
        # grpcio would send a socket's path as the authority.
        authority = {"grpc.default_authority": "localhost"} if self._target.startswith("unix:") else {}
        self._options = {**_OPTIONS, **authority}
        self.token = token_source(token, token_file)
        self._read_tls = tls_source(ca_file, cert_file, key_file)
        self._credentials = self._read_tls()
        if uses_tls(address, has_ca=self._credentials is not None):
            self._credentials = self._credentials or grpc.ssl_channel_credentials()

    def open(self, options: Mapping[str, int | str] | None) -> grpc.Channel:
        arguments = list({**self._options, **(options or {})}.items())
        if self._credentials:
            channel = grpc.secure_channel(self._target, self._credentials, arguments)
        else:
            channel = grpc.insecure_channel(self._target, arguments)
        return grpc.intercept_channel(channel, Bearer(self.token)) if self.token else channel

    def open_async(self) -> grpc.aio.Channel:
        """The caller adds the token to each call."""
        # Certificates are renewed under a running worker. While the files are in mid-rewrite, the last good ones serve.
        with contextlib.suppress(ValueError):
            self._credentials = self._read_tls() or self._credentials
        arguments = list(self._options.items())
        if self._credentials:
            return grpc.aio.secure_channel(self._target, self._credentials, arguments)
        return grpc.aio.insecure_channel(self._target, arguments)


def connect(
    address: str | None = None,
    *,
    token: str | None = None,
    token_file: FilePath | None = None,
    tls_ca_file: FilePath | None = None,
    tls_client_cert_file: FilePath | None = None,
    tls_client_key_file: FilePath | None = None,
    options: Mapping[str, int | str] | None = None,
) -> grpc.Channel:
    """Returns a channel to a sidecar. It connects at the first call, and again whenever the connection is lost.

    `address` is HOST:PORT, http(s)://HOST[:PORT] or unix:PATH; anything else raises ValueError.
    Default: TOCSIN_ADDRESS, else 127.0.0.1:7446. `options` are gRPC channel arguments, which override Tocsin's.

    Each call carries `token`, or the first one in `token_file`, which may change. Default: TOCSIN_TOKEN_FILE, else
    TOCSIN_TOKEN. `tls_ca_file` turns TLS on and holds the PEM authorities to trust. Default: TOCSIN_TLS_CA.
    `tls_client_cert_file` and `tls_client_key_file` hold a PEM certificate and its key, for mutual TLS.
    Default: TOCSIN_TLS_CLIENT_CERT and TOCSIN_TLS_CLIENT_KEY.
    """
    return Endpoint(address, token, token_file, tls_ca_file, tls_client_cert_file, tls_client_key_file).open(options)
