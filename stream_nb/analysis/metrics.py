"""What `tune` can optimise."""

from enum import StrEnum
from typing import NamedTuple

import numpy as np

from stream_nb.kernels.types import Floats, Ints


class Tested(NamedTuple):
    """By event: its class and the class predicted, as numbers, and its log loss."""

    truth: Ints
    guesses: Ints
    losses: Floats


class Metric(StrEnum):
    ACCURACY = "accuracy"
    MACRO_F1 = "macro_f1"
    LOG_LOSS = "log_loss"

    def score(self, tested: Tested, weights: Floats | None = None) -> float:
        """Give the metric, negated if it is a loss, so that more is always better."""
        truth, guesses, losses = tested
        weights = np.ones(len(truth)) if weights is None else weights
        if self is not Metric.MACRO_F1:
            each = truth == guesses if self is Metric.ACCURACY else -losses
            return float(weights @ each / weights.sum())
        uses = np.bincount(np.append(truth, guesses), np.tile(weights, 2))
        hits = np.bincount(truth, weights * (truth == guesses), len(uses))
        return float(np.mean(2 * hits[uses > 0] / uses[uses > 0]))
