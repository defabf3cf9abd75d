"""Turn a schema's id into a function that reads the values written with it."""

import time
from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Any
from uuid import UUID

from stream_nb.errors import BadEvent, Reason, StreamNBError
from stream_nb.serde.registry.client import RECHECK_SECONDS, Registry

Reader = Callable[[bytes, bytes], Any]
"""Takes the bytes that followed the id in a header, if it came in one, and the payload."""

SCHEMA_TYPES = {"AVRO": "avro", "PROTOBUF": "protobuf", "JSON": "json_schema"}
"""Each is a module here whose `reader(schema, imports)` gives a `Reader` or raises ValueError."""

MOST_REFUSED = 10_000  # ids


class Readers:
    """A schema never changes, so its reader is kept for good. A refusal is kept for a minute."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._readers: dict[bytes, Reader] = {}
        self._refused: dict[bytes, tuple[float, str]] = {}

    def get(self, id: bytes) -> Reader:
        """Take the four bytes of an id, or the sixteen of a GUID."""
        if reader := self._readers.get(id):
            return reader
        until, problem = self._refused.get(id, (0.0, ""))
        if not problem or until < time.monotonic():
            try:
                return self._readers.setdefault(id, self._load(schema_id(id)))
            except BadEvent as error:
                problem = str(error)
            if len(self._refused) >= MOST_REFUSED:
                self._refused.clear()
            self._refused[id] = time.monotonic() + RECHECK_SECONDS, problem
        raise BadEvent(Reason.UNDECODABLE, problem)

    def _load(self, id: int | UUID) -> Reader:
        schema = self._registry.schema(id)
        if not schema:
            raise BadEvent(Reason.UNDECODABLE, f"{self._registry.name} has no schema {id}")
        try:
            if (kind := schema.schema_type or "AVRO") not in SCHEMA_TYPES:
                raise ValueError(f"it is of type {kind}")
            imports = {} if kind == "JSON" else self._registry.imports(schema)
            reader: Reader = extra(SCHEMA_TYPES[kind]).reader(schema, imports)
        except ValueError as error:
            raise BadEvent(Reason.UNDECODABLE, f"schema {id} cannot be used: {error}") from None
        return reader


def schema_id(id: bytes) -> int | UUID:
    return UUID(bytes=id) if len(id) == 16 else int.from_bytes(id, signed=True)


def extra(name: str) -> ModuleType:
    """Import a module of this package whose libraries are optional."""
    try:
        return import_module(f"stream_nb.serde.registry.{name}")
    except ImportError:
        raise StreamNBError("Avro and Protobuf need the `registry` extra") from None
