"""The default: multinomial plus complement Naive Bayes, trusting features that separate classes.

    p[c]  ∝ n[f,c] · (T/K) / T[c] + 3/K
    w[f]  = sqrt(1 − entropy(p) / ln K), halved for a pair
    score = Σ w[f] · (ln((n[f,c] + α) / (T[c] + αV)) − ln((n[f] − n[f,c] + α) / (T − T[c] + αV)))

The two logarithms are from Rennie et al. (2003).
"""

import numpy as np

from stream_nb.arrays import Floats
from stream_nb.model.variants.terms import Block, Terms


def terms(b: Block, alpha: float) -> Terms:
    cells, per_class = log_count_ratios(b, alpha)
    return Terms(b.matrix(cells), per_class, _separation(b) * np.where(b.is_pair, 0.5, 1.0))


def log_count_ratios(b: Block, alpha: float) -> tuple[Floats, Floats]:
    """Split the bracket above into a part for each non-zero count and a part for each class."""
    n_f = b.n_f[b.f]
    cells = np.log((1 + b.n / alpha) * (n_f + alpha) / (n_f - b.n + alpha))
    per_class = np.log((b.T.sum() - b.T + alpha * b.V) / (b.T + alpha * b.V))
    per_class[b.T == 0] = per_class.min()  # A class with no features must not win on them.
    return cells, per_class


def _separation(b: Block) -> Floats:
    K = np.count_nonzero(b.T)
    if K < 2:
        return np.ones(len(b.is_pair))
    floor = 3 / K
    share = b.n * (b.T.sum() / K / np.maximum(b.T, 1))[b.c]
    total = b.sum_by_feature(share) + 3
    share += floor
    # Classes with no count hold just the floor, so start from K of those and correct the others.
    at_floor = floor * np.log(floor)
    p_ln_p = K * at_floor + b.sum_by_feature(share * np.log(share) - at_floor)
    separation: Floats = 1 - (np.log(total) - p_ln_p / total) / np.log(K)
    return np.sqrt(np.where(separation > 1e-14, separation, 0))  # The root would magnify rounding.
