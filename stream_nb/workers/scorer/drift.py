"""What a scorer's predictions look like, as metrics. They show trouble before any label does."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily, Metric

from stream_nb.model.events import Events
from stream_nb.model.predictor import Predictions, Predictor
from stream_nb.spec import Spec
from stream_nb.workers.monitor import Monitor

MOST_CLASSES = 200  # that have a series of their own
OTHER_CLASSES = ""  # No class has an empty name.
SAMPLE = 128  # events of a batch, which stand for all of it in the histograms and the coverage
CONFIDENCES = (0.2, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
NOVELTIES = (0.25, 0.5, 0.75, 0.9, 0.95, 0.99)


class Histogram:
    """Takes a batch at a time, where prometheus_client's takes a microsecond for each value."""

    def __init__(self, name: str, description: str, bounds: Sequence[float]) -> None:
        self._name, self._description, self._bounds = name, description, np.array(bounds)
        self._state = np.zeros(len(bounds) + 1), 0.0  # replaced whole, as another thread reads it

    def observe(self, sample: Sequence[float | None], weight: float) -> None:
        (counts, total), values = self._state, [value for value in sample if value is not None]
        found = np.bincount(self._bounds.searchsorted(values), minlength=len(counts))
        self._state = counts + weight * found, total + weight * sum(values)

    def family(self, labels: dict[str, str]) -> Metric:
        counts, total = self._state
        bounds = [*map(str, self._bounds.tolist()), "+Inf"]
        family = HistogramMetricFamily(self._name, self._description, labels=list(labels))
        buckets = list(zip(bounds, counts.cumsum().tolist(), strict=True))
        family.add_metric(list(labels.values()), buckets, total)
        return family


class Drift:
    """A Prometheus collector."""

    def __init__(self, monitor: Monitor) -> None:
        self._labels = {"role": monitor.role, "model": monitor.model}
        self._classes = {OTHER_CLASSES: 0}
        self._abstentions = 0
        self._fields: dict[str, float] = {}
        self._calibrated = math.nan
        self._confidence = Histogram("stream_nb_confidence", "Of predictions", CONFIDENCES)
        self._novelty = Histogram("stream_nb_novelty", "Of scored events", NOVELTIES)
        monitor.gauge("calibrated", "1 while confidence is calibrated", lambda: self._calibrated)
        monitor.registry.register(self)

    def note(self, predictor: Predictor) -> None:
        self._calibrated = float(predictor.calibration is not None)
        self._fields = {name: self._fields.get(name, 0) for name in predictor.spec.fields}

    def observe(self, spec: Spec, events: Events, predictions: Predictions) -> None:
        labels = Counter(predictions.labels)
        self._abstentions += labels.pop(None, 0)
        for label, count in labels.items():
            has_room = label in self._classes or len(self._classes) <= MOST_CLASSES
            name = label if has_room else OTHER_CLASSES
            self._classes[name] = self._classes.get(name, 0) + count

        step = len(events.ids) // SAMPLE | 1  # odd, in case two kinds of event alternate
        weight = len(events.ids) / len(events.ids[::step])
        self._confidence.observe(predictions.confidence[::step], weight)
        self._novelty.observe(predictions.novelty[::step], weight)
        for name, column in zip(spec.fields, events.columns, strict=True):
            values = column[::step]
            present = len(values) - values.count(None) - values.count("")
            self._fields[name] = self._fields.get(name, 0) + weight * present

    def collect(self) -> Iterator[Metric]:
        yield self._counter("predictions", "Predictions with a label", "class", self._classes)
        yield self._counter("field_events", "Scored events that had a field", "field", self._fields)
        abstentions = CounterMetricFamily(
            "stream_nb_abstentions", "Predictions with no label", labels=list(self._labels)
        )
        abstentions.add_metric(list(self._labels.values()), self._abstentions)
        yield abstentions
        yield self._confidence.family(self._labels)
        yield self._novelty.family(self._labels)

    def _counter(
        self, name: str, description: str, by: str, counts: dict[str, int] | dict[str, float]
    ) -> Metric:
        family = CounterMetricFamily(f"stream_nb_{name}", description, labels=[*self._labels, by])
        for value, count in counts.copy().items():
            family.add_metric([*self._labels.values(), value], count)
        return family
