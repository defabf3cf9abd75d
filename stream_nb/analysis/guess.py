"""Guess what a column holds from a sample of its values, none of them missing."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from statistics import fmean
from typing import Any

import numpy as np

from stream_nb.errors import BadEvent
from stream_nb.fields import Text
from stream_nb.fields.numbers import parse_number

_TEXT_NAMES = {"text", "body", "message", "subject", "description", "comment", "review"}
_FEW_VALUES = 20
_SPIKE = 0.2  # The share of events at one value that no bell curve fits.
_SKEW = 1.0  # The usual threshold of "highly skewed".


def could_be_label(values: list[Any]) -> bool:
    """Tell whether the values are names of classes: several, and far fewer than the events."""
    if not all(map(_is_scalar, values)):
        return False
    most = (
        _FEW_VALUES if len(_numbers(values)) == len(values) else max(_FEW_VALUES, len(values) / 5)
    )
    return 1 < len(set(values)) <= most and _mostly_repeat(values)


def guess_type(path: str, values: list[Any]) -> str | None:
    """Give the field type that suits the values, or None if they would teach a model nothing."""
    if all(value == values[0] for value in values):
        return None
    if all(map(_are_tokens, values)):
        return "tokens"
    if not all(map(_is_scalar, values)):
        return None
    numbers = _numbers(values)
    # A few cells such as "n/a" cost their own rows, not the column, unless it is one of few codes.
    least = 0.95 if len(set(numbers)) > min(_FEW_VALUES, len(values) / 2) else 1
    if len(numbers) >= least * len(values):
        return _numeric_type(numbers)
    if all(isinstance(value, str) for value in values) and _is_text(path, values):
        return "text"
    return "category" if _mostly_repeat(values) else None


def _is_scalar(value: object) -> bool:
    return isinstance(value, str | int | float)


def _are_tokens(value: object) -> bool:
    if isinstance(value, Mapping):
        return all(type(count) is int for count in value.values())
    return isinstance(value, list) and all(isinstance(token, str | int) for token in value)


def _mostly_repeat(values: list[Any]) -> bool:
    """Tell whether the next event is likely to hold a value that has been seen."""
    return 2 * sum(count == 1 for count in Counter(values).values()) <= len(values)


def _numbers(values: list[Any]) -> list[float]:
    numbers = []
    for value in values:
        with suppress(BadEvent):
            if (parsed := parse_number(value)) is not None:
                numbers.append(parsed)
    return numbers


def _is_text(path: str, values: list[str]) -> bool:
    if path.rpartition(".")[2].casefold() in _TEXT_NAMES:
        return True
    words = fmean(map(_count_words, values[:200]))
    return words > 5 or (words >= 1.5 and not _mostly_repeat(values))


def _count_words(value: str) -> int:
    """Count runs with a letter. Only where spaces cannot tell, as in Chinese, ask the tokenizer."""
    runs = value[:200].split() if value.isascii() else Text().tokenizer.tokens(value[:200])
    return sum(any(map(str.isalpha, run)) for run in runs)


def _numeric_type(numbers: list[float]) -> str | None:
    values, counts = np.unique(numbers, return_counts=True)
    if len(values) == 1 or _are_serial_numbers(numbers):
        return None
    if len(values) <= min(_FEW_VALUES, len(numbers) / 2):
        rounding_merges = len({f"{value:.2g}" for value in values}) < len(values)
        return "category" if rounding_merges else "binned"
    has_spike = counts.max() > max(2, _SPIKE * len(numbers))
    fits_badly = has_spike or (len(numbers) > 100 and abs(_skew(numbers)) > _SKEW)
    bins = len({f"{value:.2g}" for value in values})  # 1e9 ± 1 would all fall in one.
    return "binned" if fits_badly and bins > 2 else "number"


def _are_serial_numbers(numbers: list[float]) -> bool:
    """Tell row numbers, time stamps and long codes from measurements that happen to differ."""
    if len(set(numbers)) < len(numbers) or not all(value.is_integer() for value in numbers):
        return False
    low, high = min(numbers), max(numbers)
    return numbers == sorted(numbers) or high - low < 2 * len(numbers) or 1e6 <= high / 10 < low


def _skew(numbers: list[float]) -> float:
    deviations = np.array(numbers) - np.mean(numbers)
    deviations /= np.abs(deviations).max()
    return float(np.mean(deviations**3) / np.mean(deviations**2) ** 1.5)
