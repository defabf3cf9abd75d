"""The time from an event to its prediction, and from a label to its effect."""

import time
from contextlib import closing, contextmanager
from statistics import median, quantiles

from confluent_kafka import Consumer, TopicPartition
from msgspec.json import decode, encode

from benchmarks.pacing import paced
from benchmarks.results import Figure, Target
from benchmarks.scoring import score_command

EVENTS, SETTLING = 1700, 200  # in a run; left out at its start
PROBES = 9
TABLE = "Milliseconds, at 1,000 events a second"


def latency(bench):
    data = bench.dataset("banking77")
    with bench.rig() as rig:
        model = rig.trained(data.training_file)
        for client in ("confluent", "kafka-python"):
            ours, bare, effect = _delays(rig, data, model, client)
            yield Figure(TABLE, "From an event to its prediction, p99", client, ours * 1e3)
            yield Figure(TABLE, "The same through a bare loop", client, bare * 1e3)
            yield Figure(TABLE, "From a label to its effect, median", client, effect * 1e3)
            work = f"p99 latency, {client}"
            yield Target(work, data.name, "its bare loop", ours / bare, 3, at_most=True)


def _delays(rig, data, model, client):
    ours, bare, labels = (rig.topic(), rig.topic()), (rig.topic(), rig.topic()), rig.topic()
    with (
        rig.running(score_command(rig, model, "--client", client)(*ours)),
        rig.running(rig.peer("bare", *bare, client)),
        rig.running(rig.stream_nb("learn", model, "--topic", labels, "--client", client)),
    ):
        records, label = data.records(labelled=False), data.train[0]["label"]
        for topic, output in (ours, bare):
            rig.send(topic, records, 10)
            rig.until(lambda output=output: rig.size(output) >= 10)
        _effect(rig, labels, *ours, label)  # The learner has started once this returns.
        effect = median(_effect(rig, labels, *ours, label) for _ in range(PROBES))
        runs = range(rig.effort.runs)
        turns = [[_p99(rig, *topics, records) for topics in (ours, bare)] for _ in runs]
    return *map(median, zip(*turns, strict=True)), effect


def _p99(rig, topic, output, records):
    delays = []
    with _following(rig, output) as consumer, paced(rig, topic, records) as sent:
        while len(delays) < SETTLING + rig.effort.size(EVENTS - SETTLING):
            message = consumer.poll(10)
            if started := sent.get(message.key()):
                delays.append(time.perf_counter() - started)
    return quantiles(delays[SETTLING:], n=100)[-1]


def _effect(rig, labels, topic, output, label):
    """Teach a new word, and ask about it until a prediction knows it."""
    word = rig.name().replace("-", "")
    with _following(rig, output) as consumer:
        started = time.perf_counter()
        rig.send(labels, [(None, encode({"text": word, "label": label}))], 1)
        while True:
            rig.send(topic, [(word.encode(), encode({"text": word}))], 1)
            while (message := consumer.poll(10)).key() != word.encode():
                pass
            if decode(message.value())["evidence"]:
                return time.perf_counter() - started


@contextmanager
def _following(rig, topic):
    with closing(Consumer({"bootstrap.servers": rig.servers, "group.id": rig.name()})) as consumer:
        consumer.assign([TopicPartition(topic, 0, rig.size(topic) - 1)])
        consumer.poll(10)  # the last old record, which shows that it is connected
        yield consumer
