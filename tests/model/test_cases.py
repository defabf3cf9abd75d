"""Faults that people have met in other classifiers."""

import math
import tracemalloc

import pytest

from stream_nb import Classifier
from stream_nb.variants import VARIANTS
from tests.model.helpers import MIXED, counts, generated, learned, posteriors

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
every_variant = pytest.mark.parametrize("variant", VARIANTS)


def taught(*pairs, **spec) -> Classifier:
    model = Classifier(**spec)
    model.learn_many(*zip(*pairs, strict=True))
    return model


def numbers(**values_by_class) -> Classifier:
    pairs = [({"x": x}, label) for label, values in values_by_class.items() for x in values]
    return taught(*pairs, fields={"x": "number"})


@every_variant
def test_a_class_may_appear_at_any_time(variant):
    model = taught(("apple pie", "a"), ("bread roll", "b"), variant=variant)
    assert model.predict_one("apple") == "a"
    model.learn_one("cherry tart", "c")
    assert model.predict_many(["cherry", "apple"]) == ["c", "a"]


def test_no_label_is_invented_before_two_classes():
    model = Classifier()
    for known in ("nothing", "only one class"):
        [prediction] = model.predictions(["hello"])
        assert (prediction.label, prediction.confidence) == (None, None)
        assert known in prediction.reason
        assert (model.predict_one("hello"), model.predict_proba_one("hello")) == (None, {})
        model.learn_one("hello", "a")


@pytest.mark.parametrize("variant", [variant for variant in VARIANTS if variant != "bernoulli"])
@pytest.mark.parametrize("text", ["", "!!!", "every word new"])
def test_with_no_evidence_the_prior_decides(variant, text):
    pairs = ("x y z", "a"), ("q", "b"), ("", "b"), ("!!!", "b")
    [prediction] = taught(*pairs, variant=variant, prior="learned").predictions([text])
    assert (prediction.label, prediction.evidence) == ("b", 0)
    assert prediction.confidence == pytest.approx(
        4 / 6 if variant in ("stacked", "weighted") else 3 / 4
    )


@every_variant
def test_a_class_with_no_tokens_harms_no_other(variant):
    pairs = [("red apple", "a"), ("blue sea", "b")] * 3
    model = taught(*pairs, ("!!!", "empty"), variant=variant)
    assert model.predict_many(["red", "sea", "red apple sea"]) == ["a", "b", "a"]
    assert all(map(math.isfinite, posteriors(model, "red sea").values()))


@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_the_variance_floor_follows_the_fields_scale(scale):
    model = numbers(a=[1 * scale] * 3, b=[9 * scale] * 3)
    assert model.predict_many([{"x": 9 * scale}, {"x": 2 * scale}]) == ["b", "a"]
    unscaled = posteriors(numbers(a=[1] * 3, b=[9] * 3), {"x": 2})
    assert posteriors(model, {"x": 2 * scale}) == pytest.approx(unscaled)


def test_a_constant_says_nothing():
    assert numbers(a=[5] * 3, b=[5]).predict_proba_one({"x": 7}) == pytest.approx(
        {"a": 4 / 6, "b": 2 / 6}
    )


def test_a_billion_plus_or_minus_one_keeps_its_variance():
    model = numbers(a=[1e9 - 1, 1e9 + 1] * 500, b=[1e9 - 3, 1e9 + 3] * 500)
    assert model.predict_many([{"x": 1e9 + 1}, {"x": 1e9 + 3}]) == ["a", "b"]
    gap = math.log(3) - (2**2 / 1 - 2**2 / 9) / 2
    found = posteriors(model, {"x": 1e9 + 2})
    assert found["a"] - found["b"] == pytest.approx(gap, abs=1e-12)


@every_variant
def test_a_missing_field_or_a_new_category_is_left_out(variant):
    events = generated(60)
    model, plain = learned(events, variant=variant, fields=MIXED), learned(events, variant=variant)
    event = {"text": "w3 w9", "age": None, "plan": "new", "amount": 1e9}
    assert posteriors(model, event) == pytest.approx(posteriors(plain, event))


def test_labels_that_differ_only_in_type_are_one_class():
    model = taught(("a", 1), ("b", "1"), ("c", 1.0), ("d", True), ("e", "true"))
    assert counts(model)["classes"] == {"1": 3, "true": 2}


def test_chinese_texts_share_features():
    [prediction] = taught(("我的信用卡丢了", "card"), ("天气很好", "chat")).predictions(["信用卡"])
    assert (prediction.label, prediction.evidence) == ("card", 5)


@pytest.mark.parametrize(
    ("prior", "expected"),
    [
        ("learned", [0.5, 0.25, 0.25]),
        ("uniform", [1 / 3] * 3),
        ({"a": 1, "b": 2, "c": 7}, [0.1, 0.2, 0.7]),
        ({"a": 1, "b": 3}, [1 / 6, 3 / 6, 2 / 6]),  # A class left out gets the mean weight.
    ],
)
def test_priors(prior, expected):
    model = taught(*zip("wxyz", "aabc", strict=True), variant="multinomial", prior=prior)
    assert list(model.predict_proba_one("new").values()) == pytest.approx(expected)


def test_below_min_confidence_the_model_abstains():
    model, test = learned(generated(400), min_confidence=0.7), generated(60, seed=1)
    predictions = model.predictions(test)
    assert {p.label is None for p in predictions} == {True, False}
    for p in predictions:
        assert (p.label is None) == (p.confidence < 0.7) == ("min_confidence" in str(p.reason))
    assert model.predict_many(test) == [p.label for p in predictions]


def test_a_tie_goes_to_the_first_name_whatever_came_first():
    assert taught(("x", "b"), ("y", "a")).predict_one("new") == "a"


def test_an_explanation_takes_no_room_for_the_classes_that_it_does_not_compare():
    """A dense array of these features by these classes would take 80 MB."""
    texts = [" ".join(f"c{c}w{n}" for n in range(10)) for c in range(1000)]
    model = Classifier(variant="multinomial", sample=False)
    model.learn_many(texts, [f"c{c}" for c in range(1000)])
    model.explain(texts[0])
    tracemalloc.start()
    try:
        assert model.explain(" ".join([*texts, texts[7]])).winner == "c7"
        assert tracemalloc.get_traced_memory()[1] < 20_000_000
    finally:
        tracemalloc.stop()
