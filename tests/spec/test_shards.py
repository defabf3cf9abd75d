"""Which shard keeps a scope, and what the library and the file commands do with the others."""

import json
from collections import Counter

import pytest

from stream_nb import BadEvent, Classifier, SpecError, StreamNBError, connect, shard_of
from stream_nb.model.events import EventReader
from stream_nb.spec import Spec
from tests.cli.running import lines, run, written
from tests.console.helpers import client_of
from tests.model.tenants import TENANT, tenants

LABELS = tenants(20)[0]
OWN, FOREIGN = (next(e for e in LABELS if shard_of(e[TENANT], 4) == n) for n in (2, 3))
ELSEWHERE = "the scope belongs to shard 3/4, and this model is shard 2/4"


def test_the_hash_never_changes():
    assert shard_of("123456789", 9999) == 0xCBF43926 * 9999 // 2**32 + 1  # CRC-32's check value
    assert {shard_of(name, 9999) for name in ("Zoë", "Zoe\u0308", " Zoë ")} == {4050}


@pytest.mark.parametrize("pattern", ["{}", "tenant-{:06}", "user{}@example.com"])
def test_shards_are_even_and_each_splits_in_two(pattern):
    names = [pattern.format(number) for number in range(8000)]
    pairs = Counter((shard_of(name, 4), shard_of(name, 8)) for name in names)

    assert set(pairs) == {((eighth + 1) // 2, eighth) for eighth in range(1, 9)}
    assert 900 < min(pairs.values()) <= max(pairs.values()) < 1100


@pytest.mark.parametrize("shard", ["0/4", "5/4", "2", "", "2/0", "02/8", "2/8\n", "٢/٨", 0.25])
def test_a_bad_shard_is_refused(shard):
    with pytest.raises(SpecError, match="shard"):
        Classifier(scope=TENANT, shard=shard)


def test_a_shard_needs_a_scope():
    with pytest.raises(SpecError, match="needs `scope`"):
        Classifier(shard="1/2")


def test_the_library_names_the_shard_of_a_foreign_scope(tmp_path):
    with connect(tmp_path / "m.snb", scope=TENANT, shard="2/4") as stored:
        for model in Classifier(scope=TENANT, shard="2/4"), stored:
            model.learn_one(OWN, "a")
            for call, *arguments in [
                (model.learn_one, FOREIGN, "a"),
                (model.learn_many, [OWN, FOREIGN], ["b", "b"]),
                (model.retract_one, FOREIGN | {"id": 1}),
                (model.predict_one, FOREIGN),
                (model.predictions, [OWN, FOREIGN]),
            ]:
                with pytest.raises(BadEvent, match=ELSEWHERE):
                    call(*arguments)
            assert model.predict_proba_one(OWN).keys() == {"a", "b"}


@pytest.mark.parametrize("scopes", [[0, 17, -3, 10**30], [True, False], [17, 17.0, " 17", "a"]])
def test_a_batch_spells_its_scopes_as_one_event_does(scopes):
    reader, data = EventReader(Spec.parse({"scope": TENANT})), [{TENANT: s} for s in scopes]
    assert reader.any_scopes(data) == list(map(reader.scope, data))


@pytest.fixture
def train(tmp_path):
    (spec := tmp_path / "spec.toml").write_text(f'scope = "{TENANT}"')
    file = written(tmp_path / "labels.jsonl", [*LABELS, {"text": "whose?", "label": "a"}])

    def train(shard, *options):
        store = tmp_path / f"{shard[0]}.snb"
        return run("train", file, "--spec", spec, "--shard", shard, "--store", store, *options)

    return train


def test_shards_train_on_one_file_between_them(train):
    reports = [json.loads(train(f"{number}/4", "--json").stdout) for number in range(1, 5)]

    expected = Counter(shard_of(event[TENANT], 4) for event in LABELS)
    assert [report["events"] for report in reports] == [expected[n] for n in range(1, 5)]
    assert [report["bad"] for report in reports] == [1, 0, 0, 0]
    assert {r["events"] + r["bad"] + r["other_shards"] for r in reports} == {len(LABELS) + 1}
    with pytest.raises(SpecError, match="shard is 2/4 in the model, 2/8 here"):
        train("2/8")


def test_a_shard_may_have_none_of_a_file(train):
    result = train("1/9999")
    assert result.exit_code == 0
    assert f"left out 1 bad rows and {len(LABELS)} rows of other shards" in result.output


def test_predict_and_the_api_name_the_shard_of_a_foreign_scope(train, tmp_path):
    train("2/4")
    store, file = tmp_path / "2.snb", written(tmp_path / "events.jsonl", [FOREIGN, OWN])

    foreign, own = lines("predict", "--file", file, "--store", store, "--json")
    assert (foreign["reason"], own["scope"]) == (f"line 1: {ELSEWHERE}", OWN[TENANT])
    for command in ["predict", "hello"], ["inspect"], ["forget"], ["classes"]:
        with pytest.raises(BadEvent, match=ELSEWHERE):
            run(*command, "--scope", FOREIGN[TENANT], "--store", store)
    with client_of(store) as client:
        answer = client.post("/predict", json=[OWN, FOREIGN])
    problem = {"error": f"event 1: {ELSEWHERE}", "reason": "other_shard", "index": 1}
    assert (answer.status_code, answer.json()) == (422, problem)


def test_an_alias_never_moves_to_another_shard(train, redis_url, name):
    for model, shard in ("old", "1/2"), ("new", "1/2"), ("half", "1/4"):
        train(shard, "--store", redis_url, "--model", f"{name}-{model}")

    assert run("alias", f"{name}-old", f"{name}-new", "--store", redis_url).exit_code == 0
    with pytest.raises(StreamNBError, match="its `shard` is 1/4, and not 1/2"):
        run("alias", f"{name}-old", f"{name}-half", "--store", redis_url)
