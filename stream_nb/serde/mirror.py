"""A table's changes as the events that make a model mirror the table."""

from typing import Any

from stream_nb.errors import BadEvent, Reason
from stream_nb.model.events import find
from stream_nb.serde.formats import json
from stream_nb.serde.mapping import Mapper, column, key_as_id
from stream_nb.serde.message import Change, Message
from stream_nb.serde.reshaped import Reshaped

SMALL_ROW = 1500  # bytes; PostgreSQL keeps a row under 2 kB whole, so its changes omit nothing
FULL_IDENTITY = "ALTER TABLE ... REPLICA IDENTITY FULL puts whole rows in each change"


class Mirror:
    """A row's id is its column of that name or, if it has none, its primary key."""

    def __init__(self, mapper: Mapper) -> None:
        self._mapper = mapper
        self._rows_have_id = False
        self._just_deleted: Any = None  # the key of the last record, if that was a delete

    def to_score(self, message: Message, change: Change) -> Reshaped | None:
        if change.is_deleted or change.problem:
            return None
        event = self._row(message, change)
        if event.unchanged and self._mapper.spec:
            if len(event.unchanged) == len(self._mapper.spec.fields):
                return None  # The row's last prediction stands.
            problem = f"the change leaves out the large value of {event.unchanged[0]!r}"
            raise BadEvent(Reason.BAD_FIELD, f"{problem}; {FULL_IDENTITY}")
        return event

    def to_learn(self, message: Message, change: Change) -> Reshaped | None:
        """A row that is deleted, or has nothing to learn from, is retracted."""
        just_deleted, self._just_deleted = self._just_deleted, None
        if change.problem:
            raise BadEvent(Reason.BAD_LABEL, change.problem)
        if change.is_deleted:
            if not message.is_tombstone:
                self._just_deleted = change.key
            elif change.key == just_deleted:
                return None
            return self._retraction(message, change)
        event = self._row(message, change)
        event.pop("retract", None)  # A column of that name is no instruction.
        if self._is_blank(event):
            event["retract"] = True
            event.may_return = bool(event.unchanged) or len(json.encode(change.data)) > SMALL_ROW
            if change.is_new and not event.may_return:
                return None
        return event

    def _row(self, message: Message, change: Change) -> Reshaped:
        mapper = self._mapper
        event = mapper.event(message, change)
        self._rows_have_id = self._id_column(event) in event.original
        if not self._rows_have_id and event.get(mapper.id) is None and change.key is not None:
            event[mapper.id] = key_as_id(change.key)
        if change.unchanged and mapper.spec:
            event.unchanged = tuple(
                name
                for name in mapper.spec.fields
                if column(mapper.source(name), event.original) in change.unchanged
            )
        return event

    def _retraction(self, message: Message, change: Change) -> Reshaped:
        """Only the id is passed on. Debezium fills in what it does not know with 0 or ""."""
        assert isinstance(change.data, dict)
        known = {name: value for name, value in change.data.items() if value}
        known |= change.key if isinstance(change.key, dict) else {}
        row = self._mapper.event(message, Change(known, change.envelope))
        id, id_column = find(row, self._mapper.id), self._id_column(row)
        if id is None:
            if change.key is None or (id_column in change.data or self._rows_have_id):
                problem = f"the delete does not hold the row's {id_column!r}"
                raise BadEvent(Reason.BAD_LABEL, f"{problem}; `--map id=@key` uses the primary key")
            id = key_as_id(change.key)
        event = Reshaped({self._mapper.id: id, "retract": True})
        event.original = event.copy()
        return event

    def _id_column(self, event: Reshaped) -> str:
        return column(self._mapper.source(self._mapper.id), event.original)

    def _is_blank(self, event: Reshaped) -> bool:
        """Tell a row whose label or fields are null from a spec that names no such columns."""
        mapper, row = self._mapper, event.original
        if not mapper.reader or not mapper.spec:
            return False

        def is_column(name: str) -> bool:
            return column(mapper.source(name), row) in row

        try:
            mapper.reader.label(event)
        except BadEvent as error:
            return error.reason == Reason.NO_LABEL and is_column(mapper.spec.label)
        return not event.unchanged and all(
            find(event, name) is None and is_column(name) for name in mapper.spec.fields
        )
