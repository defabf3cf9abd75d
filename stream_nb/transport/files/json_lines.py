"""JSON Lines to rows."""

from collections.abc import Iterable, Iterator, Sequence

from stream_nb.errors import BadEvent
from stream_nb.serde.codecs import decode
from stream_nb.transport.files.content import BadLine
from stream_nb.transport.files.row import Row, respelled


def json_rows(lines: Iterable[str], start: int, names: Sequence[str]) -> Iterator[Row]:
    """Give a row for each line that is not blank."""
    found: list[str] = []
    keys: list[str] = []  # `found`, respelled. Most events have the keys of the one before.
    for number, line in enumerate(lines, start):
        if type(line) is BadLine:
            yield Row(number, None, line.problem)
        elif text := line.strip():
            try:
                event = decode(text.encode())
            except BadEvent as error:
                yield Row(number, None, str(error))
                continue
            if found != (found := list(event)):
                keys = respelled(found, names)
            if keys != found:
                event = dict(zip(keys, event.values(), strict=True))
            yield Row(number, event)
