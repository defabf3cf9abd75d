"""Count labelled events into a delta."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from stream_nb.arrays import Sparse, numbered
from stream_nb.fields.bags import Bag, bag_of
from stream_nb.fields.events import Event
from stream_nb.model import names
from stream_nb.model.delta import Delta, Grid
from stream_nb.model.moments import digit_groups
from stream_nb.spec import Field, Spec

WEIGHT_UNIT = 1_000_000  # Fractional weights are stored as whole millionths, so sums are exact.


def count(
    spec: Spec, events: Sequence[Event], labels: Sequence[str], signs: Sequence[int]
) -> Delta:
    """Give the delta that adds each event to its class, or with a sign of -1 takes it out."""
    delta = Delta()
    if not events:
        return delta
    classes, columns = numbered(labels)
    membership = csr_array(
        (np.array(signs), columns, np.arange(len(events) + 1)), (len(events), len(classes))
    )

    def tally(table: str, counted: Sequence[bool]) -> None:
        sums = np.array(counted, np.int64) @ membership
        delta.add(table, dict(zip(classes, sums.tolist(), strict=True)))

    tally(names.CLASSES, [True] * len(events))
    for place, (name, field) in enumerate(spec.fields.items()):
        values = [event.values[place] for event in events]
        tally(names.family("fields", name), [value is not None for value in values])
        if field.type == "number":
            _add_moments(delta, names.family("moments", name), values, labels, signs)
            continue
        bag = bag_of(field, values)
        for kind, amounts in amounts_of(spec, field, bag).items():
            delta.grids[names.family(kind, name)] = Grid(
                bag.features, classes, amounts @ membership
            )
    return delta


def amounts_of(spec: Spec, field: Field, bag: Bag) -> dict[str, Sparse]:
    """Give what each event adds for each feature, by kind of table."""
    if spec.traits.counting == "occurrences" or field.type in ("category", "binned"):
        return {"counts": bag.counts}
    amounts = {"counts": with_values(bag.counts, np.ones(bag.counts.nnz, np.int64))}
    if spec.traits.counting == "tfidf":
        amounts["weights"] = with_values(bag.counts, _log_frequencies(bag.counts))
    return amounts


def with_values(matrix: Sparse, values: Any) -> Sparse:
    """Give a matrix with the same cells and other values."""
    return csr_array((values, matrix.indices, matrix.indptr), matrix.shape)


def _log_frequencies(counts: Sparse) -> Any:
    """Give ln(1 + count), scaled so that each event's vector has length one."""
    logs = np.log1p(counts.data)
    # Whole numbers sum exactly, so an event's length does not depend on its batch.
    squares = np.bincount(counts.indices, np.rint(logs**2 * WEIGHT_UNIT)) / WEIGHT_UNIT
    return np.ceil(logs / np.sqrt(squares)[counts.indices] * WEIGHT_UNIT).astype(np.int64)


def _add_moments(
    delta: Delta, family: str, values: Sequence[Any], labels: Sequence[str], signs: Sequence[int]
) -> None:
    for (value, label, sign), times in Counter(zip(values, labels, signs, strict=True)).items():
        if value is not None:
            groups = {name: group * sign * times for name, group in digit_groups(value)}
            delta.add(f"{family}:{label}", groups)
