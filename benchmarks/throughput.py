"""Scoring and learning from topic to topic, beside the peers."""

from functools import partial
from itertools import islice

from msgspec.json import decode

from benchmarks.pacing import paced
from benchmarks.race import Contender, race
from benchmarks.results import Rate, Target

FAST, DEFAULT = "stream_nb on confluent", "stream_nb on kafka-python"
BUSY = "stream_nb on confluent, 1,000 labels/s"
A, B, C = "A: by hand", "B: Quix Streams + river", "C: frozen scikit-learn"
BARE_FAST, BARE_DEFAULT = "bare confluent", "bare kafka-python"
TIMES_B = {"sms": 10, "banking77": 30}
CHECKED = 2000  # predictions of each contender


def scoring(rig, data, runs):
    still, learning, labels = rig.trained(data), rig.trained(data), rig.topic()
    outputs = {}

    def contender(name, command, **more):
        topic, output = rig.topic(), rig.topic()
        outputs[name] = output
        records = data.records(labelled=False)
        return Contender(
            name, command(topic, output), topic, records, partial(rig.size, output), **more
        )

    def ours(model, client):
        return lambda topic, output: rig.stream_nb(
            "score", model, "--topic", topic, "--output", output, "--client", client
        )

    def peer(script, argument):
        return lambda topic, output: rig.peer(script, topic, output, argument)

    arriving = partial(paced, rig, labels, data.records(labelled=True))
    contenders = [
        contender(FAST, ours(still, "confluent")),
        contender(BUSY, ours(learning, "confluent"), conditions=arriving),
        contender(DEFAULT, ours(still, "kafka-python")),
        contender(B, peer("quix_river", data.training_file)),
        contender(C, peer("frozen_sklearn", data.training_file)),
        contender(BARE_FAST, peer("bare", "confluent")),
        contender(BARE_DEFAULT, peer("bare", "kafka-python")),
    ]
    with rig.running(rig.stream_nb("learn", learning, "--topic", labels, "--client", "confluent")):
        race(rig, contenders, runs, _event_bytes(data))

    rates = {}
    for c in contenders:
        made = [decode(record.value) for record in islice(rig.kafka.read(outputs[c.name]), CHECKED)]
        accuracy = None if c.name in (BARE_FAST, BARE_DEFAULT) else data.accuracy(made)
        if accuracy is not None and accuracy < 0.7:
            raise SystemExit(f"{c.name} is right on only {accuracy:.0%} of {data.name}")
        rates[c.name] = Rate.of("scoring", data.name, c.name, c.runs, accuracy)
    yield from rates.values()
    if data.name in TIMES_B:
        yield Target.of(rates[FAST], rates[C], 1)
        yield Target.of(rates[FAST], rates[B], TIMES_B[data.name])
        yield Target.of(rates[DEFAULT], rates[BARE_DEFAULT], 0.5)
        yield Target.of(rates[BUSY], rates[FAST], 0.8)


def learning(rig, data, runs):
    """Each contender is done when Redis shows that many events, and is charged Redis's time."""

    def contender(name, command, classes):
        topic = rig.topic()

        def done():
            return sum(map(int, rig.redis.hvals(classes(topic))))

        return Contender(
            name, command(topic), topic, data.records(labelled=True), done, (rig.redis_process,)
        )

    def ours(name, client):
        def command(topic):
            return rig.stream_nb("learn", topic, "--topic", topic, "--client", client)

        return contender(name, command, lambda topic: f"snb:{{{topic}}}:classes")

    contenders = [
        ours(FAST, "confluent"),
        ours(DEFAULT, "kafka-python"),
        contender(
            A, lambda topic: rig.peer("by_hand", topic, rig.url), lambda topic: f"{topic}:classes"
        ),
    ]
    race(rig, contenders, runs, _event_bytes(data))
    *mine, theirs = rates = [Rate.of("learning", data.name, c.name, c.runs) for c in contenders]
    yield from rates
    if data.name in TIMES_B:
        yield from (Target.of(rate, theirs, 10) for rate in mine)


def _event_bytes(data):
    return sum(len(value) + 100 for _, value in islice(data.records(labelled=True), 1000)) / 1000
