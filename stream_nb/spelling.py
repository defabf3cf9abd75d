"""Tell a name that is only spelled differently, or mistyped, from a different name.

Messages spell their plurals here too.
"""

import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from itertools import takewhile
from operator import eq

from stream_nb import limits

_WORD_BREAK = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])")
_NUMBERS_AND_SIGNS = re.compile(r"-?\d[\d.]*|[^\w\s./-]")
_LONGEST_SLIPPED = 64  # letters of a name in which `near_pairs` looks for slips
_MOST_COMPARED = 4  # earlier names that are alike without one letter


def counted(count: int, noun: str = "event") -> str:
    """Give a number with its noun.

    >>> counted(1), counted(1200, "label"), counted(0, "class")
    ('1 event', '1,200 labels', '0 classes')
    """
    plural = f"{noun}es" if noun.endswith("s") else f"{noun}s"
    return f"{count:,} {noun if count == 1 else plural}"


def folded_key(key: str) -> str:
    """Give the form in which column names and keys are compared."""
    key = key.strip().strip('\ufeff"').casefold()
    return key if key.isascii() else composed(key)


def composed(name: str) -> str:
    """Compose accents, unless the text is too long to be a name: it can take quadratic time."""
    return name if len(name) > limits.ID_LENGTH else unicodedata.normalize("NFC", name)


def respelled(found: Collection[str], names: Collection[str]) -> list[str]:
    """Give each wanted name that is absent to the first key that differs only in case or space."""
    present = set(found)
    absent = {folded_key(name): name for name in names if name not in present}
    return [key if key in names else absent.pop(folded_key(key), key) for key in found]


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


def near_pairs(names: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Pair each name with an earlier one that is near it, and has the same numbers and signs.

    Two names that are one slip apart are alike once each has lost at most one letter, which spares
    comparing every name with every other.

    >>> list(near_pairs(["billing", "<=50K", ">50K", "biling"]))
    [('billing', 'biling')]
    """
    alike: dict[tuple[str, ...], list[str]] = {}
    for name in names:
        letters, signs = "".join(_words(name)), _NUMBERS_AND_SIGNS.findall(name)
        if len(letters) < 3:
            continue
        places = range(len(letters) if len(letters) <= _LONGEST_SLIPPED else 0)
        shortened = dict.fromkeys([letters, *(letters[:i] + letters[i + 1 :] for i in places)])
        groups = [alike.setdefault((rest, *signs), []) for rest in shortened]
        if near := near_name(name, (other for group in groups for other in group)):
            yield near, name
        for group in groups:
            if len(group) < _MOST_COMPARED:
                group.append(name)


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
