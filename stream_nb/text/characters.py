"""Classes of characters that several rules share, as sets for `regex` in its version 1 syntax."""

# Scripts that are written without spaces between words.
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"

# The letters and digits of all other scripts, of which a run is one token.
SPACED = rf"[[\p{{L}}\p{{N}}]--{UNSPACED}]"

# What shows as nothing, and what only decorates: Arabic's stretching stroke, lines through, over
# and under a letter, and shapes around it. A control character that separates is not among them.
INVISIBLE = (
    r"[\p{Default_Ignorable_Code_Point}\p{Cf}[\p{Cc}--[\t-\r\x1c-\x1f\x85]]"
    r"\u0640\u0305\u0332-\u0338\u033f\p{Me}]"
)
