"""Counts by name, as a store holds them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np

from stream_nb.kernels.streams import NAME_END
from stream_nb.kernels.types import Ints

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
