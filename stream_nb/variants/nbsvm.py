"""A linear model on top of Naive Bayes' log-count ratios, after Wang and Manning (2012).

    r[f,c] = ln((n[f,c] + α) / (T[c] + αV)) − ln((n[f] − n[f,c] + α) / (T − T[c] + αV))
    score  = Σ r[f,c] · (β + W[f,c])

The weights W take one AdaGrad step on softmax loss for each small batch.
"""

import numpy as np

from stream_nb.counts import Bag, Counts, Delta
from stream_nb.kernels.blocks import Block, fresh_features, fresh_tables
from stream_nb.kernels.jit import helper, kernel
from stream_nb.kernels.matrix import GRADIENTS, LAYERS, WEIGHT_UNIT, WEIGHTS
from stream_nb.kernels.types import Floats, Ints, Records
from stream_nb.variants.variant import Variant
from stream_nb.variants.weighted import class_ratio, count_ratio

BETA = 0.2
RATE = 0.1
SMALLEST_ERROR = 0.02  # Ignoring smaller ones keeps the weights about as sparse as the counts.


class NBSVM(Variant):
    counting, alpha, ngrams = "nbsvm", 0.3, 2
    alphas = (0.1, 0.3, 1.0)  # fewer, since each is learned afresh for each fold
    kinds, batch_size, reversible = ("counts", "weights", "gradients"), 64, False

    def terms(self, block: Block, first: int, alpha: float, counts: Counts) -> None:
        _terms(block, first, alpha)

    def step(
        self, block: Block, uses: Ints, bag: Bag, errors: Floats, alpha: float, counts: Counts
    ) -> Delta:
        rows, classes, gradient = _gradient(block, uses, bag.edges, errors, alpha)
        columns = (counts.order[classes] * LAYERS).astype(np.int32)
        squares = Delta(rows, columns + GRADIENTS, _millionths(gradient**2))
        history = gradient**2 + counts.before(squares) / WEIGHT_UNIT
        change = Delta(rows, columns + WEIGHTS, _millionths(RATE * gradient / np.sqrt(1 + history)))
        return squares + change


def _millionths(values: Floats) -> Ints:
    return np.rint(values * WEIGHT_UNIT).astype(np.int64)


@helper
def _ratio(n: float, f: Records, c: Records, alpha: float) -> float:
    return float(count_ratio(n, f["n"], alpha) + np.log(alpha / (f["n"] + alpha)) + c["basis"][0])


@kernel
def _terms(block: Block, first: int, alpha: float) -> None:
    for t, table in enumerate(fresh_tables(block, first)):
        for c in block.classes[t]:
            c["basis"][0] = class_ratio(table, c, alpha)
    for f in fresh_features(block, first):
        f["weight"], f["factor"][0] = 1.0, BETA
        for i in range(f["begin"], f["end"]):
            cell, n, W = block.cells[i], block.stored[i]["n"], block.stored[i]["W"]
            cell["term"] = BETA * count_ratio(n, f["n"], alpha)
            if W:
                cell["term"] += W * _ratio(n, f, block.classes[f["table"], cell["c"]], alpha)


@kernel
def _gradient(
    block: Block, uses: Ints, edges: Ints, errors: Floats, alpha: float
) -> tuple[Ints, Ints, Floats]:
    """Give rows, classes and Σ error · r[f,c] over the events. `errors` is events × classes."""
    events, most = len(errors), 0
    for table in block.tables:
        for event in range(events):
            value = table["number"] * events + event
            for error in errors[event]:
                most += (abs(error) >= SMALLEST_ERROR) * (edges[value + 1] - edges[value])
    found, classes = np.empty(most, np.int32), np.empty(most, np.int64)
    sums, places, size = np.zeros(most), np.full(block.state[0], -1), 0
    for c in range(errors.shape[1]):
        begin = size
        for table in block.tables:
            for event in range(events):
                if abs(errors[event, c]) >= SMALLEST_ERROR:
                    value = table["number"] * events + event
                    for f in uses[edges[value] : edges[value + 1]]:
                        if f and places[f] < begin:
                            found[size], classes[size], places[f] = f, c, size
                            size += 1
                        if f:
                            sums[places[f]] += errors[event, c]
    for i in range(size):
        f, n = block.features[found[i]], 0.0
        for cell in range(f["begin"], f["end"]):
            n += block.stored[cell]["n"] * (block.cells[cell]["c"] == classes[i])
        sums[i] *= _ratio(n, f, block.classes[f["table"], classes[i]], alpha)
        found[i] = f["row"]
    return found[:size], classes[:size], sums[:size]
