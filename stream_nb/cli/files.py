"""Read a file for a command, with a progress bar, and report the rows that cannot be used."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from stream_nb.cli.terminal import progress, size_of, warn
from stream_nb.errors import BadEvent, Reason, StreamNBError
from stream_nb.transport.files import read_rows
from stream_nb.transport.protocol import Record
from stream_nb.workers.intake import PROBATION

T = TypeVar("T")


class BadRows:
    """Reports each bad row of a file with its line. It stands in for a dead-letter topic."""

    def __init__(self, path: Path) -> None:
        self._name = "standard input" if str(path) == "-" else str(path)
        self.count = 0

    def report(self, line: int, problem: object) -> None:
        self.count += 1
        warn(f"{self._name}, line {line}: {problem}")

    def send(self, record: Record, error: BadEvent) -> None:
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

    If the first rows all lack the names, that is a mistake in the names and not in the rows.
    """
    lacking, seen = 0, dict[str, None]()
    held: list[tuple[int, str]] | None = []  # bad rows before the first good one

    def refuse(rows: list[tuple[int, str]]) -> Iterator[T]:
        for line, problem in rows:
            bad.report(line, problem)
            if instead:
                yield instead(f"line {line}: {problem}")

    with progress(doing, size_of(path)) as advance:
        for line, data, problem in read_rows(path, names, advance):
            if data is not None:
                try:
                    item = read(data)
                except BadEvent as error:
                    problem = str(error)
                    if held is not None and error.reason in (Reason.NO_FIELDS, Reason.NO_LABEL):
                        lacking, seen = lacking + 1, seen | dict.fromkeys(data)
            if problem and held is not None and lacking == len(held) + 1:
                held.append((line, problem))
                if lacking >= PROBATION:
                    break
                continue
            yield from refuse(held or [])
            held = None
            yield from refuse([(line, problem)]) if problem else [item]
    if held:
        fields = ", ".join(repr(name[:60]) for name in list(seen)[:30])
        raise StreamNBError(
            f"none of the first {len(held)} rows of {path} fits the spec ({held[0][1]}). "
            f"Their fields are: {fields}. Check --label, --text or --spec."
        )
