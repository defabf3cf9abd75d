"""Records to events, and predictions to records."""

from stream_nb.serde.codecs import Format
from stream_nb.serde.decoder import BoundDecoder, Decoded, Decoder, Envelope
from stream_nb.serde.encoder import Encoder
from stream_nb.serde.mapping import departure, may_return, original, unchanged
from stream_nb.serde.wire import Input

__all__ = [
    "BoundDecoder",
    "Decoded",
    "Decoder",
    "Encoder",
    "Envelope",
    "Format",
    "Input",
    "departure",
    "may_return",
    "original",
    "unchanged",
]
