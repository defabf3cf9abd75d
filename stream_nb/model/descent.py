"""Learn nbsvm's weights: one AdaGrad step on softmax loss for each small batch."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from stream_nb.arrays import Sparse
from stream_nb.model import names
from stream_nb.model.counting import WEIGHT_UNIT, with_values
from stream_nb.model.delta import Grid
from stream_nb.model.evidence import CountedEvidence
from stream_nb.model.scores import Scores
from stream_nb.model.tables import Tables
from stream_nb.model.variants.nbsvm import times_ratios

BATCH = 64
RATE = 0.1
SMALLEST_ERROR = 0.02  # Ignoring smaller ones keeps the weights about as sparse as the counts.


def step(tables: Tables, alpha: float, scores: Scores, labels: Sequence[str]) -> dict[str, Grid]:
    """Give the changes to the weights and to their summed squared gradients, by family."""
    errors = np.zeros((len(labels), len(tables.columns)))
    truth = np.array(labels, object)[:, None] == np.array(scores.classes, object)
    errors[:, scores.columns] = truth - np.exp(scores.log_posteriors)
    errors[abs(errors) < SMALLEST_ERROR] = 0

    grids = {}
    for name, field in scores.fields.items():
        if isinstance(field, CountedEvidence) and field.block.weights:
            family = names.family("gradients", name)
            gradient = times_ratios(field.uses @ csr_array(errors), field.block, alpha)
            squares = gradient.power(2)
            history = squares + tables.families[family].take(field.features) / WEIGHT_UNIT
            change = gradient.multiply(with_values(history, RATE / np.sqrt(1 + history.data)))
            for kind, values in (("weights", change), ("gradients", squares)):
                grid = Grid(field.features, list(tables.columns), _millionths(values))
                grids[names.family(kind, name)] = grid
    return grids


def _millionths(values: Sparse) -> Sparse:
    whole = (values * WEIGHT_UNIT).rint().astype(np.int64)
    whole.eliminate_zeros()
    return whole
