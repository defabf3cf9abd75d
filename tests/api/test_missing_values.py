"""pandas's missing values reach plain dicts too, as through `iterrows`."""

import pandas as pd
import pytest

from stream_nb import BadEvent, Classifier
from stream_nb.sklearn import StreamNB
from tests.model.helpers import counts

pytestmark = pytest.mark.parametrize("blank", [pd.NA, pd.NaT, float("nan")], ids=str)

FIELDS = {name: name for name in ("text", "tokens", "category", "binned", "number")}
FIELDS |= {"vector": {"type": "vector", "size": 2}, "body": "text"}


def test_a_blank_field_or_id_is_left_out(blank):
    events, labels = [{"body": "red"}, {"body": "blue"}], ["r", "b"]
    gappy = [dict.fromkeys([*FIELDS, "id"], blank) | event for event in events]
    model, plain = Classifier(fields=FIELDS), Classifier(fields=FIELDS)
    for each, given in ((model, gappy), (plain, events)):
        each.learn_many(given, labels)
        each.learn_one(given[0], labels[0])
    assert counts(model) == counts(plain)
    assert model.predict_many(gappy) == list(map(model.predict_one, gappy)) == labels


def test_a_blank_label_or_order_is_missing(blank):
    model, event = Classifier(order="at"), {"id": 1, "text": "red", "at": 1}
    with pytest.raises(BadEvent, match="label is missing"):
        model.learn_one(event, blank)
    with pytest.raises(BadEvent, match="'at' is missing"):
        model.learn_one(event | {"at": blank}, "r")
    model.learn_one(event, "r")
    model.retract_one(event | {"at": blank})
    assert model.predict_one(event) is None


def test_types_are_guessed_from_the_other_values(blank):
    events = [{"plan": plan} for plan in ("free", "paid", blank)] * 10
    events = [event | {"size": n % 3} for n, event in enumerate(events)]
    assert list(StreamNB().fit(events, [0, 1, 1] * 10).predict(events[:2])) == [0, 1]
