"""What an ack says about its fire, and who hears of a worker's troubles."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

import grpc

from tocsin._errors import HandlerError, PermanentError, RetryLater, TocsinError
from tocsin._fire import Fire
from tocsin._values import Span, to_duration, to_result

_MAX_ERROR_LENGTH = 4096
_MAX_BACKOFF = timedelta(days=366)

log = logging.getLogger("tocsin")


class Reporter:
    """Passes troubles to `on_error`, or else logs each kind once until the next connection. It never raises."""

    def __init__(self, on_error: Callable[[TocsinError], object] | None) -> None:
        self._on_error = on_error
        self._logged: set[object] = set()

    def report(self, error: TocsinError, *, always: bool = False) -> None:
        if self._on_error:
            try:
                self._on_error(error)
            except BaseException:
                log.exception("on_error failed")
        elif always or error.code not in self._logged:
            self._logged.add(error.code)
            log.warning("tocsin: %s", error)

    def result_not_kept(self, fire: Fire, reason: BaseException) -> None:
        message = f"fire {fire.id} is acknowledged, but its result is not kept: {describe(reason)}"
        self.report(TocsinError(message, grpc.StatusCode.DATA_LOSS))

    def connected(self) -> None:
        self._logged.clear()


@dataclass(frozen=True, slots=True)
class Outcome:
    succeeded: bool
    fields: dict[str, Any] = field(default_factory=dict)
    """Those of the Ack message."""
    size: int = 0
    """About how many bytes it adds to a request."""
    result_lost: BaseException | None = None


SUCCESS = Outcome(succeeded=True)


def handed_back(delay: Span) -> Outcome:
    return Outcome(False, {"retry_after": to_duration(delay, "delay")})


UNSTARTED = handed_back(0)


def describe(error: BaseException) -> str:
    """Never empty, and always valid in a protobuf string."""
    name = type(error).__name__
    try:
        text = str(error)
    except BaseException:
        text = ""
    # The text of many exceptions, such as KeyError, means little without the class.
    if text and not isinstance(error, HandlerError | TocsinError) and type(error) is not Exception:
        text = f"{name}: {text}"
    return (text or name).encode(errors="backslashreplace").decode()[:_MAX_ERROR_LENGTH]


def returned(value: object) -> Outcome:
    return SUCCESS if value is None else _with_result(SUCCESS, value)


def raised(error: BaseException) -> Outcome:
    # A subclass may not have called __init__, so no attribute is certain.
    if isinstance(error, RetryLater) and isinstance(delay := getattr(error, "delay", None), timedelta):
        return handed_back(max(delay, timedelta(0)))
    text = describe(error)
    fields: dict[str, Any] = {"failed": True, "error": text, "permanent": isinstance(error, PermanentError)}
    result = None
    if isinstance(error, HandlerError):
        result = getattr(error, "result", None)
        if isinstance(backoff := getattr(error, "backoff", None), timedelta) and backoff > timedelta(0):
            fields["backoff"] = to_duration(min(backoff, _MAX_BACKOFF), "backoff")
    failure = Outcome(False, fields, len(text))
    return failure if result is None else _with_result(failure, result)


def _with_result(outcome: Outcome, value: object) -> Outcome:
    try:
        result = to_result(value)
    except Exception as reason:
        return Outcome(outcome.succeeded, outcome.fields, outcome.size, reason)
    return Outcome(outcome.succeeded, {**outcome.fields, "result": result}, outcome.size + result.ByteSize())
