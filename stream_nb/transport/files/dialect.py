"""Find a table's dialect from its first lines."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice, takewhile

from stream_nb.transport.files.cells import Cells, Dialect, split_cells
from stream_nb.transport.files.columns import header_matches, usual_width
from stream_nb.transport.files.lines import Line

_ROWS_COMPARED = 50
_ONE_COLUMN = "\x1f"  # A separator that text does not hold.
_SEPARATORS = "\t;|,"  # The rarer a character is in text, the sooner it wins a tie.


def declared_separator(line: Line) -> str | None:
    """Read Excel's `sep=;` line."""
    match = re.fullmatch(r'"?sep=(.)"?\1*', line.text, re.IGNORECASE)
    return match[1] if match and match[1] != '"' else None


def find_dialect(sample: Sequence[Line], names: Sequence[str], separator: str | None) -> Dialect:
    """Take the separator that reveals the most names, or else the most even rows."""
    candidates = separator or _SEPARATORS + _ONE_COLUMN
    separator = max(candidates, key=lambda each: _fit(each, sample, names))
    rows = list(split_cells(sample, Dialect(separator)))
    lenient = separator in ("\t", _ONE_COLUMN)  # These are often written with no quoting at all.
    return Dialect(
        separator,
        quoted=not (lenient and _has_stray_quotes(rows)),
        lenient=lenient,
        spaced=_is_spaced(rows),
        common=_common_values([line.text.split(separator) for line in sample]),
    )


def _fit(separator: str, sample: Sequence[Line], names: Sequence[str]) -> tuple[int, float]:
    """Give the names found in a header, and the share of lines in rows of the usual width."""
    rows = list(islice(split_cells(sample, Dialect(separator, spaced=True)), _ROWS_COMPARED))
    matches = header_matches(rows, names) or [0]
    if separator == _ONE_COLUMN:
        return matches[0], 0.49  # It wins where no separator splits half of the lines evenly.
    width = usual_width(rows)
    unsplit = len(list(takewhile(lambda row: len(row.values) == 1, rows)))
    if width == 1 or (any(matches[:unsplit]) and not any(matches[unsplit:])):
        return 0, 0.0  # A lone name heads one column, whatever its texts hold.
    even_lines = sum(row.height for row in rows if len(row.values) == width)
    return max(matches), even_lines / sum(row.height for row in rows)


def _has_stray_quotes(rows: list[Cells]) -> bool:
    whole_rows = rows[:-1] or rows  # The sample may end inside the last one.
    broken = sum(row.problem is not None for row in whole_rows)
    return broken > sum(row.height > 1 for row in rows)


def _is_spaced(rows: list[Cells]) -> bool:
    later_cells = [value for row in rows for value in row.values[1:] if value]
    return 2 * sum(value.startswith(" ") for value in later_cells) > len(later_cells)


def _common_values(rows: list[list[str]]) -> frozenset[tuple[int, str]]:
    counts = Counter(
        (column, value)
        for row in rows
        for column, value in (*enumerate(row), (-1, row[-1]))
        if value and '"' not in value
    )
    return frozenset(pair for pair, count in counts.items() if count > 1)
