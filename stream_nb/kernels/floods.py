"""Find floods in the counts of words, and read the counts as they would be without them.

A *flood* is many copies of one text in one class, alike or nearly so. It swells the class's total,
which dilutes every other word of the class. In ordinary language each *octave* of counts (2 to 3,
4 to 7, 8 to 15 and so on) holds about the same share of that total. A flood of k copies breaks the
rule, since it puts all its words and pairs just above k. So the matrix sums each class's counts by
*band*, a quarter of an octave, and a band that holds more than a usual octave is a *plateau*.

A *discount* says how to read one class's counts: the plateau's height, less a few copies, comes
off each count that holds the flood. With 130 events and then 20,000 copies, the counts 20,000 and
20,090 are read as 16 and 106. Words that were seen once are thinned out in the same way, as a word
that varies between copies, or one huge text, leaves far too many.
"""

import numpy as np

from stream_nb.kernels.jit import helper, kernel
from stream_nb.kernels.matrix import BANDS, COUNTS, band_of
from stream_nb.kernels.streams import copy
from stream_nb.kernels.types import Floats, Ints, Mask, Records

ANY_TABLE = -1  # the discount of a flooded class's events, and of its categories
DISCOUNT = np.dtype(
    [
        ("table", "i4"),
        ("column", "i4"),
        ("fullness", "f8"),  # of its fullest band, where 1 is the most that is usual
        ("events", "f8"),  # that the class is read as having
        ("copies", "f8"),  # the height of its highest plateau, which comes off any larger count
        ("least", "f8"),  # No count is lowered past this.
        ("total", "f8"),  # of its counts, as they are read
        ("thinned", "f8"),  # the counts of 1 that are left out of that total
        ("single", "f8"),  # what a count of 1 is read as
        ("shifts", "f8", BANDS),  # what comes off the counts of each band
    ],
    align=True,
)
NO_DISCOUNTS = np.zeros(0, DISCOUNT)

KEPT_COPIES = 16.0  # of a flood, but no more than fill a usual octave …
KEPT_MASS = 0.25  # … and at least as many as fill this share of one
VARYING = 3  # features, a word and two pairs, that a copy adds if one word varies
MOST_SINGLES, USUAL_SINGLES = 4.0, 1.5  # times the next octave
LEAST_SINGLE = 0.3


@kernel
def find(
    bands: Records,
    banded: Ints,
    has_pairs: Mask,
    totals: Records,
    order: Ints,
    spans: Ints,
    tolerance: Floats,
    is_calm: Mask,
) -> Records:
    """List the discounts, class by class, with each one's `ANY_TABLE` first. Most models have none.

    `banded` numbers the tables that have `bands`. `tolerance` is the fullness that is allowed to
    each column. Only pairs tell copies from words that are just common, so a table without them is
    discounted only where another shows a flood. A class is judged beside those of its own scope.

    All that other classes give it is the usual length of an event, which like tolerance can only
    excuse more. So one that needs neither `is_calm`, and is passed over until its counts change.
    """
    events, lengths, no_lengths = totals[-1, COUNTS], np.empty(len(banded)), np.zeros(len(banded))
    trial, octaves = np.zeros(len(banded) + 1, DISCOUNT), np.empty(BANDS // 4)
    # Discounts are copied as bytes. To copy such large records takes half a minute to compile.
    tried, found, size = trial.view(np.uint8), np.empty(0, np.uint8), 0
    for span in spans:
        columns, has_lengths = order[span[0] : span[0] + span[1]], False
        for column in columns:
            if is_calm[column]:
                continue
            if events[column]["sum"] <= KEPT_COPIES or not _try(
                trial, bands, banded, has_pairs, totals, column, no_lengths, 1.0, octaves
            ):
                is_calm[column] = True
                continue
            if not has_lengths:
                for t, table in enumerate(banded):
                    lengths[t] = _usual_length(totals[table, COUNTS], events, columns)
                has_lengths = True
            allowed, whole = tolerance[column], trial[0]
            if _try(trial, bands, banded, has_pairs, totals, column, lengths, allowed, octaves):
                whole["table"], whole["total"], whole["single"] = ANY_TABLE, whole["events"], 1
                whole["least"] = KEPT_COPIES
                for t in range(len(trial)):
                    trial[t]["column"], trial[t]["events"] = column, whole["events"]
                    trial[t]["table"] = banded[t - 1] if t else ANY_TABLE
                if size + len(tried) > len(found):
                    kept, found = found, np.empty(2 * size + len(tried), np.uint8)
                    copy(found, 0, kept, 0, size)
                size = copy(found, size, tried, 0, len(tried))
    return found[:size].view(DISCOUNT)


@helper
def _try(
    trial: Records,
    bands: Records,
    banded: Ints,
    has_pairs: Mask,
    totals: Records,
    column: int,
    lengths: Floats,
    tolerance: float,
    octaves: Floats,
) -> bool:
    """Fill in a class's own discount and then one for each table. Tell if any is needed."""
    D, whole, is_needed = totals[-1, COUNTS, column]["sum"], trial[0], False
    whole["events"], whole["copies"], whole["fullness"] = D, 0, 0
    for paired in (True, False):
        for t in range(len(banded)):
            if has_pairs[t] == paired:
                is_needed |= _discount(
                    trial[t + 1], whole, bands[t, :, column], totals[banded[t], COUNTS, column],
                    D, lengths[t], tolerance, paired, octaves,
                )  # fmt: skip
    return is_needed


@helper
def by_column(discounts: Records, table: int, columns: int) -> Ints:
    """Give the place of each column's discount for a table, plus 1. With none at all, nothing."""
    places = np.zeros(columns if len(discounts) else 0, np.int32)
    for d, discount in enumerate(discounts):
        if discount["table"] == table:
            places[discount["column"]] = d + 1
    return places


@helper
def discounted(n: float, discount: Records) -> float:
    if n < 2:
        return float(n * discount["single"])
    shift = discount["shifts"][band_of(int(n))] or discount["copies"] * (n > discount["events"])
    return float(max(min(n - shift, discount["events"]), min(n, discount["least"])))


@kernel
def shares_read(counts: Ints, edges: Ints, discount: Records) -> Floats:
    """Give the share of each event that is read: the median over the `counts` of its features."""
    shares = np.ones(len(edges) - 1)
    for event in range(len(shares)):
        read = counts[edges[event] : edges[event + 1]]
        lowest, lowered = 1.0, 0
        for n in read:
            share = discounted(n, discount[0]) / n if n > 1 else 1.0
            lowest, lowered = min(lowest, share), lowered + (share < 1)
        if 2 * lowered > len(read):
            shares[event] = lowest
    return shares


@helper
def _usual_length(totals: Records, events: Records, columns: Ints) -> float:
    """Give the features in an event: a harmonic mean over the classes, which no class can swell."""
    inverses = classes = 0.0
    for column in columns:
        if totals[column]["sum"]:
            inverses += events[column]["sum"] / totals[column]["sum"]
            classes += 1
    return classes / inverses if inverses else 1.0


@helper
def _usual_octave(bands: Records, top: int, octaves: Floats) -> float:
    """Give the median mass of the octaves that hold any, up to the band `top`."""
    size = 0
    for first in range(0, top + 1, 4):
        mass = 0.0
        for band in range(first, first + 4):
            mass += bands[band]["sum"]
        if mass:
            for i in range(size):  # Keep them sorted.
                octaves[i], mass = min(octaves[i], mass), max(octaves[i], mass)
            octaves[size] = mass
            size += 1
    return float(octaves[(size - 1) // 2]) if size else 0.0


@helper
def _excess(fullness: float) -> float:
    """Give how much of what is unusual goes: none up to a fullness of 1, and then quickly all."""
    return 1 - 1 / max(fullness, 1.0) ** 3


@helper
def _discount(
    found: Records,
    whole: Records,
    bands: Records,
    total: Records,
    D: int,
    length: float,
    tolerance: float,
    has_pairs: bool,
    octaves: Floats,
) -> bool:
    """Fill in one table's discount, and lower the class's own to match. Tell if it is needed."""
    top, shifts, found["least"] = band_of(D), found["shifts"], KEPT_COPIES
    usual = max(_usual_octave(bands, top, octaves), length)
    singles, height, heights, shifted, fullest = total["sum"], 0.0, 0.0, 0.0, 0.0
    for band in range(2, top + 1):
        cells, shifts[band] = bands[band]["cells"], 0
        if not cells:
            continue
        singles -= bands[band]["sum"]
        features = 2 * bands[band]["pairs"] if has_pairs else cells * (whole["copies"] > 0)
        features, mean = min(features, cells), bands[band]["sum"] / cells
        # Two common features may well share a band, and the lowest bands are fuller by nature.
        crowd = max(1.5 * (features - 2), features / 3)
        if not height and crowd * mean * mean < tolerance * usual * (mean + 10):
            continue  # Like nearly all bands, it is no plateau even at its mean.
        deviation = np.sqrt(max(bands[band]["squares"] / cells - mean**2, 0))
        lowest = mean - deviation * min(0.6, 3 / np.sqrt(cells))  # Most lie close to it.
        # A count above a plateau may hold its flood too, and one above the other events must.
        odds = lowest**2 / max((lowest - height) * (D - height), 1)
        shifts[band] = height if lowest > D - height else height * odds / (1 + odds)
        rest = lowest - shifts[band]
        fullness = crowd * rest / (usual * (1 + 10 / mean))
        kept = max(min(KEPT_COPIES, usual / cells), KEPT_MASS * usual / cells, 1)
        if fullness > tolerance and rest > kept:
            more = _excess(fullness / tolerance) * (rest - kept)
            shifts[band] += more
            height, heights = max(height, shifts[band]), heights + more
            fullest, found["least"] = max(fullest, fullness), min(found["least"], kept)
        shifted += shifts[band] * cells

    twos = max(bands[2]["sum"] + bands[3]["sum"], usual)
    spare = max(singles - USUAL_SINGLES * twos, 0)
    thinned = min(VARYING * height, spare) if VARYING * height < singles else 0.0
    fullness = (singles - thinned) / (MOST_SINGLES * (twos + length))
    thinned += _excess(fullness / tolerance) * (spare - thinned)
    if not (height or whole["copies"]):  # Texts of a usual length may well have many rare words.
        thinned = min(thinned, max(total["sum"] - 2 * D * length, 0))
    read = total["sum"] - shifted - thinned
    found["copies"], found["total"], found["thinned"] = height, read, thinned
    found["single"] = max(1 - thinned / max(singles, 1), LEAST_SINGLE)
    if height:
        # Plateaus may be of one flood or of several, so the total decides between those bounds.
        events = min(max(read / length, D - heights, KEPT_COPIES), D - height)
        whole["events"], whole["copies"] = (
            min(whole["events"], events),
            max(whole["copies"], height),
        )
    whole["fullness"] = max(whole["fullness"], fullest, fullness * (thinned > 0))
    return bool(height or thinned > 0)
