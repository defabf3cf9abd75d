"""Textbook multinomial Naive Bayes: each occurrence adds ln((n[f,c] + α) / (T[c] + αV))."""

import numpy as np

from stream_nb.counts import Counts
from stream_nb.kernels.blocks import Block, fresh_features, fresh_tables
from stream_nb.kernels.jit import kernel
from stream_nb.variants.variant import Variant


class Multinomial(Variant):
    counting, alpha = "occurrences", 1.0

    def terms(self, block: Block, first: int, alpha: float, counts: Counts) -> None:
        _terms(block, first, alpha)


@kernel
def _terms(block: Block, first: int, alpha: float) -> None:
    for t, table in enumerate(fresh_tables(block, first)):
        for c in block.classes[t]:
            c["basis"][0] = np.log(alpha / (c["T"] + alpha * table["V"]))
    for f in fresh_features(block, first):
        f["weight"] = f["factor"][0] = 1.0
        for i in range(f["begin"], f["end"]):
            block.cells[i]["term"] = np.log1p(block.stored[i]["n"] / alpha)
