"""Find a table's header among its first rows, or name the columns without one."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from stream_nb.transport.files.cells import Cells
from stream_nb.transport.files.row import Unreadable, fold

_TITLE_ROWS = 10
_NUMBER = re.compile(r"[-+]?[\d.,]+")
_NAME = re.compile(r"[^\s.!?,]+(\.\w+)*( [^\s.!?,]+){0,2}")


class Columns(NamedTuple):
    """What the top of a table says."""

    names: list[str]  # "" for a column with no name
    header_line: int = 0
    doubtful_lines: frozenset[int] = frozenset()  # With no header below, these may be titles.


def usual_width(rows: Sequence[Cells]) -> int:
    """Give the number of cells, if above one, that accounts for the most lines."""
    lines: Counter[int] = Counter()
    for row in rows:
        if len(row.values) > 1:
            lines[len(row.values)] += row.height
    return max(lines, key=lines.__getitem__, default=1)


def header_matches(rows: Sequence[Cells], names: Sequence[str]) -> list[int]:
    """Count, for each row that could be the header, the wanted names that it holds."""
    wanted = {fold(name) for name in names if not name.isdecimal()}
    return [
        len(wanted.intersection(fold(value).strip('"') for value in row.values))
        for row in rows[: _TITLE_ROWS + 1]
    ]


def find_columns(rows: Sequence[Cells], names: Sequence[str]) -> Columns:
    """Name the columns of the table that starts with these rows."""
    header = _find_header(rows, names)
    if header is None:
        width = usual_width(rows)
        titles = list(takewhile(lambda row: _is_title(row, width), rows[:_TITLE_ROWS]))
        doubtful = frozenset(row.line for row in titles if not _recurring(row, rows))
        return Columns(_made_up_names(rows, names), doubtful_lines=doubtful)
    if header.problem:
        raise Unreadable(f"the header on line {header.line} is broken: {header.problem}")
    spellings = {fold(name): name for name in names}
    found = [value.strip() for value in header.values]
    found = [name if name in names else spellings.get(fold(name), name) for name in found]
    for name, count in Counter(found).items():
        if name in names and count > 1:
            raise Unreadable(f"{count} columns are named {name!r}; rename all but one")
    # A name that is not wanted may repeat: its later columns count as unnamed.
    unique = ["" if name in found[:index] else name for index, name in enumerate(found)]
    return Columns(unique, header.line)


def _find_header(rows: Sequence[Cells], names: Sequence[str]) -> Cells | None:
    matches = header_matches(rows, names)
    if max(matches) > 1:
        return rows[matches.index(max(matches))]
    width = usual_width(rows)
    for index, row in enumerate(rows[: len(matches)]):
        if matches[index] or not _is_title(row, width):
            is_header = _is_header(row, rows[index + 1 :], has_wanted_name=matches[index] > 0)
            return row if is_header else None
    return None


def _is_title(row: Cells, width: int) -> bool:
    filled = sum(bool(value.strip()) for value in row.values)
    return width > 1 and (filled == 1 or 2 * len(row.values) <= width)


def _is_header(row: Cells, below: Sequence[Cells], *, has_wanted_name: bool) -> bool:
    """A header holds names, and they do not come back as values in their own columns."""
    values = [value.strip() for value in row.values if value.strip()]
    if len(values) == 1:
        return has_wanted_name
    if _recurring(row, below):
        return False
    if has_wanted_name:
        return True
    if any(map(_NUMBER.fullmatch, values)):
        return False
    return len(values) > 2 or all(map(_NAME.fullmatch, values))


def _recurring(row: Cells, others: Sequence[Cells]) -> bool:
    return any(
        value == other_value and value.strip()
        for other in others
        if other.values != row.values
        for value, other_value in zip(row.values, other.values, strict=False)
    )


def _made_up_names(rows: Sequence[Cells], names: Sequence[str]) -> list[str]:
    width = usual_width(rows)
    columns = list(zip(*(row.values for row in rows if len(row.values) == width), strict=True))
    filled = max((n for n, cells in enumerate(columns, 1) if "".join(cells).strip()), default=1)
    unnamed = [""] * (width - filled)
    if filled != 2 or len(names) < 2 or names[0].isdecimal() or names[1].isdecimal():
        return [*map(str, range(1, filled + 1)), *unnamed]
    # Where the counts of distinct values tie, as in a tiny file, labels are the shorter.
    first, second = ((len(set(cells)), len("".join(cells))) for cells in columns[:2])
    return [*(names[:2] if first <= second else reversed(names[:2])), *unnamed]
