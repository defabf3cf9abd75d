"""What reading a file gives, whatever its format."""

import unicodedata
from typing import Any, NamedTuple


class Row(NamedTuple):
    """An event, or the problem that kept one from being read. `line` is where it starts."""

    line: int
    event: dict[str, Any] | None
    problem: str | None


class Unreadable(Exception):
    """The file as a whole cannot be read. The message says why, without the file's name."""


def fold(name: str) -> str:
    """Give the form in which column names and keys are compared."""
    return unicodedata.normalize("NFC", name.strip().casefold())
