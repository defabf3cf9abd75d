"""Move the counts of merged, renamed and retired classes, in steps that keep Redis responsive.

`repair.classes` changes all that is small in one commit, which also puts a **transfer** in `meta`.
Every writer carries that on before it does anything else, so one that is killed costs nothing. The
window's parts go first, a branch at a time, and then the counts, some rows at a time.

A scorer never sees half of it. Its replica moves all the counts at once, in memory, as soon as it
meets the transfer. A step stores the final values of whole rows, which that replica holds already.

Under `scope` the ledger must always tell whose an entry is, by its label or else by a mark. So when
a scope retires classes, a **sweep** first marks their entries. To erase a scope is to retire all
its classes, with a sweep that blanks its entries instead, and a last step that empties the streams.
"""

from collections import deque

import numpy as np
from msgspec.structs import replace

from stream_nb.errors import Stale
from stream_nb.kernels.types import Ints
from stream_nb.learning import ledger, pruning, scope_windows, window
from stream_nb.learning.file_rows import FILE_ROWS
from stream_nb.learning.keys import NO_LABEL, LabelNumbers
from stream_nb.learning.ledger import LEDGER
from stream_nb.store.packed import BlockLog
from stream_nb.store.protocol import Commit, Store
from stream_nb.store.replica import Replica
from stream_nb.store.transfer import Sweep, Transfer

STEP = 16_000  # counts that one commit moves, at most
SWEPT, CHANGED = 50_000, 5000  # entries that one commit reads, and changes


class TransferSteps:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._rows: deque[Ints] = deque()  # by step; others may have moved some of them since
        self._found_in: object = None

    def plan(self, replica: Replica, transfer: Transfer) -> Commit:
        """Plan the next step. The last one takes the transfer out of `meta`."""
        if replica.is_ahead:
            self._store.release()
            raise Stale("the replica holds counts that the store has yet to move")
        if transfer.sweep and (commit := self._sweeping(replica, transfer, transfer.sweep)):
            return commit
        if step := window.merging_step(self._store, replica, transfer.branch, transfer):
            commit, branch = step
            commit.meta.transfer = replace(transfer, branch=branch)
            return commit

        commit, tables = Commit(replica), replica.tables
        commit.frees = True
        if self._found_in != (now := (tables, tables.numbering, replica.meta.transfers)):
            rows, size = transfer.rows(tables), max(STEP // (len(transfer.classes) or 1), 1)
            self._rows, self._found_in = deque(np.split(rows, range(size, len(rows), size))), now
        while self._rows:
            cells = tables.cells(self._rows[0])
            if delta := transfer.delta(tables, cells):
                commit.delta = delta
                pruning.carry_rounds(self._store, commit, cells, transfer)
                return commit
            self._rows.popleft()
        del commit.meta.transfer
        if transfer.sweep and transfer.sweep.erases:
            commit.erases = True
            scope_windows.end(commit, transfer.sweep.scope)
        self._found_in = None
        return commit

    def _sweeping(self, replica: Replica, transfer: Transfer, sweep: Sweep) -> Commit | None:
        commit = Commit(replica)
        commit.frees = True
        if len(positions := _next_in(LEDGER, replica, sweep.ledger)):
            sweep = replace(sweep, ledger=self._sweep_ledger(commit, positions, sweep))
        elif sweep.erases and len(positions := _next_in(FILE_ROWS, replica, sweep.file_rows)):
            blocks = FILE_ROWS.read(self._store, FILE_ROWS.span(replica.meta), positions)
            marks = (blocks.at(positions)["run"] >> 32).astype(np.uint32)
            theirs = positions[marks == sweep.mark]
            blocks.write(commit, theirs, np.zeros(len(theirs), FILE_ROWS.entry))
            sweep = replace(sweep, file_rows=int(positions[-1]) + 1)
        elif swept := scope_windows.sweep(self._store, commit, sweep.scope, sweep.window):
            sweep = replace(sweep, window=sweep.window + swept)
        else:
            return None
        commit.meta.transfer = replace(transfer, sweep=sweep)
        return commit

    def _sweep_ledger(self, commit: Commit, positions: Ints, sweep: Sweep) -> int:
        """Give the position to go on from. Other scopes' retired labels were swept before."""
        blocks = LEDGER.read(self._store, LEDGER.span(commit.replica.meta), positions)
        entries, numbers = blocks.at(positions), LabelNumbers.read(self._store)
        is_retired = numbers.current(entries["label"]) == NO_LABEL
        is_marked = sweep.erases & (entries["round"] == sweep.mark)
        theirs = np.flatnonzero(np.where(entries["label"] == NO_LABEL, is_marked, is_retired))
        changed = entries[theirs[:CHANGED]]
        if sweep.erases:
            ledger.drop_contents(self._store, commit, changed["key"])
            changed[:] = 0
        else:
            changed["label"], changed["round"] = NO_LABEL, sweep.mark
        blocks.write(commit, positions[theirs[:CHANGED]], changed)
        return int(positions[theirs[CHANGED]] if len(theirs) > CHANGED else positions[-1] + 1)


def _next_in(log: BlockLog, replica: Replica, reached: int) -> Ints:
    span = log.span(replica.meta)
    start = max(reached, span.start)
    return np.arange(start, min(start + SWEPT, span.stop))
