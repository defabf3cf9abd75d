"""Under `scope`, each scope has its own tags, and shares only a fit that names none."""

import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_nb import Classifier
from stream_nb.counts.scopes import qualified
from stream_nb.fields.tag_sets import spelled, tags_of
from stream_nb.learning import quality, remembered, sample
from stream_nb.model.events import Events
from stream_nb.model.fit.examples import Examples
from stream_nb.model.fit.fitting import finished
from stream_nb.model.tags.scores import TagFunction
from tests.model.helpers import counts, learned
from tests.model.tagged import micro_f1, tagged
from tests.model.tenants import TENANT

SPEC = {"scope": TENANT, "multilabel": True}
FIELDS = {"subject": "text", "text": "text"}


@pytest.fixture(scope="module")
def firms():
    """Each names the tags in its own way, and may not use them all. Some events lack a field."""
    dice, events, train, test = random.Random(0), iter(tagged(9000)), [], []
    for number in range(150):
        used = dice.sample(["billing", "login", "mobile", "urgent"], dice.randint(2, 4))
        size = max(round(14 * dice.lognormvariate(0, 0.8)), 2)
        for place in range(size + 20):
            event = next(events) | {TENANT: f"firm{number}"}
            event["label"] = [f"firm{number} {tag}" for tag in event["label"] if tag in used]
            if dice.random() < (0.03 if place < size else 0.3):
                del event["text"]
            (train if place < size else test).append(event)
    return learned(train, fields=FIELDS, **SPEC), train, test


def own(events, scope):
    return [event for event in events if event[TENANT] == scope]


@given(st.text(min_size=1) | st.text('["],\\', min_size=1), st.sets(st.text('["],\\:a')))
def test_a_qualified_set_holds_qualified_tags(scope, tags):
    assert tags_of(qualified(scope, spelled(tags))) == tuple(
        qualified(scope, tag) for tag in sorted(tags)
    )


def test_until_there_is_a_fit_a_scope_scores_as_a_model_of_its_own(firms):
    _, train, test = firms
    scopes, spec = [f"firm{number}" for number in range(8)], {"fields": FIELDS, "sample": False}
    # With so few sets in all, no word is common enough to lose worth.
    train = [event for scope in scopes for event in own(train, scope)[:4]]
    asked = [event for scope in scopes for event in own(test, scope)[:5]]
    random.Random(0).shuffle(asked)
    alone = {scope: learned(own(train, scope), multilabel=True, **spec) for scope in scopes}
    for event, made in zip(asked, learned(train, **SPEC, **spec).predictions(asked), strict=True):
        [expected] = alone[event[TENANT]].predictions([event])
        assert made.confidences == pytest.approx(expected.confidences, abs=1e-5)
        assert (made.labels, made.evidence) == (expected.labels, expected.evidence)


def test_a_batch_of_many_scopes_gives_what_each_event_does_alone(firms):
    model, train, test = firms
    asked = random.Random(0).sample(test, 150)
    together = model.predictions(asked)
    assert model.predict_many(asked) == [made.labels for made in together]
    for event, made, chances in zip(asked, together, model.predict_proba_many(asked), strict=True):
        assert made.confidences == pytest.approx(chances, abs=1e-5)
        assert made.labels == model.predict_one(event)
        if made.labels is not None:
            assert {*chances} == {tag for e in own(train, event[TENANT]) for tag in e["label"]}


def test_neither_an_explanation_nor_the_fit_shows_another_scope(firms):
    model, train, test = firms
    predictor, asked = model.predictor(), test[::29]
    events = [model._reader_of(predictor).event(event) for event in asked]
    for event, made in zip(asked, predictor.predict(events, explain=True), strict=True):
        words = {w for e in own(train, event[TENANT]) for f in FIELDS for w in e.get(f, "").split()}
        for tag in made.labels or ():
            why, chance = made.explanations[tag], made.confidences[tag]
            assert why.margin == pytest.approx(np.log(chance / (1 - chance)))
            assert why.prior == pytest.approx(model.explain(event, tag).prior)
            shown = {word for part in why.favour + why.against for word in part.feature.split()}
            assert shown <= {*words, "<s>", "</s>"}
    fit = model._model.trainer.replica.meta.stored["calibration"]
    assert predictor.calibration.weights.tags.parts
    assert not any(name in fit for name in ("firm", "billing", "login"))


def test_an_event_that_is_left_out_scores_as_if_it_had_not_been_learned(firms):
    train = [event for number in range(4) for event in own(firms[1], f"firm{number}")[:6]]
    train[0] = train[0] | {"label": ["only here"]}
    model = learned(train, fields=FIELDS, **SPEC)
    predictor = model.predictor()
    tables, reader = predictor.tables, model._reader_of(predictor)
    packed = tables.pack(tables.encode(list(map(reader.event, train)), True), range(len(train)))
    examples = Examples(predictor.spec, tables, sample.examples(model._model.store))
    function, tested = TagFunction(predictor.spec, tables), set()
    for places, bag, left_out, _ in examples.chunks():
        scores = function.scores(bag, left_out)
        for run, (place, chances) in enumerate(zip(places, scores.chances, strict=True)):
            tested.add(n := packed.index(examples.contents[place]))
            without = learned(train[:n] + train[n + 1 :], fields=FIELDS, **SPEC)
            found = {t: p for t, p in zip(scores.tags.lists[run], chances) if p > 1e-30}  # noqa: B905
            assert found == pytest.approx(without.predict_proba_one(train[n]), abs=1e-5)
    assert 0 in tested


def test_scopes_are_calibrated_at_every_size(firms):
    model, train, test = firms
    made = model.predictions(test)
    assert micro_f1([each.labels or [] for each in made], test) > 0.35
    sizes = {scope: len(own(train, scope)) for scope in {event[TENANT] for event in test}}
    for some in range(10), range(10, 10_000):
        chances, truth = np.transpose(
            [
                (chance, tag in event["label"])
                for event, each in zip(test, made, strict=True)
                for tag, chance in each.confidences.items()
                if sizes[event[TENANT]] in some
            ]
        )
        gaps = np.bincount((10 * chances).astype(int), chances - truth)
        assert np.abs(gaps).sum() / len(chances) < 0.06


def test_a_fit_on_large_scopes_is_not_applied_to_a_small_one():
    large = [event | {TENANT: f"firm{n % 2}"} for n, event in enumerate(tagged(1200))]
    model, new = learned(large, fields=FIELDS, **SPEC), [{TENANT: "new", "text": t} for t in "pq"]
    fit = model.predictor().calibration
    model.learn_many(new * 2, [["p"], ["q"]] * 2)
    assert model.predict_many(new) == [["p"], ["q"]]
    assert model.predictor().calibration is fit
    assert all(band.endswith("of 400") for band in fit.weights.tags.established)


def test_quality_is_measured_by_each_scopes_tags(firms):
    store = firms[0]._model.store
    steps = quality.measure_sample(store.replica(), sample.examples(store))
    assert finished(steps).micro_f1 > 0.45


def test_thresholds_and_relabel_name_a_tag_of_any_scope():
    events = [
        {TENANT: scope, "id": n, "text": text, "label": tags}
        for scope in ("a", '["')
        for n, (text, tags) in enumerate([("p", ["maize", "misc"]), ("q", ["Oil"]), ("q", ["Oil"])])
    ]
    spec = SPEC | {"relabel": {"maize": "corn", "misc": False}, "thresholds": {"corn": 0.99}}
    model = learned(events[:2] + events[3:], **spec)
    assert counts(model)["classes"] == {
        **{'a:["corn"]': 1, 'a:["Oil"]': 1},
        **{'[":["corn"]': 1, '[":["Oil"]': 2},
    }
    assert model.predict_many([*events, {TENANT: "new", "text": "p"}]) == [
        *[[], ["Oil"], ["Oil"]] * 2,
        None,
    ]
    [made] = model.predictions([{TENANT: "new", "text": "p"}])
    assert "two different sets of tags" in made.reason


def test_a_remembered_answer_follows_relabel():
    events = [{TENANT: "a", "id": n, "text": tag, "label": [tag]} for n, tag in enumerate("pq")]
    model = learned(events, remember="1d", **SPEC)
    predictor, store = model.predictor(), model._model.store
    reader = model._reader_of(predictor)
    read = Events.of(list(map(reader.event, events)))
    texts = remembered.texts_of(reader, read, predictor.predict_columns(read), 1)
    remembered.remember(store, predictor.spec, texts, 1)
    later = Classifier(relabel={"p": "r"}, **SPEC).predictor().spec
    found = remembered.recall(store, later, list(texts), None)
    assert [each.served[0] for each in found.values()] == ['a:["r"]', 'a:["q"]']
