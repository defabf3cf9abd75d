"""Give each feature a row number."""

from itertools import count, repeat

import numpy as np

from stream_nb.arrays import Ints, with_room
from stream_nb.fields.numbering import Features

SPREAD = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio, for Fibonacci hashing


class Vocabulary:
    """Rows count from 1 in order of arrival, and 0 stands for every unknown feature.

    Only words are kept as strings. A feature's key is its two word numbers in one integer, and a
    hash table in an array, with linear probing, finds the rows of a whole batch of keys at once.
    """

    def __init__(self) -> None:
        self.end = 1  # the next row
        self._words: dict[str, int] = {}  # numbered from 1
        self._keys: Ints = np.full(1, -1)  # by row
        self._slots: Ints = np.zeros(64, np.int32)  # rows, or 0; at most a quarter are in use

    def find(self, features: Features) -> Ints:
        unknown = len(self._words) + 1
        numbers = map(self._words.get, features.words, repeat(unknown))
        keys = _keys(features, np.fromiter(numbers, np.int64, len(features.words)))
        slots = self._first_slots(keys)
        rows = self._slots[slots].astype(np.int64)
        seeking = np.flatnonzero((rows > 0) & (self._keys[rows] != keys))
        while len(seeking):
            slots[seeking] = following = (slots[seeking] + 1) % len(self._slots)
            rows[seeking] = found = self._slots[following]
            seeking = seeking[(found > 0) & (self._keys[found] != keys[seeking])]
        return rows

    def add(self, features: Features) -> Ints:
        """Give rows to features that have none."""
        new_words = [word for word in features.words if word not in self._words]
        self._words.update(zip(new_words, count(len(self._words) + 1)))
        numbers = np.fromiter(map(self._words.get, features.words), np.int64, len(features.words))
        rows = np.arange(self.end, self.end + len(features))
        self.end += len(features)
        self._keys = with_room(self._keys, self.end)
        self._keys[rows] = _keys(features, numbers)
        if 4 * self.end > len(self._slots):
            self._slots = np.zeros(1 << (4 * self.end).bit_length(), np.int32)
            self._place(np.arange(1, self.end))
        else:
            self._place(rows)
        return rows

    def features(self, rows: Ints) -> Features:
        keys = self._keys[rows]
        return Features(list(self._words), (keys >> 32) - 1, (keys & 0xFFFFFFFF) - 1)

    def _first_slots(self, keys: Ints) -> Ints:
        unused_bits = np.uint64(65 - len(self._slots).bit_length())
        return (keys.view(np.uint64) * SPREAD >> unused_bits).view(np.int64)

    def _place(self, rows: Ints) -> None:
        slots = self._first_slots(self._keys[rows])
        while len(rows):
            free = self._slots[slots] == 0
            self._slots[slots[free]] = rows[free]  # Of several that want one slot, one gets it.
            waiting = self._slots[slots] != rows
            rows, slots = rows[waiting], (slots[waiting] + 1) % len(self._slots)


def _keys(features: Features, numbers: Ints) -> Ints:
    numbers = np.append(numbers, 0)  # so that ALONE, which is -1, gives 0
    return numbers[features.first] << 32 | numbers[features.second]
