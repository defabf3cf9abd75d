import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_nb.fields.text import pieces, tokenize
from tests.model import reference

AWKWARD = "aZ9_ $£'-<>/ßİﬁ①²é\u0301कि्น้ำ信カー한👍🏽❤\ufe0f\u200d🇫🇷\n"
TEXTS = st.text() | st.text(AWKWARD) | st.text(st.characters(max_codepoint=127))


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("", []),
        ("!!! …", []),
        ("Pay $5_now", ["pay", "$", "5", "now"]),
        ("ＦＲＥＥ Straße", ["free", "strasse"]),
        ("cafe\u0301 café", ["café", "café"]),
        ("我的card丢了", ["我", "的", "card", "丢", "了"]),
        ("हिन्दी भाषा", ["हिन्दी", "भाषा"]),
        ("ที่นี่", ["ที่", "นี่"]),
        ("ok👍👍🇫🇷🇩🇪", ["ok", "👍", "👍", "🇫🇷", "🇩🇪"]),
        ("<s> </s>", ["s", "s"]),
    ],
)
def test_known_tokens(text, tokens):
    assert tokenize(text) == tokens


@settings(max_examples=500)
@given(TEXTS)
def test_tokens_equal_the_reference(text):
    assert tokenize(text) == reference.tokenize(text)


@given(TEXTS)
def test_pieces_spell_the_text_as_it_was_written(text):
    assert "".join(piece for piece, _ in pieces(text)) == text
