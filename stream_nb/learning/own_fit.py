"""Fit a model for a reader that overrides its variant, α, prior or balance.

The stored fit holds only for the stored settings, so such a reader makes its own from the stored
sample, and keeps it with its replica. The reader fits again whenever a learner stores a new fit.
"""

from collections.abc import Iterator

from stream_nb.learning import sample
from stream_nb.model.fitting import fit
from stream_nb.spec import Spec
from stream_nb.store.protocol import Store
from stream_nb.store.replica import Replica


def is_due(replica: Replica, spec: Spec) -> bool:
    stored, (beside, own) = replica.calibration, replica.own_fit
    if not stored or stored.holds_for(spec):
        return False
    is_current = beside == stored and (own is None or own.holds_for(spec))
    return not is_current and spec.formula.reversible and sample.is_stored(replica.meta)


def steps(store: Store, replica: Replica, spec: Spec) -> Iterator[None]:
    """Fit, holding the replica's lock for one short step at a time."""
    stored, fitting = replica.calibration, fit(spec, replica.tables, sample.examples(store))
    while True:
        try:
            with replica.lock:
                next(fitting)
        except StopIteration as end:
            replica.own_fit = stored, end.value
            return
        yield


def settle(store: Store, replica: Replica, spec: Spec) -> None:
    """Take all the steps at once, if a fit is due."""
    for _ in steps(store, replica, spec) if is_due(replica, spec) else ():
        pass
