"""One value in a format that needs no schema: JSON or msgpack, told apart by the first byte.

Whatever the format, a value is read as JSON's types: maps with text keys, lists and scalars.
"""

import json
import math
import re
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from decimal import Decimal
from enum import StrEnum
from functools import lru_cache
from itertools import chain, repeat
from typing import Any, TypedDict

import msgpack
import msgspec
from msgspec.structs import astuple

from stream_nb import limits
from stream_nb.errors import BadEvent, Reason, StreamNBError
from stream_nb.records import Alike

_JSON_STARTS = b"{ \t\r\n" + BOM_UTF8[:1]
_MSGPACK_STARTS = bytes([*range(0x80, 0x90), 0xDE, 0xDF])  # fixmap, map 16, map 32


class Format(StrEnum):
    """How records are written."""

    JSON = "json"
    MSGPACK = "msgpack"
    AVRO = "avro"


def encoder(format: Format) -> Callable[[object], bytes]:
    """Give the function that writes a value in this format."""
    if format == Format.AVRO:
        raise StreamNBError("only `score` writes avro; use json or msgpack")
    return encode_json if format == Format.JSON else _encode_msgpack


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
    """Read a value whose size has been checked."""
    if not value:
        raise BadEvent(Reason.UNDECODABLE, "the event is empty")
    try:
        if value[0] in _JSON_STARTS:
            return decode_json_object(value)
        if value[0] in _MSGPACK_STARTS:
            return _decode_msgpack(value)
    except BadEvent as error:
        raise _recognised(value) or error from None
    raise _recognised(value) or BadEvent(
        Reason.UNDECODABLE,
        f"{_NOT_OURS}; Avro and Protobuf are read only with a schema registry's id",
    )


# JSON. msgspec reads what keeps to the standard, and Python's `json` the rest.

encode_json = msgspec.json.Encoder().encode
encode_json_lines = msgspec.json.Encoder().encode_lines

_decode = msgspec.json.Decoder().decode
_decode_object = msgspec.json.Decoder(dict[str, Any]).decode
_Scalar = str | int | float | bool | None
_decode_flat = msgspec.json.Decoder(dict[str, _Scalar]).decode
_FEW_KEYS = 3
_MANY_VALUES = 100  # which are worth making a decoder for
_LOWER_CASE = bytes(range(256)).lower()
_REFUSALS = msgspec.DecodeError, AttributeError, RecursionError, TypeError, ValueError
_SHALLOW_BYTES = 2 * limits.NESTING  # Each level takes two brackets.
_CONTAINERS = frozenset([dict, list])
_SURROGATE = re.compile("[\ud800-\udfff]")
_LONGEST_INTEGER = 1000  # digits; converting takes quadratic time


def decode_json_batch(
    values: Sequence[Any], only: tuple[str, ...] = ()
) -> Sequence[dict[str, Any]] | None:
    """Read a whole batch if it is all standard JSON objects, and give None if it is not.

    With `only`, other keys may be left out, since passing over a value costs a fraction as much.
    """
    with suppress(*_REFUSALS):
        is_wide = only and values and values[0].count(b'":') > len(only) + _FEW_KEYS
        if is_wide and _most(values, b"{") + _most(values, b"[") <= limits.NESTING:
            events = list(map(_decoder_of(only), values))
            if not _may_be_respelled(only, values, events):
                return events
        elif only and not is_wide and len(values) >= _MANY_VALUES:
            return _decode_alike(values)
    with suppress(*_REFUSALS):
        return list(map(_decode_flat, values))  # Their nesting needs no check.
    with suppress(*_REFUSALS):
        events = list(map(_decode_object, values))
        for value, event in zip(values, events, strict=True):
            if len(value) > _SHALLOW_BYTES:
                _check_nesting(value, event)
        return events
    return None


def _decode_alike(values: Sequence[bytes]) -> Alike:
    """This raises unless the values are flat, and all have just the keys that the first has."""
    keys = tuple(_decode_flat(values[0]))
    cells = list(chain.from_iterable(map(astuple, map(_row_decoder(keys), values))))
    return Alike({key: cells[place :: len(keys)] for place, key in enumerate(keys)})


@lru_cache(maxsize=8)
def _row_decoder(keys: tuple[str, ...]) -> Callable[[bytes], msgspec.Struct]:
    if not keys:
        raise ValueError("there are no columns")
    names = {f"key_{place}": key for place, key in enumerate(keys)}
    fields: Any = [(name, _Scalar) for name in names]
    row = msgspec.defstruct("row", fields, rename=names, forbid_unknown_fields=True, gc=False)
    return msgspec.json.Decoder(row).decode


@lru_cache(maxsize=8)
def _decoder_of(keys: tuple[str, ...]) -> Callable[[bytes], dict[str, Any]]:
    shape = TypedDict("shape", dict.fromkeys(keys, Any), total=False)  # type: ignore[misc]
    return msgspec.json.Decoder(shape).decode  # type: ignore[return-value]


def _may_be_respelled(keys: Sequence[str], values: Sequence[bytes], events: list[Any]) -> bool:
    """Tell whether an event that lacks a key may have it in another case, or with space around."""
    if min(map(len, events)) == len(keys):
        return False
    text, found = _bare(b"".join(values)), Counter(chain.from_iterable(events))
    return any(
        not key.isascii() or text.count(_bare(encode_json(key))) > found[key]
        for key in keys
        if found[key] < len(events)
    )


def _bare(text: bytes) -> bytes:
    return text.translate(_LOWER_CASE, b" " + BOM_UTF8).replace(b"\\ufeff", b"")


def _most(values: Sequence[bytes], mark: bytes) -> int:
    return max(map(bytes.count, values, repeat(mark)))


def decode_json_object(value: bytes) -> dict[str, Any]:
    event = decode_json(value)
    if type(event) is not dict:
        raise BadEvent(Reason.UNDECODABLE, "the event is JSON, but not an object")
    return event


def decode_json(value: bytes) -> Any:
    try:
        try:
            data = _decode(value)
        except (msgspec.DecodeError, ValueError):
            data = _decode_leniently(value)
    except RecursionError:
        raise too_deep() from None
    if len(value) > _SHALLOW_BYTES:
        _check_nesting(value, data)
    return data


def _decode_leniently(value: bytes) -> Any:
    """Take NaN, huge numbers and raw control characters, and put U+FFFD for broken Unicode."""
    try:
        data = _lenient(value.decode("utf-8-sig", errors="replace"))
    except json.JSONDecodeError as error:
        problem = f"{error.msg.removesuffix(' at').lower()} at character {error.pos}"
        if error.pos == len(error.doc) or error.msg.startswith("Unterminated"):
            problem = "it is truncated"
        raise BadEvent(Reason.UNDECODABLE, f"the event is not valid JSON: {problem}") from None
    text, broken = _SURROGATE.subn("\ufffd", json.dumps(data, ensure_ascii=False))
    return _lenient(text) if broken else data


def _integer(digits: str) -> float:
    return int(digits) if len(digits) <= _LONGEST_INTEGER else float(digits)


_lenient = json.JSONDecoder(strict=False, parse_int=_integer).decode


def _check_nesting(value: bytes, data: Any) -> None:
    if value.count(b"{") + value.count(b"[") <= limits.NESTING:
        return
    level: list[Any] = [[data]]
    for _ in range(limits.NESTING + 1):
        level = [
            item
            for container in level
            for item in (container.values() if type(container) is dict else container)
            if type(item) in _CONTAINERS
        ]
        if not level:
            return
    raise too_deep()


# msgpack, with the binary text, integer keys and timestamps that other languages write.

_scan = msgspec.msgpack.Decoder(msgspec.Raw).decode


def _decode_msgpack(value: bytes) -> dict[str, Any]:
    """A timestamp becomes seconds since 1970, and any other extension its bytes."""
    try:
        _scan(value)  # Finds false lengths before `unpackb` sets memory aside for them.
        event: dict[str, Any] = msgpack.unpackb(
            value,
            strict_map_key=False,
            use_list=False,
            unicode_errors="replace",
            timestamp=1,
            ext_hook=lambda _code, data: data,
        )
    except (RecursionError, msgpack.StackError):
        raise too_deep() from None
    except (msgspec.DecodeError, ValueError, TypeError) as error:
        raise BadEvent(Reason.UNDECODABLE, f"the event is not valid msgpack: {error}") from None
    is_flat = _SCALARS.issuperset(map(type, event.values()))
    return event if is_flat and {str}.issuperset(map(type, event)) else plain(event)


def _encode_msgpack(value: object) -> bytes:
    packed: bytes = msgpack.packb(value, default=_builtin)
    return packed


def _builtin(value: object) -> object:
    """An integer comes here only if it needs more than 64 bits, and is written as its digits."""
    if isinstance(value, int):
        return str(value)
    return msgspec.to_builtins(value, builtin_types=[bytes])


# What other formats' libraries return, brought down to JSON's types.

_SCALARS = frozenset([str, int, float, bool, type(None)])
_DECIMAL_BITS, _DECIMAL_PLACES = 512, 150  # These keep a decimal within a float's range.


def plain(value: Any, depth: int = 0) -> Any:
    """Give maps with text keys, lists and scalars. Bytes that are not UTF-8 stay bytes."""
    if type(value) in _SCALARS:
        return value
    if isinstance(value, dict | list | tuple):
        if depth >= limits.NESTING:
            raise too_deep()
        if isinstance(value, dict):
            match value:  # Debezium's VariableScaleDecimal
                case {"value": bytes(unscaled), "scale": int(scale)} if len(value) == 2:
                    return scaled(unscaled, scale)
            return {_key(key): plain(item, depth + 1) for key, item in value.items()}
        return [plain(item, depth + 1) for item in value]
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return value
    return value


def too_deep() -> BadEvent:
    return BadEvent(Reason.TOO_LARGE, f"the event is nested more than {limits.NESTING} deep")


def _key(key: object) -> str:
    if type(key) is str:
        return key
    return key.decode(errors="backslashreplace") if isinstance(key, bytes) else str(key)


def scaled(unscaled: bytes, scale: int) -> float:
    """Read a decimal as Avro and Connect write it: a big-endian integer, and its decimal places."""
    number = int.from_bytes(unscaled, signed=True)
    if number.bit_length() > _DECIMAL_BITS or abs(scale) > _DECIMAL_PLACES:
        return math.nan
    return float(Decimal(number).scaleb(-scale)) if scale else number


# Formats that we cannot read, and what would read each.

_NOT_OURS = "the event is not a JSON object or a msgpack map"
_UNCOMPRESSED = "have the producer use Kafka's own compression instead"
_ONE_EACH = "send one event in each record"
_KNOWN = [
    (rb"Obj\x01", f"an Avro container file; {_ONE_EACH}, through a schema registry"),
    (rb"\xc3\x01", "Avro in its single-object encoding; only Confluent's framing is read"),
    (rb"\x03[\x00\x05].{16}", "framed for the AWS Glue registry; only Confluent's framing is read"),
    (rb"\x1f\x8b", f"compressed with gzip; {_UNCOMPRESSED}"),
    (rb"\x78[\x01\x9c\xda]", f"compressed with zlib; {_UNCOMPRESSED}"),
    (rb"\x28\xb5\x2f\xfd", f"compressed with zstd; {_UNCOMPRESSED}"),
    (rb"\x04\x22\x4d\x18", f"compressed with lz4; {_UNCOMPRESSED}"),
    (rb"\x82SNAPPY|\xff\x06\x00\x00sNaPpY", f"compressed with snappy; {_UNCOMPRESSED}"),
    (rb"PAR1", f"a Parquet file; {_ONE_EACH}"),
    (rb"\xac\xed\x00\x05", "a serialized Java object"),
    (rb"\x80[\x02-\x05].*\.\Z", "a Python pickle"),
    (rb"\xff\xfe|\xfe\xff|\{\x00|\x00\{\x00", "UTF-16; JSON must be UTF-8"),
    (rb"(\xef\xbb\xbf)?\s*<[?!a-zA-Z]", "XML or HTML, which a worker reads with `--input text`"),
    (rb"\s*\[\s*[{\"\d\]]", f"a JSON array; {_ONE_EACH}"),
    (rb'\s*"\{\\"', "JSON that was encoded twice, as a string"),
    (
        rb"(?!(\xef\xbb\xbf)?\s*\{|[\x80-\xbf\xde\xdf])[^\x00-\x08\x0e-\x1f]+\Z",
        "plain text, which a worker reads with `--input text`",
    ),
]
_PATTERNS = [(re.compile(pattern, re.DOTALL), name) for pattern, name in _KNOWN]


def _recognised(value: bytes) -> BadEvent | None:
    for pattern, name in _PATTERNS:
        if pattern.match(value):
            return BadEvent(Reason.UNDECODABLE, f"{_NOT_OURS}: it is {name}")
    return None
