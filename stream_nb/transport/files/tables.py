"""CSV and TSV to rows."""

from collections.abc import Iterator, Sequence
from itertools import chain

from stream_nb.transport.files.cells import Cells, split_cells
from stream_nb.transport.files.columns import find_columns
from stream_nb.transport.files.dialect import declared_separator, find_dialect
from stream_nb.transport.files.lines import Line
from stream_nb.transport.files.row import Row, fold


def table_rows(sample: list[Line], rest: Iterator[Line], names: Sequence[str]) -> Iterator[Row]:
    """Work out the table's layout from `sample`, then read all of it."""
    if separator := declared_separator(sample[0]):
        sample = sample[1:]
    dialect = find_dialect(sample, names, separator)
    first_rows = list(split_cells(sample, dialect))
    if not first_rows:
        return
    columns, header_line = find_columns(first_rows, names)
    required = max(number for number, name in enumerate(columns, 1) if name)
    for cells in split_cells(chain(sample, rest), dialect):
        if cells.line <= header_line:
            continue
        if problem := cells.problem or _misfit(cells, columns, required):
            yield Row(cells.line, None, problem)
        else:
            yield Row(cells.line, _event(cells, columns), None)


def _misfit(cells: Cells, columns: list[str], required: int) -> str | None:
    values = cells.values
    if len(values) < required:
        return f"the row has too few cells: {len(values)} for {required} columns"
    if any(map(str.strip, values[len(columns) :])):
        return f"the row has too many cells: {len(values)} for {len(columns)} columns"
    if all(fold(value) == fold(name) for name, value in zip(columns, values, strict=False)):
        return "the row repeats the header"
    return None


def _event(cells: Cells, columns: list[str]) -> dict[str, str]:
    return {
        name or str(number): value
        for number, (name, value) in enumerate(zip(columns, cells.values, strict=False), 1)
        if name or value.strip()
    }
