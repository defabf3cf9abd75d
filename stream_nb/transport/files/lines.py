"""Bytes to numbered lines of text."""

import codecs
from collections.abc import Iterable, Iterator
from io import IncrementalNewlineDecoder
from itertools import chain
from typing import NamedTuple

import chardet

from stream_nb import limits
from stream_nb.transport.files.row import Unreadable

_INVALID = "\udcff"  # A lone surrogate, which no valid text decodes to.
_MARK_INVALID = "stream_nb.mark_invalid"
codecs.register_error(_MARK_INVALID, lambda error: (_INVALID, error.end))


class Line(NamedTuple):
    """A line without its ending. One that is too long holds only its start."""

    number: int
    text: str
    problem: str | None


def read_lines(chunks: Iterable[bytes]) -> Iterator[Line]:
    """Split at LF, CRLF and CR, and nowhere else."""
    newlines = IncrementalNewlineDecoder(None, translate=True)
    number, rest = 0, ""
    for text in _decode(iter(chunks)):
        *whole, rest = (rest + newlines.decode(text)).split("\n")
        rest = rest[: limits.EVENT_BYTES + 1]
        for line in whole:
            number += 1
            yield _checked(number, line)
    if rest:
        yield _checked(number + 1, rest)


def _checked(number: int, text: str) -> Line:
    if len(text) > limits.EVENT_BYTES:
        return Line(number, text[:100], f"the line is longer than {limits.EVENT_BYTES:,} bytes")
    if _INVALID in text:
        return Line(number, text, "the line has bytes that are not in the file's encoding")
    return Line(number, text.removeprefix("\ufeff"), None)


def _decode(chunks: Iterator[bytes]) -> Iterator[str]:
    """Plain ASCII says nothing about the encoding, so ask at the first chunk that is not."""
    for index, chunk in enumerate(chunks):
        if not chunk.isascii() or (index == 0 and b"\0" in chunk):
            yield from codecs.iterdecode(chain([chunk], chunks), _encoding(chunk), _MARK_INVALID)
            return
        yield chunk.decode("ascii")


def _encoding(chunk: bytes) -> str:
    if b"\0" in chunk:  # UTF-16, UTF-32 or no text at all, so its lines are not yet known.
        return _guess(chunk)
    telling = [line for line in chunk.splitlines(keepends=True) if not line.isascii()]
    # One stray byte in UTF-8 makes chardet name a code page, which would garble all other lines.
    damaged = sum(line.decode(errors="ignore").encode() != line for line in telling)
    return "utf-8" if 2 * damaged <= len(telling) else _guess(b"".join(telling))


def _guess(sample: bytes) -> str:
    guesses = chardet.detect_all(
        sample,
        ignore_threshold=True,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        compat_names=False,
    )
    best, confidence = guesses[0]["encoding"], guesses[0]["confidence"]
    if best is None:
        raise Unreadable("it is a binary file, not CSV, TSV or JSON Lines")
    # A few accents fit many code pages. Another must be far ahead to beat Windows-1252.
    enough = confidence / 3 if sum(byte > 127 for byte in sample) > 3 else 0
    close = [guess["encoding"] for guess in guesses if guess["confidence"] >= enough]
    return "cp1252" if "cp1252" in close and not best.startswith("utf") else best
