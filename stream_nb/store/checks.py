"""Check stored text before it is believed. Each `ValueError` starts with a table's name."""

import json
from collections.abc import Mapping
from typing import Literal

from stream_nb.model.tables import Tables
from stream_nb.store import cells as names
from stream_nb.store.protocol import SHELVES, TIME_DIGITS, Snapshot
from stream_nb.store.replica import META, check_format, fault_in, stored_spec

LARGEST = 2**53 - 1  # Lua's numbers are exact up to here.
RESERVED = {"tables", "sizes", "changes", "absent", *(f"{shelf}:by-age" for shelf in SHELVES)}


def counts_of(table: str, values: Mapping[str, str | Literal[False]]) -> dict[str, int]:
    """Read one of the model's own tables. False is a count that was deleted."""
    least = -LARGEST if table.startswith("weights:") else 0
    try:
        numbers = list(map(int, values.values()))
        if least <= min(numbers, default=0) and max(numbers, default=0) <= LARGEST:
            return dict(zip(values, numbers, strict=True))
    except ValueError:
        pass
    name = next(name for name, text in values.items() if not _is_count(text, least))
    raise ValueError(f"{table} holds something other than a count under {json.dumps(name)}")


def check_snapshot(snapshot: Snapshot) -> None:
    """Refuse what could not be opened, before it replaces a model that can."""
    meta = snapshot.get(META, {})
    if fault := fault_in(meta):
        raise ValueError(f"{META} {fault}")
    check_format(meta.get("format"))
    tables = Tables(stored_spec(meta["spec"]))
    for table, values in snapshot.items():
        is_foreign = table.startswith(names.PER_FEATURE) and not tables.holds(table)
        if is_foreign or table in RESERVED:
            raise ValueError(f"{table} is not a table of this model")
        if table.startswith(names.MODEL_TABLES):
            counts_of(table, values)
        elif table in SHELVES and not all(v[:TIME_DIGITS].isdecimal() for v in values.values()):
            raise ValueError(f"{table} holds an entry with no time")


def _is_count(text: str | Literal[False], least: int) -> bool:
    try:
        return least <= int(text) <= LARGEST
    except ValueError:
        return False
