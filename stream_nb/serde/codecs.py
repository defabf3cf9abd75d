"""One value in a format that needs no schema. `Decoder` builds on this to read whole records."""

from collections.abc import Callable
from enum import StrEnum
from typing import Any

from stream_nb import limits
from stream_nb.errors import BadEvent, Reason, StreamNBError
from stream_nb.serde.formats import FORMATS, unknown


class Format(StrEnum):
    """How records are written."""

    JSON = "json"
    MSGPACK = "msgpack"
    AVRO = "avro"


_DECODERS: dict[int, Callable[[bytes], dict[str, Any]]] = {
    first: format.decode for format in FORMATS.values() for first in format.STARTS
}


def encoder(format: Format) -> Callable[[object], bytes]:
    """Give the function that writes a value in this format."""
    if format not in FORMATS:
        raise StreamNBError(f"only `score` writes {format}; use {' or '.join(FORMATS)}")
    encode: Callable[[object], bytes] = FORMATS[format].encode
    return encode


def decode(value: bytes | None) -> dict[str, Any]:
    """Read a value of any size up to the limit, or raise `BadEvent`."""
    check_size(value)
    return parse(value)


def check_size(value: bytes | None) -> None:
    if value and len(value) > limits.EVENT_BYTES:
        raise BadEvent(
            Reason.TOO_LARGE,
            f"the event has {len(value):,} bytes; the limit is {limits.EVENT_BYTES:,}",
        )


def parse(value: bytes | None) -> dict[str, Any]:
    """Tell the format by the first byte."""
    if not value:
        raise BadEvent(Reason.UNDECODABLE, "the event is empty")
    try:
        if value[0] not in _DECODERS:
            raise unknown.unrecognised()
        return _DECODERS[value[0]](value)
    except BadEvent as error:
        raise unknown.recognised(value) or error from None
