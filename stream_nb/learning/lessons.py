"""What goes into learning, and what it turns into."""

from msgspec import Struct

from stream_nb.model.events import Event


class Lesson(Struct, gc=False):
    """One record's word on an event. A label of None retracts it."""

    event: Event
    label: str | None
    timestamp: int
    topic: str
    partition: int
    offset: int
    served: tuple[str | None, float] | None = None  # the label and confidence that a scorer gave


class Move(Struct, gc=False):
    """An event entering a class (sign 1) or leaving it (sign -1)."""

    lesson: Lesson
    label: str
    sign: int
    slice: int  # of the window, which holds its counts
    round: int  # of pruning, in which it was counted
    key: str | None = None  # in the ledger
    first: bool = True  # No earlier record spoke of this event.
