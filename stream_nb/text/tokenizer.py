"""Split texts into tokens. docs/text.md gives the rules."""

from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise

import regex

from stream_nb import limits
from stream_nb.kernels.masks import MASKED_CUT
from stream_nb.kernels.spelling import CUT, PADDING, Bytes, survey
from stream_nb.kernels.streams import MISSING, NAME_END, VALUE_END
from stream_nb.kernels.tokens import tokenize
from stream_nb.text import markup
from stream_nb.text.alphabet import alphabet
from stream_nb.text.characters import INVISIBLE, SPACED

_MISSING, _NAME_END, _VALUE_END = (bytes([byte]) for byte in (MISSING, NAME_END, VALUE_END))
_CUT, _MASKED_CUT = bytes([CUT]), bytes([MASKED_CUT])
_PADDING = PADDING.decode()

# A stretch of text as it was written, at whose edges no token can go on. It may give several.
_ATTACHED = rf"[\p{{M}}{INVISIBLE}\uff9e\uff9f\u0e33\u0eb3]"
_BECOMES_LETTER = r"[[[\p{So}\p{Sc}]&&\p{NFKC_Quick_Check=No}]\U0001f150-\U0001f189\u0345]"
_PIECE = regex.compile(
    rf"""
      [{SPACED}{_BECOMES_LETTER}] [{SPACED}{_BECOMES_LETTER}{_ATTACHED}]*
    | \p{{Regional_Indicator}} {_ATTACHED}* \p{{Regional_Indicator}}?
    | [\p{{L}}\p{{N}}\p{{Extended_Pictographic}}\p{{Sc}}] {_ATTACHED}*
    """,
    regex.V1 | regex.VERBOSE,
)


class Tokenizer:
    """Splits texts by one field's rules. `mask` may hold "email" and "number".

    >>> Tokenizer(fold=True, mask=["number"], html=False).tokens("WIN £100: call 020 7946 0018")
    ['win', '£', '100', 'call', '<number:11>']
    """

    def __init__(self, *, fold: bool, mask: Collection[str], html: bool) -> None:
        self._alphabet = alphabet(fold)
        self._addresses, self._numbers, self._html = "email" in mask, "number" in mask, html

    def stream(self, texts: Sequence[str | None]) -> Bytes:
        """Give a name stream of each text's tokens. None is a missing text."""
        if self._html:
            texts = [text and markup.shown(text) for text in texts]
        try:
            if "".join(texts).isascii():  # type: ignore[arg-type]
                joined = chr(VALUE_END).join([*texts, _PADDING]).encode("latin-1")  # type: ignore[list-item]
                return self._tokenize(joined, len(joined))
        except TypeError:  # A text is missing.
            pass
        encoded = [_MISSING if text is None else text.encode("utf-8", "replace") for text in texts]
        encoded.append(PADDING)
        joined = _VALUE_END.join(encoded)
        size, entangled = self._survey(joined)
        if entangled:
            for number in entangled:
                encoded[number] = self._alphabet.normalize(encoded[number].decode()).encode()
            joined = _VALUE_END.join(encoded)
            size, _ = self._survey(joined)
        return self._tokenize(joined, size)

    def tokens(self, text: str) -> list[str]:
        return _names(self.stream([text])[:-1].tobytes())

    def pieces(self, text: str) -> Iterator[tuple[str, list[str]]]:
        """Cut a text, as it was written, into pieces, each with the tokens that it gives."""
        shown = (markup.shown(text) if self._html else text).encode("utf-8", "replace").decode()
        edges = [edge for piece in _PIECE.finditer(shown) for edge in piece.span()]
        # Masks and look-alikes depend on context, so the text is read whole, with the cuts in it.
        cut = _CUT.decode(errors="surrogateescape")
        whole = cut.join(shown[start:end] for start, end in pairwise([0, *edges, len(shown)]))
        joined = self._alphabet.normalize(whole).encode(errors="surrogateescape")
        joined += _VALUE_END + PADDING
        stream = self._tokenize(joined, self._survey(joined)[0])[:-1].tobytes()

        if self._html:  # Starts and ends alternate.
            origins = list(markup.origins(text))
            edges = [origins[edge - i % 2][i % 2] for i, edge in enumerate(edges)]
        ends, start, passed = [*edges, len(text)], 0, -1
        for part in stream.split(_CUT):
            passed += 1 + part.count(_MASKED_CUT)
            end = max(start, ends[passed])
            tokens = _names(part.replace(_MASKED_CUT, b""))
            if start < end or tokens:
                yield text[start:end], tokens
            start = end

    def _survey(self, joined: bytes) -> tuple[int, list[int]]:
        """Have the table cover these texts. Give their size, and those it cannot spell alone."""
        size, unknown, entangled = survey(joined, self._alphabet.entries)
        if len(unknown):
            self._alphabet.learn(set(unknown.tolist()))
            return self._survey(joined)
        return size, entangled.tolist()

    def _tokenize(self, joined: bytes, size: int) -> Bytes:
        entries, cells = self._alphabet.entries, self._alphabet.cells
        longest = limits.TOKEN_LENGTH
        return tokenize(joined, size, entries, cells, self._addresses, self._numbers, longest)


def _names(stream: bytes) -> list[str]:
    return stream.replace(_NAME_END, b" ").decode().split(" ")[:-1]
