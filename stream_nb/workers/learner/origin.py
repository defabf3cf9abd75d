"""Where a label came from, which decides between two labels of one event."""

from stream_nb.kernels import ledger
from stream_nb.learning.labels import Labelled
from stream_nb.transport.protocol import Headers, Record
from stream_nb.workers.headers import (
    BACKFILL,
    CANCEL,
    FIRST_PLACE,
    HANDPICKED,
    RESET,
    RESTORE,
    UNDO,
    first_place,
)

ACTIONS = {CANCEL: ledger.CANCEL, RESET: ledger.RESET, RESTORE: ledger.RESTORE}


def backfill_headers(run: int) -> Headers:
    return [(BACKFILL, b"%d" % run)]


def note_origin(labelled: Labelled, record: Record) -> Labelled:
    labelled.record, labelled.topic, labelled.timestamp = record, record.topic, record.timestamp
    labelled.partition, labelled.offset = record.partition, record.offset
    for name, value in record.headers:
        if name == BACKFILL:
            is_number = value and value.isdigit() and len(value) <= 16
            labelled.backfill, labelled.run = True, int(value) if value and is_number else 1
        elif name == HANDPICKED:
            labelled.handpicked = True
        elif name == FIRST_PLACE:
            labelled.timestamp, labelled.partition, labelled.offset = first_place(record)
        elif name == UNDO:
            labelled.action = ACTIONS.get(value or b"", ledger.LEARN)
    return labelled
