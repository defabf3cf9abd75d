"""A scope has classes, counts and ids of its own, and shares only a fit and what is common."""

import itertools
import operator
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.data import Dataset, load
from benchmarks.tenant_data import in_one_model, in_own_models, measured, small_tenants
from stream_nb import Classifier, limits
from stream_nb.counts.scopes import qualified, unqualified
from stream_nb.errors import BadEvent, Reason, SpecError
from stream_nb.learning import sample
from stream_nb.model.classes import names_for
from stream_nb.model.fit.fitting import finished, fit
from stream_nb.model.quality import Outcome, Quality
from stream_nb.spec import Spec
from tests.model.helpers import counts, generated, labels_of, learned
from tests.model.tenants import TENANT, tenants

NAMES = ["a", "a:b", "a%3Ab", "A", "é {x}\n."]
WORDS = st.lists(st.sampled_from("pqrstu"), min_size=1, max_size=4).map(" ".join)
LABELS = st.fixed_dictionaries(
    {
        TENANT: st.sampled_from(NAMES),
        "id": st.sampled_from(["1", "2", "b:1", None]),
        "text": WORDS,
        "label": st.sampled_from(["x", "y", "b:x", "z", None]),
    }
)


def own(events, scope):
    return [event for event in events if event[TENANT] == scope]


def taught(events, **spec):
    model = Classifier(**spec)
    for event in events:
        if event["label"]:
            model.learn_one(event, event["label"])
        elif event["id"]:
            model.retract_one(event)
    return model


def counts_within(model, scope):
    """Give the tables that a model of this scope alone would hold."""
    found, prefix = {}, qualified(scope, "")
    for key, table in counts(model).items():
        kind, *rest = key.split(":", 2)
        if len(rest) < 2:
            table = {k.removeprefix(prefix): n for k, n in table.items() if k.startswith(prefix)}
            found |= {key: table} if table else {}
        elif rest[1].startswith(prefix):
            found[f"{kind}:{rest[0]}:{rest[1].removeprefix(prefix)}"] = table
    return found


@given(st.lists(LABELS, max_size=40), WORDS, st.sampled_from(["multinomial", "complement"]))
def test_a_scope_counts_and_scores_as_a_model_of_its_own(events, text, variant):
    spec = {"variant": variant, "identity": "id", "sample": False}
    shared = taught(events, scope=TENANT, **spec)
    asked = [{TENANT: scope, "id": 7, "text": text} for scope in NAMES]
    for event, made in zip(asked, shared.predictions(asked), strict=True):
        alone = taught(own(events, event[TENANT]), **spec)
        [expected] = alone.predictions([event])
        assert counts_within(shared, event[TENANT]) == counts(alone)
        assert (made.scope, made.id, made.evidence) == (event[TENANT], "7", expected.evidence)
        assert made.log_posteriors == pytest.approx(expected.log_posteriors, abs=1e-9)
        assert (made.label is None) == (expected.label is None)


@given(st.lists(LABELS, max_size=40), st.lists(LABELS, max_size=20), WORDS)
def test_other_scopes_change_no_count_class_or_known_feature(events, more, text):
    more = [event for event in more if event[TENANT] != "a"]
    before, after = (taught(e, scope=TENANT, identity="id") for e in (events, events + more))
    assert counts_within(after, "a") == counts_within(before, "a")
    was, now = (model.predictions([{TENANT: "a", "text": text}])[0] for model in (before, after))
    assert (now.evidence, now.log_posteriors.keys()) == (was.evidence, was.log_posteriors.keys())


@given(st.text(min_size=1), st.text())
def test_any_name_can_be_told_from_its_scope(scope, name):
    assert unqualified(qualified(scope, name)) == (scope, name)


@pytest.fixture(scope="module")
def market():
    train, test = tenants(150)
    return learned(train, scope=TENANT), train, test


def test_nothing_of_another_scope_shows(market):
    model, train, test = market
    predictor = model.predictor()
    events = [model._reader_of(predictor).event(event) for event in test[::7]]
    for event, made in zip(test[::7], predictor.predict(events, explain=True), strict=True):
        ours = own(train, event[TENANT])
        assert {*made.log_posteriors, made.label} <= {*labels_of(ours), None}
        if made.label:
            why, words = made.explanation, {w for e in ours for w in e["text"].split()}
            assert {why.winner, why.runner_up} <= set(labels_of(ours))
            shown = {word for part in why.favour + why.against for word in part.feature.split()}
            assert shown <= {*words, "<s>", "</s>"}
            assert why.margin == pytest.approx(
                made.log_posteriors[why.winner] - made.log_posteriors[why.runner_up]
            )
    fit = model._model.trainer.replica.meta.stored["calibration"]
    assert not any(name in fit for event in train for name in (event[TENANT], event["label"]))


def test_a_batch_of_many_scopes_gives_what_each_event_does_alone(market):
    model, _, test = market
    asked = random.Random(0).sample(test, 200)
    together = model.predictions(asked)
    assert model.predict_many(asked) == [made.label for made in together]
    for event, made, chances in zip(asked, together, model.predict_proba_many(asked), strict=True):
        [alone] = model.predictions([event])
        assert made.log_posteriors == pytest.approx(alone.log_posteriors, abs=1e-9)
        assert (made.label, made.novelty) == (alone.label, alone.novelty)
        assert made.confidence == pytest.approx(alone.confidence)
        assert chances.keys() >= made.log_posteriors.keys()
        assert chances.get(made.label) == pytest.approx(max(chances.values(), default=None))


def test_a_new_scope_abstains_until_it_has_two_classes_and_is_then_calibrated():
    model, new = learned(tenants(100)[0], scope=TENANT), {TENANT: "new", "text": "alpha"}
    for label in "first", "second":
        [made] = model.predictions([new])
        assert (made.label, made.scope, made.log_posteriors) == (None, "new", {})
        assert "fewer than two classes" in made.reason
        model.learn_one(new | {"text": "alpha" if label == "first" else "beta"}, label)
    [made] = model.predictions([new])
    assert (made.label, made.calibrated) == ("first", True)
    assert made.confidence <= 0.75


def test_scopes_are_calibrated_at_every_size(market):
    model, train, test = market
    outcomes = [
        (len(own(train, event[TENANT])), Outcome(event["label"], made.label, made.confidence))
        for event, made in zip(test, model.predictions(test), strict=True)
        if made.label
    ]
    for sizes in range(10), range(10, 10_000):
        assert Quality.of([each for size, each in outcomes if size in sizes]).ece < 0.07


def test_no_scope_fills_the_sample(monkeypatch):
    monkeypatch.setattr(sample, "EXAMPLES", 1000)
    train = tenants(60)[0]
    large = [{TENANT: "large", "text": f"w{n}", "label": f"c{n % 2}"} for n in range(5000)]
    examples = sample.examples(learned(large + train, scope=TENANT)._model.store)
    assert sum(example.label.startswith("large:") for example in examples) == 20
    assert len(examples) > 600


ROUNDED = 2.0**53, np.float32(2**24), "9007199254740992.0", "1.2345678901234568e+17"


@pytest.mark.parametrize("value", [None, "", " ", {"a": 1}, "x" * 257, *ROUNDED])
def test_an_event_with_no_scope_is_refused(value):
    model = learned(tenants(2)[0], scope=TENANT)
    event = {TENANT: value, "text": "hello"}
    for use in model.predict_many, lambda events: model.learn_many(events, ["x", "y"]):
        with pytest.raises(BadEvent, match="scope") as refusal:
            use([event, event])
        assert refusal.value.reason == Reason.NO_SCOPE


def test_a_scope_has_one_spelling_and_keeps_its_case():
    model = Classifier(scope=TENANT)
    for value in 17, 17.0, "17.0", " 17 ", "Acme", "acme":
        model.learn_many([{TENANT: value, "text": "hello"}] * 2, ["x", "x"])
    assert counts(model)["classes"] == {"17:x": 8, "Acme:x": 2, "acme:x": 2}


def test_limits_hold_for_each_scope(monkeypatch):
    monkeypatch.setattr(limits, "CLASSES", 2)
    monkeypatch.setattr(limits, "SCOPES", 2)
    model = Classifier(scope=TENANT)
    model.learn_many([{TENANT: scope, "text": "hi"} for scope in "aab"], list("xyx"))
    for scope, what in ("a", "2 classes"), ("c", "2 scopes"):
        with pytest.raises(BadEvent, match=what):
            model.learn_one({TENANT: scope, "text": "hi"}, "z")
    model.learn_one({TENANT: "b", "text": "hi"}, "z")
    assert list(counts(model)["classes"]) == ["a:x", "a:y", "b:x", "b:z"]


def test_thresholds_and_priors_name_a_class_of_any_scope(market):
    _, train, test = market
    label = test[0]["label"]
    asked = [event for event in test if event["label"] == label]
    strict = learned(train, scope=TENANT, thresholds={label: 1.0}).predictions(asked)
    assert label not in {made.label for made in strict}
    assert label in {made.guess for made in strict if made.guess}
    eager = learned(train, scope=TENANT, prior={label: 1e12, "other": 1e-9}, variant="multinomial")
    blank = [{TENANT: test[0][TENANT], "text": "unheard"}]
    assert eager.predict_many(blank) == [label]


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"variant": "nbsvm"}, "use .*multinomial"),
        ({"fields": {"amount": "number"}}, "binned"),
        ({"fields": {TENANT: "category"}}, "neither the label nor a field"),
    ],
)
def test_what_cannot_go_by_scope_is_refused(spec, cause):
    with pytest.raises(SpecError, match=cause):
        Classifier(scope=TENANT, **spec)


@pytest.mark.parametrize("varies", [False, True])
def test_a_flood_harms_neither_its_own_scope_nor_the_others(varies):
    train, test = tenants(100)
    flood = "usual0 topic1word0 usual1 topic2word0 topic3word0 usual2 topic4word0"
    ours = [event | {TENANT: "large"} for event in generated(900)]
    asked = [event | {TENANT: "large"} for event in generated(600, seed=1)]
    model = learned(train + ours, scope=TENANT)
    before = [accuracy(model, events) for events in (asked, test)]
    texts = [f"{flood} n{number * varies}" for number in range(20_000)]
    model.learn_many([{TENANT: "large", "text": text} for text in texts], ["c0"] * len(texts))
    after = [accuracy(model, events) for events in (asked, test)]
    assert after[0] > before[0] - 0.03
    assert after[1] > before[1] - 0.01


def test_an_event_may_lack_fields():
    def with_plans(events):
        pick = random.Random(0)
        plans = [e["label"][-1] if pick.random() < 0.7 else pick.choice("0123") for e in events]
        return [e | {"plan": p, "copy": p} for e, p in zip(events, plans, strict=True)]

    train, test = map(with_plans, tenants(150))
    fields = {"text": "text", "plan": "category", "copy": "category"}
    model = learned(train, scope=TENANT, fields=fields)
    for given_ in ["text"], ["plan"], ["text", "copy"]:
        part = [{key: event[key] for key in (TENANT, "label", *given_)} for event in test]
        alone = learned(train, scope=TENANT, fields={key: fields[key] for key in given_})
        assert accuracy(model, part) > accuracy(alone, part) - 0.02
        made = zip(labels_of(part), model.predictions(part), strict=True)
        assert Quality.of([Outcome(label, p.label, p.confidence) for label, p in made]).ece < 0.08


def accuracy(model, events):
    return sum(map(operator.eq, model.predict_many(events), labels_of(events))) / len(events)


def test_on_public_data_it_beats_a_model_for_each_and_is_calibrated(dataset):
    sources = [
        Dataset(name, load(dataset(f"{name}.train")), load(dataset(f"{name}.test")))
        for name in ("banking77", "clinc150")
    ]
    train, test = small_tenants(sources)
    ours, theirs = (measured(made(train, test), test) for made in (in_one_model, in_own_models))
    assert ours.accuracy > theirs.accuracy + 0.015
    assert ours.ece < 0.05


def test_a_large_scope_whose_labels_are_noisy_is_not_as_sure_as_the_others():
    def noisy(seed):
        events, pick = generated(1500, seed=seed, classes=2), random.Random(seed)
        return [
            e | {TENANT: "noisy", "text": f"{e['label']}sign {e['text']}"}
            | ({"label": pick.choice(["c0", "c1"])} if pick.random() < 0.6 else {})
            for e in events
        ]  # fmt: skip

    made = learned(tenants(200)[0] + noisy(0), scope=TENANT).predictions(noisy(1))
    right = sum(map(operator.eq, labels_of(noisy(1)), (each.label for each in made)))
    assert sum(each.confidence for each in made) == pytest.approx(right, abs=0.06 * len(made))


def test_a_label_follows_a_class_that_took_anothers_place():
    names, listed = names_for(Spec.parse({"scope": TENANT}), ()), ["a:spam"]
    names.follow({"a:spam": 1}, listed)
    assert names.admit("a:Junk") == "a:Junk"  # It is never learned.
    names.follow({"a:spam": 2}, listed)
    assert names.admit_all(["a:Spam", "a:JUNK"]) == ["a:spam", "a:JUNK"]
    names.follow({"a:SPAM": 1, "a:junk": 1}, ["a:SPAM", "a:junk"])
    assert names.admit_all(["a:Spam", "a:JUNK"]) == ["a:SPAM", "a:junk"]


def test_scopes_may_gain_classes_between_the_steps_of_a_fit():
    train = tenants(60)[0]
    model = learned(train, scope=TENANT)
    tables, spec = model.predictor().tables, model.predictor().spec
    steps = fit(spec, tables, sample.examples(model._model.store))

    def with_learning():
        for number in itertools.count():
            model.learn_many(train[number::40], [f"new {number}"] * len(train[number::40]))
            try:
                yield next(steps)
            except StopIteration as end:
                return end.value

    assert finished(with_learning()).trials > 500
