"""Score number fields. Each gives each class two terms:

- the log density of the class's Gaussian, less the best class's, and no less than a `floor`;
- its share of a linear discriminant: (q − m[c]/2) · (P m[c]), for the number q and the class means
  m[c], both standardised. P inverts the correlations, within classes, of the numbers that the event
  has. With no P, or for a number that is wildly far out, zero.

A field whose `typical` variance is known is read robustly. Its density is then the highest of three
Gaussians: the class's core, a wide tail around that, and its lump of `outliers` if it has one.

`numbers` is fields × events, with NaN where one is missing. `own`, unless empty, gives each event's
class and copies, which are left out of the moments and of P.
"""

from typing import NamedTuple

import numpy as np

from stream_nb.kernels.jit import helper, kernel
from stream_nb.kernels.outliers import FARTHEST, scored, widened
from stream_nb.kernels.sums import add_row
from stream_nb.kernels.types import Floats, Ints, Records

VARIANCE_FLOOR = 1e-9  # as a share of the field's variance over all classes
TAIL, TAIL_WIDTH = 0.05, 3.0  # its share of a class, and its deviation over the class's
_SHAPE = "mean curve height tail_curve tail_height lump_mean lump_curve lump_height m slope"
SHAPE = np.dtype([(name, "f8") for name in _SHAPE.split()], align=True)


class NumberModel(NamedTuple):
    classes: Records  # fields × classes, as `outliers.cores` gives them
    fields: Records  # as `outliers.summaries` gives them
    precision: Floats  # fields × fields, or empty
    share: float  # of one event in the correlations that it inverts
    shapes: Records  # fields × classes, as `shapes` gives them
    floor: float  # by which a class's density may trail the best


class _Room(NamedTuple):
    """What scoring one event works in."""

    terms: Floats  # fields × classes × 2
    left_out: Records  # by field: the shape of the event's own class without it
    q: Floats  # by field
    precision: Floats  # of the fields that the event has
    slopes: Floats  # fields × classes: P m[c]


@kernel
def shapes(classes: Records, fields: Records, precision: Floats) -> Records:
    """Work out what holds for every event, until the counts change."""
    found = np.zeros(classes.shape, SHAPE)
    for c in range(found.shape[1]):
        _shape(found[:, c], classes[:, c], fields, precision, np.zeros(len(fields)), 0)
    return found


@kernel
def add_terms(
    model: NumberModel,
    numbers: Floats,
    own: Ints,
    weights: Floats,
    scores: Floats,
    evidence: Floats,
) -> None:
    """Add each field's density times its weight, and the discriminant times the last weight."""
    room = _Room(*_arrays(model))
    terms = room.terms
    for event in range(len(scores)):
        known = _fill(room, model, numbers, own, event)
        for field in range(len(numbers)):
            for c in range(scores.shape[1]):
                scores[event, c] += (
                    weights[field] * terms[field, c, 0] + weights[-1] * terms[field, c, 1]
                )
        evidence[event, 0] += known
        evidence[event, 1] += known


@kernel
def terms_of(model: NumberModel, numbers: Floats, own: Ints, classes: Ints) -> Floats:
    """Give the terms for some `classes` of each event: events × those classes × fields × 2."""
    found = np.empty((classes.shape[0], classes.shape[1], len(numbers), 2))
    room = _Room(*_arrays(model))
    for event in range(len(classes)):
        _fill(room, model, numbers, own, event)
        for place, c in enumerate(classes[event]):
            for field in range(len(numbers)):
                for term in range(2):
                    found[event, place, field, term] = room.terms[field, c, term]
    return found


@kernel
def strangeness(model: NumberModel, numbers: Floats, classes: Ints, limits: Floats) -> Floats:
    """Give each event's mean squared distance from its given class, in standard deviations.

    That is infinite if a number is past its field's `limits`, and its class has not moved there.
    """
    found = np.zeros(len(classes))
    for event, c in enumerate(classes):
        known = 0
        for field in range(len(numbers)):
            x, shape = numbers[field, event], model.shapes[field, c]
            if not np.isnan(x) and model.fields[field]["typical"]:
                apart = scored(x, model.fields[field]["knee"]) - shape["mean"]
                z = min(abs(apart) * shape["curve"], FARTHEST**2)
                is_outside = z > 2 and (x < limits[field, 0] or x > limits[field, 1])
                found[event] += np.inf if is_outside else z**2
                known += 1
        found[event] /= max(known, 1)
    return found


@helper
def _arrays(model: NumberModel) -> tuple[Floats, Records, Floats, Floats, Floats]:
    size, classes = model.shapes.shape
    return (
        np.empty((size, classes, 2)),
        np.zeros(size, SHAPE),
        np.empty(size),
        np.empty(model.precision.shape),
        np.empty((size, classes)),
    )


@helper
def _fill(room: _Room, model: NumberModel, numbers: Floats, own: Ints, event: int) -> int:
    """Fill in one event's terms, and count the fields that had any."""
    terms, left_out, q, usual = room.terms, room.left_out, room.q, model.shapes
    ours, known, is_whole = -1, 0, True
    if len(own):
        ours, copies = own[event, 0], own[event, 1]
        x = numbers[:, event]
        _shape(left_out, model.classes[:, ours], model.fields, model.precision, x, copies)
    for f in range(len(numbers)):
        field, best = model.fields[f], -np.inf
        x_f = scored(numbers[f, event], field["knee"])
        if np.isnan(x_f) or not field["variance"] * VARIANCE_FLOOR > 0:  # A constant says nothing.
            q[f], is_whole = np.nan, is_whole and not field["variance"]
            terms[f] = 0
            continue
        is_wild = abs(x_f - field["centre"]) * field["scale"] > FARTHEST**2
        q[f], is_whole = np.nan if is_wild else _standardised(x_f, field), is_whole and not is_wild
        for c in range(terms.shape[1]):
            shape = left_out[f] if c == ours else usual[f, c]
            terms[f, c, 0] = _density(x_f, shape)
            terms[f, c, 1] = 0 if is_wild else (q[f] - shape["m"] / 2) * shape["slope"]
            best = max(best, terms[f, c, 0])
        for c in range(terms.shape[1]):
            terms[f, c, 0] = max(terms[f, c, 0] - best, model.floor)
        known += 1
    if len(model.precision) and known and (ours >= 0 or not is_whole):
        _discriminate(room, model, ours)
    return known


@helper
def _discriminate(room: _Room, model: NumberModel, ours: int) -> None:
    """Work out the discriminant of an event that lacks some numbers, or that is left out."""
    terms, left_out, q, P, slopes = room
    size, classes = slopes.shape
    lacking = 0
    for f in range(size):
        P[f], lacking = 0, lacking + np.isnan(q[f])
        add_row(P[f], 1.0, model.precision[f])
    for gone in range(size):  # Each step leaves the inverse of the other fields' correlations.
        for f in range(size if np.isnan(q[gone]) else 0):
            if f > gone or not np.isnan(q[f]):
                add_row(P[f], -P[f, gone] / P[gone, gone], P[gone])
    for f in range(size):
        for c in range(0 if np.isnan(q[f]) else classes):
            means = left_out if c == ours else model.shapes[:, c]
            slope = 0.0 if lacking else means[f]["slope"]
            for other in range(size if lacking else 0):
                slope += 0 if np.isnan(q[other]) else P[f, other] * means[other]["m"]
            terms[f, c, 1], slopes[f, c] = (q[f] - means[f]["m"] / 2) * slope, slope
    if ours >= 0:
        _leave_out_of_precision(room, model, ours)


@helper
def _leave_out_of_precision(room: _Room, model: NumberModel, ours: int) -> None:
    """An event widens the covariance along its own residual r, which brings its own class nearer.

    Without it, the precision is P + g (P r)(P r)ᵀ, by Sherman and Morrison's formula.
    """
    terms, left_out, q, P, slopes = room
    size, classes = slopes.shape
    pulled, reach, last = slopes[:, ours], 0.0, 0
    for f in range(size):
        if not np.isnan(q[f]):
            pulled[f], last = -pulled[f], f
            for other in range(size):
                pulled[f] += 0 if np.isnan(q[other]) else P[f, other] * q[other]
            reach += pulled[f] * (q[f] - left_out[f]["m"])
    g = model.share / max(1 - model.share * reach, 0.05)
    for c in range(classes):
        means, along = left_out if c == ours else model.shapes[:, c], 0.0
        for f in range(size):
            along += 0 if np.isnan(q[f]) else pulled[f] * (q[f] - means[f]["m"])
        terms[last, c, 1] -= g * along**2 / 2


@helper
def _density(x: float, shape: Records) -> float:
    core = shape["height"] - min(((x - shape["mean"]) * shape["curve"]) ** 2, 1e200) / 2
    tail = shape["tail_height"] - ((x - shape["mean"]) * shape["tail_curve"]) ** 2 / 2
    lump = shape["lump_height"] - ((x - shape["lump_mean"]) * shape["lump_curve"]) ** 2 / 2
    return float(max(core, tail, lump))


@helper
def _standardised(x: float, field: Records) -> float:
    return float(min(max((x - field["centre"]) * field["scale"], -FARTHEST), FARTHEST))


@helper
def _shape(
    found: Records, cores: Records, fields: Records, precision: Floats, x: Floats, copies: int
) -> None:
    """Describe a class without some copies of x. One with no events gets the spread of all."""
    for f in range(len(found)):
        core, field, shape = cores[f], fields[f], found[f]
        n, mean, variance = core["n"], core["mean"], core["variance"]
        ours = scored(x[f], field["knee"])
        is_in_lump = core["lump"] and (ours - mean) ** 2 > FARTHEST**2 * variance
        gone = 0 if np.isnan(ours) or is_in_lump else copies
        if n <= gone:
            mean, variance = field["mean"], field["variance"]
        elif gone:
            variance = (variance - gone * (ours - mean) ** 2 / (n - gone)) * n / (n - gone)
            mean += gone * (mean - ours) / (n - gone)
        variance = widened(max(variance, 0.0), max(n - gone, 1.0), field["typical"])
        deviation = np.sqrt(max(variance, field["variance"] * VARIANCE_FLOOR))
        shape["mean"], shape["curve"] = mean, 1 / deviation
        shape["height"] = np.log((1 - core["lump"]) / deviation)
        shape["tail_height"] = shape["lump_height"] = -np.inf
        if field["typical"]:
            width = 1.0 if field["knee"] else TAIL_WIDTH  # A logarithm has made the tail long.
            wide = width * np.sqrt(max(variance, field["typical"]))
            shape["tail_curve"] = 1 / wide
            shape["tail_height"] = np.log(TAIL * (1 - core["lump"]) / wide)
        if core["lump"]:
            wide = np.sqrt(core["lump_variance"])
            shape["lump_mean"], shape["lump_curve"] = core["lump_mean"], 1 / wide
            shape["lump_height"] = np.log(max(core["lump"], TAIL) / wide)
        shape["m"] = _standardised(mean, field)
    for f in range(len(precision)):
        found[f]["slope"] = 0
        for other in range(len(precision)):
            found[f]["slope"] += precision[f, other] * found[other]["m"]
