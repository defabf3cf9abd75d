"""Tell which of two stored models is better on the same labels, and if that is beyond chance.

A model may have learned the labels that it is tested on, so `LeaveOneOut` scores each with its own
counts left out. That gives an *outcome* for each label, or none where it would be no fair test.

`PairedOutcomes` counts the labels on which both models have one. Only those that one got right and
the other wrong tell them apart. If the models were equally good, those would split as a coin's
tosses do, which is what McNemar's exact test checks.
"""

import logging
import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from stream_nb.batching import batches, size_of
from stream_nb.counts.scopes import names_within, qualified, scope_name
from stream_nb.errors import BadEvent, StreamNBError, Unavailable
from stream_nb.fields.tag_sets import relabelled, tags_of
from stream_nb.learning import quality
from stream_nb.learning.labels import Labelled
from stream_nb.model.classes import ClassNames
from stream_nb.model.events import EventReader
from stream_nb.model.quality import Outcome, Quality, RunningQuality
from stream_nb.repair.labels_topic import decoded, latest_records
from stream_nb.repair.leave_one_out import LeaveOneOut, checked_row
from stream_nb.serde import Decoder
from stream_nb.spec import Spec
from stream_nb.spelling import counted
from stream_nb.store import open_store
from stream_nb.store.protocol import Store
from stream_nb.store.schema import OFFSETS, is_partition, topic_of
from stream_nb.transport.kafka import Kafka
from stream_nb.transport.protocol import Record

log = logging.getLogger(__name__)

SIGNIFICANCE = 0.05
Z = 1.96  # for an interval at that level


class Figures(Struct):
    model: str
    accuracy: float
    macro_f1: float
    ece: float
    abstained: int
    only_right: int  # labels that the other got wrong
    micro_f1: float | None = None  # for tags


class ClassComparison(Struct):
    events: int
    f1: tuple[float, float]
    only_right: tuple[int, int]
    better: str | None  # beyond chance, allowing for the number of classes


class Comparison(Struct):
    basis: str  # what the labels are
    events: int
    a: Figures
    b: Figures
    difference: float  # the accuracy of b, less that of a
    interval: tuple[float, float]  # that holds the true difference, 95 times in 100
    p_value: float
    significant: bool
    better: str | None
    classes: dict[str, ClassComparison]  # those that differ most first
    joined: dict[str, list[str]]  # those that go by several names, which are listed


class ModelPair:
    """Two stored models. Names follow their aliases, unless both would then lead to one."""

    def __init__(self, location: str, a: str, b: str, scope: str | None = None) -> None:
        self._stores = [open_store(location, name, writable=False) for name in (a, b)]
        if self._stores[0].name == self._stores[1].name:
            self.close()
            self._stores = [open_store(location, n, writable=False, own=True) for n in (a, b)]
        first, second = (store.name for store in self._stores)
        if first == second:
            raise StreamNBError(f"{a} and {b} both lead to the model {first}")
        self._specs = [store.meta().spec for store in self._stores]
        if (multilabel := self._specs[0].multilabel) != self._specs[1].multilabel:
            raise StreamNBError(f"only one of {first} and {second} is `multilabel`")
        if self._specs[0].scope != self._specs[1].scope:
            raise StreamNBError(f"{first} and {second} differ in `scope`, so share no classes")
        if scope and not self._specs[0].scope:
            raise StreamNBError(f"the spec of {first} has no `scope`, so leave --scope out")
        classes = [
            spec.by_name(s.classes()) for spec, s in zip(self._specs, self._stores, strict=True)
        ]
        self._outcomes: PairedOutcomes
        if self._specs[0].scope:
            self._outcomes = ScopedOutcomes((first, second), self._specs, classes, scope)
        else:
            common = _common_names(self._specs, classes)
            self._outcomes = PairedOutcomes((first, second), common, multilabel)
        self.spec = _naming_all(*self._specs)
        self._reader = EventReader(self._specs[0].unsharded())

    def close(self) -> None:
        for store in self._stores:
            store.close()

    def checked(self, row: dict[str, Any]) -> dict[str, Any]:
        return checked_row(self._reader, row)

    def on_recent_labels(self, brokers: Kafka, decoder: Decoder, most: int) -> Comparison:
        """Test the models as they are now or, failing that, go by their learners' own tests."""
        ours, theirs = map(_topics, self._stores)
        if not (topics := sorted(ours & theirs or ours | theirs)):
            raise StreamNBError("neither model has learned from a topic, so pass a --file")
        if all(spec.formula.reversible for spec in self._specs):
            try:
                self._test_on(latest_records(brokers, topics, most), decoder)
            except Unavailable as error:
                log.warning("%s; going by the tests that the learners stored", error)
        if self._outcomes:
            return self._outcomes.comparison(f"recent labels of {', '.join(topics)}")

        first, second = map(quality.by_record, self._stores)
        self._outcomes.add(list(first.values()), list(map(second.get, first)))
        if not self._outcomes:
            may_need_new = any(
                isinstance(s.window, int) or not s.formula.reversible for s in self._specs
            )
            remedy = "Give the learners' --kafka, --envelope and --map"
            if may_need_new:
                remedy = "One is tested only as it learns, so wait for new labels"
            raise StreamNBError(
                f"no recent label of {', '.join(topics)} can test both models. {remedy}, "
                "or pass a --file."
            )
        return self._outcomes.comparison("recent labels, each tested before it was learned")

    def on_rows(self, name: str, rows: Iterable[dict[str, Any]]) -> Comparison:
        """Test them on a file's rows, which were read under `spec`."""
        models = list(map(LeaveOneOut, self._stores))
        for batch in batches(rows, lambda row: size_of(row.values())):
            self._outcomes.add(*(each.judge(list(map(each.read, batch))) for each in models))
        _warn_of_unknown_classes(models)
        if not self._outcomes:
            raise StreamNBError(f"no row of {name} can test both models")
        return self._outcomes.comparison(f"labels of {name}")

    def _test_on(self, records: list[Record], decoder: Decoder) -> None:
        outcomes, events = [], list(decoded(records, decoder, self.spec))
        for model in map(LeaveOneOut, self._stores):
            latest: dict[object, Labelled] = {}  # An event is one test, however often it came.
            for record, data in events:
                labelled = model.read(data, record) if data else None
                if labelled and not labelled.origin.handpicked:
                    latest[labelled.key(model.spec) or id(record)] = labelled
            by_record = {id(labelled.record): labelled for labelled in latest.values()}
            outcomes.append(model.judge([by_record.get(id(record)) for record in records]))
            _warn_of_unknown_classes([model])
        self._outcomes.add(*outcomes)


def _common_names(specs: Sequence[Spec], classes: Sequence[Collection[str]]) -> dict[str, str]:
    """Give one name to all the classes that some label leads to, in one model or the other.

    So where only one has merged two classes, the other is judged as if it had too.
    """
    readers, common = list(map(ClassNames, specs, classes)), dict[str, set[str]]()
    for label in set[str]().union(*classes, *(spec.relabel or () for spec in specs)):
        with suppress(BadEvent):
            names = {reader.class_of(label) for reader in readers}
            group = names.union(*(common.get(name, ()) for name in names))
            common |= dict.fromkeys(group, group)

    def best(group: set[str]) -> str:
        fewest = min(filter(None, map(group.intersection, classes[::-1])), key=len, default=group)
        return min(fewest)

    return {name: best(group) for name, group in common.items() if len(group) > 1}


def _warn_of_unknown_classes(models: Iterable[LeaveOneOut]) -> None:
    for model in models:
        if count := model.unknown:
            labels = counted(count, "label")
            log.warning(f"left out {labels} of classes that {model.name} does not take")


def _topics(store: Store) -> set[str]:
    return {topic_of(name) for name in store.read_all(OFFSETS) if is_partition(name)}


def _naming_all(first: Spec, second: Spec) -> Spec:
    """Give a spec that names all that either reads. It serves to read a source, not to score."""
    filler = next(iter(second.fields.values()))
    more = {n: second.fields.get(n, filler) for n in second.names if n not in first.names}
    return replace(first, fields=first.fields | more)


class PairedOutcomes:
    """Running counts of two models' outcomes. `common` renames the classes that they name apart."""

    def __init__(
        self,
        names: tuple[str, str],
        common: Mapping[str, str] | None = None,
        multilabel: bool = False,
    ) -> None:
        self._names, self._common = names, common or {}
        self._running = RunningQuality(multilabel), RunningQuality(multilabel)
        self._multilabel, self._events_right = multilabel, [0, 0]  # that the other got wrong
        self._only_right = Counter[str](), Counter[str]()

    def __len__(self) -> int:
        return self._running[0].events

    def add(self, a: Sequence[Outcome | None], b: Sequence[Outcome | None]) -> None:
        """Take the labels that both were judged on, and agree about."""
        both = zip(map(self._renamed, a), map(self._renamed, b), strict=True)
        pairs = [(x, y) for x, y in both if x and y and x.label == y.label]
        for side, running in enumerate(self._running if pairs else ()):
            running.add([pair[side] for pair in pairs])
        for x, y in pairs:
            if x.predicted != y.predicted and x.label in (x.predicted, y.predicted):
                self._events_right[y.predicted == y.label] += 1
            true, ours, theirs = (
                set(self._parts(each)) for each in (x.label, x.predicted, y.predicted)
            )
            for name in ours ^ theirs if self._multilabel else (ours ^ theirs) & true:
                self._only_right[(name in theirs) == (name in true)][name] += 1

    def _parts(self, label: str | None) -> Sequence[str]:
        return () if label is None else tags_of(label) if self._multilabel else (label,)

    def comparison(self, basis: str) -> Comparison:
        events, (first, second) = len(self), (running.quality() for running in self._running)
        a, b = self._events_right
        # Agresti and Min's interval: half a label is added to each cell of the two-by-two table.
        centre = (b - a) / (events + 2)
        margin = Z * math.sqrt(a + b + 1 - (b - a) * centre) / (events + 2)
        return Comparison(
            basis=basis,
            events=events,
            a=_figures(self._names[0], first, a),
            b=_figures(self._names[1], second, b),
            difference=(b - a) / events,
            interval=(max(centre - margin, -1), min(centre + margin, 1)),
            p_value=p_value(a, b),
            significant=p_value(a, b) < SIGNIFICANCE,
            better=self._better(a, b, SIGNIFICANCE),
            classes=self._by_class(first, second),
            joined=self._joined(),
        )

    def _renamed(self, outcome: Outcome | None) -> Outcome | None:
        return outcome and self._under(self._common, outcome)

    def _under(self, common: Mapping[str, str], outcome: Outcome) -> Outcome:
        label, guess, confidence, _ = outcome
        if not common:
            return outcome
        if self._multilabel:
            return Outcome(
                relabelled(label, common), guess and relabelled(guess, common), confidence
            )
        return Outcome(common.get(label, label), guess and common.get(guess, guess), confidence)

    def _joined(self) -> dict[str, list[str]]:
        joined: dict[str, list[str]] = {}
        for name, common in sorted(self._common.items()):
            joined.setdefault(common, []).append(name)
        return joined

    def _by_class(self, first: Quality, second: Quality) -> dict[str, ClassComparison]:
        labels, found = [label for label, c in first.classes.items() if c.events], {}
        for label in labels:
            ours, theirs = first.classes[label], second.classes[label]
            a, b = (only[label] for only in self._only_right)
            better = self._better(a, b, SIGNIFICANCE / len(labels))
            found[label] = ClassComparison(ours.events, (ours.f1, theirs.f1), (a, b), better)
        return dict(sorted(found.items(), key=lambda item: p_value(*item[1].only_right)))

    def _better(self, a: int, b: int, level: float) -> str | None:
        return self._names[b > a] if p_value(a, b) < level else None


class ScopedOutcomes(PairedOutcomes):
    """Counts `only` one scope's, under its own names, or else all, and then names no class."""

    def __init__(
        self,
        names: tuple[str, str],
        specs: Sequence[Spec],
        classes: Sequence[Collection[str]],
        only: str | None,
    ) -> None:
        ordered, multilabel = list(map(sorted, classes)), specs[0].multilabel

        @cache
        def common_in(scope: str) -> dict[str, str]:
            theirs = [names_within(scope, each) for each in ordered]
            return _common_names([spec.within(scope) for spec in specs], theirs)

        super().__init__(names, common_in(only) if only else None, multilabel)
        self._common_in, self._only = common_in, only
        if not only:
            self._running = RunningQuality(multilabel, True), RunningQuality(multilabel, True)

    def _renamed(self, outcome: Outcome | None) -> Outcome | None:
        if not outcome or self._only not in (None, scope := scope_name(outcome.label)):
            return None
        own = self._under(self._common_in(scope), outcome.own())
        if self._only:
            return own
        guess = own.predicted and qualified(scope, own.predicted)
        return own._replace(label=qualified(scope, own.label), predicted=guess)

    def _parts(self, label: str | None) -> Sequence[str]:
        return super()._parts(label) if self._only else ()


def p_value(heads: int, tails: int) -> float:
    """Give the chance that a fair coin splits at least as unevenly, either way."""
    from scipy.special import bdtr  # Slow to import.

    return min(2 * float(bdtr(min(heads, tails), heads + tails, 0.5)), 1.0)


def _figures(model: str, quality: Quality, only_right: int) -> Figures:
    figures = quality.accuracy, quality.macro_f1, quality.ece, quality.abstained
    return Figures(model, *figures, only_right, quality.micro_f1)
