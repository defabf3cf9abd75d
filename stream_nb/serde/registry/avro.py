"""Avro: events, each read with the schema that wrote it, and predictions."""

import json
import re
from collections.abc import Container, Iterator, Mapping
from functools import cache
from io import BytesIO
from typing import Any

import fastavro
import msgspec
from fastavro.read import LOGICAL_READERS

from stream_nb.errors import BadEvent, Reason, StreamNBError
from stream_nb.records import Record
from stream_nb.serde.codecs import plain, scaled, too_deep
from stream_nb.serde.registry.client import Incompatible, Registry, Schema
from stream_nb.serde.registry.readers import Reader, schema_id
from stream_nb.serde.wire import VALUE_SCHEMA, unframe

_WRAPPER, _DECIMAL = "StreamNBWrapper", "stream-nb-decimal"
_MOST_FREE_VALUES = 1000
_PLAIN_TYPES = {
    *("null", "boolean", "int", "long", "float", "double", "string"),
    *("enum", "record", "array", "map"),
}


def reader(schema: Schema, imports: Mapping[str, Schema]) -> Reader:
    """This raises `ValueError` for a schema that is not valid."""
    parsed = _parse(schema, imports)
    is_plain, is_wrapped = _is_plain(parsed), parsed["name"] == _WRAPPER
    _make_safe(parsed)

    def read(_indexes: bytes, payload: bytes) -> Any:
        stream = BytesIO(payload)
        try:
            value: Any = fastavro.schemaless_reader(stream, parsed, handle_unicode_errors="replace")
        except RecursionError:
            raise too_deep() from None
        except (EOFError, LookupError, TypeError, ValueError, ArithmeticError):
            raise _misfit() from None
        if stream.read(1):
            raise _misfit()
        value = value["value"] if is_wrapped else value
        return value if is_plain else plain(value)

    return read


def _parse(schema: Schema, imports: Mapping[str, Schema]) -> Any:
    """Give a record. fastavro keeps the types that a schema refers to only with one of those.

    Any other schema, such as a union of several types of event, becomes a record's one field, which
    is written as the same bytes.
    """
    named: dict[str, Any] = {}
    try:
        for each in imports.values():
            fastavro.parse_schema(json.loads(each.schema, object_hook=_simplified), named)
        root = json.loads(schema.schema, object_hook=_simplified)
        if not isinstance(root, dict) or root["type"] != "record":
            root = {"type": "record", "name": _WRAPPER, "fields": [{"name": "value", "type": root}]}
        return fastavro.parse_schema(root, named)
    except Exception as error:  # fastavro raises many kinds, with no base class of their own.
        raise ValueError(f"it is not valid Avro: {error}") from None


def _simplified(node: dict[str, Any]) -> dict[str, Any]:
    """Leave times as the numbers that they are, which cannot overflow as a `datetime` can.

    Defaults play no part in reading, and producers register some that fastavro refuses.
    """
    node.pop("default", None)
    if node.pop("logicalType", None) == "decimal" and type(node.get("scale", 0)) is int:
        node["logicalType"] = _DECIMAL
    return node


def _read_decimal(data: bytes, schema: Any, _reader_schema: Any) -> float:
    """fastavro's own reader takes quadratic time, even for a field that no model reads."""
    return scaled(data, schema.get("scale", 0))


LOGICAL_READERS.update({f"{kind}-{_DECIMAL}": _read_decimal for kind in ("bytes", "fixed")})


def _nodes(node: Any) -> Iterator[Any]:
    """Yield a type and all that it holds. A type that is only named is not followed."""
    yield node
    match node:
        case [*held]:
            pass
        case {"type": "record" | "error", "fields": fields}:
            held = [field["type"] for field in fields]
        case {"type": "array", "items": one} | {"type": "map", "values": one} | {"type": one}:
            held = [one]
        case _:
            held = []
    for each in held:
        yield from _nodes(each)


def _is_plain(schema: Any) -> bool:
    """Tell that values hold no bytes, and no named type, through which they could nest at will."""
    return all(node in _PLAIN_TYPES for node in _nodes(schema) if isinstance(node, str))


def _make_safe(schema: Any) -> None:
    """Bound the values that take no bytes: nulls, and records of nothing else.

    Ten bytes could hold an array of 10^18 of them, so such an array is allowed no items. Records
    that each hold the one before twice could make as many from no bytes at all.
    """
    named = schema["__named_schemas"]
    counts: dict[str, int] = {}

    def free_values(node: Any) -> int:
        """Count the values in one of this type, or give 0 if it takes any bytes."""
        match node:
            case str() if node in named:
                if node not in counts:
                    counts[node] = 0  # for a record that holds itself
                    counts[node] = free_values(named[node])
                return counts[node]
            case {"type": "record" | "error", "fields": fields}:
                each = [free_values(field["type"]) for field in fields]
                return 1 + sum(each) if all(each) else 0
            case "null" | {"type": "null"} | {"type": "fixed", "size": 0}:
                return 1
        return 0

    for node in _nodes([schema, *named.values()]):
        match node:
            case {"type": "array", "items": items} if free_values(items):
                node["items"] = []
            case {"type": "record" | "error", "fields": fields}:
                names = [field["name"] for field in fields]
                if not all(isinstance(name, str) and name.isprintable() for name in names):
                    raise ValueError("it is not valid Avro: a field has no proper name")
                if free_values(node) > _MOST_FREE_VALUES:
                    raise ValueError(f"it makes over {_MOST_FREE_VALUES:,} values from no bytes")


def _misfit() -> BadEvent:
    return BadEvent(Reason.UNDECODABLE, "the event does not fit its Avro schema")


def _record(name: str, fields: dict[str, Any]) -> dict[str, Any]:
    """A field that may be null has that default, so that adding one keeps a schema compatible."""
    return {
        "type": "record",
        "name": f"stream_nb.{name}",
        "fields": [
            {"name": field, "type": kind} | ({"default": None} if isinstance(kind, list) else {})
            for field, kind in fields.items()
        ],
    }


_SOURCE = _record("Source", {"topic": "string", "partition": "int", "offset": "long"})
_PART = _record("Contribution", {"field": "string", "feature": "string", "weight": "double"})
_EXPLANATION = _record(
    "Explanation",
    dict.fromkeys(["winner", "runner_up"], "string")
    | dict.fromkeys(["margin", "prior", "remainder"], "double")
    | {"for": {"type": "array", "items": _PART}}
    | {"against": {"type": "array", "items": _PART["name"]}},
)
_FIELDS = {
    "id": ["null", "string"],
    "label": ["null", "string"],
    "confidence": ["null", "double"],
    "calibrated": "boolean",
    "log_posteriors": {"type": "map", "values": "double"},
    "evidence": "long",
    "novelty": ["null", "double"],
    "model": "string",
    "epoch": ["null", "string"],
    "version": "long",
    "source": ["null", _SOURCE],
    "reason": ["null", "string"],
    "guess": ["null", "string"],
    "explanation": ["null", _EXPLANATION],
}
_TAG_FIELDS = {
    "labels": ["null", {"type": "array", "items": "string"}],
    "confidences": ["null", {"type": "map", "values": "double"}],
    "unsure": ["null", {"type": "array", "items": "string"}],
    "explanations": ["null", {"type": "map", "values": _EXPLANATION["name"]}],
}
_SCOPE_FIELDS = {"scope": ["null", "string"]}
_FURTHER: dict[str, Mapping[str, Any]] = {"labels": _TAG_FIELDS, "scope": _SCOPE_FIELDS}
_PREDICTION = "stream_nb.Prediction"
_NOT_NULL = b"\x02"  # the second branch of a union

Kind = tuple[str, ...]
"""The keys of `_FURTHER` that a model's predictions have. Each makes their schema longer."""


def prediction_schema(kind: Kind) -> dict[str, Any]:
    further = {name: each for key in kind for name, each in _FURTHER[key].items()}
    return _record("Prediction", _FIELDS | further)


class AvroWriter:
    """Writes predictions, under schemas that it registers as `<topic>-value`.

    Avro writes a record's fields end to end, so a prediction is attached by appending it.
    """

    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._prefixes: dict[tuple[object, ...], bytes] = {}
        self._extended: dict[tuple[str, str, str, bytes, Kind], bytes | None] = {}

    def encode(self, topic: str, prediction: object) -> bytes:
        kind, written = _written(prediction)
        if (topic, kind) not in self._prefixes:
            self._prefixes[topic, kind] = self._register(topic, prediction_schema(kind))
        return self._prefixes[topic, kind] + written

    def attach(
        self, topic: str, record: Record, event: dict[str, Any], key: str, prediction: object
    ) -> bytes:
        """An Avro record gains a field. Any other event goes beside that field, as JSON."""
        kind, written = _written(prediction)
        tail = _NOT_NULL + written
        if frame := unframe(record.value or b"", record.headers, VALUE_SCHEMA):
            id, _, payload = frame
            wanted = topic, key, record.topic, id, kind
            if wanted not in self._extended:
                self._extended[wanted] = self._extend(*wanted)
            if prefix := self._extended[wanted]:
                return prefix + payload + tail
        if (topic, key, kind) not in self._prefixes:
            name = "event" if key != "event" else "json"
            schema = _with_prediction(_record("ScoredEvent", {name: "string"}), key, kind)
            self._prefixes[topic, key, kind] = self._register(topic, schema)
        text = msgspec.json.encode(event).decode()
        return self._prefixes[topic, key, kind] + _write("string", text) + tail

    def _extend(
        self, topic: str, key: str, source_topic: str, id: bytes, kind: Kind
    ) -> bytes | None:
        source = self._registry.schema(schema_id(id), f"{source_topic}-value")
        if not source or source.schema_type not in (None, "AVRO"):
            return None
        parsed = _parse(source, self._registry.imports(source))
        if parsed["name"] == _WRAPPER:
            return None
        if f'"{parsed["name"]}"' in json.dumps([field["type"] for field in parsed["fields"]]):
            return None  # It holds itself, and the inner records would lack the new field.
        if key in [field["name"] for field in parsed["fields"]]:
            raise StreamNBError(f"the events' Avro schema has a field {key!r}; change --attach")
        is_scored = _PREDICTION in parsed["__named_schemas"]  # by another model
        held = parsed["__named_schemas"].get(_PREDICTION, {"fields": []})["fields"]
        if is_scored and kind != _kind([field["name"] for field in held]):
            return None  # One name cannot stand for two kinds of prediction.
        schema = _with_prediction(json.loads(source.schema), key, kind, is_scored=is_scored)
        return self._register(topic, schema, source)

    def _register(self, topic: str, schema: dict[str, Any], source: Schema | None = None) -> bytes:
        registered = Schema(json.dumps(schema), references=source.references if source else None)
        try:
            return b"\0" + self._registry.register(f"{topic}-value", registered).to_bytes(4)
        except Incompatible as error:
            raise StreamNBError(
                f"{error}: {topic}-value gets one for each schema of the events, in the order met. "
                "Set that subject's compatibility to NONE, or write to another topic or format."
            ) from None


def _with_prediction(
    schema: dict[str, Any], key: str, kind: Kind, is_scored: bool = False
) -> dict[str, Any]:
    """A schema may define a name only once."""
    if not re.fullmatch(r"[A-Za-z_]\w*", key, re.ASCII):
        raise StreamNBError(f"--attach {key} is no Avro name: use letters, digits and underscores")
    union = ["null", _PREDICTION if is_scored else prediction_schema(kind)]
    return schema | {"fields": [*schema["fields"], {"name": key, "type": union, "default": None}]}


def _written(prediction: object) -> tuple[Kind, bytes]:
    plain = msgspec.to_builtins(prediction)
    kind = _kind(plain)
    return kind, _write(_parsed(kind), plain)


def _kind(names: Container[str]) -> Kind:
    return tuple(filter(names.__contains__, _FURTHER))


@cache
def _parsed(kind: Kind) -> Any:
    return fastavro.parse_schema(prediction_schema(kind))


def _write(schema: Any, value: Any) -> bytes:
    stream = BytesIO()
    fastavro.schemaless_writer(stream, schema, value)
    return stream.getvalue()
