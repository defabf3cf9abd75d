"""An independent account of which events count, kept one event at a time."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple


class Event(NamedTuple):
    id: str | None
    words: tuple[str, ...]
    amount: float | None


class Record(NamedTuple):
    event: Event
    label: str | None
    time: int
    partition: int
    offset: int


@dataclass
class Held:
    newest: Record
    slice: int
    unpruned: set[str]


class Oracle:
    """`window` is a number of events, or with `by_time` of milliseconds."""

    def __init__(self, window: int = 0, *, by_time: bool = False) -> None:
        self._window, self._by_time, self._width = window, by_time, max(window // 10, 1)
        self._held: dict[object, Held] = {}
        self._placed = 0

    def take(self, record: Record) -> None:
        key = record.event if record.event.id else record
        old = self._held.get(key)
        if old and old.newest[2:] >= record[2:]:
            return
        slice = (record.time if self._by_time else self._placed) // self._width
        if old and old.newest.label == record.label and (old.slice == slice or not self._by_time):
            old.newest = record
        else:
            self._held[key] = Held(record, slice, set(record.event.words))
            self._placed += record.label is not None

    def prune(self, words: Collection[str]) -> None:
        for held in self._held.values():
            held.unpruned -= set(words)

    def horizon(self, time: int) -> int:
        """The oldest slice that may count, once record time has reached `time`."""
        moment = time if self._by_time else self._placed
        return max((moment - self._window) // self._width, 0) if self._window else 0

    def tables(self, horizon: int) -> dict[str, dict[str, float]]:
        """Every table that a variant could keep, with whole sums in place of digit groups."""
        tables: dict[str, Counter] = defaultdict(Counter)
        for held in self._held.values():
            (_, words, amount), label = held.newest[:2]
            if label is None or held.slice < horizon:
                continue
            tables["classes"][label] += 1
            tables["fields:words"][label] += 1
            length = math.hypot(*(math.log1p(n) for n in Counter(words).values()))
            for word in held.unpruned:
                tables[f"presence:words:{label}"][word] += 1
                tables[f"occurrences:words:{label}"][word] += words.count(word)
                tables[f"weights:words:{label}"][word] += math.log1p(words.count(word)) / length
            if amount is not None:
                tables["fields:amount"][label] += 1
                tables[f"moments:amount:{label}"]["sum"] += Fraction(str(amount))
                tables[f"moments:amount:{label}"]["squares"] += Fraction(str(amount)) ** 2
        return {table: dict(cells) for table, cells in tables.items()}
