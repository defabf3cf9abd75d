"""Penalised softmax regression over each example's candidate classes, by Newton's method."""

from collections.abc import Generator, Sequence

import numpy as np

from stream_nb.kernels import softmax
from stream_nb.kernels.types import Floats, Ints
from stream_nb.variants.variant import Penalty

MOST_STEPS = 30
SETTLED = 0.05  # A step that could save less loss than this is the last.
STEP_WORK = 500_000_000  # multiplications between two yields


class Regression:
    """`terms` is examples × candidates × weights, with the true class first.

    `biases` gives each candidate's bias, and one past the last for none. The solution has the
    weights and then the biases, and `penalties` has one for each.
    """

    def __init__(self, terms: Floats, biases: Ints, penalties: Sequence[Penalty]) -> None:
        self._terms, self._width = terms, terms.shape[2]
        self._biases = biases + self._width
        self._centres, self._strengths = np.array(penalties, float).T

    def scores(self, solution: Floats) -> Floats:
        sums = self._terms.reshape(-1, self._width) @ solution[: self._width].astype(np.float32)
        return np.asarray(sums.reshape(self._biases.shape) + np.append(solution, 0)[self._biases])

    def solve(self, weights: Floats, start: Floats | None = None) -> Generator[None, None, Floats]:
        """Minimise the examples' weighted loss, plus the penalties."""
        solution = self._centres if start is None else start
        loss, scores = self._loss(solution, weights)
        for _ in range(MOST_STEPS):
            gradient, hessian = yield from self._derivatives(solution, scores, weights)
            step = np.linalg.solve(hessian, gradient)
            if gradient @ step < 2 * SETTLED:
                return solution - step
            for _ in range(MOST_STEPS):
                lower, scores = self._loss(solution - step, weights)
                if lower < loss:
                    break
                step /= 2
            solution, loss = solution - step, lower
        return solution

    def _loss(self, solution: Floats, weights: Floats) -> tuple[float, Floats]:
        scores = self.scores(solution)
        penalty = self._strengths @ (solution - self._centres) ** 2 / 2
        return float(softmax.loss(scores, weights) + penalty), scores

    def _derivatives(
        self, solution: Floats, scores: Floats, weights: Floats
    ) -> Generator[None, None, tuple[Floats, Floats]]:
        size, width = len(solution), self._width
        gradient, hessian = np.zeros(size + 1), np.zeros((size + 1, size + 1))
        chunk = max(min(STEP_WORK // (scores.shape[1] * width**2), 2048), 1)
        for some in (slice(start, start + chunk) for start in range(0, len(scores), chunk)):
            given = self._terms[some], scores[some], self._biases[some], weights[some]
            spread = softmax.derivatives(*given, gradient, hessian)
            hessian[:width, :width] += spread.T @ spread
            yield
        hessian[:width, width:] = hessian[width:, :width].T
        gradient = gradient[:size] + self._strengths * (solution - self._centres)
        return gradient, hessian[:size, :size] + np.diag(self._strengths)
