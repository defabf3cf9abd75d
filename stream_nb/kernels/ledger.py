"""Decide what a batch of labels does to the ledger's entries, one label at a time.

A *place* names some content: that of one of the batch's events, or what the store holds of one.
"""

import numpy as np

from stream_nb.kernels.jit import helper, kernel
from stream_nb.kernels.types import Ints, Records

ENTRY = np.dtype(
    [
        ("key", "<u8"),
        ("id", "<u4"),  # a hash of the id alone
        ("label", "<u4"),  # its number, or 0 once the event is retracted
        ("time", "<i8"),  # the record's timestamp, above 16 bits that hold its partition
        ("sequence", "<f8"),  # its offset; or see BACKFILL and VERSIONED
        ("slice", "<u4"),  # of the window, which holds the event's counts: the low 32 bits
        ("round", "<u4"),  # of pruning, in which it was counted
        ("heard", "<u4"),  # when a record of it was last learned, in seconds; 0 in a blank entry
        ("rank", "u1"),  # of the label's source, under `authority`
        ("flags", "u1"),
    ]
)
BACKFILL = 1  # It is a row of a named file, and `sequence` names the run that read it.
CORRECTED = 2  # It replaced what another run or a live record had said.
VERSIONED = 4  # `sequence` is the event's own `order`, and the low bits of `time` its remainder.
FORMAT_1 = 8  # `key` is the one that format 1 gave the event.
VOID = 16  # What it said was undone, so any label takes its place.

# What a label asks for. The steps of an undo carry the place and rank of the record that they copy.
LEARN = 0
RESTORE = 1  # Learn it, if there is an entry: without one, the event may still be in the counts.
CANCEL, RESET = 2, 3  # Void the entry, if this record left it.
SUBTRACT = 4  # Take out an event that has no entry. The entry at its slot notes that it was done.
ERASE = 5  # Void the entry whatever left it, and leave nothing by which to find it.

# Counts that an event brings to a class (sign 1) or takes from it (sign -1).
MOVE = np.dtype(
    [("place", "i8"), ("label", "i8"), ("sign", "i8"), ("slice", "u4"), ("round", "u4")]
)

NEW, REPEATED, CHANGED, OVERRULED, UNKNOWN = range(5)  # what a label turns out to be
NOTHING, HELD, REFUSED = -1, -2, -3  # in place of a label's content; HELD: what the entry holds


@kernel
def resolve(
    labels: Records,
    actions: Ints,
    contents: Ints,
    slots: Ints,
    entries: Records,
    held: Ints,
    fingerprints: Ints,
    alphabetical: Ints,
    seen: int,
    width: int,
    latest: int,
) -> tuple[Ints, Records, int]:
    """Apply labels to `entries` and `held`. Give each one's outcome, the moves, and `seen`.

    labels        [n] each as the entry that it would leave
    actions       [n] what each asks for
    contents      [n] the place of each label's content
    slots         [n] the number of its event's entry, or -1 if it has no id
    entries, held [m] the ledger's entries, and the place of the content that each one holds
    fingerprints  by place
    alphabetical  by label number
    seen, width   for a window of events: how many were placed, and how many a slice takes;
                  otherwise `width` is 0, and each label brings its slice
    latest        the last timestamp that is believed
    """
    outcomes, moves, count = np.empty(len(labels), np.int8), np.empty(2 * len(labels), MOVE), 0
    for i, slot in enumerate(slots):
        new, place, outcome = labels[i], contents[i], NEW
        action, is_known = actions[i], slot >= 0 and entries[slot]["heard"] > 0
        if action > RESTORE or (action == RESTORE and not is_known):
            outcomes[i] = REPEATED
            if action == SUBTRACT and not is_known:
                _move(moves[count], place, new, -1)
                count, outcomes[i] = count + 1, CHANGED
                if slot >= 0:
                    entries[slot], held[slot] = new, NOTHING
                    _void(entries[slot])
            elif action != SUBTRACT and is_known:
                old = entries[slot]
                if action == ERASE or _was_left_by(old, new):
                    if old["label"]:
                        _move(moves[count], held[slot], old, -1)
                        count, outcomes[i] = count + 1, CHANGED
                    _void(old)
                    old["heard"] = new["heard"]
                its_own = place >= 0 and fingerprints[place] == fingerprints[max(held[slot], 0)]
                if action == ERASE or (old["flags"] & VOID and its_own):
                    held[slot] = NOTHING
                if action == ERASE:
                    old["key"], old["id"] = 0, 0
            continue
        if place == HELD:
            place = held[slot]
        if place == REFUSED or (new["label"] and place == NOTHING):
            outcomes[i] = UNKNOWN
            continue
        enters = new["label"] != 0
        if is_known and entries[slot]["flags"] & VOID:
            new["flags"] |= entries[slot]["flags"] & FORMAT_1
            outcome = NEW if action == LEARN and enters else CHANGED
        elif is_known:
            old = entries[slot]
            old["heard"] = new["heard"]
            mine, theirs = fingerprints[max(place, 0)], fingerprints[max(held[slot], 0)]
            same = new["label"] == old["label"] and (mine == theirs or not enters)
            ours, its = alphabetical[new["label"]], alphabetical[old["label"]]
            if not _wins(new, old, ours > its or (ours == its and mine >= theirs), latest):
                outcomes[i] = REPEATED if same else OVERRULED
                continue
            outcome = REPEATED if same else CHANGED
            if same and (width > 0 or new["slice"] == old["slice"]):
                new["slice"], new["round"], enters = old["slice"], old["round"], False
            elif old["label"]:
                _move(moves[count], held[slot], old, -1)
                count += 1
            _inherit(new, old, same)
        elif not enters:
            outcome = UNKNOWN
        if enters:
            if width > 0:
                new["slice"], seen = (seen // width) & 0xFFFFFFFF, seen + 1
            _move(moves[count], place, new, 1)
            count += 1
        if slot >= 0:
            entries[slot], held[slot] = new, place
        outcomes[i] = outcome
    return outcomes, moves[:count], seen


@helper
def _wins(new: Records, old: Records, wins_a_tie: bool, latest: int) -> bool:
    """Tell whether a label takes the place of an entry. docs/learning.md gives the rules."""
    if new["rank"] != old["rank"]:
        return bool(new["rank"] > old["rank"])
    both_have_versions = new["flags"] & old["flags"] & VERSIONED
    if both_have_versions:
        ours, its = (new["sequence"], new["time"] & 0xFFFF), (old["sequence"], old["time"] & 0xFFFF)
        if ours != its:
            return ours > its
    if (new["flags"] ^ old["flags"]) & BACKFILL:
        return bool(old["flags"] & BACKFILL)
    if both_have_versions:
        return wins_a_tie
    if (new["flags"] | old["flags"]) & VERSIONED:
        return bool(new["time"] >> 16 >= old["time"] >> 16)
    if new["flags"] & BACKFILL:
        is_protected = old["flags"] & CORRECTED and new["sequence"] != old["sequence"]
        return not is_protected and new["time"] >> 16 >= old["time"] >> 16
    return _is_newer(new, old, latest)


@helper
def _is_newer(new: Records, old: Records, latest: int) -> bool:
    """Compare two live records by timestamp, partition and offset."""
    is_sane, was_sane = new["time"] >> 16 <= latest, old["time"] >> 16 <= latest
    if not (is_sane and was_sane):
        if new["time"] & 0xFFFF == old["time"] & 0xFFFF:
            return bool(new["sequence"] >= old["sequence"])
        if is_sane or was_sane:
            return bool(is_sane)
    return (new["time"], new["sequence"]) >= (old["time"], old["sequence"])


@helper
def _inherit(new: Records, old: Records, same: bool) -> None:
    """Give a label that has won what it should keep of the entry that it replaces."""
    flags = new["flags"] | old["flags"] & (CORRECTED | FORMAT_1)
    both_are_rows = new["flags"] & old["flags"] & BACKFILL and not new["flags"] & VERSIONED
    if old["flags"] & VERSIONED and not new["flags"] & VERSIONED:
        # A deletion has no version of its own, so only a later one brings the event back.
        new["sequence"], flags = old["sequence"], flags | VERSIONED
        new["time"] = new["time"] >> 16 << 16 | old["time"] & 0xFFFF
    elif both_are_rows and same:  # A row that is read again is no newer than it was.
        new["time"], new["sequence"] = old["time"], old["sequence"]
    elif old["label"] and not same and not (both_are_rows and new["sequence"] == old["sequence"]):
        flags |= CORRECTED
    new["flags"] = flags


@helper
def _was_left_by(entry: Records, label: Records) -> bool:
    """Only a live record with no version leaves its partition and offset in the entry."""
    if entry["flags"] & (VERSIONED | BACKFILL):
        return bool(entry["time"] >> 16 == label["time"] >> 16)
    return (entry["time"], entry["sequence"]) == (label["time"], label["sequence"])


@helper
def _void(entry: Records) -> None:
    entry["label"], entry["time"], entry["sequence"] = 0, 0, -1
    entry["slice"], entry["rank"], entry["flags"] = 0, 0, entry["flags"] & FORMAT_1 | VOID


@helper
def _move(move: Records, place: int, entry: Records, sign: int) -> None:
    move["place"], move["label"], move["sign"] = place, entry["label"], sign
    move["slice"], move["round"] = entry["slice"], entry["round"]
