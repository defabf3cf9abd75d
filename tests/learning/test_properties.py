"""Counts are right, whatever is learned, repeated, corrected, edited, retracted, expired or cut."""

import tempfile
import uuid
from collections import Counter
from contextlib import ExitStack, closing
from fractions import Fraction
from itertools import count, product
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_nb.counts.scopes import hashed, within
from stream_nb.learning import sample, scope_windows
from stream_nb.learning import window as windows
from stream_nb.learning.keys import as_names
from stream_nb.learning.labels import LabelBatch
from stream_nb.learning.trainer import Trainer
from stream_nb.spec import Overrides
from stream_nb.store.memory import MemoryStore
from stream_nb.store.modelfile import FileStore
from stream_nb.store.redis import RedisStore
from stream_nb.store.schema import (
    BORN,
    WINDOW,
    WINDOW_DUE,
    WINDOW_EVENTS,
    WINDOW_ORDER,
    WINDOW_SCOPES,
)
from tests.learning.helpers import START, Interrupted, coming_from, prune
from tests.learning.oracle import SOURCES, Event, Oracle, Record

FIELDS = {"words": "tokens", "amount": "number"}
COUNTING = {"weighted": "presence", "multinomial": "occurrences", "tfidf": "presence"}
SCOPES = "a", "b"  # by partition
LAST_TIME = START + 20_000


class Step(NamedTuple):
    """What one trainer does: learn these records, then expire, then prune to this size."""

    records: list[tuple]
    expires: bool
    prunes_to: int | None


events = st.builds(
    Event,
    st.sampled_from(["1", "2", "3", None]),
    st.sampled_from(["ab", "aabd", "bc", "accc", "d", ""]).map(tuple),
    st.sampled_from([None, 0.0, -2.5, 0.1, 1e9 + 1]),
)
specs = st.fixed_dictionaries(
    {"variant": st.sampled_from(list(COUNTING)), "identity": st.sampled_from(["id", "id+content"])},
    optional={"order": st.just("version"), "authority": st.just({"path": "by", "order": SOURCES})},
)


@st.composite
def records_of(draw):
    """A strategy for records about a few events: each but its version and offset."""
    some = st.lists(events, min_size=3, max_size=6, unique=True)
    return st.tuples(
        st.sampled_from(draw(some)),
        st.sampled_from(["x", "x", "y", None]),
        st.integers(0, 40).map(lambda n: START + 500 * n),
        st.integers(0, 1),
        st.sampled_from(SOURCES),
    ).filter(lambda record: record[0].id or record[1])


@st.composite
def scripts(draw, prunes):
    """Each step with who takes it, and one that the other takes between its reads and commit."""
    targets = st.none() | st.integers(0, 3) if prunes else st.none()
    batches = st.lists(draw(records_of()), min_size=1, max_size=6)
    steps = st.builds(Step, batches, st.booleans(), targets)
    turns = st.tuples(st.integers(0, 1), steps, st.none() | steps)
    return draw(st.lists(turns, min_size=5, max_size=8))


def batch_of(trainer, records):
    rows = []
    for record in records:
        data = record.event._asdict() | {"by": record.by, "version": record.version}
        data["tenant"] = SCOPES[record.partition]
        origin = {"timestamp": record.time, "partition": record.partition, "offset": record.offset}
        rows.append(coming_from(trainer.labels.read(data, record.label), **origin))
    return LabelBatch.of(rows)


def moments(cells):
    """Add up exact sums that are stored in groups of digits, as `-sum*1e3`."""
    sums = Counter(sum=0, squares=0)
    for name, amount in cells.items():
        kind, unit = name.removeprefix("-").split("*")
        sums[kind] += amount * Fraction(unit) * (-1 if name.startswith("-") else 1)
    return dict(sums)


class Play:
    """Two trainers on one model, and an oracle that hears of each commit in the order made."""

    def __init__(self, stores, spec):
        overrides = Overrides({"fields": FIELDS} | spec)
        self.stores = [Interrupted(store) for store in stores]
        self.trainers = [Trainer(store, overrides, judges=False) for store in self.stores]
        self.oracle = Oracle(spec)
        self._variant, self._offsets = spec["variant"], count()

    def take(self, who, step, meanwhile=None):
        trainer, store = self.trainers[who], self.stores[who]
        if meanwhile:
            store.before_next_commit = lambda: self.take(1 - who, meanwhile)
        # Versions are distinct, and in no relation to the times or to the order of arrival.
        offsets = [next(self._offsets) for _ in step.records]
        records = [Record(*r, n * 37 % 101, n) for r, n in zip(step.records, offsets, strict=True)]
        trainer.learn(batch_of(trainer, records))
        for record in records:
            self.oracle.take(record)
        while step.expires and not trainer.tidy():
            pass
        if step.prunes_to is not None:
            before = self._words()
            prune(trainer, step.prunes_to)
            self.oracle.prune(before - self._words())
            assert store.replica().tables.size <= step.prunes_to

    def check(self, horizon):
        store = self.stores[0]
        found = store.replica().tables.flat()
        exported = MemoryStore()
        exported.backup.restore(store.backup.export(), overwrite=False)
        assert found == exported.replica().tables.flat() == self.stores[1].replica().tables.flat()
        for table in store.tables():
            if counts := table.partition("born:")[2]:
                assert set(map(bytes.decode, store.read_all(BORN.part(counts)))) <= set(
                    found[counts]
                )
        assert all(part.slice >= horizon for part in store.read_all(WINDOW).values())
        sampled = Counter()
        for example in sample.examples(store):
            sampled[example.label] += example.copies
        assert sampled == found.get("classes", {})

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

    def _words(self):
        tables = self.stores[0].replica().tables.flat()
        return {word for table in tables if table.startswith("counts:") for word in tables[table]}


class Oracles:
    """One for each scope, which hears nothing of the other."""

    def __init__(self, spec):
        self.of = {scope: Oracle(spec) for scope in SCOPES}

    def take(self, record):
        without_number = record._replace(event=record.event._replace(amount=None))
        self.of[SCOPES[record.partition]].take(without_number)

    def prune(self, words):
        for scope, word in words:
            self.of[scope].prune([word])


class ScopedPlay(Play):
    def __init__(self, stores, spec):
        super().__init__(stores, spec | {"scope": "tenant", "fields": {"words": "tokens"}})
        self.oracle, self._by_time = Oracles(spec), spec["window"] == "10s"

    def check(self, is_last):
        store, expected, kept = self.stores[0], {}, 0
        progress = store.read_all(WINDOW_SCOPES)
        for scope, name in zip(SCOPES, as_names(hashed(SCOPES)), strict=True):
            oracle, horizon = (
                self.oracle.of[scope],
                progress[name].horizon if name in progress else 0,
            )
            if is_last or not self._by_time:
                assert horizon == oracle.horizon(LAST_TIME)
            for table, cells in oracle.tables(horizon).items():
                kind, *rest = table.split(":")
                if kind in ("classes", "fields"):
                    expected.setdefault(table, {}).update({f"{scope}:{c}": cells[c] for c in cells})
                elif kind == COUNTING[self._variant]:
                    expected[f"counts:words:{scope}:{rest[1]}"] = cells
            kept += len(oracle.counted(horizon))
        assert store.replica().tables.flat() == expected == self.stores[1].replica().tables.flat()
        sampled = Counter()
        for example in sample.examples(store):
            sampled[example.label] += example.copies
        assert sampled == expected.get("classes", {})
        if store.replica().spec.window:
            events = store.read_all(WINDOW_EVENTS).values()
            assert sum(copies for each in events for _, _, copies in each.copies) == kept
            assert (store.size(WINDOW_ORDER), store.size(WINDOW_DUE)) == (len(events), 0)

    def _words(self):
        tables = within("counts", self.stores[0].replica().tables.flat())
        return {(table.split(":")[1], word) for table in tables for word in tables[table]}


def stores_of(kind, request, stack):
    """Give a store for each of two trainers."""
    name = uuid.uuid4().hex
    if kind == "file":
        path = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "model.snb"
        return [stack.enter_context(closing(FileStore(path, name, writable=True)))] * 2
    if kind == "redis":
        redis_url = request.getfixturevalue("redis_url")
        stores = [stack.enter_context(closing(RedisStore(redis_url, name))) for _ in range(2)]
        stack.callback(stores[0].backup.drop)
        return stores
    return [MemoryStore()] * 2


# The rules are tried in full in memory. The other stores add only how they keep the tables.
CASES = [
    *product(["memory"], [None, 5, 20, "10s"], [False, True]),
    *[("file", None, False), ("file", "10s", True)],
    *[("redis", None, True), ("redis", 5, True), ("redis", 20, False), ("redis", "10s", True)],
]


@pytest.mark.parametrize(("kind", "window", "prunes"), CASES)
@settings(max_examples=10)
@given(data=st.data(), spec=specs, part=st.sampled_from([2, 100]))
def test_the_counts_are_those_of_the_surviving_events(
    request, kind, window, prunes, data, spec, part
):
    with ExitStack() as stack:
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        patch.setattr(windows, "LARGEST_PART", 3 * part)  # so that small slices merge and split
        patch.setattr(windows, "MOST_PARTS", part)
        patch.setattr(windows, "DEEPEST", 2)
        stores = stores_of(kind, request, stack)
        play = Play(stores, spec | {"window": window})
        for who, step, meanwhile in data.draw(scripts(prunes)):
            play.take(who, step, meanwhile)
            if step.expires:
                horizon = stores[0].replica().meta.horizon
                assert horizon <= play.oracle.horizon(LAST_TIME)
                play.check(horizon)
        last = Event(None, ("e",), None), "x", LAST_TIME, 0, "rule"
        play.take(0, Step([last] * 3, True, None))
        play.check(play.oracle.horizon(LAST_TIME))


@pytest.mark.parametrize(
    ("kind", "window", "prunes"),
    [
        *product(["memory"], [None, 3, "10s"], [False, True]),
        *[("file", 3, True), ("redis", 3, True), ("redis", "10s", False)],
    ],
)
@settings(max_examples=10)
@given(data=st.data(), spec=specs.filter(lambda spec: spec["variant"] != "tfidf"))
def test_each_scope_counts_its_own_surviving_events(request, kind, window, prunes, data, spec):
    with ExitStack() as stack:
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        patch.setattr(scope_windows, "STEP", data.draw(st.sampled_from([1, 100])))
        play = ScopedPlay(stores_of(kind, request, stack), spec | {"window": window})
        for who, step, meanwhile in data.draw(scripts(prunes)):
            play.take(who, step, meanwhile)
            if step.expires:
                play.check(is_last=False)
        last = [(Event(None, ("e",), None), "x", LAST_TIME, n, "rule") for n in (0, 1)]
        play.take(0, Step(last * 3, True, None))
        play.check(is_last=True)


@settings(max_examples=60)
@given(data=st.data(), spec=specs)
def test_any_order_of_arrival_gives_the_same_counts_and_sample(data, spec):
    """Versions tie here. Under `order`, each shuffle is also sent anew, with other timestamps."""
    drawn = data.draw(st.lists(st.tuples(data.draw(records_of()), st.integers(1, 3)), max_size=12))
    records = [Record(*record, version, n) for n, (record, version) in enumerate(drawn)]
    models = []
    for batch in (1, 5):
        shuffled = data.draw(st.permutations(records))
        if "order" in spec:
            shuffled = [r._replace(time=START + n, offset=n) for n, r in enumerate(shuffled)]
        trainer = Trainer(MemoryStore(), Overrides({"fields": FIELDS} | spec), judges=False)
        for start in range(0, len(shuffled), batch):
            trainer.learn(batch_of(trainer, shuffled[start : start + batch]))
        models.append((trainer.replica.tables.flat(), sorted(sample.examples(trainer.store))))
    assert models[0] == models[1]
