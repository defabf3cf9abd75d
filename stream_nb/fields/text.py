"""Split text into tokens."""

import unicodedata
from collections.abc import Iterator

import regex

START, END = "<s>", "</s>"  # No token holds an angle bracket, so these collide with none.

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_LETTER = rf"[[\p{{L}}\p{{N}}]--[{_UNSPACED}]]"
TOKEN = regex.compile(
    rf"""
      {_LETTER} [{_LETTER}\p{{M}}]*          # a run of letters, marks and digits
    | [\p{{L}}\p{{N}}] \p{{M}}*              # one character of a script without spaces
    | \p{{Regional_Indicator}}{{2}}          # a flag
    | [\p{{Extended_Pictographic}}\p{{Sc}}]  # an emoji or a currency sign
    """,
    regex.VERBOSE | regex.VERSION1,
)

# Maps an ASCII byte to its lower case if it can be in a token, and to a space if not.
_BYTES = bytes(ord(c.lower() if TOKEN.match(c) else " ") for c in map(chr, range(128)))
_BYTES += bytes(range(128, 256))


def tokenize(text: str) -> list[str]:
    """Give the tokens of a text, NFKC-normalised and case-folded.

    >>> tokenize("WIN £100, don't wait!")
    ['win', '£', '100', 'don', 't', 'wait']
    """
    return spaced(text).decode().split()


def spaced(text: str) -> bytes:
    """Give a text's tokens in UTF-8, with nothing but spaces around them."""
    if text.isascii():
        return _spaced_at_ascii(text)
    # The pattern is slow, so it sees only the runs that need it.
    runs = _spaced_at_ascii(unicodedata.normalize("NFKC", text).casefold()).decode().split()
    return " ".join([r if r.isascii() else " ".join(TOKEN.findall(r)) for r in runs]).encode()


def _spaced_at_ascii(text: str) -> bytes:
    return text.encode().translate(_BYTES).replace(b"$", b" $ ")


def pieces(text: str) -> Iterator[tuple[str, list[str]]]:
    """Cut a text, as it was written, into pieces, each with the tokens that it gives."""
    done = 0
    for match in TOKEN.finditer(text):
        if done < match.start():
            yield text[done : match.start()], []
        yield match[0], tokenize(match[0])
        done = match.end()
    if done < len(text):
        yield text[done:], []
