"""The public data sets, and streams made from them."""

import gzip
import os
from functools import cache, cached_property
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

from msgspec.json import decode, encode

DIRECTORY = Path(os.environ.get("STREAM_NB_DATA") or Path(__file__).parents[2] / "shared" / "data")
QUICK_ROWS = 600

_scratch = TemporaryDirectory(prefix="stream-nb-bench-")  # It goes when the program ends.


def scratch(suffix=""):
    """Give a new path for a temporary file."""
    return Path(_scratch.name) / f"{uuid4().hex}{suffix}"


class Dataset:
    def __init__(self, name, train, test):
        self.name, self.train, self.test = name, train, test

    @cached_property
    def training_file(self):
        return written(self.train)

    @cached_property
    def event_bytes(self):
        """The mean size of a record, with Kafka's own share."""
        rows = self.train[:1000]
        return len(encode(rows)) / len(rows) + 100

    def records(self, *, labelled):
        """Yield keys and values without end. An event's id is its place in this stream."""
        left_out = ("id",) if labelled else ("id", "label")
        rests = (
            encode({k: v for k, v in row.items() if k not in left_out})[1:]
            for row in self._stream(labelled)
        )
        for place, rest in enumerate(cycle(rests)):
            key = b"%d" % place
            yield key, b'{"id":"%b",%b' % (key, rest)

    def _stream(self, labelled):
        return self.train if labelled else self.test

    def accuracy(self, predictions):
        right = [
            p["label"] == self.test[int(p["id"]) % len(self.test)]["label"] for p in predictions
        ]
        return sum(right) / len(right)

    def cut(self, size):
        return Dataset(self.name, self.train[:size], self.test)

    def in_lines(self, most):
        """Cut the texts into lines: short texts whose vocabulary keeps growing."""
        lines = (
            {"text": line, "label": row["label"]}
            for row in self.train
            for line in row["text"].splitlines()
            if line.strip()
        )
        return Dataset(f"{self.name} in lines", list(islice(lines, most)), [])


class Unrepeated(Dataset):
    """Gives other rows each time that it is asked, since an encoder remembers recent texts."""

    def __init__(self, name, rows, size):
        self.name, self._rows, self._size = name, cycle(rows), size

    @property
    def train(self):
        return list(islice(self._rows, self._size))

    test = train

    def _stream(self, _labelled):
        return self._rows

    def cut(self, size):
        return Unrepeated(self.name, self._rows, size)


@cache
def dataset(name, is_quick):
    most = QUICK_ROWS if is_quick else None
    if name == "elec2":  # One stream, in the order of time.
        rows = read_rows("elec2.stream", most)
        return Dataset(name, rows[: len(rows) // 2], rows[len(rows) // 2 :])
    return Dataset(name, read_rows(f"{name}.train", most), read_rows(f"{name}.test", most))


def labels_of(rows):
    return [row["label"] for row in rows]


def texts_of(rows):
    return [row["text"] for row in rows]


def written(rows):
    path = scratch(".jsonl")
    path.write_bytes(b"".join(encode(row) + b"\n" for row in rows))
    return path


def read_rows(name, most=None):
    path = DIRECTORY / f"{name}.jsonl.gz"
    if not path.exists():
        raise SystemExit(f"There is no {path}; set STREAM_NB_DATA to its folder.")
    return load(path, most)


def load(path, most=None):
    with gzip.open(path) as lines:
        return list(map(decode, islice(lines, most)))
