"""How vectors vary within their classes: along some principal axes, and alike in all others."""

from collections.abc import Generator
from typing import NamedTuple, Self

import numpy as np

from stream_nb.kernels.types import Floats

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
