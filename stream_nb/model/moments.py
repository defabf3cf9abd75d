"""Exact sums of numbers and of their squares, kept as integer counts.

A float sum loses the spread of values like 1e9 ± 1, and depends on the order of adding. So each
number is cut into groups of six decimal digits, and each group is counted under its power of ten.
1234567.5 adds 1 to `sum*1e6`, 234567 to `sum*1e0` and 500000 to `sum*1e-6`. Such counts add,
merge and subtract like any others.
"""

from collections.abc import Iterator, Mapping
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple, Self


class Moments(NamedTuple):
    sum: Fraction
    squares: Fraction

    @classmethod
    def of(cls, table: Mapping[str, int]) -> Self:
        totals = dict.fromkeys(("sum", "-sum", "squares"), Fraction())
        for name, count in table.items():
            kind, _, unit = name.partition("*")
            totals[kind] += count * Fraction(unit)
        return cls(totals["sum"] - totals["-sum"], totals["squares"])

    def mean_and_variance(self, events: int) -> tuple[float, float]:
        mean = self.sum / events
        return float(mean), float(self.squares / events - mean**2)


@lru_cache(maxsize=4096)
def digit_groups(value: float) -> tuple[tuple[str, int], ...]:
    """Give what one number adds to its class's table."""
    negative, digits, exponent = Decimal(repr(value)).as_tuple()
    whole, power = int("".join(map(str, digits))), int(exponent)
    return (
        *_groups("-sum" if negative else "sum", whole, power),
        *_groups("squares", whole**2, 2 * power),
    )


def _groups(kind: str, whole: int, power: int) -> Iterator[tuple[str, int]]:
    whole, power = whole * 10 ** (power % 6), power - power % 6
    while whole:
        whole, group = divmod(whole, 1_000_000)
        if group:
            yield f"{kind}*1e{power}", group
        power += 6
