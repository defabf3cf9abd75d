"""Add up the terms of a block's features: for each event, or for each use to explain it.

`kernels.blocks` gives the sum. `uses` has the block's feature for each use in a bag.
"""

import numpy as np

from stream_nb.kernels.blocks import BASES, Block, events_of, fresh_features
from stream_nb.kernels.jit import helper, kernel, prefetch
from stream_nb.kernels.matrix import WEIGHT_UNIT
from stream_nb.kernels.types import Floats, Ints, Mask, Records

SPARSEST = 2  # A feature with a cell for one class in so many also gets a row of all its terms.

_AHEAD = 8


@helper
def amount_of(use: int, times: Ints, weights: Ints, occurrences: bool) -> float:
    """Tell how many uses of a feature an event is scored for."""
    return float(weights[use] / WEIGHT_UNIT if len(weights) else times[use] if occurrences else 1)


@kernel
def spread(block: Block, first: int, dense: Floats) -> None:
    """Write out the terms of common features by class, at `SPARSEST` times their first cell."""
    K = block.classes.shape[1]
    for f in fresh_features(block, first):
        if SPARSEST * (f["end"] - f["begin"]) >= K:
            for c in range(K):
                dense[SPARSEST * f["begin"] + c] = 0
            for i in range(f["begin"], f["end"]):
                dense[SPARSEST * f["begin"] + block.cells[i]["c"]] = block.cells[i]["term"]


@helper
def add_row(sums: Floats, amount: float, row: Floats) -> None:
    for c in range(min(len(sums), len(row))):  # No bounds check is left, so this is vectorised.
        sums[c] += amount * row[c]


@kernel
def add_terms(
    block: Block,
    dense: Floats,
    uses: Ints,
    edges: Ints,
    times: Ints,
    weights: Ints,
    present: Mask,
    normalise: bool,
    scores: Floats,
    evidence: Floats,
) -> None:
    """Add to `scores`, events × classes, and to `evidence`: each event's known features and weight.

    With `normalise`, each table's sum is divided by the root of its weight.
    """
    features, cells, (events, K) = block.features, block.cells, scores.shape
    sums, basis = np.empty(K), np.empty((BASES + 1, K))
    for t, table in enumerate(block.tables):
        for c in range(K):
            basis[BASES, c] = block.classes[t, c]["constant"]
            for j in range(BASES):
                basis[j, c] = block.classes[t, c]["basis"][j]
        occurrences = table["occurrences"]
        for event in events_of(table, events):
            value = table["number"] * events + event
            if not present[value]:
                continue
            weight, known = _add_uses(
                sums, basis, features, cells, dense, uses, edges[value], edges[value + 1], times,
                weights, occurrences, normalise, scores, event,
            )  # fmt: skip
            evidence[event, 0] += known
            evidence[event, 1] += weight


@helper
def _add_uses(
    sums: Floats, basis: Floats, features: Records, cells: Records, dense: Floats, uses: Ints,
    first: int, last: int, times: Ints, weights: Ints, occurrences: bool, normalise: bool,
    scores: Floats, event: int,
) -> tuple[float, float]:  # fmt: skip
    """As a helper, this counts no references to the rows that it slices."""
    K = len(sums)
    least = K if len(dense) else np.int64(2**62)
    for c in range(K):
        sums[c] = 0
    known = weight = a0 = a1 = a2 = a3 = 0.0
    for use in range(first, last):
        if use + 2 * _AHEAD < len(uses):
            prefetch(features, uses[use + 2 * _AHEAD])
            ahead = features[np.uint32(uses[use + _AHEAD])]
            is_dense = SPARSEST * (ahead["end"] - ahead["begin"]) >= least
            prefetch(cells, ahead["begin"] * (not is_dense))
            for line in range(0, 24, 8):
                prefetch(dense, SPARSEST * ahead["begin"] * is_dense + line)
        f, amount = features[np.uint32(uses[use])], amount_of(use, times, weights, occurrences)
        known += uses[use] != 0
        weight += amount * f["weight"]
        a0, a1 = a0 + amount * f["factor"][0], a1 + amount * f["factor"][1]
        a2, a3 = a2 + amount * f["factor"][2], a3 + amount * f["factor"][3]
        begin, end = np.uint32(f["begin"]), np.uint32(f["end"])
        if SPARSEST * (end - begin) >= least:
            add_row(sums, amount, dense[SPARSEST * begin :])
        else:
            for i in range(begin, end):
                sums[np.uint32(cells[i]["c"])] += amount * cells[i]["term"]
    scale, row = scale_of(weight, normalise), scores[event]
    b0, b1, b2, b3, constant = basis[0], basis[1], basis[2], basis[3], basis[BASES]
    for c in range(min(K, len(row), len(b0))):
        smooth = a0 * b0[c] + a1 * b1[c] + a2 * b2[c] + a3 * b3[c]
        row[c] += scale * (sums[c] + smooth) + constant[c]
    return weight, known


@helper
def scale_of(weight: float, normalise: bool) -> float:
    return float(1 / np.sqrt(weight)) if normalise and weight > 1 else 1.0


@kernel
def margins(
    block: Block, uses: Ints, edges: Ints, times: Ints, weights: Ints, normalise: bool, pairs: Ints
) -> Floats:
    """Tell how far each use in a bag favours the first of its event's pair of classes."""
    found = np.zeros(len(uses))
    for t, table in enumerate(block.tables):
        for event in events_of(table, len(pairs)):
            value, weight = table["number"] * len(pairs) + event, 0.0
            winner, loser = pairs[event, 0], pairs[event, 1]
            for use in range(edges[value], edges[value + 1]):
                f = block.features[uses[use]]
                for j in range(BASES):
                    gap = block.classes[t, winner]["basis"][j] - block.classes[t, loser]["basis"][j]
                    found[use] += f["factor"][j] * gap
                for i in range(f["begin"], f["end"]):
                    cell = block.cells[i]
                    if cell["c"] == winner or cell["c"] == loser:
                        found[use] += cell["term"] * ((cell["c"] == winner) - (cell["c"] == loser))
                amount = amount_of(use, times, weights, table["occurrences"])
                found[use] *= amount
                weight += amount * f["weight"]
            for use in range(edges[value], edges[value + 1]):
                found[use] *= scale_of(weight, normalise)
    return found


@kernel
def among_strongest(found: Floats, edges: Ints, most: int) -> Mask:
    """Mark the `most` largest and the `most` smallest margins of each value, with their ties."""
    kept, best = np.zeros(len(found), np.bool_), np.empty(most)
    for value in range(len(edges) - 1):
        for sign in (1.0, -1.0):
            for i in range(most):
                best[i] = 5e-324
            for use in range(edges[value], edges[value + 1]):
                strength = sign * found[use]
                for i in range(most if strength > best[most - 1] else 0):
                    if strength > best[i]:
                        best[i], strength = strength, best[i]
            for use in range(edges[value], edges[value + 1]):
                kept[use] |= sign * found[use] >= best[most - 1]
    return kept
