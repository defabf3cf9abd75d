from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_nb.counts import Delta, Entries
from stream_nb.counts.counts import SPARE_COLUMNS
from stream_nb.model.tables import Tables
from stream_nb.spec import Spec

# Their lengths in bytes lie on both sides of what fits in one integer.
NAMES = ["a", "b", "a b", "a a", "a b c", "a ", "", "é", "abcdefg", "abcdefgh", "abcdefghi", "a\0"]
KEYS = ["classes", "fields:text", "counts:plan:x"]
KEYS += [f"{kind}:text:{label}" for kind in ("counts", "weights") for label in ("x", "y", "z:1")]
CHANGE = st.dictionaries(
    st.tuples(st.sampled_from(KEYS), st.sampled_from(NAMES)), st.integers(-3, 3)
)


def tables(variant="tfidf") -> Tables:
    fields = {"text": {"type": "text", "ngrams": 2}, "plan": "category"}
    return Tables(Spec.parse({"variant": variant, "fields": fields}))


def hashes(cells: dict[tuple[str, str], int]) -> dict[str, dict[str, int]]:
    found = {}
    for (key, name), value in cells.items():
        found.setdefault(key, {})[name] = value
    return found


def check(counts: Tables, expected: dict[tuple[str, str], int]) -> None:
    assert counts.flat() == hashes(expected)
    assert counts.totals() == {k: (len(v), sum(v.values())) for k, v in hashes(expected).items()}
    assert counts.classes == hashes(expected).get("classes", {})
    assert counts.labels == sorted(counts.classes)
    assert counts.size == sum(key.count(":") > 1 for key, _ in expected)
    counted = {(key[:11], name) for key, name in expected if key.startswith("counts")}
    assert counts.features == len(counted)


@pytest.mark.parametrize("variant", ["tfidf", "nbsvm"])
@settings(max_examples=50)
@given(steps=st.lists(st.tuples(CHANGE, st.booleans()), max_size=8))
def test_counts_behave_as_a_dict(variant, steps):
    counts, expected = tables(variant), {}
    histogram = counts.histogram
    for change, replace in steps:
        delta = counts.delta(Entries.of(hashes(change)))
        assert counts.amounts(delta).dicts() == hashes(change)
        after = counts.entries(delta, counts.sums(delta, counts.before(delta))).dicts()
        counts.add(delta, replace=replace)
        expected |= {c: n if replace else expected.get(c, 0) + n for c, n in change.items()}
        signed = {cell for cell in expected if variant == "nbsvm" and "weights" in cell[0]}
        expected = {cell: n for cell, n in expected.items() if n > 0 or (cell in signed and n)}
        check(counts, expected)
        assert replace or after == hashes({cell: expected.get(cell, 0) for cell in change})
        values = Counter(n for (key, _), n in expected.items() if not key.startswith("weights"))
        assert Counter(np.repeat(histogram.values, histogram.sizes).tolist()) == values


@given(CHANGE, CHANGE)
def test_deltas_add_and_subtract(one, other):
    counts = tables()
    a, b = (
        counts.delta(Entries.of(hashes({c: n for c, n in d.items() if n}))) for d in (one, other)
    )
    expected = {cell: one.get(cell, 0) - other.get(cell, 0) for cell in one | other}
    assert counts.amounts(a - b).dicts() == hashes({c: n for c, n in expected.items() if n})
    assert len(Delta.sum([a, b, -a, -b])) == 0


def test_space_is_reused_when_features_and_classes_come_and_go():
    counts, kept = tables(), {("counts:text:x", "kept pair"): 7, ("classes", "x"): 1}
    counts.assign(Entries.of(hashes(kept)))
    for wave in range(30):
        passing = {(f"counts:text:{wave}-{n % 3}", f"w{wave}-{n % 40} {n}"): 1 for n in range(2000)}
        counts.assign(Entries.of(hashes(passing)))
        check(counts, kept | passing)
        counts.assign(Entries.of(hashes(dict.fromkeys(passing, 0))))
        counts.compact()
    check(counts, kept)
    assert max(len(counts.matrix.values), counts.vocabulary.capacity) < 20_000
    assert len(counts.columns) <= 1 + SPARE_COLUMNS + 3


def test_a_class_whose_weights_cancel_keeps_its_column():
    counts, passing = tables("nbsvm"), [f"c{n}" for n in range(20)]
    counts.assign(Entries.of({"classes": dict.fromkeys(passing, 1)}))
    held = {"weights:text:c7": {"a": 5, "b": -5}, "counts:text:c12": {"a": 1}}
    counts.assign(Entries.of(held | {"classes": dict.fromkeys(passing, 0)}))
    counts.compact()
    assert counts.columns == {"c7": 0, "c12": 1}
    assert counts.flat() == held


def test_everything_comes_in_pieces():
    counts = tables()
    held = {f"counts:text:{c}": {f"w{n}": n + 1 for n in range(300)} for c in "xy"}
    counts.assign(Entries.of(held))
    pieces, copy = list(counts.everything(100)), tables()
    for piece in pieces:
        copy.assign(piece)
    assert copy.flat() == held
    assert max(map(len, pieces)) <= 102


@pytest.mark.parametrize(
    ("target", "left"),
    [
        (9, ["old", "new", "a b", "twice"]),
        (4, ["old", "new", "twice"]),
        (3, ["new", "twice"]),
        (1, []),
    ],
)
def test_the_rarest_go_first_then_pairs_then_the_oldest(target, left):
    counts = tables()
    words = {
        "counts:text:x": {"old": 1, "new": 1, "a b": 1, "twice": 1},
        "counts:text:y": {"twice": 1},
    }
    counts.assign(Entries.of(words | {"classes": {"x": 1}}))
    for delta in counts.rarest(target, 2):
        counts.add(delta)
    assert set(counts.flat().get("counts:text:x", ())) == set(left)
    assert counts.classes == {"x": 1}
