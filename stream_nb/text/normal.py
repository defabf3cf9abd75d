"""The two normal forms of a text: `plain`, and `folded`, which also undoes ways of typing a word.

Stored counts are named by these forms, so a change here splits a word's counts in two.
"""

import unicodedata
from itertools import groupby
from typing import Literal

import regex

from stream_nb.text.characters import INVISIBLE
from stream_nb.text.lookalikes import unmix

_INVISIBLE = regex.compile(INVISIBLE + "+", regex.V1)

# The vowel points of Hebrew, Arabic and Syriac, and Devanagari's dot for borrowed sounds.
_POINTS = regex.compile(r"[[\p{Mn}&&[\u0590-\u074f\u0870-\u08ff\ufb1e]]\u093c]+", regex.V1)
_OPTIONAL_ACCENTS = regex.compile(
    r"""
      (?<=\p{Greek}) [\u0300\u0301\u0304\u0306\u0308\u0313\u0314\u0342]+  # capitals omit them
    | (?<=е) [\u0300\u0301\u0308]+                   # Russian ё
    | (?<=[\p{Cyrillic}--[гкзс]] \u0308?) [\u0300\u0301]+  # stress; but ѓ and ќ are letters
    | (?<=i) \u0307+                                 # what is left of Turkish İ
    """,
    regex.V1 | regex.VERBOSE,
)

# Letters that keyboards, or a language's capitals, do not tell apart.
_VARIANTS = {
    "ı": "i",  # Its capital is I.
    "ǝ": "ə",
    "ɑ": "a",
    "ɡ": "g",
    "s\u0326": "s\u0327",  # Romanian ș and ț are also typed ş and ţ.
    "t\u0326": "t\u0327",
    **dict.fromkeys("ʻʼ’", "'"),
    "‐": "-",
    **dict.fromkeys("\u06cc\u0649", "\u064a"),  # yeh, as Persian and Arabic keyboards give it
    "\u06a9": "\u0643",  # kaf
    **dict.fromkeys("\u0629\u06c1\u06c3\u06d5", "\u0647"),  # heh
    "\u0671": "\u0627",  # alef
    "\u05f0": "\u05d5\u05d5",  # Yiddish double letters
    "\u05f1": "\u05d5\u05d9",
    "\u05f2": "\u05d9\u05d9",
    "\u0901": "\u0902",  # Devanagari's two nasal signs
    "\u09ce": "\u09a4\u09cd",  # Bengali and Malayalam letters that are also typed with a joiner
    **{final: letter + "\u0d4d" for final, letter in zip("ൺൻർൽൾൿ", "ണനരലളക", strict=True)},
}
_VARIANT = regex.compile("|".join(_VARIANTS))

# Digits of any script, and the styled letters that NFKC leaves: small capitals, and white on black.
_MAYBE_STYLED = regex.compile(
    r"[[\p{Nd}\p{No}--[0-9]]\u01a6\u0262-\u029f\u1d00-\u1d22\ua730\ua731\ua7ae\ua7af\U0001f150-\U0001f189]",
    regex.V1,
)
_STYLED_NAME = regex.compile(
    r"(?:LATIN LETTER SMALL CAPITAL|NEGATIVE \w+ LATIN CAPITAL LETTER) (.)"
)

# Unassigned characters are included in case Python's Unicode is newer than that of `regex`.
_MANY_MARKS = regex.compile(r"[\p{M}\p{Cn}\uff9e\uff9f]{32,}")


def plain(text: str) -> str:
    """Normalise to NFKC, and fold case.

    >>> plain("ＦＲＥＥ Straße")
    'free strasse'
    """
    return _normalize("NFKC", text).casefold()


def folded(text: str) -> str:
    """Give every way of typing or disguising a word one spelling.

    >>> folded("İPTAL ΟΔΌΣ ёлка ꜰʀᴇᴇ ۱۲")
    'iptal οδοσ елка free 12'
    """
    text = _normalize("NFKD", _INVISIBLE.sub("", text))
    text = unmix(_MAYBE_STYLED.sub(_unstyled, _INVISIBLE.sub("", text))).casefold()
    text = _VARIANT.sub(lambda match: _VARIANTS[match[0]], text)
    return _normalize("NFC", _OPTIONAL_ACCENTS.sub("", _POINTS.sub("", text)))


def _unstyled(match: regex.Match[str]) -> str:
    character = match[0]
    if letter := _STYLED_NAME.fullmatch(unicodedata.name(character.lower(), "")):
        return letter[1]
    return str(unicodedata.digit(character, character))


def _normalize(form: Literal["NFC", "NFKC", "NFKD"], text: str) -> str:
    """Normalise in linear time. Python sorts marks by insertion, so long runs are sorted first."""
    return unicodedata.normalize(form, _MANY_MARKS.sub(_in_canonical_order, text))


def _in_canonical_order(match: regex.Match[str]) -> str:
    marks = "".join([unicodedata.normalize("NFKD", mark) for mark in match[0]])
    runs = groupby(marks, key=lambda mark: unicodedata.combining(mark) > 0)
    return "".join(["".join(sorted(run, key=unicodedata.combining)) for _, run in runs])
