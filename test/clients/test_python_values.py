from datetime import datetime, timedelta, timezone

import pytest

from tocsin import Claim
from tocsin._outcome import raised
from tocsin._requests import claim_message
from tocsin._values import from_timestamp, from_value, to_duration, to_payload, to_result, to_timestamp


def test_a_payload_keeps_its_types():
    data = [42, -(2**53), 0.5, 1e300, True, None, "é", [], {}, {"a": [0]}]
    assert repr(from_value(to_payload(data))) == repr(data)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"ids": [2**53 + 1]}, r"payload\.ids\[0\]: 9007199254740993 is beyond 2\^53"),
        (float("nan"), "nan is not JSON"),
        ({1: 2}, "the key 1 is not text"),
        ({"tags": {"a"}}, r"payload\.tags: set is not JSON"),
        ("é" * 32_768, "the limit is 64 KiB"),
    ],
    ids=["large", "nan", "key", "set", "long"],
)
def test_refuses_a_payload_that_cannot_be_kept(data, message):
    with pytest.raises((TypeError, ValueError), match=message):
        to_payload(data)


def test_refuses_a_payload_that_holds_itself():
    data = []
    data.append(data)
    with pytest.raises(ValueError, match="nested more than 24 deep"):
        to_payload(data)


def test_a_result_keeps_a_large_number_as_text():
    assert from_value(to_result([2**53 + 1])) == ["9007199254740993"]


def test_a_time_keeps_its_instant():
    time = datetime(2031, 3, 1, 9, 0, 0, 1, timezone(timedelta(hours=5, minutes=30)))
    assert from_timestamp(to_timestamp(time, "at")).isoformat() == "2031-03-01T03:30:00.000001+00:00"


def test_refuses_a_naive_time():
    with pytest.raises(ValueError, match=r"claim\.expires_at: .* is naive"):
        claim_message(Claim("a", expires_at=datetime(2031, 3, 1)), "claim")


def test_spans_round_up():
    assert to_duration(timedelta(microseconds=1001), "span").ToMilliseconds() == 2
    assert claim_message(Claim("a", ttl=timedelta(milliseconds=1001)), "claim").ttl_seconds == 2
    assert claim_message(Claim("a", ttl=0), "claim").HasField("ttl_seconds")


@pytest.mark.parametrize(
    ("error", "text"),
    [(TimeoutError(), "TimeoutError"), (KeyError("a"), "KeyError: 'a'"), (Exception("\udcff"), "\\udcff")],
    ids=["empty", "key", "surrogate"],
)
def test_a_failure_has_text(error, text):
    assert raised(error).fields == {"failed": True, "error": text, "permanent": False}
