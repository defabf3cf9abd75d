"""The time from an event to its prediction, and from a label to its effect."""

import time
from contextlib import closing, contextmanager
from statistics import median, quantiles

from confluent_kafka import Consumer, TopicPartition
from msgspec.json import decode, encode

from benchmarks.pacing import paced
from benchmarks.results import Target

SECONDS, SETTLING = 5, 500  # a run's length; events left out at its start
PROBES = 15


def latency(rig, data, runs):
    model, labels = rig.trained(data), rig.topic()
    for client in ("confluent", "kafka-python"):
        ours, bare = (rig.topic(), rig.topic()), (rig.topic(), rig.topic())
        score = rig.stream_nb(
            "score", model, "--topic", ours[0], "--output", ours[1], "--client", client
        )
        with rig.running(score), rig.running(rig.peer("bare", *bare, client)):
            records = data.records(labelled=False)
            for topic, output in (ours, bare):
                rig.send(topic, records, 10)
                rig.until(lambda output=output: rig.size(output) >= 10)
            turns = [[_p99(rig, *topics, records) for topics in (ours, bare)] for _ in range(runs)]
            mine, theirs = map(median, zip(*turns, strict=True))
            with rig.running(rig.stream_nb("learn", model, "--topic", labels, "--client", client)):
                label = data.train[0]["label"]
                effect = median(_effect(rig, labels, *ours, label) for _ in range(PROBES))
        note = f"{mine * 1e3:.0f} ms against {theirs * 1e3:.0f} ms"
        note += f"; label to effect {effect * 1e3:.0f} ms"
        work = f"p99 at 1,000 events/s, {client}"
        yield Target(work, data.name, f"bare {client}", mine / theirs, 3, at_most=True, note=note)


def _p99(rig, topic, output, records):
    delays = []
    with _following(rig, output) as consumer, paced(rig, topic, records) as sent:
        while len(delays) < SECONDS * 1000:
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
