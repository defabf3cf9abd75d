"""Records to events, and predictions to records."""

from stream_nb.serde.decoder import Decoded, Decoder, Input
from stream_nb.serde.encoder import Encoder, Format
from stream_nb.serde.envelopes import Envelope
from stream_nb.serde.reshaped import may_return, original, unchanged

__all__ = [
    "Decoded",
    "Decoder",
    "Encoder",
    "Envelope",
    "Format",
    "Input",
    "may_return",
    "original",
    "unchanged",
]
