"""The accuracy and calibration that the docs promise on the public data sets."""

from statistics import fmean

import pytest

from benchmarks.accuracy import evaluate, load


@pytest.fixture
def split(dataset):
    return lambda name: (load(dataset(f"{name}.train")), load(dataset(f"{name}.test")))


@pytest.mark.parametrize("order", ["shuffled", "sorted by label"])
@pytest.mark.parametrize(
    ("name", "accuracy", "ece"),
    [
        ("sms", 0.983, 0.03),
        ("20news", 0.85, 0.05),
        ("banking77", 0.897, 0.03),
        ("rtpolarity", 0.783, 0.035),
    ],
)
def test_the_default(split, name, accuracy, ece, order):
    train, test = split(name)
    if order == "sorted by label":
        train.sort(key=lambda event: event["label"])
    report = evaluate({}, train, test)
    assert report.accuracy >= accuracy
    assert report.calibrated
    assert report.ece <= ece


def test_tfidf(split):
    assert evaluate({"variant": "tfidf"}, *split("20news")).accuracy >= 0.83


def test_nbsvm(split):
    names = ("sms", "rtpolarity", "banking77")
    assert fmean(evaluate({"variant": "nbsvm"}, *split(name)).accuracy for name in names) >= 0.885
