"""Models saved in format 1 still open and go on learning. A failure calls for a new format."""

import json
import shutil
from collections.abc import Callable

import msgspec
import pytest

from stream_nb.learning import live_quality, remembered
from stream_nb.learning.trainer import Trainer
from stream_nb.spec import Overrides
from stream_nb.store.protocol import OFFSETS, WAITING, Store, read_all
from stream_nb.workers.learner.late_labels import LateLabel
from tests.fixtures.make_format_1 import DAY, DIRECTORY, TICKETS
from tests.learning.helpers import START, Teacher
from tests.store.helpers import counts, stored_counts
from tests.store.servers import admin


def load_keys(client, name: str) -> None:
    keys = json.loads((DIRECTORY / f"{name}.redis.json").read_text("utf-8"))
    for key, (kind, content) in keys.items():
        if kind == "hash":
            client.hset(key, mapping=content)
        elif kind == "zset":
            client.zadd(key, content)
        elif kind == "set":
            client.sadd(key, *content)
        else:
            id, parent, changes = content
            client.xadd(key, {"parent": parent, "changes": bytes.fromhex(changes)}, id)


@pytest.fixture(params=["file", "keys", "imported"])
def saved(request, connect, tmp_path) -> Callable[[str], Store]:
    def open_(name: str) -> Store:
        file = shutil.copy(DIRECTORY / f"{name}.snb", tmp_path)
        if request.param == "file":
            return connect(file, name)
        server = request.getfixturevalue("server")
        store = connect(server.url, name)
        if request.param == "keys":
            load_keys(admin(server), name)
        else:
            store.restore(connect(file, name).snapshot(), overwrite=False)
        return store

    return open_


def predicted(teacher: Teacher, event: dict) -> str | None:
    return teacher.store.replica().predictor().labels([teacher.trainer.reader.event(event)])[0]


def test_what_a_model_kept_can_still_be_read(saved):
    store = saved("tickets")
    teacher = Teacher(Trainer(store, Overrides()))
    assert teacher.classes == {"billing": 2, "bugs": 2}
    assert teacher.words("billing") == {"refund": 1, "my": 1, "card": 1, "declined": 1}
    assert store.replica().tables.moments("age", "bugs").sum == 78.25
    assert [predicted(teacher, {"age": age}) for age in (2, 39)] == ["billing", "bugs"]
    assert read_all(store, OFFSETS) == {"labels:0": "6"}
    assert live_quality.recent(store).events == 1
    late = msgspec.json.decode(read_all(store, WAITING)["labels:0:5"], type=LateLabel)
    scored = remembered.recall(store, store.replica().spec, [late.id])["t-6"]
    assert (late.label, scored.event["text"], scored.served) == (
        "bugs",
        "App frozen",
        ("bugs", 0.75),
    )


def test_events_learned_then_can_be_repeated_retracted_and_expired_now(saved):
    store = saved("tickets")
    teacher, before = Teacher(Trainer(store, Overrides())), counts(store)
    teacher.teach(({"id": "t-5", "text": "Withdrawn"}, "bugs", START))
    teacher.teach(*((*ticket, START + day * DAY + 1) for day, ticket in enumerate(TICKETS)))
    assert counts(store) == before

    teacher.teach((TICKETS[0][0], None, START + 4 * DAY))
    assert teacher.words("billing") == {"card": 1, "declined": 1}
    teacher.teach((TICKETS[1][0], None, START + 4 * DAY))
    assert not [table for table in counts(store) if table.endswith(":billing")]

    teacher.teach(*[({"plan": "pro"}, "sales", START + 20 * DAY)] * 3)
    left = {"classes": {"sales": 3}, "fields:plan": {"sales": 3}, "counts:plan:sales": {"pro": 3}}
    assert counts(store) == stored_counts(store) == left


def test_a_model_with_weights_keeps_its_calibration_and_goes_on_learning(saved):
    store = saved("reviews")
    teacher, before = Teacher(Trainer(store, Overrides())), counts(store)
    assert store.replica().predictor().calibration
    assert [predicted(teacher, {"text": text}) for text in ("not dull", "not good")] == [
        "up",
        "down",
    ]
    teacher.teach(({"text": "good film"}, "down"))
    assert teacher.classes == {"up": 120, "down": 121}
    assert counts(store)["weights:text:down"] != before["weights:text:down"]
