"""The terms from which a tag's log-odds are summed.

A block of `kernels.blocks` holds counts by set of tags. Summed over the sets that hold tag c, they
give n[f,c]. With π[c] for the share of events that have the tag, a feature has two *values* for it:

    l = logit p_10 − logit π        d = p_2 − π        where p_m = (n[f,c] + mπ) / (n[f] + m)

A *group* is a table's single features, or its pairs. Over the z² features of a group that an event
has and the model knows, a tag gets four terms of each value x, where x₊ is max(x, 0):

    Σ x / z         Σ x₊ / z        ‖x₊‖        max x₊

and then ln(1 + z²), and the best that any tag has of Σ l / z, Σ d / z and ‖l₊‖.

Where n[f,c] is 0, d is −π · n / (n + 2), and l is near ln(1 − π) · n / (n + 10) − ln(1 + n / 10).
Those can be summed for all tags at once, so a rare feature costs only the counts that it has. A
*row* of values is l for every tag, and then d. A common feature keeps one whole.

Under `scope`, a block has each table once for each *run* of events of one scope, and a feature's
values shrink if it is common in all scopes. Any other block has one run.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_nb.kernels.blocks import FEATURES, Block
from stream_nb.kernels.jit import helper, kernel, prefetch
from stream_nb.kernels.types import Floats, Ints, Records

Singles = NDArray[np.float32]

SUM_L, SUM_D, UP_L, UP_D, NORM_L, NORM_D, MAX_L, MAX_D, SIZE, BEST = range(10)
TERMS = BEST + 3  # of each group
CONSTANT, PRIOR, FIRST = range(3)  # the terms before the groups'
SPARSEST = 8  # A feature with a count for one tag in so many keeps a whole row.

# `at` is in a row, and `gain` is the value less what it would be with no count.
TAG_CELL = np.dtype([("at", "u4"), ("gain", "f4"), ("up", "f4")], align=True)
TAG_FEATURE = np.dtype(
    [("begin", "u4"), ("end", "u4"), ("row", "u4"), ("is_whole", "?"), ("is_pair", "?")]
    + [(name, "f4") for name in ("share10", "log10", "share2")],
    align=True,
)
_ZERO, _LINE = np.float32(0), 16  # values in a line of the cache


class TagBlock(NamedTuple):
    """A block's features under the same numbers. Each has some `cells`, or one of the `rows`."""

    priors: Floats  # tables × tags: π
    slopes: Singles  # tables × a row: ln(1 − π), and −π
    rivals: Ints  # the tags that can be the best
    features: Records
    cells: Records
    rows: Singles  # The first is all zeros.


@kernel
def fill(ours: TagBlock, block: Block, first: int, set_edges: Ints, set_tags: Ints) -> int:
    """Fill in the features from `first` on, and give the next if there is no room for it.

    The runs' classes lie end to end, and the nth has the tags from `set_edges[n]` on.
    """
    tags, last = ours.priors.shape[1], ours.features[first - 1]
    counts, met = np.zeros(tags), np.empty(tags, np.int64)
    sets = block.classes.shape[1]
    runs = (len(set_edges) - 1) // sets
    end, free_row = np.int64(last["end"]), max(np.int64(last["row"]) + last["is_whole"], 1)
    for number in range(first, block.state[FEATURES]):
        if end + 2 * tags > len(ours.cells) or free_row == len(ours.rows):
            return number
        theirs, f, size = block.features[number], ours.features[number], 0
        before, worth = theirs["table"] % runs * sets, 1 - theirs["common"] / 255
        for i in range(np.uint32(theirs["begin"]), np.uint32(theirs["end"])):
            c, count = np.uint32(before + block.cells[i]["c"]), block.stored[i]["n"]
            for at in range(np.uint32(set_edges[c]), np.uint32(set_edges[c + 1] if count else 0)):
                tag = np.uint32(set_tags[at])
                if not counts[tag]:
                    met[size], size = tag, size + 1
                counts[tag] += count
        n, priors, slopes = theirs["n"], ours.priors[theirs["table"]], ours.slopes[theirs["table"]]
        f["share10"], f["log10"] = worth * n / (n + 10), worth * np.log(1 + n / 10)
        f["share2"] = worth * n / (n + 2)
        f["begin"], f["row"], f["is_pair"] = end, free_row, theirs["is_pair"]
        f["is_whole"], row = SPARSEST * size >= tags, ours.rows[free_row]
        if f["is_whole"]:
            _without_counts(row, slopes, f["share10"], f["log10"], f["share2"])
        for j in range(size):
            count, pi, counts[met[j]] = counts[met[j]], priors[met[j]], 0
            lift = worth * np.log((count / pi + 10) / (max(n - count, 0.0) / (1 - pi) + 10))
            difference = worth * (count - n * pi) / (n + 2)
            if f["is_whole"]:
                row[met[j]], row[tags + met[j]] = lift, difference
                continue
            one, other, end = ours.cells[end], ours.cells[end + 1], end + 2
            one["at"], one["up"] = met[j], max(lift, 0.0)
            one["gain"] = lift - (slopes[met[j]] * f["share10"] - f["log10"])
            other["at"], other["up"] = tags + met[j], max(difference, 0.0)
            other["gain"] = worth * count / (n + 2)
        f["end"], free_row = end, free_row + f["is_whole"]
    return int(block.state[FEATURES])


@helper
def _without_counts(
    row: Singles, slopes: Singles, share10: float, log: float, share2: float
) -> None:
    """Give a feature's values, or the sums of several features', where the counts are 0."""
    tags = len(row) // 2
    _line(row[:tags], slopes, np.float32(share10), np.float32(log))
    _line(row[tags:], slopes[tags:], np.float32(share2), _ZERO)


@kernel
def score(
    ours: TagBlock,
    tables: Records,
    starts: Ints,
    uses: Ints,
    edges: Ints,
    priors: Floats,
    weights: Singles,
    terms: Singles,
    scores: Singles,
    known: Ints,
) -> None:
    """Sum each event's `terms` times the `weights`, and count its `known` features.

    Each run has `priors`, and `weights` as terms × tags. `terms` has each event's terms × tags,
    flat. If it has room for one event, each takes that in turn. `starts` gives each table's first.
    """
    events, tags = scores.shape
    features, cells, rows, spare = (
        ours.features,
        ours.cells,
        ours.rows,
        np.empty(2 * tags, np.float32),
    )
    whole = np.empty(len(uses) + 4, np.uint32)
    run, runs = 0, len(priors)
    for event in range(events):
        run += event == tables[run]["last"]
        mine, total = terms[event % len(terms)], scores[event]
        for tag in range(tags):
            mine[CONSTANT * tags + tag], mine[PRIOR * tags + tag] = 1, priors[run, tag]
        _set(mine[FIRST * tags :], _ZERO)
        for t in range(known.shape[1]):
            table = tables[t * runs + run]
            value = table["number"] * events + event
            its = uses[edges[value] : edges[value + 1]]
            _look_ahead(features, cells, uses, edges[value + 1 : value + 4])
            for group in range(1 + table["pairs"]):
                at = (starts[t] + group * TERMS) * tags
                known[event, t] += _group(
                    mine[at : at + TERMS * tags], spare, whole, its, group == 1, features, cells,
                    rows, ours.slopes[t * runs + run], ours.rivals,
                )  # fmt: skip
        _weigh(total, mine, weights[run])


@helper
def _look_ahead(features: Records, cells: Records, uses: Ints, edges: Ints) -> None:
    """Start to fetch the next event's cells, and the features of the one after it."""
    if len(edges) == 3:
        for use in uses[edges[0] : edges[1]]:
            f = features[use]
            for at in range(f["begin"], f["end"], _LINE // 3):
                prefetch(cells, at)
        for use in uses[edges[1] : edges[2]]:
            prefetch(features, use)


@helper
def _group(
    terms: Singles,
    spare: Singles,
    whole: Ints,
    uses: Ints,
    of_pairs: bool,
    features: Records,
    cells: Records,
    rows: Singles,
    slopes: Singles,
    rivals: Ints,
) -> int:
    """Fill in a group's terms, which start at zero, and count its known features.

    `spare` is room for a row, and `whole` for the numbers of the features' rows.
    """
    width, tags = len(spare), len(spare) // 2
    sums, ups = terms[:width], terms[width : 2 * width]
    squares, tops = terms[2 * width : 3 * width], terms[3 * width : 4 * width]
    known, waiting, share10, log10, share2 = 0, 0, 0.0, 0.0, 0.0
    for use in uses:
        f = features[np.uint32(use)]
        if not use or f["is_pair"] != of_pairs:
            continue
        known += 1
        if f["is_whole"]:
            whole[waiting], waiting = f["row"], waiting + 1
            for at in range(0, width, _LINE):
                prefetch(rows[f["row"]], at)
            continue
        share10, log10, share2 = share10 + f["share10"], log10 + f["log10"], share2 + f["share2"]
        for i in range(np.uint64(f["begin"]), np.uint64(f["end"])):
            at, up = cells[i]["at"], cells[i]["up"]
            sums[at] += cells[i]["gain"]
            ups[at] += up
            squares[at] += up * up
            tops[at] = _larger(up, tops[at])
    for i in range(4):
        whole[waiting + i] = 0
    for i in range(0, waiting, 4):
        _add_rows(sums, ups, squares, tops, rows, whole[i:])
    _without_counts(spare, slopes, share10, log10, share2)
    _finish(sums, ups, squares, spare, np.float32(1 / np.sqrt(max(known, 1))))
    best_l = best_d = best_norm = _ZERO
    for tag in rivals:
        best_l, best_d = _larger(best_l, sums[tag]), _larger(best_d, sums[tags + tag])
        best_norm = _larger(best_norm, squares[tag])
    for term, value in enumerate((np.float32(np.log(1 + known)), best_l, best_d, best_norm)):
        _set(terms[(SIZE + term) * tags : (SIZE + term + 1) * tags], value)
    return known


# No bounds check is left in a loop up to the least length, so these are vectorised.


@helper
def _add_rows(
    sums: Singles, ups: Singles, squares: Singles, tops: Singles, rows: Singles, four: Ints
) -> None:
    """Add four rows at once, since storing the sums would be most of the work for one."""
    w, x, y, z = rows[four[0]], rows[four[1]], rows[four[2]], rows[four[3]]
    for at in range(min(len(sums), len(ups), len(squares), len(tops), rows.shape[1])):
        a, b, c, d, top = w[at], x[at], y[at], z[at], tops[at]
        sums[at] += (a + b) + (c + d)
        a, b, c, d = _larger(a, _ZERO), _larger(b, _ZERO), _larger(c, _ZERO), _larger(d, _ZERO)
        ups[at] += (a + b) + (c + d)
        squares[at] += (a * a + b * b) + (c * c + d * d)
        tops[at] = _larger(_larger(_larger(a, b), _larger(c, d)), top)


@helper
def _larger(a: np.float32, b: np.float32) -> np.float32:
    """This is one instruction, where `max` would look out for NaN."""
    return a if a > b else b


@helper
def _finish(
    sums: Singles, ups: Singles, squares: Singles, rest: Singles, scale: np.float32
) -> None:
    for at in range(min(len(sums), len(ups), len(squares), len(rest))):
        sums[at] = scale * (sums[at] + rest[at])
        ups[at] *= scale
        squares[at] = np.sqrt(squares[at])


@helper
def _line(row: Singles, slopes: Singles, factor: np.float32, less: np.float32) -> None:
    for at in range(min(len(row), len(slopes))):
        row[at] = slopes[at] * factor - less


@helper
def _weigh(total: Singles, terms: Singles, weights: Singles) -> None:
    for term in range(len(weights)):
        values, factors = terms[term * len(total) :], weights[term]
        for at in range(min(len(total), len(values), len(factors))):
            total[at] += values[at] * factors[at]


@helper
def _set(row: Singles, value: np.float32) -> None:
    for at in range(len(row)):
        row[at] = value


@kernel
def values_of(ours: TagBlock, uses: Ints, table: int) -> Singles:
    """Give the rows of some of a table's features."""
    found = np.empty((len(uses), ours.slopes.shape[1]), np.float32)
    for i, use in enumerate(uses):
        f = ours.features[use]
        _without_counts(found[i], ours.slopes[table], f["share10"], f["log10"], f["share2"])
        for at in range(f["begin"], f["end"]):
            found[i, ours.cells[at]["at"]] += ours.cells[at]["gain"]
        for at in range(found.shape[1] * f["is_whole"]):
            found[i, at] = ours.rows[f["row"], at]
    return found
