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


def reader(schema: Schema, imports: Mapping[str, Schema]) -> Reader:
    parsed = parse(schema, imports)
    texts = "".join(each.schema for each in (schema, *imports.values()))
    may_hold_bytes = '"bytes"' in texts or '"fixed"' in texts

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
        return plain(value) if may_hold_bytes else value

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


def _misfit() -> BadEvent:
    return BadEvent(Reason.UNDECODABLE, "the event does not fit its Avro schema")
