"""Keep a model within its budget by deleting its rarest features.

Every step of pruning starts a new round. From then on the store notes the round in which a count
appears, and the ledger the round in which an event was counted. A count younger than an event
holds nothing of that event, so a retraction leaves it alone.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from stream_nb.arrays import Ints
from stream_nb.fields.numbering import Features
from stream_nb.learning import slices
from stream_nb.model import names
from stream_nb.model.delta import Cells, Delta, Grid
from stream_nb.store.protocol import BORN, Store, Write
from stream_nb.store.replica import META, Replica

STEP = 20_000  # deletions in one write


class Plan(NamedTuple):
    features: dict[str, Features]  # by field
    counts: int  # stored counts that go with them
    commonest: int  # the total count of the commonest feature that goes


def plan(replica: Replica, target: int) -> Plan:
    """Choose the rarest features that bring the stored counts down to `target`.

    Of features that are as rare, pairs go before words, and old ones before new.
    """
    features: dict[str, Features] = {}
    rarity: list[Ints] = [np.zeros(0, int)]
    sizes: list[Ints] = [np.zeros(0, int)]
    for field in replica.spec.fields:
        if tables := list(replica.tables.families_of(field).values()):
            features[field], rows = tables[0].everything()
            others = (table.take(features[field]) for table in tables[1:])
            rarity.append(2 * rows.sum(axis=1) + ~features[field].is_pair)
            sizes.append(np.sum([np.diff(matrix.indptr) for matrix in (rows, *others)], axis=0))
    rank = np.concatenate(rarity)
    order = np.argsort(rank, kind="stable")
    freed = np.concatenate([[0], np.cumsum(np.concatenate(sizes)[order])])
    going = order[: np.searchsorted(freed, replica.tables.size - target)]
    chosen, start = {}, 0
    for field, held in features.items():
        chosen[field] = held.only(going[(start <= going) & (going < start + len(held))] - start)
        start += len(held)
    return Plan(chosen, int(freed[len(going)]), int(rank[going].max(initial=0)) // 2)


def prune(store: Store, replica: Replica, plan: Plan) -> None:
    """Carry out a plan. A `Conflict` means that another process got in the way."""
    epoch, round = replica.epoch, replica.meta.get("round")
    pruned = int(replica.meta.get("pruned", 0))
    for cells in _steps(replica, plan, STEP // (1 + len(slices.held(store)))):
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


def _steps(replica: Replica, plan: Plan, size: int) -> Iterator[Cells]:
    for field, features in plan.features.items():
        classes, tables = list(replica.tables.columns), replica.tables.families_of(field)
        rows = {family: counts.take(features) for family, counts in tables.items()}
        step_of = sum(matrix.indptr[:-1] for matrix in rows.values()) // max(size, 1)
        edges = [*np.unique(step_of, return_index=True)[1].tolist(), len(features)]
        for start, end in pairwise(edges):
            some = features.only(np.arange(start, end))
            grids = {family: Grid(some, classes, held[start:end]) for family, held in rows.items()}
            yield Delta(grids).flat()
