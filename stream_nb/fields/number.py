"""The `number` field: each class keeps a Gaussian.

A fit weighs each field's Gaussian, and adds one more term for all the numbers together: a linear
discriminant, which knows how they vary with each other within a class. It also notes each
field's `Usual` values, by which `kernels.outliers` tells when the live moments hold an outlier.
"""

from collections.abc import Generator, Iterable, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from stream_nb.counts import Bag, Counts, Table
from stream_nb.counts.gathering import NOBODY
from stream_nb.counts.table import escaped
from stream_nb.fields.field import (
    Dense,
    Derived,
    Evidence,
    Field,
    Fitted,
    Margins,
    Part,
    Stream,
    Term,
)
from stream_nb.fields.numerals import Decimal, parse_number, parse_numbers
from stream_nb.fields.usual import Usual
from stream_nb.kernels import gaussians, moments, outliers
from stream_nb.kernels.types import Floats, Ints
from stream_nb.variants import Variant
from stream_nb.variants.variant import Penalty

FLOOR = -10.0  # Under `stacked`, no one number can count further than this against a class.
# For a fit of format 2: the share of a field's variance, within classes, below which an outlier had
# swamped it; and the share of a class that may be outliers.
SWAMPED, VERY_FEW = 0.05, 0.005


class Gaussians(Evidence):
    name = "numbers"

    def __init__(
        self, counts: Counts, part: Part, variant: Variant, alpha: float, fitted: Fitted | None
    ) -> None:
        self._counts, self._part, self._tables = counts, part, np.array(part.tables, np.int64)
        self._is_stacked = self._is_robust = variant.fitted_words is not None
        size = len(part.fields)
        unfitted = [1.0] * size + [0.0]
        self._weights = np.array(fitted.weights if fitted and fitted.weights else unfitted)
        self._few = np.full(size, outliers.FEW if self._is_stacked else 0.0)
        self._precision: Floats = np.zeros((0, size))
        self._share, self._usual = 0.0, list[Usual]()
        if fitted:
            self._read_spread(fitted.spread, size)
        self._limits = np.array([usual.limits for usual in self._usual])
        self._knees = np.array([usual.knee for usual in self._usual] or [0.0] * size)
        self._revision, self._labels = -1, list[str]()

    @classmethod
    def derived(cls, fields: Mapping[str, Field], *, crosses: bool) -> Derived:
        tables = [Table(name, escaped(name), ("moments",), prunable=False) for name in fields]
        return Derived(tables, _digit_groups, scored=False)

    def add(self, bag: Bag, own: Ints, scores: Floats, evidence: Floats) -> None:
        numbers = bag.numbers[self._part.numbers]
        gaussians.add_terms(self._current(), numbers, own, self._weights, scores, evidence)

    def margins(self, bag: Bag, pairs: Ints, most: int) -> Margins:
        gaps = -np.diff(self._terms(bag, NOBODY, pairs), axis=1)[:, 0]
        found = gaps[..., 0] * self._weights[:-1] + gaps[..., 1] * self._weights[-1]
        events, columns = np.nonzero(found)
        names, values = list(self._part.fields), bag.numbers[self._part.numbers][columns, events]
        fields, features = [names[c] for c in columns], [f"{x:.15g}" for x in values.tolist()]
        return Margins(events, fields, features, found[events, columns])

    def terms(self) -> list[Term]:
        names = list(self._part.fields)
        return [Term(fields, Penalty(0, 10)) for fields in (*([name] for name in names), names)]

    def parts(self, bag: Bag, own: Ints, classes: Ints) -> Floats:
        terms = self._terms(bag, own, classes)
        return np.dstack([terms[..., 0], terms[..., 1].sum(axis=2)])

    def measure_spread(
        self, sample: Dense, classes: Ints, weights: Floats
    ) -> Generator[None, None, bytes]:
        """Describe the usual values, and invert their correlations within classes.

        The floats start with one event's share in those, for leaving an event out.
        """
        if not self._is_stacked:
            return b""
        labels, numbers = self._counts.labels, sample.numbers[self._part.numbers]
        members = {label: np.flatnonzero(classes == c) for c, label in enumerate(labels)}
        usual, size, apart = [], len(numbers), np.zeros(numbers.shape)
        for values, residuals in zip(numbers, apart, strict=True):
            described, residuals[:] = Usual.of(values, weights, members)
            usual.append(described)
            residuals /= np.sqrt(np.average(residuals**2, weights=weights)) or 1
            yield
        apart = apart.clip(-outliers.FARTHEST, outliers.FARTHEST)
        scatter = (apart * weights) @ apart.T / weights.sum()
        shrinkage = 0.001 + size / weights.sum()
        precision = np.linalg.inv(scatter + shrinkage * np.eye(size))
        matrix = np.append(1 / (1 + shrinkage) / weights.sum(), precision)
        return matrix.astype("<f4").tobytes() + msgspec.msgpack.encode(usual)

    def strangeness(self, bag: Bag, own: Ints, classes: Ints) -> Floats | None:
        if not len(self._limits):
            return None
        limits = np.full_like(self._limits, np.nan) if len(own) else self._limits  # It was learned.
        return gaussians.strangeness(
            self._current(), bag.numbers[self._part.numbers], classes, limits
        )

    def _terms(self, bag: Bag, own: Ints, classes: Ints) -> Floats:
        return gaussians.terms_of(self._current(), bag.numbers[self._part.numbers], own, classes)

    def _read_spread(self, spread: bytes, size: int) -> None:
        """It is one event's share and a matrix, as floats, and then each field's `Usual`.

        A fit of format 2 lacks those. Its weights are for plain Gaussians, and make up for any
        outlier that those held, so only a later outlier is left out.
        """
        floats = np.frombuffer(spread, "<f4", 1 + size**2).astype(float)
        self._share, self._precision = floats[0], floats[1:].reshape(size, size)
        variances = np.linalg.inv(self._precision).diagonal()
        if rest := spread[4 * len(floats) :]:
            self._usual = msgspec.msgpack.decode(rest, type=list[Usual])
            self._precision *= np.sqrt(
                np.outer(variances, variances)
            )  # Now it inverts correlations.
        else:
            self._is_robust, self._few = False, np.where(variances < SWAMPED, 0.0, VERY_FEW)

    def _current(self) -> gaussians.NumberModel:
        counts = self._counts
        if self._labels is not counts.labels:
            self._labels = counts.labels
            self._expected = np.zeros((len(self._tables), len(counts.ranks), 5))
            for f, usual in enumerate(self._usual):
                self._expected[f] = usual.by_class(counts.labels, len(counts.ranks))
        if self._revision != counts.revision:
            counts.cover_rows()
            index, matrix, ranks = counts.vocabulary.index, counts.matrix, counts.ranks
            held = moments.moments(index, matrix, self._tables, ranks)
            classes, suspects = outliers.cores(held, self._expected, self._few)
            if suspects:
                for field, c in np.argwhere(classes["copies"]).tolist():
                    sums = moments.exact_sums(index, matrix, self._tables[field, 0], ranks, c)
                    outliers.take_out(classes[field, c], *sums)
            fields = outliers.summaries(classes, self._expected, self._knees, self._is_robust)
            shapes = gaussians.shapes(classes, fields, self._precision)
            floor = FLOOR if self._is_stacked else -np.inf
            self._model = gaussians.NumberModel(
                classes, fields, self._precision, self._share, shapes, floor
            )
            self._revision = counts.revision
        return self._model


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
