"""`classes`: the command, what a change covers, and what readers see while it is under way."""

import json
import re
import shlex
import shutil
from collections import Counter
from contextlib import closing

import pytest

from stream_nb import Classifier
from stream_nb.errors import Reason, StreamNBError
from stream_nb.learning import quality, transfer
from stream_nb.learning.trainer import Trainer
from stream_nb.repair import classes
from stream_nb.spec import AS_STORED
from stream_nb.store import open_store, totals
from stream_nb.store.memory import MemoryStore
from tests.cli.running import FILES, lines, run, written
from tests.learning.helpers import prune, teacher_of
from tests.repair.helpers import asked
from tests.test_docs import ROOT
from tests.workers import oracle

QUEUES = "billing", "refunds", "bugs", "legacy", "sales"
FINAL = {"billing": "payments", "refunds": "payments", "bugs": "defects", "sales": "sales"}


def tickets(count, start=0, *, ids=True):
    events = []
    for n in range(start, start + count):
        queue = QUEUES[n % 5]
        text = f"{queue}{n % 7} {queue}{n % 11} about w{n % 13} {QUEUES[n % 3]}{n % 4}"
        events.append({"text": text, "label": queue} | ({"id": n} if ids else {}))
    return events


def renamed(events, names):
    return [event | {"label": names.get(event["label"], event["label"])} for event in events]


def counts(store, model="default"):
    with closing(open_store(str(store), model, writable=False)) as opened:
        return opened.replica().tables.flat()


@pytest.fixture
def trained(tmp_path):
    def trained(events, spec="", name="model"):
        (path := tmp_path / f"{name}.toml").write_text(spec)
        file, store = written(tmp_path / f"{name}.jsonl", events), tmp_path / f"{name}.snb"
        lines("train", file, "--spec", path, "--store", store, "--json")
        return store

    return trained


def test_it_lists_classes_with_their_old_names_and_their_look_alikes(trained):
    store = trained(renamed(tickets(11), {"refunds": "biling"}), 'relabel = {legacy = "sales"}')
    [listed] = lines("classes", "--store", store, "--json")
    assert list(listed["classes"].items())[:2] == [("sales", 4), ("billing", 3)]
    shown = run("classes", "--store", store).output
    assert re.search(r"sales +4 +36.4% +legacy", shown)
    assert "'biling' and 'billing' look alike" in shown


def test_a_merge_is_shown_first_and_carries_the_settings_of_an_old_spec_file(trained, tmp_path):
    spec = f"""classes = {list(QUEUES)}\nfallback = "refunds"
    thresholds = {{billing = 0.6, refunds = 0.9, bugs = 0.5}}
    prior = {{billing = 2, refunds = 1}}"""
    store = trained(tickets(300), spec)
    merge = "classes", "merge", "billing", "refunds", "--into", "payments", "--store", store
    before, shown = store.read_bytes(), run(*merge, "--dry-run").output
    assert "'refunds' (60 events) will go into the new class 'payments', making 120" in shown
    assert "lose 'billing' = 0.6, 'refunds' = 0.9, and gain 'payments' = 0.9" in shown
    assert store.read_bytes() == before

    run(*merge)
    assert "already" in run(*merge).output
    more = written(tmp_path / "more.jsonl", tickets(5, 300))
    run("train", more, "--spec", tmp_path / "model.toml", "--store", store)
    with closing(open_store(str(store), "default", writable=False)) as opened:
        spec, events = opened.meta().spec, opened.classes()
    assert (spec.thresholds, spec.prior) == ({"payments": 0.9, "bugs": 0.5}, {"payments": 3})
    assert (spec.fallback, spec.classes) == ("payments", ["payments", *QUEUES[2:]])
    assert events == {"payments": 122, "bugs": 61, "legacy": 61, "sales": 61}


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ("merge biling --into sales", "no class 'biling'; did you mean 'billing'"),
        ("rename bugs sales", "use `merge --into`"),
        ("rename bugs Sales", "only in case or spacing"),
        ("rename bugs old", "it now leads to 'sales'"),
        ("merge bugs --into gone", "it was retired"),
        ("retire old", "no class 'old': it now leads to 'sales'"),
        ("rename bugs ' '", "label is missing"),
    ],
)
def test_what_it_refuses(trained, arguments, problem):
    store = trained(tickets(10), 'relabel = {old = "sales", gone = false}')
    before = store.read_bytes()
    with pytest.raises(StreamNBError, match=problem):
        run("classes", *shlex.split(arguments), "--store", store)
    assert store.read_bytes() == before


@pytest.mark.parametrize("arguments", ["merge a b", "retire a --into b", "rename a", "retire"])
def test_an_incomplete_line_is_refused(arguments):
    assert run("classes", *arguments.split()).exit_code == 2


@pytest.mark.parametrize("variant", ["stacked", "nbsvm"])
def test_a_renamed_class_answers_as_before_and_can_have_its_name_back(trained, variant):
    store = trained(tickets(400), f'variant = "{variant}"')

    def answer():
        [found] = lines("predict", "bugs1 about sales2 w3", "--store", store, "--json")
        return found["label"], pytest.approx(found["confidence"], abs=1e-3)

    (label, confidence), before = answer(), counts(store)
    run("classes", "rename", label, "zzz", "--store", store)
    assert answer() == ("zzz", confidence.expected)
    run("classes", "rename", "zzz", label, "--store", store)
    assert counts(store) == before
    assert lines("classes", "--store", store, "--json")[0]["relabel"] == {"zzz": label}


def test_a_flood_and_the_fit_for_missing_fields_follow_a_merge(trained):
    rows = [e | {"lot": f"{e['label']}{e['id'] % 40}", "size": e["id"] ** 2} for e in tickets(600)]
    flood = [rows[n % 2] | {"id": None, "text": "x", "lot": "y", "size": 1} for n in range(3000)]
    spec, names = '[fields]\ntext = "text"\nlot = "category"\nsize = "number"', FINAL
    merged, twin = trained(rows + flood, spec), trained(renamed(rows + flood, names), spec, "twin")
    run("classes", "merge", "billing", "refunds", "--into", "payments", "--store", merged)
    run("classes", "rename", "bugs", "defects", "--store", merged)
    ours, theirs = (Classifier.load(store).predictor() for store in (merged, twin))
    assert [repeat.label for repeat in ours.tables.repeats] == ["payments"]
    for event in ({"text": "billing1 w2"}, {"lot": "bugs2", "size": 900}, rows[3]):
        ours, theirs = (Classifier.load(s).predict_proba_one(event) for s in (merged, twin))
        assert ours == pytest.approx(theirs, abs=0.03)


def test_rows_with_no_id_are_known_again_under_their_classes_old_names(trained, tmp_path):
    store = trained(tickets(50, ids=False))
    run("classes", "merge", "billing", "refunds", "--into", "sales", "--store", store)
    longer = written(tmp_path / "longer.jsonl", tickets(60, ids=False)[::-1])
    [done] = lines("train", longer, "--only-new", "--store", store, "--json")
    assert done["classes"] == {"sales": 36, "bugs": 12, "legacy": 12}


@pytest.mark.parametrize(
    "fixture", sorted(FILES.parent.glob("format-*/*.snb")), ids=lambda p: p.stem
)
def test_a_model_that_a_release_stored_can_be_changed(fixture, tmp_path):
    store = shutil.copy(fixture, tmp_path)
    before = counts(store)
    (old, events), (new, more), *_ = before["classes"].items()
    run("classes", "merge", old, "--into", new, "--store", store)
    after = counts(store)
    assert after["classes"][new] == events + more
    assert old not in after["classes"]
    assert sum(map(sum, map(dict.values, after.values()))) == sum(
        map(sum, map(dict.values, before.values()))
    )


def test_labels_that_were_read_before_a_change_are_learned_under_it():
    teacher = teacher_of(MemoryStore())
    teacher.teach(*[({"text": name}, name) for name in "abc"])
    waiting = [teacher.labelled({"text": "late"}, name) for name in "abc"]
    classes.begin(Trainer(teacher.store, AS_STORED), {"a": "c", "b": ""})
    [(refused, error)] = teacher.learn(waiting).refusals
    assert (refused.origin, error.reason) == (waiting[1].origin, Reason.UNKNOWN_CLASS)
    assert teacher.words("c") == {"a": 1, "c": 1, "late": 2}
    assert teacher.classes == {"c": 4}


def test_after_pruning_a_merged_count_is_as_old_as_its_oldest_part():
    teacher, old = teacher_of(MemoryStore()), {"id": 1, "text": "kept"}
    teacher.teach((old, "a"), ({"text": "kept rare"}, "c"))
    prune(teacher.trainer, 2)
    teacher.teach(({"text": "kept"}, "b"))
    classes.begin(teacher.trainer, {"a": "b"})
    teacher.teach((old, None))
    assert teacher.words("b") == {"kept": 1}


def test_live_quality_follows_and_forget_finds_nothing_of_a_retired_class(tmp_path):
    with closing(open_store(str(path := tmp_path / "m.snb"), "default", writable=True)) as store:
        teacher = teacher_of(store, sample=False)
        teacher.teach(*[({"text": name}, name) for name in "abc"])
        teacher.teach(*[({"id": n, "text": t}, c) for n, (t, c) in enumerate(["ab", "bb", "cc"])])
        assert quality.recent(store).accuracy == pytest.approx(2 / 3)
        classes.apply(store, classes.preview(store, ["a"], "b"))
        classes.apply(store, classes.preview(store, ["c"], None))
        figures = quality.recent(store)
    assert (figures.events, figures.accuracy, list(figures.classes)) == (2, 1, ["b"])
    [found] = lines("forget", "--id", 2, "--store", path, "--json")
    assert (found["models"][0]["counts"], found["models"][0]["ledger"]) == ([], 1)


def test_readers_see_the_whole_change_at_each_step_and_any_writer_finishes_it(
    redis_url, monkeypatch, tmp_path, request
):
    monkeypatch.setattr(transfer, "STEP", 40)
    monkeypatch.setattr(totals, "LARGE", 0)  # so that one prediction reads only an excerpt
    name, events = request.node.name[:30], tickets(400)
    where, names = ("--store", redis_url, "--model", name), dict.fromkeys(QUEUES[:2], "sales")
    (spec := tmp_path / "spec.toml").write_text("window = 1000")
    run("train", written(tmp_path / "a.jsonl", events), "--spec", spec, *where)
    final = written(tmp_path / "b.jsonl", renamed(events, names))
    run("train", final, "--spec", spec, "--store", twin := tmp_path / "twin.snb")

    def opened():
        request.addfinalizer((store := open_store(redis_url, name, writable=True)).close)
        return store

    def answer(*where):
        [found] = lines("predict", "billing1 bugs2 w3", *where, "--json")
        return found["log_posteriors"]

    def billing():
        return stepping.replica().tables.flat()["counts:text:billing"]

    following, stepping, expected = opened(), opened(), answer("--store", twin)
    following.replica().predictor()
    classes.begin(Trainer(stepping, AS_STORED), names)
    steps, whole = transfer.TransferSteps(stepping), len(billing())
    while len(billing()) > whole / 2:
        assert following.replica().predictor().tables.flat() == counts(twin)
        assert answer(*where) == pytest.approx(expected, abs=1e-3)
        stepping.commit(steps.plan(replica := stepping.replica(), replica.meta.transfer))
    assert billing()
    [listed] = lines("classes", *where, "--json")
    assert (listed["unfinished"], listed["classes"]["sales"]) == (True, 240)

    run("export", half := tmp_path / "half.snb", *where)
    assert answer("--store", half) == pytest.approx(expected, abs=1e-3)
    assert Classifier.load(half).predict_one("billing1 refunds2") == "sales"
    Trainer(following, AS_STORED)  # Its replica is ahead of the store.
    assert counts(redis_url, name) == counts(twin)
    assert not stepping.meta().transfer


def test_compare_pairs_labels_that_the_models_spell_or_relabel_differently(
    redis_url, tmp_path, caplog
):
    file = written(tmp_path / "a.jsonl", tickets(100))
    other = written(tmp_path / "b.jsonl", renamed(tickets(100), {"sales": "SALES"}))
    run("train", file, "--store", redis_url, "--model", "apart")
    run("train", other, *(where := ("--store", redis_url, "--model", "merged")))
    run("classes", "merge", "billing", "refunds", "--into", "payments", *where)
    run("classes", "retire", "legacy", *where)
    result = run("compare", "apart", "merged", "--file", file, "--store", redis_url, "--json")
    found = json.loads(result.stdout)
    events = {name: each["events"] for name, each in found["classes"].items()}
    assert events == {"payments": 40, "bugs": 20, "SALES": 20}
    assert found["joined"]["payments"] == ["billing", "payments", "refunds"]
    assert "left out 20 labels of classes that merged does not take" in result.output + caplog.text


def test_undo_takes_back_labels_of_merged_and_retired_classes(pipeline):
    pipeline.create_topics()
    good = tickets(10)
    bad = [
        e | {"label": label, "by": "bot"}
        for e, label in zip(good, ["junk", "bugs"] * 4, strict=False)
    ]
    pipeline.broker.send(pipeline.labels, good + bad)
    pipeline.run("learn")
    pipeline.run("classes", "retire", "junk")
    pipeline.run("classes", "merge", "bugs", "--into", "sales")
    asked(pipeline, "undo", f"--topic={pipeline.labels}", "--where=by=bot", "--yes")
    pipeline.run("learn")
    assert pipeline.counts() == oracle.count(renamed(good, {"bugs": "sales"}))
    assert pipeline.refusals(pipeline.labels) == []


def test_the_recipe_under_traffic_misses_and_repeats_no_prediction(pipeline):
    recipe = (ROOT / "docs/guides/changing.md").read_text().partition("## Merge, rename")[2]
    pipeline.create_topics(2)
    pipeline.broker.send(pipeline.labels, first := tickets(500))
    pipeline.run("learn", pipeline.spec("min_confidence = 0.5"))
    pipeline.start("learn")
    pipeline.start("score", f"--output={pipeline.output}.{{label}}")
    pipeline.groups["score"] += ".{label}"

    def topics():
        return [f"{pipeline.output}.{name}" for name in {*QUEUES, *FINAL.values(), "_abstained"}]

    with (
        pipeline.traffic(pipeline.labels, lambda sent: tickets(5, 500 + sent)) as labels,
        pipeline.traffic(pipeline.events, lambda sent: tickets(10, sent)) as events,
    ):
        pipeline.until_scored(more=20)
        for line in re.search(r"```sh\n(.*?)```", recipe, re.S)[1].splitlines():
            pipeline.run(*shlex.split(line, comments=True)[1:], f"--model={pipeline.model}")
        pipeline.until_scored(more=200)
    pipeline.until_scored()
    pipeline.until_learned()

    made = [
        json.loads(message.value()) | {"topic": topic.rpartition(".")[2]}
        for topic in topics()
        if pipeline.broker.ends(topic)
        for message in pipeline.broker.read(topic)
    ]
    assert Counter(p["id"] for p in made) == Counter(str(event["id"]) for event in events)
    last = max(p["version"] for p in made)
    for p in made:
        queue = QUEUES[int(p["id"]) % 5]
        if queue != "legacy":
            names = [FINAL[queue]] if p["version"] == last else [queue, FINAL[queue]]
            assert p["topic"] == p["label"]
            assert p["label"] in names
            assert p["calibrated"]
    kept = [event for event in first + labels if event["label"] != "legacy"]
    assert pipeline.counts() == oracle.count(renamed(kept, FINAL))
    assert {letter["reason"] for letter in pipeline.refusals(pipeline.labels)} == {"unknown_class"}
