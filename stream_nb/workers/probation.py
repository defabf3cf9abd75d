"""Catch a spec whose names fit none of the events."""

from collections.abc import Hashable, Iterable

from stream_nb.errors import BadEvent, Reason, StreamNBError

MOST_LACKING = 100  # events
FIELDS_SHOWN = 30
LACKS = Reason.NO_FIELDS, Reason.NO_LABEL


class Probation:
    """Lasts until one event fits the spec.

    Till then, an event that lacks the fields or the label suggests a mistake in the names, and a
    hundred of them prove it. Events that are bad in other ways count neither way.
    """

    def __init__(self, what: str) -> None:
        self._what = what
        self.is_over = False
        self._lacking: set[Hashable] = set()  # by place, since an event may be delivered twice
        self._fields_seen: dict[str, None] = {}
        self._last_lack = ""

    def note(self, place: Hashable, fields: Iterable[object], error: BadEvent) -> None:
        """Take note of a refused event, and raise if it is one too many."""
        if self.is_over or error.reason not in LACKS:
            return
        self._lacking.add(place)
        self._last_lack = str(error)
        for name in fields:
            if len(self._fields_seen) < FIELDS_SHOWN:
                self._fields_seen[str(name)] = None
        if len(self._lacking) >= MOST_LACKING:
            raise StreamNBError(self.misfit)

    def end(self) -> None:
        self.is_over = True
        self.rewind()

    def rewind(self) -> None:
        self._lacking.clear()

    @property
    def misfit(self) -> str | None:
        """What is wrong, if events have lacked the names and none has fitted."""
        if not self._lacking:
            return None
        seen = ", ".join(repr(name[:60]) for name in self._fields_seen) or "none"
        return (
            f"none of the first {len(self._lacking)} {self._what} fits the spec "
            f"({self._last_lack}). Their fields are: {seen}. "
            "Check --label, --text or --spec; a second try loses nothing."
        )
