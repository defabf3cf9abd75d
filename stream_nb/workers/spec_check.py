"""Compare a spec with the first events of a topic or file, so that a mistake writes nothing."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from typing import Any, Generic, TypeVar

from stream_nb.errors import BadEvent, Reason, StreamNBError
from stream_nb.fields.values import as_label
from stream_nb.model.events import EventReader, find
from stream_nb.serde import Decoder, original
from stream_nb.spec import Spec
from stream_nb.spelling import near_name

T = TypeVar("T")

SAMPLE = 100  # events
CHECKED_EVENTS = 10_000  # after which a name that none of them had gets a warning
MOST_HELD = 1000  # records. Past that, those that say nothing of the spec end the doubt.
MISMATCHES = Reason.UNDECODABLE, Reason.NO_FIELDS, Reason.NO_LABEL, Reason.NO_SCOPE
MOST_NAMES, DEEPEST = 2000, 8  # of the data's own names, among which a near one is looked for
NAMES_SHOWN = 30


class _Listed:
    """The values that a setting lists, such as the classes of `prior`, beside the events' own."""

    def __init__(
        self,
        key: str,
        path: str,
        values: Collection[str],
        known: Collection[str] = (),
        split: Callable[[Any], list[Any]] = lambda value: [value],
    ) -> None:
        self.key, self._path, self._values, self._split = key, path, values, split
        self.unseen = {value: None for value in values if value not in known}
        self.sampled: dict[str, None] = {}

    def note(self, data: Mapping[str, Any], *, is_sampled: bool) -> None:
        if self.unseen:
            with suppress(BadEvent):
                for value in map(as_label, self._split(find(data, self._path))):
                    self.unseen.pop(value, None)
                    if is_sampled:
                        self.sampled[value] = None

    def near(self, value: str) -> str | None:
        return near_name(value, (other for other in self.sampled if other not in self._values))


class SpecCheck(Generic[T]):
    """Holds back a source's first records, of any type `T`, while they put the spec in doubt.

    The caller has each record noted, and then asks which are released. There are two doubts:

    - A *mismatch*: no event fits, since all are undecodable, lack the fields, the label, the scope
      or the `order`, or hold a value of the wrong type. A hundred of them prove it, and one event
      that fits disproves it for good.
    - A *typo*: the events lack a name of the spec, or a value that it lists, and have a near one.
      A hundred rows of a file prove it, and so does a topic's first batch.

    A doubt that is proven raises. A name that no event has had is only worth a warning.

    `classes` are those that the model has already. A check that never `stops` only warns, as suits
    a source that the model has read before. Events that are not `labelled` are checked only for
    the fields, the id and the scope.
    """

    def __init__(
        self,
        spec: Spec,
        decoder: Decoder,
        warn: Callable[[str], None],
        classes: Collection[str] = (),
        *,
        labelled: bool,
        file: str | None = None,
        stops: bool = True,
    ) -> None:
        self.spec, self._warn, self._stops = spec, warn, stops
        self._is_file, self._what = bool(file), f"rows of {file}" if file else "records"
        self.held: list[T] = []
        self._held_records = 0
        self.is_over = False  # Nothing is held, and no more need be noted.
        self._reader = EventReader(spec)
        self.has_fitted = False
        self._events = 0
        self._mismatches = 0
        self._last_error: BadEvent | None = None
        self._sources = dict(zip(spec.names, decoder.names(spec), strict=True))
        self._confirmed = {name for name in decoder.mapped if self._sources.get(name) == name}
        needed = spec.names if labelled else [*spec.fields, *spec.id_paths, spec.scope]
        self._unseen = [name for name in spec.names if name in needed and name != spec.label]
        # One scope's near name is no slip in a setting that is for all of them.
        by_class = spec.by_class if labelled and not spec.scope else {}
        self._listed = [
            _Listed(key, spec.label, table, classes, spec.parts_of)
            for key, table in by_class.items()
        ]
        if labelled and (authority := spec.authority):
            self._listed.append(_Listed("authority", authority.path, authority.order))
        self._names: dict[str, None] = {}  # the sample's own, as an ordered set

    def note(self, data: dict[str, Any] | BadEvent, read: Callable[[dict[str, Any]], Any]) -> None:
        """Take note of one event, or of why it is undecodable. `read` refuses one that is bad."""
        if self._has_seen_all:
            return
        if isinstance(data, BadEvent):
            self._note_refusal(data)
            return
        self._note_names(data)
        if not self.has_fitted:
            try:
                read(data)
                self.has_fitted = True
            except BadEvent as error:
                self._note_refusal(error.with_traceback(None))

    def release(self, item: T, records: int = 1) -> list[T]:
        """Add what has just been noted to what is held, and give it all unless there is doubt."""
        self.held.append(item)
        self._held_records += records
        if doubt := self.doubt:
            if not self._mismatch and (self._events >= SAMPLE or not self._is_file):
                raise StreamNBError(doubt)
            if self._held_records <= MOST_HELD:
                return []
        if doubt or (self.has_fitted and self._events >= SAMPLE):
            self._stops = False
        released, self.held, self._held_records = self.held, [], 0
        if self._has_seen_all or self._events >= CHECKED_EVENTS:
            self.finish()
        return released

    @property
    def doubt(self) -> str | None:
        """What seems wrong with the spec, and what to do about it."""
        return (self._mismatch or self._typo) if self._stops else None

    def finish(self) -> None:
        """Name what the spec has and no event had, unless there is more wrong than that."""
        if not (self.is_over or self.doubt):
            self.is_over = True
            for line in self._never_seen():
                self._warn(line)

    @property
    def _has_seen_all(self) -> bool:
        unseen = self._unseen if self._events < SAMPLE else self._missed()
        return self.has_fitted and not unseen and not any(each.unseen for each in self._listed)

    def _note_refusal(self, error: BadEvent) -> None:
        if self._stops and not self.has_fitted and self._blames_the_spec(error):
            self._mismatches += 1
            self._last_error = error
            if self._mismatches >= SAMPLE:
                raise StreamNBError(self._mismatch)

    def _blames_the_spec(self, error: BadEvent) -> bool:
        """Tell whether a refusal is of a kind that a mismatch causes."""
        if error.reason == Reason.NO_LABEL and self._is_file:  # It may be only partly labelled.
            return self._sources[self.spec.label] not in self._names
        if error.reason != Reason.BAD_FIELD:
            return error.reason in MISMATCHES
        if error.field:
            return error.field not in self._confirmed
        return self.spec.order in self._unseen or self.spec.time in self._unseen

    @property
    def _mismatch(self) -> str | None:
        """What is wrong, if events have come and none has fitted."""
        if self.has_fitted or not self._last_error:
            return None
        start = f"none of the first {self._mismatches} {self._what}"
        if not self._events:
            return (
                f"{start} can be decoded ({self._last_error}). Check --topic, --input and "
                "--schema-registry; nothing was consumed, so a second try loses nothing."
            )
        if field := self._last_error.field:
            advice = f", or its --map to {self._sources[field]!r}"
            if self._sources[field] == field:
                advice = f" or, if the {self._what} are bad, pass --map {f'{field}={field}'!r}"
            return (
                f"{start} fits the spec ({self._last_error}). Correct what the spec says of "
                f"{field!r}{advice}. A second try loses nothing."
            )
        names = [repr(name[:60]) for name in islice(self._names, NAMES_SHOWN)]
        absent = self._unseen + [self.spec.label] * (self._last_error.reason == Reason.NO_LABEL)
        hints = [
            f"For {self._sources[name]!r}, did you mean {near!r}? "
            for name in absent
            if (near := self._near(name))
        ]
        return (
            f"{start} fits the spec ({self._last_error}). Their fields are: "
            f"{', '.join(names) or 'none'}. {''.join(hints)}"
            "Check --label, --text, --spec or --map; a second try loses nothing."
        )

    @property
    def _typo(self) -> str | None:
        """The name that seems mistyped, and what to do about it."""
        start = f"none of the first {self._events:,} {self._what} has"
        for name in self._missed():
            if near := self._near(name):
                return (
                    f"{start} {self._sources[name]!r}; did you mean {near!r}? Correct the spec "
                    f"or, if only this source spells it so, pass --map {f'{name}={near}'!r}. If "
                    f"the field is just rare, pass --map {f'{name}={name}'!r}. A second try loses "
                    "nothing."
                )
        for listed in self._listed:
            for value in listed.unseen:
                if near := listed.near(value):
                    return (
                        f"{start} the {value!r} that `{listed.key}` lists; did you mean {near!r}? "
                        "Correct the spec or, if both occur, list both; a second try loses nothing."
                    )
        return None

    def _never_seen(self) -> Iterator[str]:
        if not self._events:
            return
        start = f"never seen in {self._events:,} {self._what}"
        has_other_names = self._names.keys() - self._sources.values()
        for name in self._unseen:
            near = self._near(name)
            is_by_id = self.spec.remember and name in self.spec.fields and not has_other_names
            if near or (name in self._missed() and not is_by_id):
                hint = f"; did you mean {near!r}?" if near else ""
                yield f"the spec's {self._sources[name]!r} was {start}{hint}"
        for listed in self._listed:
            if listed.sampled and listed.unseen:
                names = ", ".join(map(repr, islice(listed.unseen, NAMES_SHOWN)))
                yield f"of those that `{listed.key}` lists, these were {start}: {names}"

    def _note_names(self, data: dict[str, Any]) -> None:
        self._events += 1
        keyed = self._reader.with_keys(data)
        for listed in self._listed:
            listed.note(keyed, is_sampled=self._events <= SAMPLE)
        if self._events <= SAMPLE and len(self._names) < MOST_NAMES:
            self._names |= dict.fromkeys(islice(_paths(original(data)), MOST_NAMES))
        self._unseen = [
            name
            for name in self._unseen
            if self._sources[name] not in self._names
            and name not in keyed
            and find(keyed, name) is None
        ]

    def _missed(self) -> list[str]:
        """List the unseen names, but for the default id, which events are free to leave out."""
        return [name for name in self._unseen if not name == self._sources[name] == "id"]

    def _near(self, name: str) -> str | None:
        source, taken = self._sources[name], self._sources.values()
        if source == "id":  # `uid` and `bid` are no slips for a name that nobody typed.
            return next((other for other in self._names if other.strip("_").lower() == "id"), None)
        return near_name(source, (other for other in self._names if other not in taken))


def _paths(value: object, prefix: str = "", depth: int = 0) -> Iterator[str]:
    """Yield the dotted path of each key. A list is represented by its first item."""
    if depth < DEEPEST and isinstance(value, Mapping):
        yield from (f"{prefix}{key}" for key in value)
        for key, item in value.items():
            yield from _paths(item, f"{prefix}{key}.", depth + 1)
    elif depth < DEEPEST and isinstance(value, list) and value:
        yield from _paths(value[0], f"{prefix}0.", depth + 1)
        yield from _paths(value[0], prefix, depth + 1)
