"""Scored events, kept for labels that carry only an id."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from msgspec import Struct

from stream_nb.spec import Spec, milliseconds
from stream_nb.store.protocol import Store
from stream_nb.store.retention import Retention, stamped, stamped_at, unstamped
from stream_nb.store.schema import REMEMBERED, damaged


class Remembered(Struct, array_like=True):
    event: dict[str, Any]  # only the spec's fields and the id
    served: tuple[str | None, float] | None  # the prediction's label and confidence

    def text(self, now: int) -> str:
        return stamped(msgspec.json.encode(self).decode(), now)


def retention(spec: Spec, now: int) -> Retention:
    """Give the limits on remembered events. Without `remember`, none stay."""
    keep = milliseconds(spec.remember) if spec.remember else 0
    return Retention(now - keep, int(spec.remember_mb * 1e6))


def remember(store: Store, spec: Spec, texts: Mapping[str, str], now: int) -> None:
    """Store events by id, as `Remembered.text` gives them. Repeating this is harmless."""
    store.remember(texts, retention(spec, now))


def recall(store: Store, spec: Spec, ids: Sequence[str], now: int) -> dict[str, Remembered]:
    oldest, decoder, found = retention(spec, now).oldest, msgspec.json.Decoder(Remembered), {}
    for id, text in store.recall(ids).items():
        try:
            if stamped_at(text) >= oldest:
                found[id] = decoder.decode(unstamped(text))
        except ValueError:
            raise damaged(REMEMBERED) from None
    return found
