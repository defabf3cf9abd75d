"""Repairs reach one scope and leave the others as they were."""

import gzip
import json
from contextlib import closing

import pytest
import redis

from stream_nb import connect, shard_of
from stream_nb.counts.scopes import qualified
from stream_nb.errors import StreamNBError
from stream_nb.learning import scope_windows, transfer
from stream_nb.learning.trainer import Trainer
from stream_nb.learning.writer import Writer
from stream_nb.repair.forget import ledger_pages
from stream_nb.repair.scopes import erase_scope
from stream_nb.spec import AS_STORED, Overrides
from stream_nb.store import open_store, totals
from stream_nb.workers import late_labels
from tests.cli.running import lines, run, written
from tests.model.tenants import TENANT, tenants
from tests.repair.helpers import asked, stored_counts
from tests.repair.test_forget import counts, holders, teach
from tests.workers.broker import headers_of

# Its name, classes, words and ids all hold this mark. The neighbour's name starts as its own does.
MARK, LEAVER, NEIGHBOUR = "zanz", "eu:zanz", "eu"


def events_of(scope, size=12, mark="", classes=("food", "travel", "rent")):
    return [
        {
            TENANT: scope,
            "id": f"{mark}{n}",
            "text": f"usual0 {mark}about{n % len(classes)} {mark}rare{n}",
            "label": f"{mark}{classes[n % len(classes)]}",
        }
        for n in range(size)
    ]


def others():
    made = [event | {"id": f"e{n}"} for n, event in enumerate(tenants(4)[0])]
    return made + events_of(NEIGHBOUR)


def without(scope, flat):
    prefix = qualified(scope, "")
    return {
        key: {name: n for name, n in table.items() if not name.startswith(prefix)}
        for key, table in flat.items()
        if f":{prefix}" not in key
    }


def ledger(url, model):
    with closing(open_store(url, model, writable=False)) as store:
        return {entry for page in ledger_pages(store, store.meta()) for entry in page.tolist()}


@pytest.fixture
def trained(tmp_path):
    """Train a model file on some rows, and give the option that names it."""

    def train(rows, spec="", *options, file="rows.jsonl"):
        (path := tmp_path / "spec.toml").write_text(f'scope = "{TENANT}"\n{spec}')
        store = "--store", tmp_path / "model.snb"
        result = run("train", written(tmp_path / file, rows), "--spec", path, *store, *options)
        assert result.exit_code == 0, result.output
        return store

    return train


def classes_in(scope, store):
    return lines("classes", "--scope", scope, "--json", *store)[0]["classes"]


def flat(store):
    return counts(str(store[1]), "default")


# Erasing.


def test_a_scope_goes_from_every_key_while_a_learner_runs(pipeline, own_redis, monkeypatch):
    monkeypatch.setattr(scope_windows, "STEP", 9)
    monkeypatch.setattr(totals, "LARGE", 10)
    monkeypatch.setattr(transfer, "SWEPT", 100)
    monkeypatch.setattr(transfer, "CHANGED", 7)
    pipeline.use_redis(url := own_redis().url)
    pipeline.create_topics()
    send, theirs = pipeline.broker.send, events_of(LEAVER, 40, MARK)
    spec = pipeline.spec(f'scope = "{TENANT}"\nremember = "1h"\nwindow = "1d"\nidentity = "id"')
    flood = [theirs[0] | {"id": f"{MARK}-copy{n}"} for n in range(200)]
    retractions = [event | {"retract": True} for event in (theirs[1], others()[-1])]
    send(pipeline.labels, [*others(), *theirs, *flood, *retractions])
    pipeline.run("learn", spec)
    pipeline.run("prune", "--keep=95%")
    for scope, mark in ((LEAVER, MARK), (NEIGHBOUR, "")):
        send(pipeline.events, [{TENANT: scope, "id": f"{mark}s", "text": f"{mark}scored"}])
        send(pipeline.labels, [{TENANT: scope, "id": f"{mark}late", "label": f"{mark}food"}])
        pipeline.run("classes", "retire", f"{mark}rent", f"--scope={scope}")
    pipeline.run("score")
    send(pipeline.labels, [theirs[0] | {"id": f"{MARK}-new", "text": f"{MARK}newborn"}])
    learner = pipeline.start("learn")
    pipeline.until_learned()
    places = {"remembered", "waiting", "counted", "sample:events", "window:events", "label-numbers"}
    places |= {"meta", "totals", "tables", "journal", f"born:counts:text:eu%3A{MARK}:{MARK}food"}
    assert MARK in pipeline.table("meta")["spec"]
    assert pipeline.table("meta")["repeats"]
    before, entries = stored_counts(pipeline), ledger(url, pipeline.model)

    assert "remembered: 1; waiting: 1" in pipeline.run("forget", f"--scope={LEAVER}", "--dry-run")
    assert places <= holders(url, MARK)
    pipeline.run("forget", f"--scope={LEAVER}")

    assert holders(url, MARK) == set()
    assert stored_counts(pipeline) == without(LEAVER, before) != before
    assert len(left := ledger(url, pipeline.model)) == len(others())
    assert left < entries
    assert len(pipeline.table("waiting")) == len(pipeline.table("remembered")) == 1
    assert "repeats" not in pipeline.table("meta")
    with redis.Redis.from_url(url, protocol=2) as client:
        contents = client.hvals(pipeline.key("counted"))
    assert int(pipeline.table("meta")["counted"]) == sum(len(c) + 100 for c in contents)

    send(pipeline.labels, theirs * 2)
    pipeline.until_learned()
    assert learner.terminate() == 0
    listed = json.loads(pipeline.run("classes", f"--scope={LEAVER}", "--json"))
    assert sum(listed["classes"].values()) == len(theirs)
    assert listed["relabel"] == {}


def test_an_erasure_that_is_killed_after_any_commit_is_finished(redis_url, name, monkeypatch):
    monkeypatch.setattr(transfer, "CHANGED", 4)
    forget = "forget", "--scope", LEAVER, "--store", redis_url, "--model"
    rows, send, kills = [*events_of(NEIGHBOUR), *events_of(LEAVER, 6, MARK)], Writer.send, 0
    while True:
        teach(redis_url, model := f"{name}-{kills}", rows, scope=TENANT, identity="id", window="1d")
        before, turns = counts(redis_url, model), iter(range(kills + 1))

        def send_until_killed(writer, commit, turns=turns):
            if next(turns, None) is None:
                raise StreamNBError("killed")
            send(writer, commit)

        with monkeypatch.context() as patch:
            patch.setattr(Writer, "send", send_until_killed)
            try:
                run(*forget, model)
                break
            except StreamNBError:
                kills += 1
        if holders(redis_url, MARK, f"snb:{{{model}}}:*"):
            run(*forget, model)
        else:  # Only the fit was left to do.
            with pytest.raises(StreamNBError, match="Unless it was erased before"):
                run(*forget, model)
        assert holders(redis_url, MARK, f"snb:{{{model}}}:*") == set()
        assert counts(redis_url, model) == without(LEAVER, before)
    assert kills >= 5


def test_a_name_of_which_nothing_is_found_is_an_error(trained):
    retraction = {"text": "usual0", "id": 1, "retract": True}
    emptied = events_of("emptied", 1)
    rows = [*events_of("acme"), *emptied, emptied[0] | {"retract": True}]
    store = trained([*rows, retraction | {TENANT: "unseen"}])
    before = flat(store)
    for options in [], ["--dry-run"]:
        with pytest.raises(StreamNBError, match="nothing was found of the scope 'Acme'"):
            run("forget", "--scope=Acme", *options, *store)
    for scope in "emptied", "unseen":
        assert run("forget", "--scope", scope, *store).exit_code == 0
        with pytest.raises(StreamNBError, match="nothing was found"):
            run("forget", "--scope", scope, *store)
    assert flat(store) == before


def test_a_learner_that_finishes_an_erasure_finds_the_entries_that_others_do(redis_url, name):
    rows = events_of(LEAVER, 4, MARK)
    teach(redis_url, name, rows, scope=TENANT)
    with closing(open_store(redis_url, name, writable=True)) as store:
        trainer = Trainer(store, AS_STORED)
        trainer.learn(trainer.labels.read_many(rows))
        erase_scope(store, LEAVER)
        with closing(open_store(redis_url, name, writable=True)) as second:
            other = Trainer(second, AS_STORED)
            other.learn(other.labels.read_many(events_of(NEIGHBOUR, 1)))
            for each in (trainer, other):
                each.learn(each.labels.read_many(rows))
        assert sum(store.classes().values()) == len(rows) + 1


def test_nothing_outranks_the_labels_of_a_scope_that_returns(trained):
    def rows(scope, mark, version):
        made = [event | {"v": version} for event in events_of(scope, 9, mark)]
        return made[:6] + [event | {"id": None, "v": None} for event in made[6:]]

    spec, first = 'order = "v"', rows(LEAVER, MARK, 5) + rows(NEIGHBOUR, "", 5)
    retractions = [row | {"retract": True, "v": 6} for row in (first[0], first[9])]
    store = trained(first + retractions, spec)
    run("classes", "retire", f"{MARK}travel", "--scope", LEAVER, *store)
    before = flat(store)

    [report] = lines("forget", "--scope", LEAVER, "--json", *store)
    assert (report["scope"], report["models"][0]["events"]) == (LEAVER, 5)
    assert MARK.encode() not in gzip.decompress(store[1].read_bytes())

    older = rows(LEAVER, MARK, 1) + [row | {"v": 1} for row in first[9:15]] + first[15:]
    trained(older, spec, "--only-new", file="older.jsonl")
    assert list(classes_in(LEAVER, store).values()) == [3, 3, 3]
    assert without(LEAVER, flat(store)) == without(LEAVER, before)


def test_an_erased_scope_makes_room_in_a_full_ledger(trained):
    spec = "corrections_mb = 0.01"
    store = trained(events_of("a", 20) + events_of(LEAVER, 160), spec)
    with pytest.raises(StreamNBError, match="the ledger is 90% full"):
        trained(events_of("b", 60), spec, file="more.jsonl")
    run("forget", "--scope", LEAVER, *store)
    trained(events_of("a", 20) + events_of("b", 60), spec, file="both.jsonl")
    assert [sum(classes_in(scope, store).values()) for scope in "ab"] == [20, 60]


def test_the_values_that_the_library_was_taught_go_and_a_program_brings_none_back(redis_url, name):
    def stored():
        with closing(open_store(redis_url, name, writable=True)) as store:
            return json.loads(store.meta().label_values)

    with connect(redis_url, name, scope=TENANT) as model:
        model.learn_many([{TENANT: s, "text": "a"} for s in "aab"], [8675309, 7, 7])
        run("forget", "--scope=a", "--store", redis_url, "--model", name)
        assert stored() == {"b:7": 7}
        model.learn_one({TENANT: "b", "text": "a"}, 8)
        assert stored() == {"b:7": 7, "b:8": 8}
        model.learn_one({TENANT: "a", "text": "a"}, 7)
        assert stored() == {"b:7": 7, "b:8": 8, "a:7": 7}
        run("forget", "--scope=a", "--store", redis_url, "--model", name)
        model.learn_one({TENANT: "a", "text": "a"}, 7)
        assert stored() == {"b:7": 7, "b:8": 8, "a:7": 7}


@pytest.mark.parametrize("way", ["id", "ids", "event", "own event", "events", "own events"])
def test_an_id_is_forgotten_in_one_scope(trained, tmp_path, way):
    rows = events_of(LEAVER) + events_of(NEIGHBOUR)
    store, plain = trained(rows), {key: rows[1][key] for key in ("id", "text")}
    before, scope = flat(store), f"--scope={LEAVER}"
    (listed := tmp_path / "ids.txt").write_text("1\n")
    options = {
        "id": ["--id=1", scope],
        "ids": ["--ids", listed, scope],
        "event": ["--id=1", "--event", json.dumps(plain), scope],
        "own event": ["--id=1", "--event", json.dumps(rows[1])],
        "events": ["--events", written(tmp_path / "plain.jsonl", [plain]), scope],
        "own events": ["--events", written(tmp_path / "own.jsonl", [rows[1]])],
    }[way]

    [report] = lines("forget", *options, "--json", *store)
    [found] = report["models"]
    assert (report["id"], report["scope"]) == ("1", LEAVER)
    assert (found["counts"], found["sample"]) == (["travel"], 1)
    assert classes_in(LEAVER, store) == {"food": 4, "rent": 4, "travel": 3}
    assert without(LEAVER, flat(store)) == without(LEAVER, before)


def test_only_a_scope_that_is_typed_alone_is_erased_whole(trained, tmp_path, monkeypatch):
    anonymous = [event | {"id": None} for event in events_of(NEIGHBOUR)]
    store = trained(events_of(LEAVER) + anonymous)
    before, scope = flat(store), f"--scope={LEAVER}"
    (empty := tmp_path / "ids.txt").write_text("")
    stranger = written(tmp_path / "stranger.jsonl", events_of(NEIGHBOUR, 1))
    for options, message in [
        (["--id=1"], "give --scope"),
        (["--id=", scope], "cannot be empty"),
        (["--ids", empty, scope], "names no event"),
        (["--events", stranger, scope], "another scope"),
    ]:
        with pytest.raises(StreamNBError, match=message):
            run("forget", *options, *store)
    assert run("forget", "--event={}", scope, *store).exit_code == 2
    assert "holds nothing" in run("forget", "--id=unknown", scope, *store).stdout
    monkeypatch.setenv("STREAM_NB_SCOPE", LEAVER)
    assert run("forget", *store).exit_code == 2
    assert flat(store) == before


# Classes.


def test_a_change_of_classes_and_later_labels_stay_in_one_scope(trained):
    rows = events_of(LEAVER) + events_of(NEIGHBOUR)
    anonymous = [event | {"id": None} for event in events_of(LEAVER, 3)]
    spec = 'identity = "id"\nrelabel = {meals = "food"}'
    store = trained(rows + anonymous, spec)
    before, scope = flat(store), f"--scope={LEAVER}"

    run("classes", "merge", "food", "travel", "--into=fun", scope, *store)
    run("classes", "retire", "rent", scope, *store)
    assert classes_in(LEAVER, store) == {"fun": 10}
    assert without(LEAVER, flat(store)) == without(LEAVER, before)

    labels = "meals", "Travel", "rent"
    later = [
        {TENANT: each, "id": label, "text": "a", "label": label}
        for each in (LEAVER, NEIGHBOUR)
        for label in labels
    ]
    later += [rows[0] | {"label": "new"}, *anonymous[:2]]
    spec += '\nrelabel_within = {third = {a = "b"}}'
    trained(later, spec, "--only-new", file="later.jsonl")
    assert classes_in(LEAVER, store) == {"fun": 11, "new": 1}
    assert classes_in(NEIGHBOUR, store) == {"food": 5, "rent": 5, "travel": 5}

    run("classes", "rename", "fun", "food", scope, *store)
    assert classes_in(LEAVER, store) == {"food": 11, "new": 1}
    assert "fun" not in run("classes", f"--scope={NEIGHBOUR}", *store).stdout
    [listed] = lines("classes", "--json", *store)
    assert listed["scopes"][NEIGHBOUR] == {"classes": 3, "events": 15}


def test_a_scopes_tags_are_suspected_changed_and_erased(trained, tmp_path):
    rows = [e | {"label": [e["label"]]} for e in events_of(LEAVER, 30) + events_of("b", 30)]
    rows[0]["label"] = ["food", "rent"]
    store, scope = trained(rows, "multilabel = true"), f"--scope={LEAVER}"
    before, file = flat(store), tmp_path / "rows.jsonl"

    first, *_ = lines("suspects", "--file", file, "--json", *store)
    assert (first["scope"], first["id"], first["guess"]) == (LEAVER, "0", ["food"])
    run("classes", "rename", "food", "meals", scope, *store)
    run("classes", "retire", "rent", scope, *store)
    trained([rows[0] | {"id": "later"}], "multilabel = true", file="later.jsonl")
    assert classes_in(LEAVER, store) == {"meals": 11, "travel": 10}
    run("forget", scope, *store)
    assert flat(store) == without(LEAVER, before)
    assert MARK.encode() not in gzip.decompress(store[1].read_bytes())


def test_a_label_that_was_read_before_a_change_follows_it(redis_url, name):
    teach(redis_url, name, events_of("a") + events_of("b"), scope=TENANT)
    with closing(open_store(redis_url, name, writable=True)) as store:
        trainer = Trainer(store, Overrides())
        batch = trainer.labels.read_many(events_of("a", 15)[12:] + events_of("b", 15)[12:])
        for change in (["rename", "food", "meals"], ["retire", "rent"]):
            run("classes", *change, "--scope=a", "--store", redis_url, "--model", name)
        [(refused, _)] = trainer.learn(batch).refusals
        names = "a:meals", "a:travel", "b:food", "b:rent", "b:travel"
        assert (refused.event.id, store.classes()) == ("a:14", dict.fromkeys(names, 5))


def test_a_change_that_cannot_be_one_scopes_is_refused(trained):
    store = trained(events_of(LEAVER, mark=MARK) + events_of("b"), "thresholds = {food = 0.9}")
    for options, message in [
        (["rename", "food", "meals"], "give --scope"),
        (["rename", "food", "meals", "--scope=b"], "`thresholds` names that class"),
        (["retire", f"{MARK}rant", "--scope=b"], "lists them"),
    ]:
        with pytest.raises(StreamNBError, match=message):
            run("classes", *options, *store)


@pytest.mark.parametrize("command", ["classes", "forget"])
def test_a_plain_model_takes_no_scope(tmp_path, command):
    store = "--store", tmp_path / "plain.snb"
    run("train", written(tmp_path / "rows.jsonl", events_of("a")), *store)
    with pytest.raises(StreamNBError, match="has no `scope`"):
        run(command, "--scope=a", *store)


# Suspects, `compare` and `undo`.


def test_suspects_are_those_of_a_model_of_the_scope_alone(trained, tmp_path):
    wrong = {"id": "w", "text": "about0 about0 odd1 odd2", "label": "travel"}
    rows = [*events_of(LEAVER), wrong | {TENANT: LEAVER}, *events_of("one class", 3, "", ["x"])]
    rows += [*events_of("b", 8, "", ["p", "q"]), wrong | {TENANT: "b", "label": "q"}]
    store, file = trained(rows, 'variant = "multinomial"'), tmp_path / "rows.jsonl"

    found = lines("suspects", "--file", file, "--json", *store)
    told = {(each["scope"], each["id"], each["label"], each["guess"]) for each in found}
    assert told == {(LEAVER, "w", "travel", "food"), ("b", "w", "q", "p")}
    shown = run("suspects", "--file", file, "--scope=b", *store).stdout
    assert "1 suspects among 9 labels" in shown
    assert "travel" not in shown


def test_models_are_compared_over_all_scopes_or_in_one(redis_url, name, tmp_path):
    rows, store = events_of(LEAVER, 12, MARK) + events_of("b"), ("--store", redis_url)
    teach(redis_url, name, rows, scope=TENANT)
    teach(redis_url, other := f"{name}-other", rows, scope=TENANT, variant="multinomial")
    teach(redis_url, f"{name}-plain", rows)
    run("classes", "merge", "rent", "--into=food", "--scope=b", "--model", other, *store)
    test = "--file", written(tmp_path / "rows.jsonl", rows), *store

    [whole] = lines("compare", name, other, "--json", *test)
    assert (whole["events"], whole["a"]["accuracy"], whole["classes"]) == (24, 1, {})
    [own] = lines("compare", name, other, "--scope=b", "--json", *test)
    assert (own["events"], own["joined"]) == (12, {"food": ["food", "rent"]})
    assert own["classes"].keys() == {"food", "travel"}
    assert MARK not in run("compare", name, other, *test).stdout
    assert lines("alias", name, other, "--json", *store)[0]["model"] == other
    with pytest.raises(StreamNBError, match="differ in `scope`"):
        run("compare", other, f"{name}-plain", *test)


def test_labels_are_undone_resent_and_reviewed_by_scope(pipeline):
    pipeline.create_topics()
    good = events_of("a") + events_of("b")
    anonymous = [event | {"id": None, "text": "about1"} for event in good[::12]]
    bad = [event | {"label": "travel", "by": "bot"} for event in good[::12] + anonymous]
    listed = 'classes = ["food", "travel"]'
    pipeline.broker.send(pipeline.labels, good + bad)
    pipeline.run("learn", pipeline.spec(f'scope = "{TENANT}"\n{listed}'))
    topic, kafka = f"--topic={pipeline.labels}", f"--kafka={pipeline.broker.address}"
    pipeline.run_line(["dead-letters", topic, kafka, "--resend"])
    pipeline.run("learn", pipeline.spec(f'scope = "{TENANT}"'))
    spoiled = {"food": "3", "travel": "6", "rent": "4"}
    assert pipeline.table("classes") == {f"{s}:{c}": n for s in "ab" for c, n in spoiled.items()}

    review = f"{pipeline.labels}-review"
    pipeline.run("suspects", topic, kafka, "--scope=b", f"--review-topic={review}")
    [sent] = [json.loads(message.value()) for message in pipeline.broker.read(review)]
    assert (sent[TENANT], sent["id"], sent["prediction"]["suspect"]) == ("b", "0", "travel")

    undone = asked(pipeline, "undo", topic, "--where=by=bot", "--scope=a", "--yes")
    assert (undone["classes"], undone["restored"], undone["removed"]) == ({"travel": 2}, 1, 1)
    pipeline.run("learn")
    assert [pipeline.table("classes")[f"{scope}:travel"] for scope in "ab"] == ["4", "6"]
    assert asked(pipeline, "undo", topic, "--where=by=bot", "--yes")["labels"] == 2
    pipeline.run("learn")
    assert set(pipeline.table("classes").values()) == {"4"}


def test_forget_finds_the_shard_and_undo_keeps_to_its_own(pipeline, tmp_path):
    pipeline.create_topics()
    one, two = (next(s for s in "abcdefgh" if shard_of(s, 2) == n) for n in (1, 2))
    rows, second = events_of(one) + events_of(two), f"{pipeline.model}-2"
    pipeline.broker.send(pipeline.labels, rows)
    spec = pipeline.spec(f'scope = "{TENANT}"')
    pipeline.run("learn", spec, "--shard=1/2")
    with pytest.raises(StreamNBError, match="belongs to shard 2/2"):
        run(*pipeline.line("forget", f"--scope={two}"))
    pipeline.run("learn", spec, "--shard=2/2", f"--model={second}")

    undone = asked(pipeline, "undo", f"--topic={pipeline.labels}", "--where=id=1", "--dry-run")
    assert undone["labels"] == 1
    assert "1 such records belong to other shards" in undone["warnings"][0]
    shown = pipeline.run("suspects", "--file", written(tmp_path / "rows.jsonl", rows))
    assert "among 12 labels" in shown
    assert "shard" not in shown.replace(str(tmp_path), "")

    pipeline.run("forget", "--events", written(tmp_path / "two.jsonl", rows[::12]))
    assert pipeline.learned() == sum(stored_counts(pipeline, second)["classes"].values()) == 11
    version = pipeline.version()
    pipeline.run("forget", f"--scope={two}")
    assert (stored_counts(pipeline, second), pipeline.version()) == ({}, version)


def test_labels_are_undone_in_each_scopes_window_after_a_learner_is_killed(pipeline):
    def sent(scope, numbers, label, **more):
        return [{TENANT: scope, "id": n, "text": f"w{n}", "label": label, **more} for n in numbers]

    pipeline.create_topics()
    pipeline.broker.send(pipeline.labels, sent("a", range(3), "x") + sent("b", range(20), "x"))
    learner = pipeline.start("learn", pipeline.spec(f'scope = "{TENANT}"\nwindow = 5'))
    pipeline.until_learned()
    wrong = sent("a", [0], "y", by="bot") + sent("b", [20, 21], "y", by="bot")
    pipeline.broker.send(pipeline.labels, wrong)
    learner.kill()
    pipeline.run("learn")
    assert pipeline.table("classes") == {"a:x": "2", "a:y": "1", "b:x": "3", "b:y": "2"}

    asked(pipeline, "undo", f"--topic={pipeline.labels}", "--where=by=bot", "--yes")
    pipeline.broker.send(pipeline.labels, sent("b", range(22, 27), "z"))
    pipeline.run("learn")
    assert pipeline.table("classes") == {"a:x": "3", "b:z": "5"}
    assert pipeline.table("counts:text:a:x")["w0"] == "1"


# Limits that all scopes share.


@pytest.mark.parametrize(
    ("cap", "megabytes"),
    [("corrections_mb", 0.008), ('identity = "id"\ncounted_mb', 0.022)],
)
def test_one_scope_cannot_fill_the_ledger(pipeline, cap, megabytes):
    def learn(rows, megabytes):
        pipeline.broker.send(pipeline.labels, rows)
        pipeline.run("learn", pipeline.spec(f'scope = "{TENANT}"\n{cap} = {megabytes}'))
        return {name: int(n) for name, n in pipeline.table("classes").items()}

    pipeline.create_topics()
    flood = events_of("big", 200, classes=["food"])
    held = learn([*flood, *events_of("small", 3), flood[0] | {"label": "rent"}], megabytes)
    assert [held[name] for name in ("small:food", "small:travel", "big:rent")] == [1, 1, 1]
    letters = list(map(headers_of, pipeline.broker.read(f"{pipeline.labels}.dead-letter")))
    assert {letter["reason"] for letter in letters} == {"scope_full"}
    assert held["big:food"] + len(letters) == 199

    kafka = f"--kafka={pipeline.broker.address}"
    assert run("dead-letters", f"--topic={pipeline.labels}", "--resend", kafka).exit_code == 0
    assert learn([], 1) == held | {"big:food": 199}


def test_one_scope_cannot_fill_the_room_for_waiting_labels(pipeline, monkeypatch):
    monkeypatch.setattr(late_labels, "MOST_WAITING", 20)
    pipeline.create_topics()
    sent = [{TENANT: "a", "id": n, "label": "x"} for n in range(30)]
    pipeline.broker.send(pipeline.labels, [*sent, {TENANT: "b", "id": 0, "label": "x"}])
    pipeline.run("learn", pipeline.spec(f'scope = "{TENANT}"\nremember = "1h"'))
    waiting = [json.loads(text)["id"] for text in pipeline.table("waiting").values()]
    assert sorted(waiting) == [*(f"a:{n}" for n in range(10)), "b:0"]
    assert len(pipeline.refusals(pipeline.labels)) == 20


def test_the_largest_scopes_are_pruned_to_one_level_and_corrections_stay_exact(trained):
    small, middle, large = events_of("a", 3), events_of("b", 60), events_of("c", 200)
    store = trained(small + middle + large, 'variant = "multinomial"')

    def held(scope):
        return {k: v for k, v in flat(store).items() if k.startswith(f"counts:text:{scope}:")}

    before = held("a")
    share = sum(map(len, before.values()))
    [report] = lines("prune", f"--keep={share + 60}", "--json", *store)
    assert held("a") == before
    assert report["after"] == share + 60
    for scope in "bc":
        assert sum(map(len, held(scope).values())) == 30
        assert all("usual0" in table for table in held(scope).values())

    pruned, again = held("c"), large[0] | {"id": "again"}
    assert "rare0" not in pruned["counts:text:c:food"]
    trained([again, large[0] | {"retract": True}], 'variant = "multinomial"', file="later.jsonl")
    food = held("c")["counts:text:c:food"]
    assert (food["rare0"], food["usual0"]) == (1, pruned["counts:text:c:food"]["usual0"])


def test_one_scope_cannot_spend_the_budget_of_the_rest(trained):
    before = flat(trained(events_of("a"), "budget = 300"))
    store = trained(events_of("c", 1000), "budget = 300", file="large.jsonl")
    assert without("c", flat(store)) == before
    assert sum(len(table) for key, table in flat(store).items() if key.startswith("counts:")) <= 300
