"""Multinomial Naive Bayes on length-normalised log term frequencies, W[f,c].

IDF comes from the live document counts when scoring, so nothing stored goes stale:

    idf[f] = ln((1 + D) / (1 + n[f])) + 1
    score  = Σ idf[f] · ln((W[f,c] + α) / (W[c] + αV))
"""

import numpy as np

from stream_nb.model.counting import WEIGHT_UNIT
from stream_nb.model.variants.terms import Block, Terms


def terms(b: Block, alpha: float) -> Terms:
    assert b.weights
    w = b.weights
    idf = np.log((1 + b.D.sum()) / (1 + b.n_f)) + 1
    cells = np.log1p(w.n / WEIGHT_UNIT / alpha)
    per_class = -np.log(w.T / WEIGHT_UNIT + alpha * b.V)
    per_class[w.T == 0] = per_class.min()  # A class with no features must not win on them.
    return Terms(w.matrix(cells), per_class, idf)
