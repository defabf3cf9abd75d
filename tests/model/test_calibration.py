import msgspec
import numpy as np
import pytest
from sklearn.metrics import f1_score, precision_score, recall_score

from stream_nb.kernels import posteriors
from stream_nb.model.fit import calibration
from stream_nb.model.fit.calibration import Fit, Trials
from stream_nb.model.quality import Outcome, Quality
from stream_nb.spec import Spec
from stream_nb.variants import VARIANTS
from tests.model.helpers import MIXED, generated, learned

SPEC = Spec.parse({})
MARGINS = np.linspace(0.01, 12, 4000)


def fitted(chance_of_being_right) -> Fit:
    right = np.random.default_rng(0).random(len(MARGINS)) < chance_of_being_right
    gaps = np.column_stack([np.zeros(len(MARGINS)), -MARGINS])
    ones, labels = np.ones(len(gaps)), np.tile(np.array(["a", "b"], object), (len(gaps), 1))
    truth, true_gap = np.where(right, "a", "b").astype(object), np.where(right, 0, -MARGINS)
    trials = Trials(gaps, np.ones_like(gaps), 0 * gaps, labels, truth, true_gap, MARGINS, ones)
    return Fit.of(SPEC, trials, {"a": 1, "b": 1})


def miss(fit: Fit, truth) -> float:
    chances = 1 / (1 + np.exp(-MARGINS / fit.temperature))
    return np.abs(np.interp(chances, fit.top, fit.accuracy) - truth).mean()


def test_where_a_temperature_is_enough_the_curve_leans_on_it(monkeypatch):
    truth = 1 / (1 + np.exp(-MARGINS / 5))
    fit = fitted(truth)
    assert fit.temperature == pytest.approx(5, rel=0.1)
    monkeypatch.setattr(calibration, "SMOOTHINGS", (min(calibration.SMOOTHINGS),))
    assert miss(fit, truth) < min(0.015, miss(fitted(truth), truth))


def test_where_it_is_not_the_curve_follows_the_trials():
    truth = np.where(MARGINS < 6, 0.55, 0.95)
    assert miss(fitted(truth), truth) < 0.025


def test_the_curve_and_the_shifts_equal_numpys():
    knots = np.array([[0, 0.3, 0.3, 0.6, 0.9], [0, 0.1, 0.2, 0.7, 0.8]])
    chances, chosen, odds = np.linspace(0, 1, 41), np.arange(41) % 2, np.array([1.0, 3.0])
    evidence = np.ones((41, 2))
    evidence[5] = 0
    p = np.interp(chances, *knots)
    expected = np.where(evidence[:, 0], p * odds[chosen] / (p * odds[chosen] + 1 - p), chances)
    posteriors.calibrate(chances, chosen, evidence, knots, odds, np.array([50.0, 3]), 500.0)
    expected[1::2] = np.where(evidence[1::2, 0], np.minimum(expected[1::2], 4 / 5), chances[5])
    assert chances == pytest.approx(expected)


def test_a_fit_holds_for_one_variant_alpha_and_prior():
    fit = msgspec.json.decode(msgspec.json.encode(fitted(0.8)), type=Fit)
    assert fit.holds_for(Spec.parse({"min_confidence": 0.5, "alpha": 0.03}))
    for other in ({"alpha": 1}, {"prior": "uniform"}, {"variant": "bernoulli", "alpha": 0.03}):
        assert not fit.holds_for(Spec.parse(other))


@pytest.fixture(scope="module")
def events():
    return generated(2000), generated(2000, seed=1)


@pytest.mark.parametrize("variant", VARIANTS)
def test_confidence_says_how_often_a_prediction_is_right(events, variant):
    train, test = events
    if variant != "nbsvm":
        train = sorted(train, key=lambda event: event["label"])
    predictions = learned(train, variant=variant, fields=MIXED).predictions(test, top=1)
    pairs = zip(test, predictions, strict=True)
    assert all(prediction.calibrated for prediction in predictions)
    assert Quality.of([Outcome(e["label"], p.label, p.confidence) for e, p in pairs]).ece < 0.045


def test_too_few_events_are_marked_uncalibrated(events):
    assert not learned(events[0][:100]).predictions(["w1"])[0].calibrated


def test_probabilities_sum_to_one_and_agree_with_the_prediction(events):
    model, test = learned(events[0][:500]), events[1][:30]
    for event, prediction in zip(test, model.predictions(test), strict=True):
        chances = model.predict_proba_one(event)
        assert sum(chances.values()) == pytest.approx(1)
        assert max(chances, key=chances.get) == prediction.label
        assert chances[prediction.label] >= prediction.confidence - 1e-9


def test_quality_equals_scikit_learns():
    true, given = np.random.default_rng(0).choice(list("abc"), (2, 200), p=[0.6, 0.3, 0.1]).tolist()
    quality = Quality.of([Outcome(a, b, 0.5) for a, b in zip(true, given, strict=True)])
    assert quality.macro_f1 == pytest.approx(f1_score(true, given, average="macro"))
    for name, oracle in (("precision", precision_score), ("recall", recall_score)):
        found = [getattr(each, name) for each in quality.classes.values()]
        assert found == pytest.approx(oracle(true, given, average=None))


def test_an_abstention_is_wrong_and_has_no_confidence_to_judge():
    outcomes = [("a", "a", 1.0), ("a", "b", 0.95), ("b", "b", 0.6), ("a", None, 0.1)]
    quality = Quality.of([Outcome(*outcome) for outcome in outcomes])
    assert (quality.accuracy, quality.baseline, quality.abstained) == (0.5, 0.75, 1)
    assert quality.ece == pytest.approx((0.95 + 0.4) / 3)
