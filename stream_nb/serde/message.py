"""A record as envelopes and mappings see it, and what an envelope finds inside."""

from typing import Any, Self

from msgspec import Struct

from stream_nb.serde.wire import Headers, Raw, Value, Wire, last_header


class Message:
    """Its parts are decoded when they are asked for."""

    __slots__ = ("_key", "_row", "headers", "raw", "wire")

    def __init__(self, wire: Wire, raw: bytes | None, key: bytes | None, headers: Headers) -> None:
        self.wire, self.raw, self._key, self.headers = wire, raw, key, headers
        self._row: dict[str, Any] | None = None

    @classmethod
    def of_record(cls, wire: Wire, record: Raw) -> Self:
        return cls(wire, record.value, record.key, record.headers)

    @classmethod
    def of_row(cls, wire: Wire, row: dict[str, Any]) -> Self:
        """A file's row is decoded already, and has no key or headers."""
        message = cls(wire, None, None, ())
        message._row = row
        return message

    @property
    def is_tombstone(self) -> bool:
        return self.raw is None and self._row is None

    def value(self) -> Value:
        return self.wire.value(self.raw, self.headers) if self._row is None else self._row

    def key(self) -> Any:
        return self.wire.key(self._key, self.headers)

    def header(self, name: str) -> str | None:
        value = last_header(self.headers, name)
        return None if value is None else value.decode(errors="replace")


class Contents(Struct, gc=False):
    """What an envelope holds."""

    data: Value
    envelope: dict[str, Any] | None = None  # where `--map` looks for names that the data lacks
    id: Any = None  # for data that has none of its own


class Change(Contents, gc=False):
    """A table's row as it now is or, if it was deleted, what is known of it."""

    key: Any = None
    is_deleted: bool = False
    is_new: bool = False
    unchanged: frozenset[str] = frozenset()  # columns that the record leaves out
    problem: str | None = None  # why a model cannot follow this change
