"""Debezium's change events, and the events that make a model mirror their table.

A *change* is one row's insert, update or delete. It comes *wrapped*, as `op`, `before` and `after`,
or *flattened* by `ExtractNewRecordState` to the row itself. The record's key is the row's primary
key, and a delete is followed by a *tombstone*: a record with that key and no value.
"""

import logging
from base64 import b64decode, b64encode
from collections.abc import Container, Iterable
from contextlib import suppress
from hashlib import md5
from typing import Any
from uuid import UUID

from stream_nb.errors import BadEvent, Reason, StreamNBError
from stream_nb.model.events import find, joined_id
from stream_nb.serde.codecs import decode_json, encode_json, scaled
from stream_nb.serde.envelopes import Contents, connect_value, payload
from stream_nb.serde.mapping import KEY, Mapper, Reshaped, first_name
from stream_nb.serde.wire import Message
from stream_nb.spelling import folded_key

log = logging.getLogger(__name__)

SMALL_ROW = 1500  # bytes; PostgreSQL keeps a row under 2 kB whole, so its changes omit nothing
_FULL_IDENTITY = "ALTER TABLE ... REPLICA IDENTITY FULL puts whole rows in each change"
_TRUNCATED = "the table was truncated, and the model still holds its rows; drop it and learn again"
_NO_DOCUMENT = "the update does not hold its document; set capture.mode=change_streams_update_full"

_ROW_OPS = "c", "r", "u", "d"
_WRAPPER = {"op", "before", "after", "source", "transaction", "message", "ts_ms", "ts_us", "ts_ns"}

# PostgreSQL does not log a large (TOAST) value that an update left alone. Debezium puts this in
# its place, in the column's own type: text, bytes, an hstore, or an array of those, of numbers or
# of UUIDs.
_UNAVAILABLE = b"__debezium_unavailable_value"
_HSTORE = {_UNAVAILABLE.decode(): _UNAVAILABLE.decode()}
_UUID = UUID(bytes=md5(_UNAVAILABLE, usedforsecurity=False).digest(), version=3)
_SINGLE = _UNAVAILABLE.decode(), b64encode(_UNAVAILABLE).decode(), _UNAVAILABLE.hex()
_PLACEHOLDERS: dict[type, Container[Any]] = {
    str: {*_SINGLE, encode_json(_HSTORE).decode()},
    list: [*([text] for text in _SINGLE), [str(_UUID)], list(_UNAVAILABLE)],
    dict: [_HSTORE],
}


class RowChange(Contents, gc=False):
    """A table's row as it now is or, if it was deleted, what is known of it."""

    key: Any = None
    is_deleted: bool = False
    is_new: bool = False
    unchanged: frozenset[str] = frozenset()  # columns that the record leaves out
    problem: str | None = None  # why a model cannot follow this change
    before: dict[str, Any] | None = None  # of an update: as much of the old row as the record has


def read_change(message: Message) -> RowChange | None:
    """Give None for a record that changes no row."""
    key, value = payload(message.key()), connect_value(message)
    if value is None:
        is_document = _key_text(key).startswith(('{"$', '{ "$', '"'))
        return RowChange({}, key=_document_key(key) if is_document else key, is_deleted=True)
    if not isinstance(value, dict):
        raise _not_a_change()
    if _is_wrapped(value):
        op, before, after = value["op"], value.get("before") or {}, value.get("after")
        if type(after) is not dict and find(value, "source.connector") == "mongodb":
            if op == "u" and after is None:
                return RowChange({}, problem=_NO_DOCUMENT)
            before, after = _document(before), _document(after)
            key = _document_key(key) or _id_of_document(after or before)
    else:
        is_deleted = str(value.get("__deleted")).lower() == "true"
        op = "d" if is_deleted else value.get("__op") or message.header("__op") or "u"
        before, after = value if op == "d" else {}, value
    if op == "m":
        return None
    if op == "t":
        return RowChange({}, problem=_TRUNCATED)
    row = before if op == "d" else after
    if op not in _ROW_OPS or not isinstance(row, dict) or not isinstance(before, dict):
        raise _not_a_change()
    row, unchanged = _read_row(row, before)
    old = before if op == "u" else None
    return RowChange(row, value, None, key, op == "d", op == "c", unchanged, None, old)


def in_row(path: str) -> str:
    """Read `after.body` as the column `body`, so that the rules for a row's columns apply to it."""
    return path.removeprefix("payload.after.").removeprefix("after.")


class Mirror:
    """Turns one topic's changes, in their order, into events.

    The primary key is a row's id, unless the spec or `--map` names columns for that. A tombstone
    holds only the key, so two things are kept in mind for it: whether its delete came just before,
    and whether rows have their id in a column.
    """

    def __init__(self, mapper: Mapper) -> None:
        self._mapper, self._id_source = mapper, mapper.source(mapper.id_names[0])
        self._scope = mapper.spec.scope if mapper.spec else None
        self._just_deleted: bytes | None = None  # the key of the last record, if that was a delete
        self._ids_are_columns = self._has_warned = False

    def to_score(self, message: Message, change: RowChange) -> Reshaped | None:
        if change.is_deleted or change.problem:
            return None
        event = self._row(message, change, labelled=False)
        if event.unchanged and self._mapper.spec:
            if len(event.unchanged) == len(self._mapper.spec.fields):
                return None  # The row's last prediction stands.
            problem = f"the change leaves out the large value of {event.unchanged[0]!r}"
            raise BadEvent(Reason.BAD_FIELD, f"{problem}; {_FULL_IDENTITY}")
        return event

    def to_learn(self, message: Message, change: RowChange) -> Reshaped | None:
        """A row that is deleted, or has nothing to learn from, is retracted."""
        just_deleted, self._just_deleted = self._just_deleted, None
        if change.problem:
            raise BadEvent(Reason.BAD_LABEL, change.problem)
        if change.is_deleted:
            if not message.is_tombstone:
                self._just_deleted = message.record.key
            elif message.record.key == just_deleted:
                return None
            return self._retraction(message, change)
        event = self._row(message, change, labelled=True)
        event.pop("retract", None)  # A column of that name is no instruction.
        if self._scope:
            event.departure = self._departure(message, change, event)
        if self._is_blank(event):
            event["retract"] = True
            event.may_return = bool(event.unchanged) or len(encode_json(change.data)) > SMALL_ROW
            if change.is_new and not event.may_return:
                return None
        return event

    def _row(self, message: Message, change: RowChange, *, labelled: bool) -> Reshaped:
        mapper = self._mapper
        event = mapper.event(message, change)
        self._ids_are_columns = self._has_id_column(event.original)
        self._identify(event, change.key, labelled=labelled)
        if change.unchanged and mapper.spec:
            event.unchanged = tuple(
                name
                for name in mapper.spec.fields
                if first_name(mapper.source(name), event.original) in change.unchanged
            )
        return event

    def _retraction(self, message: Message, change: RowChange) -> Reshaped:
        """Only the id and scope are passed on. Debezium fills in what it lacks with 0 or ""."""
        assert isinstance(change.data, dict)
        known = {name: value for name, value in change.data.items() if value}
        known |= change.key if isinstance(change.key, dict) else {}
        row = self._mapper.event(message, RowChange(known, change.envelope))
        self._ids_are_columns |= self._has_id_column(change.data)
        self._identify(row, change.key, labelled=True)
        id = {name: find(row, name) for name in self._mapper.id_names}
        for name in id:
            if id[name] is None:
                problem = f"the delete does not hold the row's {self._mapper.source(name)!r}"
                raise BadEvent(Reason.BAD_LABEL, f"{problem}; `--map id=@key` uses the primary key")
        event = Reshaped(id | {"retract": True})
        if self._scope and (reader := self._mapper.reader):
            event[self._scope] = reader.find(row, self._scope)
            if event[self._scope] is None:
                problem = f"the delete does not hold the row's {self._mapper.source(self._scope)!r}"
                remedy = f"put it in the record's key, or {_FULL_IDENTITY}"
                raise BadEvent(Reason.NO_SCOPE, f"{problem}; {remedy}")
        event.original = event.copy()
        return event

    def _departure(self, message: Message, change: RowChange, event: Reshaped) -> Reshaped | None:
        """Retract an updated row from the scope that it had, if that is another."""
        mapper, scope, before = self._mapper, self._scope, change.before
        if not (mapper.reader and scope) or before is None:
            return None
        row = mapper.event(message, RowChange(_read_row(before, {})[0], change.envelope))
        was = mapper.reader.find(row, scope)
        is_in_key = isinstance(change.key, dict) and any(map(self._is_scope, change.key))
        if not (before or was or is_in_key or self._has_warned):
            self._has_warned = True
            log.warning(
                f"updates do not say which {mapper.source(scope)!r} a row had, so one that moves "
                f"stays in its old scope too; put that in the record's key, or {_FULL_IDENTITY}"
            )
        if not before or was == mapper.reader.find(event, scope):
            return None
        self._identify(row, change.key, labelled=True)
        id = {name: find(row, name) for name in mapper.id_names}
        left = Reshaped(id | {scope: was, "retract": True})
        left.original = left.copy()
        with suppress(BadEvent):  # It had no scope, and so was never learned.
            if mapper.reader.any_scope(left) and None not in id.values():
                return left
        return None

    def _identify(self, event: Reshaped, key: Any, *, labelled: bool) -> None:
        """Put the primary key in the place of the event's id, where it should be the id."""
        mapper, names, key = self._mapper, self._mapper.id_names, self._without_scope(key)
        if len(names) > 1:
            if labelled and self._is_outranked(key):
                raise StreamNBError(
                    f"the table's primary key is {_as_toml(key)}, so rows that share "
                    f"{_as_toml(names)} would replace each other; name all of it in `id`"
                )
            return
        [name] = names
        own = find(event, name)
        if key is None or key == {name: own}:
            return
        if own is None and not self._ids_are_columns:
            event[name] = mapper.key_as_id(key)
        elif self._is_outranked(key):
            id = mapper.key_as_id(key)
            if not (mapper.has_old_ids and self._ids_are_columns):
                event[name] = id
            elif labelled and own is not None and joined_id([own]) != joined_id([id]):
                raise StreamNBError(
                    f"this model knows rows by their column {name!r}, but the table's primary key "
                    f"is {_as_toml(key)}, so rows that share that column replace each other. Learn "
                    f"under a new model name or, if the column is unique, pass --map id={name}"
                )

    def _without_scope(self, key: Any) -> Any:
        """Ids go by scope already, so its column in a primary key is no part of the id."""
        if not (self._scope and isinstance(key, dict)) or self._scope in self._mapper.id_names:
            return key
        return {name: part for name, part in key.items() if not self._is_scope(name)} or key

    def _is_scope(self, column: str) -> bool:
        path = self._mapper.source(self._scope or "")
        return folded_key(column) == folded_key(path.removeprefix(f"{KEY}."))

    def _is_outranked(self, key: Any) -> bool:
        """Tell whether the spec's id is only the default, or only a part of the primary key."""
        names = self._mapper.id_names
        if not isinstance(key, dict) or not self._mapper.paths.keys().isdisjoint(names):
            return False
        return names == ["id"] or key.keys() > set(names)

    def _has_id_column(self, row: dict[str, Any]) -> bool:
        return first_name(self._id_source, row) in row

    def _is_blank(self, event: Reshaped) -> bool:
        """Tell a row whose label or fields are null from a spec that names no such columns."""
        mapper, row = self._mapper, event.original
        if not mapper.reader or not mapper.spec:
            return False

        def is_column(name: str) -> bool:
            return first_name(mapper.source(name), row) in row

        try:
            mapper.reader.label(event)
        except BadEvent as error:
            return error.reason == Reason.NO_LABEL and is_column(mapper.spec.label)
        return not event.unchanged and all(
            find(event, name) is None and is_column(name) for name in mapper.spec.fields
        )


def _is_wrapped(value: dict[str, Any]) -> bool:
    """A flattened row may have columns called `op` and `after`, but then it has others too."""
    if "op" not in value or "__deleted" in value:
        return False
    if value["op"] in _ROW_OPS:
        for part in ("source", "after", "before"):
            if type(value.get(part)) is dict:
                return True
    return value.keys() <= _WRAPPER


def _read_row(row: dict[str, Any], before: dict[str, Any]) -> tuple[dict[str, Any], frozenset[str]]:
    """Give a row's values, and name the columns whose large values the change leaves out."""
    row, unchanged = row.copy(), []
    for column, held in row.items():
        kind = type(held)
        if kind is dict:
            row[column] = _decimal(held)
        if held in _PLACEHOLDERS.get(kind, ()):
            earlier = before.get(column)  # A full replica identity has it.
            if not earlier or earlier in _PLACEHOLDERS.get(type(earlier), ()):
                earlier = None
                unchanged.append(column)
            row[column] = earlier
    return row, frozenset(unchanged)


def _decimal(value: dict[str, Any]) -> Any:
    """A NUMERIC column with no fixed scale is a struct, whose bytes JSON holds in base64."""
    if value.keys() == {"scale", "value"}:
        with suppress(TypeError, ValueError):
            return scaled(b64decode(value["value"], validate=True), value["scale"])
    return value


def _not_a_change() -> BadEvent:
    return BadEvent(Reason.UNDECODABLE, "the event is not a Debezium change to a table's row")


def _as_toml(names: Iterable[str]) -> str:
    return encode_json(list(names)).decode()


# MongoDB. A document, and the `id` in its record's key, are strings of Extended JSON.


def _document(text: Any) -> Any:
    return _from_extended(decode_json(text.encode())) if isinstance(text, str) else text


def _key_text(key: Any) -> str:
    text = key.get("id") if isinstance(key, dict) and len(key) == 1 else None
    return text if isinstance(text, str) else ""


def _document_key(key: Any) -> Any:
    """Give the key under the document's own name for it."""
    with suppress(BadEvent):
        return _id_of_document({"_id": _document(_key_text(key))})
    return key


def _id_of_document(document: Any) -> dict[str, Any] | None:
    """An `_id` may itself be a document, whose fields are then the parts of the key."""
    if not isinstance(document, dict) or "_id" not in document:
        return None
    return document["_id"] if isinstance(document["_id"], dict) else {"_id": document["_id"]}


def _from_extended(value: Any) -> Any:
    """Take ids, numbers, dates and bytes out of their wrappers, such as `{"$oid": "5f1d…"}`."""
    with suppress(ValueError):
        match value:
            case list():
                return list(map(_from_extended, value))
            case {"$numberLong": str(digits)} | {"$numberInt": str(digits)}:
                return int(digits)
            case {"$numberDouble": str(digits)} | {"$numberDecimal": str(digits)}:
                return float(digits)
            case {"$oid": held} | {"$date": held} | {"$binary": {"base64": held} | held}:
                return _from_extended(held)
            case dict():
                return {name: _from_extended(item) for name, item in value.items()}
    return value
