"""A scorer's last stage: write each prediction in the form asked for, to its topic."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from functools import cache, partial
from hashlib import sha256
from typing import Any, NamedTuple

from stream_nb.errors import BadEvent, Reason, StreamNBError, Unavailable
from stream_nb.model.predictor import Prediction, Predictions
from stream_nb.pacing import Throttle, ThrottledLog
from stream_nb.records import by_column
from stream_nb.serde import Encoder, Format
from stream_nb.serde.encoder import with_sources
from stream_nb.transport.protocol import Headers, Record, Sink
from stream_nb.workers import headers

LABEL, SCOPE = "{label}", "{scope}"
ABSTAINED, NO_TAGS = "_abstained", "_untagged"  # No class's name gives these.
UNTAGGED = ""  # in place of a tag, for an event with none
MOST_TOPICS = 1000  # under `scope`, for each scope
RETRY_SECONDS = 60.0  # before a topic that the brokers refused is asked for again
LONGEST_TOPIC = 249  # Kafka's limit
DIGEST, LONGEST_STEM = 16, 60  # characters

_GAP = re.compile(r"\{label\}|\{scope\}")
_PLAIN = re.compile(r"[a-z0-9]+([_-][a-z0-9]+)*")
_NOT_PLAIN = re.compile(r"[^a-z0-9]+")

REVIEW_KEY = "prediction"  # where a record for review has it, unless `attach` says otherwise
LARGEST_RECORD = 1_040_000  # bytes; a little under a broker's default limit

Pick = Callable[[Sequence[Any]], Sequence[Any]]  # gives one topic's part of a batch's column


class OutputTopics:
    """`output` names one topic, or is a pattern with `{label}`, `{scope}` or both.

    `others` are the topics that the scorer uses for something else, which no name may lead to.
    """

    def __init__(
        self,
        output: str,
        review: str | None = None,
        others: Iterable[str] = (),
        create: Callable[[str], None] = lambda topic: None,
    ) -> None:
        self.output, self.review, self._create = output, review, create
        self.gaps: list[str] = _GAP.findall(output)
        self._room = (LONGEST_TOPIC - len(_GAP.sub("", output))) // max(len(self.gaps), 1)
        self._reserved = set(map(_collision_form, [*others, review or ""]))
        self._created: dict[tuple[str | None, str | None], str] = {}  # by label and scope
        self._scopes: Container[str] = ()  # that the model knows
        self._opened = Counter[str | None]()  # topics, by scope; None for all the unknown ones
        self._refused = set[str]()  # by the brokers, lately
        self._retrying, self._problems = Throttle(RETRY_SECONDS), ThrottledLog(RETRY_SECONDS)
        if self.gaps:
            self._check_pattern()

    def of(self, label: str | None, scope: str | None = None) -> str:
        """Give the topic for a label, or for an abstention. A pattern's is created on first use.

        A scope that cannot have its topic gets `BadEvent`, and the others go on.
        """
        if label is None and self.review:
            return self.review
        if not self.gaps:
            return self.output
        key = label if LABEL in self.gaps else None, scope if SCOPE in self.gaps else None
        if key not in self._created:
            topic = self.name(label, scope)
            if scope:
                self._create_for(scope, topic)
            else:
                self._create(topic)
            self._created[key] = topic
        return self._created[key]

    def of_tags(self, tags: list[str] | None, is_unsure: bool, scope: str | None) -> set[str]:
        """Give an event's topics. One with a doubtful tag goes to review as well as to its own."""
        if tags is None:
            return {self.of(None, scope)}
        review = [self.review] if is_unsure and self.review else []
        return {*(self.of(tag, scope) for tag in tags or [UNTAGGED]), *review}

    def name(self, label: str | None, scope: str | None = None) -> str:
        """A plain name stands as it is. Any other becomes a stem, two hyphens and a digest.

        Kafka takes `.` and `_` for the same, and some servers ignore case, so a plain name has no
        dot and no capital. It has no two hyphens in a row either, which keeps the two kinds apart.
        The first of two names has no `_`, so the next `.` or `_` always shows where it ends.
        The topic depends on the names alone, so all scorers agree on it.
        """
        topic = self._filled(label, scope, as_digests=False)
        is_taken = _collision_form(topic) in self._reserved
        return self._filled(label, scope, as_digests=True) if is_taken else topic

    def check_classes(self, classes: int) -> None:
        """Check a model that has no scopes."""
        if SCOPE in self.gaps:
            raise StreamNBError(f"--output holds {SCOPE}, but the model's spec has no `scope`")
        if self.gaps and classes > MOST_TOPICS:
            raise StreamNBError(
                f"the model has {classes:,} classes, and --output gives a topic to at most "
                f"{MOST_TOPICS:,}; name one topic instead"
            )

    def follow(self, scopes: Container[str]) -> None:
        """Take up the scopes of a model that has them."""
        self._scopes = scopes

    def _create_for(self, scope: str, topic: str) -> None:
        """Any event can name a new scope, so those with no labels yet share one allowance."""
        owner = scope if scope in self._scopes else None
        if self._opened[owner] >= MOST_TOPICS:
            whose = "the event's scope" if owner else "scopes that have no labels yet"
            raise BadEvent(Reason.NO_TOPIC, f"{MOST_TOPICS:,} topics are the limit for {whose}")
        if self._retrying.due():
            self._refused.clear()
        if topic not in self._refused:
            try:
                self._create(topic)
                self._opened[owner] += 1
                return
            except Unavailable:
                raise
            except StreamNBError as error:  # It may name another scope's topic.
                self._refused.add(topic)
                self._problems.warn(error, "its events are dead letters")
        raise BadEvent(Reason.NO_TOPIC, f"the topic {topic} cannot be created; the log says why")

    def _filled(self, label: str | None, scope: str | None, *, as_digests: bool) -> str:
        def spelled(gap: re.Match[str]) -> str:
            name = label if gap[0] == LABEL else scope
            if not name:
                return NO_TAGS if name == UNTAGGED else ABSTAINED
            is_plain = _PLAIN.fullmatch(name) and (gap[0] == self.gaps[-1] or "_" not in name)
            if is_plain and len(name) <= self._room and not as_digests:
                return name
            stem = _NOT_PLAIN.sub("-", name.lower()).strip("-")
            stem = stem[: min(LONGEST_STEM, self._room - DIGEST - 2)].rstrip("-")
            return f"{stem}--{sha256(name.encode()).hexdigest()[:DIGEST]}"

        return _GAP.sub(spelled, self.output)

    def _check_pattern(self) -> None:
        """A bare `{label}` would let whoever names a class write to any topic."""
        start, *between, end = _GAP.split(self.output)
        is_valid = re.fullmatch(r"[A-Za-z0-9._-]+", "".join([start, *between, end]))
        if not is_valid or self._room < DIGEST + 2 or len({*self.gaps}) < len(self.gaps):
            raise StreamNBError(
                f"{self.output!r} is no pattern for topics: put {LABEL}, {SCOPE} or both, once "
                f"each, among 1 to {LONGEST_TOPIC - len(self.gaps) * (DIGEST + 2)} letters, "
                f"digits, '.', '_' and '-', as in 'routed.{LABEL}'"
            )
        if between and not ("_" in _collision_form(between[0]) and (start or end)):
            raise StreamNBError(
                f"{self.output!r} is no pattern for topics: it needs '.' or '_' between the two "
                f"names, and a start or an end of its own, as in 'queue.{SCOPE}.{LABEL}'"
            )
        if SCOPE in self.gaps:  # A scope's digest leads it away from a topic that is taken.
            return
        if _collision_form(self.name(UNTAGGED)) in self._reserved:
            raise StreamNBError(f"the scorer uses {self.name(UNTAGGED)}, which is for no tags")
        if not self.review and _collision_form(self.name(None)) in self._reserved:
            raise StreamNBError(f"the scorer uses {self.name(None)}, where abstentions would go")


def _collision_form(topic: str) -> str:
    return topic.lower().replace(".", "_")


class Output(NamedTuple):
    topics: OutputTopics
    encoder: Encoder = Encoder()
    top: int = 5
    explain: bool = False
    attach: str | None = None
    keep_headers: bool = False

    @property
    def holds_events(self) -> bool:
        return bool(self.attach or self.topics.review)


class Router:
    def __init__(
        self, output: Output, sink: Sink, refuse: Callable[[Record, BadEvent], None]
    ) -> None:
        self._output, self._sink, self._refuse = output, sink, refuse
        self._json = Encoder(Format.JSON)

    def send(
        self,
        records: Sequence[Record],
        data: Sequence[dict[str, Any]],
        predictions: Predictions,
        scopes: Sequence[str] = (),
    ) -> None:
        output = self._output
        is_bare = not (output.attach or output.keep_headers)
        values = output.encoder.encode_for_any_topic(predictions, records) if is_bare else None
        rows = cache(partial(with_sources, predictions, records))
        for topic, pick in self._by_topic(records, predictions, scopes):
            if is_bare and topic != output.topics.review:
                own = pick(values) if values else output.encoder.encode_many(topic, pick(rows()))
                given = pick(by_column(records).headers)
                traces = [headers.traces(each or ()) for each in given] if any(given) else None
                self._sink.send_many(topic, pick(by_column(records).keys), own, traces)
            else:
                scored = zip(pick(records), pick(data), pick(rows()), strict=True)
                self._send_with_contents(topic, scored)

    def _by_topic(
        self, records: Sequence[Record], predictions: Predictions, scopes: Sequence[Any]
    ) -> Iterator[tuple[str, Pick]]:
        topics, labels = self._output.topics, predictions.labels
        if not (topics.gaps or topics.review):
            yield topics.output, lambda column: column
            return
        places: dict[str, list[int]] = defaultdict(list)
        if (tagged := predictions.tags) or scopes:
            for place, scope in enumerate(scopes or [None] * len(labels)):
                try:
                    if tagged:
                        is_unsure = "unsure" in predictions.extras[place]
                        for topic in topics.of_tags(tagged[place], is_unsure, scope):
                            places[topic].append(place)
                    else:
                        places[topics.of(labels[place], scope)].append(place)
                except BadEvent as error:
                    self._refuse(records[place], error)
        else:
            topic_of = {label: topics.of(label) for label in dict.fromkeys(labels)}
            for place, label in enumerate(labels):
                places[topic_of[label]].append(place)
        for topic, its_places in places.items():
            yield topic, partial(_at, its_places)

    def _send_with_contents(self, topic: str, scored: Iterable[tuple[Any, ...]]) -> None:
        """A record that carries its event or headers may outgrow what a broker takes."""
        keys, values, kept = [], [], []
        for record, data, prediction in scored:
            value = self._value(topic, record, data, prediction)
            its_headers = record.headers and self._kept(topic, record.headers)
            size = len(value) + len(record.key or b"")
            if size + (headers.size_of(its_headers) if its_headers else 0) > LARGEST_RECORD:
                problem = f"with its prediction, the record is over {LARGEST_RECORD:,} bytes"
                self._refuse(record, BadEvent(Reason.TOO_LARGE, problem))
            else:
                keys.append(record.key)
                values.append(value)
                kept.append(its_headers)
        self._sink.send_many(topic, keys, values, kept)

    def _value(
        self, topic: str, record: Record, data: dict[str, Any], prediction: Prediction
    ) -> bytes:
        key, encoder = self._output.attach, self._output.encoder
        if topic == self._output.topics.review:
            # A plain copy has the spec's names too, so that adding a label makes it a label event.
            return self._json.attach(topic, record, dict(data), key or REVIEW_KEY, prediction)
        if key:
            return encoder.attach(topic, record, data, key, prediction)
        return encoder.encode(topic, prediction)

    def _kept(self, topic: str, given: Headers) -> Headers:
        if not self._output.keep_headers:
            return headers.traces(given)
        encoder = self._json if topic == self._output.topics.review else self._output.encoder
        return headers.for_new_value(given, f"application/{encoder.format}")


def _at(places: list[int], column: Sequence[Any]) -> list[Any]:
    return list(map(column.__getitem__, places))
