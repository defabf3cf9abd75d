"""A sparse matrix of integers, features by classes, that is cheap both to read and to change.

A class has up to `LAYERS` values for a feature: its count, and the weights that some variants
keep. Column `class * LAYERS + layer` holds one of them. The cells of a row lie together, in column
order, in two long arrays. A row that outgrows its room moves to their end.
"""

from typing import NamedTuple

import numpy as np

from stream_nb.kernels.jit import helper, kernel, prefetch
from stream_nb.kernels.types import Ints, Mask, Records
from stream_nb.kernels.vocabulary import scope_of

LAYERS = 4
COUNTS, WEIGHTS, GRADIENTS = range(3)  # the layers
WEIGHT_UNIT = 1_000_000  # Fractional weights are stored as whole millionths, so sums are exact.

ROW = np.dtype([("start", "u4"), ("length", "i4"), ("room", "i4"), ("counted", "i4")], align=True)
TOTAL = np.dtype([("sum", "i8"), ("cells", "i8")], align=True)
BAND = np.dtype([("cells", "i4"), ("pairs", "i4"), ("sum", "i8"), ("squares", "i8")], align=True)
BANDS = 112  # ranges of counts; see `band_of`
END, FILLED, TURNS = range(3)  # the places in `Matrix.state`

_AHEAD = 8


class Matrix(NamedTuple):
    rows: Records  # `counted` is how many of a row's cells are counts, or of its scoped rows'
    columns: Ints  # by cell
    values: Ints  # by cell; none is zero
    totals: Records  # tables × layers × classes
    sizes: Ints  # scopes × tables: the features that have a count
    state: Ints  # the next free cell; rows that have cells; times that a class came or went


@kernel
def update(
    matrix: Matrix,
    bands: Records,
    band_tables: Ints,
    is_calm: Mask,
    features: Records,
    rows: Ints,
    columns: Ints,
    amounts: Ints,
    replace: bool,
    signed_weights: bool,
    first: int,
) -> int:
    """Add the amounts from `first` on, or with `replace` set them. A sum below zero is zero.

    Gives how many are done, which is fewer than all if the cells ran out. `bands` sums the counts
    above 1 by table, size and class, and `band_tables` gives each table's place in it, or -1.
    A class that changes no longer `is_calm`; see `floods.find`.
    """
    places, held, values, totals, sizes, state = matrix
    for i in range(first, len(rows)):
        _look_ahead(places, held, values, rows, i)
        if i + _AHEAD < len(rows):
            prefetch(features, rows[i + _AHEAD])
        row, column, layer = places[rows[i]], columns[i], columns[i] % LAYERS
        cell = _place_of(held, row["start"], row["length"], column)
        end = row["start"] + row["length"]
        old = values[cell] if cell < end and held[cell] == column else 0
        new = amounts[i] if replace else old + amounts[i]
        if new < 0 and not (signed_weights and layer == WEIGHTS):
            new = 0
        if new and not old:
            if row["length"] == row["room"]:
                room = row["room"] * 3 // 2 + 1
                if state[END] + room > len(held):
                    return i
                _move(held, values, row["start"], end, state[END])
                cell, end = cell + state[END] - row["start"], state[END] + row["length"]
                row["start"], row["room"] = state[END], room
                state[END] += room
            _move(held, values, cell, end, cell + 1)
        elif old and not new:
            _move(held, values, cell + 1, end, cell)
        if new:
            held[cell], values[cell] = column, new

        table, grown = features[rows[i]]["table"], (new != 0) - (old != 0)
        total = totals[table, layer, column // LAYERS]
        total["sum"] += new - old
        is_calm[column // LAYERS] = False
        if max(old, new) > 1 and band_tables[table] >= 0:
            ours, is_pair = (
                bands[band_tables[table], :, column // LAYERS],
                features[rows[i]]["second"] < 0,
            )
            _note(ours[band_of(old)], old, -1, is_pair)
            _note(ours[band_of(new)], new, 1, is_pair)
        if grown:
            total["cells"] += grown
            state[FILLED] += (row["length"] + grown > 0) - (row["length"] > 0)
            state[TURNS] += table == len(totals) - 1  # The last table is that of the classes.
            row["length"] += grown
            if layer == COUNTS:
                scope = scope_of(features[rows[i]])
                sizes[scope, table] += (row["counted"] + grown > 0) - (row["counted"] > 0)
                row["counted"] += grown
                if scope:
                    places[features[rows[i]]["first"]]["counted"] += grown
    return len(rows)


@kernel
def look_up(matrix: Matrix, rows: Ints, columns: Ints) -> Ints:
    places, held, values = matrix.rows, matrix.columns, matrix.values
    found = np.zeros(len(rows), np.int64)
    for i in range(len(rows)):
        _look_ahead(places, held, values, rows, i)
        row = places[rows[i]]
        cell = _place_of(held, row["start"], row["length"], columns[i])
        if cell < row["start"] + row["length"] and held[cell] == columns[i]:
            found[i] = values[cell]
    return found


@kernel
def cells_of(matrix: Matrix, rows: Ints) -> tuple[Ints, Ints, Ints]:
    """Give the row, column and value of every cell in some rows."""
    size = 0
    for row in rows:
        size += matrix.rows[row]["length"]
    owners, columns, values = (
        np.empty(size, np.int32),
        np.empty(size, np.int32),
        np.empty(size, np.int64),
    )
    size = 0
    for row in rows:
        start = matrix.rows[row]["start"]
        for cell in range(start, start + matrix.rows[row]["length"]):
            owners[size], columns[size], values[size] = (
                row,
                matrix.columns[cell],
                matrix.values[cell],
            )
            size += 1
    return owners, columns, values


@kernel
def row_counts(matrix: Matrix, end: int) -> Ints:
    """Sum each row's counts over the classes."""
    sums = np.zeros(end, np.int64)
    for row in range(end):
        start = matrix.rows[row]["start"]
        for cell in range(start, start + matrix.rows[row]["length"]):
            if matrix.columns[cell] % LAYERS == COUNTS:
                sums[row] += matrix.values[cell]
    return sums


@kernel
def repack(matrix: Matrix, kept: Mask, classes: Ints, columns: Ints, values: Ints) -> None:
    """Copy the kept rows' cells into new arrays with no gaps, renumbering the rows in place.

    `classes` gives each class's new number, in the same order.
    """
    places, end, size = matrix.rows, 0, 0
    for row in range(len(kept)):
        start, length, counted = places[row]["start"], places[row]["length"], places[row]["counted"]
        room = min(places[row]["room"], length * 3 // 2)
        places[row]["length"] = places[row]["room"] = places[row]["counted"] = 0
        if kept[row]:
            for i in range(length):
                column = matrix.columns[start + i]
                columns[size + i] = classes[column // LAYERS] * LAYERS + column % LAYERS
                values[size + i] = matrix.values[start + i]
            new = places[end]
            new["start"], new["length"], new["room"], new["counted"] = size, length, room, counted
            end, size = end + 1, size + room
    matrix.state[END] = size


@helper
def band_of(n: int) -> int:
    """Number the ranges of counts: one for each up to 7, and then four to an octave."""
    band = 0
    while n > 7:
        band, n = band + 4, n >> 1
    return min(band + n, BANDS - 1)


@helper
def _note(band: Records, n: int, sign: int, is_pair: bool) -> None:
    if n > 1:
        band["cells"] += sign
        band["pairs"] += sign * is_pair
        band["sum"] += sign * n
        band["squares"] += sign * n * n


@helper
def _place_of(columns: Ints, start: int, length: int, column: int) -> int:
    """Give the first of a row's cells whose column is not lower."""
    low = start + 0
    while length > 1:
        half = length // 2
        low += half * (columns[low + half - 1] < column)
        length -= half
    return low + (length == 1 and columns[low] < column)


@helper
def _move(columns: Ints, values: Ints, begin: int, end: int, to: int) -> None:
    for step in range(end - begin):
        i = step if to < begin else end - begin - 1 - step
        columns[to + i], values[to + i] = columns[begin + i], values[begin + i]


@helper
def _look_ahead(places: Records, columns: Ints, values: Ints, rows: Ints, i: int) -> None:
    """Rows are scattered over a large model, so fetch the next ones while this one is done."""
    if i + 2 * _AHEAD < len(rows):
        prefetch(places, rows[i + 2 * _AHEAD])
        start = places[rows[i + _AHEAD]]["start"]
        prefetch(columns, start)
        prefetch(values, start)


RANKED = np.dtype([("row", "i4"), ("count", "i8"), ("strength", "f8")], align=True)


@kernel
def strongest(matrix: Matrix, features: Records, tables: Mask, most: int) -> Records:
    """Give classes × `most` features of these tables, strongest first. Ties go to the oldest."""
    places, columns, values, totals, _, _ = matrix
    best, sizes = np.zeros((totals.shape[2], most), RANKED), np.zeros(len(tables))
    for table in range(len(tables)):
        for total in totals[table, COUNTS]:
            sizes[table] += total["sum"]
    for row in range(len(features) if most else 0):
        table, start, n_f = features[row]["table"], places[row]["start"], 0
        cells = range(start, start + places[row]["length"] * tables[table])
        for cell in cells:
            n_f += values[cell] * (columns[cell] % LAYERS == COUNTS)
        for cell in cells:
            if columns[cell] % LAYERS == COUNTS:
                c, n = columns[cell] // LAYERS, values[cell]
                T_c = totals[table, COUNTS, c]["sum"]
                strength = np.log(1 + n) * np.log(
                    n / T_c * (sizes[table] - T_c + 1) / (n_f - n + 1)
                )
                if strength > best[c, -1]["strength"]:
                    i = most - 1
                    while i and strength > best[c, i - 1]["strength"]:
                        best[c, i] = best[c, i - 1]
                        i -= 1
                    best[c, i]["row"], best[c, i]["count"], best[c, i]["strength"] = (
                        row,
                        n,
                        strength,
                    )
    return best
