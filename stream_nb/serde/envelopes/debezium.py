"""Debezium's change events, whole or as `ExtractNewRecordState` flattens them."""

from base64 import b64decode, b64encode
from contextlib import suppress
from typing import Any

from stream_nb.errors import BadEvent, Reason
from stream_nb.serde.envelopes.connect import payload, value_of
from stream_nb.serde.formats.values import scaled
from stream_nb.serde.message import Change, Message

# PostgreSQL does not log a large (TOAST) value that an update left alone. Debezium puts this in
# its place, in the column's own type: text, bytes, an array or a map.
_UNAVAILABLE = "__debezium_unavailable_value"
_PLACEHOLDERS = (
    *(_UNAVAILABLE, b64encode(_UNAVAILABLE.encode()).decode()),
    *([_UNAVAILABLE], list(_UNAVAILABLE.encode()), {_UNAVAILABLE: _UNAVAILABLE}),
)
_TRUNCATED = "the table was truncated, and the model still holds its rows; drop it and learn again"


def unwrap(message: Message) -> Change | None:
    key = payload(message.key())
    if (value := value_of(message)) is None:
        return Change({}, key=key, is_deleted=True)
    if not isinstance(value, dict):
        raise _not_a_change()
    is_wrapped = "before" in value or "after" in value or type(value.get("source")) is dict
    if is_wrapped and "op" in value:
        op, before, after = value["op"], value.get("before") or {}, value.get("after")
    else:
        is_deleted = str(value.get("__deleted")).lower() == "true"
        op = "d" if is_deleted else value.get("__op") or message.header("__op") or "u"
        before, after = value if op == "d" else {}, value
    if op == "m":
        return None
    if op == "t":
        return Change({}, problem=_TRUNCATED)
    row = before if op == "d" else after
    if op not in ("c", "r", "u", "d") or not isinstance(row, dict) or not isinstance(before, dict):
        raise _not_a_change()
    row = {column: _decimal(held) if type(held) is dict else held for column, held in row.items()}
    unchanged = set()
    for column in [column for column, held in row.items() if held in _PLACEHOLDERS]:
        row[column] = before.get(column)  # A full replica identity has it.
        if not row[column] or row[column] in _PLACEHOLDERS:
            unchanged.add(column)
            row[column] = None
    return Change(row, value, None, key, op == "d", op == "c", frozenset(unchanged))


def in_row(path: str) -> str:
    """Read `after.body` as the column `body`, so that the rules for a row's columns apply to it."""
    return path.removeprefix("payload.after.").removeprefix("after.")


def _decimal(value: dict[str, Any]) -> Any:
    """A NUMERIC column with no fixed scale is a struct, whose bytes JSON holds in base64."""
    if value.keys() == {"scale", "value"}:
        with suppress(TypeError, ValueError):
            return scaled(b64decode(value["value"], validate=True), value["scale"])
    return value


def _not_a_change() -> BadEvent:
    return BadEvent(Reason.UNDECODABLE, "the event is not a Debezium change to a table's row")
