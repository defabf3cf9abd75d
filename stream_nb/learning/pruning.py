"""Keep a model within its budget by deleting its rarest features.

Every step of pruning starts a new round. From then on the store notes the round in which a count
appears, and the ledger the round in which an event was counted. A count younger than an event
holds nothing of that event, so a retraction leaves it alone.
"""

from typing import NamedTuple

import numpy as np

from stream_nb.learning import slices
from stream_nb.store import cells as names
from stream_nb.store.cells import Cells
from stream_nb.store.protocol import BORN, Store, Write
from stream_nb.store.replica import META, Replica

STEP = 20_000  # deletions in one write


class Plan(NamedTuple):
    steps: list[Cells]
    features: int
    counts: int  # stored counts that go with them
    commonest: int  # the total count of the commonest feature that goes


def plan(replica: Replica, target: int) -> Plan:
    """Choose the rarest features that bring the stored counts down to `target`.

    Of features that are as rare, pairs go before words, and old ones before new.
    """
    tables = replica.tables
    deltas = list(tables.rarest(target, STEP // 12))
    rows = np.unique(np.concatenate([np.zeros(0, int), *(delta.rows for delta in deltas)]))
    steps = [tables.amounts(delta).dicts() for delta in deltas]
    commonest = int(tables.row_counts()[rows].max(initial=0))
    return Plan(steps, len(rows), sum(map(len, deltas)), commonest)


def prune(store: Store, replica: Replica, plan: Plan) -> None:
    """Carry out a plan. A `Conflict` means that another process got in the way."""
    epoch, round = replica.epoch, replica.meta.get("round")
    pruned = int(replica.meta.get("pruned", 0))
    for cells in plan.steps:
        following = str(int(round or 0) + 1)
        pruned += sum(map(len, cells.values()))
        write = Write(
            expect={META: {"epoch": epoch, "round": round}},
            put={META: {"round": following, "pruned": str(pruned)}},
            frees=True,
        )
        for table, held in cells.items():
            write.put[table] = write.put[BORN + table] = dict.fromkeys(held)
        slices.forget(store, cells, write)
        store.write(write)
        round = following


def surviving(store: Store, cells: Cells, round: int) -> Cells:
    """Of what events added in one round, keep what has not been pruned since."""
    tables = {
        table: list(held) for table, held in cells.items() if table.startswith(names.PER_FEATURE)
    }
    found = store.read(tables | {BORN + table: held for table, held in tables.items()})
    return cells | {
        table: {
            name: cells[table][name]
            for name in held
            if found[table][name] and int(found[BORN + table][name] or 0) <= round
        }
        for table, held in tables.items()
    }
