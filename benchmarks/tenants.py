"""Many tenants in one model: accuracy beside a model for each, and cost beside a plain model."""

import random
from collections import defaultdict
from functools import partial
from itertools import cycle, groupby

from benchmarks.data import Dataset, labels_of
from benchmarks.learning import learner
from benchmarks.race import race
from benchmarks.results import Figure, Rate, Target
from benchmarks.rig import spec_option
from benchmarks.scoring import score_command, scorer
from benchmarks.timing import in_turns
from stream_nb import Classifier
from stream_nb.model.quality import Outcome, Quality

SPEC = {"scope": "tenant"}
SMALL, MEDIAN, TESTS = 300, 16, 30  # tenants; their labels; the events that each is tested on
MANY, CLASSES, LABELS = 10_000, 5, 20  # tenants; the classes and labels of each
PLAIN, SCOPED, FEWER = "a plain model", "10,000 tenants", "1,000 tenants"
ACCURACY, COSTS, DATA = "On 300 tenants, %", "For each tenant", "banking77"


def tenants(bench):
    train, test = small_tenants([bench.dataset(name) for name in ("banking77", "clinc150")])
    for name, predict in ("`scope`", in_one_model), ("A model for each", in_own_models):
        quality = measured(predict(train, test), test)
        yield Figure(ACCURACY, name, "Accuracy", 100 * quality.accuracy)
        yield Figure(ACCURACY, name, "ECE", 100 * quality.ece)

    many = bench.effort.size(MANY)
    streams = {SCOPED: many_tenants(bench.dataset(DATA), many)}
    streams |= {FEWER: many_tenants(bench.dataset(DATA), many // 10), PLAIN: streams[SCOPED]}
    for work in _in_the_library, _in_workers:
        rates = defaultdict(dict)
        for result in work(bench, streams):
            yield result
            if isinstance(result, Rate):
                rates[result.work][result.contender] = result
        for by_name in rates.values():
            yield Target.of(by_name[SCOPED], by_name[PLAIN], 0.5)
            yield Target.of(by_name[SCOPED], by_name[FEWER], 0.9)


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
    pick.shuffle(train)
    pick.shuffle(test)
    return Dataset(DATA, train, test)


def in_one_model(train, test):
    return _learned(train, SPEC).predictions(test)


def in_own_models(train, test):
    rows = defaultdict(list)
    for row in train:
        rows[row["tenant"]].append(row)
    by_tenant = groupby(test, lambda row: row["tenant"])
    return [made for name, own in by_tenant for made in _learned(rows[name]).predictions(own)]


def measured(predictions, test):
    """An abstention is wrong, as is any answer for a class that the tenant has yet to label."""
    answers = zip(labels_of(test), predictions, strict=True)
    return Quality.of([Outcome(label, made.label, made.confidence) for label, made in answers])


def _in_the_library(bench, streams):
    models = {}
    for name, data in streams.items():
        work = {name: partial(_learned, data.train, _spec(name))}
        runs, learned = in_turns(work, len(data.train), 1)
        yield Rate.of("`learn_many`", DATA, name, runs[name])
        models |= learned
        models[name].predict_many(data.test[:1000])
    size = len(streams[SCOPED].test)
    asked = {name: (data.test * 10)[:size] for name, data in streams.items()}
    works = {name: partial(model.predict_many, asked[name]) for name, model in models.items()}
    for name, runs in in_turns(works, size, bench.effort.runs)[0].items():
        yield Rate.of("`predict_many`", DATA, name, runs)


def _in_workers(bench, streams):
    with bench.rig() as rig:
        learners = [
            learner(rig, name, data, *spec_option(_spec(name)), whole=len(data.train), fits=True)
            for name, data in streams.items()
        ]
        race(rig, learners, streams[PLAIN].event_bytes)
    yield from (Rate.of("Learning", DATA, each.name, each.runs) for each in learners)

    with bench.rig() as rig:
        scorers, in_redis = [], {}
        for name, data in streams.items():
            before = rig.redis.info()["used_memory"]
            model = rig.trained(data.training_file, _spec(name))
            rig.redis.delete(*(f"snb:{{{model}}}:{stream}" for stream in ("changes", "journal")))
            in_redis[name] = rig.redis.info()["used_memory"] - before
            command = score_command(rig, model)
            scorers.append(scorer(rig, name, command, data.records(labelled=False)))
        race(rig, scorers, streams[PLAIN].event_bytes)
    yield from (Rate.of("Scoring", DATA, each.name, each.runs) for each in scorers)
    for each, taught in zip(scorers[:2], learners, strict=False):
        count = len(streams[each.name].train) / LABELS
        yield Figure(COSTS, "Redis, kB", each.name, in_redis[each.name] / count / 1000)
        for role, ours, plain in ("scorer", each, scorers[2]), ("learner", taught, learners[2]):
            kilobytes = (ours.memory - plain.memory) / count / 1000
            yield Figure(COSTS, f"A {role}, beyond a plain model's, kB", each.name, kilobytes)


def _spec(name):
    return {} if name == PLAIN else SPEC


def _learned(rows, spec=None):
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
