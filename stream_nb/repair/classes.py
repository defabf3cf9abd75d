"""Merge, rename and retire a model's classes, while its learners and scorers run.

One commit makes the change. It adds to the spec's `relabel`, which every later label passes through
and which carries the thresholds, the priors and the fallback along. It respells the label numbers,
and so every entry of the ledger. It rewrites the sample and the outcomes, and stores a fit that was
made for the new classes beforehand. The counts are too many for it: see `learning.transfer`.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from stream_nb.errors import StreamNBError
from stream_nb.fields.tag_sets import relabelled
from stream_nb.fields.values import as_label
from stream_nb.learning import quality, sample
from stream_nb.learning.keys import LabelNumbers
from stream_nb.learning.trainer import Trainer
from stream_nb.model.classes import ClassNames
from stream_nb.model.fit.calibration import Fit
from stream_nb.model.fit.fitting import finished, fit
from stream_nb.model.tables import Repeat
from stream_nb.spec import AS_STORED, Spec
from stream_nb.spelling import near_name, near_pairs
from stream_nb.store.meta import Meta
from stream_nb.store.packed import OUTCOMES
from stream_nb.store.protocol import Commit, Store
from stream_nb.store.replica import Replica
from stream_nb.store.schema import SAMPLE_QUALITY
from stream_nb.store.transfer import Transfer

RETIRED = ""  # in place of a new name
MOST_ALIKE = 100  # pairs of names
FOLLOWING = "classes", "thresholds", "prior", "fallback"  # the settings that name classes


class Listing(Struct):
    model: str
    classes: dict[str, int]  # their events, largest first
    alike: list[tuple[str, str]]
    relabel: dict[str, str | bool]
    unfinished: bool  # Counts are being moved, or a process that did so was killed.
    multilabel: bool

    @classmethod
    def read(cls, store: Store) -> "Listing":
        """It reads no counts but those of the events."""
        meta = store.meta()
        events = dict(meta.spec.by_name(_counted(store, meta)))
        events |= {name: 0 for name in meta.spec.classes or () if name not in events}
        largest_first = dict(sorted(events.items(), key=lambda item: (-item[1], item[0])))
        alike = list(islice(near_pairs(sorted(events)), MOST_ALIKE))
        relabel, unfinished = meta.spec.relabel or {}, bool(meta.transfer)
        return cls(store.name, largest_first, alike, relabel, unfinished, meta.spec.multilabel)


class Change(Struct):
    """What is to be done. With no `classes`, it has been done before."""

    model: str
    classes: dict[str, int]  # those that go, with their events
    into: str | None  # None retires them
    events: int  # that `into` will have
    left: int  # classes that the model will have
    settings: dict[str, tuple[Any, Any]]  # those that follow, before and after
    multilabel: bool = False

    @property
    def names(self) -> dict[str, str]:
        return dict.fromkeys(self.classes, self.into or RETIRED)


def preview(store: Store, old: Sequence[str], new: str | None, *, renames: bool = False) -> Change:
    """Check a request, and say what it would do. With no `new` name, it retires the classes."""
    spec, events = store.meta().spec, Listing.read(store).classes
    new, relabel = None if new is None else as_label(new), spec.relabel or {}
    going: dict[str, int] = {}
    for name in old:
        name = name if name in events else as_label(name)
        if name in events and name != new:
            going[name] = events[name]
        elif name not in events and relabel.get(name) != (new or False):
            raise StreamNBError(f"{store.name} has no class {name!r}{_hint(name, spec, events)}")
    if new and going:
        _check_new_name(new, spec, events.keys() - going.keys(), going, renames=renames)

    names = dict.fromkeys(going, new or RETIRED)
    before, after = spec.settings(), _relabelled(spec, names).settings()
    settings = {k: (before[k], after.get(k)) for k in FOLLOWING if before.get(k) != after.get(k)}
    counted = _counted(store, store.meta())
    left = spec.by_name(_summed(counted, _moves(spec, counted, names)))
    return Change(
        store.name, going, new, left.get(new or RETIRED, 0), len(left), settings, spec.multilabel
    )


def apply(store: Store, change: Change) -> None:
    """Make a change, having finished any earlier one."""
    trainer = Trainer(store, AS_STORED, judges=False)
    if change.classes:
        begin(trainer, change.names)
        trainer.writer.commit(Commit)
    trainer.fitter.settle(describes=True)


def begin(trainer: Trainer, names: dict[str, str]) -> None:
    """Fit the model as it will be, while learners go on, and then make the one commit."""
    with trainer.writer.attempt() as replica:
        pass
    planned_from, changes = replica.spec, replica.meta.changes
    fitted = _fit_ahead(trainer.store, replica, _switch(trainer, replica, names).meta)

    def switch(replica: Replica) -> Commit:
        commit = _switch(trainer, replica, names)
        # A fit that a learner began under the old names must lose to this one.
        commit.meta.changes += 1
        if fitted and replica.spec == planned_from:
            commit.meta.calibration, commit.meta.fitted = fitted, commit.meta.changes
            commit.meta.changes += replica.meta.changes - changes
        return commit

    trainer.writer.commit(switch)


def _switch(trainer: Trainer, replica: Replica, names: dict[str, str]) -> Commit:
    commit, spec = Commit(replica), _relabelled(replica.spec, names)
    numbers = LabelNumbers.read(trainer.store)
    names = _moves(spec, [*numbers.labels, *replica.tables.classes], names)
    commit.meta.spec, commit.meta.transfer, commit.frees = spec, Transfer(names), True
    commit.meta.transfers += 1

    numbers = numbers.relabelled(names)
    numbers.write(commit, 0)
    sample.renumber(commit, trainer.state.rows(sample.SAMPLE), numbers)
    commit.meta.repeats = _renamed(replica.tables.repeats, names)
    quality.renumber(commit, trainer.state.rows(OUTCOMES), numbers)
    commit.clear(SAMPLE_QUALITY)
    del commit.meta.measured

    if held := trainer.fitter.held:  # It serves where no new one can be made yet.
        shifts = {names.get(name, name): shift for name, shift in held.shifts.items()}
        commit.meta.calibration = replace(held, settings=spec.fit_settings, shifts=shifts)
    return commit


def _fit_ahead(store: Store, replica: Replica, meta: Meta) -> Fit | None:
    """Fit a copy of the model, in which the counts have moved."""
    if not (meta.transfer and sample.is_kept(replica.spec) and sample.is_whole(meta)):
        return None
    copy = Replica(replica.name, meta)
    for entries in replica.tables.everything():
        copy.tables.assign(entries)
    names = meta.transfer.classes
    examples = [e._replace(label=names.get(e.label, e.label)) for e in sample.examples(store)]
    return finished(fit(copy.spec, copy.predictor().tables, [e for e in examples if e.label]))


def _renamed(repeats: Iterable[Repeat], names: Mapping[str, str]) -> list[Repeat]:
    excess = Counter[Repeat]()
    for repeat in repeats:
        if label := names.get(repeat.label, repeat.label):
            excess[repeat._replace(label=label, excess=0)] += repeat.excess
    return [repeat._replace(excess=copies) for repeat, copies in excess.items()]


def _relabelled(spec: Spec, names: Mapping[str, str]) -> Spec:
    """A class may go back to a name that it had, which then leads nowhere else."""
    relabel = {old: new for old, new in (spec.relabel or {}).items() if old not in names.values()}
    relabel |= {old: new or False for old, new in names.items()}
    return Spec.parse(spec.settings() | {"relabel": relabel}, like=spec)


def _check_new_name(
    new: str, spec: Spec, staying: set[str], going: Mapping[str, int], *, renames: bool
) -> None:
    if renames and new in staying:
        raise StreamNBError(f"{new!r} is a class already; to join the two, use `merge --into`")
    if (leads_to := (spec.relabel or {}).get(new)) is not None and leads_to not in going:
        raise StreamNBError(
            f"{new!r} cannot be used{_hint(new, spec, staying)}. To free the name, start a learner "
            "whose spec's `relabel` leads it to itself."
        )
    same = ClassNames(replace(spec, classes=None, relabel=None), staying).class_of(new)
    if same != new:
        raise StreamNBError(f"{new!r} differs from the class {same!r} only in case or spacing")


def _hint(name: str, spec: Spec, classes: Iterable[str]) -> str:
    if (leads_to := (spec.relabel or {}).get(name)) is not None:
        return f": it now leads to {leads_to!r}" if leads_to else ": it was retired"
    near = near_name(name, sorted(classes))
    return f"; did you mean {near!r}?" if near else "; `stream-nb classes` lists them"


def _counted(store: Store, meta: Meta) -> dict[str, int]:
    return _summed(store.classes(), meta.transfer.classes if meta.transfer else {})


def _moves(spec: Spec, labels: Iterable[str], names: dict[str, str]) -> dict[str, str]:
    """A change of tags moves every set that holds one. Its events stay, with their other tags."""
    if not spec.multilabel:
        return names
    return {old: new for old in labels if (new := relabelled(old, names)) != old}


def _summed(events: Mapping[str, int], names: Mapping[str, str]) -> dict[str, int]:
    summed = Counter[str]()
    for name, count in events.items():
        summed[names.get(name, name)] += count
    del summed[RETIRED]
    return dict(summed)
