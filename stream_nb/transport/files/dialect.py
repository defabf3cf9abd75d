"""Find a table's dialect from its first lines."""

import re
from collections import Counter
from collections.abc import Sequence

from stream_nb.transport.files.cells import Cells, Dialect, split_cells
from stream_nb.transport.files.columns import header_matches, usual_width
from stream_nb.transport.files.lines import Line

_ONE_COLUMN = "\x1f"  # A separator that text does not hold.
_SEPARATORS = "\t;|,"  # The rarer a character is in text, the sooner it wins a tie.


def declared_separator(line: Line) -> str | None:
    """Read Excel's `sep=;` line."""
    match = re.fullmatch(r'"?sep=(.)"?\1*', line.text, re.IGNORECASE)
    return match[1] if match and match[1] != '"' else None


def find_dialect(sample: Sequence[Line], names: Sequence[str], separator: str | None) -> Dialect:
    """Take the separator that reveals the most names, or else the most even rows."""
    candidates = separator or _SEPARATORS + _ONE_COLUMN
    tables = {each: list(split_cells(sample, Dialect(each))) for each in candidates}
    separator = max(tables, key=lambda each: _fit(each, tables[each], names))
    rows = tables[separator]
    return Dialect(
        separator,
        quoted=separator not in ("\t", _ONE_COLUMN) or not _has_stray_quotes(rows),
        spaced=_is_spaced(rows),
        common=_common_values(rows),
    )


def _fit(separator: str, rows: list[Cells], names: Sequence[str]) -> tuple[int, float]:
    matches = max(header_matches(rows, names), default=0)
    if separator == _ONE_COLUMN:
        return header_matches(rows, names)[0] if rows else 0, 0.5
    width = usual_width(rows)
    if width < 2 or not any(len(row.values) == width for row in rows[:10]):
        return 0, 0.0
    if matches == 1 and len(rows[0].values) == 1 and header_matches(rows, names)[0]:
        return 0, 0.0  # A lone name heads one column, whatever its texts hold.
    return matches, sum(len(row.values) == width for row in rows) / len(rows)


def _has_stray_quotes(rows: list[Cells]) -> bool:
    broken = sum(
        row.problem is not None for row in rows[:-1] or rows
    )  # The sample may cut the last.
    return broken > sum(row.height > 1 for row in rows)


def _is_spaced(rows: list[Cells]) -> bool:
    later_cells = [value for row in rows for value in row.values[1:] if value]
    return bool(later_cells) and all(value.startswith(" ") for value in later_cells)


def _common_values(rows: list[Cells]) -> frozenset[tuple[int, str]]:
    counts = Counter(
        (column, value)
        for row in rows
        for column, value in (*enumerate(row.values), (-1, row.values[-1]))
        if value
    )
    return frozenset(pair for pair, count in counts.items() if count > 1)
