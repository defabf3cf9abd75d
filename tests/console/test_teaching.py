"""Reviewing and labelling through the API, on a real broker."""

import json
import math
import random
import time
from contextlib import closing

import pytest

from stream_nb import Classifier
from stream_nb.console import answers, review_queue
from stream_nb.console.answers import Answers
from stream_nb.console.review_queue import Doubt, Queued, ReviewQueue, rank
from stream_nb.console.teaching import Teaching
from stream_nb.errors import Unavailable
from stream_nb.learning.labels import LabelBatch
from stream_nb.learning.trainer import Trainer
from stream_nb.model.events import Event
from stream_nb.spec import Overrides
from stream_nb.store import open_store
from stream_nb.store.memory import MemoryStore
from stream_nb.transport.kafka import Kafka
from stream_nb.transport.kafka.connection import CLIENTS
from stream_nb.transport.kafka.sink import KafkaSink
from stream_nb.workers.headers import with_origin
from tests.cli.running import run
from tests.console.helpers import Topics, client_of, eventually, saved, send
from tests.learning.helpers import teacher_of

RANKED = {
    "identity": "id",
    "order": "meta.updated",
    "authority": {"path": "by", "order": ["rule", "human"]},
}


@pytest.fixture
def topics(kafka, new_topic):
    return Topics(kafka, new_topic(2), new_topic(2))


def doubted(text, confidence, key="prediction", **more):
    prediction = {"label": None, "guess": "ham", "confidence": confidence, "log_posteriors": {}}
    return {"text": text, **more, key: prediction}


def listed(client, holds=lambda texts: True):
    def ask():
        review = client.get("/api/review").json()
        return review["is_ready"], review["least_sure"]

    def texts(items):
        return [item["values"]["text"] for item in items]

    items = eventually(ask, lambda found: found[0] and holds(texts(found[1])))[1]
    return dict(zip(texts(items), items, strict=True))


def answer(client, event, label, more=(), **headers):
    body = {"event": event, "label": label, **dict(more)}
    return client.post("/api/labels", json=body, headers=headers)


def records_of(topics):
    with closing(Kafka(topics.kafka)) as brokers:
        return list(brokers.read(topics.labels))


def test_events_drop_out_once_labelled_or_dismissed(topics, model_file):
    big = doubted("second", 0.5, id=2**60 + 1, region="north")
    events = doubted("third", 0.55, id="c"), big, doubted("first", 0.4, "nb"), {"other": 1}
    send(topics.kafka, topics.review, *events, big)
    with client_of(model_file, topics=topics) as client:
        items = listed(client)
        assert sorted(items) == ["first", "second", "third"]
        assert client.get("/api/review").json()["unreadable"] == 1
        for text in ("first", "second"):
            assert answer(client, items[text]["event"], " spam ").json()["label"] == "spam"
        assert list(listed(client)) == ["third"]

        send(topics.kafka, topics.review, doubted("fourth", 0.6), doubted("junk", 0.1))
        junk = listed(client, lambda texts: "junk" in texts)["junk"]["event"]
        assert answer(client, junk, None, {"dismisses": True}).json()["state"] == "dismissed"
        send(topics.kafka, topics.labels, {"id": "c", "text": "third", "label": "ham"})
        listed(client, lambda texts: texts == ["fourth"])

    with client_of(model_file, topics=topics) as client:
        assert list(listed(client)) == ["fourth"]
        recent = client.get("/api/review").json()["answers"]
        assert sorted(each["values"]["text"] for each in recent) == ["first", "second"]
    [sent] = [json.loads(r.value) for r in records_of(topics) if r.key == b"%d" % big["id"]]
    assert sent == {"text": "second", "id": big["id"], "region": "north", "label": "spam"}


@pytest.mark.parametrize(
    ("spec", "event"),
    [
        ({}, {"text": "refund"}),
        (RANKED, {"text": "refund"}),
        (RANKED, {"id": 7, "text": "refund", "meta": {"updated": "2026-05-01T10:00:00Z"}}),
    ],
)
def test_a_second_answer_corrects_the_first_even_after_a_restart(topics, tmp_path, spec, event):
    path = saved(tmp_path / "model.snb", {}, **spec)
    for label in ("zebra", "aardvark"):  # A tie would go to the label that sorts last.
        with client_of(path, topics=topics) as client:
            listed(client)
            assert answer(client, json.dumps(event), label).status_code == 200

    with closing(open_store(str(path), "default", writable=True)) as store:
        trainer = Trainer(store, Overrides())
        for record in records_of(topics):
            labelled = with_origin(trainer.labels.read(json.loads(record.value)), record)
            assert labelled.origin.handpicked
            trainer.learn(LabelBatch.of([labelled]))
        assert dict(store.replica().tables.classes) == {"aardvark": 1}


@pytest.mark.parametrize("version", [3, 2**60])
def test_an_answer_outranks_a_rule_and_yields_to_the_events_next_version(version):
    teacher = teacher_of(MemoryStore(), **RANKED)
    given = Answers(teacher.trainer.replica.spec)

    def learn(data):
        labelled = given.reader.read(data)
        given.note(labelled)
        teacher.learn([labelled])
        return list(teacher.classes)

    event = {"id": 1, "text": "refund", "meta": {"updated": version}, "by": "rule"}
    learn(event | {"label": "rule's"})
    assert learn(given.label_event(event, "person's")) == ["person's"]
    assert learn(given.label_event(event, None)) == []
    edited = event | {"label": "new", "by": "human", "meta": {"updated": version + 3}}
    assert learn(edited) == ["new"]


def test_a_bad_answer_is_refused_and_nothing_is_sent(topics, tmp_path):
    event = '{"text": "refund"}'
    with client_of(saved(tmp_path / "m", corrections=False), topics=topics) as client:
        listed(client)
        refused = [
            answer(client, event, " "),
            answer(client, '{"body": "refund"}', "spam"),
            answer(client, "refund", "spam"),
            answer(client, event, ["spam"]),
            answer(client, event, None),
            answer(client, event, "spam", Origin="http://site.example"),
            answer(client, event, "spam", Origin="null"),
            answer(client, event, "spam", Host="site.example"),
            answer(client, event, "spam", **{"Sec-Fetch-Site": "same-site"}),
            answer(client, event, "spam", **{"Content-Type": "text/plain"}),
        ]
        statuses = [422, 422, 400, 400, 422, 403, 403, 403, 403, 415]
        assert [response.status_code for response in refused] == statuses
        assert not records_of(topics)
        assert answer(client, event, "spam", Origin="http://localhost:8000").status_code == 200
        assert answer(client, event, "ham").status_code == 409  # It would count twice.


def test_an_answer_that_kafka_refuses_stays_listed_and_the_next_is_sent(kafka, new_topic, tmp_path):
    topics = Topics(kafka, new_topic(), new_topic(max_message_bytes=1000))
    send(kafka, topics.review, doubted("large", 0.5, scan=random.Random(0).randbytes(2000).hex()))
    with client_of(saved(tmp_path / "m", **RANKED), topics=topics) as client:
        large = json.loads(listed(client)["large"]["event"]) | {"id": 1, "meta": {"updated": 3}}
        for event in (listed(client)["large"]["event"], json.dumps(large)):
            refused = answer(client, event, "spam")
            assert refused.status_code == 422
            assert topics.labels in refused.json()["error"]
        assert list(listed(client)) == ["large"]
        assert answer(client, json.dumps(large | {"scan": ""}), "ham").status_code == 200

    [record] = records_of(topics)
    assert json.loads(record.value)["meta.updated"] > math.nextafter(3, 4)  # the failed one's


def test_an_answer_that_arrived_unconfirmed_is_not_counted_twice(topics, tmp_path, monkeypatch):
    send(topics.kafka, topics.review, doubted("refund", 0.5))
    flush = KafkaSink.flush
    with client_of(saved(tmp_path / "m", corrections=False), topics=topics) as client:

        def lose_the_acknowledgement(sink):
            flush(sink)
            raise Unavailable("Kafka did not answer")

        event = listed(client)["refund"]["event"]
        monkeypatch.setattr(KafkaSink, "flush", lose_the_acknowledgement)
        monkeypatch.setattr(Teaching, "_spec", lambda _: time.sleep(5))  # Its reading lags.
        assert [answer(client, event, "spam").status_code for _ in range(2)] == [503, 200]
    assert len(records_of(topics)) == 1


def test_answers_follow_the_spec_of_the_model_that_an_alias_names(
    topics, redis_url, name, tmp_path
):
    for model, spec in (("a", {}), ("b", {"corrections": False})):
        file = saved(tmp_path / model, **spec)
        run("import", file, "--store", redis_url, "--model", f"{name}-{model}")
    run("alias", name, f"{name}-a", "--store", redis_url)
    with client_of(redis_url, name, topics=topics) as client:

        def teach(label="sales"):
            return answer(client, '{"text": "refund"}', label).status_code

        listed(client)
        assert teach("spam") == teach("ham") == 200
        run("alias", name, f"{name}-b", "--store", redis_url)
        eventually(lambda: client.get("/api/status").json()["model"], f"{name}-b".__eq__)
        assert eventually(teach, lambda status: status != 503) == 409


def test_teaching_needs_the_token_and_the_labels_topic(topics, model_file, client):
    event = '{"text": "refund"}'
    assert "read-only" in answer(client, event, "spam").json()["error"]
    with client_of(model_file, topics=topics._replace(labels=None), token="sesame") as locked:
        assert locked.get("/api/review").status_code == 401
        assert answer(locked, event, "spam").status_code == 401
        assert answer(locked, event, "spam", Authorization="Bearer sesame").status_code == 403


def test_an_answer_is_learned_only_if_the_model_holds_it(topics, redis_url, name, fork):
    def states():
        recent = client.get("/api/review").json()["answers"]
        return {each["values"]["text"]: each["state"] for each in recent}

    learn = "learn", "--topic", topics.labels, "--kafka", topics.kafka, "--exit-when-idle"
    send(topics.kafka, topics.labels, {"ticket": "hello", "text": "hello", "label": "ham"})
    assert fork(*learn, "--store", redis_url, "--model", name).wait() == 0
    with client_of(redis_url, name, topics=topics) as client:
        listed(client)
        answer(client, '{"text": "taken", "ticket": "taken"}', "spam")
        answer(client, '{"text": "lost"}', "spam")
        assert states() == {"taken": "sent", "lost": "sent"}
        mapped = "--map", "text=ticket"  # So it makes a dead letter of the second.
        assert fork(*learn, *mapped, "--store", redis_url, "--model", name).wait() == 0
        assert states() == {"taken": "learned", "lost": "refused"}


def test_tags_travel_as_a_list_and_are_one_answer_in_any_order(topics, tmp_path):
    path = saved(tmp_path / "m", {"lunch": ["food"], "taxi": []}, multilabel=True)
    with client_of(path, topics=topics) as client:
        listed(client)
        event = '{"text": "refund"}'
        assert answer(client, event, '["b", "Food"]').json()["label"] == '["b","food"]'
        assert "“b, food”" in answer(client, event, "[]", {"replaces": None}).json()["error"]
        assert answer(client, event, "[]", {"replaces": '["food","b"]'}).status_code == 200
    assert [json.loads(r.value)["label"] for r in records_of(topics)] == [["Food", "b"], []]


def test_the_page_is_told_when_older_events_are_left_out(topics, model_file, monkeypatch):
    monkeypatch.setattr(review_queue, "MOST_EVENTS", 2)
    send(topics.kafka, topics.review, *(doubted(text, 0.5) for text in "abc"))
    with client_of(model_file, topics=topics) as client:
        assert len(listed(client)) == 2
        assert client.get("/api/review").json()["has_more"]


def queue_of(texts):
    queue = ReviewQueue()
    for time_, text in texts:
        queue.add(Queued(text, b'{"text": "a"}', Event(None, [text]), time_, Doubt()))
    return queue


def test_small_gaps_come_first_and_the_classes_guessed_take_turns():
    model = Classifier()
    model.learn_many(["a b c", "d e f", "g h i"], ["x", "y", "z"])
    queue = queue_of(enumerate(["a b c", "g h i", "a b d", "a b"]))
    rank(list(queue.waiting.values()), model.predictor())
    assert [each.key for each in queue.in_order()] == ["a b d", "g h i", "a b", "a b c"]
    queue.note_turn("a b d")
    queue.discard("a b d")
    assert [each.key for each in queue.in_order()] == ["g h i", "a b", "a b c"]


def test_what_is_held_is_bounded(monkeypatch):
    monkeypatch.setattr(review_queue, "MOST_EVENTS", 3)
    monkeypatch.setattr(answers, "REMEMBERED_LABELS", 3)
    queue, given = queue_of((n, str(n)) for n in (4, 0, 3, 1, 2)), Answers(Overrides().fresh())
    assert not queue.overflowed
    queue.trim()
    assert (sorted(queue.waiting), queue.overflowed) == (["2", "3", "4"], {None})
    monkeypatch.setattr(review_queue, "MOST_BYTES", 20)
    queue.trim()
    assert len(queue.waiting) == 1
    keys = [given.note(given.reader.read({"text": str(n), "label": "a"})) for n in range(5)]
    assert [given.known(key).label for key in keys] == [None, None, "a", "a", "a"]


@pytest.mark.parametrize("library", CLIENTS)
def test_either_client_follows_the_end_of_a_topic(kafka, new_topic, library):
    send(kafka, topic := new_topic(), 1, 2, 3)
    with closing(Kafka(kafka, library)) as brokers, closing(brokers.tail({topic: 2})) as tail:
        values = []

        def read():
            records, is_ready = next(tail)
            values.extend(record.value for record in records)
            return is_ready

        eventually(read, bool)
        assert values == [b"2", b"3"]
        send(kafka, topic, 4)
        eventually(read, lambda _: values == [b"2", b"3", b"4"])
