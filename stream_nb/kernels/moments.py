"""Exact sums of numbers and of their squares, kept as integer counts.

A float sum loses the spread of values like 1e9 ± 1, and depends on the order of adding. So each
number is cut into groups of six decimal digits, and each group is counted under its power of ten.
1234567.5 adds 1 to `sum*1e6`, 234567 to `sum*1e0` and 500000 to `sum*1e-6`. Such counts add,
merge and subtract like any others.
"""

from fractions import Fraction

import numpy as np

from stream_nb.kernels.jit import helper, kernel
from stream_nb.kernels.matrix import LAYERS, Matrix
from stream_nb.kernels.streams import MISSING, NAME_END, TIMES, VALUE_END, copy, write_number
from stream_nb.kernels.types import Bytes, Floats, Ints, Records
from stream_nb.kernels.vocabulary import Index

BASE = 1_000_000
# `size` is the mean of |x|.
MOMENTS = np.dtype([(name, "f8") for name in ("n", "mean", "variance", "size")], align=True)

_NEGATIVE_SUM = np.frombuffer(b"-sum*1e", np.uint8)
_SQUARES = np.frombuffer(b"squares*1e", np.uint8)
_GROUPS = 5  # hold a float's 17 digits, wherever they start
_LONGEST = 3 * _GROUPS * 24  # bytes of names for one number


@kernel
def digit_groups(text: Bytes, numbers: int) -> Bytes:
    """Turn a JSON array of numbers and nulls into a name stream of what each adds."""
    out, end, place = np.empty(numbers * _LONGEST, np.uint8), 0, 1
    groups, squares = np.empty(_GROUPS, np.int64), np.empty(2 * _GROUPS, np.int64)
    for _ in range(numbers):
        if text[place] == ord("n"):
            out[end] = MISSING
            end, place = end + 1, place + len("null,")
            continue
        is_negative = text[place] == ord("-")
        whole, power, place = _decimal(text, place + is_negative)
        for i in range(_GROUPS):
            groups[i] = whole % BASE * 10 ** (power % 6)
            whole //= BASE
        _carry(groups)
        _square(groups, squares)
        _carry(squares)
        power -= power % 6
        end = _write(out, end, _NEGATIVE_SUM, 1 - is_negative, groups, power)
        end = _write(out, end, _SQUARES, 0, squares, 2 * power)
        out[end] = VALUE_END
        end, place = end + 1, place + 1
    return out[:end]


@kernel
def moments(index: Index, matrix: Matrix, tables: Ints, ranks: Ints) -> Records:
    """Give fields × classes, with all classes together last. `ranks` gives each column's class.

    `tables` gives, for each field, the table of its sums and that of its events.
    """
    K = len(ranks)
    found = np.zeros((len(tables), K + 1), MOMENTS)
    for field in range(len(tables)):
        sums, squares, sizes, low = _sums(index, matrix, tables[field, 0], ranks)
        for column in range(K):
            events = matrix.totals[tables[field, 1], 0, column]["sum"]
            found[field, ranks[column]]["n"] = events
            found[field, K]["n"] += events
        scratch = np.empty(squares.shape[1], np.int64)
        for c, held in enumerate(found[field]):
            n = int(held["n"])
            if n:
                mean, variance = _mean_and_variance(n, sums[c], squares[c], scratch, low)
                held["mean"], held["variance"], held["size"] = mean, variance, sizes[c] / n
    return found


def exact_sums(
    index: Index, matrix: Matrix, table: int, ranks: Ints, c: int
) -> tuple[Fraction, Fraction]:
    """Give one class's Σx and Σx²."""
    sums, squares, _, low = _digit_sums(index, matrix, table, ranks)
    first, second = (
        sum(group * BASE**i for i, group in enumerate(each[c].tolist())) for each in (sums, squares)
    )
    return first * Fraction(BASE) ** low, second * Fraction(BASE) ** (2 * low)


@kernel
def _digit_sums(
    index: Index, matrix: Matrix, table: int, ranks: Ints
) -> tuple[Ints, Ints, Floats, int]:
    return _sums(index, matrix, table, ranks)


@helper
def _sums(index: Index, matrix: Matrix, table: int, ranks: Ints) -> tuple[Ints, Ints, Floats, int]:
    """By class and then for all: the groups of Σx and Σx², and Σ|x|. Last, Σx's lowest power."""
    features, letters, K = index.features, index.letters, len(ranks)
    low, high, row = 0, 0, index.tables[table]["last"]
    while row:
        is_square, _, group = _unit(letters, features[row]["first"], features[row]["second"])
        low, high = min(low, group >> is_square), max(high, group >> is_square)
        row = features[row]["previous_or_scope"]
    width = high - low + 5  # with room to carry
    sums, squares = np.zeros((K + 1, width), np.int64), np.zeros((K + 1, 2 * width), np.int64)
    sizes, row = np.zeros(K + 1), index.tables[table]["last"]
    while row:
        is_square, sign, group = _unit(letters, features[row]["first"], features[row]["second"])
        start = matrix.rows[row]["start"]
        for cell in range(start, start + matrix.rows[row]["length"]):
            for c in (np.int64(ranks[matrix.columns[cell] // LAYERS]), K):
                if is_square:
                    squares[c, group - 2 * low] += matrix.values[cell]
                else:
                    sums[c, group - low] += sign * matrix.values[cell]
                    sizes[c] += matrix.values[cell] * float(BASE) ** group
        row = features[row]["previous_or_scope"]
    return sums, squares, sizes, low


@helper
def _mean_and_variance(
    n: int, sums: Ints, squares: Ints, scratch: Ints, low: int
) -> tuple[float, float]:
    """The variance is (n · Σx² − (Σx)²) / n², and all that cancels does so in whole numbers."""
    mean = _as_float(sums, low) / n
    _square(sums, scratch)
    _carry(squares)
    for i in range(len(scratch)):
        scratch[i] = n * squares[i] - scratch[i]
    return mean, _as_float(scratch, 2 * low) / n / n


@helper
def _as_float(groups: Ints, low: int) -> float:
    """Give Σ groups[i] · BASE^(low + i), and leave its magnitude in the groups."""
    _carry(groups)
    sign = -1 if groups[-1] < 0 else 1
    if sign < 0:
        for i in range(len(groups)):
            groups[i] = -groups[i]
        _carry(groups)
    top = len(groups) - 1
    while top and not groups[top]:
        top -= 1
    value, last = 0.0, max(top - 3, 0)
    for i in range(top, last - 1, -1):
        value = value * BASE + groups[i]
    power = 6.0 * (low + last)
    return float(sign * (value * 10.0**power if power >= 0 else value / 10.0**-power))


@helper
def _carry(groups: Ints) -> None:
    for i in range(len(groups) - 1):
        groups[i + 1] += groups[i] // BASE
        groups[i] %= BASE


@helper
def _square(groups: Ints, out: Ints) -> None:
    out[:] = 0
    for i in range(len(groups)):
        for j in range(len(groups) if groups[i] else 0):
            out[i + j] += groups[i] * groups[j]


@helper
def _write(out: Bytes, end: int, kind: Bytes, skip: int, groups: Ints, power: int) -> int:
    for i in range(len(groups)):
        if groups[i]:
            end = write_number(out, copy(out, end, kind, skip, len(kind)), power + 6 * i)
            out[end] = TIMES
            end = write_number(out, end + 1, groups[i]) + 1
            out[end - 1] = NAME_END
    return end


@helper
def _decimal(text: Bytes, place: int) -> tuple[int, int, int]:
    """Read `12.5e3` as 125 and 2. Also give the place after it."""
    whole = power = 0
    is_fraction = False
    while text[place] == ord(".") or ord("0") <= text[place] <= ord("9"):
        if text[place] == ord("."):
            is_fraction = True
        else:
            whole, power = 10 * whole + text[place] - ord("0"), power - is_fraction
        place += 1
    end = place
    while text[end] != ord(",") and text[end] != ord("]"):
        end += 1
    return whole, power + _exponent(text, place, end), end


@helper
def _unit(letters: Bytes, begin: int, length: int) -> tuple[int, int, int]:
    """Read a name such as `-sum*1e-6`: 1 if it is of squares, its sign, and its power of BASE."""
    is_square = 1 if letters[begin + 1] == ord("q") else 0
    sign = -1 if letters[begin] == ord("-") else 1
    return is_square, sign, _exponent(letters, begin, begin + length) // 6


@helper
def _exponent(text: Bytes, begin: int, end: int) -> int:
    """Read the number of up to three digits, with any minus sign, that ends `text[begin:end]`."""
    value, unit = 0, 1
    while end > begin and unit < 1000 and ord("0") <= text[end - 1] <= ord("9"):
        value, unit, end = value + unit * (text[end - 1] - ord("0")), unit * 10, end - 1
    return -value if end > begin and text[end - 1] == ord("-") else value
