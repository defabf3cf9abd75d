"""Lets kafka-python pass a transaction's marker that compaction has emptied.

Brokers keep the bare batch, to remember its producer. The client expects a record in it and raises
`RuntimeError`, so one such batch would stop every worker that came to it.
"""

from typing import Any

from kafka.consumer.fetcher import Fetcher


def _contains_abort_marker(_records: Any, batch: Any) -> bool:
    marker = next(batch, None) if batch.is_control_batch else None
    return marker is not None and bool(marker.abort)


def tolerate_empty_markers() -> None:
    Fetcher.PartitionRecords._contains_abort_marker = _contains_abort_marker
