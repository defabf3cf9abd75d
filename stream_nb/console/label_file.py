"""Label a file's events with no servers. The labels are a file too, and the model is in memory.

The labels file has one line for each event with an answer, and is replaced whole before the page
hears that an answer is safe. So it is always ready for `train`, and for the next sitting.
"""

import heapq
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from stream_nb.console.answers import Answers, own_label
from stream_nb.console.channel import Channel
from stream_nb.console.review_queue import MOST_EVENTS, MOST_IN_ALL
from stream_nb.errors import BadEvent, Reason, StreamNBError
from stream_nb.learning.labels import Labelled
from stream_nb.learning.local import LocalModel
from stream_nb.serde.codecs import check_size, decode, encode_json
from stream_nb.store.modelfile import replacing
from stream_nb.transport.kafka.reader import Tail
from stream_nb.transport.protocol import Headers, Positions, Record
from stream_nb.workers.headers import HANDPICKED

MOST_ROWS = 20_000  # with no label, that one sitting draws on
OFFERED_ROWS = MOST_EVENTS * 9 // 10  # The rest of the queue is for answers that are taken back.
OFFERED_IN_ALL = MOST_IN_ALL * 9 // 10  # which scopes share evenly
PAUSE_SECONDS, FITTING_SECONDS = 0.2, 0.1

Unlabelled = tuple[str, str | None, bytes]  # an event's key, its scope, and the event as JSON


class LabelFile(Channel):
    is_local = True
    review: str
    labels: str

    def __init__(self, model: LocalModel, source: str, path: Path) -> None:
        self._model, self._path, self.review = model, path, source
        self.labels = str(path.absolute())  # A browser knows by this where unsent answers belong.
        self._answers, self._learning = Answers(model.reader.spec), threading.Lock()
        self._dismissals = path.with_suffix(".dismissed")
        self._dismissed = [line.decode(errors="replace") for line in _lines(self._dismissals)]
        self.lines = dict(self._earlier_answers())  # by key
        self._rows = defaultdict[str | None, list[tuple[str, bytes]]](list)  # not yet in the queue
        self._offered = dict[str, str | None]()  # the keys of those that are, with their scopes

    def read(self, row: dict[str, Any]) -> Labelled | Unlabelled:
        """Check a row of the source for `load`. This raises `BadEvent`."""
        if self._model.reader.find(row, self._model.reader.spec.label) != "":  # not "no tags"
            try:
                return self._model.labels.read(row)
            except BadEvent as error:
                if error.reason != Reason.NO_LABEL:
                    raise
        check_size(data := encode_json(row))
        event = self._model.reader.event(row)
        return self._answers.key(event), event.scope, data

    def load(self, rows: Iterable[Labelled | Unlabelled], pinned: str | None = None) -> None:
        """Learn the rows that have labels and then the earlier answers, and draw from the others.

        Keys are hashes, so the smallest are a fair sample even of a file that is sorted.
        """

        def unlabelled() -> Iterator[Unlabelled]:
            settled = {*self.lines, *self._dismissed}
            for row in rows:
                if isinstance(row, Labelled):
                    self._model.learn(row)
                elif row[0] not in settled and pinned in (None, row[1]):
                    yield row

        drawn = {row[0]: row for row in heapq.nsmallest(MOST_ROWS, unlabelled())}
        for key, scope, data in drawn.values():
            self._rows[scope].append((key, data))
        self._model.learn_many(self._model.labels.read(decode(v)) for v in self.lines.values())
        self._model.settle()

    def follow(self) -> Tail:
        """A label's offset is -1, since the model has read it already. Pauses go to fitting."""
        headers, fitter = [(HANDPICKED, b"console")], self._model.trainer.fitter
        yield [Record(self.labels, 0, -1, 0, None, v, headers) for v in self.lines.values()], False
        while True:
            with self._learning:
                rows = self._offer()
                if not fitter.is_running:
                    fitter.begin(describes=True)
                fitter.advance(FITTING_SECONDS)
            yield [Record(self.review, 0, 0, 0, None, data) for data in rows], True
            time.sleep(PAUSE_SECONDS)

    def has_more(self, scope: str | None) -> bool:
        return bool(self._rows.get(scope))

    def send(self, key: str, id: str | None, value: bytes, headers: Headers) -> Positions:
        with self._learning:
            labelled = self._model.labels.read(decode(value))
            lines = {other: line for other, line in self.lines.items() if other != key}
            if labelled.label:
                lines[key] = value
            _replace(self._path, lines.values())
            self.lines = lines
            self._offered.pop(key, None)
            self._model.learn_many([labelled])
        return {}

    def dismiss(self, key: str) -> None:
        with self._learning:
            _replace(self._dismissals, map(str.encode, [*self._dismissed, key]))
            self._dismissed.append(key)
            self._offered.pop(key, None)

    def dismissed(self) -> Iterable[str]:
        return self._dismissed

    def _offer(self) -> list[bytes]:
        """Take out the rows that fill each scope's share of the queue."""
        share = min(OFFERED_ROWS, max(OFFERED_IN_ALL // max(len(self._rows), 1), 1))
        held, offered = Counter(self._offered.values()), []
        for scope, rows in self._rows.items():
            room = max(share - held[scope], 0)
            for key, data in rows[:room]:
                self._offered[key] = scope
                offered.append(data)
            del rows[:room]
        return offered

    def _earlier_answers(self) -> Iterator[tuple[str, bytes]]:
        """Refuse a file with any other line, which the next answer would delete."""
        reader = self._model.labels
        for number, line in enumerate(_lines(self._path), 1):
            try:
                if line.strip():
                    labelled = reader.read(data := decode(line))
                    event = self._answers.label_event(data, own_label(labelled))
                    yield self._answers.key(labelled.event), encode_json(event)
            except BadEvent as error:
                problem = f"{self._path}, line {number}, is no label for this model: {error}"
                raise StreamNBError(f"{problem}. Mend it, or name another --output.") from None


def _lines(path: Path) -> list[bytes]:
    try:
        return path.read_bytes().splitlines() if path.exists() else []
    except OSError as error:
        raise StreamNBError(f"cannot read {path}: {error.strerror}") from None


def _replace(path: Path, lines: Iterable[bytes]) -> None:
    with replacing(path) as file:
        file.writelines(line + b"\n" for line in lines)
