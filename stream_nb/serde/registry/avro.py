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
    named = parsed.get("__named_schemas", {}) if isinstance(parsed, dict) else {}
    for node in (parsed, *named.values()):
        _bound_arrays(node, named)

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
    return node in _PLAIN_TYPES if isinstance(node, str) else all(map(_is_plain, _children(node)))


def _bound_arrays(node: Any, named: Mapping[str, Any]) -> None:
    """Allow no items in an array whose items take no bytes, or ten bytes could hold 10^18."""
    if isinstance(node, dict) and node.get("type") == "array" and _is_empty(node["items"], named):
        node["items"] = []
    for child in _children(node):
        _bound_arrays(child, named)


def _is_empty(node: Any, named: Mapping[str, Any]) -> bool:
    match node:
        case str() if node in named:
            return _is_empty(named[node], {name: n for name, n in named.items() if name != node})
        case {"type": "record", "fields": fields}:
            return all(_is_empty(field["type"], named) for field in fields)
        case "null" | {"type": "null"} | {"type": "fixed", "size": 0}:
            return True
    return False


def _children(node: Any) -> list[Any]:
    if isinstance(node, dict):
        return [node[key] for key in ("type", "fields", "items", "values") if key in node]
    return node if isinstance(node, list) else []


def _misfit() -> BadEvent:
    return BadEvent(Reason.UNDECODABLE, "the event does not fit its Avro schema")
