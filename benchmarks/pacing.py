"""Send records at a steady rate."""

import threading
import time
from contextlib import contextmanager

from confluent_kafka import Producer

PER_SECOND = 1000


@contextmanager
def paced(rig, topic, records):
    """Send from a thread while the block runs. Gives the time at which each key was sent."""
    producer = Producer({"bootstrap.servers": rig.servers, "linger.ms": 1})
    producer.list_topics(topic)
    sent, stop = {}, threading.Event()

    def send():
        started = time.perf_counter()
        while not stop.wait(1 / PER_SECOND):
            while len(sent) < (time.perf_counter() - started) * PER_SECOND:
                key, value = next(records)
                sent[key] = time.perf_counter()
                producer.produce(topic, value, key)
            producer.poll(0)

    thread = threading.Thread(target=send)
    thread.start()
    try:
        yield sent
    finally:
        stop.set()
        thread.join()
        producer.flush()
