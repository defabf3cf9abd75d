"""Commit to one model, planning again whenever another process gets in first."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress

from stream_nb.errors import Conflict, NoModel, Stale, StreamNBError, Unavailable
from stream_nb.store.protocol import Commit, Store
from stream_nb.store.replica import Replica

CHANGES = "changes"  # in `meta`: events that have entered or left the counts, and other steps


class Writer:
    """It stays with the epoch that it began with: a model that was replaced needs a new one."""

    def __init__(self, store: Store, replica: Replica) -> None:
        self.store, self.replica, self.epoch = store, replica, replica.epoch

    def catch_up(self) -> Replica:
        with suppress(NoModel):
            if (replica := self.store.replica()).epoch == self.epoch:
                self.replica = replica
                return replica
        raise Conflict("the model was replaced or dropped")

    def commit(self, plan: Callable[[Replica], Commit]) -> Commit:
        """Commit what `plan` makes of the current version.

        `Conflict` means that something the commit expects does not hold, or that the model is gone.
        """
        while True:
            with self.store.lease(), suppress(Stale):
                replica = self.catch_up()
                with self.reading(), replica.lock:  # Planning gives new features rows.
                    commit = plan(replica)
                self.store.commit(commit)
                return commit

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Read tables as of the replica's version. If that is past, any error becomes `Stale`.

        Tables can look damaged when another process commits meanwhile, or Redis loses writes.
        """
        replica, version = self.replica, self.replica.version
        try:
            yield
        except (Conflict, Unavailable):
            raise
        except StreamNBError:
            if self.catch_up() is replica and replica.version == version:
                raise
            raise Stale("the model changed while it was being read") from None

    def set_meta(self, values: Mapping[str, str | None]) -> None:
        def plan(replica: Replica) -> Commit:
            commit = Commit(replica)
            commit.meta = {k: value for k, value in values.items() if replica.meta.get(k) != value}
            return commit

        self.commit(plan)


def changes(meta: Mapping[str, str]) -> int:
    return int(meta.get(CHANGES, 0))


def note_change(commit: Commit, events: int = 1) -> None:
    """Note that the counts change, so that every learner knows that the fit is behind them."""
    commit.meta[CHANGES] = str(changes(commit.replica.meta) + events)
