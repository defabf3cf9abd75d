"""Features as numbered words, so that a pair needs no string of its own until it is shown."""

from collections.abc import Iterator, Sequence
from itertools import chain, compress

import numpy as np
from numpy.typing import NDArray

from stream_nb.arrays import Ints, Mask, numbered

ALONE = -1  # stands for the second word of a feature that has only one


class Features:
    """A list of features: `words[first]`, followed by a space and `words[second]` in a pair."""

    def __init__(self, words: list[str], first: Ints, second: Ints) -> None:
        self.words, self.first, self.second = words, first, second

    @classmethod
    def named(cls, names: Sequence[str]) -> "Features":
        """Read names. Any with a space is held as a pair, cut at its first one."""
        parts = [name.split(" ", 1) for name in names]
        words, numbers = numbered(chain.from_iterable(parts))
        lengths = np.fromiter(map(len, parts), np.int64, len(parts))
        ends = np.cumsum(lengths)
        return cls(words, numbers[ends - lengths], np.where(lengths > 1, numbers[ends - 1], ALONE))

    def __len__(self) -> int:
        return len(self.first)

    def __iter__(self) -> Iterator[str]:
        return iter(self.names())

    def __getitem__(self, place: int) -> str:
        word, second = self.words[self.first[place]], self.second[place]
        return word if second == ALONE else f"{word} {self.words[second]}"

    def names(self) -> NDArray[np.object_]:
        words, is_pair = np.array(self.words, object), self.is_pair
        names = words[self.first]
        names[is_pair] = (words + " ")[self.first[is_pair]] + words[self.second[is_pair]]
        return names

    @property
    def is_pair(self) -> Mask:
        return np.asarray(self.second != ALONE)

    def only(self, places: Ints | Mask) -> "Features":
        """Give some of the features, with just the words that they use."""
        first, second = self.first[places], self.second[places]
        used = np.zeros(len(self.words) + 1, bool)  # The last place is for ALONE.
        used[first] = used[second] = True
        number = np.append(np.cumsum(used[:-1]) - 1, ALONE)
        return Features(list(compress(self.words, used.tolist())), number[first], number[second])
