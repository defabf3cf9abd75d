import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_nb.fields.bags import Bag, bag_of
from stream_nb.spec import Field
from tests.model import reference

# Their lengths in bytes lie on both sides of what fits in one integer.
WORDS = st.lists(
    st.sampled_from(["a", "b", "é", "abcdefg", "abcdefgh", "abcdefghi", "abcdefgé", "abcdefé"]),
    max_size=9,
)


def by_event(bag: Bag) -> list[dict[str, int]]:
    assert len(set(bag.features)) == len(bag.features)
    columns = bag.counts.toarray().T.tolist()
    return [{f: n for f, n in zip(bag.features, column, strict=True) if n} for column in columns]


@pytest.mark.parametrize("ngrams", [1, 2])
@given(texts=st.lists(st.none() | WORDS, max_size=9), gap=st.sampled_from([" ", "   "]))
def test_a_bag_of_texts_equals_the_reference(ngrams, texts, gap):
    spaced = [words and gap.join(words).encode() for words in texts]
    bag = bag_of(Field("text", ngrams), spaced)
    assert by_event(bag) == [reference.bag(words or [], ngrams) for words in texts]
    assert bag.is_pair.tolist() == [" " in feature for feature in bag.features]


@given(st.lists(st.none() | st.dictionaries(st.text("ab ", max_size=3), st.integers(1, 10**6))))
def test_tokens_are_taken_as_they_are(maps):
    bag = bag_of(Field("tokens"), maps)
    assert by_event(bag) == [tokens or {} for tokens in maps]
    assert not bag.is_pair.any()
