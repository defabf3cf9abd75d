"""Confidence that can be acted on, and the settings that act on it."""

import numpy as np
import pytest

from stream_nb.model.quality import Outcome, Quality
from tests.model.helpers import generated, labels_of, learned

TRAIN, TEST = generated(1500), generated(1500, seed=1)


def quality(model, events):
    made = zip(events, model.predictions(events, top=1), strict=True)
    return Quality.of([Outcome(event["label"], p.label, p.confidence) for event, p in made])


def thinned(events, label, one_in):
    return [e for place, e in enumerate(events) if e["label"] != label or not place % one_in]


@pytest.mark.parametrize(
    "limit", [{"min_confidence": 0.1}, {"thresholds": {"c2": 0.1}}, {"max_novelty": 0.99}]
)
def test_no_limit_is_applied_to_raw_scores(limit):
    [prediction] = learned(TRAIN[:100], fallback="c0", **limit).predictions(["mark2"])
    assert (prediction.label, prediction.guess) == (None, "c2")
    assert "not calibrated yet" in prediction.reason


def test_a_class_has_its_own_threshold_and_the_fallback_takes_over():
    model = learned(TRAIN, min_confidence=0.5, thresholds={"c2": 0.9}, fallback="other")
    plain, made = learned(TRAIN).predictions(TEST), model.predictions(TEST)
    for sure, prediction in zip(plain, made, strict=True):
        if sure.confidence < (0.9 if sure.label == "c2" else 0.5):
            assert (prediction.label, prediction.guess) == ("other", sure.label)
        else:
            assert prediction.label == sure.label
    assert {p.guess for p in made if p.label == "other"} == {"c0", "c1", "c2"}
    assert model.predict_many(TEST) == [p.label for p in made]


def test_balance_finds_more_of_a_rare_class_and_stays_honest_about_it():
    train, test = (thinned(generated(6000, seed=seed), "c0", 8) for seed in (0, 1))
    plain, balanced = learned(train), learned(train, balance=1)
    recalls = [quality(model, test).classes["c0"].recall for model in (plain, balanced)]
    assert recalls[1] > recalls[0] + 0.1
    made = zip(labels_of(test), balanced.predictions(test), strict=True)
    right, confidence = np.transpose(
        [(c == "c0", p.confidence) for c, p in made if p.label == "c0"]
    )
    assert confidence.mean() == pytest.approx(right.mean(), abs=0.06)


def test_novelty_is_the_share_of_learned_events_that_looked_more_familiar():
    model = learned(TRAIN, max_novelty=0.9)
    made = model.predictions(TEST)
    novelty = np.array([p.novelty for p in made])
    assert np.quantile(novelty, [0.1, 0.5, 0.9]) == pytest.approx([0.1, 0.5, 0.9], abs=0.05)
    assert [p.label is None for p in made] == (novelty > 0.9).tolist()
    [strange] = model.predictions(["nothing known"])
    assert (strange.label, strange.novelty) == (None, 1)


def test_numbers_that_are_noise_give_no_confidence():
    random, names = np.random.default_rng(0), [f"x{n}" for n in range(64)]
    events = [
        {"label": f"c{n % 10}", **dict(zip(names, random.normal(size=64), strict=True))}
        for n in range(700)
    ]
    made = learned(events[:500], fields=dict.fromkeys(names, "number")).predictions(events[500:])
    assert made[0].calibrated
    assert np.mean([p.confidence for p in made]) == pytest.approx(0.1, abs=0.04)


def test_a_class_of_one_event_is_no_test():
    events = [{"text": f"hello w{n}", "label": f"c{n}"} for n in range(210)]
    assert not learned(events).predictions(["hello w3"])[0].calibrated


def test_a_field_that_every_event_shares_does_not_give_away_the_class_left_out():
    events = [{"a": "x", "b": "y", "c": "z", "label": f"c{n % 100}"} for n in range(400)]
    [made] = learned(events, fields=dict.fromkeys("abc", "category")).predictions(events[:1])
    assert made.calibrated
    assert made.confidence < 0.05


def test_texts_that_were_sent_twice_give_no_more_confidence():
    twice = [{"text": event["text"], "label": event["label"]} for event in TRAIN] * 2
    assert quality(learned(twice), TEST).ece < 0.05
