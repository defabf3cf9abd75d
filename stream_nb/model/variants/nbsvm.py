"""A linear model on top of Naive Bayes' log-count ratios, after Wang and Manning (2012).

    r[f,c] = ln((n[f,c] + α) / (T[c] + αV)) − ln((n[f] − n[f,c] + α) / (T − T[c] + αV))
    score  = Σ r[f,c] · (β + W[f,c])

The weights W are learned by `stream_nb.model.descent`.
"""

import numpy as np

from stream_nb.arrays import Sparse, row_of_each_cell
from stream_nb.model.counting import WEIGHT_UNIT, with_values
from stream_nb.model.variants.terms import Block, Terms
from stream_nb.model.variants.weighted import log_count_ratios

BETA = 0.2


def terms(b: Block, alpha: float) -> Terms:
    assert b.weights
    cells, per_class = log_count_ratios(b, alpha)
    learned = times_ratios(b.weights.rows / WEIGHT_UNIT, b, alpha)
    return Terms(b.matrix(BETA * cells) + learned, BETA * per_class)


def times_ratios(matrix: Sparse, b: Block, alpha: float) -> Sparse:
    """Multiply each cell of a matrix of features by classes by r[f,c]."""
    cells, per_class = log_count_ratios(b, alpha)
    per_feature = np.log(alpha / (b.n_f + alpha))
    at_zero = per_class[matrix.indices] + per_feature[row_of_each_cell(matrix)]
    return with_values(matrix, matrix.data * at_zero) + matrix.multiply(b.matrix(cells))
