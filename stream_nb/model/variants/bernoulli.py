"""Bernoulli Naive Bayes: with p = (n[f,c] + α) / (D[c] + 2α), a feature adds ln p if the event
holds it and ln(1 − p) if not.

Every event starts from the score of holding nothing. That sum runs over the distinct values of
the counts, of which there are few, and not over the vocabulary.
"""

import numpy as np

from stream_nb.arrays import Floats, Ints, row_of_each_cell
from stream_nb.model.variants.terms import Block, Terms


def terms(b: Block, alpha: float) -> Terms:
    def absence(n: Floats, c: Ints) -> Floats:
        """Give ln(1 − p), less what it is for a count of zero."""
        return np.log((np.maximum(b.D[c] - n, 0) + alpha) / (b.D[c] + alpha))

    histogram = b.table.histogram()
    classes = row_of_each_cell(histogram)
    all_absent = len(b.table) * np.log((b.D + alpha) / (b.D + 2 * alpha))
    all_absent += np.bincount(
        classes, histogram.data * absence(histogram.indices, classes), len(b.D)
    )
    cells = np.log1p(b.n / alpha) - absence(b.n, b.c)
    return Terms(b.matrix(cells), np.log(alpha / (b.D + alpha)), per_event=all_absent)
