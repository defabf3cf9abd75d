"""The commands that need no server, on a model of many tenants."""

import csv
import json
import math
import re

import pytest

from stream_nb import Classifier, connect, shard_of
from stream_nb.errors import StreamNBError
from stream_nb.sklearn import StreamNB
from tests.cli.running import lines, run, written
from tests.model.helpers import counts, labels_of, learned
from tests.model.tenants import TENANT, tenants

TRAIN, TEST = tenants(14)
TAGGED = [event | {"label": [event["label"], "all"][: 1 + n % 2]} for n, event in enumerate(TRAIN)]
OWN = [event for event in TEST if event[TENANT] == "firm1"]


def spec_in(folder, more=""):
    (folder / "spec.toml").write_text(f'scope = "{TENANT}"\n{more}')
    return f"--spec={folder / 'spec.toml'}"


def trained(folder, events, more=""):
    store = f"--store={folder / 'm.snb'}"
    [said] = lines(
        "train", written(folder / "a.jsonl", events), store, spec_in(folder, more), "--json"
    )
    return store, said


def firms(text):
    return set(re.findall(r"firm\d+", text))


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    store, said = trained(tmp_path_factory.mktemp("tenants"), TRAIN)
    assert (said["events"], said["classes"], said["scopes"]["count"]) == (len(TRAIN), {}, 14)
    return store


def test_inspect_shows_one_scope_or_only_the_largest(store):
    whole = run("inspect", store).stdout
    assert (len(firms(whole)), "queue" in whole, "14, by tenant" in whole) == (10, False, True)
    for options in [], ["--json"], ["--token=usual0"], ["--token=usual0", "--json"]:
        shown = run("inspect", store, "--scope=firm1", *options).stdout
        assert (firms(shown), "queue" in shown, "firm1:" in shown) == ({"firm1"}, True, False)
    assert not firms(run("inspect", store, "--scope=nobody").stdout)
    with pytest.raises(StreamNBError, match="needs --scope"):
        run("inspect", store, "--token=usual0")
    assert run("inspect", store, "--scope= ").exit_code == 2


def test_watching_keeps_to_the_scope(store, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr("stream_nb.cli.inspect.time", type("Clock", (), {"sleep": interrupt}))
    assert firms(run("inspect", store, "--scope=firm1", "--watch").stdout) == {"firm1"}


def test_a_text_is_predicted_within_its_scope(store):
    event = OWN[0]
    [made] = lines("predict", event["text"], "--scope=firm1", store, "--json")
    assert [made] == lines("predict", json.dumps(event), store, "--json")
    assert (made["scope"], firms(json.dumps(made))) == ("firm1", {"firm1"})
    explained = run("predict", event["text"], "--scope=firm1", "--explain", store).stdout
    assert (firms(explained), "against" in explained) == ({"firm1"}, True)
    assert "fewer than two classes" in run("predict", "usual0", "--scope=new", store).stdout
    with pytest.raises(StreamNBError, match="pass --scope"):
        run("predict", "usual0", store)


def test_a_files_scopes_come_from_its_column_or_from_the_option(store, tmp_path):
    mixed = written(tmp_path / "mixed.jsonl", [OWN[0], TEST[0], {"text": OWN[0]["text"]}])
    by_column = lines("predict", f"--file={mixed}", store, "--json")
    assert [made.get("scope") for made in by_column] == ["firm1", "firm0", None]
    assert "scope is missing" in by_column[2]["reason"]
    first, other, bare = lines("predict", f"--file={mixed}", "--scope=firm1", store, "--json")
    assert first == bare == by_column[0]
    assert "another scope" in other["reason"]
    assert run("predict", f"--file={mixed}", store).stdout.startswith("firm1\t-\tfirm1 queue")

    (tmp_path / "texts.csv").write_text(f"id,text\n7,{OWN[0]['text']}\n")
    texts = f"--file={tmp_path / 'texts.csv'}"
    assert lines("predict", texts, "--scope=firm1", store, "--json") == [first | {"id": "7"}]
    with pytest.raises(StreamNBError, match="scope is missing"):
        run("predict", texts, store)


def test_a_scope_is_refused_where_the_spec_has_none(tmp_path):
    file, store = written(tmp_path / "a.jsonl", OWN), f"--store={tmp_path / 'm.snb'}"
    run("train", file, store)
    for command in ["inspect", store], ["predict", "hi", store], ["evaluate", file]:
        with pytest.raises(StreamNBError, match="no `scope`"):
            run(*command, "--scope=firm1")


def test_inspect_names_the_shard_that_keeps_a_scope(tmp_path):
    store, _ = trained(tmp_path, TRAIN, f'shard = "{3 - shard_of("firm1", 2)}/2"')
    with pytest.raises(StreamNBError, match=f"belongs to shard {shard_of('firm1', 2)}/2"):
        run("inspect", store, "--scope=firm1")


def test_another_shards_scope_is_refused_before_any_row_is_read(tmp_path):
    store, _ = trained(tmp_path, TRAIN, f'shard = "{3 - shard_of("firm1", 2)}/2"')
    file, spec = tmp_path / "a.jsonl", f"--spec={tmp_path / 'spec.toml'}"
    for command in ["predict", "--file", file, store], ["evaluate", file, spec]:
        with pytest.raises(StreamNBError, match=r"^the scope belongs to shard"):
            run(*command, "--scope=firm1")


def test_a_table_as_saved_counts_as_the_clean_file(tmp_path):
    """Two tenants have the same rows, which have no id and are no repeats of each other."""
    rows = [(n, text, text[0]) for n in (17, 18) for text in ("ab cd", "ef")]
    trained(tmp_path, [{TENANT: n, "text": text, "label": label} for n, text, label in rows])
    store = f"--store={tmp_path / 'saved.snb'}"
    for half in rows[:2], rows[2:]:
        with (path := tmp_path / f"{half[0][0]}.csv").open("w", encoding="utf-8-sig") as file:
            saved = [(f" {n}.0", *rest) for n, *rest in half]
            csv.writer(file, delimiter=";").writerows([("Tenant ", "Text", "LABEL"), *saved])
        [said] = lines("train", path, store, spec_in(tmp_path), "--only-new", "--json")
        assert said["events"] == 2
    clean, saved = (Classifier.load(tmp_path / name) for name in ("m.snb", "saved.snb"))
    assert counts(saved) == counts(clean)
    assert lines("predict", "ef", "--scope=17.0", store, "--json")[0]["label"] == "e"


def test_account_numbers_that_a_spreadsheet_rounded_do_not_become_one_tenant(tmp_path):
    (file := tmp_path / "a.csv").write_text(
        "tenant,text,label\n1.23457E+11,ab,a\n1.23457E+11,cd,b\n"
    )
    with pytest.raises(StreamNBError, match="save its column as text"):
        run("train", file, f"--store={tmp_path / 'm.snb'}", spec_in(tmp_path))


def test_a_misspelled_scope_column_is_named(tmp_path):
    events = [{"tennant": e[TENANT], "text": e["text"], "label": e["label"]} for e in TRAIN]
    with pytest.raises(StreamNBError, match="did you mean 'tennant'"):
        trained(tmp_path, events)


def test_a_near_class_of_a_tenant_is_no_hint(store, tmp_path):
    near = spec_in(tmp_path, f'thresholds = {{ "{OWN[0]["label"]}x" = 0.9 }}')
    assert lines("predict", "usual0", "--scope=new", store, near, "--json")[0]["label"] is None


def test_a_copy_answers_alike_and_is_listed_with_its_scopes(store, tmp_path):
    copy = f"--store={tmp_path / 'copy.snb'}"
    assert lines("export", tmp_path / "x.snb", store, "--json")[0]["events"] == len(TRAIN)
    run("import", tmp_path / "x.snb", copy)
    [first], [second] = (lines("predict", json.dumps(OWN[0]), s, "--json") for s in (store, copy))
    assert first["log_posteriors"] == second["log_posteriors"]
    assert lines("models", copy, "--json")[0]["models"][0]["scopes"] == 14
    with connect(tmp_path / "copy.snb") as live:
        assert live.predict_one(OWN[0]) == first["label"]
        new = [{TENANT: "new", "text": text} for text in ("usual0", "usual1")]
        assert live.predict_many(new) == [None, None]
        live.learn_many(new, ["a", "b"])
        assert live.predict_many([*new, OWN[0]]) == ["a", "b", first["label"]]


def test_evaluate_agrees_with_the_library_and_counts_abstentions_as_wrong(store, tmp_path):
    tests = [*TEST, *(event | {TENANT: "new"} for event in OWN)]
    files = written(tmp_path / "a.jsonl", TRAIN), written(tmp_path / "b.jsonl", tests)
    made = Classifier.load(store.removeprefix("--store=")).predict_many(tests)
    right = [a == b for a, b in zip(made, labels_of(tests), strict=True)]
    [whole] = lines("evaluate", *files, spec_in(tmp_path), "--json")
    assert (whole["events"], whole["abstained"]) == (len(tests), made.count(None))
    assert whole["accuracy"] == pytest.approx(sum(right) / len(tests))
    assert not firms(json.dumps(whole))
    [own] = lines("evaluate", *files, spec_in(tmp_path), "--scope=firm1", "--json")
    assert own["accuracy"] == pytest.approx(sum(right[20:40]) / 20)
    assert own["classes"].keys() >= set(labels_of(OWN))
    assert firms(json.dumps(own)) == {"firm1"}


@pytest.mark.parametrize(("events", "more"), [(TRAIN, ""), (TAGGED, "multilabel = true")])
def test_evaluate_tests_each_event_before_learning_it(tmp_path, events, more):
    given = "evaluate", written(tmp_path / "a.jsonl", events), spec_in(tmp_path, more)
    [whole], [own] = lines(*given, "--json"), lines(*given, "--scope=firm1", "--json")
    assert whole["events"] == len(events)
    assert whole["abstained"] >= 2 * 14 - 1
    assert whole["macro_f1"] > 0.2
    assert own["events"] == sum(event[TENANT] == "firm1" for event in events)
    assert all(re.fullmatch(r"all|firm1 queue \d+", name) for name in own["classes"])
    assert "over all scopes" in run(*given).stdout
    with pytest.raises(StreamNBError, match="no event of the scope 'nobody'"):
        run(*given, "--scope=nobody")


def test_the_log_loss_of_a_scopes_tags_is_that_of_its_chances(tmp_path):
    own = [event for event in TAGGED if event[TENANT] == "firm1"]
    model = learned(TAGGED, scope=TENANT, multilabel=True)
    losses = [
        -math.log(chance if tag in event["label"] else 1 - chance)
        for event, chances in zip(own, model.predict_proba_many(own), strict=True)
        for tag, chance in chances.items()
    ]
    files = written(tmp_path / "a.jsonl", TAGGED), written(tmp_path / "b.jsonl", own)
    [found] = lines("evaluate", *files, spec_in(tmp_path, "multilabel = true"), "--json")
    assert found["log_loss"] == pytest.approx(sum(losses) / len(own), rel=0.05)


def test_a_scopes_tags_are_shown_by_their_own_names(tmp_path):
    store, _ = trained(tmp_path, TAGGED, "multilabel = true")
    [shown] = lines("inspect", store, "--scope=firm1", "--json")
    tags = [tag for event in TAGGED if event[TENANT] == "firm1" for tag in event["label"]]
    assert shown["classes"] == {tag: tags.count(tag) for tag in tags}
    assert shown["telling"].keys() == {*tags}
    assert "queue" not in run("inspect", store).stdout + run("inspect", store, "--json").stdout
    explained = run("predict", OWN[0]["text"], "--scope=firm1", "--explain", store).stdout
    assert firms(explained) == {"firm1"}


def test_what_needs_one_set_of_classes_says_so(tmp_path):
    file = written(tmp_path / "a.jsonl", TRAIN)
    with pytest.raises(StreamNBError, match="each tenant has its own"):
        run("tune", file, spec_in(tmp_path))
    with pytest.raises(StreamNBError, match="needs --scope"):
        run("evaluate", file, spec_in(tmp_path), f"--plot={tmp_path / 'a.png'}")
    with pytest.raises(ValueError, match="takes no `scope`"):
        StreamNB(scope=TENANT).fit(TRAIN, labels_of(TRAIN))


@pytest.mark.parametrize(
    ("column", "has_own_classes", "is_suggested"),
    [("firm", True, True), ("Tenant ID", False, True), ("firm", False, False)],
)
def test_init_points_out_a_column_of_tenants(tmp_path, column, has_own_classes, is_suggested):
    rows = [
        {column: e[TENANT], "text": e["text"], "label": e["label"][0 if has_own_classes else -1 :]}
        for e in TRAIN
    ]
    said = run("init", written(tmp_path / "a.jsonl", rows))
    assert (f'# scope = "{column}"' in said.stdout) == ("`scope`" in said.stderr) == is_suggested


def test_rows_learned_before_a_relabel_of_every_scope_are_noticed(tmp_path):
    rows = [event | {"label": f"q{n % 2}"} for n, event in enumerate(TRAIN)]
    store, _ = trained(tmp_path, rows)
    more = written(tmp_path / "b.jsonl", [*rows[::-1], rows[0] | {TENANT: "new"}])
    spec = spec_in(tmp_path, 'relabel = { q0 = "sales" }')
    [said] = lines("train", more, store, spec, "--only-new", "--json")
    assert (said["events"], said["skipped"]) == (1, len(rows))
