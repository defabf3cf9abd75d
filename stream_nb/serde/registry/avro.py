"""Avro, read with the schema that wrote it."""

import json
from collections.abc import Mapping
from io import BytesIO
from typing import Any

import fastavro

from stream_nb.errors import BadEvent, Reason
from stream_nb.serde.formats.values import plain, too_deep
from stream_nb.serde.registry.client import Schema
from stream_nb.serde.registry.readers import Reader

_PLAIN_TYPES = {
    *("null", "boolean", "int", "long", "float", "double", "string"),
    *("enum", "record", "array", "map"),
}


def reader(schema: Schema, imports: Mapping[str, Schema]) -> Reader:
    parsed = parse(schema, imports)
    is_plain = _is_plain(parsed)

    def read(_indexes: bytes, payload: bytes) -> Any:
        stream = BytesIO(payload)
        try:
            value = fastavro.schemaless_reader(stream, parsed, handle_unicode_errors="replace")
        except RecursionError:
            raise too_deep() from None
        except (EOFError, LookupError, ValueError, ArithmeticError):
            raise _misfit() from None
        if stream.read(1):
            raise _misfit()
        return value if is_plain else plain(value)

    return read


def parse(schema: Schema, imports: Mapping[str, Schema]) -> Any:
    named: dict[str, Any] = {}
    try:
        for each in (*imports.values(), schema):
            parsed = fastavro.parse_schema(json.loads(each.schema, object_hook=_simplified), named)
    except Exception as error:  # fastavro raises many kinds, with no base class of their own.
        raise ValueError(f"it is not valid Avro: {error}") from None
    return parsed


def _simplified(node: dict[str, Any]) -> dict[str, Any]:
    """Leave times as the numbers that they are, which cannot overflow as a `datetime` can.

    Defaults play no part in reading, and producers register some that fastavro refuses.
    """
    node.pop("default", None)
    if node.get("logicalType") != "decimal":
        node.pop("logicalType", None)
    return node


def _is_plain(node: Any) -> bool:
    """Tell that values hold no bytes, and no named type, through which they could nest at will."""
    if isinstance(node, str):
        return node in _PLAIN_TYPES
    if isinstance(node, list):
        return all(map(_is_plain, node))
    return all(_is_plain(node[key]) for key in ("type", "fields", "items", "values") if key in node)


def _misfit() -> BadEvent:
    return BadEvent(Reason.UNDECODABLE, "the event does not fit its Avro schema")
