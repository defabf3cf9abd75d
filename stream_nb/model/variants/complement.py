"""Complement Naive Bayes (Rennie et al., 2003): judge a class by all the others.

Each occurrence adds −ln((n[f] − n[f,c] + α) / (T − T[c] + αV)).
"""

import numpy as np

from stream_nb.model.variants.terms import Block, Terms


def terms(b: Block, alpha: float) -> Terms:
    n_f = b.n_f[b.f]
    cells = np.log((n_f + alpha) / (n_f - b.n + alpha))
    return Terms(b.matrix(cells), np.log(b.T.sum() - b.T + alpha * b.V))
