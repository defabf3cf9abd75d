import random
from collections import Counter

import pytest

from stream_nb import Classifier
from stream_nb.fields.tag_sets import spelled
from stream_nb.learning import fitter, sample
from stream_nb.model.fit import stacking
from stream_nb.store.memory import MemoryStore
from stream_nb.store.protocol import Commit
from tests.learning.helpers import teacher_of
from tests.model.tenants import TENANT, tenants


def records(seed, **classes):
    """Events that name their class four times in five, and are otherwise all different."""
    rng, labels = random.Random(seed), list(Counter(classes).elements())
    rng.shuffle(labels)
    cues = [label if rng.random() < 0.8 else rng.choice("abc") for label in labels]
    return [
        ({"text": f"{cue} w{rng.getrandbits(40)}"}, c) for cue, c in zip(cues, labels, strict=True)
    ]


def run(store, labels, **spec):
    """Learn with a new trainer, as after a restart, and give the fit that it leaves."""
    teacher = teacher_of(store, **spec)
    for start in range(0, len(labels), 64):
        teacher.teach(*labels[start : start + 64])
    teacher.trainer.fitter.settle()
    return store.replica().predictor().calibration


def test_a_model_stays_calibrated_through_restarts_new_classes_and_short_runs(reach):
    assert run(reach(), records(0, a=300)) is None
    assert run(reach(), records(1, b=300)).classes == {"a": 300, "b": 300}
    assert len(run(reach(), records(2, c=60, d=60, e=60, f=60, g=60)).classes) == 7
    assert [run(reach(), records(seed, a=20)).events for seed in (3, 4)] == [920, 940]


def test_the_settled_fit_depends_only_on_the_events(reach):
    labels = records(0, a=300, b=300, c=100)
    by_class = sorted(labels, key=lambda record: record[1])
    first, second = teacher_of(reach()), teacher_of(reach())
    first.teach(*by_class[:400])
    first.trainer.fitter.begin()
    first.trainer.fitter.advance(0)
    second.teach(*by_class[400:])
    second.trainer.fitter.settle()
    first.trainer.fitter.advance()  # It was begun earlier, so it must not replace the other.
    assert reach().replica().calibration == run(MemoryStore(), labels)


def test_learning_goes_on_between_the_steps_of_a_fit():
    teacher = teacher_of(MemoryStore())
    teacher.teach(*records(0, a=200, b=200))
    fitting, steps = teacher.trainer.fitter, 0
    fitting.begin()
    while fitting.is_running:
        fitting.advance(0)
        teacher.teach(*records(steps := steps + 1, a=1, c=1))
    assert steps > 3
    assert (fitting.held.events, fitting.is_behind) == (402, True)


@pytest.mark.parametrize(("later", "begun"), [(0, 1), (1, 2)])
def test_settling_finishes_a_running_fit_unless_the_model_has_changed(monkeypatch, later, begun):
    fits, fit = [], fitter.fit
    monkeypatch.setattr(fitter, "fit", lambda *given: fits.append(given) or fit(*given))
    teacher = teacher_of(MemoryStore())
    teacher.teach(*records(0, a=200, b=200))
    teacher.trainer.fitter.begin()
    teacher.trainer.fitter.advance(0)
    teacher.teach(*records(1, a=later))
    teacher.trainer.fitter.settle()
    assert (len(fits), teacher.trainer.fitter.held.events) == (begun, 400 + later)


def test_a_fit_is_outgrown_when_the_model_doubles():
    store = MemoryStore()
    run(store, records(0, a=150, b=150))
    teacher = teacher_of(store)
    assert not teacher.trainer.fitter.is_behind
    for seed, is_outgrown in ((1, False), (2, True)):
        teacher.teach(*records(seed, a=75, b=75))
        assert teacher.trainer.fitter.is_outgrown == is_outgrown


def test_new_events_bring_a_check_at_a_third_of_the_rate_of_corrections(monkeypatch):
    checks = []
    monkeypatch.setattr(fitter, "still_works", lambda *given: checks.append(given) or True)
    monkeypatch.setattr(fitter, "LEAST_CHECKED", 50)
    monkeypatch.setattr(fitter, "CHECK_SHARE", 0.05)
    events, labels = zip(*records(0, a=400, b=400), strict=True)
    events = [event | {"id": n} for n, event in enumerate(events)]
    model = Classifier(fields={"text": {"type": "text", "ngrams": 1}})
    model.learn_many(events[:500], labels[:500])
    for number in range(500, 650):
        model.predict_one(events[number])
        model.learn_one(events[number], labels[number])
    assert not checks
    model.predict_one(events[0])
    assert len(checks) == 1
    fit = model.predictor().calibration
    model.learn_many(events[:25], ["b" if label == "a" else "a" for label in labels[:25]])
    assert model.predictor().calibration is not fit


@pytest.mark.parametrize(("later", "share"), [(1500, 0.1), (2500, 0.03)])
def test_a_broken_fit_is_not_hurried_while_a_backlog_doubles_the_model(monkeypatch, later, share):
    monkeypatch.setattr(fitter, "still_works", lambda *_: False)
    store = MemoryStore()
    run(store, records(0, a=1000, b=1000))
    teacher = teacher_of(store)
    teacher.teach(*records(1, a=later))
    teacher.trainer.fitter._check()
    teacher.trainer.fitter.step(fitter.Load.BACKLOG)
    assert teacher.trainer.fitter._budget.share == share


def test_new_settings_are_fitted_with_no_new_event():
    store = MemoryStore()
    before = run(store, records(0, a=150, b=150))
    assert run(store, [], alpha=0.7).settings != before.settings


def test_a_fit_from_before_the_sample_stays_until_the_sample_stands_for_the_model():
    store = MemoryStore()
    earlier = run(store, records(0, a=400, b=400))
    as_in_format_1 = Commit(store.replica())
    sample.clear(as_in_format_1)
    store.commit(as_in_format_1)
    assert run(store, []) == earlier
    assert run(store, records(1, a=500)) == earlier
    assert run(store, records(2, b=500)).events == 1800


@pytest.fixture
def any_fit_is_used(monkeypatch):
    """These events are so simple that no weights beat the plain formula."""
    monkeypatch.setattr(stacking, "_is_better", lambda *_: True)


@pytest.mark.usefixtures("any_fit_is_used")
def test_a_weighted_model_switches_to_stacked_as_if_it_had_always_been(reach):
    labels = records(0, a=500, b=300, c=100)
    assert run(reach(), labels, variant="weighted").weights is None
    switched = run(reach(), [], variant="stacked")
    assert switched.weights
    always = run(MemoryStore(), labels[::-1])
    assert switched.weights == always.weights
    assert switched.accuracy == pytest.approx(always.accuracy)


@pytest.mark.usefixtures("any_fit_is_used")
def test_a_model_from_before_the_sample_is_stacked_once_the_sample_stands_for_it(caplog):
    store = MemoryStore()
    run(store, records(0, a=400, b=400), variant="weighted")
    as_in_format_1 = Commit(store.replica())
    sample.clear(as_in_format_1)
    store.commit(as_in_format_1)
    assert run(store, records(1, a=500), variant="stacked") is None
    assert "not calibrated until" in caplog.text
    assert run(store, records(2, b=500)).weights


@pytest.mark.parametrize(("later", "events"), [({"a": 400}, 900), ({"a": 400, "b": 400}, 1700)])
def test_nbsvm_is_fitted_on_its_latest_tests_if_they_stand_for_the_model(later, events):
    store = MemoryStore()
    assert run(store, records(0, a=450, b=450), variant="nbsvm")
    assert run(store, records(1, **later), variant="nbsvm").events == events


@pytest.mark.parametrize("multilabel", [False, True])
def test_scopes_gain_and_lose_classes_between_the_steps_of_a_fit(multilabel):
    def record(number, event, label):
        data = {"id": number, TENANT: event[TENANT], "text": event["text"], "plan": number % 3}
        return data, spelled([label]) if multilabel and label else label

    fields, events = {"text": "text", "plan": "category"}, tenants(40)[0]
    teacher = teacher_of(MemoryStore(), scope=TENANT, fields=fields, multilabel=multilabel)
    teacher.teach(*(record(n, event, event["label"]) for n, event in enumerate(events)))
    fitting, pick = teacher.trainer.fitter, random.Random(0)
    fitting.begin(describes=True)
    while fitting.is_running:
        fitting.advance(0)
        changed = pick.sample(list(enumerate(events)), 8)
        teacher.teach(*(record(n, e, pick.choice([None, "a", "b", "z"])) for n, e in changed))
    assert fitting.held.events == pytest.approx(len(events), rel=0.3)
