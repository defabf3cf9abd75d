"""Learning from a topic into Redis. Each contender is charged Redis's CPU time too."""

from functools import partial

from benchmarks.race import Contender, race
from benchmarks.results import Rate, Target
from benchmarks.rig import RELEASED, spec_option

CONFLUENT, KAFKA_PYTHON = "stream_nb on confluent", "stream_nb on kafka-python"
WINDOW, BY_ID = "stream_nb with a `window`", 'stream_nb with `identity = "id"`'
BY_HAND = "a hand-written learner"

TARGETS = [(CONFLUENT, BY_HAND, 10), (WINDOW, CONFLUENT, 0.6), (BY_ID, CONFLUENT, 0.6)]
BACKLOG = 100_000  # A learner that was held still begins with a step of fitting, so runs are long.
LINES = 120_000  # of 20news


def learning(bench):
    for data in bench.datasets("sms", "banking77"):
        yield from _learn(bench, data, whole=None)
    for data in bench.datasets("20news"):
        for stream in (data.in_lines(bench.effort.size(LINES)), data):
            yield from _learn(bench, stream, whole=len(stream.train))


def learner(rig, name, data, *options, checkout=None, fits=False, **more):
    """It is done when Redis shows its offset, since a window holds the counts level.

    With `fits`, its start-up ends with its first fit, for which it imports SciPy.
    """
    topic = rig.topic()

    def done():
        if fits and not rig.redis.hexists(f"snb:{{{topic}}}:meta", "calibration"):
            return 0
        return int(rig.redis.hget(f"snb:{{{topic}}}:offsets", f"{topic}:0") or 0)

    command = rig.stream_nb("learn", topic, "--topic", topic, *options, checkout=checkout)
    records = data.records(labelled=True)
    return Contender(name, command, topic, records, done, (rig.redis_process,), **more)


def _by_hand(rig, data):
    topic = rig.topic()

    def done():
        return sum(map(int, rig.redis.hvals(f"{topic}:classes")))

    command, records = rig.peer("by_hand", topic, rig.url), data.records(labelled=True)
    return Contender(BY_HAND, command, topic, records, done, (rig.redis_process,))


def _learn(bench, data, whole):
    with bench.rig() as rig:
        ours = partial(learner, rig, whole=whole, backlog=bench.effort.size(BACKLOG), fits=True)
        confluent = "--client", "confluent"
        contenders = [
            ours(CONFLUENT, data, *confluent),
            ours(RELEASED, data, *confluent, checkout=bench.released),
        ]
        if not whole:
            window = {"window": bench.effort.size(50_000)}  # It fills within the first run.
            contenders += [
                _by_hand(rig, data),
                ours(KAFKA_PYTHON, data, "--client", "kafka-python"),
                ours(WINDOW, data, *spec_option(window)),
                ours(BY_ID, data, *spec_option({"identity": "id"})),
            ]
        race(rig, contenders, data.event_bytes)
    name = f"{data.name}, once" if whole else data.name
    rates = {c.name: Rate.of("Learning", name, c.name, c.runs) for c in contenders}
    yield from rates.values()
    yield Target.of(rates[CONFLUENT], rates[RELEASED], 1.3)
    if not whole:
        yield from (Target.of(rates[ours], rates[theirs], goal) for ours, theirs, goal in TARGETS)
