"""Turn texts into streams of tokens."""

from stream_nb.text.tokenizer import Tokenizer

__all__ = ["Tokenizer"]
