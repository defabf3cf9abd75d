"""No missing field, outlier, flood or stray class makes the default variant sure and wrong."""

import csv
import pickle
import random
import re
from collections import defaultdict
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks.data import load
from stream_nb import Classifier
from stream_nb.model.events import EventReader
from stream_nb.model.floods import FloodGuard
from tests.model.helpers import counts, labels_of, learned

FILES = Path(__file__).parents[1] / "fixtures/files"
TYPES = {
    "text": "text",
    "tokens": "tokens",
    "category": "category",
    "binned": "binned",
    "number": "number",
    "vector": {"type": "vector", "size": 48},
}
OUTLIERS = {
    "text": " ".join(f"w{n}" for n in range(3000)),
    "tokens": {f"w{n}": 1000 for n in range(3000)},
    "category": "unheard of",
    "binned": 19850412,
    "number": 19850412,
    "vector": [-1e9] + [0] * 47,
}


@cache
def events_of(kind: str, size: int, seed: int) -> list[dict]:
    """Give three fields of one type. `b` repeats what misleads in `a`, so a fit offsets it."""
    draw = np.random.default_rng(seed)

    def value(x: float):
        if kind in ("text", "tokens"):
            near = np.rint(2 * x + draw.normal(0, 0.7, 4)).astype(int)
            words = [f"s{n}" for n in near] + [f"w{int(3000 ** draw.random())}" for _ in range(6)]
            return " ".join(draw.permutation(words)) if kind == "text" else words
        if kind == "vector":
            return [x, 4, *draw.normal(0, 0.5, 46)]
        return {"category": f"v{round(3 * x)}", "binned": round(50 + 3 * x), "number": x}[kind]

    truth, (shared, *own) = draw.integers(3, size=size), draw.normal(size=(4, size))
    signals = (
        1.5 * truth + shared + 0.3 * own[0],
        0.4 * truth + shared + 0.3 * own[1],
        truth + own[2],
    )
    return [
        dict(zip("abc", map(value, row), strict=True), label=f"c{c}")
        for c, row in zip(truth.tolist(), np.transpose(signals).tolist(), strict=True)
    ]


@cache
def _pickled(kind: str, fields: str, size: int) -> bytes:
    return pickle.dumps(
        learned(events_of(kind, size, 0), fields=dict.fromkeys(fields, TYPES[kind]))
    )


def model_of(kind: str, fields: str = "abc", size: int = 3000) -> Classifier:
    return pickle.loads(_pickled(kind, fields, size))


def measured(model, events, only: str | None = None) -> tuple[float, float]:
    """Give the accuracy, or one class's recall, and the calibration error."""
    events = [event for event in events if only in (None, event["label"])]
    made = model.predictions(events)
    right = np.array([p.label for p in made]) == labels_of(events)
    confidence = np.array([p.confidence for p in made])
    error = np.abs(np.bincount((confidence * 10).astype(int), confidence - right)).sum()
    return right.mean(), error / len(events)


def given(events, fields) -> list[dict]:
    return [{name: event[name] for name in (*fields, "label")} for event in events]


def refitted(model: Classifier) -> Classifier:
    return pickle.loads(pickle.dumps(model))


def as_stored(model: Classifier):
    """Give the model as a scorer has it, with whatever fit was made last."""
    predictor = model.predictor(calibrated=False)
    reader = EventReader(predictor.spec)
    return SimpleNamespace(
        predictions=lambda data: predictor.predict(list(map(reader.event, data)))
    )


def old_and_new_fit(model: Classifier):
    """Pickling fits the model anew, so it must be measured first."""
    yield as_stored(model)
    yield refitted(model)


def survives_a_flood(model, test, event, label, varying: str | None = None):
    accuracy, recall = measured(model, test)[0], measured(model, test, label)[0]
    for start, end in (0, 100), (100, 1000), (1000, 20_000):
        copies = [event] * (end - start)
        if varying:
            copies = [event | {varying: f"{event[varying]} ref{n:x}z"} for n in range(start, end)]
        model.learn_many(copies, [label] * len(copies))
        for moment in old_and_new_fit(model) if end > 1000 else [as_stored(model)]:
            assert measured(moment, test)[0] > accuracy - 0.02
            assert measured(moment, test, label)[0] > recall - 0.1


@pytest.mark.parametrize("kind", TYPES)
class TestEveryFieldType:
    @pytest.mark.parametrize("fields", ["b", "bc"])
    def test_part_of_an_event_is_scored_as_by_a_model_of_that_part(self, kind, fields):
        test = given(events_of(kind, 3000, 1), fields)
        accuracy, error = measured(model_of(kind), test)
        assert accuracy > measured(model_of(kind, fields), test)[0] - 0.02
        assert error < 0.05

    def test_the_explanation_of_part_of_an_event_adds_up(self, kind):
        model = model_of(kind)
        for event in given(events_of(kind, 3000, 1)[:3], "b"):
            told, predictor = model.explain(event), model.predictor()
            [made] = predictor.predict([EventReader(predictor.spec).event(event)], explain=True)
            gap = made.log_posteriors[told.winner] - made.log_posteriors[told.runner_up]
            assert (told.margin, told.remainder) == pytest.approx((gap, 0), abs=1e-4)
            assert made.explanation.margin == pytest.approx(gap, abs=1e-4)

    @pytest.mark.parametrize("label", ["c0", "stray"])
    def test_one_outlier_does_no_harm_whatever_its_class(self, kind, label):
        model, test = model_of(kind), events_of(kind, 3000, 1)
        before = measured(model, test)[0]
        model.learn_one(test[0] | {"a": OUTLIERS[kind]}, label)
        limit = 0.02 if kind == "tokens" else 0.005  # They swell the class as a flood does.
        assert min(measured(m, test)[0] for m in old_and_new_fit(model)) > before - limit

    def test_a_stray_class_does_no_harm(self, kind):
        model, test = model_of(kind), events_of(kind, 3000, 1)
        before = measured(model, test)[0]
        model.learn_one(events_of(kind, 3000, 0)[0], "stray")
        assert min(measured(m, test)[0] for m in old_and_new_fit(model)) > before - 0.01

    @pytest.mark.parametrize("size", [150, 3000])
    def test_a_flood_does_little_harm_before_or_after_the_first_fit(self, kind, size):
        model, event = model_of(kind, size=size), events_of(kind, size, 0)[0]
        survives_a_flood(model, events_of(kind, 3000, 1), event, event["label"])
        assert model.predict_one(event) == event["label"]
        assert sum(counts(model)["classes"].values()) == size + 20_000


def test_a_flood_of_a_text_may_vary_by_a_word():
    event = events_of("text", 3000, 0)[0]
    survives_a_flood(model_of("text", "a"), events_of("text", 3000, 1), event, event["label"], "a")


@pytest.mark.parametrize("batch", [1, 3])
def test_a_flood_that_trickles_into_a_full_sample_is_found(batch, monkeypatch):
    monkeypatch.setattr("stream_nb.learning.sample.EXAMPLES", 50)
    monkeypatch.setattr("stream_nb.learning.sample.FLOOR", 1)
    model, event = model_of("number", size=300), {"a": 9.0, "b": -9.0, "c": 9.0}
    for _ in range(90 // batch):
        model.learn_many([event] * batch, ["c0"] * batch)
    [repeat] = model.predictor().tables.repeats
    assert 60 < repeat.excess < 90


def test_a_class_that_was_calm_is_judged_again_when_it_changes():
    model = model_of("text", "a")
    tables = model.predictor().tables
    assert not FloodGuard(tables).fullness()
    assert tables.is_calm[tables.columns["c0"]]
    flood = [{"a": f"buy our very best blue pills right now x{n}"} for n in range(5000)]
    model.learn_many(flood, ["c0"] * len(flood))
    assert list(FloodGuard(tables).fullness()) == ["c0"]


def test_a_flood_is_found_among_labels_that_are_learned_one_by_one():
    model, test = model_of("number"), events_of("number", 3000, 1)
    before = measured(model, test)[0]
    for _ in range(450):
        model.learn_one({"a": 2.0, "b": -2.0, "c": 2.0}, "c0")
        model.predict_one(test[0])
    assert measured(model, test)[0] > before - 0.005


def test_a_repeat_that_is_retracted_is_no_longer_listed():
    model = model_of("number", size=300)
    copies = [{"id": n, "a": 9.0} for n in range(100)]
    model.learn_many(copies, ["c0"] * 100)
    assert model.predictor().tables.repeats
    for event in copies:
        model.retract_one(event)
    assert not model.predictor().tables.repeats


def test_a_guard_that_has_been_used_follows_the_repeats_and_the_classes():
    model = model_of("category", size=300)
    tables = model.predictor().tables
    floods, used = events_of("category", 2, 1), FloodGuard(tables)
    events = list(map(EventReader(tables.spec).event, floods))

    def read(guard):
        with guard:
            repeats, copies = guard.repeated(tables.encode(events))
            return tables.matrix.totals["sum"].tolist(), repeats, copies.tolist()

    for event in floods:
        model.learn_many([event] * 900, ["c0"] * 900)
        assert model.predictor().tables.repeats
        assert read(used) == read(FloodGuard(tables))
    tables.add(tables.count(tables.encode(events, learn=True), [0], ["another"], [1]))
    assert read(used) == read(FloodGuard(tables))


def test_a_row_that_is_common_by_nature_gets_the_odds_of_its_own_labels():
    model, blank = model_of("number"), {"a": 0.0, "b": 0.0, "c": 0.0}
    model.learn_many([blank] * 4000, ["c2", "c2", "c2", "c0"] * 1000)
    assert model.predict_proba_one(blank)["c2"] == pytest.approx(0.75, abs=0.01)


def test_a_template_that_two_classes_share_still_favours_the_commoner():
    model, template = model_of("text", "a"), {"a": "your order has left our warehouse today"}
    model.learn_many([template] * 2100, ["c0"] * 2000 + ["c1"] * 100)
    assert model.predict_one(template) == "c0"


def test_the_other_variants_read_a_flood_as_it_is():
    train = given(events_of("text", 150, 0), "a")
    model = learned(train + train[:1] * 1000, fields={"a": "text"}, variant="weighted")
    assert model.predictions([{"a": "unheard"}])[0].confidence > 0.9  # the prior


def test_a_field_whose_absence_tells_the_class_goes_on_telling_it():
    def events(seed):
        return [
            e | {"c": None} if e["label"] == "c0" else e for e in events_of("category", 3000, seed)
        ]

    model = learned(events(0), fields=dict.fromkeys("abc", "category"))
    assert measured(model, events(1), "c0")[0] > 0.9


def test_a_field_that_has_stopped_is_not_leaned_on():
    train, test = events_of("number", 3000, 0), given(events_of("number", 3000, 1), "bc")
    model = learned(train[:2400] + given(train[2400:], "bc"), fields=dict.fromkeys("abc", "number"))
    assert measured(model, test)[0] > measured(model_of("number", "bc"), test)[0] - 0.02


def test_a_fit_among_many_classes_does_not_come_to_favour_the_weak_ones(dataset):
    """The classes are of very unequal size, and most of each text is noise."""
    pick, texts = random.Random(0), defaultdict(list)
    for row in load(dataset("banking77.train")):
        texts[row["label"]].append(row["text"])
    noise = [row["text"][300:1100] for row in load(dataset("20news.train"), 3000)]
    truth = pick.choices(list(texts), [rank**-1.3 for rank in range(1, 78)], k=3300)
    events = [{"text": f"{pick.choice(texts[c])} {pick.choice(noise)}", "label": c} for c in truth]
    ours, plain = (learned(events[:3000], variant=name) for name in ("stacked", "weighted"))
    assert measured(ours, events[3000:])[0] > measured(plain, events[3000:])[0] + 0.1


def test_corrections_bring_a_new_fit():
    train = [event | {"id": n} for n, event in enumerate(events_of("text", 3000, 0))]
    model = Classifier(fields={"a": "text"})
    model.learn_many(train, ["c1"] * 600 + labels_of(train)[600:])
    model.predict_one(train[0])
    model.learn_many(train[:600], labels_of(train)[:600])
    assert model.predict_proba_one(train[0]) == refitted(model).predict_proba_one(train[0])


def test_a_fit_that_still_works_is_kept():
    model = model_of("text", "a")
    fit, more = model.predictor().calibration, events_of("text", 3000, 1)[:600]
    model.learn_many(more, labels_of(more))
    assert model.predictor().calibration is fit


def test_a_gap_narrower_than_any_in_the_sample_does_not_get_its_confidence():
    with open(FILES / "logs.csv") as lines:
        model = learned(list(csv.DictReader(lines)))
    unseen, usual = model.predictions(["worker zzz now", "worker deadlock today"])
    assert unseen.calibrated
    assert unseen.confidence < 0.8 < 0.95 < usual.confidence < 1


@pytest.mark.parametrize("size", [30, 3000])
def test_a_class_of_one_example_is_never_sure(size):
    model = model_of("text", "a", size)
    model.learn_one({"a": "a quote for fifty seats please"}, "sales")
    [made] = model.predictions([{"a": "a quote for fifty seats"}])
    assert made.label == "sales"
    assert made.confidence <= 2 / 3


@pytest.mark.parametrize("varying", [None, "text"])
@pytest.mark.parametrize(
    ("name", "label"), [("sms", "spam"), ("banking77", "card_arrival"), ("trec", "HUM")]
)
def test_a_flood_of_a_real_text(dataset, name, label, varying):
    train, test = (load(dataset(f"{name}.{part}")) for part in ("train", "test"))
    text = next(row["text"] for row in train if row["label"] == label)
    survives_a_flood(learned(train), test, {"text": text}, label, varying)


def test_a_flooded_text_does_not_go_to_a_class_that_never_had_it(dataset):
    model = learned(train := load(dataset("sms.train")))
    text = next(row["text"] for row in train if row["label"] == "spam")
    model.learn_many([text] * 1000, ["spam"] * 1000)
    refitted(model)
    model.learn_one(text, "phishing")
    assert as_stored(model).predictions([{"text": text}])[0].label != "ham"


def test_adult_given_some_fields(dataset):
    train, test = (load(dataset(f"adult.{part}")) for part in ("train", "test"))
    fields = {k: "category" if isinstance(v, str) else "binned" for k, v in train[0].items()}
    fields = {k: kind for k, kind in fields.items() if k not in ("id", "label")} | {"age": "number"}
    model = learned(train, fields=fields, crosses=True)
    for some in ["marital_status"], ["marital_status", "education_num", "race", "capital_loss"]:
        own = learned(train, fields={name: fields[name] for name in some}, crosses=True)
        accuracy, error = measured(model, given(test, some))
        assert accuracy > measured(own, given(test, some))[0] - 0.02
        assert error < 0.05
    told = model.explain({"marital_status": "Never-married"})
    assert (told.winner, told.favour[0].feature.lower()) == ("<=50K", "never-married")


def test_20news_given_the_subject(dataset):
    def split(row):
        subject = re.search("^Subject: (.*)", row["text"], re.MULTILINE)[1]
        return {"subject": subject, "body": row["text"].partition("\n\n")[2], "label": row["label"]}

    train, test = (list(map(split, load(dataset(f"20news.{p}")))) for p in ("train", "test"))
    model, own = (
        learned(train, fields=dict.fromkeys(f, "text")) for f in (["subject", "body"], ["subject"])
    )
    accuracy, error = measured(model, given(test, ["subject"]))
    assert accuracy > measured(own, test)[0] - 0.02
    assert error < measured(own, test)[1] + 0.02
