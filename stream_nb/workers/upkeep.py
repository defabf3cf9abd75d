"""What a learner does between batches."""

import logging
import math
from contextlib import suppress

from stream_nb.errors import Conflict
from stream_nb.learning import ledger, quality, remembered
from stream_nb.learning.fitter import Load
from stream_nb.learning.trainer import Trainer
from stream_nb.pacing import Throttle
from stream_nb.spelling import counted
from stream_nb.store.schema import WAITING
from stream_nb.transport import protocol
from stream_nb.workers.monitor import Monitor, TagQuality
from stream_nb.workers.positions import PositionKeeper

log = logging.getLogger(__name__)


NEARLY_FULL, WARNING_SECONDS = 0.8, 6 * 3600.0  # of the ledger; between two warnings of that


class Upkeep:
    def __init__(self, trainer: Trainer, positions: PositionKeeper, monitor: Monitor) -> None:
        self._trainer, self._positions, self._monitor = trainer, positions, monitor
        self._backlog: protocol.Positions | None = None
        self._accuracy = self._abstained = math.nan
        self._waiting, self._fill, self._overruled = 0, 0.0, 0
        self._measuring, self._each_second = Throttle(10.0), Throttle(1.0)
        self._warning = Throttle(WARNING_SECONDS)
        monitor.gauge("live_accuracy", "Share of recent labels predicted", lambda: self._accuracy)
        monitor.gauge("live_abstained", "Share of those abstained on", lambda: self._abstained)
        monitor.gauge("waiting_labels", "Labels waiting for their events", lambda: self._waiting)
        monitor.gauge("ledger_fill_ratio", "Promised entries, over their cap", lambda: self._fill)
        monitor.follow(trainer.tally)
        self._tags = TagQuality(monitor)

    def step(self, load: Load) -> bool:
        """Tell whether there is more to do at once."""
        is_tidy = self._tidy()
        self._trainer.fitter.step(load)
        if self._each_second.due():
            self._mark_if_caught_up()
            self._forget_scored_events()
        if self._measuring.due():
            self.measure()
        return not is_tidy

    def finish(self) -> None:
        self._tidy()
        self._trainer.fitter.settle(describes=True)
        self._mark_if_caught_up()
        self.measure()

    def measure(self) -> None:
        trainer, store = self._trainer, self._trainer.store
        with suppress(Conflict), trainer.writer.reading():
            figures, _ = quality.current(store)
            self._accuracy = self._abstained = math.nan
            self._tags.quality = figures
            if figures and figures.is_enough:
                self._accuracy = figures.accuracy
                self._abstained = figures.abstained / figures.events
            self._waiting = store.size(WAITING)
            self._fill = ledger.usage(store, trainer.replica, trainer.clock()).fill
        if self._fill > NEARLY_FULL and self._warning.due():
            remedy = ledger.remedy(trainer.replica.spec, ledger.tighter_cap(trainer.replica))
            log.warning(f"the ledger is {self._fill:.0%} full; learning waits at 100%. {remedy}")
        if self._monitor.logs_progress and (news := trainer.tally.rows_overruled - self._overruled):
            self._overruled += news
            log.info(
                f"later corrections or a higher authority overruled {counted(news, 'row')} of a "
                "file. Rows undo corrections only if they are fed with --overrule"
            )

    def _tidy(self) -> bool:
        return self._trainer.tidy(lambda: self._positions.behind(self._positions.ends()))

    def _forget_scored_events(self) -> None:
        """Scorers drop old ones as they add others, which they may have stopped doing."""
        store, now = self._trainer.store, self._trainer.clock()
        held = store.remembered.usage()
        limits = remembered.retention(self._trainer.replica.spec, now)
        if held.oldest is not None and (
            held.oldest < limits.oldest or held.bytes > limits.most_bytes
        ):
            store.remembered.put({}, limits)

    def _mark_if_caught_up(self) -> None:
        """Mark the model once it has learned the backlog that this learner first saw."""
        replica = self._trainer.replica
        if replica.meta.is_caught_up:
            self._backlog = None
            return
        ends = self._positions.ends()
        first = ends if self._backlog is None else self._backlog
        # A topic that was recreated or cut short may never reach the ends that it first had.
        self._backlog = {name: min(end, ends.get(name, 0)) for name, end in first.items()}
        if self._positions.reached(self._backlog):
            self._trainer.mark_caught_up()
