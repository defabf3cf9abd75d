"""Compare what the workers have done with what was sent to them."""

import json
import uuid
from contextlib import closing
from typing import NamedTuple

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
    missing_dead_letters: int = 0
    stale_predictions: int = 0  # made from counts that Redis does not hold

    def __str__(self) -> str:
        return ", ".join(f"{n:,} {name.replace('_', ' ')}" for name, n in self._asdict().items())


class Audit:
    def __init__(self, pipeline: Pipeline, traffic: Traffic) -> None:
        self._pipeline, self._traffic = pipeline, traffic
        self._predictions = Tail(pipeline.broker, pipeline.output)
        self._scored: set[int] = set()

    def findings(self) -> Findings:
        """Judge workers that have caught up, with the traffic paused."""
        stale = self._probe_and_read_predictions()
        expected, found = self._traffic.counts, self._pipeline.counts()
        with closing(Tail(self._pipeline.broker, f"{self._pipeline.labels}.dead-letter")) as tail:
            refused = {letter.value() for letter in tail.news()}
        return Findings(
            lost_labels=_events_in(expected - found),
            double_counts=_events_in(found - expected),
            wrong_counts=len((expected - found) + (found - expected)),
            missing_predictions=self._traffic.sent - len(self._scored),
            missing_dead_letters=len(self._traffic.malformed - refused),
            stale_predictions=stale,
        )

    def close(self) -> None:
        self._predictions.close()

    def _probe_and_read_predictions(self) -> int:
        """Ask every scorer about one text, and count the answers that differ from a fresh load."""
        pipeline, id = self._pipeline, f"probe-{uuid.uuid4().hex}"
        pipeline.broker.send(
            pipeline.events, [{"id": id, "text": PROBE}] * self._traffic.partitions
        )
        pipeline.until_scored()
        fresh = json.loads(pipeline.run("predict", PROBE, "--json"))["log_posteriors"]
        right = set()
        for message in self._predictions.news():
            prediction = json.loads(message.value() or b"")
            if prediction["id"].isdecimal():
                self._scored.add(int(prediction["id"]))
            elif prediction["id"] == id and _close(prediction["log_posteriors"], fresh):
                right.add(prediction["source"]["partition"])
        return self._traffic.partitions - len(right)


def _events_in(counts: Counts) -> int:
    return sum(n for (table, _), n in counts.items() if table.startswith("counts:lot:"))


def _close(ours: dict[str, float], theirs: dict[str, float]) -> bool:
    return ours.keys() == theirs.keys() and all(abs(ours[c] - theirs[c]) < 1e-9 for c in ours)
