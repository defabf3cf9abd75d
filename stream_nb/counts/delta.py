"""A change to additive tables."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np
from msgspec import Struct

from stream_nb.kernels import bags
from stream_nb.kernels.streams import NAME_END
from stream_nb.kernels.types import Ints, Mask


class Delta(Struct, gc=False):
    """Amounts to add to distinct cells of one `Counts`. It lasts until that is compacted."""

    rows: Ints
    columns: Ints  # as `kernels.matrix` numbers them
    amounts: Ints

    @staticmethod
    def empty() -> "Delta":
        return Delta(np.zeros(0, np.int32), np.zeros(0, np.int32), np.zeros(0, np.int64))

    @staticmethod
    def sum(deltas: Sequence["Delta"]) -> "Delta":
        parts = [delta for delta in deltas if len(delta.rows)]
        if len(parts) < 2:
            return parts[0] if parts else Delta.empty()
        rows = np.concatenate([part.rows for part in parts], dtype=np.int32)
        columns = np.concatenate([part.columns for part in parts], dtype=np.int32)
        amounts = np.concatenate([part.amounts for part in parts], dtype=np.int64)
        return Delta(*bags.summed(rows, columns, amounts, np.empty(rows.max() + 1, np.int32)))

    def __len__(self) -> int:
        return len(self.rows)

    def __add__(self, other: "Delta") -> "Delta":
        return Delta.sum([self, other])

    def __neg__(self) -> "Delta":
        return Delta(self.rows, self.columns, -self.amounts)

    def __sub__(self, other: "Delta") -> "Delta":
        return self + -other

    def beside(self, other: "Delta") -> "Delta":
        """Add a delta that has none of these cells."""
        return Delta(
            np.concatenate([self.rows, other.rows]),
            np.concatenate([self.columns, other.columns]),
            np.concatenate([self.amounts, other.amounts]),
        )

    def only(self, cells: Mask | Ints | slice) -> "Delta":
        return Delta(self.rows[cells], self.columns[cells], self.amounts[cells])


_NAME_END = bytes([NAME_END])


@dataclass(slots=True)
class Entries:
    """Entries of some hashes. Those of `keys[k]` end at `ends[k]`, where the next key's begin."""

    keys: list[str]
    ends: Ints
    names: bytes  # a name stream
    values: Ints

    @staticmethod
    def of(hashes: Mapping[str, Mapping[str, int]]) -> "Entries":
        held = {key: entries for key, entries in hashes.items() if entries}
        values = chain.from_iterable(entries.values() for entries in held.values())
        return Entries(
            list(held),
            np.cumsum(list(map(len, held.values())), dtype=np.int64),
            stream_of(chain.from_iterable(held.values())),
            np.fromiter(values, np.int64),
        )

    def __len__(self) -> int:
        return len(self.values)

    def dicts(self) -> dict[str, dict[str, int]]:
        entries = zip(names_in(self.names), self.values.tolist(), strict=True)
        hashes: dict[str, dict[str, int]] = {}
        for key, size in zip(self.keys, np.diff(self.ends, prepend=0).tolist(), strict=True):
            hashes.setdefault(key, {}).update(islice(entries, size))
        return hashes


def stream_of(names: Iterable[str]) -> bytes:
    return _NAME_END.join([*map(str.encode, names), b""])


def names_in(stream: bytes) -> list[str]:
    return list(map(bytes.decode, stream.split(_NAME_END)[:-1]))
