"""After `forget`, nothing in Redis holds the event's own word."""

import gzip
import json
from contextlib import closing
from types import SimpleNamespace

import pytest
import redis
from typer.testing import CliRunner

import stream_nb
from stream_nb.cli import application
from stream_nb.errors import StreamNBError
from stream_nb.learning import window
from stream_nb.learning.keys import as_names
from stream_nb.learning.trainer import Trainer
from stream_nb.model.events import Events
from stream_nb.spec import Overrides
from stream_nb.store import open_store
from stream_nb.store.protocol import now
from tests.cli.running import FILES, lines, run, written
from tests.store import test_format_2 as format_2
from tests.store.helpers import eventually
from tests.store.released import fixture, load_keys
from tests.store.released import teach as teach_records
from tests.store.servers import admin, dump
from tests.workers import oracle

SECRET = {"id": "secret", "text": "w1 zanzibarite w2", "label": "billing"}


def holders(url, word="zanzibarite", under="*"):
    """Name the keys that hold a word anywhere. Redis is told not to compress what it dumps."""
    with redis.Redis.from_url(url, protocol=2) as client:
        client.config_set("rdbcompression", "no")
        keys = client.scan_iter(under, count=10_000)
        wanted = word if isinstance(word, bytes) else word.encode()
        found = (key for key in keys if wanted in key + (client.dump(key) or b""))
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
    monkeypatch.setattr(window, "LARGEST_PART", 50)
    monkeypatch.setattr(window, "MOST_PARTS", 3)
    events, edited = oracle.synthetic(60, ids=True), SECRET | {"text": "w3 w4", "label": "login"}
    teach(redis_url, name, [*events[:20], SECRET, *events[20:], edited], **settings)
    teach(redis_url, f"{name}-clean", events, **settings)
    under = f"snb:{{{name}}}:*"
    assert holders(redis_url, under=under)

    with stream_nb.connect(redis_url, name) as live:
        was_known = live.predictions(["zanzibarite"])[0].evidence
        assert was_known or "identity" in settings  # There, the edit has replaced it.
        [found] = lines("forget", "--id=secret", "--model", name, "--store", redis_url, "--json")
        eventually(lambda: not live.predictions(["zanzibarite"])[0].evidence)
    assert found["models"][0]["ledger"] == (1 if "identity" in settings else 2)
    assert holders(redis_url, "zanz", under) == set()
    if settings.get("variant") != "nbsvm":
        assert counts(redis_url, name) == counts(redis_url, f"{name}-clean")


def test_an_event_that_the_model_does_not_store_must_be_given(redis_url, name):
    teach(redis_url, name, [*oracle.synthetic(6, ids=True), SECRET], sample=False)
    forget = "forget", "--id=secret", "--model", name, "--store", redis_url

    preview = CliRunner().invoke(application(), [*forget, "--dry-run"])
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
    monkeypatch.setattr("stream_nb.cli.forget.sys", terminal)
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
    line = "forget", "--id=late-1", "--dry-run", "--model=weighted", "--store", server.url
    told = CliRunner().invoke(application(), line)
    assert "the event as it was scored" in told.output
    assert dump(client) == before


def test_many_ids_go_in_one_command_from_options_and_files_as_people_save_them(
    redis_url, name, tmp_path
):
    events = oracle.synthetic(40, ids=True)
    teach(redis_url, name, events)
    model, file = ("--model", name, "--store", redis_url), tmp_path / "ids"
    saved = [
        b"e0\ne1",
        '"e2"\r\n\r\n e3 ,\r\n'.encode("utf-8-sig"),
        "ID\r\ne4\r\ne5\r\n".encode("utf-16"),
        b"asked by;id\nann;e6\nbob;e7\n",
        gzip.compress(b'{"id": "e8"}\n{"text": "edited", "id": "e9"}\n'),
    ]
    for number, content in enumerate(saved, 1):
        file.write_bytes(content)
        assert run("forget", "--ids", file, *model).exit_code == 0
        assert sum(counts(redis_url, name)["classes"].values()) == 40 - 2 * number
    told = run("forget", "--id=e10", "--id=e11", "--id=e0", "--ids=-", *model, input="e12\n").output
    assert "a ledger entry (×3)" in told
    assert "holds nothing under 'e0'." in told
    teach(redis_url, f"{name}-clean", events[13:])
    assert counts(redis_url, name) == counts(redis_url, f"{name}-clean")

    for content, problem in (b"\n", "names no event"), (b"id,by\ne20,a\n,b\n", "line 3: it has no"):
        file.write_bytes(content)
        with pytest.raises(StreamNBError, match=problem):
            run("forget", "--ids", file, *model)
    assert counts(redis_url, name) == counts(redis_url, f"{name}-clean")


@pytest.mark.parametrize("sample", [True, False])
def test_of_two_events_that_share_an_id_only_the_one_given_goes(redis_url, name, sample):
    acme, *others = map(json.loads, (FILES / "shared-ids.jsonl").read_text().splitlines())
    teach(redis_url, name, [acme, *others], sample=sample)
    teach(redis_url, f"{name}-clean", others, sample=sample)
    forget = "forget", "--id=1", "--event", json.dumps(acme), "--model", name, "--store", redis_url

    assert "other content, which stay: 1" in run(*forget).output
    with pytest.raises(StreamNBError, match="content that --event does not match"):
        run(*forget)
    assert counts(redis_url, name) == counts(redis_url, f"{name}-clean")


def test_an_id_of_several_parts_is_typed_as_an_array(redis_url, name):
    events = list(map(json.loads, (FILES / "shared-ids.jsonl").read_text().splitlines()))
    teach(redis_url, name, events, id=["tenant", "id"], identity="id")
    model = "--model", name, "--store", redis_url
    with pytest.raises(StreamNBError, match="ids are written"):
        run("forget", "--id=1", *model)
    assert "its counts in acme.billing," in run("forget", '--id=["acme", 1]', *model).output


@pytest.mark.parametrize("settings", [{}, {"corrections": False}], ids=["no id", "no ledger"])
def test_it_never_reports_nothing_where_an_id_leads_to_no_event(redis_url, name, settings):
    secret = SECRET if settings else SECRET | {"id": None}
    teach(redis_url, name, [*oracle.synthetic(6, ids=True), secret], **settings)
    forget = "forget", "--id=secret", "--model", name, "--store", redis_url

    result = CliRunner().invoke(application(), forget)
    assert "cannot tell whether it learned that id" in result.output
    assert f"among {7 if settings else 1} events that had no id" in str(result.exception)


def test_an_event_that_has_left_the_window_needs_no_content(redis_url, name):
    first, *later = oracle.synthetic(60, ids=True)
    teach(redis_url, name, [first, SECRET, *later], window=20, sample=False)
    assert (
        "holds a ledger entry"
        in run("forget", "--id=secret", "--model", name, "--store", redis_url).output
    )
    assert holders(redis_url, under=f"snb:{{{name}}}:*") == set()


@pytest.mark.parametrize(
    ("format", "variant"),
    [(1, "weighted"), (1, "multinomial"), (2, "stacked"), (2, "tfidf"), (2, "bernoulli")],
)
def test_no_key_of_a_released_model_keeps_a_trace(redis_url, name, tmp_path, format, variant):
    """Between them, these have `remember`, both kinds of window and both identities."""
    made = (fixture if format == 1 else format_2.fixture)(variant)
    for model in (name, twin := f"twin-{name}"):
        keys = {key.replace(variant, model, 1): held for key, held in made["keys"].items()}
        keys[f"snb:{{{model}}}:offsets"] = "hash", {f"{model}:0": 1}  # No other shares its topic.
        if format == 1:
            with redis.Redis.from_url(redis_url, protocol=2) as client:
                load_keys(client, keys)
        else:
            format_2.load_keys(redis_url, model, keys)
    event, under = made["later"][0][-1][0], f"snb:{{{name}}}:*"
    id, model = str(event["id"]), ("--model", name, "--store", redis_url)
    with closing(open_store(redis_url, twin, writable=True)) as store:
        trainer = Trainer(store, Overrides())
        read, tables = trainer.reader.event(event), trainer.replica.tables
        fingerprints = tables.fingerprints(tables.encode([read], learn=True))
        [key] = as_names(trainer.state.ledger.keys_of(Events.only(read), fingerprints)[1])
        before = sum(tables.classes.values())
        teach_records(trainer, [[event | {"by": "agent", "revision": 9}, None, now()]], 10**6)
        assert sum(trainer.replica.tables.classes.values()) == before - 1
    is_remembered = bool(holders(redis_url, "late-1", under))
    spellings = [key, key.hex(), *as_names(fingerprints), "late-1", "App frozen"]
    assert holders(redis_url, key.hex() if format == 1 else key, under)

    if format == 1:
        with pytest.raises(StreamNBError, match=r"version 0\.1\.0 learned.* with --event"):
            run("forget", "--id", id, *model)
    run("forget", "--events", written(tmp_path / "events.jsonl", [event]), *model)
    if is_remembered:  # It was only scored, and these models also hold events that had no id.
        with pytest.raises(StreamNBError, match="may hold it among"):
            run("forget", "--id=late-1", *model)
    assert [holders(redis_url, spelling, under) for spelling in spellings] == [set()] * 5
    assert counts(redis_url, name) == counts(redis_url, twin)


@pytest.mark.parametrize("variant", ["stacked", "weighted"])
def test_a_flood_that_is_erased_leaves_the_list_of_repeats(redis_url, name, variant):
    """That list holds contents, in a spelling that a search for the word would miss."""
    flood = [SECRET | {"id": f"copy-{number}"} for number in range(1100)]
    events = oracle.synthetic(90, ids=True) + flood
    with stream_nb.connect(redis_url, name) as live:
        live.learn_many(events, [event["label"] for event in events])
    ids = "\n".join(event["id"] for event in flood)
    switch = ("--variant", variant, "--model", name, "--store", redis_url)
    run("train", "-", *switch, input=json.dumps(events[0]))

    with closing(open_store(redis_url, name, writable=False)) as store:
        assert store.meta().repeats
        run("forget", "--ids=-", "--model", name, "--store", redis_url, input=ids)
        assert not store.meta().repeats
    assert holders(redis_url, under=f"snb:{{{name}}}:*") == set()
