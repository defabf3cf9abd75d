"""Where the events to review come from, and where answers go: two Kafka topics, or files."""

from collections.abc import Iterable
from typing import Protocol

from stream_nb.console import answers, review_queue
from stream_nb.errors import StreamNBError, Unavailable
from stream_nb.transport.kafka import Kafka
from stream_nb.transport.kafka.reader import Tail
from stream_nb.transport.protocol import Headers, Positions, Record, Sink

READ_FOR_REVIEW = review_queue.MOST_IN_ALL  # records, many of which may have been answered
LATEST_LABELS = 10_000


class Channel(Protocol):
    """With no `labels` it only lists, and with no `review` it only sends."""

    review: str | None
    labels: str | None
    is_local: bool = False  # Both are files, and this process learns the answers.

    def follow(self) -> Tail:
        """Yield the records of both, and whether those that were there at the start are read."""

    def send(self, key: str, id: str | None, value: bytes, headers: Headers) -> Positions:
        """Return once a label is safe, with the positions that a learner must reach to have it."""

    def has_more(self, scope: str | None) -> bool:
        """Tell whether it holds back events until there is room for them."""
        return False

    def latest_labels(self) -> Iterable[Record]:
        """Read the end of `labels` as it is now."""
        return ()

    def dismiss(self, key: str) -> None: ...

    def dismissed(self) -> Iterable[str]: ...


class Topics(Channel):
    """The keys of dismissed events go to a topic of their own, which nothing else reads."""

    def __init__(self, kafka: Kafka, review: str | None, labels: str | None) -> None:
        if review == labels:
            raise StreamNBError("--review-topic and --labels-topic must be different topics")
        self._kafka, self.review, self.labels = kafka, review, labels
        wanted = (review, READ_FOR_REVIEW), (labels, answers.REMEMBERED_LABELS)
        self._last = {topic: last for topic, last in wanted if topic}
        self._dismissals = f"{review or labels}.dismissed"
        self._created = set[str]()
        self._sink: Sink | None = None
        kafka.tail(self._last).close()  # It checks the names.

    def follow(self) -> Tail:
        if self.labels:  # Its learner catches up only once it exists, and scorers wait for that.
            self._kafka.create_topic(self.labels)
        return self._kafka.tail(self._last)

    def send(self, key: str, id: str | None, value: bytes, headers: Headers) -> Positions:
        assert self.labels
        self._write(self.labels, id, value, headers)
        return self._kafka.ends([self.labels])

    def latest_labels(self) -> Iterable[Record]:
        assert self.labels
        return list(self._kafka.read(self.labels, last=LATEST_LABELS))

    def dismiss(self, key: str) -> None:
        self._write(self._dismissals, key, key.encode(), ())

    def dismissed(self) -> Iterable[str]:
        try:
            records = self._kafka.read(self._dismissals, last=answers.REMEMBERED_LABELS)
            return [(record.value or b"").decode(errors="replace") for record in records]
        except Unavailable:
            raise
        except StreamNBError:  # A console that has no rights to that topic has dismissed nothing.
            return ()

    def close(self) -> None:
        if self._sink:
            self._sink.close()

    def _write(self, topic: str, key: str | None, value: bytes, headers: Headers) -> None:
        if topic not in self._created:
            self._kafka.create_topic(topic)
            self._created.add(topic)
        self._sink = self._sink or self._kafka.sink()
        self._sink.send(topic, key.encode() if key else None, value, headers)
        self._sink.flush()
