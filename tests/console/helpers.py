"""Small models, and the console's app around one."""

import json
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import NamedTuple, TypeVar

from fastapi.testclient import TestClient

from stream_nb import Classifier
from stream_nb.api.model import LiveModel
from stream_nb.console import channel
from stream_nb.console.app import create_app
from stream_nb.console.guard import Access
from stream_nb.console.status import Ends, StatusPoller
from stream_nb.console.teaching import Teaching
from stream_nb.spec import Overrides
from stream_nb.transport.kafka import Kafka

T = TypeVar("T")

PATIENCE = 60  # seconds
MESSAGES = {
    "win a free prize": "spam",
    "free entry, claim now": "spam",
    "lunch at noon?": "ham",
    "see you at lunch": "ham",
    "are you free at noon": "ham",
}


class Topics(NamedTuple):
    kafka: str
    review: str | None
    labels: str | None


def send(kafka: str, topic: str, *events: object) -> None:
    with closing(Kafka(kafka)) as brokers, closing(brokers.sink()) as sink:
        for event in events:
            sink.send(topic, None, json.dumps(event).encode(), ())
        sink.flush()


def saved(path: Path, labels: Mapping[str, str] = MESSAGES, **spec: object) -> Path:
    model = Classifier(**spec)
    model.learn_many(list(labels), list(labels.values()))
    model.save(path)
    return path


def no_topics(topics: Sequence[str]) -> dict[str, int]:
    return {}


@contextmanager
def client_of(
    location: Path | str,
    model: str = "default",
    *,
    token: str | None = None,
    ends: Ends = no_topics,
    topics: Topics | None = None,
    pinned: str | None = None,
    **settings: object,
) -> Iterator[TestClient]:
    """Call the app in this process, with no socket."""
    overrides = Overrides(settings=settings)
    with (
        closing(LiveModel(str(location), model, overrides)) as live,
        closing(StatusPoller(live, ends)) as poller,
        ExitStack() as held,
    ):
        teaching = None
        if topics:
            brokers = held.enter_context(closing(Kafka(topics.kafka)))
            both = held.enter_context(closing(channel.Topics(brokers, *topics[1:])))
            teaching = held.enter_context(closing(Teaching(live, both, pinned)))
        app = create_app(live, poller, Access("127.0.0.1", token), teaching, pinned=pinned)
        with TestClient(app, base_url="http://localhost:8000") as client:
            yield client


def eventually(ask: Callable[[], T], holds: Callable[[T], object]) -> T:
    deadline = time.monotonic() + PATIENCE
    while not holds(answer := ask()):
        assert time.monotonic() < deadline, answer
        time.sleep(0.05)
    return answer
