"""What a worker tells its operator: progress lines, metrics and health."""

import collections
import logging
import math
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from http.server import ThreadingHTTPServer
from typing import Any

import numpy as np
from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    MetricsHandler,
    ProcessCollector,
)
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)

from stream_nb.errors import Reason, StreamNBError
from stream_nb.learning.plan import Tally
from stream_nb.model.events import Events
from stream_nb.model.predictor import Predictions, Predictor
from stream_nb.model.quality import Quality
from stream_nb.model.tables import Tables
from stream_nb.pacing import Throttle, ThrottledLog
from stream_nb.spec import Spec
from stream_nb.spelling import counted
from stream_nb.store.replica import Replica
from stream_nb.transport.protocol import Record

log = logging.getLogger(__name__)

PROGRESS_SECONDS = 10.0
STUCK_SECONDS = 300.0  # A loop that has not come round for this long is stuck.
LATENCIES = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300, 3600)

MOST_CLASSES = 200  # that have a series of their own
OTHER_CLASSES = ""  # No class has an empty name.
SAMPLE = 128  # events of a batch, which stand for all of it in the histograms and the coverage
CONFIDENCES = (0.2, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
NOVELTIES = (0.25, 0.5, 0.75, 0.9, 0.95, 0.99)


def merged_kinds(tally: Tally) -> str:
    reused = f", {tally.reused:,} of them with other content" if tally.reused else ""
    corrected = f"{tally.corrected:,} corrected{reused}"
    return f"{tally.repeated:,} repeated, {corrected}, {tally.overruled:,} overruled"


def count_classes(spec: Spec, tables: Tables) -> int:
    """Count tags as classes, but for those of scopes: that would take a pass over all of them."""
    return len(tables.labels if spec.scope else spec.by_name(tables.classes))


class Monitor:
    """Every series has the labels `role` and `model`."""

    def __init__(self, role: str, model: str, *, logs_progress: bool = True) -> None:
        self.role, self.model = role, model
        self.registry = CollectorRegistry()
        self.events = self.foreign = self.refused = self.lag = 0
        self._labels = {"role": role, "model": model}
        self._verb = {"learner": "read", "scorer": "scored"}[role]
        self.logs_progress = logs_progress
        self._progress = Throttle(PROGRESS_SECONDS if logs_progress else float("inf"))
        self._problems = ThrottledLog(PROGRESS_SECONDS)
        self._progress.due()
        self._beat = self._reported_at = time.monotonic()
        self._reported = 0
        self._failing = True
        self._complained = False
        self._tally = Tally()
        self.waiting: str | None = None  # why the worker cannot start on its topic yet

        ProcessCollector(registry=self.registry)
        self._events = self._counter("events", "Records consumed").labels(**self._labels)
        retries = self._counter("retries", "Steps cut short by a server")
        self._retries = retries.labels(**self._labels)
        self._dead_letters = self._counter("dead_letters", "Records refused", "reason")
        for reason in Reason:
            self._dead_letters.labels(**self._labels, reason=reason)
        self._latency = Histogram(
            "stream_nb_latency_seconds",
            "Age of each batch's first record when the batch was done",
            list(self._labels),
            registry=self.registry,
            buckets=LATENCIES,
        ).labels(**self._labels)
        self._model = dict.fromkeys(("version", "classes", "budget", "pruned"), 0)
        self._tables: Tables | None = None  # Their sizes are summed only when they are asked for.
        self.gauge("lag_records", "Records unread in this worker's partitions", lambda: self.lag)
        self.gauge("ready", "1 while the worker can do its job", lambda: self.unready() is None)
        self.gauge("model_version", "Writes to the model", lambda: self._model["version"])
        self.gauge("model_classes", "Classes learned", lambda: self._model["classes"])
        self.gauge(
            "model_counts", "Stored counts", lambda: self._tables.size if self._tables else 0
        )
        self.gauge("model_scopes", "Scopes that have a class", self._count_scopes)
        self.gauge("model_budget", "Most stored counts allowed", lambda: self._model["budget"])
        self.gauge("model_pruned", "Stored counts pruned so far", lambda: self._model["pruned"])

    def gauge(self, name: str, description: str, read: Callable[[], float]) -> None:
        gauge = Gauge(f"stream_nb_{name}", description, list(self._labels), registry=self.registry)
        gauge.labels(**self._labels).set_function(read)

    def follow(self, tally: Tally) -> None:
        """Show what a learner's labels turn out to be, which reveals an id that is not unique."""
        self._tally = tally
        self.gauge("repeated_labels", "Labels that said what was known", lambda: tally.repeated)
        self.gauge("corrected_labels", "Labels that changed an event", lambda: tally.corrected)
        self.gauge("reused_ids", "Corrections that gave an id other content", lambda: tally.reused)
        self.gauge("overruled_labels", "Labels outranked by others", lambda: tally.overruled)

    def consumed(self, records: Sequence[Record], foreign: int = 0) -> None:
        """The log leaves out the `foreign` ones, which are other shards'."""
        if records:
            self.events += len(records) - foreign
            self.foreign += foreign
            self._events.inc(len(records))
            if records[0].timestamp > 0:  # A producer may leave it out.
                self._latency.observe(max(time.time() - records[0].timestamp / 1000, 0))

    def dead_letter(self, reason: Reason) -> None:
        self.refused += 1
        self._dead_letters.labels(**self._labels, reason=reason).inc()

    def note(self, replica: Replica, lag: int) -> None:
        self.lag, self._tables = lag, replica.tables
        self._model = {
            "version": replica.version,
            "classes": count_classes(replica.spec, replica.tables),
            "budget": replica.spec.budget,
            "pruned": replica.meta.pruned,
        }

    def stepped(self, *, in_doubt: bool = False) -> None:
        self._beat, self._failing = time.monotonic(), in_doubt
        if self._complained and not in_doubt:
            self._complained = False
            log.info("the servers answer again")
        if self._progress.due() and self.events > self._reported:
            self.report()

    def failed(self, error: StreamNBError) -> None:
        self._beat, self._failing = time.monotonic(), True
        self._retries.inc()
        self._complained |= self._problems.warn(error, "trying again")

    def report(self) -> None:
        rate = (self.events - self._reported) / (time.monotonic() - self._reported_at)
        self._reported, self._reported_at = self.events, time.monotonic()
        line = (
            f"{self._verb} {counted(self.events)} ({rate:,.0f}/s), {self.refused:,} refused, "
            f"lag {self.lag:,}, {counted(self._model['classes'], 'class')}, "
            f"version {self._model['version']}"
        )
        if self._tally.merged:
            line += f"; {self._tally.merged:,} had a known id ({merged_kinds(self._tally)})"
        log.info(line)

    def stuck(self) -> str | None:
        silent = time.monotonic() - self._beat
        return f"the loop has not come round for {silent:.0f} s" if silent > STUCK_SECONDS else None

    def unready(self) -> str | None:
        return "waiting for a server" if self._failing else self.waiting or self.stuck()

    def _count_scopes(self) -> int:
        return int(np.count_nonzero(self._tables.widths[1:])) if self._tables else 0

    def _counter(self, name: str, description: str, *more: str) -> Counter:
        labels = [*self._labels, *more]
        return Counter(f"stream_nb_{name}", description, labels, registry=self.registry)


class BatchHistogram:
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


class TagQuality:
    """A learner's live F1, over all tags and for the commonest. It shows nothing for classes."""

    def __init__(self, monitor: Monitor) -> None:
        self._labels = {"role": monitor.role, "model": monitor.model}
        self.quality: Quality | None = None
        monitor.registry.register(self)

    def collect(self) -> Iterator[Metric]:
        quality, names, values = self.quality, list(self._labels), list(self._labels.values())
        if not (quality and quality.is_enough and quality.micro_f1 is not None):
            return
        for kind, f1 in ("micro", quality.micro_f1), ("macro", quality.macro_f1):
            family = GaugeMetricFamily(f"stream_nb_live_{kind}_f1", "Of recent tags", labels=names)
            family.add_metric(values, f1)
            yield family
        family = GaugeMetricFamily("stream_nb_live_f1", "Of one tag", labels=[*names, "class"])
        for tag, each in sorted(quality.classes.items(), key=lambda c: -c[1].events)[:MOST_CLASSES]:
            family.add_metric([*values, tag], each.f1)
        yield family


class Drift:
    """What a scorer's predictions look like, which shows trouble before any label does."""

    def __init__(self, monitor: Monitor) -> None:
        self._labels = {"role": monitor.role, "model": monitor.model}
        self._classes = {OTHER_CLASSES: 0}
        self._abstentions = 0
        self._fields: dict[str, float] = {}
        self._calibrated = math.nan
        self._confidence = BatchHistogram("stream_nb_confidence", "Of predictions", CONFIDENCES)
        self._novelty = BatchHistogram("stream_nb_novelty", "Of scored events", NOVELTIES)
        monitor.gauge("calibrated", "1 while confidence is calibrated", lambda: self._calibrated)
        monitor.registry.register(self)

    def note(self, predictor: Predictor) -> None:
        self._calibrated = float(predictor.calibration is not None)
        self._fields = {name: self._fields.get(name, 0) for name in predictor.spec.fields}

    def observe(self, spec: Spec, events: Events, predictions: Predictions) -> None:
        names = predictions.labels
        if tagged := predictions.tags:
            names = [tag for tags in tagged for tag in ([None] if tags is None else tags)]
        labels = collections.Counter(names)
        self._abstentions += labels.pop(None, 0)
        if spec.scope:  # Its classes are tenants' own, and may be very many.
            labels = collections.Counter({OTHER_CLASSES: labels.total()})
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


@contextmanager
def serving(monitor: Monitor, host: str, port: int) -> Iterator[None]:
    """Serve `/metrics`, `/healthz` and `/readyz`."""
    checks = {"/healthz": monitor.stuck, "/readyz": monitor.unready}

    class Handler(MetricsHandler):
        registry = monitor.registry
        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path == "/metrics":
                super().do_GET()
            elif path in checks:
                problem = checks[path]()
                self.send_response(503 if problem else 200)
                self.send_header("Content-Type", "text/plain; charset=utf-8")
                self.end_headers()
                self.wfile.write(f"{problem or 'ok'}\n".encode())
            else:
                self.send_error(404)

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

        def handle_error(self, request: Any, client_address: Any) -> None:
            if not isinstance(sys.exception(), ConnectionError):  # as when a probe gives up
                super().handle_error(request, client_address)

    try:
        server = Server((host, port), Handler)
    except OSError as error:
        raise StreamNBError(f"cannot serve metrics on {host}:{port}: {error.strerror}") from None
    with server:
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
