"""A sample of events as columns, and the spellings of "no value" in them."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from stream_nb.fields.values import is_blank

Column = dict[int, Any]  # the values that are present, by row

_RESERVED = {"retract"}
_MAX_KEYS = 50  # A map of numbers with more keys than this holds token counts, not fields.
# In lower case. `none`, `unknown` and `-` are not here, since they may be real categories.
_NO_VALUE = {"?", "n/a", "#n/a", "n.a.", "<na>", "nan", "null", "(null)"}


def columns_of(events: Sequence[Mapping[str, Any]]) -> dict[str, Column]:
    """Gather the values by dotted path. Of a list of objects, the first is taken."""
    return dict(_gathered(dict(enumerate(events)), ""))


def missing_spellings(columns: Mapping[str, Column], known: Collection[str]) -> list[str]:
    """List the cells that stand for no value: those that are `known`, and others like them."""
    cells = {cell for column in columns.values() for cell in column.values()}
    return sorted(cell for cell in cells if cell in known or cell.strip().lower() in _NO_VALUE)


def _gathered(objects: Column, prefix: str) -> Iterator[tuple[str, Column]]:
    columns: dict[str, Column] = defaultdict(dict)
    for row, each in objects.items():
        for key, value in each.items():
            column = columns[f"{prefix}{key}"]
            is_space = isinstance(value, str) and not value.strip()
            if not (is_space or is_blank(value) or value != value):  # as a Decimal's NaN does
                column[row] = value
    for path, column in columns.items():
        firsts = {row: value[0] for row, value in column.items() if type(value) is list and value}
        if _are_objects(column) and not _are_token_counts(list(column.values())):
            yield from _gathered(column, f"{path}.")
        elif _are_objects(firsts):
            yield from _gathered(firsts, f"{path}.0.")
        elif path and path not in _RESERVED:
            yield path, column


def _are_objects(column: Column) -> bool:
    return bool(column) and all(isinstance(value, Mapping) for value in column.values())


def _are_token_counts(maps: list[Mapping[str, Any]]) -> bool:
    if not all(type(count) is int and count >= 0 for each in maps for count in each.values()):
        return False
    keys = set().union(*maps)
    return len(keys) > _MAX_KEYS or 2 * sum(map(len, maps)) < len(keys) * len(maps)
