"""Merge, rename and retire a model's classes, while its learners and scorers run.

One commit makes the change. It adds to the spec's `relabel`, which every later label passes through
and which carries the thresholds, the priors and the fallback along. It respells the label numbers,
and so every entry of the ledger. It rewrites the sample and the outcomes, and stores a fit that was
made for the new classes beforehand. The counts are too many for it: see `learning.transfer`.

Under `scope`, a change is one scope's, and goes into its own table in the spec's `relabel_within`.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import Any

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import replace

from stream_nb.counts.scopes import qualified, scope_name, within
from stream_nb.errors import StreamNBError
from stream_nb.fields.tag_sets import relabelled
from stream_nb.fields.values import as_label
from stream_nb.learning import quality, sample
from stream_nb.learning.keys import LabelNumbers, scope_hash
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
from stream_nb.store.transfer import Sweep, Transfer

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
    scope: str | UnsetType = UNSET

    @classmethod
    def read(cls, store: Store, scope: str | None = None) -> "Listing":
        """It reads no counts but those of the events."""
        meta = store.meta()
        spec, counted = _view(store, meta, scope)
        events = dict(spec.by_name(counted))
        listed = (name for name in spec.classes or () if name not in (spec.relabel or ()))
        events |= {name: 0 for name in listed if name not in events}
        largest_first = dict(sorted(events.items(), key=lambda item: (-item[1], item[0])))
        alike = list(islice(near_pairs(sorted(events)), MOST_ALIKE))
        relabel, unfinished = spec.relabel or {}, bool(meta.transfer)
        return cls(
            store.name, largest_first, alike, relabel, unfinished, spec.multilabel, scope or UNSET
        )


class ScopeSize(Struct):
    classes: int = 0
    events: int = 0


def scope_sizes(store: Store) -> dict[str, ScopeSize]:
    """List a scoped model's scopes, largest first."""
    meta, sizes = store.meta(), defaultdict[str, ScopeSize](ScopeSize)
    counted = _counted(store, meta)
    for name, events in counted.items():
        sizes[scope_name(name)].events += events
    for name in meta.spec.by_name(counted):
        sizes[scope_name(name)].classes += 1
    return dict(sorted(sizes.items(), key=lambda item: (-item[1].events, item[0])))


class Change(Struct):
    """What is to be done. With no `classes`, it has been done before."""

    model: str
    classes: dict[str, int]  # those that go, with their events
    into: str | None  # None retires them
    events: int  # that `into` will have
    left: int  # classes that the model will have
    settings: dict[str, tuple[Any, Any]]  # those that follow, before and after
    multilabel: bool = False
    scope: str | UnsetType = UNSET

    @property
    def names(self) -> dict[str, str]:
        return dict.fromkeys(self.classes, self.into or RETIRED)


def preview(
    store: Store,
    old: Sequence[str],
    new: str | None,
    *,
    renames: bool = False,
    scope: str | None = None,
) -> Change:
    """Check a request, and say what it would do. With no `new` name, it retires the classes."""
    (spec, counted), events = _view(store, store.meta(), scope), Listing.read(store, scope).classes
    owner = f"the scope {scope!r}" if scope else store.name
    new, relabel = None if new is None else as_label(new), spec.relabel or {}
    going: dict[str, int] = {}
    for name in old:
        name = name if name in events else as_label(name)
        if name in events and name != new:
            going[name] = events[name]
        elif name not in events and relabel.get(name) != (new or False):
            raise StreamNBError(f"{owner} has no class {name!r}{_hint(name, spec, events)}")
    if new and going:
        _check_new_name(new, spec, events.keys() - going.keys(), going, renames=renames)

    names = dict.fromkeys(going, new or RETIRED)
    before, after = spec.settings(), _relabelled(spec, names).settings()
    settings = {k: (before[k], after.get(k)) for k in FOLLOWING if before.get(k) != after.get(k)}
    if scope:
        _check_shared(settings, is_retiring=not new)
        settings = {}
    left = spec.by_name(_summed(counted, _moves(spec, counted, names)))
    sizes = left.get(new or RETIRED, 0), len(left)
    return Change(store.name, going, new, *sizes, settings, spec.multilabel, scope or UNSET)


def apply(store: Store, change: Change) -> None:
    """Make a change, having finished any earlier one."""
    trainer = Trainer(store, AS_STORED, judges=False)
    if change.classes:
        if change.scope:
            trainer.writer.commit(partial(_switch_within, trainer, change.scope, change.names))
        else:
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
    spec, labels = _relabelled(replica.spec, names), LabelNumbers.read(trainer.store).labels
    moves = _moves(spec, [*labels, *replica.tables.classes], names)
    return switching(trainer, replica, spec, Transfer(moves))


def _switch_within(trainer: Trainer, scope: str, names: dict[str, str], replica: Replica) -> Commit:
    """The fit names no class, so it serves on."""
    own = (replica.spec.relabel_within or {}).get(scope, {})
    spec = with_own_relabel(replica.spec, scope, _extended(own, names))
    labels = within(scope, dict.fromkeys(LabelNumbers.read(trainer.store).labels))
    moves = {
        qualified(scope, old): new and qualified(scope, new)
        for old, new in _moves(spec, labels, names).items()
    }
    sweep = Sweep(scope_hash(scope), erases=False) if RETIRED in moves.values() else None
    commit = switching(trainer, replica, spec, Transfer(moves, sweep=sweep))
    commit.meta.changes += 1
    return commit


def with_own_relabel(spec: Spec, scope: str, own: Mapping[str, str | bool]) -> Spec:
    tables = (spec.relabel_within or {}) | {scope: own}
    return Spec.parse(spec.settings() | {"relabel_within": tables}, like=spec)


def switching(trainer: Trainer, replica: Replica, spec: Spec, transfer: Transfer) -> Commit:
    """Plan the commit that changes all that is small, and starts the transfer."""
    commit, names = Commit(replica), transfer.classes
    commit.meta.spec, commit.meta.transfer, commit.frees = spec, transfer, True
    commit.meta.transfers += 1

    numbers = LabelNumbers.read(trainer.store).relabelled(names)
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
    relabel = _extended(spec.relabel or {}, names)
    return Spec.parse(spec.settings() | {"relabel": relabel}, like=spec)


def _extended(relabel: Mapping[str, str | bool], names: Mapping[str, str]) -> dict[str, str | bool]:
    """A class may go back to a name that it had, which then leads nowhere else."""
    kept = {old: new for old, new in relabel.items() if old not in names.values()}
    return kept | {old: new or False for old, new in names.items()}


def _check_shared(following: Iterable[str], *, is_retiring: bool) -> None:
    """Refuse a change that a setting would have to follow, for one scope alone."""
    for key in following:
        if key == "fallback" or (key != "classes" and not is_retiring):
            raise StreamNBError(
                f"the spec's `{key}` names that class for every scope, so it cannot follow one "
                "scope's change. First take the class out of it."
            )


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


def _view(store: Store, meta: Meta, scope: str | None) -> tuple[Spec, dict[str, int]]:
    """Give the spec and the events by class: a plain model's, or one scope's."""
    spec, counted = meta.spec, _counted(store, meta)
    if spec.scope and not scope:
        raise StreamNBError(
            f"each {spec.scope!r} of {store.name} has classes of its own, so give --scope. To lead "
            "every scope's later labels elsewhere, use the spec's `relabel`."
        )
    return (spec.within(scope), within(scope, counted)) if scope else (spec, counted)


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
