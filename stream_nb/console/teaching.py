"""Keep the events that wait and the latest answers, as a `Channel` and the model move them on.

The page holds each answer until `teach` has returned, and sends it again after any failure that may
pass. So `teach` takes the same answer twice without counting it twice.
"""

import logging
import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from typing import Self

import msgspec
from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import replace

from stream_nb.api.model import LiveModel
from stream_nb.console import fence, review_queue
from stream_nb.console.answers import Answered, Answers, State, Verdicts, own_label
from stream_nb.console.channel import Channel
from stream_nb.console.guard import Refusal
from stream_nb.console.review_queue import Doubt, Item, Queued, ReviewQueue
from stream_nb.counts.scopes import qualified
from stream_nb.errors import BadEvent, NoModel, Reason, StreamNBError, Unavailable
from stream_nb.learning.labels import Labelled, LabelReader
from stream_nb.model.events import EventReader
from stream_nb.pacing import ThrottledLog, TimeBudget
from stream_nb.serde.codecs import check_size, decode, encode_json
from stream_nb.spec import Spec
from stream_nb.store.protocol import now
from stream_nb.store.schema import partition_key
from stream_nb.transport.protocol import Record
from stream_nb.workers.headers import HANDPICKED, undo_step

log = logging.getLogger(__name__)

RETRY_SECONDS = 1.0
TURN_SECONDS = 5.0  # that an answer waits for the one before it
READING_TIME = 0.2  # the share of the time that may go to reading, once the backlog is read
RANKING_TIME, RANKED_AT_ONCE = 0.2, 250
# For each scope. Answers that are not listed are held only until they are learned.
LISTED_ANSWERS, MOST_ANSWERS = 20, 1000
CONFIRMS = HANDPICKED, b"console, confirming"

AWAY = "Kafka, which carries the events and the answers, cannot be reached"
REFUSALS = {
    Reason.UNKNOWN_CLASS: "this model is set up not to take that class",
    Reason.NO_LABEL: "that is no name for a class",
}


class Answer(Struct, forbid_unknown_fields=True):
    event: str  # as JSON
    label: str | None  # Tags are a JSON array in it. None takes an earlier answer back.
    replaces: str | UnsetType | None = UNSET  # the label that the person knows it to have
    dismisses: bool = False  # The event leaves the list, and nothing is learned.

    @classmethod
    def read(cls, body: bytes) -> Self:
        try:
            return msgspec.json.decode(body, type=cls)
        except (ValueError, RecursionError) as error:
            raise Refusal(400, f"the answer cannot be read: {error}") from None

    def within(self, reader: EventReader, scope: str | None) -> Self:
        """Give it with an event that names this scope, as a typed one does not."""
        data = decode(self.event.encode())
        claimed = reader.claimed(data, scope)
        return self if claimed is data else replace(self, event=encode_json(claimed).decode())


class Receipt(Item, kw_only=True):
    state: State


class Review(Struct, kw_only=True):
    waiting: int = 0
    least_sure: list[Item] = []
    has_more: bool = False  # than are held
    unreadable: int = 0  # records that are no event of this model
    answers: list[Receipt] = []  # the latest, newest first, and all that were refused
    unlearned: int = 0  # answers that no learner has read yet
    is_ready: bool = False  # The channel has been read as far as it went at the start.
    problem: str | None = None


class Desk:
    """All that has been read under one spec, of all scopes or a `pinned` one. It does no I/O."""

    def __init__(
        self, answers: Answers, labels: str | None, dismissed: Iterable[str], pinned: str | None
    ) -> None:
        self.answers, self._labels, self._dismissed = answers, labels, set(dismissed)
        self.queue, self.answered = ReviewQueue(), dict[str, Answered]()  # oldest first
        self.is_ready, self._pinned, self._unreadable = False, pinned, Counter[str | None]()

    def take(self, records: Iterable[Record], *, is_ready: bool) -> None:
        for record in records:
            if record.topic == self._labels:
                with suppress(BadEvent):  # Learners report those.
                    self._take_label(record)
            else:
                self._take_event(record)
        self.queue.trim(only_bytes=not is_ready)  # Labels that are still to be read make room.
        newer = Counter[str | None]()
        for each in reversed(list(self.answered.values())):
            is_open = self.is_ready and each.state in ("sent", "refused")
            if newer[each.scope] < (MOST_ANSWERS if is_open else LISTED_ANSWERS):
                newer[each.scope] += 1
            else:
                del self.answered[each.key]
        self.is_ready = is_ready

    def note(self, answered: Answered, *, confirms: bool = False) -> None:
        """Take in an answer that is safe. An event whose label is taken back waits again."""
        key, labelled = answered.key, answered.labelled
        self.answered.pop(key, None)
        self.answered[key] = answered
        if answered.state == "dismissed":
            self._dismissed.add(key)
        else:
            self._dismissed.discard(key)
            self.answers.note(labelled, confirms=confirms)
        self.queue.note_turn(key)
        self.queue.discard(key)
        if self._waits(key, Doubt()):
            self.queue.add(Queued(key, answered.data, labelled.event, now(), Doubt()))

    def receipt(self, answered: Answered) -> Receipt:
        key, data, label = answered.key, answered.data, own_label(answered.labelled)
        values = review_queue.as_typed(data, self.answers.reader.events)
        return Receipt(
            key=key, event=data.decode(), values=values, label=label, state=answered.state
        )

    def answered_in(self, scope: str | None) -> list[Answered]:
        return [each for each in self.answered.values() if each.scope == scope]

    def review(self, scope: str | None) -> Review:
        waiting, answered = self.queue.in_order(scope), self.answered_in(scope)[::-1]
        refused = [each for each in answered[LISTED_ANSWERS:] if each.state == "refused"]
        return Review(
            waiting=len(waiting),
            least_sure=review_queue.listed(waiting, self.answers.reader.events),
            has_more=scope in self.queue.overflowed,
            unreadable=self._unreadable[scope],
            answers=list(map(self.receipt, answered[:LISTED_ANSWERS] + refused)),
            unlearned=sum(each.state == "sent" for each in answered),
            is_ready=True,
        )

    def _take_event(self, record: Record) -> None:
        reader, scope = self.answers.reader.events, None
        try:
            data, doubt = review_queue.split(decode(record.value))
            scope = reader.scope(data)
            if self._pinned in (None, scope):
                key = self.answers.key(event := reader.event(data))
                if self._waits(key, doubt):
                    self.queue.add(Queued(key, encode_json(data), event, record.timestamp, doubt))
        except (BadEvent, msgspec.ValidationError, TypeError):
            self._unreadable[scope] += 1

    def _take_label(self, record: Record) -> None:
        data = decode(record.value)
        if self._pinned not in (None, self.answers.reader.events.scope(data)):
            return
        labelled = self.answers.reader.read(data)
        key = self.answers.key(labelled.event)
        partition, earlier = partition_key(record.topic, record.partition), self.answered.get(key)
        if earlier and record.offset < earlier.ends.get(partition, 0):  # It is no news.
            self.answers.note_version(labelled)
        elif (earlier or HANDPICKED in dict(record.headers)) and not undo_step(record):
            data.pop("retract", None)
            is_bare = earlier and labelled.details.bare
            event = earlier.data if earlier and is_bare else encode_json(data)
            answered = Answered(key, event, labelled, {partition: record.offset + 1})
            self.note(answered, confirms=CONFIRMS in record.headers)
        else:
            self.answered.pop(key, None)
            self.answers.note(labelled)
            if (waiting := self.queue.waiting.get(key)) and not self._waits(key, waiting.doubt):
                self.queue.discard(key)

    def _waits(self, key: str, doubt: Doubt) -> bool:
        label, is_confirmed, _ = self.answers.known(key)
        is_open = label is None or (label == doubt.suspect and not is_confirmed)
        return is_open and key not in self._dismissed


class Teaching:
    def __init__(self, model: LiveModel, channel: Channel, pinned: str | None = None) -> None:
        self._model, self.channel, self._verdicts = model, channel, Verdicts(model)
        self._pinned = pinned
        self._desk: Desk | None = None
        self._problem: str | None = None
        self._unconfirmed = set[str]()  # keys whose last send failed, and may yet have arrived
        self._ranking, self._problems = TimeBudget(RANKING_TIME, most=30), ThrottledLog(30.0)
        self._holding, self._sending, self._refreshing = (threading.Lock() for _ in range(3))
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._follow, daemon=True)
        self._thread.start()

    def review(self, scope: str | None) -> Review:
        """Events are ranked and answers judged only here, and so only while a page is open."""
        if not ((desk := self._desk) and desk.is_ready):
            return Review(problem=self._problem)
        fence.check(desk.answers.spec, scope)
        if self._refreshing.acquire(blocking=False):
            try:
                self._judge(desk, scope)
                self._rank(desk, scope)
            finally:
                self._refreshing.release()
        with self._holding:
            review = desk.review(scope)
        review.problem = self._problem
        review.has_more |= self.channel.has_more(scope)
        return review

    def teach(self, answer: Answer, scope: str | None) -> Receipt:
        """Return once the answer is safe. It is checked first, as a learner would check it."""
        with fence.held(self._model, scope) as predictor:
            if predictor.absent:
                raise NoModel(predictor.absent)
            spec = predictor.spec
            reader = LabelReader(spec, fence.classes_in(predictor.tables, scope))
        with self._turn():
            if not ((desk := self._desk) and desk.is_ready and desk.answers.spec == spec):
                raise Refusal(503, self._problem or "the earlier answers are still being read")
            answer = answer.within(reader.events, scope)
            if answer.dismisses:
                return self._dismiss(desk, answer.event.encode())
            return self._send(desk, reader, answer)

    def close(self) -> None:
        self._stop.set()
        self._thread.join(RETRY_SECONDS)

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """Send one answer at a time, and put any failure in plain words. Only a 503 may pass."""
        if not self._sending.acquire(timeout=TURN_SECONDS):
            raise Refusal(503, "an earlier answer is still on its way")
        try:
            yield
        except BadEvent as error:
            raise BadEvent(error.reason, REFUSALS.get(error.reason, str(error))) from None
        except Unavailable as error:
            self._problems.warn(error, "the page will send its answer again")
            raise Refusal(503, AWAY) from None
        except StreamNBError as error:
            raise Refusal(422, str(error)) from None
        finally:
            self._sending.release()

    def _send(self, desk: Desk, reader: LabelReader, answer: Answer) -> Receipt:
        answers, data = desk.answers, decode(answer.event.encode())
        key = answers.key(reader.events.event(data))
        is_in_doubt = key in self._unconfirmed and not answers.can_correct
        arrived = self.channel.latest_labels() if is_in_doubt else ()
        with self._holding:
            desk.take(arrived, is_ready=True)
            event = answers.label_event(data, answer.label)
            labelled, value = reader.read(event), encode_json(event)
            check_size(value)
            known, replaces, label = answers.known(key).label, answer.replaces, own_label(labelled)
            said = ", ".join(answers.spec.parts_of(known)) if known else ""
            if replaces:  # The page does not sort tags.
                replaces = answers.spec.read_label(replaces)
            if known and not answers.can_correct:
                if known == label and key in desk.answered:
                    return desk.receipt(desk.answered[key])
                raise Refusal(409, f"it is labelled “{said}”, and this model cannot unlearn")
            if known and replaces is not UNSET and known not in (replaces, label):
                raise Refusal(409, f"someone has answered “{said or 'no tags'}” already")
            answers.note_version(labelled)
        confirms = replaces == label
        self._unconfirmed.add(key)
        headers = [CONFIRMS if confirms else (HANDPICKED, b"console")]
        ends = self.channel.send(key, labelled.event.id, value, headers)
        self._unconfirmed.discard(key)
        with self._holding:
            answered = Answered(key, answer.event.encode(), labelled, ends)
            desk.note(answered, confirms=confirms)
            return desk.receipt(answered)

    def _dismiss(self, desk: Desk, data: bytes) -> Receipt:
        event = desk.answers.reader.events.event(decode(data))
        self.channel.dismiss(key := desk.answers.key(event))
        with self._holding:
            label = desk.answers.known(key).label
            kept = Labelled(event, label and qualified(event.scope, label))
            desk.note(answered := Answered(key, data, kept, {}, "dismissed"))
            return desk.receipt(answered)

    def _judge(self, desk: Desk, scope: str | None) -> None:
        with self._holding:
            answered = [each for each in desk.answered_in(scope) if each.state != "dismissed"]
        if answered and not self._model.problem:
            with suppress(StreamNBError):  # The states stay, and the next request tries again.
                self._verdicts.judge(answered, desk.answers.spec)

    def _rank(self, desk: Desk, scope: str | None) -> None:
        """Begin with the events that were ranked longest ago. Predictions go on between parts."""
        with self._holding:
            events = [each for each in desk.queue.within(scope) if not each.doubt.suspect]
        events.sort(key=lambda each: each.ranked_by or ("", -1))
        for start in range(0, len(events), RANKED_AT_ONCE):
            with self._model.held() as predictor:
                if predictor.spec != desk.answers.spec or not self._ranking.is_due:
                    return
                current, part = (
                    (predictor.epoch, predictor.version),
                    events[start:][:RANKED_AT_ONCE],
                )
                with self._ranking.spending():
                    review_queue.rank([e for e in part if e.ranked_by != current], predictor)

    def _follow(self) -> None:
        while not self._stop.is_set():
            try:
                if spec := self._spec():
                    self._read_under(spec)
                    continue
            except StreamNBError as error:
                self._problem = AWAY if isinstance(error, Unavailable) else str(error)
                self._problems.warn(error, "the console cannot read its topics")
            self._stop.wait(RETRY_SECONDS)

    def _spec(self) -> Spec | None:
        with self._model.held() as predictor:
            return None if predictor.absent else predictor.spec

    def _read_under(self, spec: Spec) -> None:
        """Go on until the spec changes. After a failure, the old desk serves until this is read."""
        with self._model.held() as predictor:
            answers = Answers(spec, predictor.tables.classes)
        desk = Desk(answers, self.channel.labels, self.channel.dismissed(), self._pinned)
        reading = TimeBudget(READING_TIME, clock=time.thread_time)
        with closing(self.channel.follow()) as tail:
            for records, is_ready in tail:
                with reading.spending() if desk.is_ready else nullcontext(), self._holding:
                    desk.take(records, is_ready=is_ready)
                if is_ready:
                    self._desk, self._problem = desk, None
                if self._stop.wait(reading.pause()) or (self._spec() or spec) != spec:
                    return
