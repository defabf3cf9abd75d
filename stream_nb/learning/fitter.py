"""When a model is fitted, and by whom.

A fit is *behind* once any count has changed. It is *outgrown* when the model has doubled, halved or
changed its classes, and *broken* when it no longer does on a few hundred sampled events as it did,
or when many of the labels that it was fitted to have been corrected.

| Who | Fits |
|---|---|
| A Kafka learner | Between batches, in a share of its time that depends on the above (`step`) |
| The library | While its caller waits, so only when enough has changed (`patience`, `review`) |
| `train`, `save`, a learner that exits | Whenever the fit is behind (`settle`) |
| A reader | For itself, if the stored fit is for other settings or of an older kind (`own_fit`) |
"""

import math
import time
from collections import Counter, deque
from collections.abc import Generator, Iterator, Mapping
from contextlib import suppress
from enum import Enum
from functools import partial
from itertools import chain
from typing import TypeVar, cast

import numpy as np

from stream_nb.errors import Conflict
from stream_nb.learning import quality, sample
from stream_nb.learning.writer import Writer
from stream_nb.model.fit.calibration import Fit, Trials
from stream_nb.model.fit.examples import LEAST_TRIALS
from stream_nb.model.fit.fitting import CHECKED, fit, still_works
from stream_nb.pacing import TimeBudget
from stream_nb.spec import Spec
from stream_nb.store.protocol import Commit, Store
from stream_nb.store.replica import Replica

T = TypeVar("T")


class Load(Enum):
    """What a learner's poll found."""

    IDLE, TRICKLE, BACKLOG = range(3)


BEHIND_TIME = {Load.IDLE: 0.25, Load.TRICKLE: 0.02, Load.BACKLOG: 0.01}
OUTGROWN_TIME = {Load.IDLE: 0.25, Load.TRICKLE: 0.25, Load.BACKLOG: 0.03}
BROKEN_TIME = {Load.IDLE: 0.5, Load.TRICKLE: 0.5, Load.BACKLOG: 0.1}
LONGEST_STEP = 0.25  # seconds for which a fit may keep labels waiting
LONGEST_PAUSE = 25.0  # seconds between two steps of a fit, however slow the first was
# Changes, as a share of the model's events, after which:
CHECK_SHARE, LEAST_CHECKED = 0.1, 500  # the fit is checked;
BEHIND_SHARE, OUTGROWN_SHARE = 0.5, 0.1  # a caller waits for a new one, though it is not broken.
NEW_FOR_A_CHANGE = 3  # events, towards a check: growth seldom breaks a fit
SLACK = 0.05  # in the mix of classes, for a sample that missed the model's first events
LATEST_TESTS = 2000  # for a variant that is not reversible; older ones describe a weaker model


class Fitter:
    """Any learner may fit, since all read the same sample. The fit that was begun last stays."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._replica: Replica | None = None  # of the fit that is running
        self._steps: Iterator[None] | None = None
        self._begun: tuple[int, Spec | None] = 0, None  # the changes and the spec of the last try
        self._checked = 0, 0  # the changes and the events at the last check
        self._broken: Fit | None = None
        self._budget = TimeBudget(OUTGROWN_TIME[Load.BACKLOG], most=LONGEST_PAUSE)
        self._tests: deque[Trials] = deque()

    def step(self, load: Load) -> None:
        """Do a learner's share of fitting. When idle, go on to measure the model's quality."""
        budget, is_idle = self._budget, load is Load.IDLE
        # While a backlog keeps doubling the model, each fit is broken by the time that it is made.
        is_building = load is Load.BACKLOG and self.is_outgrown
        if self._is_broken and not is_building:
            budget.share = BROKEN_TIME[load]
        else:
            budget.share = (OUTGROWN_TIME if self.is_outgrown else BEHIND_TIME)[load]
        if not budget.is_due:
            return
        with budget.spending():
            if not is_building:
                self._check()
            if not self.is_running and (self.is_behind or (is_idle and self.is_undescribed)):
                self.begin(describes=is_idle)
            self.advance(min(budget.allowance(), LONGEST_STEP))

    def patience(self, waiting: int) -> int:
        """Count the new events that may come before `review` has work to do.

        `waiting` labels are in the counts already, but have not been committed.
        """
        events = self._writer.replica.tables.events
        if events < LEAST_TRIALS and not self.held:
            return LEAST_TRIALS - events
        if self.is_behind and not self.unfitted + waiting:
            return 0
        return min(self._until_refit(events) - waiting, self._until_check(events, waiting))

    def review(self) -> None:
        """Fit now if that is worth a caller's wait."""
        events = self._writer.replica.tables.events
        if self._until_refit(events) > 0:
            self._check()
        if not self.unfitted or self._until_refit(events) <= 0 or self._is_broken:
            self.settle()

    def _until_refit(self, events: int) -> int:
        share = OUTGROWN_SHARE if self.is_outgrown else BEHIND_SHARE
        return int(share * events) + 1 - self.unfitted

    def _until_check(self, events: int, waiting: int = 0) -> int:
        """Count the new events that may come before the fit is checked."""
        changes, held = self._writer.replica.meta.changes, self.held
        then, before = max(self._checked, (changes - self.unfitted, held.events if held else 0))
        unchecked = changes + waiting - then
        new = min(max(events - before, 0), unchecked)
        most = max(int(CHECK_SHARE * events), LEAST_CHECKED)
        return NEW_FOR_A_CHANGE * (most - (unchecked - new)) - new

    def _check(self) -> None:
        """Find out whether the fit is broken, if enough has changed since that was last done."""
        replica, held = self._writer.replica, self.held
        events = replica.tables.events
        if self._until_check(events) > 0:
            return
        self._checked = replica.meta.changes, events
        if not held or self._is_broken or not sample.is_stored(replica.meta):
            return
        changed = (replica.meta.changes - replica.meta.fitted) / max(events, 1)
        revised = changed - abs(events - held.events) / max(events, 1)
        if revised > CHECK_SHARE and not replica.spec.window:
            self._broken = held
            return
        with suppress(Conflict), self._writer.reading(), replica.lock:
            examples = sample.examples(self._writer.store, CHECKED)
            if not still_works(held, replica.spec, replica.tables, examples, changed):
                self._broken = held

    @property
    def _is_broken(self) -> bool:
        return self._broken is not None and self._broken is self.held

    @property
    def is_running(self) -> bool:
        return self._steps is not None

    @property
    def held(self) -> Fit | None:
        """The stored fit, if it is for the stored spec."""
        replica = self._writer.replica
        stored = replica.calibration
        return stored if stored and stored.holds_for(replica.spec) else None

    @property
    def unfitted(self) -> int:
        """Count the changes that came after the last fit was begun."""
        meta = self._writer.replica.meta
        return meta.changes - max(meta.fitted, self._begun[0])

    @property
    def is_behind(self) -> bool:
        """Whether a new fit could differ from the stored one."""
        replica = self._writer.replica
        if not replica.spec.sample:
            return False
        is_untried = self._begun[1] is not replica.spec
        return self.unfitted > 0 or (is_untried and not _serves(self.held, replica.spec))

    @property
    def is_outgrown(self) -> bool:
        """Whether there is no fit, or the model has doubled, halved or changed its classes."""
        held, replica = self.held, self._writer.replica
        if not (held and _serves(held, replica.spec)):
            return True
        if (
            held.classes
            and held.classes.keys() != replica.spec.by_name(replica.tables.classes).keys()
        ):
            return True
        return not held.events / 2 < replica.tables.events < 2 * held.events

    @property
    def is_undescribed(self) -> bool:
        """Whether the model's quality is to be measured on its sample."""
        replica = self._writer.replica
        return sample.is_stored(replica.meta) and quality.is_measuring_due(replica.meta)

    def note_tests(self, trials: Trials | None) -> None:
        """A variant that cannot leave an event out is fitted on its latest tests instead."""
        self._tests += [trials] if trials else []
        while sum(len(test.truth) for test in self._tests) > LATEST_TESTS:
            self._tests.popleft()

    def begin(self, *, describes: bool = False) -> None:
        """Start on a new fit if it could differ, and with `describes` go on to measure it."""
        replica, is_behind = self._writer.replica, self.is_behind
        self._begun, self._replica = (replica.meta.changes, replica.spec), replica
        self._steps = chain(
            self._fit(replica, self._begun[0]) if is_behind else (),
            self._describe(replica) if describes and self.is_undescribed else (),
        )

    def advance(self, seconds: float = math.inf) -> None:
        """Go on for about so long. A fit that a server or a reload cuts short is begun again."""
        steps, deadline = self._steps or iter(()), time.monotonic() + seconds
        begun, is_reloaded = self._begun, self._writer.replica is not self._replica
        self._abandon()
        if is_reloaded:
            self._replica = None
            return
        with suppress(Conflict), self._writer.reading():
            for _ in steps:
                if time.monotonic() >= deadline:
                    self._steps = steps
                    break
            self._begun = begun

    def settle(self, *, describes: bool = False) -> None:
        """Leave the fit that the model's events give, whatever way they came."""
        if self.is_behind:
            self._abandon()
        self.advance()  # A fit that no change has overtaken need not be begun again.
        self.begin(describes=describes)
        self.advance()

    def _abandon(self) -> None:
        if self._steps:
            self._steps, self._begun = None, (0, None)

    def _fit(self, replica: Replica, begun: int) -> Iterator[None]:
        spec, tables = replica.spec, replica.tables
        if not spec.formula.reversible:
            tests = Counter(label for test in self._tests for label in test.truth)
            if self._will_do(tests):
                fitted = Fit.of(spec, Trials.join(self._tests), tables.classes)
                self._writer.commit(partial(_storing, fitted, spec, begun))
            return
        examples, labels = sample.examples(self._writer.store), Counter[str]()
        is_whole = sample.is_whole(replica.meta)
        for example in () if is_whole else examples:
            labels[example.label] += round(example.copies * example.weight)
        if not (is_whole or self._will_do(labels)):
            return
        found = yield from _in_steps(replica, fit(spec, tables, examples))
        if found or is_whole:
            self._writer.commit(partial(_storing, found, spec, begun))

    def _describe(self, replica: Replica) -> Iterator[None]:
        begun, examples = replica.meta.changes, sample.examples(self._writer.store)
        measured = yield from _in_steps(replica, quality.measure_sample(replica, examples))
        self._writer.commit(partial(quality.storing_measured, measured, begun))

    def _will_do(self, labels: Counter[str]) -> bool:
        """Judge trials that cover only the latest events. Until they will do, the old fit stays."""
        classes, held = self._writer.replica.tables.classes, self.held
        least = min(held.trials // 2, LATEST_TESTS // 2) if held and not self.is_outgrown else 0
        is_enough = labels.total() >= max(least, LEAST_TRIALS) and len(classes) > 1
        return is_enough and represents(labels, classes, SLACK)


def _storing(fitted: Fit | None, spec: Spec, begun: int, replica: Replica) -> Commit:
    commit = Commit(replica)
    # A fit is ahead of the model if Redis has lost writes meanwhile.
    is_latest = replica.spec == spec and replica.meta.fitted <= begun <= replica.meta.changes
    if is_latest and (fitted or replica.calibration):
        commit.meta.calibration, commit.meta.fitted = fitted, begun
    return commit


def _serves(fitted: Fit | None, spec: Spec) -> bool:
    """An older release's weights hold only for whole, tidy events, and it noted no `loss`."""
    if not (fitted and fitted.holds_for(spec)):
        return False
    return fitted.loss is not None or not spec.formula.fitted_words


def needs_own_fit(replica: Replica, spec: Spec) -> bool:
    """A reader fits again whenever a learner stores a new fit that does not serve it."""
    stored, (beside, own) = replica.calibration, replica.own_fit
    if not stored or _serves(stored, spec):
        return False
    is_current = beside == stored and (own is None or own.holds_for(spec))
    return not is_current and spec.formula.reversible and sample.is_stored(replica.meta)


def own_fit(store: Store, replica: Replica, spec: Spec) -> Iterator[None]:
    """Make a reader's fit if it needs one, holding the replica's lock a short step at a time."""
    if needs_own_fit(replica, spec):
        stored, fitting = replica.calibration, fit(spec, replica.tables, sample.examples(store))
        replica.own_fit = stored, (yield from _in_steps(replica, fitting))


def _in_steps(replica: Replica, steps: Generator[None, None, T]) -> Generator[None, None, T]:
    while True:
        yield
        try:
            with replica.lock:
                next(steps)
        except StopIteration as end:
            return cast(T, end.value)


def represents(sample: Mapping[str, int], model: Mapping[str, int], slack: float) -> bool:
    """Compare two counts of events by class, beyond what drawing at random would explain.

    Classes that the sample lacks may hold `slack` of the model's events, and twice that share of
    the sample may be in other classes than the model's mix would put it.

    >>> represents({"ham": 850, "spam": 150}, {"ham": 8700, "spam": 1300}, 0.05)
    True
    >>> represents({"ham": 1000}, {"ham": 8700, "spam": 1300}, 0.05)
    False
    """
    size = max(sum(sample.values()), 1)
    p = np.array(list(model.values())) / sum(model.values())
    found = np.array([sample.get(label, 0) for label in model]) / size
    absent, absent_by_chance = p[found == 0].sum(), (p * (1 - p) ** size).sum()
    astray = np.maximum(p - found, 0).sum()
    astray_by_chance = np.minimum(np.sqrt(p * (1 - p) / (2 * np.pi * size)), p).sum()
    return bool(absent - absent_by_chance <= slack and astray - astray_by_chance <= 2 * slack)
