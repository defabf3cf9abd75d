"""A batch of events, as a model sees them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stream_nb.counts.vectors import Vectors
from stream_nb.kernels.types import Floats, Ints, Mask

NONE: Ints = np.zeros(0, np.int64)


@dataclass(slots=True)
class Bag:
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

    def __len__(self) -> int:
        return self.events

    def one(self, event: int) -> "Bag":
        """Give a bag of just one of the events."""
        if self.events == 1:
            return self
        begins, ends = self.edges[event : -1 : self.events], self.edges[event + 1 :: self.events]
        edges = np.concatenate([[0], np.cumsum(ends - begins)])
        uses = np.repeat(begins - edges[:-1], ends - begins) + np.arange(edges[-1])
        return Bag(
            1,
            edges,
            self.rows[uses],
            self.times[uses],
            self.present[event :: self.events].copy(),
            self.weights[uses] if len(self.weights) else NONE,
            self.numbers[:, event : event + 1].copy(),
            [vectors.only(np.array([event])) for vectors in self.vectors],
        )
