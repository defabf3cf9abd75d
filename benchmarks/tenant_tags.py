"""Print the F1, calibration and speed of tags under `scope`, beside a model for each tenant.

STREAM_NB_DATA names a folder of `<name>.{train,test}.jsonl.gz`. Each side chooses its second
threshold on other tenants, which are made from the training file alone.
"""

import random
from collections import defaultdict
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.data import dataset, labels_of
from benchmarks.tags import DATA, TURNS, Ours
from benchmarks.timing import in_turns
from stream_nb import Classifier

TENANTS, MEDIAN, TESTS = 200, 16, 20  # tenants; their labels; the events that each is tested on


def tenants(taught, asked, seed):
    """Give each tenant 3 to 8 unequal tags. It sees only those on its events."""
    pick, train, test = random.Random(seed), [], []
    taught, asked = _grouped(taught, "label"), _grouped(asked, "label")
    tags = sorted(tag for tag in taught if len(taught[tag]) >= 40 and len(asked[tag]) >= 10)
    for number in range(TENANTS):
        own = pick.sample(tags, pick.randint(3, 8))
        size = max(round(MEDIAN * pick.lognormvariate(0, 1)), 2)
        for made, pool, count in (train, taught, size), (test, asked, TESTS):
            drawn = pick.choices(own, 1 / np.arange(1, len(own) + 1), k=count)
            rows = {row["text"]: row["label"] for row in (pick.choice(pool[t]) for t in drawn)}
            made += [
                {"tenant": number, "text": text, "label": [tag for tag in label if tag in own]}
                for text, label in rows.items()
            ]
    pick.shuffle(train)
    pick.shuffle(test)
    return train, test


def _grouped(rows, key):
    groups = defaultdict(list)
    for row in rows:
        for value in row[key] if key == "label" else [row[key]]:
            groups[value].append(row)
    return groups


def learned(rows, **spec):
    model = Classifier(multilabel=True, **spec)
    model.learn_many(rows, labels_of(rows))
    return model


def in_one_model(train, test):
    return learned(train, scope="tenant").predict_proba_many(test)


def in_own_models(train, test):
    models = {tenant: learned(rows) for tenant, rows in _grouped(train, "tenant").items()}
    return [models[row["tenant"]].predict_proba_one(row) for row in test]


def tested(predict, train, test):
    """Give the chance and truth of each pair of an event and a known tag, and all the true tags."""
    found = zip(predict(train, test), labels_of(test), strict=True)
    pairs = [(p, tag in true) for chances, true in found for tag, p in chances.items()]
    return *np.transpose(pairs), sum(map(len, labels_of(test)))


def _f1(chances, truth, total, least):
    return 200 * truth[chances >= least].sum() / (total + np.count_nonzero(chances >= least))


def table(data):
    cut = len(data.train) * 3 // 4
    trial, final = tenants(data.train[:cut], data.train[cut:], 0), tenants(data.train, data.test, 1)
    yield f"| {data.name} | Micro-F1, % | With a chosen threshold | ECE, % |\n|---|--:|--:|--:|"
    for name, predict in ("`scope`", in_one_model), ("A model for each", in_own_models):
        least = max(Ours.thresholds, key=partial(_f1, *tested(predict, *trial)))
        chances, truth, _ = found = tested(predict, *final)
        gaps = np.bincount((10 * chances).astype(int), chances - truth)
        f1 = f"{_f1(*found, 0.5):.1f} | {_f1(*found, least):.1f}, at {least:g}"
        yield f"| {name} | {f1} | {100 * np.abs(gaps).sum() / len(chances):.1f} |"
    train, test = final
    models = {"`scope`": learned(train, scope="tenant"), "no scope": learned(train)}
    runs, _ = in_turns(
        {k: partial(m.predictions, test) for k, m in models.items()}, len(test), TURNS
    )
    for name, its in runs.items():
        time = 1e6 * np.median([run.cpu_seconds for run in its]) / len(test)
        yield f"CPU µs a prediction, in mixed batches, with {name}: {time:.1f}"


if __name__ == "__main__":
    with threadpool_limits(1):
        for name in DATA:
            print(*table(dataset(name, is_quick=False)), sep="\n", end="\n\n")
