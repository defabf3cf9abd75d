"""Scored events, kept for labels that carry only an id."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

import msgspec
from msgspec import Struct

from stream_nb.errors import NoModel
from stream_nb.spec import Spec, milliseconds
from stream_nb.store import protocol
from stream_nb.store.protocol import REMEMBERED, Shelf, Store, Write
from stream_nb.store.replica import META

ENTRIES_PER_WRITE = 2000


class Remembered(Struct, array_like=True):
    event: dict[str, Any]  # only the spec's fields and the id
    served: tuple[str | None, float] | None  # the prediction's label and confidence

    def text(self) -> str:
        return protocol.shelved(msgspec.json.encode(self).decode(), protocol.now())


def shelf(spec: Spec) -> Shelf:
    """Give the limits on remembered events. Without `remember`, none stay."""
    keep = milliseconds(spec.remember) if spec.remember else 0
    return Shelf(protocol.now() - keep, int(spec.remember_mb * 1e6))


def remember(store: Store, spec: Spec, texts: Mapping[str, str]) -> None:
    """Store events by id, as `Remembered.text` gives them. Repeating this is harmless."""
    entries = iter(texts.items())
    while page := dict(islice(entries, ENTRIES_PER_WRITE)):
        exists = store.read({META: ["epoch"]})
        if not exists[META]["epoch"]:
            raise NoModel(f"there is no model {store.name!r} to remember events for")
        shelves = {REMEMBERED: shelf(spec)}
        store.write(Write(exists, put={REMEMBERED: {**page}}, shelves=shelves, versioned=False))


def recall(store: Store, spec: Spec, ids: Sequence[str]) -> dict[str, Remembered]:
    oldest, decoder, found = shelf(spec).oldest, msgspec.json.Decoder(Remembered), {}
    for id, text in store.read({REMEMBERED: ids})[REMEMBERED].items():
        if text:
            remembered = protocol.from_shelf(REMEMBERED, text, decoder)
            if protocol.shelved_at(text) >= oldest:
                found[id] = remembered
    return found
