"""Whatever is learned, repeated, corrected, retracted, expired or pruned, the counts are right."""

import uuid
from contextlib import ExitStack, closing
from itertools import count
from typing import NamedTuple

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_nb.learning import pruning, slices
from stream_nb.learning.lessons import Lesson
from stream_nb.learning.trainer import Trainer
from stream_nb.spec import Overrides
from stream_nb.store.memory import MemoryStore
from stream_nb.store.protocol import BORN, Store, read_all
from stream_nb.store.redis import RedisStore
from tests.learning.helpers import START, Interrupted
from tests.learning.oracle import Event, Oracle, Record
from tests.model.reference import moments
from tests.store.helpers import stored_counts

FIELDS = {"words": "tokens", "amount": "number"}
COUNTING = {"weighted": "presence", "multinomial": "occurrences", "tfidf": "presence"}
LAST_TIME = START + 20_000


class Step(NamedTuple):
    """What one trainer does: learn these records, then expire, then prune to this size."""

    records: list[tuple[Event, str | None, int, int]]
    expires: bool
    prunes_to: int | None


events = st.builds(
    Event,
    st.sampled_from(["1", "2", "3", None]),
    st.sampled_from(["ab", "aab", "bc", "accc", "d", ""]).map(tuple),
    st.sampled_from([None, 0.0, -2.5, 0.1, 1e9 + 1]),
)


@st.composite
def scripts(draw, prunes: bool) -> list[tuple[int, Step, Step | None]]:
    """Each step with who takes it, and one that the other takes between its reads and its write."""
    records = st.tuples(
        st.sampled_from(draw(st.lists(events, min_size=3, max_size=6, unique=True))),
        st.sampled_from(["x", "x", "y", None]),
        st.integers(0, 40).map(lambda n: START + 500 * n),
        st.integers(0, 1),
    ).filter(lambda record: record[0].id or record[1])
    targets = st.none() | st.integers(0, 3) if prunes else st.none()
    steps = st.builds(Step, st.lists(records, min_size=1, max_size=6), st.booleans(), targets)
    turns = st.tuples(st.integers(0, 1), steps, st.none() | steps)
    return draw(st.lists(turns, min_size=5, max_size=8))


class Play:
    """Two trainers on one model, and an oracle that hears of each write in the order made."""

    def __init__(self, stores: list[Store], variant: str, window: str | int | None) -> None:
        overrides = Overrides({"variant": variant, "fields": FIELDS, "window": window})
        self.stores = [Interrupted(store) for store in stores]
        self.trainers = [Trainer(store, overrides, judges=False) for store in self.stores]
        self.oracle = Oracle(10_000, by_time=True) if window == "10s" else Oracle(window or 0)
        self._variant, self._offsets = variant, count()

    def take(self, who: int, step: Step, meanwhile: Step | None = None) -> None:
        trainer, store = self.trainers[who], self.stores[who]
        if meanwhile:
            store.before_next_write = lambda: self.take(1 - who, meanwhile)
        records = [Record(*record, next(self._offsets)) for record in step.records]
        trainer.learn([self._lesson(record) for record in records])
        for record in records:
            self.oracle.take(record)
        while step.expires and not trainer.tidy():
            pass
        if step.prunes_to is not None:
            plan = pruning.plan(store.replica(), step.prunes_to)
            pruning.prune(store, store.replica(), plan)
            self.oracle.prune(plan.features.get("words", ()))
            assert store.replica().tables.size <= step.prunes_to

    def check(self, horizon: int) -> None:
        store = self.stores[0]
        tables = store.replica().tables
        found = tables.flat()
        assert found == stored_counts(store) == self.stores[1].replica().tables.flat()
        for family, counts in tables.families.items():
            sums = [sum(found.get(f"{family}:{label}", {}).values()) for label in tables.columns]
            assert counts.totals.tolist() == sums
        for table in store.tables():
            if table.startswith(BORN):
                assert set(read_all(store, table)) <= set(found[table.removeprefix(BORN)])
        assert all(slice >= horizon for slice in slices.held(store))

        for table, expected in self.oracle.tables(horizon).items():
            kind, _, rest = table.partition(":")
            if kind == "moments":
                assert moments(found.pop(table, {})) == expected
            elif kind == "weights" and self._variant == "tfidf":
                millionths = {word: 1e6 * weight for word, weight in expected.items()}
                assert found.pop(table) == pytest.approx(millionths, rel=1e-4)
            elif kind == COUNTING[self._variant]:
                assert found.pop(f"counts:{rest}") == expected
            elif kind in ("classes", "fields"):
                assert found.pop(table) == expected
        assert not found

    def _lesson(self, record: Record) -> Lesson:
        event = self.trainers[0].reader.event(record.event._asdict())
        return Lesson(event, record.label, record.time, "labels", record.partition, record.offset)


@pytest.mark.parametrize("prunes", [False, True], ids=["whole", "pruned"])
@pytest.mark.parametrize("window", [None, 5, 20, "10s"])
@pytest.mark.parametrize("kind", ["memory", "redis"])
@settings(max_examples=15)
@given(data=st.data(), variant=st.sampled_from(list(COUNTING)))
def test_the_counts_are_those_of_the_surviving_events(
    redis_url, kind, window, prunes, data, variant
):
    with ExitStack() as stack:
        stores, name = [MemoryStore()] * 2, uuid.uuid4().hex
        if kind == "redis":
            stores = [stack.enter_context(closing(RedisStore(redis_url, name))) for _ in range(2)]
            stack.callback(stores[0].drop)
        play = Play(stores, variant, window)
        for who, step, meanwhile in data.draw(scripts(prunes)):
            play.take(who, step, meanwhile)
            if step.expires:
                horizon = int(stores[0].replica().meta.get("horizon", 0))
                assert horizon <= play.oracle.horizon(LAST_TIME)
                play.check(horizon)
        play.take(0, Step([(Event(None, ("e",), None), "x", LAST_TIME, 0)] * 3, True, None))
        play.check(play.oracle.horizon(LAST_TIME))
