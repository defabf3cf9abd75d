"""The `number` field: each class keeps a Gaussian.

A fit weighs each field's Gaussian, and adds one more term for all the numbers together: a linear
discriminant, which knows how they vary with each other within a class.
"""

from collections.abc import Generator, Iterable, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from stream_nb.counts import Bag, Counts, Table
from stream_nb.counts.gathering import NOBODY
from stream_nb.counts.table import escaped
from stream_nb.fields.field import Dense, Derived, Evidence, Field, Fitted, Part, Stream
from stream_nb.fields.numerals import Decimal, parse_number, parse_numbers
from stream_nb.kernels import gaussians, moments
from stream_nb.kernels.types import Floats, Ints
from stream_nb.variants import Variant
from stream_nb.variants.variant import Penalty

FITTED_FLOOR = -10.0  # In a fit, no one number can count further than this against a class.


class Gaussians(Evidence):
    name = "numbers"

    def __init__(
        self, counts: Counts, part: Part, variant: Variant, alpha: float, fitted: Fitted | None
    ) -> None:
        self._counts, self._part, self._tables = counts, part, np.array(part.tables, np.int64)
        size = len(part.fields)
        self._weights = np.array(fitted.weights) if fitted else np.append(np.ones(size), 0)
        self._floor = FITTED_FLOOR if fitted else -np.inf
        spread = np.frombuffer(fitted.spread if fitted else bytes(4), "<f4").astype(float)
        self._share, self._precision = spread[0], spread[1:].reshape(-1, size)
        self._revision = -1

    @classmethod
    def derived(cls, fields: Mapping[str, Field], *, crosses: bool) -> Derived:
        tables = [Table(name, escaped(name), ("moments",), prunable=False) for name in fields]
        return Derived(tables, _digit_groups, scored=False)

    def add(self, bag: Bag, own: Ints, scores: Floats, evidence: Floats) -> None:
        self._follow_counts()
        numbers = bag.numbers[self._part.numbers]
        gaussians.add_terms(self._model, numbers, own, self._weights, self._floor, scores, evidence)
        if len(own) and len(self._precision):
            everyone = np.tile(np.arange(scores.shape[1]), (len(scores), 1))
            lost = gaussians.left_out_of_precision(self._model, numbers, own, everyone)
            scores -= self._weights[-1] * lost

    def margins(self, bag: Bag, winner: int, loser: int) -> Iterable[tuple[str, str, float]]:
        terms = self._terms(bag, NOBODY, np.array([[winner, loser]]))[0]
        gaps = terms[0] - terms[1]
        found = gaps[:, 0] * self._weights[:-1] + gaps[:, 1] * self._weights[-1]
        values = bag.numbers[self._part.numbers, 0].tolist()
        margins = zip(self._part.fields, values, found.tolist(), strict=True)
        return [(name, f"{value:.15g}", margin) for name, value, margin in margins if margin]

    def penalties(self) -> list[Penalty]:
        return [Penalty(0, 10)] * (len(self._tables) + 1)

    def parts(self, bag: Bag, own: Ints, classes: Ints) -> Floats:
        terms = self._terms(bag, own, classes)
        numbers = bag.numbers[self._part.numbers]
        lost = gaussians.left_out_of_precision(self._model, numbers, own, classes)
        return np.dstack([terms[..., 0], terms[..., 1].sum(axis=2) - lost])

    def measure_spread(
        self, sample: Dense, classes: Ints, weights: Floats
    ) -> Generator[None, None, bytes]:
        """Invert the covariance, within classes, of the standardised numbers.

        The bytes start with one event's share in that covariance, for leaving an event out.
        """
        self._follow_counts()
        held, size, numbers = self._model.moments, len(self._tables), sample.numbers
        with np.errstate(all="ignore"):
            deviation = np.sqrt(held["variance"][:, -1:])
            apart = (numbers[self._part.numbers] - held["mean"][:, classes]) / deviation
        apart = np.nan_to_num(apart, posinf=0, neginf=0)
        apart = apart.clip(-gaussians.FARTHEST, gaussians.FARTHEST)
        yield
        scatter = (apart * weights) @ apart.T / weights.sum()
        shrinkage = 0.001 + size / weights.sum()
        floor = shrinkage * max(np.trace(scatter) / size, 1e-3) * np.eye(size)
        precision = np.linalg.inv((scatter + floor) / (1 + shrinkage))
        return np.append(1 / (1 + shrinkage) / weights.sum(), precision).astype("<f4").tobytes()

    def _terms(self, bag: Bag, own: Ints, classes: Ints) -> Floats:
        self._follow_counts()
        numbers = bag.numbers[self._part.numbers]
        return gaussians.terms_of(self._model, numbers, own, self._floor, classes)

    def _follow_counts(self) -> None:
        if self._revision != (counts := self._counts).revision:
            counts.cover_rows()
            held = moments.moments(
                counts.vocabulary.index, counts.matrix, self._tables, counts.ranks
            )
            shapes = gaussians.shapes(held, self._precision)
            self._model = gaussians.Model(held, self._precision, self._share, shapes)
            self._revision = counts.revision


class Number(Field, tag="number", frozen=True):
    decimal: Decimal | None = None

    evidence, is_sized = Gaussians, False

    def read(self, value: Any) -> float | None:
        return parse_number(value, self.decimal)

    def read_many(self, values: list[Any]) -> list[Any]:
        return parse_numbers(values, self.decimal)

    def numbers(self, values: Sequence[Any]) -> Iterable[Sequence[float | None]]:
        return (values,)


def _digit_groups(_streams: Sequence[Stream], numbers: Floats) -> Stream:
    """JSON spells each number in the fewest digits that read back as it, and NaN as null."""
    text = msgspec.json.encode(numbers.ravel().tolist())
    return moments.digit_groups(np.frombuffer(text, np.uint8), numbers.size)
