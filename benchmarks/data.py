"""The public data sets, repeated with fresh ids for as long as a run needs."""

import gzip
import os
from functools import cached_property
from itertools import count
from pathlib import Path

from msgspec.json import decode, encode

DIRECTORY = Path(os.environ.get("STREAM_NB_DATA") or Path(__file__).parents[2] / "shared" / "data")


class Dataset:
    def __init__(self, name):
        self.name = name
        self.training_file = DIRECTORY / f"{name}.train.jsonl.gz"
        if not self.training_file.exists():
            raise SystemExit(f"There is no {self.training_file}; set STREAM_NB_DATA to its folder.")

    @cached_property
    def train(self):
        return _rows(self.training_file)

    @cached_property
    def test(self):
        return _rows(DIRECTORY / f"{self.name}.test.jsonl.gz")

    def records(self, *, labelled):
        """Yield keys and values without end. An event's id is its place in this stream."""
        rows = self.train if labelled else self.test
        for place in count():
            row = rows[place % len(rows)]
            event = {"id": str(place), "text": row["text"]}
            yield b"%d" % place, encode(event | {"label": row["label"]} if labelled else event)

    def accuracy(self, predictions):
        right = [
            p["label"] == self.test[int(p["id"]) % len(self.test)]["label"] for p in predictions
        ]
        return sum(right) / len(right)


def _rows(path):
    with gzip.open(path) as lines:
        return list(map(decode, lines))
