"""A scope's view of a model is that of a model which is the scope's alone."""

import msgspec
import pytest

from stream_nb import Classifier
from stream_nb.api.model import Model
from stream_nb.api.overview import LARGEST
from stream_nb.errors import StreamNBError
from stream_nb.model.features import commonest
from stream_nb.model.quality import Outcome, Quality
from tests.model.helpers import learned
from tests.model.tenants import TENANT, tenants

FIELDS = {"text": "text", "plan": "category"}
EVENTS = [e | {"plan": e["label"][:7]} if n % 3 else e for n, e in enumerate(tenants(14)[0])]


def opened(path, events, **spec):
    learned(events, fields=FIELDS, **spec).save(path)
    return Model.open(str(path), "default")


@pytest.mark.parametrize("scope", ["firm1", "firm12"])
def test_a_scope_is_seen_as_a_model_of_its_own(tmp_path, scope):
    shared = opened(tmp_path / "all.snb", EVENTS, scope=TENANT)
    alone = opened(tmp_path / "one.snb", [e for e in EVENTS if e[TENANT] == scope])
    ours, theirs = shared.overview(scope), alone.overview()
    for key in ("events", "classes", "coverage", "features", "counts"):
        assert getattr(ours, key) == getattr(theirs, key)
    assert shared.look_up("usual0", scope) == alone.look_up("usual0")
    assert shared.look_up("usual0", scope)[1].counts

    def strengths(by_class):
        return {c: {(t.feature, t.count, t.strength) for t in ts} for c, ts in by_class.items()}

    assert strengths(shared.top_features(999, scope)) == strengths(alone.top_features(999))
    [plans] = commonest(shared.store.replica().tables, ["plan"], 9, scope).values()
    assert [plans] == [*commonest(alone.store.replica().tables, ["plan"], 9).values()]
    with pytest.raises(StreamNBError, match="no `scope`"):
        alone.overview(scope)


def test_no_class_or_word_is_named_without_a_scope_or_to_a_stranger(tmp_path):
    shared = opened(tmp_path / "all.snb", EVENTS, scope=TENANT)
    whole = shared.overview()
    assert (whole.events, whole.scopes.count) == (len(EVENTS), 14)
    sizes = sorted((shared.overview(f"firm{n}").events for n in range(14)), reverse=True)
    assert list(whole.scopes.largest.values()) == sizes[:LARGEST]
    assert b"queue" not in msgspec.json.encode(whole)
    assert b"firm" not in msgspec.json.encode(shared.overview("nobody"))
    for scope in (None, "nobody"):
        assert shared.top_features(3, scope) == {}
        assert not any(found.counts for found in shared.look_up("usual0", scope))
        assert commonest(shared.store.replica().tables, ["plan"], 9, scope) == {"plan": []}


def test_quality_over_scopes_keeps_their_tags_apart():
    outcomes = [
        Outcome('a:["x","y"]', 'a:["x"]', 0.9, {"x": 0.9}),
        Outcome('b:["x"]', None, 0.0),
    ]
    quality = Quality.of(outcomes, multilabel=True, scoped=True)
    assert (quality.baseline, quality.micro_f1, quality.macro_f1) == (1, 0.5, 1 / 3)
    assert Quality.of([outcomes[0].own()], multilabel=True).classes.keys() == {"x", "y"}


@pytest.mark.parametrize("multilabel", [False, True])
def test_each_scope_gets_back_the_labels_that_it_taught(tmp_path, multilabel):
    taught = {"a": [1, " Spam "], "b": ["1", "Spam"], "c": [1.0, "Spam  "]}
    events = [{TENANT: scope, "text": text} for scope in taught for text in ("one", "junk")]
    values = [label for labels in taught.values() for label in labels]
    labels = [[label] for label in values] if multilabel else values
    model = Classifier(scope=TENANT, multilabel=multilabel)
    model.learn_many(events * 5, labels * 5)
    model.learn_one(events[2], labels[2])
    model.save(tmp_path / "m.snb")
    for each in model, Classifier.load(tmp_path / "m.snb"):
        assert repr(each.predict_many(events)) == repr(labels)
        assert repr(list(map(each.predict_one, events))) == repr(labels)
        likeliest = [max(chances, key=chances.get) for chances in each.predict_proba_many(events)]
        assert repr(likeliest) == repr(values)
