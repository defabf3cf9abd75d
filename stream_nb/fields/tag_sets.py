"""Under `multilabel` a label is a set of tags, and each set that occurs is one class of the model.

A set is spelled as a sorted JSON array, such as `["corn","wheat"]`, or `[]`. So the ledger, the
window, the sample and the store treat it as any other label. A tag's counts are the sums over the
sets that hold it, which is also why two tags can be merged exactly: an event with both counts once.
"""

import ast
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
from msgspec import DecodeError, json

from stream_nb import limits
from stream_nb.errors import BadEvent, Reason
from stream_nb.fields.values import as_label, is_blank, too_long

LONGEST_TEXT = limits.TAGS_PER_EVENT * (limits.NAME_LENGTH + 4)

_decode = json.Decoder(tuple[str, ...]).decode


def as_tags(value: object, separator: str | None = None) -> str:
    """Give the one spelling of a label that is a set.

    >>> as_tags(["b", "a", "b"]), as_tags("b; a;", ";"), as_tags("['b', 1]"), as_tags([])
    ('["a","b"]', '["a","b"]', '["1","b"]', '[]')
    """
    return spelled(map(as_label, listed(value, separator)))


def listed(value: object, separator: str | None = None) -> list[Any]:
    """Give a label's tags as they came. Only a list, or a text with a `separator`, can be empty."""
    if isinstance(value, str):
        value = _split(value, separator)
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, Mapping):  # as river has it
        if not all(isinstance(has, bool | np.bool_) or has in (0, 1) for has in value.values()):
            raise BadEvent(Reason.BAD_LABEL, "the label maps a tag to neither true nor false")
        value = [tag for tag, has in value.items() if has]
    if not isinstance(value, list | tuple | set | frozenset):
        if is_blank(value) or (isinstance(value, str) and not value.strip()):
            how = "[], or an empty text under `label_separator`"
            raise BadEvent(
                Reason.NO_LABEL, f"the label is missing; an event with no tags has {how}"
            )
        return [value]
    if len(value) > limits.TAGS_PER_EVENT:
        raise BadEvent(Reason.TOO_LARGE, f"the label has over {limits.TAGS_PER_EVENT} tags")
    return [tag for tag in value if not (is_blank(tag) or (type(tag) is str and not tag.strip()))]


def _split(text: str, separator: str | None) -> object:
    """A table's cell may hold a list as JSON or Python writes it."""
    if len(text := text.strip()) > LONGEST_TEXT:
        raise too_long("label", LONGEST_TEXT)
    if text.startswith("[") and text.endswith("]"):
        with suppress(ValueError, RecursionError):
            return json.decode(text)
        if text[1] in "'\"":
            try:
                if "' '" not in text and "'\n" not in text:  # Python would join NumPy's items.
                    with warnings.catch_warnings(action="ignore"):
                        return ast.literal_eval(text)
            except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
                pass
            raise BadEvent(Reason.BAD_LABEL, "the label is not a list with commas between its tags")
    return text.split(separator) if separator else text


def spelled(tags: Iterable[str]) -> str:
    return json.encode(sorted(set(tags))).decode()


@lru_cache(4 * limits.CLASSES)
def tags_of(label: str) -> tuple[str, ...]:
    """A set that is qualified by its scope, which is never JSON, gives qualified tags.

    >>> tags_of('["a:b"]'), tags_of('acme:["a","b"]'), tags_of('["a:[","]')
    (('a:b',), ('acme:a', 'acme:b'), ('["a:,',))
    """
    with suppress(DecodeError):
        return _decode(label)
    scope, _, own = label.partition(":")
    return tuple(f"{scope}:{tag}" for tag in _decode(own))


def by_tag(events: Mapping[str, int]) -> dict[str, int]:
    """Turn the events of each set into those of each tag, in the order of their names."""
    summed = Counter[str]()
    for label, count in events.items():
        for tag in tags_of(label):
            summed[tag] += count
    return dict(sorted(summed.items()))


def relabelled(label: str, names: Mapping[str, str | bool]) -> str:
    """Rename some of a set's tags. One that leads to False or "" is left out."""
    return spelled(str(new) for tag in tags_of(label) if (new := names.get(tag, tag)))
