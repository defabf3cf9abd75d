"""Decide what a batch of labels does to the ledger, one label at a time.

The **ledger** has an **entry** for each event with an id: the label that the event counts under,
and enough of the record that said so to rank it against the next. A label comes here spelled as the
entry that it would leave, with an **action**, which is LEARN unless an undo or an erasure sent it.
Nothing is counted here. The result is **moves**, each of which adds one event's counts to a class
or takes them out. An event's **content** is its features, known here only by a number. A label's
**verdict** says what it turned out to be, for the learner's tally and its dead letters.

For one event, with no entry at first:

    label                       verdict     moves           the entry then says
    spam, offset 7              NEW         +spam           spam, offset 7
    spam, offset 8              REPEATED                    spam, offset 8
    ham, offset 9               CHANGED     −spam  +ham     ham, offset 9
    spam, a row of a file       OVERRULED                   ham, offset 9
    a retraction, offset 12     CHANGED     −ham            no label, offset 12
    CANCEL of offset 12         REPEATED                    void
    RESTORE of offset 9         CHANGED     +ham            ham, offset 9

An entry is in one of four states:

    blank       The ledger has none for this event: `learned_at` is 0.
    labelled    The event is in the counts.
    retracted   It has no label, and still outranks older records.
    void        It has no label, and outranks nothing: what it said was undone.

Read `resolve`, then `_learn_again`, then `_outranks`. That has the rules of rank, which
docs/reference/labels.md gives under "Which record wins". `repair.undo` explains an undo.
"""

from typing import NamedTuple

import numpy as np

from stream_nb.kernels.jit import helper, kernel
from stream_nb.kernels.types import Ints, Mask, Records

# These bytes are stored. `time` and `ordinal` are packed: read them by the accessors at the end.
ENTRY = np.dtype(
    [
        ("key", "<u8"),  # a hash of the event's id and, unless `identity` is "id", its content
        ("id", "<u4"),  # a hash of the id alone
        ("label", "<u4"),  # its number, or 0 once the event is retracted
        ("time", "<i8"),  # the record's timestamp << 16 | its partition; see also `_version`
        ("ordinal", "<f8"),  # what ranks it among its kind: a version, a run or an offset
        ("slice", "<u4"),  # of the window, which holds the event's counts: the low 32 bits
        ("round", "<u4"),  # of pruning, in which it was counted
        ("learned_at", "<u4"),  # in seconds, when its last record was learned; 0 in a blank entry
        ("rank", "u1"),  # of the label's source, under `authority`
        ("flags", "u1"),
    ]
)
BACKFILL = 1  # It is a row of a named file. Without this, it is *live*.
CORRECTED = 2  # It changed what another run or a live record had said.
VERSIONED = 4  # It has the event's own `order`.
OLD_KEY = 8  # A migration gave it its `key`. The flag stays for as long as the entry does.
VOID = 16  # What it said was undone.
REPLACED = 32  # The event had a label before this one, be it the same or not.

# Actions. The steps of an undo are copies of earlier records, and rank as those did.
LEARN = 0
RESTORE = 1  # Learn it, if there is an entry: without one, the event may still be in the counts.
CANCEL, RESET = 2, 3  # Void the entry, if this record left it. Only an undo tells the two apart.
SUBTRACT = 4  # Take out an event that has no entry. A void entry then notes that it was done.
ERASE = 5  # Void the entry whatever left it, and leave nothing by which to find it.

# Verdicts. CHANGED is of the label and EDITED of the content. REPEATED also stands for any step of
# an undo that moves no counts, and UNMATCHED is a label that found nothing to act on.
NEW, REPEATED, CHANGED, EDITED, OVERRULED, UNMATCHED = range(6)

# How a record came: in its partition's order, or out of it as a step of an undo or a dead letter.
IN_ORDER, RESTORED, RESENT = range(3)

# In place of a content's number: none, whatever the entry counts, and "this label cannot be used".
NOTHING, HELD, REFUSED = -1, -2, -3

MOVE = np.dtype(
    [("content", "i8"), ("label", "i8"), ("sign", "i8"), ("slice", "u4"), ("round", "u4")]
)


class Requests(NamedTuple):
    """The batch, by label."""

    entries: Records  # the entry that each would leave
    actions: Ints
    contents: Ints
    slots: Ints  # the index of its event in `Slots`, or -1 if the ledger does not follow it
    are_resent: Mask  # It was a dead letter.
    windows: Ints  # which window of events it goes in: its scope's, or else 0


class Slots(NamedTuple):
    """The ledger, by each distinct event of the batch. `resolve` changes these arrays."""

    entries: Records
    contents: Ints  # what each entry counts


class Ranking(NamedTuple):
    """What comparing two labels takes, beyond their entries."""

    fingerprints: Ints  # by content
    alphabetical: Ints  # by label number: its index when the labels are sorted
    latest: int  # the last timestamp that is believed


@kernel
def resolve(
    requests: Requests, slots: Slots, ranking: Ranking, seen: Ints, width: int
) -> tuple[Ints, Records]:
    """Apply each label in turn. Give the verdicts and the moves.

    `seen` counts the events that have entered each window of events, where a slice holds `width`.
    Under any other window, or none, `width` is 0 and each label brings its own slice.
    """
    verdicts = np.full(len(requests.slots), REPEATED, np.int8)
    moves, count = np.zeros(2 * len(verdicts), MOVE), 0
    for i, slot in enumerate(requests.slots):
        new, action, content = requests.entries[i], requests.actions[i], requests.contents[i]
        leaving, entering = moves[2 * i], moves[2 * i + 1]
        if width and new["label"]:
            new["slice"] = (seen[requests.windows[i]] // width) & 0xFFFFFFFF

        if slot < 0 or not slots.entries[slot]["learned_at"]:
            if action == LEARN:
                verdicts[i] = _learn_first(slots, slot, new, content, entering)
            elif action == SUBTRACT:
                verdicts[i] = _subtract(slots, slot, new, content, leaving)
        elif action in (CANCEL, RESET):
            verdicts[i] = _cancel(slots, slot, new, content, leaving, ranking)
        elif action == ERASE:
            verdicts[i] = _erase(slots, slot, new, leaving)
        elif action in (LEARN, RESTORE):
            content = slots.contents[slot] if content == HELD else content
            if _lacks_content(new, content):
                verdicts[i] = UNMATCHED
            elif slots.entries[slot]["flags"] & VOID:
                verdicts[i] = _learn_over_void(slots, slot, new, content, entering, action)
            else:
                came = RESTORED if action == RESTORE else IN_ORDER
                came = RESENT if requests.are_resent[i] else came
                verdicts[i] = _learn_again(
                    slots, slot, new, content, leaving, entering, ranking, came, width
                )
        if width and entering["sign"]:
            seen[requests.windows[i]] += 1

    for i in range(len(moves)):
        if moves[i]["sign"]:
            moves[count] = moves[i]
            count += 1
    return verdicts, moves[:count]


# The actions. Each fills in the moves that it makes, and gives the verdict.


@helper
def _learn_first(slots: Slots, slot: int, new: Records, content: int, entering: Records) -> int:
    """A retraction leaves an entry too, so that it holds against a label that is yet to come."""
    content = slots.contents[slot] if content == HELD else content
    if _lacks_content(new, content):
        return UNMATCHED
    _move(entering, new, content, 1)
    _store(slots, slot, new, content)
    return NEW if new["label"] else UNMATCHED


@helper
def _learn_over_void(
    slots: Slots, slot: int, new: Records, content: int, entering: Records, action: int
) -> int:
    _move(entering, new, content, 1)
    _store(slots, slot, new, content)
    return NEW if action == LEARN and new["label"] else CHANGED


@helper
def _learn_again(
    slots: Slots,
    slot: int,
    new: Records,
    content: int,
    leaving: Records,
    entering: Records,
    ranking: Ranking,
    came: int,
    width: int,
) -> int:
    """Set a label against the one that its event has."""
    old, held = slots.entries[slot], slots.contents[slot]
    old["learned_at"] = new["learned_at"]  # Even a label that loses keeps the entry from expiring.
    # Equal versions are a tie that arrival must not break, so the greater of these pairs wins it.
    ours = ranking.alphabetical[new["label"]], _fingerprint(ranking, content)
    theirs = ranking.alphabetical[old["label"]], _fingerprint(ranking, held)
    is_edit = new["label"] != 0 and old["label"] != 0 and ours[1] != theirs[1]
    is_repeat = new["label"] == old["label"] and not is_edit
    if not _outranks(new, old, ours >= theirs, came, ranking.latest):
        return REPEATED if is_repeat else OVERRULED

    # A repeat leaves the counts where they are, unless it brings a later slice of time.
    if is_repeat and (width or new["slice"] == old["slice"]):
        new["slice"], new["round"] = old["slice"], old["round"]
    else:
        _move(leaving, old, held, -1)
        _move(entering, new, content, 1)
    _inherit(new, old, is_repeat, ranking.latest)
    _store(slots, slot, new, content)
    if is_repeat:
        return REPEATED
    return EDITED if is_edit else CHANGED


@helper
def _cancel(
    slots: Slots, slot: int, copy: Records, content: int, leaving: Records, ranking: Ranking
) -> int:
    """Take back one record. The content stays stored if another record brought it."""
    entry, held = slots.entries[slot], slots.contents[slot]
    if _was_left_by(entry, copy):
        _move(leaving, entry, held, -1)
        _void(entry, copy["learned_at"])
    is_its_own = content >= 0 and _fingerprint(ranking, content) == _fingerprint(ranking, held)
    if entry["flags"] & VOID and is_its_own:
        slots.contents[slot] = NOTHING
    return CHANGED if leaving["sign"] else REPEATED


@helper
def _subtract(slots: Slots, slot: int, copy: Records, content: int, leaving: Records) -> int:
    _move(leaving, copy, content, -1)
    _void(copy, copy["learned_at"])
    _store(slots, slot, copy, NOTHING)
    return CHANGED


@helper
def _erase(slots: Slots, slot: int, erasure: Records, leaving: Records) -> int:
    entry = slots.entries[slot]
    _move(leaving, entry, slots.contents[slot], -1)
    _void(entry, erasure["learned_at"])
    entry["key"], entry["id"], slots.contents[slot] = 0, 0, NOTHING
    return CHANGED if leaving["sign"] else REPEATED


# The rules of rank.


@helper
def _outranks(new: Records, old: Records, wins_a_tie: bool, came: int, latest: int) -> bool:
    """Try source, version, live over backfill, and arrival, until one tells the two apart."""
    if new["rank"] != old["rank"]:
        return bool(new["rank"] > old["rank"])
    both_have_versions = _has_version(new) and _has_version(old)
    if both_have_versions and _version(new) != _version(old):
        return _version(new) > _version(old)
    if _is_backfill(new) != _is_backfill(old):
        return _is_backfill(old)
    if both_have_versions:
        return wins_a_tie
    if _has_version(new) or _has_version(old):
        return _timestamp(new) >= _timestamp(old)
    if _is_backfill(new):
        is_protected = old["flags"] & CORRECTED and _run(new) != _run(old)
        return not is_protected and _timestamp(new) >= _timestamp(old)
    return _arrived_later(new, old, came, latest)


@helper
def _arrived_later(new: Records, old: Records, came: int, latest: int) -> bool:
    """Compare two live records: by offset within a partition, and otherwise by timestamp.

    A topic that is recreated or cut short uses its offsets again. That is the only way for a lower
    one to come in order, so timestamps then decide. A dead letter may be from before such a break,
    so it must be later by both.
    """
    is_further = _offset(new) >= _offset(old)
    if _share_a_partition(new, old):
        if is_further and came != RESENT:
            return True
        if not is_further and came != IN_ORDER:
            return False
    is_sane, was_sane = _timestamp(new) <= latest, _timestamp(old) <= latest
    if not (is_sane and was_sane) and _partition(new) == _partition(old):
        return is_further
    if is_sane != was_sane:
        return is_sane
    ours = _timestamp(new), _partition(new), _offset(new)
    return ours >= (_timestamp(old), _partition(old), _offset(old))


@helper
def _inherit(new: Records, old: Records, is_repeat: bool, latest: int) -> None:
    """Give a label that has won what it should keep of the entry that it replaces."""
    flags = new["flags"] | old["flags"] & (CORRECTED | REPLACED)
    if old["label"]:
        flags |= REPLACED
    if _share_a_partition(new, old) and new["rank"] == old["rank"] and _timestamp(old) <= latest:
        # It is no older than the record before it, whatever its clock said. So it beats all that
        # the other did, and the order in which partitions are read makes no difference.
        new["time"] = max(new["time"], old["time"])
    both_are_rows = _is_backfill(new) and _is_backfill(old) and not _has_version(new)
    if _has_version(old) and not _has_version(new):
        # A deletion has no version of its own, so only a later one brings the event back.
        new["ordinal"], new["time"] = old["ordinal"], _timestamp(new) << 16 | old["time"] & 0xFFFF
        flags |= VERSIONED
    elif both_are_rows and is_repeat:  # A row that is read again is no newer than it was.
        new["time"], new["ordinal"] = old["time"], old["ordinal"]
    elif old["label"] and not is_repeat and not (both_are_rows and _run(new) == _run(old)):
        flags |= CORRECTED
    new["flags"] = flags


@helper
def _was_left_by(entry: Records, copy: Records) -> bool:
    if not _has_offset(entry):
        return _timestamp(entry) == _timestamp(copy)
    if _share_a_partition(entry, copy):  # The entry may have inherited a later timestamp.
        return _offset(entry) == _offset(copy) and _timestamp(entry) >= _timestamp(copy)
    return bool(entry["time"] == copy["time"] and _offset(entry) == _offset(copy))


@helper
def _share_a_partition(one: Records, other: Records) -> bool:
    if not (_has_offset(one) and _has_offset(other) and _topic(one)):
        return False
    return _topic(one) == _topic(other) and _partition(one) == _partition(other)


# Small steps.


@helper
def _lacks_content(new: Records, content: int) -> bool:
    return bool(content == REFUSED or (new["label"] != 0 and content == NOTHING))


@helper
def _fingerprint(ranking: Ranking, content: int) -> int:
    """NOTHING gets any content's: only an entry with no label has it, and that is never counted."""
    return ranking.fingerprints[max(content, 0)]  # type: ignore[no-any-return]


@helper
def _move(move: Records, entry: Records, content: int, sign: int) -> None:
    """An entry with no label has no counts, and makes no move."""
    if entry["label"]:
        move["content"], move["label"], move["sign"] = content, entry["label"], sign
        move["slice"], move["round"] = entry["slice"], entry["round"]


@helper
def _store(slots: Slots, slot: int, entry: Records, content: int) -> None:
    if slot >= 0:
        entry["flags"] |= slots.entries[slot]["flags"] & OLD_KEY
        slots.entries[slot], slots.contents[slot] = entry, content


@helper
def _void(entry: Records, now: int) -> None:
    entry["label"], entry["time"], entry["ordinal"], entry["learned_at"] = 0, 0, -1, now
    entry["slice"], entry["rank"], entry["flags"] = 0, 0, entry["flags"] & OLD_KEY | VOID


# The accessors. `learning.ledger.as_entries` packs what these unpack.


@helper
def _timestamp(entry: Records) -> int:
    return int(entry["time"] >> 16)


@helper
def _is_backfill(entry: Records) -> bool:
    return bool(entry["flags"] & BACKFILL)


@helper
def _has_version(entry: Records) -> bool:
    return bool(entry["flags"] & VERSIONED)


@helper
def _version(entry: Records) -> tuple[float, int]:
    """The event's `order`. What a float rounds off a 64-bit integer is in the partition's bits."""
    return entry["ordinal"], entry["time"] & 0xFFFF


@helper
def _run(entry: Records) -> float:
    """For a backfill with no version: the reading of a file that the row came in."""
    return float(entry["ordinal"])


@helper
def _has_offset(entry: Records) -> bool:
    """Only such an entry has the three that follow."""
    return not entry["flags"] & (VERSIONED | BACKFILL)


@helper
def _partition(entry: Records) -> int:
    return int(entry["time"] & 0xFFFF)


@helper
def _offset(entry: Records) -> float:
    return float(np.floor(entry["ordinal"]))


@helper
def _topic(entry: Records) -> float:
    """A hash of the topic's name, as a fraction. It is 0 where no topic was stored."""
    return float(entry["ordinal"] - _offset(entry))
