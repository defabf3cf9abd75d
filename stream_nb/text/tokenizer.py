"""Split texts into tokens."""

import unicodedata
from collections.abc import Collection, Iterator, Sequence

import numpy as np
import regex
from numpy.typing import NDArray

from stream_nb import limits
from stream_nb.kernels.streams import MISSING, NAME_END, VALUE_END

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_LETTER = rf"[[\p{{L}}\p{{N}}]--[{_UNSPACED}]]"
_TOKEN = regex.compile(
    rf"""
      {_LETTER} [{_LETTER}\p{{M}}]*          # a run of letters, marks and digits
    | [\p{{L}}\p{{N}}] \p{{M}}*              # one character of a script without spaces
    | \p{{Regional_Indicator}}{{2}}          # a flag
    | [\p{{Extended_Pictographic}}\p{{Sc}}]  # an emoji or a currency sign
    """,
    regex.VERBOSE | regex.VERSION1,
)


class Tokenizer:
    def __init__(self, *, fold: bool, mask: Collection[str], html: bool) -> None:
        self.fold, self.mask, self.html = fold, frozenset(mask), html

    def stream(self, texts: Sequence[str | None]) -> NDArray[np.uint8]:
        """Give a name stream of each text's tokens. None is a missing text."""
        stream = bytearray()
        for text in texts:
            for token in self.tokens(text or ""):
                stream += token.encode() + bytes([NAME_END])
            stream.append(MISSING if text is None else VALUE_END)
        return np.frombuffer(stream, np.uint8)

    def tokens(self, text: str) -> list[str]:
        found = _TOKEN.findall(unicodedata.normalize("NFKC", text).casefold())
        return [token for token in found if len(token) <= limits.TOKEN_LENGTH]

    def pieces(self, text: str) -> Iterator[tuple[str, list[str]]]:
        """Cut a text, as it was written, into pieces, each with the tokens that it gives."""
        done = 0
        for match in _TOKEN.finditer(text):
            if done < match.start():
                yield text[done : match.start()], []
            yield match[0], self.tokens(match[0])
            done = match.end()
        if done < len(text):
            yield text[done:], []
