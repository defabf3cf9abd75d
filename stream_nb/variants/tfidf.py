"""Multinomial Naive Bayes on length-normalised log term frequencies, W[f,c].

IDF comes from the live document counts when scoring, so nothing stored goes stale:

    idf[f] = ln((1 + D) / (1 + n[f])) + 1
    score  = Σ idf[f] · ln((W[f,c] + α) / (W[c] + αV))
"""

import numpy as np

from stream_nb.counts import Bag, Counts
from stream_nb.kernels.blocks import Block, fresh_features, fresh_tables
from stream_nb.kernels.jit import kernel
from stream_nb.kernels.matrix import WEIGHT_UNIT
from stream_nb.kernels.types import Floats, Ints, Records
from stream_nb.variants.variant import Variant


class TfIdf(Variant):
    counting, alpha, kinds = "tfidf", 0.1, ("counts", "weights")
    weighs = True

    def terms(self, block: Block, first: int, alpha: float, counts: Counts) -> None:
        _terms(block, first, alpha)

    def weigh(self, bag: Bag, whole: Bag, counts: Counts) -> Ints:
        lengths = _lengths(whole.edges, whole.times)
        return _weights(counts.vocabulary.index.tables, bag.edges, bag.times, lengths, bag.events)


@kernel
def _terms(block: Block, first: int, alpha: float) -> None:
    for t, table in enumerate(fresh_tables(block, first)):
        largest = 0.0
        for c in block.classes[t]:
            largest = max(largest, c["W"])
        for c in block.classes[t]:  # A class with no features must not win on them.
            c["basis"][0] = -np.log((c["W"] or largest) + alpha * table["V"])
    for f in fresh_features(block, first):
        idf = np.log((1 + block.tables[f["table"]]["D"]) / (1 + f["n"])) + 1
        f["weight"] = f["factor"][0] = idf
        for i in range(f["begin"], f["end"]):
            block.cells[i]["term"] = idf * np.log1p(block.stored[i]["W"] / alpha)


@kernel
def _lengths(edges: Ints, times: Ints) -> Floats:
    """Give the length of each value's vector of ln(1 + times)."""
    lengths = np.empty(len(edges) - 1)
    for value in range(len(lengths)):
        squares = 0.0  # Whole numbers sum exactly, so the order of the words does not matter.
        for use in range(edges[value], edges[value + 1]):
            squares += np.rint(np.log1p(times[use]) ** 2 * WEIGHT_UNIT)
        lengths[value] = np.sqrt(squares / WEIGHT_UNIT)
    return lengths


@kernel
def _weights(tables: Records, edges: Ints, times: Ints, lengths: Floats, events: int) -> Ints:
    """Give each word's ln(1 + times), over the length of its value. Other features get none."""
    weights = np.zeros(len(times), np.int64)
    for value in range(len(lengths)):
        if not tables[value // events]["occurrences"]:
            for use in range(edges[value], edges[value + 1]):
                weights[use] = np.ceil(np.log1p(times[use]) / lengths[value] * WEIGHT_UNIT)
    return weights
