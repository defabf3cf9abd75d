import pytest

from stream_nb import Classifier
from stream_nb.model.tables import SPARE_COLUMNS, Tables
from stream_nb.spec import Spec
from tests.model.helpers import counts, posteriors


@pytest.mark.parametrize("variant", ["weighted", "bernoulli", "tfidf"])
def test_classes_that_expire_give_up_their_columns(variant):
    model, fresh = Classifier(variant=variant, window=10), Classifier(variant=variant)
    texts, labels = [f"w{n} w{n % 3}" for n in range(100)], [f"c{n // 2}" for n in range(100)]
    for start in range(0, 100, 5):
        model.learn_many(texts[start : start + 5], labels[start : start + 5])
        model.predict_one("w1")
    fresh.learn_many(texts[-10:], labels[-10:])
    assert len(model.predictor().tables.columns) <= 5 + SPARE_COLUMNS
    assert counts(model) == counts(fresh)
    assert posteriors(model, "w1 w97") == pytest.approx(posteriors(fresh, "w1 w97"))


def test_a_class_whose_weights_cancel_keeps_its_column():
    tables = Tables(Spec.parse({"variant": "nbsvm"}))
    passing = [f"c{n}" for n in range(20)]
    tables.assign({"classes": dict.fromkeys(passing, 1)})
    held = {"weights:text:c7": {"a": 5, "b": -5}, "counts:text:c12": {"a": 1}}
    tables.assign(held)
    tables.assign({"classes": dict.fromkeys(passing, 0)})
    assert tables.columns == {"c7": 0, "c12": 1}
    assert tables.flat() == held
