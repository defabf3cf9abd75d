"""Events as bytes: JSON objects and msgpack maps."""

from codecs import BOM_UTF8
from collections.abc import Callable
from enum import StrEnum
from typing import Any

import msgspec

from stream_nb import limits
from stream_nb.errors import BadEvent, Reason


class Format(StrEnum):
    """How records are written. Both are always read."""

    JSON = "json"
    MSGPACK = "msgpack"


_JSON_STARTS = frozenset(b"{ \t\r\n" + BOM_UTF8[:1])
_MSGPACK_STARTS = frozenset([*range(0x80, 0x90), 0xDE, 0xDF])  # fixmap, map 16, map 32
_CONTAINERS = frozenset([dict, list])

_decode_json = msgspec.json.Decoder(dict[str, Any]).decode
_decode_msgpack = msgspec.msgpack.Decoder(dict[str, Any]).decode
_scan_msgpack = msgspec.msgpack.Decoder(msgspec.Raw).decode


def encoder(format: Format) -> Callable[[object], bytes]:
    """Give the function that writes a value in this format."""
    if format == Format.JSON:
        return msgspec.json.Encoder().encode
    return msgspec.msgpack.Encoder().encode


def decode(value: bytes | None) -> dict[str, Any]:
    """Read a JSON object or a msgpack map, told apart by the first byte, or raise `BadEvent`."""
    if not value:
        raise BadEvent(Reason.UNDECODABLE, "the event is empty")
    if len(value) > limits.EVENT_BYTES:
        raise BadEvent(
            Reason.TOO_LARGE,
            f"the event has {len(value):,} bytes; the limit is {limits.EVENT_BYTES:,}",
        )
    try:
        if value[0] in _JSON_STARTS:
            event = _decode_json(value.removeprefix(BOM_UTF8))
        elif value[0] in _MSGPACK_STARTS:
            _scan_msgpack(value)  # Finds false lengths before memory is set aside for them.
            event = _decode_msgpack(value)
        else:
            event = None
    except RecursionError:
        raise _too_deep() from None
    except UnicodeDecodeError:
        raise BadEvent(Reason.UNDECODABLE, "the event holds text that is not UTF-8") from None
    except (msgspec.DecodeError, ValueError, TypeError, OverflowError) as error:
        raise BadEvent(Reason.UNDECODABLE, f"the event cannot be decoded: {error}") from None
    if event is None:
        raise BadEvent(Reason.UNDECODABLE, "the event is not a JSON object or a msgpack map")
    for item in event.values():
        if type(item) in _CONTAINERS:
            _check_nesting(event)
            break
    return event


def _check_nesting(event: dict[str, Any]) -> None:
    level: list[Any] = [event]
    for _ in range(limits.NESTING):
        level = [
            item
            for container in level
            for item in (container.values() if type(container) is dict else container)
            if type(item) in _CONTAINERS
        ]
        if not level:
            return
    raise _too_deep()


def _too_deep() -> BadEvent:
    return BadEvent(Reason.TOO_LARGE, f"the event is nested more than {limits.NESTING} deep")
