"""Keep a replica current in the background, so that scoring never waits for the store."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from stream_nb.counts.scopes import unqualified
from stream_nb.errors import NoModel, StreamNBError, Unavailable
from stream_nb.learning.fitter import own_fit
from stream_nb.model.predictor import Predictor
from stream_nb.pacing import Throttle, ThrottledLog, TimeBudget
from stream_nb.spec import Overrides, Spec
from stream_nb.store.protocol import Store
from stream_nb.store.replica import Replica

log = logging.getLogger(__name__)

REFRESH_SECONDS = 0.1
RETRY_SECONDS = 0.5
STEP_PAUSE_SECONDS = 0.01
FITTING_TIME = 0.05  # the share of the time that a reader with its own fit may spend on refitting


class Follower:
    """When the store is away, or its model vanishes, the last good replica stays in use.

    A model made anew takes over only when it has caught up with its topic. When an alias moves,
    the model that it names is loaded beside the one in use, and then takes over with its `store`.
    """

    def __init__(self, store: Store, overrides: Overrides) -> None:
        self.store = self._first = store
        self._siblings: dict[str, Store] = {}  # the other models that the name has led to
        self._follows_alias = bool(store.route.alias)
        self.replica: Replica | None = None
        self.problem: str | None = None  # why the replica is not being refreshed
        self.store_answers = True
        self._overrides = overrides
        self._specs: tuple[Spec, Spec] | None = None  # the stored one, and ours on top of it
        self._refreshed_at = time.monotonic()
        self._problems = ThrottledLog(30.0)
        self._stop, self._refreshing = threading.Event(), threading.Lock()
        try:
            self._refresh()
        except NoModel as error:
            self._note(error)
        self._thread = threading.Thread(target=self._follow, daemon=True)
        self._thread.start()

    @property
    def age(self) -> float:
        """Seconds since the replica was last known to be current."""
        return time.monotonic() - self._refreshed_at

    @property
    def largest_class(self) -> tuple[str | None, str | None]:
        """Its name, and any scope."""
        if (replica := self.replica) is None:
            return None, None
        with replica.lock:
            classes = replica.spec.by_name(replica.tables.classes)
            name = max(classes, key=classes.__getitem__, default=None)
        if name and replica.spec.scope:
            scope, own = unqualified(name)
            return own, scope
        return name, None

    @contextmanager
    def predictor(self, replica: Replica | None = None) -> Iterator[Predictor | None]:
        """Lock the current replica, or the one given. Yield None until a model has been seen."""
        if not self._thread.is_alive():
            raise StreamNBError("the replica is no longer being refreshed")
        if (replica := replica or self.replica) is None:
            yield None
            return
        with replica.lock:
            yield replica.predictor(self._spec(replica))

    def refresh(self) -> None:
        """Catch up with the store now. A failure is noted in `problem`."""
        with self._refreshing:
            try:
                self._refresh()
            except StreamNBError as error:
                self._note(error)

    def close(self) -> None:
        self._stop.set()
        self._thread.join(1.0)
        for store in list(self._siblings.values()):
            store.close()

    def store_of(self, model: str) -> Store:
        """Give the store of a model that is or was in use."""
        return self._siblings.get(model, self._first)

    def _spec(self, replica: Replica) -> Spec:
        specs, overrides = self._specs, self._overrides
        if not specs or specs[0] is not replica.spec:
            if self._follows_alias:  # The model may count otherwise than the options say.
                overrides, unfit = overrides.fitting(replica.spec)
                if unfit:
                    names = ", ".join(f"`{key}`" for key in unfit)
                    log.warning("%s is read with its own %s", replica.name, names)
            self._specs = specs = replica.spec, overrides.over(replica.spec)
        return specs[1]

    def _prepare(self, store: Store, replica: Replica) -> None:
        """Do what is slow before a replica takes over."""
        spec = self._spec(replica)
        spec.load()
        for _ in own_fit(store, replica, spec):
            pass

    def _follow(self) -> None:
        fitting = TimeBudget(FITTING_TIME, clock=time.thread_time)
        while not self._stop.wait(RETRY_SECONDS if self.problem else REFRESH_SECONDS):
            self.refresh()
            if fitting.is_due:
                with fitting.spending():
                    self._refit()

    def _refit(self) -> None:
        """The last fit stays in use meanwhile. Each pause lets predictions have the replica."""
        store, replica, refreshing = self.store, self.replica, Throttle(REFRESH_SECONDS)
        with suppress(StreamNBError):  # The next refresh reports it.
            if replica and not self.problem:
                for _ in own_fit(store, replica, self._spec(replica)):
                    if self._stop.wait(STEP_PAUSE_SECONDS) or self.replica is not replica:
                        return
                    if refreshing.due():
                        self.refresh()

    def _note(self, error: StreamNBError) -> None:
        self.problem = str(error).rstrip(".")
        self.store_answers = not isinstance(error, Unavailable | NoModel)
        if self.replica:
            self._problems.warn(error, f"scoring from a replica {self.age:.0f} s old")
        elif isinstance(error, NoModel):
            self.problem += "; a learner creates it"

    def _refresh(self) -> None:
        """Follow any alias. If its model cannot take over yet, keep the old one current."""
        was_stale = self.problem and self.replica
        try:
            if (name := self._first.route.target()) != self.store.name:
                self._switch_to(name)
        except StreamNBError as error:
            self._catch_up()
            raise StreamNBError(f"staying with {self.store.name}, since {error}") from None
        self._catch_up()
        if was_stale and self.replica:
            log.info("the replica is current again, at version %d", self.replica.version)
        self.problem, self.store_answers = None, True

    def _switch_to(self, name: str) -> None:
        if name != self._first.name and name not in self._siblings:
            self._siblings[name] = self._first.route.open(name)
        old, new = self.store, self.store_of(name)
        fresh = new.replica()
        # A model that an alias names was promoted on purpose, even if it is behind its topic. A
        # name that leads to its own model again may only mean that Redis has lost the alias.
        is_promoted = new.route.alias and len(fresh.tables.labels) >= 2
        if self.replica and not is_promoted and (reason := _why_not_ready(fresh)):
            raise StreamNBError(f"{name} {reason}")
        self._follows_alias = True
        self._prepare(new, fresh)
        self.store, self.replica = new, fresh
        old.release()
        log.info(
            f"switched from {old.name} to {name}, epoch {fresh.epoch}, version {fresh.version}"
        )

    def _catch_up(self) -> None:
        held, fresh = self.replica, self.store.replica()
        if held and held.epoch != fresh.epoch:
            if len(held.tables.labels) >= 2 and (reason := _why_not_ready(fresh)):
                raise StreamNBError(f"the model was made anew, and {reason}")
        elif not held:
            self._spec(fresh).check_classes(fresh.spec, fresh.tables.classes)
        if fresh is not held:
            self._prepare(self.store, fresh)
        self.replica, self._refreshed_at = fresh, time.monotonic()
        if held and held.epoch != fresh.epoch:
            log.warning(
                f"the model was replaced; scoring with epoch {fresh.epoch} at version "
                f"{fresh.version}, in place of epoch {held.epoch} at version {held.version}"
            )


def _why_not_ready(replica: Replica) -> str | None:
    if len(replica.tables.labels) < 2:
        return "does not know two classes yet"
    return None if replica.meta.is_caught_up else "has not caught up with its topic"
