"""The numbers that stand in the store for ids, topics and labels."""

import zlib
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from itertools import count, filterfalse
from typing import Any

import numpy as np

from stream_nb.counts.scopes import hashed, scope_name
from stream_nb.kernels.types import Ints
from stream_nb.store.protocol import Commit, Store
from stream_nb.store.schema import LABEL_NUMBERS, damaged

NO_LABEL = 0


def as_names(keys: Ints) -> list[bytes]:
    """Spell keys as the names of a table's entries."""
    names: list[bytes] = keys.astype("<u8").view("V8").tolist()
    return names


def scope_hash(scope: str) -> int:
    """Give the 64 bits by which the store knows a scope, where it does not spell its name."""
    return int(hashed([scope])[0])


def scope_marks(scopes: Sequence[str]) -> Ints:
    """Give the low half of each scope's hash, which marks what is stored of it under no class."""
    return hashed(scopes).astype(np.uint32)


def topic_hashes(topics: Sequence[str]) -> Ints:
    """Give 22 bits for each name. No name, "", gives 0."""
    hashes = {topic: zlib.crc32(topic.encode()) >> 10 for topic in set(topics)}
    return np.fromiter(map(hashes.__getitem__, topics), np.int64, len(topics))


class LabelNumbers:
    """Each label has a number for good, by which the ledger and the sample refer to it.

    After a merge several numbers have one name, and a retired class's number has the name "".
    """

    def __init__(self, labels: Sequence[str] = ()) -> None:
        self._labels = list(labels)
        self._numbers: dict[str | None, int] = {label: n for n, label in enumerate(labels, 1)}
        self._numbers[None] = self._numbers[""] = NO_LABEL
        self._names, self._current = np.array([None, *labels], object), self.of([None, *labels])
        self._scopes: Ints = np.zeros(1, np.uint64)

    @classmethod
    def read(cls, store: Store) -> "LabelNumbers":
        return cls().read_on(store, store.size(LABEL_NUMBERS))

    def read_on(self, store: Store, last: int) -> "LabelNumbers":
        """Give numbers that go on to the stored one `last`. Only a change of classes alters any."""
        wanted = range(len(self) + 1, last + 1)
        stored = store.read(LABEL_NUMBERS, wanted)
        if len(stored) < len(wanted):
            raise damaged(LABEL_NUMBERS.name)
        return self._with(list(stored.values()))

    def __len__(self) -> int:
        return len(self._labels)

    @property
    def labels(self) -> Sequence[str]:
        return self._labels

    def including(self, labels: Iterable[Any]) -> "LabelNumbers":
        """Give numbers that cover these labels too."""
        return self._with(sorted(set(filterfalse(self._numbers.__contains__, labels))))

    def _with(self, new: list[str]) -> "LabelNumbers":
        """There may be very many, so the old ones are only copied."""
        if not new:
            return self
        if not self._numbers.keys().isdisjoint(new):
            return LabelNumbers(self._labels + new)
        more = copy(self)
        more._labels = self._labels + new
        more._names = np.append(self._names, np.array(new, object))
        more._numbers = self._numbers | dict(zip(new, count(len(self) + 1)))
        more._current = np.append(self._current, more.of(new))
        return more

    def relabelled(self, names: Mapping[str, str]) -> "LabelNumbers":
        return LabelNumbers([names.get(label, label) for label in self._labels])

    def current(self, numbers: Ints) -> Ints:
        """Give the numbers that labels have now, for those that they were stored under."""
        return np.asarray(self._current[numbers])

    def write(self, commit: Commit, stored: int) -> None:
        """Store the labels after the first so many."""
        if len(self) > stored:
            commit.put(LABEL_NUMBERS, dict(enumerate(self._labels[stored:], stored + 1)))
            commit.meta.label_count = len(self)

    def of(self, labels: Sequence[str | None]) -> Ints:
        return np.fromiter(map(self._numbers.__getitem__, labels), np.int64, len(labels))

    def names(self, numbers: Ints) -> list[str]:
        try:
            names: list[str] = self._names[numbers].tolist()
        except IndexError:
            raise damaged(LABEL_NUMBERS.name) from None
        return names

    def alphabetical(self, numbers: Ints) -> Ints:
        """Give, for some numbers, an index that sorts as their labels do, with no label last."""
        numbers, found = np.unique(numbers[numbers != NO_LABEL]), np.full(len(self) + 1, len(self))
        found[numbers[np.argsort(self._names[numbers])]] = np.arange(len(numbers))
        return found

    def scopes(self) -> Ints:
        """Give the hash of each number's scope, if the labels are qualified."""
        if new := self._labels[len(self._scopes) - 1 :]:
            self._scopes = np.append(self._scopes, hashed([scope_name(label) for label in new]))
        return self._scopes
