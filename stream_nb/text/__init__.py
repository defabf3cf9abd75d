"""Turn texts into streams of tokens, and derive more features from those."""

import numpy as np
from numpy.typing import NDArray

from stream_nb.kernels.rich import derive
from stream_nb.text.tokenizer import Tokenizer

__all__ = ["Tokenizer", "rich"]


def rich(stream: NDArray[np.uint8]) -> dict[str, NDArray[np.uint8]]:
    """Give three more name streams for a stream of tokens, from each text's first 64.

    `grams` are the runs of four characters in each `<word>`; `skips` are the pairs of words that
    stand two or three apart; `starts` are the first one, two and three words.
    """
    grams, skips, starts = derive(stream)
    return {"grams": grams, "skips": skips, "starts": starts}
