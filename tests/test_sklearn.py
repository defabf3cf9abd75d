import pickle
import subprocess
import sys
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

import stream_nb
from stream_nb import BadEvent
from stream_nb.sklearn import StreamNB
from tests.model.helpers import counts, generated, labels_of, learned

EVENTS = generated(300)
TEXTS, LABELS = [event["text"] for event in EVENTS], labels_of(EVENTS)
TABLE = [{key: event[key] for key in ("text", "plan", "age")} for event in EVENTS]


def test_it_passes_scikit_learns_checks():
    results = check_estimator(StreamNB(), on_fail=None, on_skip=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []
    assert len(results) > 50
    check_dataframe_column_names_consistency("StreamNB", StreamNB())


@pytest.mark.parametrize("container", [list, np.array, pd.Series, pl.Series])
def test_texts_give_what_the_library_gives(container):
    estimator, model = StreamNB().fit(container(TEXTS), container(LABELS)), learned(EVENTS)
    assert estimator.predict(container(TEXTS)).tolist() == model.predict_many(TEXTS)
    chances = [[row[c] for c in estimator.classes_] for row in model.predict_proba_many(TEXTS)]
    assert estimator.predict_proba(container(TEXTS)) == pytest.approx(np.array(chances), abs=0.05)


@pytest.mark.parametrize("container", [list, pd.DataFrame, pl.DataFrame])
def test_each_column_of_a_table_becomes_a_field(container):
    estimator = StreamNB().fit(container(TABLE), LABELS)
    fields = estimator.model_.predictor().spec.settings()["fields"]
    types = {name: field["type"] for name, field in fields.items()}
    assert types == {"text": "text", "plan": "category", "age": "number"}
    assert estimator.score(container(TABLE), LABELS) > 0.9


@pytest.mark.parametrize("container", [list, pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("rows", [30, 300])
def test_times_are_left_out_and_an_id_is_the_id(container, rows):
    start = datetime(2025, 1, 1)
    table = container(
        [
            {"txn_id": 7 * n, "at": start + timedelta(n), "shop_id": n % 9, "price": f"{n % 40},5"}
            | {"text": text, "plan": "free"}
            for n, text in enumerate(TEXTS[:rows])
        ]
    )
    estimator = StreamNB().fit(table, LABELS[:rows]).partial_fit(table, LABELS[:rows])
    model = estimator.model_.predictor()
    types = {name: field.type for name, field in model.spec.fields.items()}
    assert types == {"text": "text", "shop_id": "category", "price": "number", "plan": "category"}
    assert (model.spec.id, sum(model.tables.classes.values())) == ("txn_id", rows)
    assert estimator.score(table, LABELS[:rows]) > 0.8


@pytest.mark.parametrize("kind", [str, int, float])
def test_card_and_telephone_numbers_are_left_out(kind):
    cards = [4111111111111111, 4111111111111129, 4111111111111137] * 100
    table = pd.DataFrame({"text": TEXTS, "card": map(kind, cards)})
    table["mobile"] = [kind(447700900000 + n % 3) for n in range(300)]
    assert list(StreamNB().fit(table, LABELS).model_.predictor().spec.fields) == ["text"]


def test_every_column_of_an_array_is_a_field():
    array = np.column_stack([np.arange(300), np.arange(300) % 7])
    assert list(StreamNB().fit(array, LABELS).model_.predictor().spec.fields) == ["x0", "x1"]


@pytest.mark.parametrize("labels", [["a", "a "], ["a", "a ", "b"], ["é", "e\u0301"]])
def test_labels_that_spell_one_class_share_its_probability(labels):
    texts = ["red", "rose", "blue"][: len(labels)]
    estimator = StreamNB().fit(texts, labels)
    assert estimator.predict_proba(texts).sum(axis=1) == pytest.approx(1)


def test_a_mistyped_field_is_named():
    with pytest.raises(BadEvent, match="did you mean 'text'"):
        StreamNB(fields={"textt": "text", "age": "number"}).fit(pd.DataFrame(TABLE), LABELS)
    with pytest.raises(TypeError, match="alhpa"):
        StreamNB(alhpa=1)


@pytest.mark.parametrize(
    "step",
    [FunctionTransformer(np.char.upper), CountVectorizer(), TfidfVectorizer()],
    ids=["texts", "counts", "tf-idf"],
)
def test_it_cross_validates_in_a_pipeline(step):
    assert cross_val_score(make_pipeline(step, StreamNB()), TEXTS, LABELS, cv=2).mean() > 0.55


def test_numbers_with_gaps_pass_through_a_pipeline():
    numbers = np.array([[event["age"], 9.0 * int(event["label"][1])] for event in EVENTS])
    numbers += np.random.default_rng(0).normal(size=numbers.shape)
    numbers[:5] = np.nan
    pipeline = make_pipeline(StandardScaler(), StreamNB()).fit(numbers, LABELS)
    assert pipeline.predict(numbers)[5:].tolist() == LABELS[5:]


def test_a_grid_search_reaches_the_spec():
    grid = {"variant": ["multinomial"], "alpha": np.array([0.1, 1e6])}
    search = GridSearchCV(StreamNB(), grid, cv=2, error_score="raise").fit(TEXTS, LABELS)
    best = pickle.loads(pickle.dumps(search.best_estimator_))
    assert best.model_.predictor().spec.alpha == 0.1
    assert repr(clone(best)) == "StreamNB(alpha=np.float64(0.1), variant='multinomial')"


def test_partial_fits_add_up_and_take_new_classes():
    estimator = StreamNB().partial_fit(["early"], ["z"], classes=["c0", "z"])
    assert estimator.predict(["anything"]).tolist() == ["z"]
    for start in range(0, 300, 100):
        estimator.partial_fit(TEXTS[start : start + 100], LABELS[start : start + 100])
    whole = StreamNB().fit(["early", *TEXTS], ["z", *LABELS])
    assert counts(estimator.model_) == counts(whole.model_)
    assert estimator.classes_.tolist() == ["c0", "c1", "c2", "z"]
    assert log_loss(LABELS, estimator.predict_proba(TEXTS), labels=estimator.classes_) < 1


def test_it_gives_a_class_where_the_model_abstains():
    estimator = StreamNB(min_confidence=1).fit(TEXTS, LABELS)
    assert estimator.model_.predict_one("unknown") is None
    assert estimator.predict(["unknown"]).tolist() == ["c2"]


def test_the_package_offers_its_estimator_with_no_further_import(monkeypatch):
    monkeypatch.delattr(stream_nb, "sklearn")
    assert stream_nb.sklearn.StreamNB is StreamNB


def test_the_library_needs_none_of_them():
    script = """
import sys
sys.modules.update(dict.fromkeys(["sklearn", "river", "pandas", "polars"]))
from stream_nb import Classifier
Classifier()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
