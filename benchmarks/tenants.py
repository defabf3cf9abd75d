"""Many tenants in one model: accuracy beside a model for each, and cost beside a plain model."""

from collections import defaultdict
from functools import partial

from benchmarks import tenant_data
from benchmarks.data import Dataset
from benchmarks.learning import learner
from benchmarks.race import race
from benchmarks.results import Figure, Rate, Target
from benchmarks.rig import spec_option
from benchmarks.scoring import score_command, scorer
from benchmarks.tenant_data import LABELS, SPEC, learned, many_tenants
from benchmarks.timing import in_turns

MANY = 10_000
PLAIN, SCOPED, FEWER = "a plain model", "10,000 tenants", "1,000 tenants"
ACCURACY, COSTS = "On 300 tenants, %", "kB for each tenant, on banking77"
WAYS = {"`scope`": tenant_data.in_one_model, "A model for each": tenant_data.in_own_models}


def tenants(bench):
    train, test = tenant_data.small_tenants(map(bench.dataset, ("banking77", "clinc150")))
    for name, predict in WAYS.items():
        quality = tenant_data.measured(predict(train, test), test)
        yield Figure(ACCURACY, name, "Accuracy", 100 * quality.accuracy)
        yield Figure(ACCURACY, name, "ECE", 100 * quality.ece)

    many, news = bench.effort.size(MANY), bench.dataset("20news")
    lines = news.in_lines(None)
    lines = Dataset(lines.name, lines.train, lines.train)  # Each is learned about once.
    for data in bench.dataset("banking77"), lines:
        streams = {SCOPED: many_tenants(data, many), FEWER: many_tenants(data, many // 10)}
        streams[PLAIN] = streams[SCOPED]
        results, rates = list(_in_workers(bench, streams)), defaultdict(dict)
        results += _in_the_library(bench, streams) if data is not lines else ()
        for result in results:
            if isinstance(result, Rate):
                rates[result.work][result.contender] = result
        yield from (result for result in results if data is not lines or isinstance(result, Rate))
        for by_name in rates.values():
            yield Target.of(by_name[SCOPED], by_name[PLAIN], 0.5)
            yield Target.of(by_name[SCOPED], by_name[FEWER], 0.9)


def _in_workers(bench, streams):
    """The plain model gets the same records, and ignores their tenants. Its memory is the base."""
    data = streams[PLAIN]
    with bench.rig() as rig:
        learners = [
            learner(rig, name, its, *spec_option(_spec(name)), whole=len(its.train), fits=True)
            for name, its in streams.items()
        ]
        race(rig, learners, data.event_bytes)
        scorers = [
            scorer(rig, name, score_command(rig, taught.topic), its.records(labelled=False))
            for taught, (name, its) in zip(learners, streams.items(), strict=True)
        ]
        race(rig, scorers, data.event_bytes)
        in_redis = [_redis_bytes(rig, taught.topic) for taught in learners]
    for work, contenders in ("Learning", learners), ("Scoring", scorers):
        yield from (Rate.of(work, data.name, each.name, each.runs) for each in contenders)
    counts = [len(its.train) / LABELS for its in streams.values()]
    for name, count, size, each in zip((SCOPED, FEWER), counts, in_redis, scorers, strict=False):
        yield Figure(COSTS, "Redis", name, size / count / 1000)
        yield Figure(COSTS, "A scorer", name, (each.memory - scorers[-1].memory) / count / 1000)
    more = learners[0].memory - learners[-1].memory
    yield Figure(COSTS, "A learner", SCOPED, more / counts[0] / 1000)


def _redis_bytes(rig, model):
    """Leave out the streams and the sample, whose sizes are capped."""
    keys, asking = rig.redis.scan_iter(f"snb:{{{model}}}:*", 10_000), rig.redis.pipeline(False)
    for key in keys:
        if not key.partition(b"}:")[2].startswith((b"changes", b"journal", b"sample")):
            asking.memory_usage(key, samples=100)
    return sum(asking.execute())


def _in_the_library(bench, streams):
    models, data = {}, streams[PLAIN]
    for name, its in streams.items():
        runs, made = in_turns({name: partial(learned, its.train, _spec(name))}, len(its.train), 1)
        yield Rate.of("`learn_many`", data.name, name, runs[name])
        made[name].predict_many(its.test[:1000])
        models[name] = partial(made[name].predict_many, (its.test * 10)[: len(data.test)])
    for name, runs in in_turns(models, len(data.test), bench.effort.runs)[0].items():
        yield Rate.of("`predict_many`", data.name, name, runs)


def _spec(name):
    return {} if name == PLAIN else SPEC
