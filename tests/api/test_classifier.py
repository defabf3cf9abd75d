import copy
import pickle
import sys

import numpy as np
import pytest

from stream_nb import BadEvent, Classifier, SpecError, StreamNBError, limits
from stream_nb.errors import Reason
from stream_nb.learning import local
from stream_nb.variants import VARIANTS
from tests.model.helpers import MIXED, counts, generated, learned

EVENT = {"id": 1, "text": "win a prize"}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_saved_model_predicts_the_same_and_learns_on(tmp_path, variant):
    train, test = generated(300), generated(10, seed=1)
    model = learned(train, variant=variant, fields=MIXED)
    model.save(tmp_path / "model")
    loaded = Classifier.load(tmp_path / "model")
    for ours, theirs in zip(model.predictions(test), loaded.predictions(test), strict=True):
        assert theirs.calibrated
        assert theirs.confidence == pytest.approx(ours.confidence)
        assert theirs.log_posteriors == pytest.approx(ours.log_posteriors)
    loaded.learn_one(train[0], "corrected")
    classes = counts(loaded)["classes"]
    assert (classes["corrected"], sum(classes.values())) == (1, 300)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_holds_the_same_counts_and_learns_apart(clone):
    model = clone(Classifier(alpha=2))
    model.learn_one(EVENT, "spam")
    twin = clone(model)
    assert (counts(twin), twin.predictor().spec.alpha) == (counts(model), 2)
    twin.learn_one("at noon", "ham")
    assert counts(model)["classes"] == {"spam": 1}
    assert counts(twin)["classes"] == {"spam": 1, "ham": 1}


def test_the_last_label_of_an_id_is_the_one_that_counts(monkeypatch):
    once = learned([EVENT | {"label": "spam"}])
    clock = iter(range(local.now(), 0, -1000))  # It runs backwards.
    monkeypatch.setattr(local, "now", lambda: next(clock))
    model = Classifier()
    for label in ("ham", "spam", "ham", "spam"):
        model.learn_many([EVENT], [label])
    assert counts(model) == counts(once)


def test_retracting_twice_is_retracting_once():
    others = generated(20)
    model = learned([*others, EVENT | {"label": "c0"}])
    model.retract_one(EVENT)
    model.retract_one(EVENT)
    assert counts(model) == counts(learned(others))
    with pytest.raises(BadEvent, match="needs an id"):
        model.retract_one("win a prize")


def test_an_event_is_its_id_and_its_content():
    model = Classifier()
    model.learn_many([EVENT, EVENT, EVENT | {"id": 2}, EVENT | {"text": "win"}], ["spam"] * 4)
    assert counts(model)["counts:text:spam"]["win"] == 3


def test_a_bad_event_stops_learn_many_where_it_stands():
    model = Classifier()
    with pytest.raises(BadEvent, match="a mapping or a string, not int"):
        model.learn_many(["one", 2, "three"], ["a", "b", "c"])
    assert counts(model)["classes"] == {"a": 1}


def test_a_class_past_the_limit_is_refused_and_the_others_go_on(monkeypatch):
    monkeypatch.setattr(limits, "CLASSES", 2)
    model = Classifier()
    model.learn_one("x", "a")
    model.learn_one("y", "b")
    with pytest.raises(BadEvent) as raised:
        model.learn_one("z", "c")
    model.learn_one("z", "a")
    assert raised.value.reason == Reason.TOO_MANY_CLASSES
    assert counts(model)["classes"] == {"a": 2, "b": 1}


def test_arrays_and_generators_are_sequences_and_a_string_is_not():
    model = Classifier(fields={"body": "text"})
    model.learn_many(np.array(["red", "blue"]), np.array([0, 1]))
    assert model.predict_many(text for text in ("blue", {"body": "red"})) == [1, 0]
    with pytest.raises(TypeError, match="expected a sequence"):
        model.predict_many("red")


def test_mistakes_in_a_call_are_named():
    with pytest.raises(SpecError, match="alhpa"):
        Classifier(alhpa=1)
    with pytest.raises(StreamNBError, match="needs two classes"):
        Classifier().explain("hello")
    with pytest.raises(ValueError, match="top"):
        Classifier().predictions(["hello"], top=0)
    with pytest.raises(ValueError, match="fewer labels"):
        Classifier().learn_many(["one", "two"], ["a"])


@pytest.mark.parametrize("verb", ["learn_many", "predict_many", "predict_proba_many"])
def test_large_events_are_held_a_few_at_a_time(verb):
    class Event(dict):
        def get(self, key, default=None):
            if key == "text":
                held.append(self["text"])
                alive.append(sum(sys.getrefcount(text) > 3 for text in held))
            return super().get(key, default)

    held, alive, model = [], [], learned(generated(20))
    events = (Event(text=f"{'x' * 900} " * 1000 + str(number)) for number in range(30))
    getattr(model, verb)(events, *[["c0"] * 30] * (verb == "learn_many"))
    assert len(held) == 30
    assert max(alive) < 10
