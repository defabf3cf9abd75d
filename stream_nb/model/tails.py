"""The end of a packed event: its numbers and vectors, which always take the same room."""

from collections.abc import Collection, Sequence

import numpy as np

from stream_nb.counts import Bag
from stream_nb.counts.vectors import Vectors
from stream_nb.fields.field import Dense
from stream_nb.kernels.types import Ints, Records
from stream_nb.model.layout import Layout


class Tails:
    """Numbers are doubles. Each vector is its digest, and then 16 bits for each dimension."""

    def __init__(self, layout: Layout) -> None:
        self._columns = layout.columns
        self._vectors = {f"vector {vector.table}": vector for vector in layout.vectors}
        vectors = [
            (key, [("digest", "<u8"), ("values", "<i2", (vector.size,))])
            for key, vector in self._vectors.items()
        ]
        self._record = np.dtype([("numbers", "<f8", (len(layout.columns),)), *vectors])
        self.size = self._record.itemsize

    def pack(self, bag: Bag, places: Ints) -> list[bytes]:
        tails = np.zeros(len(places), self._record)
        tails["numbers"] = bag.numbers[:, places].T
        for key, vectors in zip(self._vectors, bag.vectors, strict=True):
            tails[key]["digest"], tails[key]["values"] = vectors.digests[places], vectors.at(places)
        packed: list[bytes] = tails.view(f"V{self.size}").tolist()
        return packed

    def unpack(self, packed: Sequence[bytes]) -> Dense:
        if not self.size:
            return Dense(np.empty((0, len(packed))), [])
        tails = self._records(packed)
        vectors = [Vectors(tails[key]["digest"], tails[key]["values"]) for key in self._vectors]
        return Dense(tails["numbers"].T.copy(), vectors)

    def merge(self, old: bytes, new: bytes, fields: Collection[str]) -> bytes:
        """Give the tail with these fields as they are in `old`, and the rest as in `new`."""
        if not self.size:
            return b""
        before, after = self._records([old, new]).copy()
        is_old = np.array([field in fields for field in self._columns], bool)
        after["numbers"][is_old] = before["numbers"][is_old]
        for key, vector in self._vectors.items():
            if vector.field in fields:
                after[key] = before[key]
        return bytes(after.tobytes())

    def _records(self, packed: Sequence[bytes]) -> Records:
        return np.frombuffer(b"".join([event[-self.size :] for event in packed]), self._record)
