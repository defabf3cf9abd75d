"""A model of many tenants, on Kafka and Redis."""

import json
import re
import shlex
import time
from itertools import pairwise, product

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_nb import connect, shard_of
from stream_nb.errors import BadEvent, StreamNBError, Unavailable
from stream_nb.workers import router
from stream_nb.workers.router import OutputTopics
from tests.cli.running import run, written
from tests.repair.test_forget import counts
from tests.workers.broker import headers_of
from tests.workers.shards import TENANTS

SPEC = 'scope = "tenant"\nvariant = "multinomial"\n'
ODD = "Eu:b c"
TAUGHT = {"acme": {"invoice": "billing", "crash": "bugs"}, ODD: {"invoice": "pay", "hi": "chat"}}
LABELS = [
    {"tenant": tenant, "id": id, "text": text, "label": label}
    for tenant, taught in TAUGHT.items()
    for id, (text, label) in enumerate(taught.items(), 1)
]
EVENTS = [{"tenant": tenant, "id": 7, "text": "invoice"} for tenant in (*TAUGHT, "new")]
CLASSES = {"acme:billing": "1", "acme:bugs": "1", "Eu%3Ab c:pay": "1", "Eu%3Ab c:chat": "1"}


def learn(pipeline, labels=LABELS, more="", *options):
    pipeline.broker.send(pipeline.labels, labels)
    return pipeline.run("learn", pipeline.spec(SPEC + more), *options)


def values(pipeline, topic):
    return [json.loads(message.value()) for message in pipeline.broker.read(topic)]


def answers(predictions):
    return [(each["scope"], each["id"], each["label"]) for each in predictions]


@pytest.fixture
def topics(pipeline):
    pipeline.create_topics()
    return pipeline


NAMES = st.sets(st.text("ab._-A", min_size=1, max_size=3) | st.text(min_size=1), max_size=5)


@given(NAMES)
def test_no_two_pairs_of_a_scope_and_a_label_share_a_topic(names):
    names |= {"a", "b", "a_b", "b_a", "a-b", "a" * 200, "dead-letter", "_abstained"}
    names |= {OutputTopics("q.{label}").name(name)[2:] for name in names}
    taken = ["q.a.dead-letter", "q_b.a"]
    for pattern in ("q.{scope}.{label}", "{label}-_-{scope}.q", "x" * 212 + "{scope}_{label}"):
        topics = OutputTopics(pattern, others=taken)
        found = [*taken, *(topics.name(*pair) for pair in product([*names, None, ""], names))]
        assert all(re.fullmatch(r"[A-Za-z0-9._-]{1,249}", name) for name in found)
        assert len({name.lower().replace(".", "_") for name in found}) == len(found)


@pytest.mark.parametrize(
    "pattern",
    ["{scope}", "{scope}.{label}", "q.{scope}{label}", "q.{scope}-{label}", "q{scope}.{scope}"],
)
def test_a_pattern_that_could_mix_tenants_is_refused(pattern):
    with pytest.raises(StreamNBError, match="no pattern"):
        OutputTopics(pattern)


def test_a_scope_in_the_output_needs_a_model_with_scopes():
    with pytest.raises(StreamNBError, match="no `scope`"):
        OutputTopics("q.{scope}").check_classes(2)


def test_each_scope_has_its_own_limit_on_topics_and_unknown_scopes_share_one(monkeypatch):
    monkeypatch.setattr(router, "MOST_TOPICS", 2)
    topics = OutputTopics("q.{scope}.{label}")
    topics.follow({"big", "small"})
    for label, scope in ("a", "big"), ("b", "big"), (None, "x"), (None, "y"):
        topics.of(label, scope)
    for label, scope in ("c", "big"), (None, "z"):
        with pytest.raises(BadEvent, match="limit"):
            topics.of(label, scope)
    assert (topics.of("a", "big"), topics.of("c", "small")) == ("q.big.a", "q.small.c")


def test_brokers_that_are_away_make_no_dead_letter():
    def create(topic):
        raise Unavailable("away")

    with pytest.raises(Unavailable):
        OutputTopics("q.{scope}", create=create).of("a", "acme")


def test_each_tenant_gets_its_own_answers_and_an_event_with_no_scope_none(topics):
    learn(topics, [*LABELS, {"text": "invoice", "label": "stray"}])
    assert topics.table("classes") == CLASSES
    topics.broker.send(topics.events, [*EVENTS, {"text": "invoice"}])
    topics.run("score", "--format=msgpack", "--explain")
    made = [msgspec.msgpack.decode(m.value()) for m in topics.broker.read(topics.output)]
    assert answers(made) == [("acme", "7", "billing"), (ODD, "7", "pay"), ("new", "7", None)]
    assert [*made[1]["log_posteriors"]] == ["pay", "chat"]
    for topic in topics.labels, topics.events:
        [letter] = topics.refusals(topic)
        assert letter["reason"] == "no_scope"
        assert not re.search("acme|billing|pay", str(letter))

    *_, command = topics.run("inspect", "--token=invoice", f"--scope={ODD}").splitlines()
    assert topics.redis.execute_command(*shlex.split(command)[-3:]) == "1"


def test_a_topic_that_cannot_be_had_stops_only_its_own_tenant(topics):
    learn(topics)
    name, review = topics.model, f"{topics.model}.review"
    topics.broker.create(f"{name}.acme_billing")  # Kafka takes it for `acme.billing`.
    topics.broker.send(topics.events, EVENTS)
    pattern = f"{name}.{{scope}}.{{label}}"
    topics.run("score", f"--output={pattern}", "--attach=nb")
    [event] = values(topics, OutputTopics(pattern).name("pay", ODD))
    assert (answers([event.pop("nb")]), event) == ([(ODD, "7", "pay")], EVENTS[1])
    assert len(values(topics, f"{name}.new._abstained")) == 1
    [letter] = topics.refusals(topics.events)
    assert (letter["reason"], letter["offset"]) == ("no_topic", "0")

    topics.run("score", f"--output={name}.to.{{scope}}", f"--review-topic={review}")
    assert answers(values(topics, f"{name}.to.acme")) == [("acme", "7", "billing")]
    [asked] = values(topics, review)
    learn(topics, [asked | {"label": "first"}])
    assert topics.table("classes") == CLASSES | {"new:first": "1"}


def test_the_scope_may_come_from_a_key_or_a_header(topics):
    for label in LABELS:
        body = {key: value for key, value in label.items() if key != "tenant"}
        topics.broker.send(topics.labels, [body], key=label["tenant"].encode())
    learn(topics, [], "", "--map=scope=@key")
    assert topics.table("classes") == CLASSES
    claim = {"id": 7, "text": "invoice", "tenant": "acme"}
    topics.broker.send(topics.events, [claim], headers={"org": ODD})
    topics.broker.send(topics.events, [claim])
    topics.run("score", "--map=tenant=@header.org")
    assert answers(topics.predictions()) == [(ODD, "7", "pay")]
    assert [letter["reason"] for letter in topics.refusals(topics.events)] == ["no_scope"]


def test_feed_sends_every_shards_rows_and_a_program_shares_the_model(topics):
    file = written(topics.directory / "a.jsonl", [*LABELS, {"text": "stray", "label": "x"}])
    said = topics.run(
        "feed", file, f"--topic={topics.labels}", topics.spec(SPEC + 'shard = "1/64"')
    )
    assert "Sent 4 events" in said
    assert len({message.key() for message in topics.broker.read(topics.labels)}) == 4
    learn(topics, [])
    with connect(topics.store, topics.model) as live:
        assert live.predict_many(EVENTS) == ["billing", "pay", None]
        live.retract_one(LABELS[0])
        assert live.predict_many(EVENTS) == [None, "pay", None]


def test_a_misspelled_scope_is_named_and_nothing_is_consumed(topics):
    learn(topics)
    topics.broker.send(topics.events, [{"tennant": "acme", "text": "invoice"}] * 100)
    said = topics.run("score", status=1)
    assert "did you mean 'tennant'" in said
    assert "billing" not in said
    assert not topics.refusals(topics.events)


def test_a_tenants_near_name_does_not_put_the_spec_in_doubt(topics):
    assert "did you mean" not in learn(topics, LABELS, "prior = { biling = 2, pay = 1 }")
    assert topics.table("classes") == CLASSES


def test_late_labels_and_corrections_go_by_scope(topics):
    late = [{"tenant": t, "id": 7, "label": f"of {t}"} for t in ("acme", "new", "nobody")]
    learn(topics, LABELS + late, 'remember = "1h"')
    assert (topics.table("classes"), len(topics.table("waiting"))) == (CLASSES, 3)
    topics.broker.send(topics.events, [e | {"text": f"word{n}"} for n, e in enumerate(EVENTS)])
    topics.run("score")
    gone, moved = {"tenant": ODD, "id": 1, "retract": True}, {"tenant": "acme", "id": 1}
    learn(topics, [gone, moved | {"label": "bugs"}], 'remember = "1h"')
    assert topics.table("classes") == {
        "acme:bugs": "2",
        "acme:of acme": "1",
        "Eu%3Ab c:chat": "1",
        "new:of new": "1",
    }
    assert topics.table("counts:text:new:of new") == {"word2": "1"}
    assert len(topics.table("waiting")) == 1
    seen = json.loads(
        topics.run("inspect", "--json", "--scope=acme", f"--kafka={topics.broker.address}")
    )
    assert "of acme" in seen["quality"]["classes"]
    assert not re.search("new|chat|acme:", json.dumps(seen))


def test_a_tables_deletes_and_tombstones_go_by_scope(topics):
    def send(value, **key):
        topics.broker.send(topics.labels, [value], key=json.dumps(key).encode())

    for row in LABELS:
        send({"op": "c", "after": row}, tenant=row["tenant"], id=row["id"])
    send({"op": "d", "before": {"tenant": "acme", "id": 1}}, tenant="acme", id=1)
    send(None, tenant="acme", id=1)
    send(None, tenant=ODD, id=2)
    send({"op": "d", "before": {"tenant": "", "id": 2}}, id=2)
    learn(topics, [], "", "--envelope=debezium")
    assert topics.table("classes") == {"acme:bugs": "1", "Eu%3Ab c:pay": "1"}
    [letter] = map(headers_of, topics.broker.read(f"{topics.labels}.dead-letter"))
    assert letter["reason"] == "no_scope"
    assert "REPLICA IDENTITY FULL" in letter["detail"]

    send({"op": "d", "before": LABELS[1]}, id=2)  # The id is 2, whatever else the key held.
    learn(topics, [], "", "--envelope=debezium")
    assert topics.table("classes") == {"Eu%3Ab c:pay": "1"}


def test_a_row_that_changes_tenant_leaves_the_old_one_in_any_shard(topics, tmp_path):
    here, there = ([t for t in TENANTS if shard_of(t, 2) == n] for n in (1, 2))
    moves = [here[:2], [here[0], there[0]], [there[0], here[2]], [None, here[3]], [here[4]] * 2]
    moves += [[here[5], here[6], here[5]], [7, "7.0"]]
    changes = []
    for id, path in enumerate(moves, 1):
        rows = [{"tenant": tenant, "id": id, "text": "invoice", "label": "a"} for tenant in path]
        changes += [{"op": "c", "after": rows[0]}] if path[0] else []
        changes += [{"op": "u", "before": old, "after": new} for old, new in pairwise(rows)]
    expected = {f"{tenant}:a": "1" for tenant in [*here[1:6], there[0], "7"]}
    assert "do not say" not in learn(topics, changes, "", "--envelope=debezium", "--shard=1/2")
    own = {name: n for name, n in expected.items() if shard_of(name[:-2], 2) == 1}
    assert topics.table("classes") == own

    file, spec = written(tmp_path / "changes.jsonl", changes), topics.spec(SPEC)
    run("train", file, spec, "--envelope=debezium", "--store", tmp_path / "m.snb")
    assert counts(str(tmp_path / "m.snb"), "default")["classes"].keys() == expected.keys()

    blind = [changes[1] | {"before": None}] * 2
    assert learn(topics, blind, "", "--envelope=debezium", "--shard=1/2").count("do not say") == 1


def test_a_window_of_time_drops_each_tenants_old_events(topics):
    now, spec = int(time.time() * 1000), 'window = "1d"\ntime = "at"'
    learn(topics, [label | {"at": now - 36 * 3_600_000} for label in LABELS[::2]], spec)
    learn(topics, [label | {"at": now, "id": None} for label in LABELS[1::2] * 10], spec)
    assert topics.table("classes") == {"acme:bugs": "10", "Eu%3Ab c:chat": "10"}


def test_each_tag_of_each_tenant_has_its_topic(topics):
    tagged = [label | {"label": [label["label"], "all"][: 3 - label["id"]]} for label in LABELS]
    topics.broker.send(topics.labels, [label | {"id": None} for label in tagged * 5])
    topics.run("learn", topics.spec('scope = "tenant"\nmultilabel = true'))
    topics.broker.send(topics.events, EVENTS[::2])
    topics.run("score", f"--output={topics.model}.{{scope}}.{{label}}")
    for topic in "acme.billing", "acme.all":
        [made] = values(topics, f"{topics.model}.{topic}")
        assert (made["scope"], sorted(made["labels"])) == ("acme", ["all", "billing"])
    assert [p["labels"] for p in values(topics, f"{topics.model}.new._abstained")] == [None]


def test_metrics_and_logs_name_no_tenant_and_no_class(topics):
    topics.broker.send(topics.labels, [*LABELS, LABELS[0] | {"id": 3, "label": "biling"}])
    topics.broker.send(topics.events, EVENTS)
    learner = topics.start("learn", topics.spec(SPEC))
    topics.until_learned()
    scorer = topics.start("score")
    topics.until_scored()
    assert scorer.metric("stream_nb_predictions_total") == 2
    for worker in learner, scorer:
        topics.until(lambda w=worker: w.metric("stream_nb_model_scopes") == 2, "scopes are counted")
        assert worker.metric("stream_nb_model_classes") == 5
        assert not re.search(r"acme|Eu|bil+ing|\bpay\b", worker.get("/metrics")[1] + worker.log)
