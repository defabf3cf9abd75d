"""Find a table's dialect from its first lines."""

from collections.abc import Sequence
from itertools import islice, product, takewhile

from stream_nb.transport.files.columns import header_matches, usual_width
from stream_nb.transport.files.csv_rows import CsvRow, Dialect, split_rows

_ROWS_COMPARED = 50
_ONE_COLUMN = "\x1f"  # A delimiter that text does not hold.
_DELIMITERS = "\t;|,"  # The rarer a character is in text, the sooner it wins a tie.


def find_dialect(
    sample: Sequence[str], names: Sequence[str], delimiter: str | None, quotechar: str | None
) -> Dialect:
    """Take what was stated, or else what reveals the most names, or else the most even rows."""
    candidates = product(
        "\"'" if quotechar is None else [quotechar], delimiter or _DELIMITERS + _ONE_COLUMN
    )
    dialects = [Dialect(each, quote, spaced=True) for quote, each in candidates if each != quote]
    if not dialects:
        dialects = [Dialect(delimiter or ",", "")]
    best = max(dialects, key=lambda dialect: _fit(dialect, sample, names))
    rows = list(split_rows(sample, Dialect(best.delimiter, best.quotechar)))
    # These two are often written with no quoting at all.
    lenient = quotechar is None and best.delimiter in ("\t", _ONE_COLUMN)
    quote = "" if lenient and _has_stray_quotes(rows) else best.quotechar
    return Dialect(best.delimiter, quote, lenient, _is_spaced(rows, names))


def _fit(dialect: Dialect, sample: Sequence[str], names: Sequence[str]) -> tuple[int, float]:
    """Give the names found in a header, and the share of lines in rows of the usual width."""
    rows = list(islice(split_rows(sample, dialect), _ROWS_COMPARED))
    matches = header_matches(rows, names) or [0]
    if dialect.delimiter == _ONE_COLUMN:
        return matches[0], 0.49  # It wins where no delimiter splits half of the lines evenly.
    width = usual_width(rows)
    unsplit = len(list(takewhile(lambda row: len(row.values) == 1, rows)))
    if width == 1 or (any(matches[:unsplit]) and max(matches) == 1):
        return 0, 0.0  # A lone name heads one column, whatever its texts hold.
    even_lines = sum(row.height for row in rows if len(row.values) == width)
    return max(matches), even_lines / sum(row.height for row in rows)


def _has_stray_quotes(rows: list[CsvRow]) -> bool:
    whole_rows = rows[:-1] or rows  # The sample may end inside the last one.
    broken = sum(row.problem is not None for row in whole_rows)
    return broken > sum(row.height > 1 for row in rows)


def _is_spaced(rows: list[CsvRow], names: Sequence[str]) -> bool:
    """Tell whether a space follows each delimiter in the header, and most of those below it."""
    matches = header_matches(rows, names)
    header = rows[matches.index(max(matches))].values[1:] if rows else []
    spaces = [value[0] == " " for row in rows for value in row.values[1:] if value]
    return all(name[:1] in " " for name in header) and 2 * sum(spaces) > len(spaces)
