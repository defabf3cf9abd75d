"""`weighted`'s counts, read through a few dozen weights that are fitted on the stored sample.

With s[f] for `weighted`'s w[f] before a pair is halved, each known word adds to class c

    w[f] / z · Σjk θ[g,j,k] · φj[f,c] · uk[f]           z = sqrt(max(1, Σ w[f]))

    φ0 = in − out     φ1 = the same at α = 1     φ2 = in     φ3 = 4 (n[f,c] / (n[f] + 1) − T[c] / T)
    u0 = 1            u1 = n[f]^−½               u2 = s[f]²

where g tells words from pairs, and each table has its own θ. θ[g,0,0] alone gives `weighted`.
A category adds θ · ln(1 + n[f,c] / (m · π[c])), with π the prior: how far it lifts the class.
"""

from collections.abc import Sequence

import numpy as np

from stream_nb.counts import Bag, Table
from stream_nb.kernels.blocks import (
    BASES,
    CELLS,
    FEATURES,
    Block,
    events_of,
    fresh_features,
    fresh_tables,
)
from stream_nb.kernels.jit import helper, kernel
from stream_nb.kernels.sums import scale_of
from stream_nb.kernels.types import Floats, Ints, Records
from stream_nb.variants.variant import Penalty
from stream_nb.variants.weighted import (
    Weighted,
    class_ratio,
    count_ratio,
    separation,
    size_of,
    worth,
)

SHAPES = 3  # the u
GROUP = BASES * SHAPES  # the weights of words, or of pairs
PRIOR_EVENTS = 4.0  # m, which is larger for a table that is worth less


class WordTerms:
    normalise = True

    def penalties(self, table: Table) -> Sequence[Penalty]:
        plain = 0 if table.group else 0.5  # `rich` features mostly repeat what the words say.
        return [Penalty(plain, 1), *[Penalty(0, 3)] * (GROUP - 1)] * (1 + table.pairs)

    def terms(self, block: Block, first: int, alpha: float, weights: Floats) -> None:
        _word_terms(block, first, alpha, weights)

    def parts(self, block: Block, uses: Ints, bag: Bag, alpha: float, classes: Ints) -> Floats:
        return _word_parts(block, uses, bag.edges, alpha, classes)


class CategoryTerms:
    normalise = False

    def penalties(self, table: Table) -> Sequence[Penalty]:
        return [Penalty(0, 10)]

    def terms(self, block: Block, first: int, alpha: float, weights: Floats) -> None:
        _category_terms(block, first, weights)

    def parts(self, block: Block, uses: Ints, bag: Bag, alpha: float, classes: Ints) -> Floats:
        _category_terms(block, 1, np.ones(len(block.tables)))
        return _category_parts(block, uses, bag.edges, classes)


class Stacked(Weighted):
    alphas = (0.01, 0.03, 0.1)  # fewer, since the fit makes up for much of the difference
    fitted_words, fitted_categories, resists_floods = WordTerms(), CategoryTerms(), True


@helper
def _of_count(n: float, n_f: float, alpha: float) -> tuple[float, float, float, float]:
    """Give the part of each φ that a count adds."""
    inside = np.log(1 + n / alpha)
    outside = np.log((n_f - n + alpha) / (n_f + alpha))
    return inside - outside, count_ratio(n, n_f, 1.0), inside, 4 * n / (n_f + 1)


@helper
def _fill_bases(tables: Records, classes: Records, alpha: float) -> None:
    """Note the part of each φ that depends on the class alone."""
    for t, table in enumerate(tables):
        for c in classes[t]:
            c["basis"][0], c["basis"][1] = class_ratio(table, c, alpha), class_ratio(table, c, 1.0)
            c["basis"][2] = -np.log(size_of(table, c) / table["V"] + alpha)
            c["basis"][3] = -4 * size_of(table, c) / max(table["T"], 1)


@helper
def _shapes(f: Records, s: float, table: Records) -> tuple[float, float, float]:
    """Give w[f] times each u."""
    w = s * worth(f, table)
    return w, w / np.sqrt(f["n"]), w * s * s


@kernel
def _word_terms(block: Block, first: int, alpha: float, theta: Floats) -> None:
    tables, classes, _, cells, stored, _ = block
    _fill_bases(fresh_tables(block, first), classes, alpha)
    for f in fresh_features(block, first):
        table = tables[f["table"]]
        u = _shapes(f, separation(f, table, classes, cells, stored), table)
        f["weight"], a = u[0], f["factor"]
        for j in range(BASES):
            at = GROUP * (table["group"] + f["is_pair"]) + SHAPES * j
            a[j] = theta[at] * u[0] + theta[at + 1] * u[1] + theta[at + 2] * u[2]
        for i in range(f["begin"], f["end"]):
            phi = _of_count(stored[i]["n"], f["n"], alpha)
            cells[i]["term"] = a[0] * phi[0] + a[1] * phi[1] + a[2] * phi[2] + a[3] * phi[3]


@kernel
def _word_parts(block: Block, uses: Ints, edges: Ints, alpha: float, chosen: Ints) -> Floats:
    tables, classes, features, cells, stored, state = block
    _fill_bases(tables, classes, alpha)
    us = np.empty((state[FEATURES], SHAPES))
    for i in range(1, state[FEATURES]):
        f, table = features[i], tables[features[i]["table"]]
        us[i, 0], us[i, 1], us[i, 2] = _shapes(
            f, separation(f, table, classes, cells, stored), table
        )
    (events, rivals), groups = chosen.shape, tables[-1]["group"] + 1 + tables[-1]["pairs"]
    parts = np.zeros((events, rivals, GROUP * groups), np.float32)
    places = np.full(classes.shape[1], -1)  # of each class among the event's chosen
    of_counts, shapes = np.empty((rivals, 2 * GROUP)), np.empty((2, SHAPES))
    phis = np.zeros((state[CELLS], BASES))  # by cell, once it is needed
    for t, table in enumerate(tables):
        start = GROUP * table["group"]
        for event in events_of(table, events):
            for place in range(rivals):
                places[chosen[event, place]] = place
            of_counts[:] = shapes[:] = 0
            value = table["number"] * events + event
            for use in range(edges[value], edges[value + 1]):
                if uses[use]:
                    i = uses[use]
                    f, u = features[i], (us[i, 0], us[i, 1], us[i, 2])
                    _add_parts(of_counts, shapes, f, u, cells, stored, phis, places, alpha)
            scale = scale_of(shapes[0, 0] + shapes[1, 0], True)
            for place in range(rivals):
                basis = classes[t, chosen[event, place]]["basis"]
                for at in range(GROUP * (1 + table["pairs"])):
                    of_class = basis[at % GROUP // SHAPES] * shapes[at // GROUP, at % SHAPES]
                    parts[event, place, start + at] = scale * (of_counts[place, at] + of_class)
                places[chosen[event, place]] = -1
    return parts


@helper
def _add_parts(
    of_counts: Floats,
    shapes: Floats,
    f: Records,
    u: tuple[float, float, float],
    cells: Records,
    stored: Records,
    phis: Floats,
    places: Ints,
    alpha: float,
) -> None:
    g = 1 if f["is_pair"] else 0
    for k in range(SHAPES):
        shapes[g, k] += u[k]
    for i in range(np.uint32(f["begin"]), np.uint32(f["end"])):
        place = places[np.uint32(cells[i]["c"])]
        if place >= 0:
            phi, sums = phis[i], of_counts[place, g * GROUP :]
            if not phi[0]:
                phi[0], phi[1], phi[2], phi[3] = _of_count(stored[i]["n"], f["n"], alpha)
            for j in range(BASES):
                for k in range(SHAPES):
                    sums[j * SHAPES + k] += phi[j] * u[k]


@helper
def _lift(n: float, cell: Records, table: Records, classes: Records) -> float:
    prior = (classes[cell["c"]]["D"] - cell["gone"] + 1) / (table["D"] + table["K"])
    return float(np.log(1 + n * table["worth"] / (PRIOR_EVENTS * max(prior, 1e-12))))


@kernel
def _category_terms(block: Block, first: int, theta: Floats) -> None:
    for f in fresh_features(block, first):
        f["weight"], t = 1.0, f["table"]
        for i in range(f["begin"], f["end"]):
            lift = _lift(block.stored[i]["n"], block.cells[i], block.tables[t], block.classes[t])
            block.cells[i]["term"] = theta[block.tables[t]["group"]] * lift


@kernel
def _category_parts(block: Block, uses: Ints, edges: Ints, chosen: Ints) -> Floats:
    events, rivals = chosen.shape
    parts = np.zeros((events, rivals, block.tables[-1]["group"] + 1), np.float32)
    places = np.full(block.classes.shape[1], -1)  # of each class among the event's chosen
    for table in block.tables:
        for event in events_of(table, events):
            for place in range(rivals):
                places[chosen[event, place]] = place
            value = table["number"] * events + event
            for use in range(edges[value], edges[value + 1]):
                f = block.features[uses[use]]
                for i in range(f["begin"], f["end"]):
                    place = places[block.cells[i]["c"]]
                    if place >= 0:
                        parts[event, place, table["group"]] += block.cells[i]["term"]
            for place in range(rivals):
                places[chosen[event, place]] = -1
    return parts
