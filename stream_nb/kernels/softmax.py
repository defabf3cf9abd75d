"""The derivatives of a softmax regression in which each event has a few candidate classes."""

import numpy as np

from stream_nb.kernels.jit import helper, kernel
from stream_nb.kernels.types import Floats, Ints

_NEGLIGIBLE = 1e-7  # A candidate less likely than this moves nothing.


@kernel
def loss(scores: Floats, weights: Floats) -> float:
    """Sum the events' log losses. `scores` is events × candidates, with the true class first."""
    total, p = 0.0, np.empty(scores.shape[1])
    for event in range(len(scores)):
        if weights[event]:
            total += weights[event] * (_softmax(scores, event, p) - scores[event, 0])
    return total


@helper
def _softmax(scores: Floats, event: int, p: Floats) -> float:
    """Fill in an event's probabilities, and give the log of what normalised them."""
    best, odds = -np.inf, 0.0
    for r in range(len(p)):
        best = max(best, scores[event, r])
    for r in range(len(p)):
        p[r] = np.exp(scores[event, r] - best)
        odds += p[r]
    for r in range(len(p)):
        p[r] /= odds
    return float(best + np.log(odds))


@kernel
def derivatives(
    terms: Floats,
    scores: Floats,
    biases: Ints,
    weights: Floats,
    gradient: Floats,
    hessian: Floats,
) -> Floats:
    """Add some events' parts to the gradient and Hessian of their summed, weighted loss.

    `terms` is events × candidates × P, and the true class comes first. `biases` gives the
    parameter, P or later, that is each candidate's bias. The Hessian's first P × P are left to a
    matrix product, XᵀX of what this gives; of the rest, only the rows from P on are filled.
    """
    events, candidates, P = terms.shape
    spread, size = np.empty((events * candidates, P), np.float32), 0
    p, mean = np.empty(candidates), np.empty(P, np.float32)
    for event in range(events):
        weight = weights[event]
        if not weight:
            continue
        _softmax(scores, event, p)
        mean[:] = 0
        for r in range(candidates):
            p[r] *= p[r] > _NEGLIGIBLE
            for j in range(P):
                mean[j] += np.float32(p[r]) * terms[event, r, j]
        for j in range(P):
            gradient[j] += weight * (mean[j] - terms[event, 0, j])
        for r in range(candidates):
            bias, share = biases[event, r], weight * p[r]
            gradient[bias] += share - weight * (r == 0)
            if not share:
                continue
            root = np.float32(np.sqrt(share))
            for j in range(P):
                deviation = terms[event, r, j] - mean[j]
                spread[size, j] = root * deviation
                hessian[bias, j] += share * deviation
            size += 1
            hessian[bias, bias] += share
            for other in range(candidates):
                hessian[bias, biases[event, other]] -= share * p[other]
    return spread[:size]
