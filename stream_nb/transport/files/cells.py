"""Lines to cells, so that a stray quote costs one row and never merges two."""

import csv
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from stream_nb import limits
from stream_nb.transport.files.lines import Line

csv.field_size_limit(max(csv.field_size_limit(), limits.EVENT_BYTES))


class Dialect(NamedTuple):
    """How a table is written."""

    separator: str
    quoted: bool = True
    lenient: bool = False  # A row with broken quotes is read as it stands.
    spaced: bool = False  # A space follows each separator.
    common: frozenset[tuple[int, str]] = frozenset()  # (column, value) that recur, as labels do.


class Cells(NamedTuple):
    """One row of a table, which starts at `line` and takes `height` lines."""

    line: int
    values: list[str]
    problem: str | None = None
    height: int = 1


def split_cells(lines: Iterable[Line], dialect: Dialect) -> Iterator[Cells]:
    """Yield each row that holds something. After a broken one, go on from its second line."""
    feed = _Feed(lines)
    reader = csv.reader(
        feed,
        delimiter=dialect.separator,
        quoting=csv.QUOTE_MINIMAL if dialect.quoted else csv.QUOTE_NONE,
        skipinitialspace=dialect.spaced,
        strict=True,
    )
    while True:
        feed.start_row()
        try:
            values = next(reader, None)
        except csv.Error:
            yield _broken(feed.keep_first_line(), dialect)
            continue
        if values is None:
            return
        if len(feed.taken) > 1 and _are_separate_rows(feed.taken, len(values), dialect):
            yield _broken(feed.keep_first_line(), dialect)
            continue
        problem = next((line.problem for line in feed.taken if line.problem), None)
        if problem or any(map(str.strip, values)):
            yield Cells(feed.taken[0].number, values, problem, len(feed.taken))


def _broken(line: Line, dialect: Dialect) -> Cells:
    problem = None if dialect.lenient else "a quote is not closed, or text follows a closing quote"
    return Cells(line.number, line.text.split(dialect.separator), line.problem or problem)


def _are_separate_rows(lines: list[Line], width: int, dialect: Dialect) -> bool:
    """Tell two stray quotes that pair up from a cell with line breaks."""
    rows = [line.text.split(dialect.separator) for line in lines if line.text]
    if width < 2 or any(len(row) < width for row in rows):
        return False
    return dialect.separator == "\t" or any(
        all((column, row[column]) in dialect.common for row in rows)
        for column in (*range(width), -1)
    )


class _Feed:
    """Hands lines to the csv module, and can take back those of a broken row."""

    def __init__(self, lines: Iterable[Line]) -> None:
        self._lines = iter(lines)
        self._returned: deque[Line] = deque()
        self._size = 0
        self.taken: list[Line] = []

    def __iter__(self) -> Iterator[str]:
        return self

    def __next__(self) -> str:
        # A quote that runs on into returned lines would fail as the last one did, so none is
        # read a third time.
        if self._size > limits.EVENT_BYTES or (self.taken and self._returned):
            raise csv.Error
        line = self._returned.popleft() if self._returned else next(self._lines)
        self.taken.append(line)
        self._size += len(line.text) + 1
        return line.text + "\n"

    def start_row(self) -> None:
        self.taken, self._size = [], 0

    def keep_first_line(self) -> Line:
        first, *others = self.taken
        self._returned.extendleft(reversed(others))
        return first
