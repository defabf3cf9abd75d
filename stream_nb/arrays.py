"""Names for the array types, and the array idioms that several layers share."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import count
from typing import Any, AnyStr, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]
Sparse: TypeAlias = Any  # A scipy.sparse.csr_array; SciPy ships no types.


def numbered(names: Iterable[AnyStr]) -> tuple[list[AnyStr], Ints]:
    """Give the distinct names in order of first use, and each name's place among them."""
    places: dict[AnyStr, int] = defaultdict(count().__next__)
    numbers = np.fromiter(map(places.__getitem__, names), np.int64)
    return list(places), numbers


def row_of_each_cell(matrix: Sparse) -> Ints:
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


def with_room(array: Ints, size: int) -> Ints:
    """Give the array if it has this size, or else a copy with zeros to grow into."""
    if size <= len(array):
        return array
    return np.concatenate([array, np.zeros(size * 3 // 2 - len(array), array.dtype)])
