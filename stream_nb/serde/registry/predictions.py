"""Predictions as Avro, under schemas that are registered as `<topic>-value`."""

import json
import re
from io import BytesIO
from typing import Any

import fastavro
import msgspec

from stream_nb.errors import StreamNBError
from stream_nb.serde.registry import avro
from stream_nb.serde.registry.client import Registry, Schema
from stream_nb.serde.registry.readers import schema_id
from stream_nb.serde.wire import VALUE_SCHEMA, Raw, unframe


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
PREDICTION = _record(
    "Prediction",
    {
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
    },
)
_PARSED = fastavro.parse_schema(PREDICTION)
_NOT_NULL = b"\x02"  # the second branch of a union


class AvroWriter:
    """Avro writes a record's fields end to end, so a prediction is attached by appending it."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._prefixes: dict[tuple[str, ...], bytes] = {}
        self._extended: dict[tuple[str, str, bytes], bytes | None] = {}

    def encode(self, topic: str, prediction: object) -> bytes:
        if (topic,) not in self._prefixes:
            self._prefixes[(topic,)] = self._register(topic, PREDICTION)
        return self._prefixes[(topic,)] + _write(_PARSED, msgspec.to_builtins(prediction))

    def attach(
        self, topic: str, record: Raw, event: dict[str, Any], key: str, prediction: object
    ) -> bytes:
        """An Avro record gains a field. Any other event goes beside that field, as JSON."""
        tail = _NOT_NULL + _write(_PARSED, msgspec.to_builtins(prediction))
        if frame := unframe(record.value or b"", record.headers, VALUE_SCHEMA):
            id, _, payload = frame
            if (topic, key, id) not in self._extended:
                self._extended[topic, key, id] = self._extend(topic, key, id)
            if prefix := self._extended[topic, key, id]:
                return prefix + payload + tail
        if (topic, key) not in self._prefixes:
            name = "event" if key != "event" else "json"
            schema = _record("ScoredEvent", {name: "string"})
            self._prefixes[topic, key] = self._register(topic, _with_prediction(schema, key))
        text = msgspec.json.encode(event).decode()
        return self._prefixes[topic, key] + _write("string", text) + tail

    def _extend(self, topic: str, key: str, id: bytes) -> bytes | None:
        source = self._registry.schema(schema_id(id))
        if not source or source.schema_type not in (None, "AVRO"):
            return None
        parsed = avro.parse(source, self._registry.imports(source))
        if not isinstance(parsed, dict) or parsed["type"] != "record":
            return None
        if f'"{parsed["name"]}"' in json.dumps([field["type"] for field in parsed["fields"]]):
            return None  # It holds itself, and the inner records would lack the new field.
        if key in [field["name"] for field in parsed["fields"]]:
            raise StreamNBError(f"the events' Avro schema has a field {key!r}; change --attach")
        is_scored = PREDICTION["name"] in parsed["__named_schemas"]  # by another model
        schema = _with_prediction(json.loads(source.schema), key, is_scored=is_scored)
        return self._register(topic, schema, source)

    def _register(self, topic: str, schema: dict[str, Any], source: Schema | None = None) -> bytes:
        registered = Schema(json.dumps(schema), references=source.references if source else None)
        return b"\0" + self._registry.register(f"{topic}-value", registered).to_bytes(4)


def _with_prediction(schema: dict[str, Any], key: str, is_scored: bool = False) -> dict[str, Any]:
    """A schema may define a name only once."""
    if not re.fullmatch(r"[A-Za-z_]\w*", key, re.ASCII):
        raise StreamNBError(f"--attach {key} is no Avro name: use letters, digits and underscores")
    kind = ["null", PREDICTION["name"] if is_scored else PREDICTION]
    return schema | {"fields": [*schema["fields"], {"name": key, "type": kind, "default": None}]}


def _write(schema: Any, value: Any) -> bytes:
    stream = BytesIO()
    fastavro.schemaless_writer(stream, schema, value)
    return stream.getvalue()
