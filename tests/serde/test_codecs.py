import gzip
import math
import pickle
import tracemalloc
import zlib
from unittest.mock import ANY

import msgpack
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
FORMATS = [Format.JSON, Format.MSGPACK]
formats = st.sampled_from(FORMATS)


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
        (b"secret", "plain text, which a worker reads with `--input text`"),
        ("«secret» café".encode(), "plain text"),
        (b'["secret"]', "a JSON array"),
        (rb'"{\"secret\": 1}"', "encoded twice"),
        (b"<?xml version='1.0'?><secret/>", "XML"),
        (gzip.compress(b'{"secret": 1}', mtime=0), "gzip"),
        (zlib.compress(b'{"secret": 1}'), "zlib"),
        (pickle.dumps({"secret": 1}), "pickle"),
        ('{"secret": 1}'.encode("utf-16-le"), "UTF-16"),
        (b"Obj\x01\x04\x14avro.codec secret", "Avro container"),
        (b"\x0a\x06secret\x10\x01", "not valid JSON"),
        (b"\x12\x06secret\x18\x01", "Avro and Protobuf are read only with"),
        (b'{"secret": "secret', "truncated"),
        (b'{"secret": secret}', "expecting value at character 11"),
        (b'{"secret": 1}{}', "extra data"),
        (b"\x81\xa6secret\x81\x80\x01", "not valid msgpack"),  # A map as a key.
        (b"\x81\xa6secret\xa9secret", "not valid msgpack"),
    ],
)
def test_a_refusal_names_the_cause_and_not_the_content(value, cause):
    error = refusal(value)
    assert error.reason is Reason.UNDECODABLE
    assert cause in str(error)
    assert "secret" not in str(error)


@pytest.mark.parametrize("format", FORMATS)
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


@pytest.mark.parametrize(
    ("odd", "read"),
    [
        (b"Infinity", math.inf),
        (b"-1e999", -math.inf),
        (b"9" * 5000, math.inf),
        (b"9" * 30, int("9" * 30)),
        (rb'"cut \ud83d"', "cut \ufffd"),
        (rb'{"\udc00": ["\ud83d\ude00", NaN, 1]}', {"\ufffd": ["😀", ANY, 1]}),
        (b'"caf\xe9"', "caf\ufffd"),
        (b'"a\tb\nc"', "a\tb\nc"),
    ],
)
def test_an_odd_json_value_does_not_cost_the_event(odd, read):
    event = decode(b'{"text": "caf\xc3\xa9", "odd": ' + odd + b"}")
    assert event == {"text": "café", "odd": read}
    assert all(decode(encoder(format)(event))["text"] == "café" for format in FORMATS)


def test_msgpack_is_read_as_other_languages_write_it():
    written = {
        b"text": "café".encode(),
        b"id": b"\xff\x00",
        7: {None: [b"a"], (1, 2): True},
        "at": msgpack.Timestamp(1_700_000_000, 500_000_000),
        "never": msgpack.Timestamp(2**62),
        "own": msgpack.ExtType(5, b"\xfe"),
    }
    assert decode(msgpack.packb(written)) == {
        "text": "café",
        "id": b"\xff\x00",
        "7": {"None": ["a"], "(1, 2)": True},
        "at": 1_700_000_000.5,
        "never": 2.0**62,
        "own": b"\xfe",
    }
    assert decode(b"\x81\xa1a\xa4caf\xe9") == {"a": "caf\ufffd"}
