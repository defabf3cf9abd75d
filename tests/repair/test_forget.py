"""After `forget`, nothing in Redis holds the event's own word."""

import json
from contextlib import closing
from types import SimpleNamespace

import pytest
import redis
from typer.testing import CliRunner

import stream_nb
from stream_nb.cli import app
from stream_nb.errors import StreamNBError
from stream_nb.learning import slices
from stream_nb.store import open_store
from tests.cli.running import lines, run
from tests.store.helpers import eventually
from tests.store.released import fixture, load_keys
from tests.store.servers import admin, dump
from tests.workers import oracle

SECRET = {"id": "secret", "text": "w1 zanzibarite w2", "label": "billing"}


def holders(url, word="zanzibarite", under="*"):
    """Name the keys that hold a word anywhere. Redis is told not to compress what it dumps."""
    with redis.Redis.from_url(url, protocol=2) as client:
        client.config_set("rdbcompression", "no")
        keys = client.scan_iter(under, count=10_000)
        found = (key for key in keys if word.encode() in key + (client.dump(key) or b""))
        return {key.decode().partition("}:")[2] for key in found}


def counts(url, model):
    with closing(open_store(url, model, writable=False)) as store:
        return store.replica().tables.flat()


def teach(url, model, events, **settings):
    with stream_nb.connect(url, model, **settings) as live:
        for start in range(0, len(events), 10):
            some = events[start : start + 10]
            live.learn_many(some, [event["label"] for event in some])


def test_it_goes_from_every_model_of_a_topic_while_workers_run(pipeline, own_redis):
    pipeline.use_redis(own_redis().url)
    pipeline.create_topics(2)
    events, spec = oracle.synthetic(30, ids=True), pipeline.spec('remember = "1h"\nwindow = "1d"')
    pipeline.broker.send(pipeline.labels, events)
    learner = pipeline.start("learn", spec)
    pipeline.until_learned()
    pipeline.broker.send(pipeline.events, oracle.unlabelled([SECRET]))
    pipeline.run("score")
    late = {"id": "unscored", "label": "login", "note": "zanzibarite"}
    pipeline.broker.send(pipeline.labels, [SECRET, SECRET | {"label": "login"}, late], partition=0)
    pipeline.until_learned()
    pipeline.run("learn", "--model=candidate")
    places = {"remembered", "counted", "sample:events", "window:parts", "changes", "journal"}
    assert places | {"counts:text:login"} <= holders(pipeline.store)

    assert "its counts in login" in pipeline.run("forget", "--id=secret", "--dry-run")
    assert places <= holders(pipeline.store)
    pipeline.run("forget", "--id=secret")
    assert holders(pipeline.store) == set()
    assert len(pipeline.table("waiting")) == 1
    pipeline.run("forget", "--id=unscored")
    assert pipeline.table("waiting") == {}
    assert pipeline.counts() == oracle.stored(pipeline.redis, "candidate") == oracle.count(events)

    pipeline.broker.send(pipeline.labels, [SECRET, SECRET])
    pipeline.until_learned()
    assert learner.terminate() == 0
    pipeline.broker.send(pipeline.labels, [SECRET])
    pipeline.run("learn")
    assert pipeline.counts() == oracle.count([*events, SECRET])


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"identity": "id", "window": 1000, "fields": {"text": {"type": "text", "rich": True}}},
        {"variant": "tfidf"},
        {"variant": "nbsvm", "identity": "id"},
    ],
    ids=["default", "window", "tfidf", "nbsvm"],
)
def test_every_version_of_an_edited_event_goes(redis_url, name, settings, monkeypatch):
    monkeypatch.setattr(slices, "LARGEST_PART", 50)
    monkeypatch.setattr(slices, "MOST_PARTS", 3)
    events, edited = oracle.synthetic(60, ids=True), SECRET | {"text": "w3 w4", "label": "login"}
    teach(redis_url, name, [*events[:20], SECRET, *events[20:], edited], **settings)
    teach(redis_url, f"{name}-clean", events, **settings)
    under = f"snb:{{{name}}}:*"
    assert holders(redis_url, under=under)

    with stream_nb.connect(redis_url, name) as live:
        [found] = lines("forget", "--id=secret", "--model", name, "--store", redis_url, "--json")
        eventually(lambda: not live._model.look_up("zanzibarite")[0].counts)
    assert found["models"][0]["ledger"] == (1 if "identity" in settings else 2)
    assert holders(redis_url, "zanz", under) == set()
    if settings.get("variant") != "nbsvm":
        assert counts(redis_url, name) == counts(redis_url, f"{name}-clean")


def test_an_event_that_the_model_does_not_store_must_be_given(redis_url, name):
    teach(redis_url, name, [*oracle.synthetic(6, ids=True), SECRET], sample=False)
    forget = "forget", "--id=secret", "--model", name, "--store", redis_url

    preview = CliRunner().invoke(app, [*forget, "--dry-run"])
    assert "holds counts that only --event can find" in preview.output
    with pytest.raises(StreamNBError, match="content that it does not store"):
        run(*forget)
    with pytest.raises(StreamNBError, match="content that --event does not match"):
        run(*forget, "--event", '{"text": "w1 zanzibarite"}')
    assert "its counts in billing" in run(*forget, "--event", json.dumps(SECRET)).output
    assert holders(redis_url, under=f"snb:{{{name}}}:*") == set()
    assert "nothing under that id" in run(*forget, "--event", json.dumps(SECRET)).output


def test_a_retracted_event_needs_no_content_to_leave_the_ledger(redis_url, name):
    teach(redis_url, name, [*oracle.synthetic(6, ids=True), SECRET], sample=False)
    with stream_nb.connect(redis_url, name) as live:
        live.retract_one(SECRET)
    forget = "forget", "--id=secret", "--model", name, "--store", redis_url

    assert f"{name} holds a ledger entry." in run(*forget).output
    assert holders(redis_url, under=f"snb:{{{name}}}:*") == set()
    assert "nothing under that id" in run(*forget).output


def test_an_unreadable_model_is_named_and_one_of_other_topics_is_left(own_redis):
    client = admin(server := own_redis())
    for model, offset in {"a": "labels:0", "damaged": "labels:0", "other": "news:0"}.items():
        teach(server.url, model, [*oracle.synthetic(6, ids=True), SECRET])
        client.hset(f"snb:{{{model}}}:offsets", offset, "many" if model == "damaged" else 7)

    [found] = lines("forget", "--id=secret", "--model=a", "--store", server.url, "--json")
    assert [each["model"] for each in found["models"]] == ["a"]
    assert found["out_of_reach"][0].startswith("the model damaged, which cannot be read")
    assert holders(server.url, under="snb:{other}:*")


def test_it_goes_from_a_model_and_from_the_one_that_serves_under_its_name(redis_url, name):
    for model in (name, f"{name}-next"):
        teach(redis_url, model, [*oracle.synthetic(6, ids=True), SECRET])
    run("alias", name, f"{name}-next", "--store", redis_url)
    run("forget", "--id=secret", "--model", name, "--store", redis_url)

    assert holders(redis_url, under=f"snb:{{{name}*") == set()


def test_on_a_terminal_it_asks_first(redis_url, name, monkeypatch):
    terminal = SimpleNamespace(stdin=SimpleNamespace(isatty=lambda: True))
    monkeypatch.setattr("stream_nb.cli.repair.sys", terminal)
    teach(redis_url, name, [*oracle.synthetic(6, ids=True), SECRET])
    forget, under = ("forget", "--id=secret", "--model", name, "--store", redis_url), f"*{name}*"

    assert run(*forget, input="n\n").exit_code == 1
    assert holders(redis_url, under=under)
    assert run(*forget, input="y\n").exit_code == 0
    assert holders(redis_url, under=under) == set()


def test_a_dry_run_leaves_a_model_of_format_1_as_it_is(own_redis):
    server = own_redis()
    load_keys(client := admin(server), fixture("weighted")["keys"])
    before = dump(client)
    told = run("forget", "--id=late-1", "--dry-run", "--model=weighted", "--store", server.url)
    assert "the event as it was scored" in told.output
    assert dump(client) == before
