"""Score vectors: each class is a Gaussian, and all share one covariance.

    e[c] = −½ (v − μ[c])ᵀ Σ⁻¹ (v − μ[c]) + ½ t / (D[c] + 0.5)

The means come from the counts, so they follow every label. Σ comes from the sample, with each fit,
and is a sphere until then. The last term undoes what the error in a mean of D[c] events adds to
every distance from it, with t for `Covariance.noise`.
"""

from collections.abc import Generator, Iterator
from typing import NamedTuple, Self

import numpy as np

from stream_nb.counts import Bag, Counts
from stream_nb.counts.gathering import NOBODY
from stream_nb.counts.vectors import UNIT, Vectors, class_sums
from stream_nb.fields.field import Dense, Evidence, Fitted, Margins, Part, Term
from stream_nb.kernels.types import Floats, Ints, Mask
from stream_nb.variants import Variant
from stream_nb.variants.variant import Penalty

FEATURE = "<vector>"  # as explanations show it
UNFITTED_WEIGHT = 4.0  # over the root of the size, since dimensions repeat each other's evidence
USUAL_VARIANCE = 0.5  # of a unit vector about its class's mean, which counts as one more event
CAUTION = 0.5  # under `stacked`, so that one stray label is not as good a class as its true one


MOST_AXES = 256
PASSES = 3  # of subspace iteration, to find them
STEP_WORK = 500_000_000  # multiplications between two yields
NOISE_EXAMPLES = 1000
MOST_LEVERAGE = 0.9  # Only an example that was not among those measured can pass this.
LEAST_VARIANCE = 1e-3  # over all the dimensions of a unit vector


class Covariance(NamedTuple):
    axes: Floats  # × size, orthonormal
    variances: Floats  # along each
    rest: float  # the variance in every other direction
    share: float  # how much of one example's scatter is in it
    noise: float  # the squared distance that is usual between a new event and its true class mean

    @classmethod
    def spherical(cls, size: int, total: float) -> Self:
        return cls(np.empty((0, size)), np.empty(0), max(total, LEAST_VARIANCE) / size, 0.0, size)

    @classmethod
    def measured(cls, residuals: Floats, events: Floats) -> Generator[None, None, Self]:
        """Measure examples, less their classes' means. `events` is the size of each one's class.

        The fewer the examples are, the more the result is shrunk towards a sphere.
        """
        count, size = residuals.shape
        rank = min(size, MOST_AXES)
        step = max(STEP_WORK // (2 * size * rank), 1)
        image = np.random.default_rng(0).standard_normal((size, rank))
        for _ in range(PASSES):
            basis = np.linalg.qr(image)[0].astype(np.float32)
            image = np.zeros((size, rank))
            for some in np.split(residuals, range(step, count, step)):
                yield
                image += some.T @ (some @ basis)
        scatters, turn = np.linalg.eigh(basis.T @ image)

        total = float(np.einsum("ij,ij->", residuals, residuals, dtype=float))
        freedom, shrinkage = max((1 - 1 / events).sum(), 1), 0.1 + 4 * size / max(count, 1)
        floor = shrinkage * max(total, LEAST_VARIANCE * freedom) / size
        rest = max(total - scatters.sum(), 0) / (size - rank) if size > rank else total / size
        share = 1 / (freedom * (1 + shrinkage))
        variances = (scatters.clip(0) + floor) * share
        found = cls((basis @ turn).T, variances, (rest + floor) * share, share, size)

        tried = np.flatnonzero(events > 1)[:NOISE_EXAMPLES]
        if not len(tried):
            return found
        yield
        unbiasing = np.sqrt(events / (events - 1).clip(1))
        apart = found.whitened(residuals[tried]) * unbiasing[tried, None]
        along = ((apart @ found.axes.T) ** 2).sum(axis=1)
        unseen = (apart**2).sum(axis=1) + along**2 * found.downdate(along)
        return found._replace(noise=float(unseen.mean()))

    @classmethod
    def unpack(cls, packed: bytes, size: int) -> tuple[Self, bytes]:
        """Read what `pack` gave, and give the bytes that follow it."""
        [held] = found = np.frombuffer(packed, _record(size), 1)
        arrays = held["axes"].astype(float), held["variances"].astype(float)
        return cls(*arrays, *held[["rest", "share", "noise"]].item()), packed[found.nbytes :]

    def pack(self) -> bytes:
        return np.array([tuple(self)], _record(self.axes.shape[1])).tobytes()

    def whitened(self, vectors: Floats) -> Floats:
        """Multiply rows by Σ^−½, after which a length is a Mahalanobis distance."""
        stretch = np.sqrt(self.rest / self.variances) - 1
        along = (vectors @ self.axes.T * stretch) @ self.axes
        return np.asarray((vectors + along) / np.sqrt(self.rest))

    def downdate(self, squares: Floats) -> Floats:
        """Taking an example out of Σ is a rank-one change, which Sherman and Morrison invert.

        With g for its whitened residual along the axes, a squared distance |x|² grows by (g · x)²
        times what this gives for |g|².
        """
        return np.asarray(self.share / (1 - np.minimum(self.share * squares, MOST_LEVERAGE)))


def _record(size: int) -> np.dtype[np.void]:
    rank = min(size, MOST_AXES)
    arrays = ("axes", "<f2", (rank, size)), ("variances", "<f4", (rank,))
    return np.dtype([*arrays, ("rest", "<f4"), ("share", "<f4"), ("noise", "<f4")])


class Discriminant:
    """One field's classes. After them comes the mean of all, which stands in for an empty class."""

    def __init__(
        self, counts: Counts, table: int, size: int, measured: Covariance | None, caution: float
    ) -> None:
        self._caution = caution
        self._counts, self._table, self.size, self._measured = counts, table, size, measured
        self._revision, self.means = -1, np.empty((0, size))

    def read(self, vectors: Vectors) -> tuple[Mask, Floats]:
        """Give the events that have a vector which can be scored, and those as unit vectors."""
        self._follow_counts()
        present = vectors.present & bool(self.events.any())
        return present, vectors.at(present) / UNIT

    def terms(self, vectors: Floats, own: Ints) -> Floats:
        """Give e[c] for each event and class, but for a constant of the event's."""
        covariance, errors = (
            self._covariance,
            self._covariance.noise / (self._sizes + self._caution),
        )
        if not len(own):
            return np.asarray(vectors @ self._slopes.T - (self._squares - errors) / 2)[:, :-1]
        points, ours = covariance.whitened(vectors), (np.arange(len(own)), own[:, 0])
        distances = (points**2).sum(axis=1)[:, None] - 2 * points @ self._centres.T + self._squares

        events, left = self.events[own[:, 0]], self.events[own[:, 0]] - own[:, 1]
        apart = (points - self._centres[own[:, 0]]) @ covariance.axes.T @ covariance.axes
        apart *= np.sqrt(events / np.maximum(events - 1, 1))[:, None]
        along = (apart * points).sum(axis=1)[:, None] - apart @ self._centres.T
        distances += along**2 * covariance.downdate((apart**2).sum(axis=1))[:, None]

        rest = np.maximum(left, 1)  # Without the event, their mean lies further along that line.
        further = distances[ours] * (events / rest) ** 2 - covariance.noise / (rest + self._caution)
        distances -= errors
        distances[ours] = np.where(left > 0, further, distances[:, -1])
        return np.asarray(distances[:, :-1] / -2)

    def cosines(self, vectors: Vectors, own: Ints, classes: Ints) -> Floats:
        """Compare each event with a class's mean. One with no vector is taken to be typical."""
        present, units = self.read(vectors)
        cosines, means = np.linalg.norm(self.means, axis=1)[classes], self.means[classes[present]]
        if len(own):
            copies = (own[:, 1] * (own[:, 0] == classes))[present, None]
            events = self.events[classes[present], None]
            means = np.where(events > copies, means * events - copies * units, self.means[-1])
        lengths = np.maximum(np.linalg.norm(means, axis=1), 1e-9)
        cosines[present] = np.einsum("ij,ij->i", units, means) / lengths
        return np.asarray(cosines)

    def _follow_counts(self) -> None:
        if self._revision == self._counts.revision:
            return
        self._revision = self._counts.revision
        self.events, sums = events, _ = class_sums(self._counts, self._table, self.size)
        overall = sums.sum(axis=0) / max(events.sum(), 1)
        means = np.vstack([sums / np.maximum(events, 1)[:, None], overall])
        means[:-1][events == 0] = overall
        self._sizes = np.append(np.where(events, events, np.inf), np.inf)

        changed: Mask | slice = slice(None)
        if self._measured and means.shape == self.means.shape:
            changed = (means != self.means).any(axis=1)
        else:
            scatter = events @ (1 - (means[:-1] ** 2).sum(axis=1)) + USUAL_VARIANCE
            variance = scatter / (events.sum() - np.count_nonzero(events) + 1)
            self._covariance = self._measured or Covariance.spherical(self.size, variance)
            self._centres, self._slopes = np.empty_like(means), np.empty_like(means)
        self._centres[changed] = self._covariance.whitened(means[changed])
        self._slopes[changed] = self._covariance.whitened(self._centres[changed])
        self.means, self._squares = means, (self._centres**2).sum(axis=1)


class Discriminants(Evidence):
    name = "vectors"
    is_scaled = True

    def __init__(
        self, counts: Counts, part: Part, variant: Variant, alpha: float, fitted: Fitted | None
    ) -> None:
        self._names, self._is_fitted = list(part.fields), bool(fitted and fitted.weights)
        self._fields: list[Discriminant] = []
        caution = CAUTION if variant.fitted_words else 0.0
        packed = fitted.spread if fitted else b""
        for field, (table, _) in zip(part.fields.values(), part.tables, strict=True):
            size = field.vector_size
            covariance, packed = Covariance.unpack(packed, size) if packed else (None, b"")
            self._fields.append(Discriminant(counts, table, size, covariance, caution))
        unfitted = [min(UNFITTED_WEIGHT / field.size**0.5, 1) for field in self._fields]
        self._weights = np.array(fitted.weights if fitted and fitted.weights else unfitted)

    def add(self, bag: Bag, own: Ints, scores: Floats, evidence: Floats) -> None:
        amount = np.ones(len(bag)) if self._is_fitted else np.sqrt(np.maximum(evidence[:, 1], 1))
        for weight, (present, terms) in zip(self._weights, self._terms(bag, own), strict=True):
            scores[present, : terms.shape[1]] += terms * (weight * amount[present, None])
            evidence[:, 0] += present

    def margins(self, bag: Bag, pairs: Ints, most: int) -> Margins:
        gaps = np.diff(self.parts(bag, NOBODY, pairs), axis=1)[:, 0] * -self._weights
        events, columns = np.nonzero(gaps)
        fields = [self._names[column] for column in columns]
        return Margins(events, fields, [FEATURE] * len(fields), gaps[events, columns])

    def terms(self) -> list[Term]:
        return [Term([name], Penalty(0, 1)) for name in self._names]

    def parts(self, bag: Bag, own: Ints, classes: Ints) -> Floats:
        parts = np.zeros((*classes.shape, len(self._fields)))
        for field, (present, terms) in enumerate(self._terms(bag, own)):
            parts[present, :, field] = np.take_along_axis(terms, classes[present], axis=1)
        return parts

    def measure_spread(
        self, sample: Dense, classes: Ints, weights: Floats
    ) -> Generator[None, None, bytes]:
        """Measure each field's covariance. Every example counts once, so one can be left out."""
        measures = []
        for field, vectors in zip(self._fields, sample.vectors, strict=True):
            present, units = field.read(vectors)
            units -= field.means[classes[present]]
            events = np.maximum(field.events[classes[present]], 1)
            measures.append(Covariance.measured(units.astype(np.float32), events))
        packed = b""
        for measure in measures:  # The counts may change from here on.
            packed += (yield from measure).pack()
        return packed

    def resemblance(self, bag: Bag, own: Ints, classes: Ints) -> Floats:
        fields = zip(self._fields, bag.vectors, strict=True)
        return np.asarray(np.mean([f.cosines(vectors, own, classes) for f, vectors in fields], 0))

    def _terms(self, bag: Bag, own: Ints) -> Iterator[tuple[Mask, Floats]]:
        for field, vectors in zip(self._fields, bag.vectors, strict=True):
            present, units = field.read(vectors)
            yield present, field.terms(units, own[present] if len(own) else own)
