"""Rows of cells to events: find the header among a table's first rows, and name each cell.

A table comes from a CSV file or a workbook. As people save it, it may have title rows above its
header, or no header at all.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, takewhile
from typing import Any, NamedTuple

from msgspec import Struct

from stream_nb.fields.values import as_id
from stream_nb.spelling import composed, folded_key
from stream_nb.transport.files.rows import Row, Unreadable, Wanted

_TITLE_ROWS = 30
_NUMBER = re.compile(r"[-+]?[\d.,]+")
_NAME = re.compile(r"[^\s.!?,]+(\.\w+)*( [^\s.!?,]+){0,2}")


class TableRow(Struct, gc=False):
    """One row of a table, which starts at `line` and takes `height` lines."""

    line: int
    values: list[str]
    problem: str | None
    height: int


class Columns(NamedTuple):
    """What the top of a table says."""

    names: list[str]  # "" for a column with no name
    header_line: int  # 0 for none
    suspects: Mapping[int, str]  # By line: why a row that may be data is reported as bad.


def table_rows(top: list[TableRow], rest: Iterable[TableRow], wanted: Wanted) -> Iterator[Row]:
    """Name the columns by the `top` rows, and give an event or a problem for each row of data."""
    if not top:
        return
    names, missing = wanted.names, wanted.missing
    columns, header_line, suspects = _find_columns(top, names)
    keys = [name or str(number) for number, name in enumerate(columns, 1)]
    unnamed = set(keys).difference(columns)
    identifiers = [key for key in keys if key in (names[0], *wanted.id_parts)]
    lists = {key: _places(key, keys) for key, count in Counter(keys).items() if count > 1}
    for key in lists.keys() & identifiers:
        raise Unreadable(f"{len(lists[key])} columns are named {key!r}; rename all but one")
    required = max((number for number, name in enumerate(columns, 1) if name), default=1)
    header = [folded_key(name) for name in columns if name]
    header_starts = {"", *header} if header_line and len(header) > 1 else set()
    for row in chain(top, rest):
        line, values, problem = row.line, row.values, row.problem
        if line in suspects:
            problem = problem or suspects[line]
        elif line <= header_line:
            continue
        elif folded_key(values[0]) in header_starts and _repeats_header(line, values, header):
            problem = "the row repeats the header"
        elif len(values) != len(keys):
            problem = problem or _misfit(values, required, len(keys))
        if problem:
            yield Row(line, None, problem)
            continue
        if not missing.isdisjoint(values):
            values = ["" if value in missing else value for value in values]
        event: dict[str, Any] = dict(zip(keys, values))  # noqa: B905 (a keyword is slower)
        for key, places in lists.items():
            event[key] = [values[n] for n in places if n < len(values) and values[n].strip()]
        for key in unnamed:
            if not event.get(key, "").strip():
                event.pop(key, None)
        for key in identifiers:
            if cell := event.get(key):
                is_plain = cell.isascii() and "." not in cell
                event[key] = cell.strip() if is_plain else _as_in_json(cell)
        yield Row(line, event, None, True)


def _places(key: str, keys: list[str]) -> list[int]:
    return [place for place, other in enumerate(keys) if other == key]


def _repeats_header(line: int, values: list[str], header: list[str]) -> bool:
    names = [folded_key(value) for value in values if value.strip()]
    if names != header and sorted(names) == sorted(header):
        raise Unreadable(f"line {line} repeats the header in another order; split it there")
    return names == header


def _misfit(values: list[str], least: int, most: int) -> str | None:
    if len(values) < least:
        return f"the row has too few cells: {len(values)} for {least} columns"
    if any(map(str.strip, values[most:])):
        return f"the row has too many cells: {len(values)} for {most} columns"
    return None


def _as_in_json(cell: str) -> str:
    """Undo what saving does to a label or an id: stray space, split accents, and `1.0` for 1."""
    return as_id(composed(cell.strip()))


def usual_width(rows: Sequence[TableRow]) -> int:
    """Give the number of cells, if above one, that accounts for the most lines."""
    lines: Counter[int] = Counter()
    for row in rows:
        if len(row.values) > 1:
            lines[len(row.values)] += row.height
    return max(lines, key=lines.__getitem__, default=1)


def header_matches(rows: Sequence[TableRow], names: Sequence[str]) -> list[int]:
    """Count, for each row that could be the header, the wanted names that it holds."""
    wanted = {folded_key(name) for name in names if not name.isdecimal()}
    return [
        len(wanted.intersection(folded_key(value) for value in row.values))
        for row in rows[: _TITLE_ROWS + 1]
    ]


def _find_columns(rows: Sequence[TableRow], names: Sequence[str]) -> Columns:
    """Name the columns of the table that starts with these rows."""
    width, matches = usual_width(rows), header_matches(rows, names)
    header = _find_header(rows, matches, width)
    by_number = names and names[0].isdecimal() and not any(matches)
    if header is None or by_number:
        titles = takewhile(lambda row: _is_title(row, width), rows[:_TITLE_ROWS])
        reason = "the row looks like a title, not like the rows below it"
        suspects = {row.line: reason for row in titles if not _recurring(row, rows)}
        if header:
            suspects[header.line] = "the row looks like a header, but the label is given by number"
        return Columns(_made_up_names(rows, names), 0, suspects)
    above = [row for row in rows[: rows.index(header)] if not _is_title(row, width)]
    are_data = any(len(row.values) == width and _recurring(row, rows) for row in above)
    suspects = {row.line: f"the row is above the header on line {header.line}" for row in above}
    return Columns(_header_names(header, names), header.line, suspects if are_data else {})


def _header_names(header: TableRow, names: Sequence[str]) -> list[str]:
    if header.problem:
        raise Unreadable(f"the header on line {header.line} is broken: {header.problem}")
    spellings = {folded_key(name): name for name in names}
    found = [value.strip() for value in header.values]
    return [name if name in names else spellings.get(folded_key(name), name) for name in found]


def _find_header(rows: Sequence[TableRow], matches: list[int], width: int) -> TableRow | None:
    """Take the row with the wanted names, or else the fullest row of names above the data."""
    if max(matches) > 1:
        return rows[matches.index(max(matches))]
    header = None
    top = [n for n, match in enumerate(matches) if match or not _is_title(rows[n], width)]
    for index in top:
        row, values = rows[index], _filled(rows[index])
        if len(values) > 1 and _recurring(row, rows[index + 1 :]):
            break
        if matches[index] and (index == top[0] or len(row.values) >= width):
            return row
        if len(values) > 1 and not any(map(_NUMBER.fullmatch, values)):
            are_names = all(map(_NAME.fullmatch, values))
            if index == top[0]:
                header = row if are_names or len(values) > 2 else None
            elif are_names and all(len(_filled(other)) < len(values) for other in rows[:index]):
                header = row
    return header


def _filled(row: TableRow) -> list[str]:
    return [value.strip() for value in row.values if value.strip()]


def _is_title(row: TableRow, width: int) -> bool:
    return width > 1 and (len(_filled(row)) == 1 or 2 * len(row.values) <= width)


def _recurring(row: TableRow, others: Sequence[TableRow]) -> bool:
    """Tell whether a value comes back in its own column, as a header's names do not."""
    return any(
        value == other_value and value.strip()
        for other in others
        if other.values != row.values
        for value, other_value in zip(row.values, other.values, strict=False)
    )


def _made_up_names(rows: Sequence[TableRow], names: Sequence[str]) -> list[str]:
    width = usual_width(rows)
    columns = list(zip(*(row.values for row in rows if len(row.values) == width), strict=True))
    filled = max((n for n, cells in enumerate(columns, 1) if "".join(cells).strip()), default=1)
    unnamed = [""] * (width - filled)
    if filled != 2 or len(names) < 2 or names[0].isdecimal() or names[1].isdecimal():
        return [*map(str, range(1, filled + 1)), *unnamed]
    # Where the counts of distinct values tie, as in a tiny file, labels are the shorter.
    first, second = ((len(set(cells)), len("".join(cells))) for cells in columns[:2])
    return [*(names[:2] if first <= second else reversed(names[:2])), *unnamed]
