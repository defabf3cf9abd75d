"""Read what a spec asks for out of a decoded event."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from stream_nb import limits
from stream_nb.errors import BadEvent, Reason
from stream_nb.fields.fields import FIELD_TYPES, as_name
from stream_nb.spec import Spec


class Event(Struct, gc=False):
    """The part of an event that a model reads. Each list follows the spec's fields."""

    id: str | None
    content: list[Any]  # None where a field is missing
    values: list[Any]  # what is counted of the content


def find(data: Mapping[str, Any], path: str) -> Any:
    """Look up a key, or failing that a dotted path. Give None where there is nothing."""
    value = data.get(path)
    if value is not None or "." not in path:
        return value
    value = data
    for key in path.split("."):
        value = value.get(key) if isinstance(value, Mapping) else None
    return value


def as_label(value: object) -> str:
    try:
        label = "" if value is None else as_name(value, limits.NAME_LENGTH, Reason.BAD_LABEL)
    except BadEvent as error:
        raise BadEvent(error.reason, f"the label {error}") from None
    if not label.strip():
        raise BadEvent(Reason.NO_LABEL, "the label is missing, null or empty")
    return label


class EventReader:
    """Checks events against one spec. Every refusal is a `BadEvent`."""

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self._fields = [(name, *FIELD_TYPES[field.type]) for name, field in spec.fields.items()]

    def event(self, data: Mapping[str, Any]) -> Event:
        content, values = [], []
        for name, read, countable in self._fields:
            held = find(data, name) if "." in name else data.get(name)
            try:
                held = None if held is None else read(held)
                values.append(None if held is None else countable(held))
            except BadEvent as error:
                raise BadEvent(error.reason, f"field {name!r} {error}") from None
            content.append(held)
        if content.count(None) == len(content):
            names = ", ".join(map(repr, self.spec.fields))
            raise BadEvent(Reason.NO_FIELDS, f"the event has none of the model's fields: {names}")
        return Event(self.id(data), content, values)

    def id(self, data: Mapping[str, Any]) -> str | None:
        value = find(data, self.spec.id)
        try:
            return None if value is None else as_name(value, limits.ID_LENGTH) or None
        except BadEvent as error:
            raise BadEvent(error.reason, f"the id {error}") from None

    def label(self, data: Mapping[str, Any]) -> str | None:
        """Give the event's label, or None if it is a retraction."""
        retract = data.get("retract")
        if retract is None or str(retract).lower() in ("false", ""):
            return as_label(find(data, self.spec.label))
        if str(retract).lower() != "true":
            raise BadEvent(Reason.BAD_LABEL, "`retract` is neither true nor false")
        self.check_retraction(self.id(data))
        return None

    def check_retraction(self, id: str | None) -> None:
        if id is None:
            raise BadEvent(Reason.BAD_LABEL, "a retraction needs an id")
        if not self.spec.corrections:
            raise BadEvent(Reason.BAD_LABEL, "a retraction needs `corrections`, which is off")

    def from_text(self, text: str) -> dict[str, str]:
        """Give the event that a bare string stands for."""
        names = [name for name, field in self.spec.fields.items() if field.type == "text"]
        return {names[0] if names and "text" not in names else "text": text}

    def sent(self, event: Event) -> dict[str, Any]:
        """Give data from which `event` reads the same event again."""
        return dict(zip(self.spec.fields, event.content, strict=True)) | {self.spec.id: event.id}
