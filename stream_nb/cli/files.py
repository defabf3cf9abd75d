"""Read a file for a command, with a progress bar, and report the rows that cannot be used."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from stream_nb.cli.terminal import progress, size_of, warn
from stream_nb.errors import BadEvent, StreamNBError
from stream_nb.transport.files import read_rows
from stream_nb.transport.protocol import Record
from stream_nb.workers.probation import Probation

T = TypeVar("T")

MOST_HELD = 1000  # bad rows


class BadRows:
    """Reports each bad row of a file with its line. It stands in for a dead-letter topic."""

    def __init__(self, path: Path) -> None:
        self.name = "standard input" if str(path) == "-" else str(path)
        self.count = 0

    def report(self, line: int, problem: object) -> None:
        self.count += 1
        warn(f"{self.name}, line {line}: {problem}")

    def send(self, record: Record, error: BadEvent, *, provisional: bool = False) -> None:
        if not provisional:
            self.report(record.offset, error)

    def flush(self) -> None:
        pass


def read_file(
    path: Path,
    names: Sequence[str],
    read: Callable[[dict[str, Any]], T],
    bad: BadRows,
    *,
    doing: str,
    instead: Callable[[str], T] | None = None,
) -> Iterator[T]:
    """Yield what `read` makes of each row. A bad row is reported, and gives `instead`, if any.

    If the first rows all lack the names, that is a mistake in the names and not in the rows. A file
    that has only bad rows is an error too.
    """
    probation = Probation(f"rows of {bad.name}")
    held: list[tuple[int, str]] = []  # Bad rows wait while the names are in doubt.

    def refuse_held() -> Iterator[T]:
        for line, problem in held:
            bad.report(line, problem)
            if instead:
                yield instead(f"line {line}: {problem}")
        held.clear()

    with progress(doing, size_of(path)) as advance:
        for line, data, problem in read_rows(path, names, advance):
            if data is not None:
                try:
                    item = read(data)
                    probation.end()
                except BadEvent as error:
                    problem = str(error)
                    probation.note(line, data, error)
            if problem:
                held.append((line, problem))
            if held and (not probation.misfit or len(held) >= MOST_HELD):
                yield from refuse_held()
            if not problem:
                yield item
    if probation.misfit:
        raise StreamNBError(probation.misfit)
    if bad.count and not probation.is_over:
        raise StreamNBError(f"no row of {bad.name} could be used")
