"""Tenants made from the public data sets, and two ways to classify for them."""

import random
from collections import defaultdict
from functools import partial
from itertools import cycle, groupby

from benchmarks.data import Dataset, labels_of
from stream_nb import Classifier
from stream_nb.model.quality import Outcome, Quality

SPEC = {"scope": "tenant"}
SMALL, MEDIAN, TESTS = 300, 16, 30  # tenants; their labels; the events that each is tested on
CLASSES, LABELS = 5, 20  # of each of many tenants
FIRST = 300  # labels, which are of a few tenants, so that a learner can make its first fit on them


def small_tenants(sources, seed=0):
    """Give each tenant 2 to 8 unequal classes of one data set. No two learn the same row."""
    pick, train, test = random.Random(seed), [], []
    pools = [(_by_class(data.train, pick), _by_class(data.test, pick)) for data in sources]
    for number, (taught, asked) in zip(range(SMALL), cycle(pools)):
        classes = sorted(taught.keys() & asked.keys())
        classes = pick.sample(classes, min(pick.randint(2, 8), len(classes)))
        draw = partial(pick.choices, classes, [(1 + n) ** -0.5 for n in range(len(classes))])
        size = max(round(MEDIAN * pick.lognormvariate(0, 0.8)), 2)
        train += [_row(number, label, taught) for label in draw(k=size)]
        test += [_row(number, label, asked) for label in draw(k=TESTS)]
    pick.shuffle(train)
    return train, test


def many_tenants(data, count):
    """Events come from all the tenants in no order, which is the dearest case."""
    pick, train, test = random.Random(0), [], []
    taught, asked = _by_class(data.train, pick), _by_class(data.test, pick)
    names = sorted(taught.keys() & asked.keys())
    for number in range(count):
        classes = pick.sample(names, min(CLASSES, len(names)))
        train += [_row(number, label, taught) for label in classes * (LABELS // CLASSES)]
        test += [_row(number, label, asked) for label in classes]
    train[FIRST:] = pick.sample(train[FIRST:], len(train[FIRST:]))
    pick.shuffle(test)
    return Dataset(data.name, train, test)


def in_one_model(train, test):
    return learned(train, SPEC).predictions(test)


def in_own_models(train, test):
    rows = defaultdict(list)
    for row in train:
        rows[row["tenant"]].append(row)
    by_tenant = groupby(test, lambda row: row["tenant"])
    return [made for name, own in by_tenant for made in learned(rows[name]).predictions(own)]


def measured(predictions, test):
    """An abstention is wrong, as is any answer for a class that the tenant has yet to label."""
    answers = zip(labels_of(test), predictions, strict=True)
    return Quality.of([Outcome(label, made.label, made.confidence) for label, made in answers])


def learned(rows, spec=None):
    model = Classifier(**spec or {})
    model.learn_many(rows, labels_of(rows))
    return model


def _by_class(rows, pick):
    texts = defaultdict(list)
    for row in pick.sample(rows, len(rows)):
        texts[row["label"]].append(row["text"])
    return {label: cycle(some) for label, some in texts.items()}


def _row(number, label, texts):
    return {"tenant": f"tenant-{number}", "text": next(texts[label]), "label": label}
