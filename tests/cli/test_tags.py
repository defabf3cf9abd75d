"""A model of tags, through the commands that need no servers."""

import csv
import json
import tomllib

import pytest

from stream_nb.errors import StreamNBError
from stream_nb.store import totals
from stream_nb.store.redis import RedisStore
from tests.cli.running import lines, run, written
from tests.model.tagged import TAGS, micro_f1, tagged

EVENTS = [{"id": n, "text": e["text"], "label": e["label"]} for n, e in enumerate(tagged(800))]
HAVING = {tag: sum(tag in event["label"] for event in EVENTS) for tag in TAGS}
TEST = tagged(300, 1)


@pytest.fixture
def spec(tmp_path):
    (path := tmp_path / "spec.toml").write_text("multilabel = true")
    return f"--spec={path}"


@pytest.fixture
def file(tmp_path):
    return written(tmp_path / "events.jsonl", EVENTS)


@pytest.fixture
def store(tmp_path, file, spec):
    assert lines("train", file, spec, f"--store={tmp_path}/m.snb", "--json")[0]["classes"] == HAVING
    return f"--store={tmp_path}/m.snb"


@pytest.mark.parametrize("cell", [", ".join, "|".join, json.dumps, repr])
def test_init_proposes_a_spec_that_reads_a_table_as_it_was_saved(tmp_path, cell):
    with (table := tmp_path / "events.csv").open("w") as opened:
        rows = [[e["text"], cell(e["label"]), e["id"] % 97 + 0.25] for e in EVENTS]
        csv.writer(opened).writerows([["text", "tags", "amount"], *rows])
    proposed = run("init", table)
    assert "micro F1 of 8" in " ".join(proposed.stderr.split())
    (spec := tmp_path / "spec.toml").write_text(proposed.stdout)
    [trained] = lines("train", table, f"--spec={spec}", f"--store={tmp_path}/m.snb", "--json")
    assert (trained["events"], trained["classes"]) == (len(EVENTS), HAVING)


def test_tags_in_a_file_are_folded_and_joined_ones_are_noticed(tmp_path, spec):
    labels = [["Billing"], ["billing ", "LOGIN"], ["login", "BILLING"], ["login,mobile"]]
    file = written(tmp_path / "few.jsonl", [{"text": "some words", "label": x} for x in labels])
    result = run("train", file, spec, f"--store={tmp_path}/m.snb", "--json")
    assert json.loads(result.stdout)["classes"] == {"Billing": 3, "LOGIN": 2, "login,mobile": 1}
    assert "label_separator" in result.stderr


def test_predict_and_evaluate_agree(tmp_path, file, spec, store):
    test = written(tmp_path / "test.jsonl", TEST)
    given = [made["labels"] for made in lines("predict", store, f"--file={test}", "--json")]
    [report] = lines("evaluate", file, test, spec, "--json", "--class=login", "--precision=0.9")
    assert report["micro_f1"] == pytest.approx(micro_f1(given, TEST))
    assert {tag: each["f1"] for tag, each in report["classes"].items()} == pytest.approx(
        {tag: micro_f1(given, TEST, tag) for tag in TAGS}
    )
    assert report["threshold"]["precision"] >= 0.9
    assert "micro F1" in run("evaluate", file, spec).stdout
    with pytest.raises(StreamNBError, match="cannot show tags"):
        run("evaluate", file, spec, f"--plot={tmp_path}/plot.png")


def test_predict_shows_and_explains_each_tag(store):
    shown = run("predict", "bil1 bil2 log1 log2", store, "--explain").stdout
    assert "billing (+) against not billing" in shown
    assert "login (+) against not login" in shown
    assert run("predict", "w1 w2 w3", store).stdout.startswith("no tags")


def test_inspect_reports_by_tag(store):
    [found] = lines("inspect", store, "--json")
    assert (found["events"], found["classes"]) == (len(EVENTS), HAVING)
    assert found["quality"]["micro_f1"] > 0.8
    assert set(found["telling"]) == set(found["quality"]["classes"]) == set(TAGS)
    assert "800 events with 4 tags" in run("inspect", store).stdout
    for command in (["inspect"], ["inspect", "--token=bil1"], ["classes"]):
        assert "class" not in run(*command, store).stdout


def test_tune_finds_a_threshold(file, spec):
    result = run("tune", file, spec)
    assert "Micro F1" in result.stderr
    best = tomllib.loads(result.stdout)
    assert best["multilabel"]
    assert 0.2 <= best["min_confidence"] <= 0.6


def test_an_event_with_both_of_two_merged_tags_counts_once(store):
    either = sum(bool({"login", "mobile"} & {*event["label"]}) for event in EVENTS)
    [change] = lines("classes", "merge", "login", "mobile", "--into=app", store, "--json")
    assert change["events"] == either < HAVING["login"] + HAVING["mobile"]
    run("classes", "retire", "urgent", store)
    [found] = lines("inspect", store, "--json")
    assert (found["events"], found["calibrated"]) == (len(EVENTS), True)
    assert found["classes"] == {"app": either, "billing": HAVING["billing"]}
    assert lines("predict", "mob1 mob2 urg1 urg2", store, "--json")[0]["labels"] == ["app"]


def test_compare_reports_by_tag(tmp_path, redis_url, name, file, spec):
    store, small = f"--store={redis_url}", written(tmp_path / "small.jsonl", EVENTS[:15])
    run("train", small, spec, store, f"--model={name}-a")
    run("train", file, spec, store, f"--model={name}-b")
    [found] = lines("compare", f"{name}-a", f"{name}-b", store, f"--file={file}", "--json")
    assert (found["events"], found["better"]) == (len(EVENTS), f"{name}-b")
    assert found["b"]["micro_f1"] > found["a"]["micro_f1"] + 0.1
    assert {tag: each["events"] for tag, each in found["classes"].items()} == HAVING
    assert found["classes"]["billing"]["better"] == f"{name}-b"


def test_part_of_a_large_model_answers_as_the_whole_does(monkeypatch, redis_url, name, file, spec):
    monkeypatch.setattr(totals, "LARGE", 100)
    model, text = (f"--store={redis_url}", f"--model={name}"), "bil1 w2 log3"
    run("train", file, spec, *model)
    [whole] = lines("predict", "--file=-", *model, "--json", input=json.dumps({"text": text}))
    monkeypatch.setattr(RedisStore, "replica", None)
    [part] = lines("predict", text, *model, "--json")
    assert part["confidences"] == pytest.approx(whole["confidences"])
