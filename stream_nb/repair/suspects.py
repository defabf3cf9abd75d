"""Find the learned labels that are likeliest to be mistakes.

Each event is scored with its own counts left out, so its label cannot vouch for itself. It is a
*suspect* if another class then comes out ahead, and the further ahead, the likelier a mistake.
"""

import heapq
from collections.abc import Iterable, Iterator
from contextlib import closing
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from stream_nb.batching import batches, size_of
from stream_nb.counts.scopes import own_name
from stream_nb.errors import StreamNBError
from stream_nb.fields.tag_sets import spelled, tags_of
from stream_nb.kernels.types import Floats
from stream_nb.learning.labels import Labelled
from stream_nb.model.scores import Scores
from stream_nb.repair.labels_topic import decoded, latest_records
from stream_nb.repair.leave_one_out import LeaveOneOut
from stream_nb.serde import Decoder
from stream_nb.serde.codecs import encode_json
from stream_nb.store.protocol import Store
from stream_nb.transport.kafka import Kafka
from stream_nb.workers.router import REVIEW_KEY


class Suspect(Struct, omit_defaults=True):
    id: str | None
    label: str | list[str]
    guess: str | list[str]
    confidence: float  # in the guess
    event: dict[str, Any] | None = None  # for one that has no id to find it by
    scope: str | None = None


class Found(NamedTuple):
    lead: float  # of the guess over the label, in log-odds
    suspect: Suspect
    labelled: Labelled


class Search:
    """Keeps the `most` likeliest mistakes among the labels that it is given. It writes nothing."""

    def __init__(self, store: Store, most: int, scope: str | None = None) -> None:
        self._model, self._most, self._scope = LeaveOneOut(store), most, scope
        self.spec = self._model.spec
        if not self.spec.formula.reversible:
            raise StreamNBError(f"{self.spec.variant} cannot leave an event out of its weights")
        self.found: list[Found] = []  # likeliest first
        self.read = self.tested = 0

    def in_rows(self, rows: Iterable[dict[str, Any]]) -> None:
        self._test(map(self._model.read, rows))

    def in_topic(self, brokers: Kafka, topic: str, decoder: Decoder, last: int) -> None:
        events = decoded(latest_records(brokers, [topic], last), decoder, self.spec)
        self._test(self._model.read(data, record) for record, data in events if data)

    def send_for_review(self, brokers: Kafka, topic: str) -> int:
        """Send and count those that an answer would correct. Any other would count twice."""
        sent = [found for found in self.found if self._can_correct(found.labelled)]
        brokers.create_topic(topic)
        with closing(brokers.sink()) as sink:
            for _, suspect, labelled in sent:
                guess, label = map(self.spec.read_label, (suspect.guess, suspect.label))
                doubt: dict[str, Any] = {
                    "label": None,
                    "log_posteriors": {},
                    "guess": guess,
                    "suspect": label,
                }
                doubt["confidence"] = suspect.confidence
                value = encode_json({**(labelled.details.cells or {}), REVIEW_KEY: doubt})
                sink.send(topic, str(suspect.id).encode(), value, ())
            sink.flush()
        return len(sent)

    def _can_correct(self, labelled: Labelled) -> bool:
        return bool(labelled.key(self.spec)) and not labelled.details.bare

    def _test(self, given: Iterable[Labelled | None]) -> None:
        wanted = (each for each in given if each and self._scope in (None, each.event.scope))
        for batch in batches(wanted, lambda each: size_of(each.event.content)):
            self.read += len(batch)
            by_event = {  # An event is one suspect, however often its label came.
                found.labelled.key(self.spec) or id(found): found
                for found in (*self.found, *self._suspects(batch))
            }
            self.found = heapq.nlargest(self._most, by_event.values(), key=attrgetter("lead"))

    def _suspects(self, batch: list[Labelled]) -> Iterator[Found]:
        predictor, spec = self._model.predictor, self.spec
        if isinstance(spec.window, int):  # Only the ledger knows what is still in the window.
            batch = [labelled for labelled in batch if labelled.key(spec)]
        for tests, scores in self._model.scored(batch):
            chances = predictor.probabilities(scores)
            rival = _rival_tags if spec.multilabel else _rival_class
            for row, (i, test) in enumerate(tests.items()):
                labelled = batch[i]
                if not (label := test.counted_in) or label != labelled.label:
                    continue  # It was never learned, or has been corrected or has expired since.
                self.tested += 1
                id, scope = labelled.event.id, labelled.event.scope
                if scope:
                    id, label = id and own_name(id), own_name(label)
                guess, lead, confidence = rival(label, scores, row, chances[row])
                if lead > 0 and scores.known[row, 0]:
                    event = None if id else dict(labelled.details.cells or {})
                    said = spec.as_written(label), spec.as_written(guess)
                    yield Found(lead, Suspect(id, *said, confidence, event, scope), labelled)


def _rival_class(label: str, scores: Scores, row: int, chances: Floats) -> tuple[str, float, float]:
    """Give an event's best class, its lead over the label, and its chance."""
    joint, best = scores.joint[row], int(scores.best[row])
    lead = (joint[best] - joint[scores.classes.index(label)]) * scores.scale[row]
    return scores.classes[best], lead, float(chances[best])


def _rival_tags(label: str, scores: Scores, row: int, chances: Floats) -> tuple[str, float, float]:
    """Do the same for the label with one tag added or removed: whichever is likeliest wrong."""
    tags = set(tags_of(label))
    has = np.array([tag in tags for tag in scores.classes])
    leads = np.where(has, -scores.joint[row], scores.joint[row])
    worst = int(leads.argmax())
    chance = float(1 - chances[worst] if has[worst] else chances[worst])
    return spelled(tags ^ {scores.classes[worst]}), leads[worst], chance
