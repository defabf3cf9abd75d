"""How well the model did on recent labels, judged before it learned them."""

from collections.abc import Sequence

import msgspec

from stream_nb.learning.lessons import Move
from stream_nb.model.quality import Outcome, Quality
from stream_nb.store import protocol
from stream_nb.store.protocol import QUALITY, Shelf, Store, Write
from stream_nb.store.replica import Replica

SHELF = Shelf(oldest=0, most_bytes=600_000)  # about 2,000 outcomes
SHARE = 16  # Judge one event in this many, but this many of each batch at least.


def judge(moves: Sequence[Move], replica: Replica, write: Write) -> None:
    """Add to a write the outcomes of a sample of its new events."""
    new = [move for move in moves if move.sign > 0 and move.first]
    sample = new[:: min(max(len(new) // SHARE, 1), SHARE)]
    outcomes = [Outcome(move.label, *move.lesson.served) for move in sample if move.lesson.served]
    unserved = [move for move in sample if not move.lesson.served]
    predictor = replica.predictor()
    if not predictor.untrained:
        predictions = predictor.predict([move.lesson.event for move in unserved], top=1)
        for move, prediction in zip(unserved, predictions, strict=True):
            outcomes.append(Outcome(move.label, prediction.label, prediction.confidence or 0.0))
    if outcomes:
        batch, at = protocol.new_stamp(), protocol.now()
        write.shelves[QUALITY] = SHELF
        write.put[QUALITY] = {
            f"{batch}-{place}": protocol.shelved(msgspec.json.encode(outcome).decode(), at)
            for place, outcome in enumerate(outcomes)
        }


def recent(store: Store) -> Quality | None:
    stored, decoder = protocol.read_all(store, QUALITY), msgspec.json.Decoder(Outcome)
    outcomes = [protocol.from_shelf(QUALITY, value, decoder) for value in stored.values()]
    return Quality.of(outcomes) if outcomes else None
