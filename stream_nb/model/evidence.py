"""What one field of a batch of events says about each class."""

from collections.abc import Sequence
from fractions import Fraction
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from scipy.sparse import csr_array

from stream_nb.arrays import Floats, Ints, Sparse, row_of_each_cell
from stream_nb.fields.bags import bag_of
from stream_nb.model import names
from stream_nb.model.counting import WEIGHT_UNIT, amounts_of, with_values
from stream_nb.model.moments import Moments
from stream_nb.model.tables import Tables
from stream_nb.model.variants import VARIANTS
from stream_nb.model.variants.terms import Block
from stream_nb.spec import Spec

DENSE_CELLS = 4_000_000  # Up to this size a dense product is the faster one.
VARIANCE_FLOOR = 1e-9  # as a share of the field's variance over all classes


class Evidence(Protocol):
    scores: Floats  # events × columns
    known: Floats  # by event: the features that the model knew
    weight: Floats  # by event: the same, each counted as the variant weighs it

    def margins(self, event: int, winner: int, loser: int) -> dict[str, float]:
        """Tell how far each known feature of one event favours one column over another."""


class CountedEvidence:
    """A field that is counted by feature.

    With `own`, the column in which each event was learned, an event is scored with its own counts
    taken out of its features' rows.
    """

    def __init__(
        self, spec: Spec, tables: Tables, name: str, values: Sequence[Any], own: Ints | None
    ) -> None:
        field = spec.fields[name]
        bag = bag_of(field, values)
        amounts = amounts_of(spec, field, bag)
        uses = amounts["weights"] / WEIGHT_UNIT if "weights" in amounts else amounts["counts"]
        self.features, is_pair = bag.features, bag.is_pair
        if own is not None:  # Give every use of a feature a row of its own.
            origin, each = row_of_each_cell(uses), np.arange(uses.nnz + 1)
            uses = csr_array((uses.data, uses.indices, each), (uses.nnz, len(values)))
            is_pair = is_pair[origin]

        def block(kind: str) -> Block:
            table = tables.families[names.family(kind, name)]
            rows = table.take(bag.features)
            if own is not None:
                taken = csr_array(
                    (amounts[kind].data, own[uses.indices], each), (uses.nnz, rows.shape[1])
                )
                rows = (rows[origin] - taken).maximum(0)
            return Block(table, rows, is_pair, tables.events_with(name))

        self.block = block("counts")
        if names.family("weights", name) in tables.families:
            self.block.weights = block("weights")
        variant = spec.variant if field.type in ("text", "tokens") else "multinomial"
        self.terms = terms = VARIANTS[variant](self.block, spec.smoothing)

        known = self.block.n_f > 0
        use_of = row_of_each_cell(uses)
        worth = known * terms.weight
        self.uses = with_values(uses, uses.data * worth[use_of])  # features × events
        self.known = np.asarray(np.bincount(uses.indices, known[use_of], len(values)), float)
        self.weight = np.asarray(np.bincount(uses.indices, self.uses.data, len(values)), float)
        self.scores = _product(self.uses.T, terms.cells) + np.outer(self.weight, terms.per_class)
        if terms.per_event is not None:
            self.scores += np.outer([value is not None for value in values], terms.per_event)

    def margins(self, event: int, winner: int, loser: int) -> dict[str, float]:
        start, end = self._by_event.indptr[event : event + 2]
        rows, uses = self._by_event.indices[start:end], self._by_event.data[start:end]
        terms = self.terms.cells[rows].toarray() + self.terms.per_class
        margins = uses * (terms[:, winner] - terms[:, loser])
        return {self.features[row]: m for row, m in zip(rows, margins.tolist(), strict=True) if m}

    @cached_property
    def _by_event(self) -> Sparse:
        return self.uses.tocsc()


class GaussianEvidence:
    """A number field. A class that has not seen the field gets the spread of all classes."""

    def __init__(self, tables: Tables, name: str, values: Sequence[float | None]) -> None:
        self._values = values
        self.scores = np.zeros((len(values), len(tables.columns)))
        self.weight = self.known = np.zeros(len(values))
        events = tables.events_with(name).astype(int).tolist()
        moments = [tables.moments(name, label) for label in tables.columns]
        if not any(events):
            return
        pooled = Moments(*(sum(part, Fraction()) for part in zip(*moments, strict=True)))
        overall = pooled.mean_and_variance(sum(events))
        floor = overall[1] * VARIANCE_FLOOR
        if floor <= 0:  # A constant says nothing.
            return
        mean, variance = np.transpose(
            [m.mean_and_variance(n) if n else overall for m, n in zip(moments, events, strict=True)]
        )
        deviation = np.sqrt(np.maximum(variance, floor))
        x = np.array(values, float)
        given = ~np.isnan(x)
        z = np.clip((x[given, None] - mean) / deviation, -1e100, 1e100)  # Its square stays finite.
        self.scores[given] = -0.5 * z**2 - np.log(deviation * np.sqrt(2 * np.pi))
        self.weight = self.known = given.astype(float)

    def margins(self, event: int, winner: int, loser: int) -> dict[str, float]:
        margin = float(self.scores[event, winner] - self.scores[event, loser])
        return {f"{self._values[event]:.15g}": margin} if margin else {}


def _product(uses: Sparse, cells: Sparse) -> Floats:
    if cells.shape[0] * cells.shape[1] <= DENSE_CELLS:
        return np.asarray(uses @ cells.toarray())
    return np.asarray((uses.tocsr() @ cells).toarray())
