"""JSON Lines to rows."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from stream_nb.errors import BadEvent
from stream_nb.serde.codecs import decode
from stream_nb.transport.files.lines import Line
from stream_nb.transport.files.row import Row, fold


def json_rows(lines: Iterable[Line], names: Sequence[str]) -> Iterator[Row]:
    """Give a row for each line that is not blank."""
    spellings = {fold(name): name for name in names}
    for number, text, problem in lines:
        if problem:
            yield Row(number, None, problem)
        elif text := text.strip():
            try:
                yield Row(number, _respelled(decode(text.encode()), names, spellings), None)
            except BadEvent as error:
                yield Row(number, None, str(error))


def _respelled(
    event: dict[str, Any], names: Sequence[str], spellings: dict[str, str]
) -> dict[str, Any]:
    for key in event.keys() - names:
        name = spellings.get(fold(key))
        if name is not None and name not in event:
            event = {name if old == key else old: value for old, value in event.items()}
    return event
