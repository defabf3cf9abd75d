"""JSON Schema. The payload describes itself, and checking it is the producer's job."""

from collections.abc import Mapping
from typing import Any

from stream_nb.serde.formats import json
from stream_nb.serde.registry.client import Schema
from stream_nb.serde.registry.readers import Reader


def reader(_schema: Schema, _imports: Mapping[str, Schema]) -> Reader:
    return _read


def _read(_indexes: bytes, payload: bytes) -> Any:
    return json.decode_any(payload)
