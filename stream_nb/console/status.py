"""Ask the store and Kafka how things stand in the background, so that no request waits for them."""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from itertools import islice
from operator import attrgetter
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from stream_nb.api.overview import Overview
from stream_nb.console import fence
from stream_nb.errors import StreamNBError, Unavailable
from stream_nb.model.classes import MOST_DOUBTS
from stream_nb.model.fit.examples import LEAST_TRIALS
from stream_nb.spelling import near_pairs
from stream_nb.store.replica import Replica
from stream_nb.workers.follower import Follower

log = logging.getLogger(__name__)

POLL_SECONDS = 1.0
REREAD_SECONDS = 10.0  # Remembered events change with no new version.
TRUSTED_SECONDS = 6.0  # An answer from Kafka that is older says nothing of the lag.
WATCHED_SCOPES, WATCHED_SECONDS = 100, 5.0  # since a page last asked
NAMING_CLASSES = "relabel", "prior", "fallback"

Ends = Callable[[Sequence[str]], Mapping[str, int]]
HISTORY, RECENT = 60, 5  # polls whose rates are shown, and those that make the current rate


class Status(Struct, kw_only=True):
    model: str
    store: str
    alias: str | None = None  # the name that led to the model, if it is not its own
    overview: Overview | None = None  # None until a model has been seen, and any scope chosen
    has_scopes: bool = False
    scope: str | None = None  # that all of this is about
    is_pinned: bool = False  # The server shows no other.
    epoch: str = ""  # With the version, it tells one state of the model from every other.
    store_answers: bool = True
    problem: str | None = None  # why the replica is not being refreshed
    fault: str | None = None  # why the model cannot be read, though the store answers
    age: float = 0.0  # seconds since the replica was known to be current
    rate: float | None = None  # events learned a second
    history: list[float] = []  # of the rate, oldest first
    lag_problem: str | None = None
    review_topic: str | None = None
    labels_topic: str | None = None
    is_local: bool = False  # Those two are files, and this process learns.
    has_scorers: bool = False
    alike: list[tuple[str, str]] = []  # classes whose names look like slips for each other
    calibrates_at: int = LEAST_TRIALS  # labels


class StatusPoller:
    """Each server has a thread of its own, so one that hangs holds up nothing else.

    Of a model with scopes, it follows only those that a page has lately asked about.
    """

    def __init__(self, follower: Follower, ends: Ends) -> None:
        self._follower, self._ask_ends = follower, ends
        self._name = follower.store.route.alias or follower.store.name
        self._whole = _Watch(follower, None)
        self._watches = dict[str | None, _Watch]()
        self._ends: tuple[Mapping[str, int], float] = {}, -math.inf
        self._lag_problem: str | None = None
        self._stop, self._watching = threading.Event(), threading.Lock()
        with follower.predictor():  # At start, a spec that does not fit the model is an error.
            pass
        self._poll_store()
        for poll in (self._poll_store, self._poll_kafka):
            threading.Thread(target=self._repeat, args=[poll], daemon=True).start()

    def status(self, scope: str | None = None) -> Status:
        """Only the first call about a scope asks the store."""
        follower, (ends, answered_at) = self._follower, self._ends
        if (replica := follower.replica) and scope:
            fence.check(replica.spec, scope)
        watch = self._watch(scope) if scope else self._whole
        status = replace(watch.status, problem=follower.problem, age=follower.age, scope=scope)
        status.has_scopes = bool(replica and replica.spec.scope)
        status.alias = self._name if self._name != status.model else None
        if not follower.replica and follower.store_answers:
            status.fault = status.problem
        status.problem = status.problem and fence.told(status.problem, scope)
        status.fault = status.fault and fence.told(status.fault, scope)
        if status.overview and status.overview.topics:
            if time.monotonic() - answered_at < TRUSTED_SECONDS:
                status.overview = replace(status.overview)
                status.overview.measure_lag(ends)
            else:
                status.lag_problem = self._lag_problem or "Kafka has not answered yet"
        return status

    def close(self) -> None:
        self._stop.set()

    def _repeat(self, poll: Callable[[], None]) -> None:
        while not self._stop.wait(POLL_SECONDS):
            try:
                poll()
            except Exception as error:  # The page would otherwise freeze and still say "live".
                log.warning("the console's figures were not refreshed: %r", error)

    def _watch(self, scope: str) -> "_Watch":
        if not (watch := self._watches.get(scope)):
            watch = _Watch(self._follower, scope)
            watch.status.store_answers = self._whole.status.store_answers
            if watch.status.store_answers:
                watch.poll()
        watch.asked_at = time.monotonic()
        with self._watching:
            self._watches[scope] = watch
        return watch

    def _poll_store(self) -> None:
        with self._watching:
            latest = sorted(self._watches.values(), key=attrgetter("asked_at"))[-WATCHED_SCOPES:]
            watched = [
                each for each in latest if time.monotonic() - each.asked_at < WATCHED_SECONDS
            ]
            self._watches = {each.scope: each for each in watched}
        for watch in (self._whole, *watched):
            watch.poll()

    def _poll_kafka(self) -> None:
        if (overview := self._whole.status.overview) and overview.topics:
            try:
                self._ends = self._ask_ends(overview.topics), time.monotonic()
                self._lag_problem = None
            except StreamNBError as error:
                self._ends, self._lag_problem = ({}, -math.inf), str(error)


class _Watch:
    """What the store last said of the model, or of one of its scopes."""

    def __init__(self, follower: Follower, scope: str | None) -> None:
        self._follower, self.scope = follower, scope
        self.status = Status(model=follower.store.name, store=follower.store.address)
        self.asked_at = self._read_at = -math.inf
        self._pace, self._epoch, self._alike = Pace(), "", lru_cache(1)(_alike)

    def poll(self) -> None:
        store, replica = self._follower.store, self._follower.replica
        try:
            if self._follower.problem:
                store.tables()  # Tells a store that is away from one that has no model.
            overview = self._overview(replica) if replica else None
        except Unavailable:
            self.status = replace(self.status, store_answers=False, fault=None, rate=None)
            return
        except StreamNBError as error:
            self.status = replace(self.status, store_answers=True, fault=str(error), rate=None)
            return
        if overview:
            self._pace.note(overview, time.monotonic())
        self.status = Status(
            model=store.name,
            store=store.address,
            overview=overview,
            epoch=self._epoch,
            rate=self._pace.rate,
            history=self._pace.history,
            alike=self._alike(frozenset(overview.classes)) if overview else [],
        )

    def _overview(self, replica: Replica) -> Overview | None:
        if replica.spec.scope and not self.scope:
            return None
        if (held := self.status.overview) and replica.epoch == self._epoch:
            if self._follower.problem:  # What the store holds now may be another model, or none.
                return held
            is_recent = time.monotonic() - self._read_at < REREAD_SECONDS
            if held.version == replica.version and is_recent:
                return held
        with self._follower.predictor() as predictor:
            spec = predictor.spec if predictor else None
        overview = Overview.of(self._follower.store, replica, spec, self.scope)
        if replica.epoch != self._epoch:
            self._pace, self._epoch = Pace(), replica.epoch
        self._read_at = time.monotonic()
        return _fenced(overview) if self.scope else overview


def _fenced(overview: Overview) -> Overview:
    """Leave out the topics and settings that all scopes share, where they might name another's."""
    spec = {key: value for key, value in overview.spec.items() if key not in NAMING_CLASSES}
    thresholds = overview.spec.get("thresholds", {})
    spec["thresholds"] = {name: thresholds[name] for name in overview.classes if name in thresholds}
    return replace(overview, spec=spec, offsets={})


def _alike(classes: frozenset[str]) -> list[tuple[str, str]]:
    return list(islice(near_pairs(sorted(classes)), MOST_DOUBTS))


class _Interval(NamedTuple):
    events: int
    seconds: float


class Pace:
    """How fast a model is learning, from what successive overviews say."""

    def __init__(self) -> None:
        self._last: tuple[Overview, float] | None = None
        self._steps: deque[_Interval] = deque(maxlen=HISTORY)

    def note(self, overview: Overview, at: float) -> None:
        if self._last:
            before, then = self._last
            self._steps.append(_Interval(_learned(before, overview), at - then))
        self._last = overview, at

    @property
    def rate(self) -> float | None:
        """Events a second, over the last few steps."""
        recent = list(self._steps)[-RECENT:]
        return sum(s.events for s in recent) / sum(s.seconds for s in recent) if recent else None

    @property
    def history(self) -> list[float]:
        return [step.events / step.seconds for step in self._steps]


def _learned(before: Overview, after: Overview) -> int:
    """A window can hold the total still while offsets move, and a file moves no offsets."""
    read = sum(after.offsets.get(name, offset) - offset for name, offset in before.offsets.items())
    return max(read, after.events - before.events, 0)
