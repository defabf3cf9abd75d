"""Pair up the values of category fields."""

import numpy as np

from stream_nb.kernels.jit import kernel
from stream_nb.kernels.streams import MISSING, NAME_END, VALUE_END, copy, split
from stream_nb.kernels.types import Bytes

_AND = np.frombuffer(b" & ", np.uint8)


@kernel
def crosses(stream: Bytes, fields: int, events: int) -> Bytes:
    """Give a table for each pair of fields, with the name `first & second` for each event."""
    begins, ends, _, edges, _ = split(stream, fields * events)
    out, place = np.empty(fields * (len(stream) + len(_AND) * fields * events), np.uint8), 0
    for first in range(fields):
        for second in range(first + 1, fields):
            for event in range(events):
                one, other = first * events + event, second * events + event
                if edges[one] == edges[one + 1] or edges[other] == edges[other + 1]:
                    out[place] = MISSING
                else:
                    place = copy(out, place, stream, begins[edges[one]], ends[edges[one]])
                    place = copy(out, place, _AND, 0, len(_AND))
                    place = copy(out, place, stream, begins[edges[other]], ends[edges[other]]) + 1
                    out[place - 1], out[place] = NAME_END, VALUE_END
                place += 1
    return out[:place]
