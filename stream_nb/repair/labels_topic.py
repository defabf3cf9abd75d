"""Read a labels topic for a command, as a learner would, and select some of its records."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from stream_nb.batching import batches
from stream_nb.errors import BadEvent, StreamNBError
from stream_nb.fields.values import as_label
from stream_nb.model.events import find
from stream_nb.serde import Decoder, original
from stream_nb.spec import Spec, milliseconds
from stream_nb.transport.kafka import Kafka
from stream_nb.transport.protocol import Record
from stream_nb.workers.headers import CANCEL, first_place, undo_step

LEAST_MILLISECONDS = 10**11  # 1973. A smaller number is of seconds, or is no time at all.


def decoded(
    records: Iterable[Record], decoder: Decoder, spec: Spec
) -> Iterator[tuple[Record, dict[str, Any] | None]]:
    """Pair each record with its event, or with None if it is refused. Leave out those with none."""
    bound = decoder.bind(spec, labelled=True)
    for batch in batches(records, lambda record: len(record.value or b"")):
        for record, data in zip(batch, bound.decode(batch), strict=True):
            if data is None and record.value is None:
                # A learner takes a tombstone as a retraction, unless it has just read its delete.
                [data] = bound.decode([record])
            if data is not None:
                yield record, data if isinstance(data, dict) else None


def latest_records(brokers: Kafka, topics: Sequence[str], most: int) -> list[Record]:
    """Give the newest records, oldest first, but for copies and those that were undone."""
    cancelled = set()

    def originals() -> Iterator[Record]:
        for topic in topics:
            for record in brokers.read(topic, last=most):
                if undo_step(record) == CANCEL:
                    cancelled.add((topic, first_place(record)))
                elif first_place(record) == _position(record):
                    yield record

    newest = heapq.nlargest(most, originals(), key=lambda record: (record.timestamp, record.offset))
    return [record for record in newest[::-1] if (record.topic, _position(record)) not in cancelled]


def _position(record: Record) -> tuple[int, int, int]:
    return record.timestamp, record.partition, record.offset


class Selection:
    """A record must have one of the values given for each path, at `since <= time < until`."""

    def __init__(
        self, where: Iterable[str], since: str | None, until: str | None, now: int
    ) -> None:
        self._values: dict[str, set[str]] = {}
        for pair in where:
            path, _, value = (part.strip() for part in pair.partition("="))
            if not (path and value):
                raise StreamNBError(f"--where takes PATH=VALUE, such as by=rule, and not {pair!r}")
            self._values.setdefault(path, set()).add(as_label(value))
        if not (self._values or since or until):
            raise StreamNBError("say which labels to undo, with --where, --since or --until")
        self.since = _time(since, "--since", now) if since else None
        self.until = _time(until, "--until", now) if until else None
        if self.since is not None and self.until is not None and self.since >= self.until:
            raise StreamNBError("--since must be earlier than --until")
        self.unseen = set(self._values)  # paths that no record has had
        self._lookups: Decoder | None = None
        self._spelled_text = lru_cache(1024)(_spelled)

    def covers(self, timestamp: int) -> bool:
        is_late_enough = self.since is None or timestamp >= self.since
        return is_late_enough and (self.until is None or timestamp < self.until)

    def has_values(self, record: Record, data: dict[str, Any], decoder: Decoder) -> bool:
        """Look for each path under the spec's names, the source's, and then as `--map` would."""
        matches = True
        for path, values in self._values.items():
            value = find(data, path)
            if value is None and decoder.reshapes:
                value = find(original(data), path)
            if value is None and (decoder.reshapes or path[0] == "@"):
                value = self._mapped(record, decoder).get(path)
            if value is not None:
                self.unseen.discard(path)
            matches &= (self._spelled_text if type(value) is str else _spelled)(value) in values
        return matches

    def _mapped(self, record: Record, decoder: Decoder) -> dict[str, Any]:
        self._lookups = self._lookups or decoder.with_map([f"{p}={p}" for p in self._values])
        [found] = self._lookups.decode([record])
        return found if isinstance(found, dict) else {}


def _spelled(value: object) -> str | None:
    try:
        return None if value is None else as_label(value)
    except BadEvent:
        return None


def _time(text: str, option: str, now: int) -> int:
    if text.isdecimal() and int(text) >= LEAST_MILLISECONDS:
        return int(text)
    with suppress(ValueError):
        return now - milliseconds(text)
    with suppress(ValueError):
        moment = datetime.fromisoformat(text)
        return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000)
    raise StreamNBError(
        f"{option} takes a time such as 2026-03-01T14:00Z, an age such as 90m, or milliseconds "
        f"since 1970, and not {text!r}"
    )
