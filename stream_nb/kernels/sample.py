"""Keep the sample's rows up to date. They are sorted by fingerprint, label and slice."""

import numpy as np

from stream_nb.kernels.jit import kernel
from stream_nb.kernels.types import Ints, Mask, Records

ROW = np.dtype(
    [
        ("fingerprint", "<u8"),
        ("label", "<u4"),
        ("size", "<u4"),  # of the packed content; 0 until that is packed
        ("slice", "<i8"),
        ("copies", "<i8"),
    ]
)


@kernel
def merge(rows: Records, changes: Records) -> tuple[Records, Mask]:
    """Add sorted changes in copies to the rows. Give the result, and which of it changed.

    Rows that are left with no copies are among them, and new rows with none are not.
    """
    merged = np.empty(len(rows) + len(changes), ROW)
    changed, count, row, change = np.zeros(len(merged), np.bool_), 0, 0, 0
    while row < len(rows) or change < len(changes):
        is_stored = change == len(changes)
        if not is_stored and row < len(rows):
            a, b = rows[row], changes[change]
            ours = a["fingerprint"], a["label"], a["slice"]
            is_stored = ours <= (b["fingerprint"], b["label"], b["slice"])
        merged[count] = rows[row] if is_stored else changes[change]
        before = merged[count]["copies"] if is_stored else 0
        row, total, a = row + is_stored, before, merged[count]
        while change < len(changes):
            b = changes[change]
            if (a["fingerprint"], a["label"], a["slice"]) != (
                b["fingerprint"],
                b["label"],
                b["slice"],
            ):
                break
            total, change = total + b["copies"], change + 1
        a["copies"], changed[count] = max(total, 0), total != before
        count += is_stored or total > 0
    return merged[:count], changed[:count]


@kernel
def lowest(
    rows: Records, groups: Ints, most: int, most_bytes: int, floor: int, floor_bytes: int, cap: int
) -> tuple[Mask, Ints]:
    """Choose the examples with the lowest fingerprints, overall and in each group of labels.

    An example is the rows of one fingerprint and label. It is chosen while those below it number
    fewer than `most` and take under `most_bytes`, or those of its group are so within the floor.
    Past the `cap`, a group's examples are passed over. Also give, by group, the first fingerprint
    that was left out, or 0 if none was. Group 0 has the first that missed the overall limits.
    """
    chosen, cutoffs = np.zeros(len(rows), np.bool_), np.zeros(len(groups) + 1, np.uint64)
    examples, sizes, last = np.zeros(len(cutoffs), np.int64), np.zeros(len(cutoffs), np.int64), -1
    for i, row in enumerate(rows):
        if row["copies"] == 0:
            continue
        fingerprint, label, group = row["fingerprint"], row["label"], groups[row["label"]]
        if last >= 0 and rows[last]["fingerprint"] == fingerprint and rows[last]["label"] == label:
            chosen[i] = chosen[last]
            continue
        if examples[group] >= cap:
            continue
        is_low = examples[0] < most and sizes[0] < most_bytes
        chosen[i], last = is_low or (examples[group] < floor and sizes[group] < floor_bytes), i
        if not is_low and not cutoffs[0]:
            cutoffs[0] = fingerprint
        if not chosen[i] and not cutoffs[group]:
            cutoffs[group] = fingerprint
        examples[0], sizes[0] = examples[0] + 1, sizes[0] + row["size"]
        examples[group], sizes[group] = examples[group] + 1, sizes[group] + row["size"]
    return chosen, cutoffs
