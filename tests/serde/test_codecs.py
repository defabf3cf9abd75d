import tracemalloc

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_nb import limits
from stream_nb.errors import BadEvent, Reason
from stream_nb.serde.codecs import Format, decode, encoder

values = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)
events = st.dictionaries(st.text(), values, max_size=4)
formats = st.sampled_from(Format)


def refusal(value: bytes | None) -> BadEvent:
    with pytest.raises(BadEvent) as caught:
        decode(value)
    return caught.value


def is_decoded_or_refused(value: bytes) -> bool:
    try:
        return all(isinstance(key, str) for key in decode(value))
    except BadEvent as error:
        return error.reason in (Reason.UNDECODABLE, Reason.TOO_LARGE)


@given(events, formats)
def test_reads_what_it_writes(event, format):
    assert decode(encoder(format)(event)) == event


@pytest.mark.parametrize("start", [b"\xef\xbb\xbf", b" \r\n\t"])
def test_json_may_follow_a_byte_order_mark_or_space(start):
    assert decode(start + b'{"a": 1}\n') == {"a": 1}


@given(st.sampled_from([b"", b"{", b'{"a":', b"\x81", b"\x81\xa1a", b"\xdf"]), st.binary())
def test_any_bytes_are_decoded_or_refused(start, rest):
    assert is_decoded_or_refused(start + rest)


@given(events, formats, st.integers(0), st.binary(max_size=3))
def test_a_damaged_event_is_decoded_or_refused(event, format, where, damage):
    value = encoder(format)(event)
    where %= len(value)
    assert is_decoded_or_refused(value[:where] + damage + value[where + 1 :])


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (None, "empty"),
        (b"", "empty"),
        (b"secret", "not a JSON object"),
        (b'["secret"]', "not a JSON object"),
        (b' "secret"', "Expected `object`"),
        (b'{"secret": "secret', "truncated"),
        (b'{"secret": secret}', "malformed"),
        (b'{"secret": 1e999}', "out of range"),
        (b'{"secret": 1}{}', "trailing"),
        (b'{"secret": "secret\xff"}', "UTF-8"),
        (msgspec.msgpack.encode({1: "secret"}), "Expected `str`"),
        (b"\x81\xa6secret\x81\x80\x01", "cannot be decoded"),  # A map as a key.
        (b"\x81\xa6secret\xc7\x0c\xff" + b"\0" * 4 + b"\x7f" * 8, "cannot be decoded"),  # A date.
    ],
)
def test_a_refusal_names_the_cause_and_not_the_content(value, cause):
    error = refusal(value)
    assert error.reason is Reason.UNDECODABLE
    assert cause in str(error)
    assert "secret" not in str(error)


@pytest.mark.parametrize("format", Format)
def test_nesting_is_limited(format):
    event = {}
    for depth in range(limits.NESTING - 1):
        event = {"a": event} if depth % 2 == 0 else [event]
    assert decode(encoder(format)(event)) == event
    assert refusal(encoder(format)({"a": event})).reason is Reason.TOO_LARGE


@pytest.mark.parametrize(("start", "opening"), [(b'{"a":', b"["), (b"\x81\xa1a", b"\x91")])
def test_nesting_deeper_than_the_stack_is_refused(start, opening):
    assert refusal(start + opening * 900_000).reason is Reason.TOO_LARGE


def test_size_is_limited():
    value = b"{}".ljust(limits.EVENT_BYTES)
    assert decode(value) == {}
    assert refusal(value + b" ").reason is Reason.TOO_LARGE


def test_false_lengths_take_no_memory():
    value = b"\x81\xa1a" + (b"\xdd" + (500_000).to_bytes(4)) * 50 + b"\0" * 600_000
    tracemalloc.start()
    try:
        refusal(value)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < limits.EVENT_BYTES
