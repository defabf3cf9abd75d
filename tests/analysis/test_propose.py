import gzip
import json

import numpy as np
import pytest
from sklearn.naive_bayes import CategoricalNB, GaussianNB

from stream_nb.analysis.propose import propose
from stream_nb.errors import SpecError
from stream_nb.spec import Spec

N = 400
random = np.random.default_rng(0)
LABELS = ["a", "b"] * (N // 2)
TEXTS = [f"please look at order {n}" for n in range(N)]


def table(**columns) -> list[dict]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def cycle(*values) -> list:
    return [values[n % len(values)] for n in range(N)]


SCALARS = {
    "sentences": (TEXTS, "text"),
    "Chinese": ([f"我的信用卡丢了{n}" for n in range(N)], "text"),
    "names": (cycle("United States", "New Zealand", None), "category"),
    "booleans": (cycle(True, False), "category"),
    "codes that rounding would merge": (cycle(200, 201, 404), "category"),
    "bell curve": (random.normal(size=N).tolist(), "number"),
    "bell curve with a gap": ([*random.normal(size=N - 1).tolist(), "n/a"], "number"),
    "ages with a gap": ([*cycle(*range(20, 60))[1:], "n/a"], "number"),
    "codes and a word": ([*cycle(1, 2, 3)[1:], "other"], "category"),
    "large and close": ((1e9 + random.exponential(size=N)).tolist(), "number"),
    "few values": (cycle(1, 2, 3, 4, 5), "binned"),
    "skewed": (random.lognormal(size=N).tolist(), "binned"),
    "often zero": ((random.normal(size=N) * cycle(0, 1)).tolist(), "binned"),
    "constant": (cycle("same"), None),
    "empty": (cycle(None), None),
    "row numbers": (random.permutation(N).tolist(), None),
    "keys": ([f"ab-{n}-cd" for n in range(N)], None),
    "times": ([f"2024-01-01 10:{n // 60:02}:{n % 60:02}" for n in range(N)], None),
}


@pytest.mark.parametrize("as_csv", [False, True])
@pytest.mark.parametrize("kind", SCALARS)
def test_field_types(kind, as_csv):
    values, expected = SCALARS[kind]
    if as_csv:
        values = ["" if value is None else str(value) for value in values]
    assert propose(table(label=LABELS, text=TEXTS, x=values))["fields"].get("x") == expected


def test_nested_events_give_a_valid_spec_with_dotted_paths():
    events = table(
        ticket=table(id=range(N), body=TEXTS, tags=cycle(["x"], ["x", "y"], [])),
        account=table(seats=cycle(1, 2, 3), sites=cycle(1, 2)),
        words=[{f"w{n}": 1} for n in range(N)],
        history=cycle([{"at": 1}], []),
        team=LABELS,
    )
    spec = propose(events, label="Team")
    assert spec == {
        "label": "team",
        "id": "ticket.id",
        "fields": {
            "ticket.body": "text",
            "ticket.tags": "tokens",
            "account.seats": "binned",
            "account.sites": "binned",
            "words": "tokens",
        },
    }
    assert Spec.parse(spec).label == "team"


@pytest.mark.parametrize(
    ("columns", "label"),
    [
        ({"Label": cycle("sorted file"), "category": LABELS}, "Label"),
        ({"plan": LABELS, "target": cycle(0, 1)}, "target"),
        ({"plan": LABELS, "intent": LABELS}, "intent"),
        ({"v1": LABELS, "age": random.integers(18, 80, N).tolist()}, "v1"),
    ],
)
def test_finds_the_label(columns, label):
    assert propose(table(text=TEXTS, **columns))["label"] == label


def test_a_column_that_is_nearly_empty_is_neither_label_nor_field():
    spec = propose(table(v1=LABELS, v2=TEXTS, spill=["a b", "a b", "c", "c", *[""] * (N - 4)]))
    assert spec == {"label": "v1", "fields": {"v2": "text"}}


def test_an_id_that_events_share_is_not_theirs():
    spec = propose(table(label=LABELS, text=TEXTS, user_id=cycle("u", "v"), messageId=range(N)))
    assert spec["id"] == "messageId"


@pytest.mark.parametrize(
    ("events", "label", "message"),
    [
        ([], None, "no events"),
        (table(team=LABELS, plan=LABELS, text=TEXTS), None, "any of 'team', 'plan'; pass --label"),
        (table(text=TEXTS), None, "none of 'text' looks like a label; pass --label"),
        (table(team=LABELS, text=TEXTS), "taem", "'taem'; the columns are 'team', 'text'"),
        (table(label=LABELS, same=cycle(1)), None, "nothing besides the label"),
    ],
)
def test_says_why_it_cannot_propose(events, label, message):
    with pytest.raises(SpecError, match=message):
        propose(events, label)


def test_the_spec_for_census_data_predicts_held_out_rows(dataset):
    with gzip.open(dataset("adult.train")) as lines:
        events = [json.loads(line) for line in lines]
    fields = propose(events[:5000])["fields"]
    labels = np.array([event["label"] for event in events])
    numbers, codes = [], []
    for name, type in fields.items():
        values = [event[name] for event in events]
        if type == "number":
            numbers.append(values)
        else:
            names = [f"{value:.2g}" if type == "binned" else str(value) for value in values]
            codes.append(np.unique(names, return_inverse=True)[1])
    numbers, codes = np.transpose(numbers), np.transpose(codes)
    train, held_out = slice(24_000), slice(24_000, None)
    gaussian = GaussianNB().fit(numbers[train], labels[train])
    categorical = CategoricalNB(min_categories=codes.max(0) + 1).fit(codes[train], labels[train])
    scores = (
        gaussian.predict_joint_log_proba(numbers[held_out])
        + categorical.predict_joint_log_proba(codes[held_out])
        - categorical.class_log_prior_
    )
    assert np.mean(categorical.classes_[scores.argmax(1)] == labels[held_out]) >= 0.825
