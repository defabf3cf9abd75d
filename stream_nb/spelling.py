"""Tell a mistyped name from a different one."""

import re
from collections.abc import Iterable
from itertools import takewhile
from operator import eq

_WORD_BREAK = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])")


def near_name(name: str, candidates: Iterable[str]) -> str | None:
    """Find a name that differs only in case and separators, or by one slip in one word.

    A match stops a command, so the rule is narrow: `line1` and `line2`, `cat` and `car`, and
    `toxic` and `nontoxic` are different names.
    """
    words = _words(name)
    for candidate in candidates:
        others = _words(candidate)
        if words and "".join(words) == "".join(others):
            return candidate
        if len(words) == len(others):
            unequal = [(a, b) for a, b in zip(words, others, strict=True) if a != b]
            if len(unequal) == 1 and _is_slip(*unequal[0]):
                return candidate
    return None


def _words(name: str) -> list[str]:
    return [word.casefold() for word in _WORD_BREAK.split(name) if word]


def _is_slip(a: str, b: str) -> bool:
    """Tell whether one letter was added, dropped or changed, or two were swapped."""
    shorter = min(len(a), len(b))
    for _end in ("start", "finish"):  # Cut what both share there, and turn them round.
        shared = sum(takewhile(bool, map(eq, a, b)))
        a, b = a[shared:][::-1], b[shared:][::-1]
    if not (a + b).isalpha() or shorter < 2:
        return False
    if len(a) == len(b) == 1:
        return shorter > 3
    return len(a + b) == 1 or (len(a) == 2 and a == b[::-1])
