"""Turn one field of many events into a sparse matrix of feature counts."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from stream_nb.arrays import Ints, Mask, Sparse, numbered
from stream_nb.fields.numbering import ALONE, Features
from stream_nb.fields.text import END, START
from stream_nb.fields.words import words_of
from stream_nb.spec import Field


class Bag(NamedTuple):
    features: Features
    is_pair: Mask
    counts: Sparse  # features × events


def bag_of(field: Field, values: Sequence[Any]) -> Bag:
    """Count the features in one field's values, which are None where it is missing."""
    if field.type == "text":
        return _bag_of_texts([text or b"" for text in values], pairs=field.ngrams == 2)
    return _bag_of_maps([counts or {} for counts in values])


def _bag_of_maps(maps: Sequence[Mapping[str, int]]) -> Bag:
    features, rows = numbered(chain.from_iterable(maps))
    events = np.repeat(np.arange(len(maps)), list(map(len, maps)))
    counts = np.fromiter(chain.from_iterable(m.values() for m in maps), np.int64)
    matrix = csr_array((counts, (rows, events)), shape=(len(features), len(maps)))
    return Bag(Features.named(features), np.zeros(len(features), bool), matrix)


def _bag_of_texts(texts: Sequence[bytes], *, pairs: bool) -> Bag:
    """Count words and pairs as integer keys.

    With words numbered below 2**bits, a word's key is its number and a pair's key is
    `(first + 1) << bits | second`.
    """
    words, keys, lengths = words_of(texts)
    events = np.repeat(np.arange(len(texts)), lengths)
    start, end = len(words), len(words) + 1
    bits = end.bit_length()
    if pairs:
        held = np.flatnonzero(lengths)
        last = np.cumsum(lengths)[held] - 1
        following = np.empty_like(keys)
        following[:-1], following[last] = keys[1:], end
        openings = (start + 1) << bits | keys[last - lengths[held] + 1]
        keys = np.concatenate([keys, (keys + 1) << bits | following, openings])
        events = np.concatenate([events, events, held])
    keys, counts = _count(keys, events, len(texts))

    first, second = (keys >> bits) - 1, keys & ((1 << bits) - 1)
    is_pair = first >= 0
    first, second = np.where(is_pair, first, second), np.where(is_pair, second, ALONE)
    return Bag(Features([*words, START, END], first, second), is_pair, counts)


def _count(keys: Ints, events: Ints, size: int) -> tuple[Ints, Sparse]:
    """Give the distinct keys in order, and how often each occurs in each event, by one sort."""
    bits = size.bit_length()
    cells = np.sort(keys << bits | events)
    runs = _runs(cells)
    cells = cells[runs[:-1]]
    keys = cells >> bits
    rows = _runs(keys)
    matrix = csr_array((np.diff(runs), cells & ((1 << bits) - 1), rows), (len(rows) - 1, size))
    return keys[rows[:-1]], matrix


def _runs(values: Ints) -> Ints:
    """Give where each run of equal values starts, and then where the last one ends."""
    edges = np.ones(len(values) + 1, bool)
    edges[1:-1] = values[1:] != values[:-1]
    return np.flatnonzero(edges)
