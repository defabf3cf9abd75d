"""The `tokens` field: a list of tokens, or a map of token to count, taken as they are."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from stream_nb import limits
from stream_nb.counts import Table
from stream_nb.errors import BadEvent, Reason
from stream_nb.fields.counted import Words
from stream_nb.fields.field import Field, Stream
from stream_nb.fields.values import as_name, is_blank, is_number, kind, plain
from stream_nb.kernels.streams import MISSING, NAME_END, TIMES, VALUE_END
from stream_nb.variants import Variant

_COUNTED_NAME = b"%%s%c%%d%c" % (TIMES, NAME_END)
_MISSING, _VALUE_END = bytes([MISSING]), bytes([VALUE_END])


class Tokens(Field, tag="tokens", frozen=True):
    evidence = Words

    def read(self, value: Any) -> dict[str, int] | None:
        if is_blank(value):
            return None
        if not isinstance(value, list | tuple | Mapping | np.ndarray):
            raise BadEvent(Reason.BAD_FIELD, f"is {kind(value)}, not a list or a map of tokens")
        check_number_of_tokens(len(value))
        counts: Counter[str] = Counter()
        given = value.items() if isinstance(value, Mapping) else ((token, 1) for token in value)
        for token, count in given:
            is_in_range = is_number(count) and 0 <= plain(count) <= limits.TOKEN_COUNT
            if not is_in_range or count % 1:
                whole = f"a whole number from 0 to {limits.TOKEN_COUNT:,}"
                raise BadEvent(Reason.BAD_FIELD, f"has a count that is not {whole}")
            try:
                counts[as_name(token)] += 0 if is_blank(token) else int(count)
            except BadEvent as error:
                raise BadEvent(error.reason, f"has a token that {error}") from None
        return {t: n for t, n in sorted(counts.items()) if n and len(t) <= limits.TOKEN_LENGTH}

    def tables(self, name: str, variant: Variant) -> list[Table]:
        return [Words.table(name, variant)]

    def streams(self, values: Sequence[Any]) -> Iterable[Stream]:
        parts = []
        for counts in values:
            parts += [_COUNTED_NAME % (token.encode(), n) for token, n in (counts or {}).items()]
            parts.append(_MISSING if counts is None else _VALUE_END)
        return (b"".join(parts),)


def check_number_of_tokens(count: int) -> None:
    if count > limits.TOKENS_PER_EVENT:
        raise BadEvent(Reason.TOO_LARGE, f"has more than {limits.TOKENS_PER_EVENT:,} tokens")
