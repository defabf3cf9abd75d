"""Bring an event under a spec's names: `--map`, and the id that an envelope gives."""

from collections.abc import Iterable, Mapping
from typing import Any

from stream_nb.errors import BadEvent, StreamNBError
from stream_nb.model.events import EventReader, find, joined_id
from stream_nb.serde.codecs import encode_json
from stream_nb.serde.envelopes import Contents, payload
from stream_nb.serde.wire import Message
from stream_nb.spec import Spec

KEY, HEADER, VALUE = "@key", "@header.", "@value"


class Reshaped(dict[str, Any]):
    """An event under the spec's names. The functions below read its attributes from any event."""

    original: dict[str, Any]
    unchanged: tuple[str, ...] = ()
    may_return = False
    departure: "Reshaped | None" = None


def original(event: dict[str, Any]) -> dict[str, Any]:
    """Give the event as its source spelled it: out of its envelope, but not mapped."""
    return event.original if isinstance(event, Reshaped) else event


def unchanged(event: Mapping[str, Any]) -> tuple[str, ...]:
    """Name the fields that a table's change leaves out because they are as they were."""
    return event.unchanged if isinstance(event, Reshaped) else ()


def may_return(event: Mapping[str, Any]) -> bool:
    """Tell whether a row with no label may get one from a change that leaves its fields out."""
    return isinstance(event, Reshaped) and event.may_return


def departure(event: object) -> dict[str, Any] | None:
    """Give the retraction that goes with a table's row, if that has left another scope."""
    return event.departure if isinstance(event, Reshaped) else None


def parse_map(pairs: Iterable[str]) -> dict[str, str]:
    """Read `NAME=PATH` pairs."""
    paths: dict[str, str] = {}
    for pair in pairs:
        name, _, path = (part.strip() for part in pair.partition("="))
        if not name or not path:
            raise StreamNBError(
                f"--map takes NAME=PATH, such as text=data.body, id={KEY} or label={HEADER}queue, "
                f"and not {pair!r}"
            )
        if paths.setdefault(name, path) != path:
            raise StreamNBError(f"--map gives two paths for {name!r}")
    return paths


class Mapper:
    """Brings events under one spec's names. With no spec, any name may be mapped."""

    def __init__(self, paths: Mapping[str, str], spec: Spec | None) -> None:
        self.spec, self.reader = spec, spec and EventReader(spec)
        self.id_names = spec.id_paths if spec and spec.id else ["id"]
        self.paths = {_spec_name(name, spec): path for name, path in paths.items()}
        # Under the first rules, a key of several columns was their JSON, and a source no part.
        self.has_old_ids = spec is not None and spec.normalisation == 1

    def source(self, name: str) -> str:
        return self.paths.get(name, name)

    def text(self, text: str) -> dict[str, Any]:
        """Give the event that a bare text stands for."""
        return self.reader.from_text(text) if self.reader else {"text": text}

    def event(self, message: Message, contents: Contents) -> Reshaped:
        data = contents.data
        if isinstance(data, str):
            data = {} if VALUE in self.paths.values() else self.text(data)
        event = Reshaped(data)
        event.original = data
        for name, path in self.paths.items():
            value = self._look_up(path, data, contents, message)
            # Mapping a name to itself declares a field that is rare, and not mistyped.
            if value is not None or name in event or name == path:
                event[name] = value
        if contents.id_parts:
            for name, value in self._id(contents.id_parts).items():
                if name not in self.paths and find(data, name) is None:
                    event[name] = value
        return event

    def key_as_id(self, key: Any) -> Any:
        """A key of one column is that column's value, and a key of several an id of those parts."""
        if not isinstance(key, dict):
            return key
        if len(key) == 1:
            return next(iter(key.values()))
        try:
            id = None if self.has_old_ids else joined_id([*key.values()])
        except BadEvent:
            id = None
        return id or encode_json(key).decode()  # That can hold an empty or nested part too.

    def _id(self, parts: dict[str, Any]) -> dict[str, Any]:
        """Give an envelope's id under the spec's names for it."""
        if len(self.id_names) > 1:
            return {name: parts[name] for name in self.id_names if name in parts}
        return {self.id_names[0]: parts["id"] if self.has_old_ids else self.key_as_id(parts)}

    def _look_up(
        self, path: str, data: dict[str, Any], contents: Contents, message: Message
    ) -> Any:
        if path[0] == "@":
            if path == VALUE:
                return contents.data
            if path.startswith(HEADER):
                return message.header(path.removeprefix(HEADER))
            if path == KEY:
                return self.key_as_id(payload(message.key()))
            if path.startswith(f"{KEY}."):
                return find({KEY: payload(message.key())}, path)
        if contents.envelope and first_name(path, data) not in data:
            return find(contents.envelope, path)
        return find(data, path)


def first_name(path: str, data: dict[str, Any]) -> str:
    """Give the top-level name that a path leads through."""
    return path if path in data else path.partition(".")[0]


def _spec_name(name: str, spec: Spec | None) -> str:
    """`label`, `id` and `scope` stand for the spec's own, whatever it calls them."""
    if not spec or name in (*spec.names, "retract"):
        return name
    own = {"label": spec.label, "id": spec.id, "scope": spec.scope}.get(name)
    if isinstance(own, str):
        return own
    names = ", ".join(map(repr, spec.names))
    raise StreamNBError(f"--map names {name!r}, but the model reads only {names}")
