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
    if text.isascii():
        return _split_at_ascii(text)
    # The pattern is slow, so it sees only the runs that need it.
    runs = _split_at_ascii(unicodedata.normalize("NFKC", text).casefold())
    return [word for run in runs for word in ((run,) if run.isascii() else TOKEN.findall(run))]


def _split_at_ascii(text: str) -> list[str]:
    return text.encode().translate(_BYTES).decode().replace("$", " $ ").split()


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
