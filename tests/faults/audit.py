"""Compare what the workers have done with what was sent to them."""

import json
import uuid
from collections import Counter
from contextlib import closing
from typing import Any, NamedTuple

import msgspec
import numpy as np

from tests.faults.traffic import Traffic
from tests.workers.broker import Tail
from tests.workers.oracle import Counts
from tests.workers.pipeline import Pipeline

PROBE = "w0 w1 w2 w4"


class Findings(NamedTuple):
    """All zero when nothing is wrong."""

    lost_labels: int = 0
    double_counts: int = 0
    wrong_counts: int = 0  # of any feature or class
    missing_predictions: int = 0
    repeated_predictions: int = 0  # counted only with transactions
    missing_dead_letters: int = 0
    stale_predictions: int = 0  # made from counts that Redis does not hold

    def __str__(self) -> str:
        return ", ".join(f"{n:,} {name.replace('_', ' ')}" for name, n in self._asdict().items())


class Prediction(msgspec.Struct, gc=False):
    id: str
    model: str
    epoch: str


class Audit:
    def __init__(self, pipeline: Pipeline, traffic: Traffic, *, transactional: bool) -> None:
        self.predictions_by = Counter[tuple[str, str]]()  # model and epoch
        self._pipeline, self._traffic = pipeline, traffic
        self._transactional = transactional
        self._tail = Tail(pipeline.broker, pipeline.output)
        self._times_scored = np.zeros(0, np.int64)

    def findings(self) -> Findings:
        """Judge workers that have caught up, with the traffic paused."""
        stale = self._stale_predictions()
        expected, found = self._traffic.counts(), self._pipeline.counts()
        with closing(Tail(self._pipeline.broker, f"{self._pipeline.labels}.dead-letter")) as tail:
            refused = {letter.value() for letter in tail.news()}
        scored = int(np.count_nonzero(self._times_scored))
        return Findings(
            lost_labels=_events_in(expected - found),
            double_counts=_events_in(found - expected),
            wrong_counts=len((expected - found) + (found - expected)),
            missing_predictions=self._traffic.sent - scored,
            repeated_predictions=self._transactional * (int(self._times_scored.sum()) - scored),
            missing_dead_letters=len(self._traffic.malformed - refused),
            stale_predictions=stale,
        )

    def close(self) -> None:
        self._tail.close()

    def _stale_predictions(self) -> int:
        """Ask every scorer about one text, and count the answers that differ from a fresh load.

        An idle learner may still store a fit, so a wrong answer counts only if none came meanwhile.
        """
        pipeline, partitions = self._pipeline, self._traffic.partitions
        while True:
            version, id = pipeline.version(), f"probe-{uuid.uuid4().hex}"
            pipeline.until(self._is_served, "the replicas are current")
            pipeline.broker.send(pipeline.events, [{"id": id, "text": PROBE}] * partitions)
            pipeline.until_scored()
            fresh = self._fresh()["log_posteriors"]
            answers = [probe for probe in self._read_predictions() if probe["id"] == id]
            right = {
                p["source"]["partition"] for p in answers if _close(p["log_posteriors"], fresh)
            }
            if len(right) == partitions or pipeline.version() == version:
                return partitions - len(right)

    def _fresh(self) -> dict[str, Any]:
        return json.loads(self._pipeline.run("predict", PROBE, "--json"))

    def _is_served(self) -> bool:
        scorers = [p for p in self._pipeline.processes if p.running and "score" in p.name]
        version = self._fresh()["version"]
        return all(scorer.metric("stream_nb_model_version") == version for scorer in scorers)

    def _read_predictions(self) -> list[dict[str, Any]]:
        """Count the new ones, and give those that answer a probe."""
        decode, numbers, probes = msgspec.json.Decoder(Prediction).decode, [], []
        for message in self._tail.news():
            prediction = decode(message.value())
            self.predictions_by[prediction.model, prediction.epoch] += 1
            if prediction.id.isdecimal():
                numbers.append(int(prediction.id))
            else:
                probes.append(json.loads(message.value()))
        times = np.bincount(np.array(numbers, np.int64), minlength=self._traffic.sent)
        times[: len(self._times_scored)] += self._times_scored
        self._times_scored = times
        return probes


def _events_in(counts: Counts) -> int:
    return sum(n for (table, _), n in counts.items() if table.startswith("counts:lot:"))


def _close(ours: dict[str, float], theirs: dict[str, float]) -> bool:
    return ours.keys() == theirs.keys() and all(abs(ours[c] - theirs[c]) < 1e-5 for c in ours)
