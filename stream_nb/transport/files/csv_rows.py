"""Lines to rows, as Python's strict `csv` reads them. A broken quote costs only its own line."""

import csv
from collections import deque
from collections.abc import Iterable, Iterator

from msgspec import Struct

from stream_nb import limits
from stream_nb.transport.files.content import BadLine

csv.field_size_limit(max(csv.field_size_limit(), limits.EVENT_BYTES))

_BROKEN = "a quote is not closed, or text follows a closing quote; see --quotechar"


class Dialect(Struct, frozen=True):
    """How a table is written."""

    delimiter: str
    quotechar: str  # "" for none
    lenient: bool = False  # A row with broken quotes is read as it stands.
    spaced: bool = False  # A space follows each delimiter.


class CsvRow(Struct, gc=False):
    """One row of a table, which starts at `line` and takes `height` lines."""

    line: int
    values: list[str]
    problem: str | None
    height: int


def split_rows(lines: Iterable[str], dialect: Dialect, number: int = 1) -> Iterator[CsvRow]:
    """Yield each row that holds something. After a broken one, go on from its second line."""
    unread = iter(lines)
    again: deque[str] = deque()
    taken: list[str] = []  # the lines of the row being read

    def next_lines() -> Iterator[str]:
        size = 0
        while line := again.popleft() if again else next(unread, ""):
            size = size + len(line) if taken else len(line)
            taken.append(line)
            yield line
            # A quote that runs on into `again` would fail as the last one did. Stopping here
            # fails it at once, so that no line is read a third time.
            if taken and (again or size > limits.EVENT_BYTES):
                return

    while True:
        try:
            for values in csv.reader(
                next_lines(),
                delimiter=dialect.delimiter,
                quotechar=dialect.quotechar or None,
                quoting=csv.QUOTE_MINIMAL if dialect.quotechar else csv.QUOTE_NONE,
                skipinitialspace=dialect.spaced,
                strict=True,
            ):
                problem = None
                for line in taken:
                    if type(line) is BadLine:
                        problem = line.problem
                if problem or any(map(str.strip, values)):
                    yield CsvRow(number, values, problem, len(taken))
                number += len(taken)
                taken.clear()
            return
        except csv.Error:
            problem = getattr(taken[0], "problem", None if dialect.lenient else _BROKEN)
            yield CsvRow(number, taken[0].rstrip("\r\n").split(dialect.delimiter), problem, 1)
            number += 1
            again.extendleft(reversed(taken[1:]))
            taken.clear()
