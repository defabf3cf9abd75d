"""How well a model does: on live labels or, until there are enough of those, on its sample.

**Live** quality is that of recent labels, each judged before it was learned. Every label of a
trickle is judged, and only some of a large batch. Each label has a *draw* from 0 to 1, and is
judged if that is under its batch's chance. A summary takes the outcomes whose draws are under the
least chance of any, so that every label weighs the same.

The **sample** is measured with each event scored as if it had not been learned. Testing a file's
rows before learning them would describe the smaller, uncalibrated models on the way.
"""

from collections.abc import Generator, Sequence
from typing import Any

import numpy as np

from stream_nb.counts.scopes import qualified, scope_name
from stream_nb.kernels.types import Floats, Ints, Records
from stream_nb.learning.keys import NO_LABEL, LabelNumbers, topic_hashes
from stream_nb.learning.labels import LabelBatch, Origins
from stream_nb.model.events import Event
from stream_nb.model.fit.examples import Example, Examples
from stream_nb.model.quality import ENOUGH, Outcome, Quality
from stream_nb.store import migrations
from stream_nb.store.meta import Meta
from stream_nb.store.packed import OUTCOMES
from stream_nb.store.protocol import Commit, Store
from stream_nb.store.replica import Replica
from stream_nb.store.schema import LABEL_NUMBERS, SAMPLE_QUALITY, damaged

KEPT = 2000  # outcomes
ALL_UP_TO, ALL_FEATURES = 256, 10_000  # A batch within so many labels and features is judged whole.
LEAST_CHANCE = 1 / 16
MOST_EXAMPLES = 5000  # of the sample, that are measured


def current(store: Store, scope: str | None = None) -> tuple[Quality | None, bool]:
    """Give the figures that describe the model best, and whether they are of live labels.

    A scope's are always live, since the sample holds too few of its events.
    """
    live = recent(store, scope)
    left_out = None if scope else store.read(SAMPLE_QUALITY, ["latest"]).get("latest")
    if left_out and (live.events if live else 0) < min(ENOUGH, left_out.events / 2):
        return left_out, False
    return live, True


# Live quality.


def judge(
    commit: Commit,
    batch: LabelBatch,
    new: Ints,
    keys: Ints,
    numbers: LabelNumbers,
    features: int,
) -> Records:
    """Give the outcomes of some of the labels at the indexes `new`.

    `keys` is by label, and `features` counts those of all the labels.
    """
    first = commit.replica.meta.testable
    affordable = min(ALL_UP_TO, ALL_FEATURES * len(batch) / max(features, 1))
    chance = np.float32(np.clip(affordable / max(len(new), 1), LEAST_CHANCE, 1))
    serials = first + np.arange(len(new))
    records = _records(batch.origins, new, serials)
    drawn = _draws(records) < chance
    chosen = batch.select(new[drawn]).rows()
    guesses = [labelled.details.served for labelled in chosen]
    unserved = [i for i, guess in enumerate(guesses) if not guess]
    if unserved and not (predictor := commit.replica.predictor()).untrained:
        predictions = predictor.predict([chosen[i].event for i in unserved], top=1)
        for i, prediction in zip(unserved, predictions, strict=True):
            guesses[i] = prediction.answer
    outcomes = [Outcome(str(c.label), *g) for c, g in zip(chosen, guesses, strict=True) if g]
    covering = numbers.including([outcome.predicted for outcome in outcomes])
    covering.write(commit, len(numbers))  # A set of tags may be predicted that was never learned.
    rows, judged = _as_rows(outcomes, covering), np.array(list(map(bool, guesses)), bool)
    rows["serial"], rows["key"] = serials[drawn][judged], keys[new[drawn][judged]]
    rows["record"], rows["chance"] = records[drawn][judged], chance
    if outcomes:
        commit.meta.testable = first + len(new)
    return rows


def update(commit: Commit, rows: Records, judged: Records, keys: Ints, labels: Ints) -> Records:
    """Add outcomes, and revise those of events that now have other labels. Give the rows.

    `keys` is sorted, and `labels` gives each one's number.
    """
    after = np.concatenate([rows, judged])
    changed = np.arange(len(after)) >= len(rows)
    if len(keys):
        indexes = np.minimum(np.searchsorted(keys, after["key"]), len(keys) - 1)
        revised = (keys[indexes] == after["key"]) & (labels[indexes] != after["label"])
        after["label"][revised] = labels[indexes[revised]]
        changed |= revised
    if not changed.any():
        return rows
    kept = (after["label"] != NO_LABEL) & (np.arange(len(after)) >= len(after) - KEPT)
    rows = after.compress(kept)
    OUTCOMES.write(commit, rows, after.compress(changed | ~kept))
    commit.meta.summarised = len(_thinned(rows))
    return rows


def renumber(commit: Commit, rows: Records, numbers: LabelNumbers) -> None:
    """Follow a change of classes. An outcome goes if its label or its guess was retired."""
    after = rows.copy()
    after["label"], after["guess"] = numbers.current(rows["label"]), numbers.current(rows["guess"])
    keeps_guess = (after["guess"] != NO_LABEL) | (rows["guess"] == NO_LABEL)
    after = after.compress((after["label"] != NO_LABEL) & keeps_guess)
    if len(rows):
        OUTCOMES.write(commit, after, rows)
        commit.meta.summarised = len(_thinned(after))


def recent(store: Store, scope: str | None = None) -> Quality | None:
    outcomes = _as_outcomes(store, _thinned(OUTCOMES.read(store)))
    outcomes = outcomes or migrations.unconverted_outcomes(store)
    if scope:
        outcomes = [each.own() for each in outcomes if each.label.startswith(qualified(scope, ""))]
    if not outcomes:
        return None
    spec = store.meta().spec
    return Quality.of(outcomes, spec.multilabel, bool(spec.scope and not scope))


def by_record(store: Store) -> dict[int, Outcome]:
    """Give the outcomes of labels from topics, under numbers that all models agree on."""
    rows = _thinned(OUTCOMES.read(store))
    rows = rows.compress(rows["record"] != rows["serial"])
    return dict(zip(rows["record"].tolist(), _as_outcomes(store, rows), strict=True))


def _records(origins: Origins, new: Ints, serials: Ints) -> Ints:
    """Number labels by topic, partition and offset. One from no topic keeps its serial."""
    topics = topic_hashes(origins["topic"][new].tolist())
    records = ((topics + origins["partition"][new]) << 40) + origins["offset"][new]
    return np.where(records >> 40, records, serials)


def _as_outcomes(store: Store, rows: Records) -> list[Outcome]:
    """Read only the names that they need, since scopes may have very many."""
    labels, guesses = rows["label"].tolist(), rows["guess"].tolist()
    numbers = list({*labels, *guesses} - {NO_LABEL})
    names: dict[int, Any] = store.read(LABEL_NUMBERS, numbers) if numbers else {}
    if len(names) < len(numbers):
        raise damaged(LABEL_NUMBERS.name)
    columns = map(names.__getitem__, labels), map(names.get, guesses), rows["confidence"].tolist()
    return list(map(Outcome, *columns))


def _thinned(rows: Records) -> Records:
    return rows.compress(_draws(rows["record"]) < rows["chance"].min(initial=1))


def _as_rows(outcomes: Sequence[Outcome], numbers: LabelNumbers) -> Records:
    rows = np.zeros(len(outcomes), OUTCOMES.row)
    if outcomes:
        labels, guesses, rows["confidence"], _ = zip(*outcomes, strict=True)
        rows["label"], rows["guess"] = numbers.of(labels), numbers.of(guesses)
    return rows


def _draws(records: Ints) -> Floats:
    """Multiples of the golden ratio are evenly spread, and follow no short cycle of labels."""
    return np.asarray(records.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) / 2.0**64)


# The sample's quality.


def is_measuring_due(meta: Meta) -> bool:
    return meta.summarised < ENOUGH and meta.measured != meta.changes


def measure_sample(
    replica: Replica, examples: Sequence[Example]
) -> Generator[None, None, Quality | None]:
    """Yield every few tens of milliseconds, as a fit does."""
    sample, outcomes = Examples(replica.spec, replica.tables, examples[:MOST_EXAMPLES]), []
    # Each outcome is repeated as often as its weight says, rounded so that the total is kept.
    times = np.diff(np.rint(np.cumsum(sample.weights)), prepend=0).astype(int)
    for places, bag, own, _ in sample.chunks():
        predictor = replica.predictor()
        scores = predictor.function.scores(bag, own)
        labels = [sample.labels[place] for place in places.tolist()]
        scopes = [replica.spec.scope and scope_name(label) for label in labels]
        served = predictor.predict_scored([Event(None, [], scope) for scope in scopes], scores)
        for label, prediction, n in zip(labels, served, times[places], strict=True):
            outcomes += [Outcome.of(label, prediction)] * n
        yield
    spec = replica.spec
    return Quality.of(outcomes, spec.multilabel, bool(spec.scope)) if outcomes else None


def storing_measured(quality: Quality | None, changes: int, replica: Replica) -> Commit:
    commit = Commit(replica)
    commit.put(SAMPLE_QUALITY, {"latest": quality})
    commit.meta.measured = changes
    return commit
