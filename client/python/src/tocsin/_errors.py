import grpc

from tocsin._values import Span, to_timedelta


class TocsinError(Exception):
    """A call failed, or a subscription is in trouble. `code` says how."""

    def __init__(self, message: str, code: grpc.StatusCode = grpc.StatusCode.UNKNOWN) -> None:
        super().__init__(message)
        self.code = code


class HandlerError(Exception):
    """Fails the attempt as any exception does. The fire keeps `result`, and waits at least `backoff` for the next."""

    def __init__(self, message: str = "", *, result: object = None, backoff: Span | None = None) -> None:
        super().__init__(message)
        self.result = result
        self.backoff = None if backoff is None else to_timedelta(backoff, "backoff")


class PermanentError(HandlerError):
    """Fails the fire now, with no further attempt."""


class RetryLater(Exception):
    """Has the fire offered again after `delay`, with no attempt used."""

    def __init__(self, delay: Span) -> None:
        self.delay = to_timedelta(delay, "delay")
        super().__init__(self.delay)
