"""Number the words of many texts at once, without making a string for each use of a word."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_nb.arrays import Ints, numbered

SHORT = 8  # bytes; a word that is no longer is handled as one integer
_FIRST_BYTES = np.array([256**size - 1 for size in range(SHORT + 1)], np.uint64)


class Words(NamedTuple):
    distinct: list[str]
    numbers: Ints  # each word of each text in turn, as its place in `distinct`
    lengths: Ints  # by text, in words


def words_of(texts: Sequence[bytes]) -> Words:
    """Read texts whose words are set apart by spaces.

    >>> distinct, numbers, lengths = words_of([b"to be", b"", b" to  procrastinate"])
    >>> [distinct[number] for number in numbers], lengths.tolist()
    (['to', 'be', 'to', 'procrastinate'], [2, 0, 2])
    """
    joined = b" ".join([b"", *texts, b" " * SHORT])
    in_word = np.frombuffer(joined, np.uint8) != ord(" ")
    edges = np.flatnonzero(in_word[1:] != in_word[:-1]) + 1
    starts, ends = edges[::2], edges[1::2]
    is_long = ends - starts > SHORT

    numbers = np.empty(len(starts), np.int64)
    short, numbers[~is_long] = _short(joined, starts[~is_long], ends[~is_long])
    spans = map(slice, starts[is_long].tolist(), ends[is_long].tolist())
    long, places = numbered(map(joined.__getitem__, spans))
    numbers[is_long] = len(short) + places

    borders = np.cumsum([0, *map(len, texts)]) + np.arange(len(texts) + 1)
    lengths = np.diff(np.searchsorted(starts, borders))
    return Words(b" ".join(short + long).decode().split(), numbers, lengths)


def _short(joined: bytes, starts: Ints, ends: Ints) -> tuple[list[bytes], Ints]:
    at_each_byte = np.ndarray(len(joined) - SHORT + 1, "<u8", joined, strides=(1,))
    keys = at_each_byte[starts] & _FIRST_BYTES[ends - starts]
    distinct, places = np.unique(keys, return_inverse=True)
    return distinct.astype("<u8").view(f"S{SHORT}").tolist(), places
