"""The bytes of a value or a key to data, in whichever format they come."""

from collections.abc import Sequence
from contextlib import suppress
from enum import StrEnum
from typing import Any, Protocol

from stream_nb.errors import BadEvent, Reason
from stream_nb.serde import codecs
from stream_nb.serde.formats import json
from stream_nb.serde.registry import Registry
from stream_nb.serde.registry.readers import Readers, schema_id

Headers = Sequence[tuple[str, bytes | None]]
Value = dict[str, Any] | str  # an event, or a bare text

VALUE_SCHEMA, KEY_SCHEMA = "__value_schema_id", "__key_schema_id"
_ID_ENDS = {0: 5, 1: 17}  # After the magic byte 0 comes an id, and after 1 a GUID.


class Raw(Protocol):
    """The parts of a record that decoding reads."""

    @property
    def key(self) -> bytes | None: ...
    @property
    def value(self) -> bytes | None: ...
    @property
    def headers(self) -> Headers: ...


class Input(StrEnum):
    AUTO = "auto"
    TEXT = "text"


class Wire:
    def __init__(self, input: Input, registry: Registry | None) -> None:
        self.is_text = input == Input.TEXT
        self._readers = registry and Readers(registry)

    def value(self, data: bytes | None, headers: Headers = ()) -> Value:
        if data is not None and (frame := unframe(data, headers, VALUE_SCHEMA)):
            value = self._framed(*frame)
            if not isinstance(value, dict | str):
                raise BadEvent(Reason.UNDECODABLE, "the event is neither a record nor a text")
            return value
        if data is not None and self.is_text:
            return data.decode(errors="replace")
        return codecs.parse(data)

    def key(self, data: bytes | None, headers: Headers) -> Any:
        """A key may be framed, JSON, text or binary, which is given in hexadecimal."""
        if not data:
            return None
        with suppress(BadEvent):
            # A small integer from Java's LongSerializer looks framed, with the id 0.
            if (frame := unframe(data, headers, KEY_SCHEMA)) and any(frame[0]):
                return self._framed(*frame)
            if data[0] in b'{"':
                return json.decode_any(data)
        with suppress(UnicodeDecodeError):
            if min(data) >= ord("\t"):
                return data.decode()
        return data.hex()

    def _framed(self, id: bytes, indexes: bytes, payload: bytes) -> Any:
        if payload[:1] == b"{":
            with suppress(BadEvent):  # Avro may start with that byte too.
                return json.decode(payload)
        if self._readers:
            return self._readers.get(id)(indexes, payload)
        raise BadEvent(
            Reason.UNDECODABLE,
            f"the event is Avro or Protobuf in Confluent's framing (schema {schema_id(id)}); "
            "pass --schema-registry URL",
        )


def unframe(data: bytes, headers: Headers, header: str) -> tuple[bytes, bytes, bytes] | None:
    """Give the schema's id, what follows it in a header, and the payload. A header wins."""
    if headers and (frame := last_header(headers, header)):
        end = _ID_ENDS.get(frame[0])
        if not end or len(frame) < end:
            raise BadEvent(Reason.UNDECODABLE, f"the header {header} holds no schema's id")
        return frame[1:end], frame[end:], data
    if data and (end := _ID_ENDS.get(data[0])) and len(data) >= end:
        return data[1:end], b"", data[end:]
    return None


def last_header(headers: Headers, name: str) -> bytes | None:
    for candidate, value in reversed(headers):
        if candidate == name:
            return value
    return None
