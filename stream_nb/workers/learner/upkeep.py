"""What a learner does between batches."""

import logging
import math
import time
from datetime import timedelta

from stream_nb.analysis.overview import Held
from stream_nb.learning import ledger, live_quality
from stream_nb.learning.trainer import Trainer
from stream_nb.store.protocol import LEDGER, WAITING
from stream_nb.transport import protocol
from stream_nb.workers.learner.positions import PositionKeeper
from stream_nb.workers.monitor import Every, Monitor

log = logging.getLogger(__name__)

REFIT_SHARE = 0.02  # of unfitted events, past which spare time goes to a new fit
REFIT_SECONDS = 60.0  # after which any new event will do
FITTING_TIME = 0.03  # the share of a busy learner's time that may go to fitting
WARNING_SECONDS = 6 * 3600.0  # between two warnings of a full ledger


class Upkeep:
    def __init__(self, trainer: Trainer, positions: PositionKeeper, monitor: Monitor) -> None:
        self._trainer, self._positions = trainer, positions
        self._fitted_at, self._fit_seconds = time.monotonic(), 0.1
        self._backlog: protocol.Positions | None = None
        self._accuracy, self._waiting = math.nan, 0
        self._measuring, self._backlog_check = Every(10.0), Every(1.0)
        self._warned_at = -math.inf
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
            self._warn_if_ledger_is_full()
        return not done

    def finish(self) -> None:
        self._tidy()
        if self._trainer.calibrator.unfitted:
            self._calibrate()
        self._mark_if_caught_up()
        self._warn_if_ledger_is_full()

    def _tidy(self) -> bool:
        return self._trainer.tidy(lambda: self._positions.behind(self._positions.ends()))

    def _fit_is_due(self, idle: bool) -> bool:
        replica = self._trainer.replica
        since = time.monotonic() - self._fitted_at
        if since < self._fit_seconds / (0.5 if idle else FITTING_TIME):
            return False
        if replica.calibration and not replica.predictor().calibration:  # The settings changed.
            return True
        return self._trainer.unfitted_share > (0 if since > REFIT_SECONDS else REFIT_SHARE)

    def _calibrate(self) -> None:
        started = time.monotonic()
        self._trainer.calibrate()
        self._fitted_at = time.monotonic()
        self._fit_seconds = self._fitted_at - started

    def _warn_if_ledger_is_full(self) -> None:
        store, spec = self._trainer.store, self._trainer.reader.spec
        if time.monotonic() - self._warned_at > WARNING_SECONDS and ledger.is_full(store, spec):
            self._warned_at, held = time.monotonic(), Held.on(store, LEDGER)
            log.warning(
                f"the ledger is full, and holds only the {held.events:,} events learned in the "
                f"last {timedelta(seconds=round(held.seconds))}, not {spec.corrections}. An older "
                "event that is sent again counts twice, and a longer replay can count twice in "
                f"full; raise `corrections_mb` (now {spec.corrections_mb:g}) to hold more"
            )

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
