"""Scores equal the formulas, whatever the batches, and explanations add up to them."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_nb import Classifier
from stream_nb.model.events import EventReader
from stream_nb.model.scores import DecisionFunction
from stream_nb.variants import VARIANTS
from tests.model import reference
from tests.model.helpers import MIXED, counts, generated, labels_of, learned, posteriors

TEXT = st.lists(st.sampled_from(["a", "b", "C", "é", "信", "!"]), max_size=6).map(" ".join)
LABELLED = st.lists(
    st.fixed_dictionaries({"text": TEXT, "label": st.sampled_from("wxyz")}), min_size=2, max_size=12
).filter(lambda events: len(set(labels_of(events))) > 1)
NUMBER = st.floats(-1e100, 1e100)
EVENT = st.fixed_dictionaries(
    {"text": TEXT, "label": st.sampled_from(["x", "y", "z:1"])},
    optional={"title": TEXT, "tags": st.lists(TEXT), "plan": TEXT, "amount": NUMBER, "age": NUMBER},
)
ADDITIVE = [variant for variant in VARIANTS if variant != "nbsvm"]


def test_the_worked_example():
    model = Classifier(variant="multinomial", fields={"words": "tokens"})
    spam, ham = [(3, 0), (2, 0), (4, 1), (1, 0), (2, 1)], [(0, 3), (0, 2), (1, 4), (0, 2), (0, 3)]
    events = [{"words": {"free": free, "meeting": meeting}} for free, meeting in spam + ham]
    model.learn_many(events, ["spam"] * 5 + ["ham"] * 5)
    event = {"words": {"free": 2, "meeting": 1}}
    assert model.predict_proba_one(event)["spam"] == pytest.approx(0.9102, abs=5e-5)
    assert model.explain(event).margin == pytest.approx(-2.7824 - -5.0984, abs=1e-4)


@pytest.mark.parametrize(("variant", "tolerance"), [("weighted", 1e-9), ("tfidf", 1e-3)])
@settings(max_examples=60)
@given(events=LABELLED, text=TEXT)
def test_scores_equal_the_reference(variant, tolerance, events, text):
    formula = getattr(reference, variant)
    expected = formula([event["text"] for event in events], labels_of(events), text)
    found = posteriors(learned(events, variant=variant), text)
    assert found == pytest.approx(expected, abs=tolerance)


def test_a_batch_of_many_classes_equals_the_reference():
    train, test = generated(80, classes=12), generated(4, seed=1)
    texts = [event["text"] for event in train]
    for event, prediction in zip(test, learned(train).predictions(test, top=12), strict=True):
        expected = reference.weighted(texts, labels_of(train), event["text"])
        assert prediction.log_posteriors == pytest.approx(expected, abs=1e-9)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("variant", ADDITIVE)
@settings(max_examples=12)
@given(events=st.lists(EVENT, min_size=1, max_size=10), data=st.data())
def test_any_batching_or_order_gives_the_same_model(variant, events, data):
    whole, model = (
        learned(events, variant=variant, fields=MIXED),
        Classifier(variant=variant, fields=MIXED),
    )
    rest = data.draw(st.permutations(events))
    while rest:
        size = data.draw(st.integers(1, len(rest)))
        model.learn_many(rest[:size], labels_of(rest[:size]))
        rest = rest[size:]
    assert counts(model) == counts(whole)
    found = posteriors(model, events[0])
    assert found == pytest.approx(posteriors(whole, events[0]), abs=1e-6)
    assert all(map(math.isfinite, found.values()))


@pytest.mark.parametrize("variant", VARIANTS)
def test_an_event_scores_alone_as_in_a_batch_and_its_explanation_adds_up(variant):
    model, test = learned(generated(190), variant=variant, fields=MIXED), generated(5, seed=1)
    for event, prediction in zip(test, model.predictions(test), strict=True):
        assert posteriors(model, event) == pytest.approx(prediction.log_posteriors, abs=1e-9)
        (winner, first), (runner_up, second), _ = prediction.log_posteriors.items()
        whole = model.explain(event)
        assert (whole.winner, whole.runner_up) == (winner, runner_up)
        assert (abs(whole.remainder) < 1e-9) == (variant != "bernoulli")  # its absent words
        for told in (whole, whole.shortened(2)):
            listed = sum(part.weight for part in told.favour + told.against)
            assert told.prior + listed + told.remainder == pytest.approx(first - second)


def test_a_prediction_lists_the_strongest_features_and_then_goes_by_name():
    model = Classifier(variant="multinomial")
    ours, theirs = list("zyxwvutsrqpo"), ["b", "a"]
    model.learn_many([" ".join([*ours, "z"]), " ".join(theirs)], ["ours", "theirs"])
    predictor = model.predictor()
    events = [{"text": text} for text in ("unknown", " ".join(ours * 20 + theirs))]
    read = list(map(EventReader(predictor.spec).event, events))
    blank, why = (made.explanation for made in predictor.predict(read, explain=True))
    assert (blank.favour, blank.against) == ([], [])
    assert [part.feature for part in why.favour] == list("zopqrstuvw")
    assert [part.feature for part in why.against] == ["a", "b"]
    assert why.remainder == pytest.approx(2 * why.favour[-1].weight)


def test_an_explanation_puts_each_word_on_its_side():
    model = Classifier()
    model.learn_many(["win a prize", "a lunch"], ["spam", "ham"])
    text = "Win a PRIZE, lunch! New"
    explanation = model.explain(text)
    shades = dict(
        explanation.shade("text", model.predictor().spec.fields["text"].tokenizer.pieces(text))
    )
    assert min(shades["Win"], shades["PRIZE"]) > 0 == shades["New"] > shades["lunch"]
    assert sum(shades.values()) == pytest.approx(explanation.margin - explanation.prior)


@pytest.mark.parametrize("variant", ADDITIVE)
def test_an_event_left_out_scores_much_as_if_it_were_never_learned(variant):
    events = generated(400)
    events[0]["text"] = "w5 w9 " + "unique " * 3
    predictor = learned(events, variant=variant).predictor(calibrated=False)
    event = EventReader(predictor.spec).event(events[0])
    tables, rest = predictor.tables, learned(events[1:], variant=variant).predictor().tables
    own = np.array([[tables.labels.index(events[0]["label"]), 1]])
    left_out = DecisionFunction(predictor.spec, tables).scores(tables.encode([event]), own)
    never = DecisionFunction(predictor.spec, rest).scores(rest.encode([event]))
    assert left_out.evidence == never.evidence < predictor.scores([event]).evidence
    assert left_out.log_posteriors == pytest.approx(never.log_posteriors, abs=0.15)
