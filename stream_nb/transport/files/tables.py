"""CSV and TSV to rows."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import chain

from stream_nb.transport.files.cells import Cells, split_cells
from stream_nb.transport.files.columns import find_columns
from stream_nb.transport.files.dialect import declared_separator, find_dialect
from stream_nb.transport.files.lines import Line
from stream_nb.transport.files.row import Row, Unreadable, fold

_WHOLE_NUMBER = re.compile(r"(?:(-?[1-9][0-9]*)|-?0)\.0+")


def table_rows(sample: list[Line], rest: Iterator[Line], names: Sequence[str]) -> Iterator[Row]:
    """Work out the table's layout from `sample`, then read all of it."""
    last_line = sample[-1].number
    if separator := declared_separator(sample[0]):
        sample = sample[1:]
    dialect = find_dialect(sample, names, separator)
    rows, first_rows = split_cells(chain(sample, rest), dialect), []
    for cells in rows:  # The sample may end inside a cell, so its last row is read to the end.
        first_rows.append(cells)
        if cells.line + cells.height > last_line:
            break
    if not first_rows:
        return
    columns, header_line, doubts = find_columns(first_rows, names)
    required = max(number for number, name in enumerate(columns, 1) if name)
    header = [fold(name) for name in columns if name]
    for cells in chain(first_rows, rows):
        if cells.line in doubts:
            yield Row(cells.line, None, cells.problem or doubts[cells.line])
        elif cells.line <= header_line:
            continue
        elif header_line and _repeats_header(cells, header):
            yield Row(cells.line, None, "the row repeats the header")
        elif problem := cells.problem or _misfit(cells, columns, required):
            yield Row(cells.line, None, problem)
        else:
            yield Row(cells.line, _with_plain_label(_event(cells, columns), names), None)


def _repeats_header(cells: Cells, header: list[str]) -> bool:
    if len(header) < 2 or fold(cells.values[0]) not in ("", *header):  # Spares folding each text.
        return False
    values = [fold(value) for value in cells.values if value.strip()]
    if values != header and sorted(values) == sorted(header):
        raise Unreadable(f"line {cells.line} repeats the header in another order; split it there")
    return values == header


def _misfit(cells: Cells, columns: list[str], required: int) -> str | None:
    values = cells.values
    if len(values) < required:
        return f"the row has too few cells: {len(values)} for {required} columns"
    if any(map(str.strip, values[len(columns) :])):
        return f"the row has too many cells: {len(values)} for {len(columns)} columns"
    return None


def _event(cells: Cells, columns: list[str]) -> dict[str, str]:
    return {
        name or str(number): value
        for number, (name, value) in enumerate(zip(columns, cells.values, strict=False), 1)
        if name or value.strip()
    }


def _with_plain_label(event: dict[str, str], names: Sequence[str]) -> dict[str, str]:
    """Undo what saving does to a label: stray space, split accents, and `1.0` for the number 1."""
    if names and names[0] in event:
        label = unicodedata.normalize("NFC", event[names[0]].strip())
        number = _WHOLE_NUMBER.fullmatch(label)
        event[names[0]] = (number[1] or "0") if number else label
    return event
