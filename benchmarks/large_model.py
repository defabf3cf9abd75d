"""A scorer's memory and start-up time on 1,000 classes, 1M features and 5M stored counts."""

import time
from contextlib import closing

import numpy as np
from msgspec.json import encode

from benchmarks.results import Target
from stream_nb.learning.setup import open_model
from stream_nb.spec import Overrides
from stream_nb.store import open_store

CLASSES, FEATURES, COUNTS = 1000, 1_000_000, 5_000_000
COMMON = 1000  # words that every class holds
EVENTS = 10_000


def large_model(rig):
    model, topic, output = rig.name(), rig.topic(), rig.topic()
    with closing(open_store(rig.url, model, writable=True)) as store:
        open_model(store, Overrides())
        store.restore(store.snapshot() | _tables(), overwrite=True)
        rig.send(topic, _records(), EVENTS)
        started, first, peak = time.perf_counter(), None, 0
        with rig.running(
            rig.stream_nb("score", model, "--topic", topic, "--output", output)
        ) as scorer:

            def finished():
                nonlocal first, peak
                peak, scored = max(peak, scorer.memory_info().rss), rig.size(output)
                first = first or (scored and time.perf_counter() - started)
                return scored >= EVENTS

            rig.until(finished)
        store.drop()
    note = f"{peak / 1e6:.0f} MB at its peak; first prediction after {first:.0f} s"
    yield Target("a scorer's memory", "5M counts", "1 GB", peak / 1e9, 1, at_most=True, note=note)


def _tables():
    """Every class holds the common words, and an even share of the others."""
    rare, share = FEATURES - COMMON, COUNTS // CLASSES - COMMON
    labels = [f"class-{number}" for number in range(CLASSES)]
    tables = {name: dict.fromkeys(labels, "1000") for name in ("classes", "fields:text")}
    for number, label in enumerate(labels):
        held = [*range(COMMON), *(COMMON + (number * share + n) % rare for n in range(share))]
        tables[f"counts:text:{label}"] = {f"word{f}": str(1 + (f + number) % 9) for f in held}
    return tables


def _records():
    random = np.random.default_rng(0)
    while True:
        words = [*random.integers(COMMON, size=10), *random.integers(FEATURES, size=10)]
        yield None, encode({"text": " ".join(f"word{f}" for f in words)})
