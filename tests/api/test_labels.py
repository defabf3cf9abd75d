import copy
import enum
import pickle

import numpy as np
import pytest
from river import evaluate, metrics

from stream_nb import Classifier
from tests.model.helpers import generated


class Team(enum.IntEnum):
    SALES = 1
    LEGAL = 2


def saved(model, path):
    model.save(path / "model.snb")
    return Classifier.load(path / "model.snb")


@pytest.mark.parametrize(
    "labels", [[0, 1], [True, False], [1.0, 2.5], ["0", "true"], [True, 1], ["a ", "b"]], ids=str
)
def test_labels_come_back_as_they_were_taught(tmp_path, labels):
    model = Classifier()
    model.learn_many(["red", "blue"], labels)
    twice = saved(saved(model, tmp_path), tmp_path)
    for twin in (model, twice, pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        assert repr(twin.predict_many(["red", "blue"])) == repr(labels)
        assert repr(twin.predict_one("blue")) == repr(labels[1])
        assert set(twin.predict_proba_one("red")) == set(labels)


@pytest.mark.parametrize("labels", [list(Team), np.array([1, 2], np.int8)], ids=["enum", "numpy"])
def test_a_file_keeps_the_plain_value_of_a_subclass(tmp_path, labels):
    model = Classifier()
    model.learn_many(["red", "blue"], labels)
    assert type(pickle.loads(pickle.dumps(model)).predict_one("red")) is type(labels[0])
    assert repr(saved(model, tmp_path).predict_one("red")) == "1"


def test_the_classes_own_spelling_wins():
    model = Classifier()
    model.learn_many(["red", "rose", "blue", "navy"], [1, "1", 2, 2.0])
    assert repr(model.predict_many(["red", "navy"])) == "['1', 2]"


@pytest.mark.parametrize(("no", "yes"), [(0, 1), (False, True)])
def test_the_spec_names_a_class_as_it_is_taught(no, yes):
    model = Classifier(prior={no: 1, yes: 9}, thresholds={yes: 0.95}, fallback=no)
    model.learn_many([f"{word} {n}" for n in range(150) for word in "ab"], [no, yes] * 150)
    assert repr(model.predict_many(["b", "unheard of"])) == repr([yes, no])


def test_predictions_stay_as_a_scorer_publishes_them():
    model = Classifier()
    model.learn_many(["red", "blue"], [0, 1])
    assert model.predictions(["red"])[0].label == "0"


@pytest.mark.parametrize("metric", [metrics.Accuracy, metrics.ROCAUC])
def test_river_validates_it_progressively(metric):
    stream = [(event, event["label"] == "c1") for event in generated(200, classes=2)]
    shown = {"print_every": 100, "show_memory": True}
    assert evaluate.progressive_val_score(stream, Classifier(), metric(), **shown).get() > 0.65
