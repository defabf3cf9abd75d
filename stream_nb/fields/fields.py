"""The field types: how each checks a value, and what it counts of it."""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from stream_nb import limits
from stream_nb.errors import BadEvent, Reason
from stream_nb.fields.text import spaced
from stream_nb.spec import FieldType

_BOOLEANS = (bool, np.bool_)
_NUMBERS = (int, float, np.integer, np.floating)
# These turn each character of UTF-8, other than a space, into one x.
_SHAPES, _CONTINUATIONS = (b"x" * 32 + b" ").ljust(256, b"x"), bytes(range(0x80, 0xC0))


def as_name(value: Any, limit: int, reason: Reason = Reason.BAD_FIELD) -> str:
    """Spell a label, id or category as a string, so that 1, 1.0 and "1" are one name."""
    if type(value) is str and value.isascii():
        name = value
    elif isinstance(value, str):
        name = _text(value)
    elif isinstance(value, _BOOLEANS):
        name = "true" if value else "false"
    elif _is_number(value) and abs(_plain(value)) <= limits.NUMBER:
        name = str(int(value) if value == int(value) else value)
    else:
        raise BadEvent(reason, f"is {_kind(value)}, not a string, a finite number or a boolean")
    if len(name) > limit:
        raise BadEvent(Reason.TOO_LARGE, f"is longer than {limit:,} characters")
    return name


def _text(value: Any) -> str:
    if type(value) is str and value.isascii():
        return value
    if not isinstance(value, str):
        raise BadEvent(Reason.BAD_FIELD, f"is {_kind(value)}, not text")
    try:
        value.encode()
    except UnicodeEncodeError:
        raise BadEvent(Reason.BAD_FIELD, "is not valid Unicode") from None
    return str.__str__(value)  # A subclass, such as NumPy's or an enum, becomes a plain string.


def _words(text: str) -> bytes:
    words = spaced(text)
    if len(words) > limits.TOKEN_LENGTH:
        shape = words.translate(_SHAPES, _CONTINUATIONS)
        _check_number_of_tokens(shape.count(b"x ") + shape.endswith(b"x"))
        if b"x" * (limits.TOKEN_LENGTH + 1) in shape:
            raise BadEvent(Reason.TOO_LARGE, f"has a token over {limits.TOKEN_LENGTH:,} characters")
    return words


def _tokens(value: Any) -> dict[str, int]:
    if not isinstance(value, list | tuple | Mapping):
        raise BadEvent(Reason.BAD_FIELD, f"is {_kind(value)}, not a list or a map of tokens")
    _check_number_of_tokens(len(value))
    counts: Counter[str] = Counter()
    for token, count in value.items() if isinstance(value, Mapping) else ((t, 1) for t in value):
        if not (_is_number(count) and 0 <= _plain(count) <= limits.TOKEN_COUNT and count % 1 == 0):
            whole = f"a whole number from 0 to {limits.TOKEN_COUNT:,}"
            raise BadEvent(Reason.BAD_FIELD, f"has a count that is not {whole}")
        try:
            counts[as_name(token, limits.TOKEN_LENGTH)] += int(count)
        except BadEvent as error:
            raise BadEvent(error.reason, f"has a token that {error}") from None
    return {token: count for token, count in sorted(counts.items()) if count}


def _category(value: Any) -> str | None:
    return as_name(value, limits.TOKEN_LENGTH) or None


def _number(value: Any) -> float | None:
    """Read a number, or one written as text, as a table's cell holds it. Blank is missing."""
    if not (_is_number(value) or isinstance(value, str)):
        raise BadEvent(Reason.BAD_FIELD, f"is {_kind(value)}, not a number")
    if isinstance(value, str) and not value.strip():
        return None
    try:
        number = float(value)
    except ValueError:
        raise BadEvent(Reason.BAD_FIELD, "is text that is not a number such as 1234.5") from None
    except OverflowError:
        number = math.inf
    if not abs(number) <= limits.NUMBER:
        raise BadEvent(Reason.BAD_FIELD, f"is not a finite number within ±{limits.NUMBER}")
    return number + 0.0  # −0.0 is 0.0


def bin_of(number: float) -> str:
    rounded = float(f"{number:.2g}")
    return f"{rounded:.15g}"


class Reading(NamedTuple):
    content: Callable[[Any], Any]  # Checks a value and gives its one spelling, or None if blank.
    countable: Callable[[Any], Any]  # Gives the content as words, counted tokens or a number.


FIELD_TYPES: dict[FieldType, Reading] = {
    "text": Reading(_text, _words),
    "tokens": Reading(_tokens, dict),
    "category": Reading(_category, lambda name: {name: 1}),
    "binned": Reading(_number, lambda number: {bin_of(number): 1}),
    "number": Reading(_number, float),
}


def _check_number_of_tokens(count: int) -> None:
    if count > limits.TOKENS_PER_EVENT:
        raise BadEvent(Reason.TOO_LARGE, f"has more than {limits.TOKENS_PER_EVENT:,} tokens")


def _is_number(value: object) -> bool:
    return isinstance(value, _NUMBERS) and not isinstance(value, bool)


def _plain(number: Any) -> Any:
    """Leave NumPy's narrow types, in which a limit would itself overflow."""
    return number.item() if isinstance(number, np.generic) else number


def _kind(value: object) -> str:
    return "null" if value is None else f"of type {type(value).__name__}"
