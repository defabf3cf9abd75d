"""Read a file for a command, with a progress bar, and report the rows that cannot be used."""

import io
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar

import typer

from stream_nb.cli.groups import Group
from stream_nb.cli.options import Envelope, Map, option
from stream_nb.cli.terminal import progress, size_of, warn
from stream_nb.errors import BadEvent, StreamNBError
from stream_nb.serde import Decoder
from stream_nb.spec import Spec
from stream_nb.transport.files import FileOptions, Row, Schema, read_rows
from stream_nb.transport.protocol import Record
from stream_nb.workers.probation import Probation

T = TypeVar("T")

MOST_HELD = 1000  # bad rows


class _Reading(NamedTuple):
    options: FileOptions
    decoder: Decoder


def _file_options(
    encoding: Annotated[
        str | None, option("encoding", "Such as `utf-8` or `cp1250`.", "File")
    ] = None,
    delimiter: Annotated[
        str | None, option("delimiter", "One character, or `tab`.", "File")
    ] = None,
    quotechar: Annotated[
        str | None, option("quotechar", "One character, or `none`.", "File")
    ] = None,
    envelope: Envelope = None,
    map: Map = None,
) -> _Reading:
    try:
        io.TextIOWrapper(io.BytesIO(), encoding or "utf-8")
    except LookupError:
        raise typer.BadParameter(
            f"no encoding is called {encoding!r}", param_hint="--encoding"
        ) from None
    delimiter = "\t" if delimiter in ("tab", r"\t") else delimiter
    quotechar = "" if quotechar == "none" else quotechar
    for name, given in (("--delimiter", delimiter), ("--quotechar", quotechar)):
        if given and (len(given) > 1 or given in "\r\n"):
            raise typer.BadParameter("give one character, not a line break", param_hint=name)
    if quotechar and quotechar in (delimiter, " "):
        raise typer.BadParameter("it cannot be a space or the delimiter", param_hint="--quotechar")
    return _Reading(FileOptions(encoding, delimiter, quotechar), Decoder(envelope, map or ()))


Reading = Annotated[_Reading, Group(_file_options)]


class InputFile:
    """A file that a command reads. For its bad rows, it stands in for a dead-letter topic.

    `labelled` says that the rows are to be learned, as it does for `Decoder`.
    """

    def __init__(self, path: Path, reading: _Reading, *, labelled: bool = True) -> None:
        self.path = path
        self.name = "standard input" if str(path) == "-" else str(path)
        self.bad = 0  # rows reported
        self._options, self._decoder, self._labelled = *reading, labelled
        self._has_named_encoding = False

    def rows(self, spec: Spec, on_progress: Callable[[int], None]) -> Iterator[Row]:
        names = dict(zip(spec.names, self._decoder.names(spec), strict=True))
        return self._rows(Schema([*names.values()], names.get(spec.id)), spec, on_progress)

    def read(
        self,
        spec: Spec,
        read: Callable[[dict[str, Any]], T],
        *,
        doing: str,
        instead: Callable[[str], T] | None = None,
    ) -> Iterator[T]:
        """Yield what `read` makes of each row. A bad row is reported, and gives `instead`, if any.

        If the first rows all lack the names, that is a mistake in the names and not in the rows.
        A file that has only bad rows is an error too.
        """
        probation = Probation(f"rows of {self.name}")
        held: list[tuple[int, str]] = []  # Bad rows wait while the names are in doubt.

        def refuse_held() -> Iterator[T]:
            for line, problem in held:
                self.report(line, problem)
                if instead:
                    yield instead(f"line {line}: {problem}")
            held.clear()

        with progress(doing, size_of(self.path)) as advance:
            for row in self.rows(spec, advance):
                problem = row.problem
                if row.event is not None:
                    try:
                        item = read(row.event)
                        probation.end()
                    except BadEvent as error:
                        problem = str(error)
                        probation.note(row.line, row.event, error)
                if problem:
                    held.append((row.line, problem))
                if held and (not probation.misfit or len(held) >= MOST_HELD):
                    yield from refuse_held()
                if not problem:
                    yield item
        if probation.misfit:
            raise StreamNBError(probation.misfit)
        if self.bad and not probation.is_over:
            raise StreamNBError(f"no row of {self.name} could be used")

    def as_written(self, names: Sequence[str], *, doing: str) -> Iterator[Row]:
        """Yield the good rows, for a command that has no spec yet."""
        with progress(doing, size_of(self.path)) as advance:
            for row in self._rows(Schema(names), None, advance):
                if row.problem:
                    self.report(row.line, row.problem)
                else:
                    yield row

    def report(self, line: int, problem: object) -> None:
        self.bad += 1
        warn(f"{self.name}, line {line}: {problem}")

    def send(self, record: Record, error: BadEvent, *, provisional: bool = False) -> None:
        if not provisional:
            self.report(record.offset, error)

    def flush(self) -> None:
        pass

    def _rows(
        self, schema: Schema, spec: Spec | None, on_progress: Callable[[int], None]
    ) -> Iterator[Row]:
        rows = read_rows(
            self.path,
            schema,
            self._options,
            on_progress=on_progress,
            on_encoding=self._name_encoding,
        )
        return self._reshaped(rows, spec) if self._decoder.reshapes else rows

    def _reshaped(self, rows: Iterator[Row], spec: Spec | None) -> Iterator[Row]:
        for row in rows:
            try:
                if row.event is None:
                    yield row
                elif (event := self._decoder.reshape(row.event, spec, self._labelled)) is not None:
                    yield Row(row.line, event, is_cells=row.is_cells)
            except BadEvent as error:
                yield Row(row.line, None, str(error))

    def _name_encoding(self, encoding: str) -> None:
        if not self._has_named_encoding:
            self._has_named_encoding = True
            warn(f"Reading {self.name} as {encoding}. If that is wrong, pass --encoding.")
