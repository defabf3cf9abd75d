"""Score number fields. Each gives each class two terms:

- the log density of the class's Gaussian, less the best class's, and no less than a `floor`;
- its share of a linear discriminant: (q − m[c]/2) · (P m[c]), for the number q and the class means
  m[c], both standardised, and a precision matrix P that the classes share. With no P, zero.

`numbers` is fields × events, with NaN where one is missing. `own`, unless empty, gives each event's
class and copies, which are left out of the moments and of P.
"""

from typing import NamedTuple

import numpy as np

from stream_nb.kernels.jit import helper, kernel
from stream_nb.kernels.types import Floats, Ints, Records

VARIANCE_FLOOR = 1e-9  # as a share of the field's variance over all classes
FARTHEST = 8.0  # standard deviations, for the discriminant
SHAPE = np.dtype([(name, "f8") for name in ("mean", "curve", "height", "m", "slope")], align=True)


class Model(NamedTuple):
    moments: Records  # fields × classes, with all classes together last
    precision: Floats  # fields × fields, or empty
    share: float  # of one event in the covariance that it inverts
    shapes: Records  # fields × classes, as `shapes` gives them


@kernel
def shapes(moments: Records, precision: Floats) -> Records:
    """Work out what holds for every event, until the counts change."""
    found = np.zeros((moments.shape[0], moments.shape[1] - 1), SHAPE)
    for c in range(found.shape[1]):
        _shape(found[:, c], moments, precision, c, np.zeros(len(moments)), 0)
    return found


@kernel
def add_terms(
    model: Model,
    numbers: Floats,
    own: Ints,
    weights: Floats,
    floor: float,
    scores: Floats,
    evidence: Floats,
) -> None:
    """Add each field's density times its weight, and the discriminant times the last weight."""
    terms, left_out = np.empty((len(numbers), scores.shape[1], 2)), np.zeros(len(numbers), SHAPE)
    for event in range(len(scores)):
        known = _fill(terms, left_out, model, numbers, own, event, floor)
        for field in range(len(numbers)):
            for c in range(scores.shape[1]):
                scores[event, c] += (
                    weights[field] * terms[field, c, 0] + weights[-1] * terms[field, c, 1]
                )
        evidence[event, 0] += known
        evidence[event, 1] += known


@kernel
def terms_of(model: Model, numbers: Floats, own: Ints, floor: float, classes: Ints) -> Floats:
    """Give the terms for some `classes` of each event: events × those classes × fields × 2."""
    found = np.empty((classes.shape[0], classes.shape[1], len(numbers), 2))
    terms, left_out = (
        np.empty((len(numbers), model.shapes.shape[1], 2)),
        np.zeros(len(numbers), SHAPE),
    )
    for event in range(len(classes)):
        _fill(terms, left_out, model, numbers, own, event, floor)
        for place, c in enumerate(classes[event]):
            for field in range(len(numbers)):
                for term in range(2):
                    found[event, place, field, term] = terms[field, c, term]
    return found


@helper
def _fill(
    terms: Floats,
    left_out: Records,
    model: Model,
    numbers: Floats,
    own: Ints,
    event: int,
    floor: float,
) -> int:
    """Fill in one event's terms, and count the fields that had any."""
    moments, usual, known = model.moments, model.shapes, 0
    if len(own):
        _shape(left_out, moments, model.precision, own[event, 0], numbers[:, event], own[event, 1])
    for field in range(len(numbers)):
        x, best = numbers[field, event], -np.inf
        q = _standardised(x, moments[field, -1])
        if np.isnan(q):
            terms[field] = 0
            continue
        for c in range(terms.shape[1]):
            shape = left_out[field] if len(own) and own[event, 0] == c else usual[field, c]
            terms[field, c, 0] = (
                shape["height"] - min(((x - shape["mean"]) * shape["curve"]) ** 2, 1e200) / 2
            )
            terms[field, c, 1] = (q - shape["m"] / 2) * shape["slope"]
            best = max(best, terms[field, c, 0])
        for c in range(terms.shape[1]):
            terms[field, c, 0] = max(terms[field, c, 0] - best, floor)
        known += 1
    return known


@kernel
def left_out_of_precision(model: Model, numbers: Floats, own: Ints, classes: Ints) -> Floats:
    """Give what the discriminant of some `classes` loses when P has not seen the event.

    An event widens the covariance along its own residual r, which brings its own class nearer.
    Without it, the precision is P + g (P r)(P r)ᵀ, by Sherman and Morrison's formula.
    """
    found, size = np.zeros(classes.shape), len(model.precision)
    left_out, q, r, pulled = np.zeros(size, SHAPE), np.empty(size), np.empty(size), np.empty(size)
    for event in range(len(classes)):
        c, copies = own[event, 0], own[event, 1]
        _shape(left_out, model.moments, model.precision[:0], c, numbers[:, event], copies)
        for field in range(size):
            q[field] = _standardised(numbers[field, event], model.moments[field, -1])
            r[field] = 0 if np.isnan(q[field]) else q[field] - left_out[field]["m"]
        reach = 0.0
        for field in range(size):
            pulled[field] = 0
            for other in range(size):
                pulled[field] += model.precision[field, other] * r[other]
            reach += pulled[field] * r[field]
        g = model.share / max(1 - model.share * reach, 0.05)
        for place in range(classes.shape[1]):
            along, rival = 0.0, classes[event, place]
            for field in range(size):
                m = left_out[field]["m"] if rival == c else model.shapes[field, rival]["m"]
                along += 0 if np.isnan(q[field]) else pulled[field] * (q[field] - m)
            found[event, place] = g * along**2 / 2
    return found


@helper
def _standardised(x: float, overall: Records) -> float:
    """Give NaN for a number that is missing, and for a constant, which says nothing."""
    if np.isnan(x) or not overall["variance"] * VARIANCE_FLOOR > 0:
        return np.nan
    q = (x - overall["mean"]) / np.sqrt(overall["variance"])
    return float(min(max(q, -FARTHEST), FARTHEST))


@helper
def _shape(
    found: Records, moments: Records, precision: Floats, c: int, x: Floats, copies: int
) -> None:
    """Describe a class without some copies of x. One with no events gets the spread of all."""
    for field in range(len(found)):
        held, overall = moments[field, c], moments[field, -1]
        n, mean, variance = held["n"], held["mean"], held["variance"]
        gone = 0 if np.isnan(x[field]) else copies
        if n <= gone:
            mean, variance = overall["mean"], overall["variance"]
        elif gone:
            variance = (variance - gone * (x[field] - mean) ** 2 / (n - gone)) * n / (n - gone)
            mean += gone * (mean - x[field]) / (n - gone)
        deviation = np.sqrt(max(variance, overall["variance"] * VARIANCE_FLOOR))
        shape = found[field]
        shape["mean"], shape["curve"], shape["height"] = mean, 1 / deviation, -np.log(deviation)
        shape["m"] = (mean - overall["mean"]) / np.sqrt(overall["variance"]) if deviation else 0.0
    for field in range(len(precision)):
        found[field]["slope"] = 0
        for other in range(len(precision)):
            found[field]["slope"] += precision[field, other] * found[other]["m"]
