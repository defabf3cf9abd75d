"""What a learner does between batches."""

import math
import time

from stream_nb.learning import live_quality
from stream_nb.learning.trainer import Trainer
from stream_nb.store.protocol import WAITING
from stream_nb.transport import protocol
from stream_nb.workers.monitor import Every, Monitor
from stream_nb.workers.positions import Positions

REFIT_AFTER = 0.02  # new events, as a share of the model's
REFIT_SECONDS = 60.0  # after which any new event will do
FITTING_TIME = 0.03  # the share of a busy learner's time that may go to fitting


class Upkeep:
    def __init__(self, trainer: Trainer, positions: Positions, monitor: Monitor) -> None:
        self._trainer, self._positions = trainer, positions
        self._fitted_at, self._fit_seconds = time.monotonic(), 0.1
        self._backlog: protocol.Positions | None = None
        self._accuracy, self._waiting = math.nan, 0
        self._measuring, self._backlog_check = Every(10.0), Every(1.0)
        monitor.gauge("live_accuracy", "Share of recent labels predicted", lambda: self._accuracy)
        monitor.gauge("waiting_labels", "Labels waiting for their events", lambda: self._waiting)

    def step(self, *, idle: bool) -> bool:
        """Tell whether there is more to do at once."""
        done = self._tidy()
        if self._fit_is_due(idle):
            self._calibrate()
        if self._backlog_check.due():
            self._mark_if_caught_up()
        if self._measuring.due():
            quality = live_quality.recent(self._trainer.store)
            self._accuracy = quality.accuracy if quality else math.nan
            self._waiting = self._trainer.store.size(WAITING)
        return not done

    def finish(self) -> None:
        self._tidy()
        if self._trainer.calibrator.unfitted:
            self._calibrate()
        self._mark_if_caught_up()

    def _tidy(self) -> bool:
        return self._trainer.tidy(lambda: self._positions.behind(self._positions.ends()))

    def _fit_is_due(self, idle: bool) -> bool:
        replica, new = self._trainer.replica, self._trainer.calibrator.unfitted
        since = time.monotonic() - self._fitted_at
        if since < self._fit_seconds / (0.5 if idle else FITTING_TIME):
            return False
        if replica.calibration and not replica.predictor().calibration:  # The settings changed.
            return True
        return new > (
            0 if since > REFIT_SECONDS else REFIT_AFTER * sum(replica.tables.classes.values())
        )

    def _calibrate(self) -> None:
        started = time.monotonic()
        self._trainer.calibrate()
        self._fitted_at = time.monotonic()
        self._fit_seconds = self._fitted_at - started

    def _mark_if_caught_up(self) -> None:
        """Mark the model once it has learned the backlog that this learner first saw."""
        replica = self._trainer.replica
        if replica.is_caught_up:
            self._backlog = None
            return
        ends = self._positions.ends()
        first = ends if self._backlog is None else self._backlog
        # A topic that was recreated or cut short may never reach the ends that it first had.
        self._backlog = {name: min(end, ends.get(name, 0)) for name, end in first.items()}
        if self._positions.reached(self._backlog):
            self._trainer.mark_caught_up()
