"""A batch of events, as a model sees them."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from stream_nb.counts.vectors import Vectors
from stream_nb.kernels.types import Floats, Ints, Mask

NONE: Ints = np.zeros(0, np.int64)


class Bag(Struct, gc=False):
    """Features by table and event, laid out as `kernels.bags` describes, numbers and vectors.

    It holds the row numbers of one `Counts`, so it lasts until that is compacted.
    """

    events: int
    edges: Ints
    rows: Ints
    times: Ints
    present: Mask
    weights: Ints  # by use, in millionths; `NONE` unless the variant weighs them
    numbers: Floats  # columns × events, with NaN where one is missing
    vectors: Sequence[Vectors] = ()  # by field
    scopes: Ints | None = None  # by event, if its rows are scoped; see `Tables.within`

    def __len__(self) -> int:
        return self.events

    def only(self, events: Ints) -> "Bag":
        """Give a bag of some of the events, which are in order."""
        if len(events) == self.events:
            return self
        values = (np.arange(0, len(self.present), self.events)[:, None] + events).ravel()
        begins, sizes = self.edges[values], self.edges[values + 1] - self.edges[values]
        edges = np.concatenate([[0], np.cumsum(sizes)])
        uses = np.repeat(begins - edges[:-1], sizes) + np.arange(edges[-1])
        return Bag(
            len(events),
            edges,
            self.rows[uses],
            self.times[uses],
            self.present[values],
            self.weights[uses] if len(self.weights) else NONE,
            np.ascontiguousarray(self.numbers[:, events]),
            [vectors.only(events) for vectors in self.vectors],
            None if self.scopes is None else self.scopes[events],
        )
