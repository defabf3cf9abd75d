"""What the `totals` table says of the counts, so that a reader need not read or trust them all.

For each table of counts it holds `<entries> <sum>`. A load compares those with what it finds, which
shows an edit by hand. With the other fields, a command can read just part of a large model.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

import msgspec

from stream_nb.model.features import top_features
from stream_nb.model.fit.calibration import Fit
from stream_nb.model.floods import FloodGuard
from stream_nb.model.tables import Tables
from stream_nb.store.schema import holds_counts

POSITION = b"feed"  # the position, in the change stream, of the commit that wrote the totals
FEATURES = b"features"  # `Tables.summary`: with it, some features score as in the whole model
TOP = b"top"  # each class's strongest features, as a writer last found them
DISCOUNTS = b"discounts"  # `FloodGuard.stored`, as a writer last found them
TOP_FEATURES = 6
LARGE = 300_000  # counts. A smaller model loads quickly, and only a whole load notices every edit.


class Total(NamedTuple):
    entries: int = 0
    sum: int = 0

    @classmethod
    def parse(cls, stored: bytes | None) -> "Total":
        """An unreadable total is taken as zero, which differs from any table that exists."""
        with suppress(ValueError):
            entries, total = map(int, (stored or b"").split())
            return cls(entries, total)
        return cls()


def stored(
    totals: Mapping[str, tuple[int, int]], summary: list[int] | None, position: int
) -> dict[bytes, bytes | None]:
    """Spell some tables' totals. Those of an empty table are deleted."""
    spelled = {t.encode(): b"%d %d" % total if total[0] else None for t, total in totals.items()}
    if summary is not None:
        spelled[FEATURES] = msgspec.json.encode(summary)
    return spelled | {POSITION: b"%d" % position}


def of(tables: Tables, fit: Fit | None, position: int = 0) -> dict[bytes, bytes | None]:
    return (
        stored(tables.totals(), tables.summary(), position) | top(tables) | discounts(tables, fit)
    )


def top(tables: Tables) -> dict[bytes, bytes | None]:
    """Spell a large model's top features, which takes a pass over it."""
    if not _is_read_in_part(tables):
        return {TOP: None}
    return {TOP: msgspec.json.encode(top_features(tables, TOP_FEATURES))}


def discounts(tables: Tables, fit: Fit | None) -> dict[bytes, bytes | None]:
    """Spell how a large model's floods are read."""
    if not _is_read_in_part(tables):
        return {DISCOUNTS: None}
    guard = FloodGuard(tables, fit.weights.tolerance if fit and fit.weights else None)
    return {DISCOUNTS: msgspec.json.encode(guard.stored())}


def _is_read_in_part(tables: Tables) -> bool:
    """Not under `scope`: summaries are stored outside commits, so could outlast an erasure."""
    return tables.size >= LARGE and not tables.is_scoped


def features(stored: Mapping[bytes, bytes]) -> int:
    with suppress(ValueError):
        return sum(msgspec.json.decode(stored.get(FEATURES, b""), type=list[int]))
    return 0


def parse(stored: Mapping[bytes, bytes | None]) -> dict[str, Total]:
    named = ((name.decode(errors="replace"), value) for name, value in stored.items())
    return {table: Total.parse(value) for table, value in named if holds_counts(table)}
