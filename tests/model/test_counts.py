from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_nb.fields.numbering import Features
from stream_nb.model.counts import Counts
from stream_nb.model.delta import Grid

CLASSES = 4
CELL = st.tuples(
    st.sampled_from(["a", "b", "a b", "a a", "a b c", "a ", ""]), st.integers(0, CLASSES - 1)
)
CHANGE = st.dictionaries(CELL, st.integers(-3, 3), max_size=10)


def update(counts: Counts, change: dict[tuple[str, int], int], *, replace: bool) -> None:
    grid = Grid.of(
        {str(c): {f: n for (f, at), n in change.items() if at == c} for c in range(CLASSES)}
    )
    counts.update(grid.features, grid.values, replace=replace)


def cells(features, matrix) -> dict:
    return {(features[row], c): n for (row, c), n in matrix.todok().items()}


def check(counts: Counts, expected: dict[tuple[str, int], int]) -> None:
    features = sorted({feature for feature, _ in expected})
    assert cells(*counts.everything()) == expected
    asked = Features.named(["unknown", "a unknown", "b a", *features[::-1]])
    assert cells(asked, counts.take(asked)) == expected
    assert (len(counts), counts.size) == (len(features), len(expected))
    totals = [sum(n for (_, at), n in expected.items() if at == c) for c in range(CLASSES)]
    assert counts.totals.tolist() == totals


@pytest.mark.parametrize("signed", [False, True])
@settings(max_examples=50)
@given(steps=st.lists(st.tuples(CHANGE, st.booleans()), max_size=8))
def test_counts_behave_as_a_dict(signed, steps):
    counts, expected = Counts(signed=signed), {}
    counts.widen(CLASSES)
    for change, replace in steps:
        update(counts, change, replace=replace)
        expected |= {
            cell: n if replace else expected.get(cell, 0) + n for cell, n in change.items()
        }
        expected = {cell: n for cell, n in expected.items() if n > 0 or (signed and n)}
        check(counts, expected)
        if not signed:
            histogram = Counter((c, n) for (_, c), n in expected.items())
            assert cells(range(CLASSES), counts.histogram()) == histogram


def test_space_is_reused_when_features_come_and_go():
    counts, kept = Counts(), {("kept", 1): 7}
    counts.widen(CLASSES)
    update(counts, kept, replace=False)
    for wave in range(30):
        passing = {(f"w{wave}-{n % 40} {n}", n % CLASSES): 1 for n in range(500)}
        update(counts, passing, replace=False)
        check(counts, kept | passing)
        update(counts, dict.fromkeys(passing, 0), replace=True)
    assert max(len(counts._values), len(counts._start), len(counts._vocabulary._words)) < 4000
