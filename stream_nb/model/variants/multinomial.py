"""Textbook multinomial Naive Bayes: each occurrence adds ln((n[f,c] + α) / (T[c] + αV))."""

import numpy as np

from stream_nb.model.variants.terms import Block, Terms


def terms(b: Block, alpha: float) -> Terms:
    return Terms(b.matrix(np.log1p(b.n / alpha)), np.log(alpha / (b.T + alpha * b.V)))
