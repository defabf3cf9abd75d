"""Decode the records of a labels topic for a command, as a learner would."""

from collections.abc import Iterable, Iterator
from typing import Any

from stream_nb.batching import batches
from stream_nb.serde import Decoder
from stream_nb.spec import Spec
from stream_nb.transport.protocol import Record


def decoded(
    records: Iterable[Record], decoder: Decoder, spec: Spec
) -> Iterator[tuple[Record, dict[str, Any] | None]]:
    """Pair each record with its event, or with None if it is refused. Leave out those with none."""
    for batch in batches(records, lambda record: len(record.value or b"")):
        for record, data in zip(batch, decoder.decode(batch, spec, True), strict=True):
            if data is None and record.value is None:
                # A learner takes a tombstone as a retraction, unless it has just read its delete.
                [data] = decoder.decode([record], spec, True)
            if data is not None:
                yield record, data if isinstance(data, dict) else None
