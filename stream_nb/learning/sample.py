"""A sample of the events that count, kept in the store for fitting.

It holds the events whose contents have the lowest fingerprints, and the lowest few of each class.
So it depends on the events and not on their order, and all copies of a text are in it or none is.
More is stored than a fit reads, so that the events which take the place of retracted or expired
ones are at hand. An event is its packed features, never its text.

Under `scope` no class has a floor, and instead no scope may fill the sample. A fingerprint then has
the scope's hash added, so that scopes share no content and each has floods of its own.

For a variant that resists floods (see `model.floods`), it also holds the contents that keep coming,
whatever their fingerprints, and lists those with far too many copies as the *repeats*.
"""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from stream_nb.counts.scopes import names_within, qualified, scope_name
from stream_nb.kernels.sample import ROW, lowest, merge
from stream_nb.kernels.types import Ints, Mask, Records
from stream_nb.learning.contents import ContentPool
from stream_nb.learning.keys import NO_LABEL, LabelNumbers, as_names
from stream_nb.model.fit.examples import Example
from stream_nb.model.tables import Repeat
from stream_nb.spec import Spec
from stream_nb.store.meta import Meta
from stream_nb.store.packed import Buckets
from stream_nb.store.protocol import Commit, Store
from stream_nb.store.schema import SAMPLE_BUCKETS, SAMPLE_EVENTS

EXAMPLES = 10_000  # that a fit reads, while they fit in BYTES
BYTES = 16_000_000
FLOOR = 50  # examples of each class, where the classes are few enough
SCOPE_SHARE = 0.02  # of the examples, that one scope may have where the scopes are many enough
RESERVE = 1.25  # What is stored is this many times as large.
LARGEST_EVENT = 32_000  # packed bytes; larger events stay out
MOST_PINNED, RECENT = 256, 4096  # contents kept for their copies; labels in which to notice them
LEAST_COPIES = 20  # of a repeat, which also has so many times the copies of most contents
HARMLESS_SHARE, KEPT_SHARE = 0.03, 0.01  # of its class's other events: no flood; what is read
MOST_REPEATS, REPEAT_BYTES = 64, 100_000

Horizon = int | Callable[[Ints], Ints]  # under `scope`, it goes by the labels' numbers

SAMPLE = Buckets(
    SAMPLE_BUCKETS,
    ROW,
    ("fingerprint", "label", "slice"),
    lambda rows: rows["fingerprint"] & 0xFF,
)


class Moves(NamedTuple):
    """Events that enter or leave classes."""

    contents: ContentPool
    places: Ints
    fingerprints: Ints  # as `salted` gives them
    labels: Ints
    slices: Ints
    signs: Ints
    frequent: Ints  # the fingerprints that have come often of late


class RecentContents:
    """The fingerprints of the last labels that one learner saw, to notice a flood that trickles."""

    def __init__(self) -> None:
        self._seen: Ints = np.zeros(0, np.uint64)

    def frequent(self, fingerprints: Ints) -> Ints:
        """Note a batch's fingerprints, and give those that have come often."""
        seen = np.concatenate([self._seen, fingerprints])
        self._seen, times = seen[-RECENT:], LEAST_COPIES // 4
        seen = np.sort(seen)
        return np.unique(seen[times:][seen[times:] == seen[:-times]])


def harmless_copies(events: int) -> float:
    """Give the copies of one event that cannot distort a class of so many."""
    return max(LEAST_COPIES, HARMLESS_SHARE * events)


def salted(fingerprints: Ints, labels: Ints, numbers: LabelNumbers, spec: Spec) -> Ints:
    """Give the fingerprints by which the sample knows some events, given their labels' numbers."""
    return fingerprints + numbers.scopes()[labels] if spec.scope else fingerprints


def is_kept(spec: Spec) -> bool:
    """A variant that cannot leave an event out has no use for a sample."""
    return spec.sample and spec.formula.reversible


def update(
    commit: Commit,
    rows: Records,
    horizon: Horizon,
    numbers: LabelNumbers,
    moves: Moves | None = None,
) -> Records:
    """Add to a commit what these moves and this horizon do to the sample. Give its new rows."""
    merged, changed = merge(np.require(rows, requirements="W"), _as_rows(moves))
    oldest = horizon(merged["label"]) if callable(horizon) else horizon
    merged["copies"][merged["slice"] < oldest] = 0
    packed: dict[int, bytes] = {}
    merged["size"] = _sizes(merged, rows)
    was_stored, lists_repeats = merged["size"] > 0, commit.replica.spec.formula.resists_floods
    scopes = _scopes(merged, numbers, commit.replica.spec)
    kept = _kept(merged, was_stored, moves, scopes, lists_repeats)
    while moves and (unpacked := kept & (merged["size"] == 0)).any():
        packed |= _pack(merged, unpacked, moves)
        kept = _kept(merged, was_stored, moves, scopes, lists_repeats)
    after = merged.compress(kept)
    touched = merged.compress(np.where(kept, changed, was_stored))
    if not len(touched):
        return rows
    SAMPLE.write(commit, after, touched)
    if lists_repeats or commit.replica.tables.repeats:  # An earlier variant's list holds contents.
        _list_repeats(commit, after, numbers, moves)
    _drop_contents(commit, touched, after)
    new = merged["fingerprint"][kept & ~was_stored]
    commit.put(
        SAMPLE_EVENTS, dict(zip(as_names(new), map(packed.__getitem__, new.tolist()), strict=True))
    )
    if not is_stored(commit.replica.meta) and commit.replica.tables.labels:
        commit.meta.is_sample_partial = True
    return after


def examples(store: Store, most: int | None = None) -> list[Example]:
    """Read what a fit rests on, or its start. While learners run, it may lack a few events."""
    rows = SAMPLE.read(store).copy()
    numbers = LabelNumbers.read(store)
    scopes = _scopes(rows, numbers, store.meta().spec)
    chosen, cutoffs = _lowest(rows, 1.0, scopes)
    rows = rows.compress(chosen)
    if not len(rows):
        return []
    fingerprints, labels = rows["fingerprint"], rows["label"]
    differs = (fingerprints[1:] != fingerprints[:-1]) | (labels[1:] != labels[:-1])
    is_first = np.append(True, differs)
    copies = np.add.reduceat(rows["copies"], np.flatnonzero(is_first))
    # The floor takes a rare class's events at a higher rate than others', and weights undo that.
    rates = np.where((cutoffs > 0) & (scopes is None), cutoffs / 2.0**64, 1.0)
    weights = np.minimum(rates[0] / rates[labels[is_first]], 1.0)
    keys = as_names(fingerprints[is_first][:most])
    contents, names = store.read(SAMPLE_EVENTS, keys), numbers.names(labels[is_first])
    return [
        Example(contents[key], label, count, weight)
        for key, label, count, weight in zip(
            keys, names, copies.tolist(), weights.tolist(), strict=False
        )
        if key in contents
    ]


def renumber(commit: Commit, rows: Records, numbers: LabelNumbers) -> None:
    """Follow a change of classes."""
    if not len(rows):
        return
    after = rows.copy()
    after["label"] = numbers.current(rows["label"])
    after = np.sort(after.compress(after["label"] != NO_LABEL), order=SAMPLE.order)
    after = merge(after[:0], after)[0]
    SAMPLE.write(commit, after, rows)
    _drop_contents(commit, rows, after)


def is_stored(meta: Meta) -> bool:
    return bool(meta.changed_in(SAMPLE_BUCKETS))


def is_whole(meta: Meta) -> bool:
    """Tell whether the sample was drawn from all of the model's events."""
    return is_stored(meta) and not meta.is_sample_partial


def clear(commit: Commit) -> None:
    commit.clear(SAMPLE.table)
    commit.clear(SAMPLE_EVENTS)
    commit.meta.set_changed_in(SAMPLE_BUCKETS, 0)
    commit.meta.is_sample_partial, commit.meta.repeats = False, []


def _kept(
    rows: Records, was_stored: Mask, moves: Moves | None, scopes: Ints | None, pins: bool
) -> Mask:
    """Choose the lowest rows and, if it `pins`, those of other contents that keep coming."""
    kept = _lowest(rows, RESERVE, scopes)[0]
    if pins:
        others = np.flatnonzero(~kept & (rows["copies"] > 0))
        contents, of_row = np.unique(rows["fingerprint"][others], return_inverse=True)
        copies = np.bincount(of_row, rows["copies"][others], len(contents))
        is_frequent = np.isin(contents, moves.frequent if moves else ())
        stays = (np.bincount(of_row, was_stored[others], len(contents)) > 0) & (copies > 1)
        wanted = np.flatnonzero(is_frequent | stays)
        pinned = wanted[np.lexsort((-copies[wanted], ~is_frequent[wanted]))[:MOST_PINNED]]
        kept[others] = np.isin(of_row, pinned)
    return kept


def _list_repeats(
    commit: Commit, rows: Records, numbers: LabelNumbers, moves: Moves | None
) -> None:
    """A content's copies are cut by one factor in all its classes, which keeps its own odds."""
    tables, (usual, suspects) = commit.replica.tables, _most_copied(rows, numbers)
    contents = {repeat.fingerprint: repeat.content for repeat in tables.repeats}
    classes = Counter(tables.classes if suspects else ())
    if suspects and moves:
        labels, of_move = np.unique(moves.labels, return_inverse=True)
        gains = np.bincount(of_move, moves.signs).astype(int).tolist()
        classes.update(dict(zip(numbers.names(labels), gains, strict=True)))
    repeats, copied, ordered = [], sum(suspects.values(), Counter[str]()), sorted(classes)
    for fingerprint, by_class in suspects.items():
        [(label, most)] = by_class.most_common(1)
        others = max(classes[label] - copied[label], 0)
        # A class that has little else, such as one fixed price, stays as large as the others are.
        rivals = ordered
        if tables.is_scoped:
            scope = scope_name(label)
            rivals = [qualified(scope, name) for name in names_within(scope, ordered)]
        typical = (sum(map(classes.__getitem__, rivals)) - classes[label]) / max(len(rivals) - 1, 1)
        least = typical * most / copied[label] / (1 + others / 5) ** 2
        kept = max(usual, KEPT_SHARE * others, least)
        if most <= max(harmless_copies(others), 2 * kept):
            continue
        if fingerprint not in contents:
            if not moves or fingerprint not in moves.fingerprints:
                continue  # It is listed when it next comes.
            places = moves.places[moves.fingerprints == fingerprint]
            [contents[fingerprint]] = moves.contents.pack(places[:1])
        for label, count in sorted(by_class.items()):
            excess = int(count * (1 - kept / most))
            repeats.append(Repeat(contents[fingerprint], label, excess, fingerprint))
    if repeats != list(tables.repeats):
        commit.meta.repeats = repeats


def _most_copied(rows: Records, numbers: LabelNumbers) -> tuple[int, dict[int, Counter[str]]]:
    """Give the copies that most contents stay within, and by class those of any with far more."""
    if not len(rows):
        return 0, {}
    fingerprints = np.ascontiguousarray(rows["fingerprint"])
    edges = np.flatnonzero(np.concatenate([[True], fingerprints[1:] != fingerprints[:-1], [True]]))
    copies = np.add.reduceat(rows["copies"], edges[:-1])
    usual = int(np.sort(copies)[len(copies) * 9 // 10])
    suspects, found, room = np.flatnonzero(copies > LEAST_COPIES * usual), {}, REPEAT_BYTES
    for at in suspects[np.argsort(-copies[suspects], kind="stable")[:MOST_REPEATS]].tolist():
        ours, by_class = rows[edges[at] : edges[at + 1]], Counter[str]()
        for label, count in zip(numbers.names(ours["label"]), ours["copies"].tolist(), strict=True):
            by_class[label] += count
        if (size := int(ours["size"].max()) * len(by_class)) <= room:
            found[int(ours[0]["fingerprint"])], room = by_class, room - size
    return usual, found


def _drop_contents(commit: Commit, some: Records, after: Records) -> None:
    """Delete the contents of some rows, unless a row that stays has them too."""
    gone = some["fingerprint"][_sizes(some, after) == 0]
    commit.put(SAMPLE_EVENTS, dict.fromkeys(as_names(gone)))


def _sizes(some: Records, rows: Records) -> Ints:
    """Give the size that these sorted rows have for each of some rows' contents, or else 0."""
    wanted, held = (np.ascontiguousarray(each["fingerprint"]) for each in (some, rows))
    if not len(held):
        return np.zeros(len(wanted), np.uint32)
    places = np.searchsorted(held[:-1], wanted)
    return np.where(held[places] == wanted, rows["size"][places], 0)


def _scopes(rows: Records, numbers: LabelNumbers, spec: Spec) -> Ints | None:
    """Number the scopes that some rows have, from 1 on, and give each label's."""
    if not spec.scope:
        return None
    labels, scopes = np.unique(rows["label"]), np.zeros(len(numbers) + 1, np.int64)
    scopes[labels] = np.unique(numbers.scopes()[labels], return_inverse=True)[1] + 1
    return scopes


def _lowest(rows: Records, scale: float, scopes: Ints | None) -> tuple[Mask, Ints]:
    groups: Ints
    if scopes is None:
        by_label = np.bincount(rows["label"][rows["copies"] > 0], minlength=1)
        groups, classes = np.arange(len(by_label)), max(int(np.count_nonzero(by_label)), 1)
        floor = max(min(FLOOR, EXAMPLES // classes), 1)
        limits = EXAMPLES, BYTES, floor, BYTES / classes, len(rows)
    else:
        share = max(SCOPE_SHARE, 1 / scopes.max(initial=1))
        groups, limits = scopes, (EXAMPLES, BYTES, 0, 0, int(share * EXAMPLES))
    return lowest(rows, groups, *(int(np.ceil(scale * limit)) for limit in limits))


def _as_rows(moves: Moves | None) -> Records:
    if moves is None:
        return np.zeros(0, ROW)
    order = np.lexsort((moves.slices, moves.labels, moves.fingerprints))
    rows = np.zeros(len(order), ROW)
    rows["fingerprint"], rows["label"] = moves.fingerprints[order], moves.labels[order]
    rows["slice"], rows["copies"] = moves.slices[order], moves.signs[order]
    return rows


def _pack(rows: Records, which: Mask, moves: Moves) -> dict[int, bytes]:
    """Give the contents of some new rows, and note their sizes. Drop any that is too large."""
    wanted, of_row = np.unique(rows["fingerprint"][which], return_inverse=True)
    known, firsts = np.unique(moves.fingerprints, return_index=True)
    packed = moves.contents.pack(moves.places[firsts[np.searchsorted(known, wanted)]])
    sizes = np.fromiter(map(len, packed), np.int64, len(packed))[of_row]
    rows["size"][which] = sizes
    rows["copies"][which] *= sizes <= LARGEST_EVENT
    return dict(zip(wanted.tolist(), packed, strict=True))
