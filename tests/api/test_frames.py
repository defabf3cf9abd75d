import pandas as pd
import polars as pl
import pytest

from stream_nb import BadEvent, Classifier
from tests.model.helpers import MIXED, counts, generated, learned

pytestmark = pytest.mark.parametrize(
    "Frame", [pd.DataFrame, pl.DataFrame], ids=["pandas", "polars"]
)


def test_a_frame_is_its_rows(Frame):
    events = generated(600)
    for place, field in enumerate(MIXED):
        events[place][field] = None
    frame, model, plain = Frame(events), Classifier(fields=MIXED), learned(events, fields=MIXED)
    model.learn_many(frame, frame["label"])
    model.learn_many(frame, frame["label"])  # The ids are read too.

    assert counts(model) == counts(plain)
    assert model.predict_many(frame) == model.predict_many(events)
    assert model.predict_proba_many(frame)[:9] == [
        pytest.approx(model.predict_proba_one(event)) for event in events[:9]
    ]


def test_a_blank_row_keeps_its_place(Frame):
    frame = Frame({"text": ["red", None, "blue", "navy"], "label": [0, 1, 1, 1]})
    model = Classifier()
    model.learn_many(frame, frame["label"])
    assert model.predict_many(frame) == model.predict_many(frame["text"]) == [0, 1, 1, 1]


def test_a_path_leads_into_a_column(Frame):
    frame = Frame([{"mail": {"body": "red"}}, {"mail": {"body": "blue"}}])
    model = Classifier(fields={"mail.body": "text"})
    model.learn_many(frame, ["r", "b"])
    assert model.predict_many(frame) == ["r", "b"]


@pytest.mark.parametrize(
    ("column", "message"), [("texts", "did you mean 'texts'"), ("body", "none of the model's")]
)
def test_a_missing_column_stops_before_learning(Frame, column, message):
    model = Classifier()
    with pytest.raises(BadEvent, match=message):
        model.learn_many(Frame({column: ["red"]}), ["r"])
    assert not counts(model).get("classes")
