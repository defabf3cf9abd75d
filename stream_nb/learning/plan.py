"""Work out the one commit that learns a batch of labels. Nothing here writes to a store."""

from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np

from stream_nb.counts import Delta
from stream_nb.errors import BadEvent, Reason
from stream_nb.kernels import ledger as rules
from stream_nb.kernels.types import Ints, Mask, Records
from stream_nb.learning import contents, ledger, pruning, quality, sample
from stream_nb.learning.keys import NO_LABEL
from stream_nb.learning.labels import LabelBatch, Labelled
from stream_nb.learning.ledger import Excess
from stream_nb.learning.state import State
from stream_nb.learning.times import CLOCK_SKEW
from stream_nb.learning.window import follow_events, write_clocks, write_part
from stream_nb.model.fit.calibration import Trials
from stream_nb.store.protocol import Commit

OTHER_CONTENT = (
    "this id was learned with other content, which the retraction does not match; "
    'send that content, or use `identity = "id"`'
)
NO_CONTENT = "the label leaves out its event's fields, and the model holds nothing under its id"


@dataclass
class Tally:
    """What labels turned out to be, beyond new events."""

    repeated: int = 0  # labels that said what the model knew
    corrected: int = 0  # labels that changed an event's class or content, or retracted it
    overruled: int = 0  # labels that differed from a record which outranks them
    rows_overruled: int = 0  # those of the overruled that were a file's rows
    reused: int = 0  # those of the corrections that gave an id other content
    left_out: int = 0  # rows with no id that an earlier file had, under `only_new`

    @property
    def merged(self) -> int:
        """The labels that were about an event whose id the model knew."""
        return self.repeated + self.corrected + self.overruled

    def add(self, other: "Tally") -> None:
        for field in fields(self):
            setattr(self, field.name, getattr(self, field.name) + getattr(other, field.name))


class Plan(NamedTuple):
    commit: Commit
    tally: Tally
    refusals: list[tuple[Labelled, BadEvent]]
    excess: Excess  # Room must be made first, unless this is zero.
    state: State
    trials: Trials | None  # For a variant that is not reversible: the tests that it learned from.
    sample: Records | None  # its rows after the commit
    outcomes: Records | None


class Resolved(NamedTuple):
    """What the ledger's rules make of a batch. `kernels.ledger` defines the terms."""

    verdicts: Ints  # by label
    moves: Records
    entries: Records  # by slot, as the batch leaves them
    held: Ints  # by slot: the content that each entry then counts
    seen: Ints  # by window


def plan(state: State, batch: LabelBatch, *, judges: bool = False, only_new: bool = False) -> Plan:
    """`judges` tests new labels for live quality. `only_new` leaves out what earlier files had."""
    replica, window = state.replica, state.window
    commit = Commit(replica)
    left_out: Ints = np.zeros(0, np.int64)
    if state.file_rows:
        state.file_rows.write(commit, replica.spec, only_new=only_new)
        if only_new:
            left_out = state.file_rows.shared

    # The ledger turns labels into moves: events that enter or leave classes.
    resolved = _resolve(commit, state, batch, left_out)
    if replica.spec.scope:
        ledger.mark_scopes(resolved.entries, batch.events, state.ledger)
    excess = _write_ledger(commit, state, resolved.entries, resolved.held)
    state.numbers.write(commit, state.stored_labels)

    # The window drops the moves of slices that no longer count.
    in_window = _in_scope_windows if state.scope_windows else _in_window
    moves, in_slices, horizon = in_window(commit, state, batch, resolved)

    # The others change the counts, and the sample with them.
    trials, sampled = None, state.sample
    if len(moves):
        commit.delta = _count(commit, state, moves, in_slices)
        if not replica.spec.formula.reversible:
            trials = _descend(commit, state, moves)
        pruning.note_rounds(commit)
        commit.meta.changes += len(moves)
    if sampled is not None and (len(moves) or horizon != window.horizon):
        contents, labels = moves["content"], moves["label"]
        salted = sample.salted(
            state.pool.fingerprints[contents], labels, state.numbers, replica.spec
        )
        columns = contents, salted, labels, in_slices, moves["sign"]
        moved = sample.Moves(state.pool, *columns, state.frequent)
        sampled = sample.update(commit, sampled, horizon, state.numbers, moved)

    outcomes = _judge(commit, state, batch, resolved, judges)
    tally = _tally(resolved.verdicts, batch, len(left_out))
    refusals = _refusals(state, batch, resolved.verdicts)
    return Plan(commit, tally, refusals, excess, state, trials, sampled, outcomes)


def _in_window(
    commit: Commit, state: State, batch: LabelBatch, resolved: Resolved
) -> tuple[Records, Ints, sample.Horizon]:
    """Move the horizon. Give the moves that count, their slices and that horizon."""
    window, moves, horizon = state.window, resolved.moves, state.window.horizon
    if not window.length:
        return moves, np.zeros(len(moves), np.int64), horizon
    if (seen := int(resolved.seen[0])) != window.seen:
        horizon = window.horizon_at(seen)
        commit.meta.horizon, commit.meta.seen = horizon, seen
    elif state.replica.spec.time:
        horizon = follow_events(commit, window, state.clocks, [d.time for d in batch.details])
        if horizon != window.horizon:
            commit.meta.horizon = horizon
    slices = window.unwrapped(moves["slice"])
    return moves.compress(slices >= horizon), slices[slices >= horizon], horizon


def _in_scope_windows(
    commit: Commit, state: State, batch: LabelBatch, resolved: Resolved
) -> tuple[Records, Ints, sample.Horizon]:
    """Do the same for each of the batch's scopes."""
    windows, scopes, moves = state.scope_windows, state.numbers.scopes(), resolved.moves
    assert windows
    times = [each.time for each in batch.details]
    if not state.replica.spec.time:  # The steps of an undo have the times of old records.
        is_new = batch.origins["action"] == rules.LEARN
        times = (state.window.times(batch.origins["timestamp"]) * is_new).tolist()
    windows.advance(times)
    slices, count = windows.slices(scopes[moves["label"]], moves["slice"])
    windows.write(commit, state.pool, state.numbers, moves.compress(count), slices[count])
    return moves.compress(count), slices[count], lambda labels: windows.horizons(scopes[labels])


def _resolve(commit: Commit, state: State, batch: LabelBatch, left_out: Ints) -> Resolved:
    """Spell each label as the entry that it would leave, and apply the rules."""
    spec, window, lookup = state.replica.spec, state.window, state.ledger
    entries = ledger.as_entries(batch.origins, lookup, window.now)
    entries["label"], entries["round"] = state.labels, state.replica.meta.round
    if spec.order or spec.authority:
        ledger.add_precedence(entries, batch.details)
    if spec.time:
        entries["slice"] = _own_slices(state, batch)
    elif window.by_time:
        times = window.times(batch.origins["timestamp"])
        entries["slice"] = times // window.width
        if not state.scope_windows:
            write_clocks(commit, state.clocks, batch.origins, times)

    wanted, are_resent = state.contents.copy(), batch.origins["is_resent"].copy()
    wanted[left_out] = wanted[state.crowded] = rules.REFUSED
    seen, windows = np.array([window.seen]), np.zeros(len(batch), np.int64)
    if state.scope_windows:
        seen, windows = state.scope_windows.seen, state.scope_windows.numbers
    requests = rules.Requests(entries, state.actions, wanted, lookup.slots, are_resent, windows)
    slots = rules.Slots(lookup.entries.copy(), state.held.copy())
    latest = window.now + CLOCK_SKEW
    alphabetical = state.numbers.alphabetical(np.append(state.labels, lookup.entries["label"]))
    ranking = rules.Ranking(state.pool.fingerprints, alphabetical, latest)
    width = window.width if window.length and not window.by_time else 0
    verdicts, moves = rules.resolve(requests, slots, ranking, seen, width)
    return Resolved(verdicts, moves, slots.entries, slots.contents, seen)


def _own_slices(state: State, batch: LabelBatch) -> Ints:
    """A label with no time leaves its event where it is. A new one goes by its record's."""
    window, lookup, times = state.window, state.ledger, [each.time for each in batch.details]
    own = np.array([-1 if time is None else time for time in times], np.int64)
    slices = np.where(own < 0, window.times(batch.origins["timestamp"]), own)
    slices = np.maximum(slices, window.earliest) // window.width
    if None in times:
        held = lookup.entries["slice"].tolist()  # 0 in a blank or a void entry
        for i, slot in enumerate(lookup.slots.tolist()):
            if slot >= 0:
                slices[i] = held[slot] = (times[i] is None and held[slot]) or slices[i]
    return slices


def _write_ledger(commit: Commit, state: State, entries: Records, held: Ints) -> Excess:
    lookup, meta = state.ledger, state.replica.meta
    filled = entries["learned_at"] > 0
    if not filled.any():
        return Excess()
    span = lookup.blocks.write(commit, lookup.positions[filled], entries.compress(filled))
    size = len(span) if len(span) > len(lookup.blocks.span) else 0  # Only growth needs room.
    counted = 0
    if state.replica.spec.keeps_contents:
        growth = contents.write(commit, state.pool, lookup.keys, state.held, held)
        commit.meta.counted_bytes += growth
        counted = meta.counted_bytes + growth if growth > 0 else 0
    return Excess.over(state.replica.spec, size, counted)


def _count(commit: Commit, state: State, moves: Records, in_slices: Ints) -> Delta:
    """Give the change in counts, and keep each slice's share of it."""
    round, shares = state.replica.meta.round, []

    def counted(some: Records) -> Delta:
        return state.pool.count(some["content"], state.numbers.names(some["label"]), some["sign"])

    has_parts = state.window.length and not state.scope_windows
    if not has_parts:
        if state.ages is pruning.ALL_OLD:
            return counted(moves)
        in_slices = np.zeros_like(in_slices)
    for slice in np.unique(in_slices).tolist():
        ours, parts = moves.compress(in_slices == slice), []
        for since in np.unique(ours["round"]).tolist():
            delta = counted(ours.compress(ours["round"] == since))
            parts.append(delta if since == round else state.ages.surviving(delta, since))
        shares.append(Delta.sum(parts))
        if has_parts:
            write_part(commit, slice, shares[-1])
    return Delta.sum(shares)


def _judge(
    commit: Commit, state: State, batch: LabelBatch, resolved: Resolved, judges: bool
) -> Records | None:
    """Test the model on new labels, and revise the outcomes of the events that were corrected."""
    if state.outcomes is None:
        return None
    lookup, features = state.ledger, len(state.pool.batch.rows)
    new = np.flatnonzero((resolved.verdicts == rules.NEW) & (judges and _are_tests(state, batch)))
    keys = np.append(lookup.keys, np.uint64(0))[lookup.slots]
    fresh = quality.judge(commit, batch, new, keys, state.numbers, features)
    labels = resolved.entries["label"]
    return quality.update(commit, state.outcomes, fresh, lookup.keys, labels)


def _are_tests(state: State, batch: LabelBatch) -> Mask:
    """Tell which labels are fair tests: not handpicked ones, nor a backlog that builds the model.

    Such a backlog would be tested on a smaller, uncalibrated model than the one that it leaves.
    `quality.measure_sample` measures that model instead.
    """
    fit, events = state.replica.calibration, state.replica.tables.events
    are_fair: Mask = ~batch.origins["handpicked"]
    if state.sample is None or (fit and events < 2 * fit.events):
        return are_fair
    if len(batch) > quality.ALL_UP_TO:
        return np.zeros(len(batch), bool)
    return np.asarray(are_fair & ~batch.origins["backfill"])


def _descend(commit: Commit, state: State, moves: Records) -> Trials | None:
    """Add a step of the weights to the commit's delta."""
    predictor, entering = state.replica.predictor(), moves.compress(moves["sign"] > 0)
    if predictor.untrained or not len(entering):
        return None
    labels = state.numbers.names(entering["label"])
    bag = predictor.tables.unpack(state.pool.pack(entering["content"]), learn=False)
    scores = predictor.function.scores(bag)
    commit.delta = Delta.sum([commit.delta or Delta.empty(), scores.step(labels)])
    return Trials.of(scores, labels)


def _tally(verdicts: Ints, batch: LabelBatch, left_out: int) -> Tally:
    times = np.bincount(verdicts, minlength=rules.UNMATCHED + 1).tolist()
    return Tally(
        repeated=times[rules.REPEATED],
        corrected=times[rules.CHANGED] + times[rules.EDITED],
        overruled=times[rules.OVERRULED],
        rows_overruled=int(batch.origins["backfill"][verdicts == rules.OVERRULED].sum()),
        reused=times[rules.EDITED],
        left_out=left_out,
    )


def _refusals(state: State, batch: LabelBatch, verdicts: Ints) -> list[tuple[Labelled, BadEvent]]:
    is_unmatched = (verdicts == rules.UNMATCHED) & ~state.crowded
    no_content = is_unmatched & (state.labels != NO_LABEL) & (state.ledger.slots >= 0)
    other_content = is_unmatched & state.misses
    return [
        (batch.row(i), BadEvent(Reason.UNMATCHED, NO_CONTENT if no_content[i] else OTHER_CONTENT))
        for i in np.flatnonzero(no_content | other_content).tolist()
    ] + [
        (batch.row(i), BadEvent(Reason.SCOPE_FULL, ledger.no_share(state.replica)))
        for i in np.flatnonzero(state.crowded).tolist()
    ]
