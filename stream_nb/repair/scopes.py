"""Erase a scope whole: its counts, and everything that holds its words, classes, ids or name.

Its remembered events and waiting labels go first, so that they teach it nothing more. The rest is a
change of classes that retires all of the scope's, which any writer finishes if the command is
killed: see `repair.classes` and `learning.transfer`.
"""

from functools import partial

import msgspec
from msgspec import Struct

from stream_nb.counts.scopes import qualified, within
from stream_nb.learning.keys import NO_LABEL, LabelNumbers, scope_hash
from stream_nb.learning.trainer import Trainer
from stream_nb.repair.classes import RETIRED, switching, with_own_relabel
from stream_nb.repair.forget import ledger_pages, waiting_labels
from stream_nb.spec import AS_STORED
from stream_nb.store.protocol import Commit, Store
from stream_nb.store.replica import Replica
from stream_nb.store.schema import WAITING
from stream_nb.store.transfer import Sweep, Transfer

AT_ONCE = 5000  # waiting labels that one commit deletes


class Holdings(Struct):
    """What one model holds of a scope."""

    model: str
    classes: int
    events: int
    remembered: int
    waiting: int
    found: bool  # any of those, or any other trace

    @classmethod
    def read(cls, store: Store, scope: str) -> "Holdings":
        counted, spec = within(scope, store.classes()), store.meta().spec.within(scope)
        kept = store.remembered.ids(qualified(scope, "")), _waiting(store, scope)
        held = len(spec.by_name(counted)), sum(counted.values()), len(kept[0]), len(kept[1])
        return cls(store.name, *held, found=any(held) or _has_traces(store, scope))


def erase_scope(store: Store, scope: str) -> None:
    """It is harmless to repeat. A label that comes after it starts the scope anew."""
    trainer, waiting = Trainer(store, AS_STORED, judges=False), _waiting(store, scope)
    store.remembered.delete(store.remembered.ids(qualified(scope, "")))
    for start in range(0, len(waiting), AT_ONCE):
        trainer.writer.commit(partial(_ending_waits, waiting[start : start + AT_ONCE]))
    trainer.writer.commit(partial(_retiring_all, trainer, scope))
    trainer.writer.commit(Commit)
    trainer.fitter.settle(describes=True)


def _has_traces(store: Store, scope: str) -> bool:
    """Look for an unfinished erasure, classes that are empty or retired, and retractions."""
    meta, sweep = store.meta(), Sweep(scope_hash(scope), erases=True)
    if meta.transfer and meta.transfer.sweep and meta.transfer.sweep.scope == sweep.scope:
        return True
    names = [*LabelNumbers.read(store).labels, *meta.spec.own_relabel]
    marks = (page["round"][page["label"] == NO_LABEL] for page in ledger_pages(store, meta))
    return bool(within(scope, dict.fromkeys(names))) or any(sweep.mark in page for page in marks)


def _waiting(store: Store, scope: str) -> list[str]:
    return [name for names in within(scope, waiting_labels(store)).values() for name in names]


def _ending_waits(names: list[str], replica: Replica) -> Commit:
    commit = Commit(replica)
    commit.put(WAITING, dict.fromkeys(names))
    commit.frees = True
    return commit


def _retiring_all(trainer: Trainer, scope: str, replica: Replica) -> Commit:
    prefix, labels = qualified(scope, ""), LabelNumbers.read(trainer.store).labels
    retired = {label: RETIRED for label in labels if label.startswith(prefix)}
    transfer = Transfer(retired, sweep=Sweep(scope_hash(scope), erases=True))
    commit = switching(trainer, replica, with_own_relabel(replica.spec, scope, {}), transfer)
    commit.meta.changes += 1
    if stored := replica.meta.label_values:
        values = {k: v for k, v in msgspec.json.decode(stored).items() if not k.startswith(prefix)}
        commit.meta.label_values = msgspec.json.encode(values).decode()
    return commit
