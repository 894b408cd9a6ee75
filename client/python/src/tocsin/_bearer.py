from collections.abc import Callable
from typing import Any

import grpc


class Bearer(
    grpc.UnaryUnaryClientInterceptor,
    grpc.UnaryStreamClientInterceptor,
    grpc.StreamUnaryClientInterceptor,
    grpc.StreamStreamClientInterceptor,
):
    """Adds the token to each call that brings none. grpcio's own call credentials work only over TLS."""

    def __init__(self, token: Callable[[], str]) -> None:
        self._token = token

    def intercept_unary_unary(self, continuation: Any, client_call_details: Any, request: Any) -> Any:
        return continuation(self._authorized(client_call_details), request)

    def intercept_stream_unary(self, continuation: Any, client_call_details: Any, request_iterator: Any) -> Any:
        return continuation(self._authorized(client_call_details), request_iterator)

    intercept_unary_stream = intercept_unary_unary
    intercept_stream_stream = intercept_stream_unary

    def _authorized(self, details: Any) -> Any:
        metadata = tuple(details.metadata or ())
        if all(name != "authorization" for name, _ in metadata):
            metadata += (("authorization", f"Bearer {self._token()}"),)
        return details._replace(metadata=metadata)
