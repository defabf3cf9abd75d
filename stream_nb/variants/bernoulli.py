"""Bernoulli Naive Bayes: with p = (n[f,c] + α) / (D[c] + 2α), a feature adds ln p if the event
holds it and ln(1 − p) if not.

Every event starts from the score of holding nothing. That sum runs over the distinct values of
the counts, of which there are few, and not over the vocabulary.
"""

from typing import Any

import numpy as np

from stream_nb.counts import Counts
from stream_nb.kernels.blocks import Block, fresh_features, fresh_tables
from stream_nb.kernels.jit import helper, kernel
from stream_nb.variants.variant import Variant


class Bernoulli(Variant):
    counting, alpha, reads_all_counts = "presence", 1.0, True

    def terms(self, block: Block, first: int, alpha: float, counts: Counts) -> None:
        for t, table in enumerate(block.tables["number"] if first == 1 else ()):
            histogram, D = counts.histogram, block.classes["D"][t]
            ours = histogram.tables == table
            c, n = counts.ranks[histogram.columns[ours]], histogram.values[ours]
            nothing = counts.matrix.sizes[0, table] * np.log((D + alpha) / (D + 2 * alpha))
            nothing += np.bincount(c, histogram.sizes[ours] * _absence(n, D[c], alpha), len(D))
            block.classes["constant"][t] = nothing
        _terms(block, first, alpha)


@helper
def _absence(n: Any, D: Any, alpha: float) -> Any:
    """Give ln(1 − p), less what it is for a count of zero."""
    return np.log((np.maximum(D - n, 0) + alpha) / (D + alpha))


@kernel
def _terms(block: Block, first: int, alpha: float) -> None:
    for t in range(len(fresh_tables(block, first))):
        for c in block.classes[t]:
            c["basis"][0] = np.log(alpha / (c["D"] + alpha))
    for f in fresh_features(block, first):
        f["weight"] = f["factor"][0] = 1.0
        for i in range(f["begin"], f["end"]):
            n, D = block.stored[i]["n"], block.classes[f["table"], block.cells[i]["c"]]["D"]
            block.cells[i]["term"] = np.log1p(n / alpha) - _absence(n, D, alpha)
