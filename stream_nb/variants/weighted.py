"""Multinomial plus complement Naive Bayes, trusting the features that separate the classes.

    p[c]  ∝ n[f,c] · (T/K) / T[c] + 3/K
    w[f]  = sqrt(1 − entropy(p) / ln K), halved for a pair
    score = Σ w[f] · (ln((n[f,c] + α) / (T[c] + αV)) − ln((n[f] − n[f,c] + α) / (T − T[c] + αV)))

The two logarithms are from Rennie et al. (2003).
"""

import numpy as np

from stream_nb.counts import Counts
from stream_nb.kernels.blocks import Block, fresh_features, fresh_tables
from stream_nb.kernels.jit import helper, kernel
from stream_nb.kernels.types import Records
from stream_nb.variants.variant import Variant


class Weighted(Variant):
    counting, alpha, ngrams, prior_events = "presence", 0.03, 2, 1.0

    def terms(self, block: Block, first: int, alpha: float, counts: Counts) -> None:
        _terms(block, first, alpha)


@kernel
def _terms(block: Block, first: int, alpha: float) -> None:
    tables, classes, _, cells, stored, _ = block
    for t, table in enumerate(fresh_tables(block, first)):
        for c in classes[t]:
            c["basis"][0] = class_ratio(table, c, alpha)
    for f in fresh_features(block, first):
        w = separation(f, tables[f["table"]], classes, cells, stored) * worth(f, tables[f["table"]])
        f["weight"] = f["factor"][0] = w
        for i in range(f["begin"], f["end"]):
            cells[i]["term"] = w * count_ratio(stored[i]["n"], f["n"], alpha)


@helper
def count_ratio(n: float, n_f: float, alpha: float) -> float:
    """Give the part of the bracket that a count adds."""
    return float(np.log((1 + n / alpha) * (n_f + alpha) / (n_f - n + alpha)))


@helper
def class_ratio(table: Records, c: Records, alpha: float) -> float:
    """Give the part of the bracket that depends on the class alone."""
    T_c, smoothing = size_of(table, c), alpha * table["V"]
    return float(np.log((table["T"] - T_c + smoothing) / (T_c + smoothing)))


@helper
def size_of(table: Records, c: Records) -> float:
    """Give T[c]. A class with no features must not win on them, so it gets the largest."""
    return float(c["T"] or table["largest"])


@helper
def worth(f: Records, table: Records) -> float:
    return float(table["worth"] * (0.5 if f["is_pair"] else 1.0) * (1 - f["common"] / 255))


@helper
def separation(
    f: Records, table: Records, classes: Records, cells: Records, stored: Records
) -> float:
    """Give sqrt(1 − entropy(p) / ln K)."""
    K = table["K"]
    if K < 2:
        return 1.0
    # Classes with no count hold just the floor, so start from K of those and correct the others.
    floor, log_K = 3 / K, table["log_K"]
    at_floor = floor * (np.log(3.0) - log_K)
    total, p_ln_p = 3.0, K * at_floor
    for i in range(f["begin"], f["end"]):
        share = stored[i]["n"] * table["T"] / (K * max(classes[f["table"], cells[i]["c"]]["T"], 1))
        total += share
        p_ln_p += (share + floor) * np.log(share + floor) - at_floor
    square = 1 - (np.log(total) - p_ln_p / total) / log_K
    return float(np.sqrt(square)) if square > 1e-14 else 0.0  # The root would magnify rounding.
