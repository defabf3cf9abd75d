"""Read a file for a command, with a progress bar, and report the rows that cannot be used."""

import re
import stat
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from stream_nb.cli.options import FileReading
from stream_nb.cli.terminal import file_size, progress, warn
from stream_nb.errors import BadEvent, StreamNBError
from stream_nb.model.events import EventReader
from stream_nb.serde import departure
from stream_nb.spec import Spec
from stream_nb.transport.files import Row, Wanted, read_rows
from stream_nb.transport.protocol import Record
from stream_nb.workers.headers import Recipient
from stream_nb.workers.spec_check import SpecCheck

T = TypeVar("T")

ROWS_SHOWN, MOST_REASONS = 5, 20


class InputFile:
    """A file that a command reads. For its bad rows, it stands in for a dead-letter topic.

    `labelled` says that the rows are to be learned, as it does for `Decoder`. With a `scope`, rows
    that name none are given that one, and those of another are bad.
    """

    def __init__(
        self, path: Path, reading: FileReading, *, labelled: bool = True, scope: str | None = None
    ) -> None:
        self.path, self._scope = path, scope
        self.name = "standard input" if str(path) == "-" else str(path)
        if str(path) != "-":
            _check_is_there(path)
        self.bad = 0  # rows reported
        self._options, self._decoder, self._labelled = *reading, labelled
        self._guesses: set[str] = set()
        self._reasons: Counter[str] = Counter()  # bad rows, by their problem less its figures
        self._examples: dict[str, str] = {}  # the first problem of each reason

    def rows(self, spec: Spec, on_progress: Callable[[int], None]) -> Iterator[Row]:
        names = dict(zip(spec.names, self._decoder.names(spec), strict=True))
        id_parts = [names[path] for path in [*spec.id_paths, spec.scope] if path]
        numbers = [names[name] for name, field in spec.fields.items() if hasattr(field, "decimal")]
        wanted = Wanted([*names.values()], id_parts, frozenset(spec.missing), frozenset(numbers))
        rows = self._rows(wanted, spec, on_progress)
        return _within(self._scope, EventReader(spec), rows) if self._scope else rows

    def read(
        self,
        spec: Spec,
        read: Callable[[dict[str, Any]], T],
        *,
        doing: str,
        instead: Callable[[str], T] | None = None,
    ) -> Iterator[T]:
        """Yield what `read` makes of each row. A bad row is reported, and gives `instead`, if any.

        Nothing is yielded while the first rows suggest a mistake in the spec. A file that has only
        bad rows is an error too.
        """
        check = SpecCheck[Row](
            spec,
            self._decoder,
            lambda line: warn(f"Warning: {line}"),
            labelled=self._labelled,
            file=self.name,
        )
        with progress(doing, file_size(self.path)) as advance:
            for row in _checked(self.rows(spec, advance), check, read):
                problem: object = row.problem
                if row.event is not None:
                    try:
                        yield read(row.event)
                        continue
                    except BadEvent as error:
                        problem = error.with_traceback(None)
                self.report(row.line, problem)
                if instead:
                    yield instead(f"line {row.line}: {problem}")
        self.summarise()
        if doubt := check.doubt:
            raise StreamNBError(doubt)
        if self.bad and not check.has_fitted:
            raise StreamNBError(f"no row of {self.name} could be used")
        check.finish()

    def as_written(self, names: Sequence[str], *, doing: str) -> Iterator[Row]:
        """Yield the good rows, for a command that has no spec yet."""
        with progress(doing, file_size(self.path)) as advance:
            for row in self._rows(Wanted(names), None, advance):
                if row.problem:
                    self.report(row.line, row.problem)
                else:
                    yield row
        self.summarise()

    def report(self, line: int, problem: object) -> None:
        """Show the first few rows of each reason, and count the rest for `summarise`."""
        self.bad += 1
        reason = re.sub(r"\d[\d,]*", "N", str(problem))
        if reason not in self._reasons and len(self._reasons) >= MOST_REASONS:
            reason = self._examples["other reasons"] = "other reasons"
        self._reasons[reason] += 1
        self._examples.setdefault(reason, str(problem))
        if self._reasons[reason] <= ROWS_SHOWN:
            warn(f"{self.name}, line {line}: {problem}")

    def summarise(self) -> None:
        for reason, rows in self._reasons.most_common():
            if rows > ROWS_SHOWN:
                more = f"{rows - ROWS_SHOWN:,} more rows ({rows:,} in all)"
                warn(f"{self.name}, {more}: {self._examples[reason]}")

    def send(self, record: Record, error: BadEvent, by: Recipient) -> None:
        self.report(record.offset, error)

    def flush(self) -> None:
        pass

    def _rows(
        self, wanted: Wanted, spec: Spec | None, on_progress: Callable[[int], None]
    ) -> Iterator[Row]:
        rows = read_rows(
            self.path,
            wanted,
            self._options,
            on_progress=on_progress,
            on_guess=self._say_guess,
        )
        return self._reshaped(rows, spec) if self._decoder.reshapes else rows

    def _reshaped(self, rows: Iterator[Row], spec: Spec | None) -> Iterator[Row]:
        decoder = self._decoder.bind(spec, self._labelled)
        for row in rows:
            try:
                if row.event is None:
                    yield row
                elif (event := decoder.reshape(row.event)) is not None:
                    if left := departure(event):
                        yield Row(row.line, left)
                    yield Row(row.line, event, from_table=row.from_table)
            except BadEvent as error:
                yield Row(row.line, None, str(error))

    def _say_guess(self, how: str, option: str) -> None:
        if option not in self._guesses:
            self._guesses.add(option)
            warn(f"Reading {self.name} {how}. If that is wrong, pass --{option}.")


def _within(scope: str, reader: EventReader, rows: Iterator[Row]) -> Iterator[Row]:
    for row in rows:
        try:
            if row.event is not None:
                row.event = reader.claimed(row.event, scope)
            yield row
        except BadEvent as error:
            yield Row(row.line, None, str(error))


def _checked(
    rows: Iterator[Row], check: SpecCheck[Row], read: Callable[[dict[str, Any]], object]
) -> Iterator[Row]:
    for row in rows:
        if row.event is not None:
            check.note(row.event, read)
        yield from check.release(row)
        if check.is_over and check.has_fitted:
            break
    yield from rows


def _check_is_there(path: Path) -> None:
    """Fail before a command makes a model or a topic for the file, or does long work on another."""
    try:
        if stat.S_ISDIR(path.stat().st_mode):
            raise StreamNBError(
                f"cannot read {path}: it is a directory. Give its files one at a time or, if each "
                "holds one text, gather them in a table with the columns `text` and `label`."
            )
    except FileNotFoundError:
        raise StreamNBError(f"there is no file {path}") from None
    except OSError as error:
        raise StreamNBError(f"cannot read {path}: {error.strerror}") from None
