"""The library beside scikit-learn, with no services."""

import gc
import time
from itertools import count, islice

from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

from benchmarks.results import Rate, Run, Target
from stream_nb import Classifier


def library(data, runs):
    """Each side learns the training set, then predicts the test set. Our events carry their ids."""
    labels, truth = [row["label"] for row in data.train], [row["label"] for row in data.test]
    texts, questions = [row["text"] for row in data.train], [row["text"] for row in data.test]

    def ours():
        model = Classifier()
        model.learn_many(data.train, labels)
        return lambda: model.predict_many(data.test)

    def theirs():
        model = make_pipeline(
            CountVectorizer(binary=True, ngram_range=(1, 2)), MultinomialNB(alpha=0.1)
        )
        model.fit(texts, labels)
        return lambda: model.predict(questions)

    sides = {"stream_nb": ours, "scikit-learn": theirs}
    learning, predicting, accuracy = {side: [] for side in sides}, {side: [] for side in sides}, {}
    for _ in range(runs):
        for side, learn in sides.items():
            predict = _timed(learn, len(labels), learning[side])
            for _ in range(3):
                predicted = _timed(predict, len(truth), predicting[side])
            accuracy[side] = sum(map(str.__eq__, truth, predicted)) / len(truth)
    for work, timings, goal in (("learn_many", learning, 3), ("predict_many", predicting, 1.5)):
        rates = [Rate.of(work, data.name, side, timings[side], accuracy[side]) for side in sides]
        yield from (*rates, Target.of(*rates, goal))


def vocabulary(data, runs):
    """Predict the same events with a model that also knows nine times as many other features."""
    labels = [row["label"] for row in data.train]
    models = {"plain": Classifier(), "10× vocabulary": Classifier()}
    for model in models.values():
        model.learn_many(data.train, labels)
    large = models["10× vocabulary"]
    features = len(large.predictor(calibrated=False).tables.families["counts:text"])
    words = (f"filler{number}" for number in count())
    fillers = [" ".join(islice(words, 50)) for _ in range(9 * features // 101 + 1)]
    large.learn_many(fillers, [labels[place % len(labels)] for place in range(len(fillers))])

    timings = {name: [] for name in models}
    for _ in range(5 * runs):
        for name, model in models.items():
            _timed(lambda model=model: model.predict_many(data.test), len(data.test), timings[name])
    small, big = (Rate.of("predict_many", data.name, name, timings[name]) for name in models)
    cost = small.per_cpu_second / big.per_cpu_second
    yield Target(
        "cost at ten times the vocabulary", data.name, "the plain model", cost, 1.3, at_most=True
    )


def _timed(work, events, runs):
    gc.collect()
    started, cpu = time.perf_counter(), time.process_time()
    result = work()
    runs.append(Run(events, time.perf_counter() - started, time.process_time() - cpu))
    return result
