"""Under `scope`, each tenant has classes, ids and counts of its own within one model.

A scope's classes and ids are *qualified* by its name, as in `acme:billing` and `acme:17`. So the
ledger and the store treat them as any others, and sorting keeps a scope's classes together.
docs/architecture.md tells how scoring, windows and erasure keep scopes apart.
"""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar
from urllib.parse import unquote

import numpy as np

from stream_nb.counts.delta import stream_of
from stream_nb.counts.table import escaped
from stream_nb.kernels.keys import hash_names
from stream_nb.kernels.types import Ints

V = TypeVar("V")


def qualified(scope: str | None, name: str) -> str:
    """Spell a class or an id as a model keeps it.

    >>> qualified("acme", "a:b"), qualified("eu:acme", "b"), qualified(None, "b")
    ('acme:a:b', 'eu%3Aacme:b', 'b')
    """
    return f"{escaped(scope)}:{name}" if scope else name


def all_qualified(scopes: Sequence[str], names: Sequence[Any]) -> list[Any]:
    """Do the same for many, of which some may be None."""
    if all(names) and escaped(joined := "".join(scopes)) == joined:
        return list(map(":".join, zip(scopes, names, strict=True)))
    return [name and qualified(scope, name) for scope, name in zip(scopes, names, strict=True)]


def unqualified(name: str) -> tuple[str, str]:
    """Give the scope, and the name as that scope knows it."""
    scope, _, own = name.partition(":")
    return unquote(scope) if "%" in scope else scope, own


def scope_name(name: str) -> str:
    return unqualified(name)[0]


def own_name(name: str) -> str:
    return name.partition(":")[2]


def hashed(names: Sequence[str]) -> Ints:
    """Give the 64 bits that stand for each scope, id or class where the store does not spell it."""
    return hash_names(np.frombuffer(stream_of(names), np.uint8), len(names))


def within(scope: str, by_class: Mapping[str, V]) -> dict[str, V]:
    """Give one scope's part of a table of classes, under its own names."""
    prefix = qualified(scope, "")
    return {name[len(prefix) :]: v for name, v in by_class.items() if name.startswith(prefix)}


def names_within(scope: str, ordered: Sequence[str]) -> list[str]:
    """Do the same for sorted names, without reading the others."""
    prefix = qualified(scope, "")
    first, last = bisect_left(ordered, prefix), bisect_left(ordered, f"{prefix[:-1]};")
    return [name[len(prefix) :] for name in ordered[first:last]]
