"""Python's times, durations and JSON values, to and from their protobuf forms."""

import json
import math
from datetime import datetime, timedelta, timezone
from typing import Any

from google.protobuf.duration_pb2 import Duration
from google.protobuf.struct_pb2 import NULL_VALUE, Value
from google.protobuf.timestamp_pb2 import Timestamp

Span = timedelta | float
"""A timedelta, or a number of seconds."""

_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
_MAX_EXACT = 2**53
_MAX_BYTES = 64 * 1024
_MAX_DEPTH = 24


def to_timestamp(time: datetime | None, field: str) -> Timestamp | None:
    if time is None:
        return None
    if not isinstance(time, datetime):
        raise TypeError(f"{field}: pass a datetime, not {type(time).__name__}")
    if time.utcoffset() is None:
        raise ValueError(f"{field}: {time} is naive; give it a time zone, as in datetime.now(timezone.utc)")
    since = time - _EPOCH
    return Timestamp(seconds=since.days * 86_400 + since.seconds, nanos=since.microseconds * 1000)


def from_timestamp(time: Timestamp) -> datetime:
    return _EPOCH + timedelta(0, time.seconds, time.nanos // 1000)


def to_timedelta(span: Span, field: str) -> timedelta:
    if isinstance(span, bool) or not isinstance(span, timedelta | int | float):
        raise TypeError(f"{field}: pass a timedelta or a number of seconds, not {type(span).__name__}")
    seconds = span.total_seconds() if isinstance(span, timedelta) else span
    if not 0 <= seconds < 2**31:
        raise ValueError(f"{field}: {span} is out of range; use a span from 0 to 68 years")
    return span if isinstance(span, timedelta) else timedelta(seconds=span)


def to_duration(span: Span | None, field: str) -> Duration | None:
    if span is None:
        return None
    duration = Duration()
    # The server keeps milliseconds, and rounding up is never early.
    duration.FromMilliseconds(-(-to_timedelta(span, field) // timedelta(milliseconds=1)))
    return duration


def to_names(names: Any, field: str) -> list[str]:
    if isinstance(names, str):
        raise TypeError(f"{field}: pass a list, such as [{names!r}]")
    return list(names)


def to_payload(data: object, field: str = "payload") -> Value | None:
    """Raises if the server could not keep the data exactly."""
    return None if data is None else _to_value(data, field, large_as_text=False)


def to_result(data: object) -> Value:
    """The work is done by then, so a whole number beyond 2^53 is kept as text rather than refused."""
    return _to_value(data, "result", large_as_text=True)


def _to_value(data: object, field: str, *, large_as_text: bool) -> Value:
    def fill(value: Value, item: object, path: str, depth: int) -> None:
        if item is None:
            value.null_value = NULL_VALUE
        elif isinstance(item, bool):
            value.bool_value = item
        elif isinstance(item, str):
            value.string_value = item
        elif isinstance(item, int) and abs(item) > _MAX_EXACT:
            if not large_as_text:
                raise ValueError(f"{path}: {item} is beyond 2^53 and would lose digits; pass it as text")
            value.string_value = str(item)
        elif isinstance(item, int | float):
            if not math.isfinite(item):
                raise ValueError(f"{path}: {item} is not JSON")
            value.number_value = item
        elif not isinstance(item, dict | list | tuple):
            raise TypeError(f"{path}: {type(item).__name__} is not JSON; use a dict, list, str, number, bool or None")
        elif depth == _MAX_DEPTH:
            raise ValueError(f"{field}: is nested more than {_MAX_DEPTH} deep")
        elif isinstance(item, dict):
            value.struct_value.SetInParent()
            for key, member in item.items():
                if not isinstance(key, str):
                    raise TypeError(f"{path}: the key {key!r} is not text")
                fill(value.struct_value.fields[key], member, f"{path}.{key}", depth + 1)
        else:
            value.list_value.SetInParent()
            for index, member in enumerate(item):
                fill(value.list_value.values.add(), member, f"{path}[{index}]", depth + 1)

    root = Value()
    fill(root, data, field, 0)
    size = len(json.dumps(data, ensure_ascii=False, separators=(",", ":")).encode())
    if size > _MAX_BYTES:
        raise ValueError(f"{field}: is {size} bytes as JSON, and the limit is 64 KiB")
    return root


def from_value(value: Value) -> Any:
    match value.WhichOneof("kind"):
        case "number_value":
            number = value.number_value
            return int(number) if number.is_integer() and abs(number) <= _MAX_EXACT else number
        case "string_value":
            return value.string_value
        case "bool_value":
            return value.bool_value
        case "struct_value":
            return {key: from_value(member) for key, member in value.struct_value.fields.items()}
        case "list_value":
            return [from_value(member) for member in value.list_value.values]
    return None
