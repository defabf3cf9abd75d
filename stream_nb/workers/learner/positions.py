"""Compare the positions that a model has stored with the topics that they point into."""

import logging
import re

from stream_nb.errors import Conflict, Gap, StreamNBError
from stream_nb.store.protocol import OFFSETS, TOPICS, Store, Values, Write, read_all
from stream_nb.store.replica import META
from stream_nb.transport import protocol

log = logging.getLogger(__name__)

DELETED_TOPICS = "deleted-topics"  # the id that a topic had before it was recreated -> its name
LEADER_EPOCHS = "leader-epochs"  # <topic>:<partition> -> <offset>:<leader epoch>
ZERO_ID = "A" * 22  # was stored for a topic on a broker that has no topic ids


def stored_positions(store: Store) -> protocol.Positions:
    stored = read_all(store, OFFSETS)
    for name, offset in stored.items():
        if not re.fullmatch(r"0|[1-9][0-9]{0,18}", offset):
            raise StreamNBError(
                f"the model's `{OFFSETS}` holds something other than an offset under {name!r}. "
                f"Repair it in {store.address}, or restore a backup with "
                "`stream-nb import --overwrite`."
            )
    epochs = read_all(store, LEADER_EPOCHS)
    return {name: _with_epoch(offset, epochs.get(name, "")) for name, offset in stored.items()}


def _with_epoch(offset: str, entry: str) -> int:
    """An entry repeats its offset, so that it lapses when the offset is set by hand."""
    epoch = re.fullmatch(rf"{offset}:([0-9]{{1,9}})", entry)
    return protocol.Offset(int(offset), int(epoch[1]) if epoch else None)


def _epoch_entry(offset: int | None) -> str | None:
    epoch = protocol.leader_epoch(offset)
    return None if epoch == protocol.NO_EPOCH else f"{offset}:{epoch}"


class PositionKeeper:
    def __init__(self, store: Store, source: protocol.Source, *, skip_gap: bool) -> None:
        self._store, self._source, self._skip_gap = store, source, skip_gap

    def ends(self) -> protocol.Positions:
        return self._source.ends()

    def behind(self, ends: protocol.Positions) -> list[str]:
        """Name the partitions that are not learned up to these ends, by any learner."""
        stored = stored_positions(self._store) if ends else {}
        return [name for name, end in ends.items() if stored.get(name, 0) < end]

    def reached(self, ends: protocol.Positions) -> bool:
        """Tell whether these ends are learned. A file has none, so it must be read through."""
        return not self.behind(ends) if ends else self._source.caught_up()

    def moving(self, batch: protocol.Batch) -> Write:
        """Give the write that moves past a batch, if its topics and start are the stored ones."""
        start, end = (
            {name: None if offset is None else str(offset) for name, offset in positions.items()}
            for positions in (batch.start, batch.end)
        )
        put: Values = {OFFSETS: end}
        if epochs := {n: entry for n, at in batch.end.items() if (entry := _epoch_entry(at))}:
            put[LEADER_EPOCHS] = {**epochs}
        ids = {topic: id for topic, id in self._source.topic_ids().items() if id}
        return Write({OFFSETS: start, TOPICS: {**ids}}, put=put)

    def check_topics(self, epoch: str) -> bool:
        """Refuse offsets into a topic that was since recreated. Tell whether any were dropped."""
        ids = self._source.topic_ids()
        stored = self._store.read({TOPICS: list(ids)})[TOPICS] if ids else {}
        changed = [topic for topic, id in ids.items() if id and stored[topic] != id]
        recreated = [topic for topic in changed if stored[topic] not in (None, ZERO_ID)]
        if recreated and not self._skip_gap:
            raise Gap(
                f"the topic {recreated[0]} was deleted and recreated since this model read it, so "
                "the stored offsets mean nothing. Start once with --skip-gap to keep the counts "
                "and read the new topic from its oldest record."
            )
        deleted = read_all(self._store, DELETED_TOPICS) if recreated else {}
        if any(ids[topic] in deleted for topic in recreated):
            raise Conflict("another learner has gone on to a topic that this one has yet to see")
        if changed:
            obsolete = [
                n for n in read_all(self._store, OFFSETS) if n.rpartition(":")[0] in recreated
            ]
            put: Values = {
                TOPICS: {topic: ids[topic] for topic in changed},
                DELETED_TOPICS: {str(stored[topic]): topic for topic in recreated},
                OFFSETS: dict.fromkeys(obsolete),
                LEADER_EPOCHS: dict.fromkeys(obsolete),
            }
            self._store.write(Write({META: {"epoch": epoch}, TOPICS: stored}, put=put))
        for topic in recreated:
            log.warning("the topic %s was recreated; reading it from its oldest record", topic)
        return bool(recreated)
